//! The flags that lead to a cluster's node groups, which several controllers share.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::{Args, Command};

#[derive(Args)]
#[command(next_help_heading = "The cloud's node groups")]
pub(super) struct CloudFlags {
    /// The cloud that the cluster runs in (required)
    #[arg(long, ignore_case = true, value_parser = ["aws", "azure", "gcp"])]
    cloud: Option<String>,

    /// Azure, GCP: the file that gives the scope [default: /etc/azure/azure.json, /etc/gce/gce.conf]
    #[arg(long, value_name = "FILE")]
    cloud_config: Option<PathBuf>,

    /// Azure, GCP: the API's URL, if not the public cloud's
    #[arg(long, value_name = "URL")]
    cloud_endpoint: Option<String>,

    /// Azure, GCP: a bearer token, read on each use, in place of other credentials
    #[arg(long, value_name = "FILE")]
    cloud_token_file: Option<PathBuf>,

    /// The subscription's ID [default: from --cloud-config]
    #[arg(long, value_name = "ID")]
    azure_subscription: Option<String>,

    /// The resource group that holds the scale sets [default: from --cloud-config]
    #[arg(long, value_name = "NAME")]
    azure_resource_group: Option<String>,

    /// The project that holds the instance groups [default: from --cloud-config]
    #[arg(long, value_name = "ID")]
    gcp_project: Option<String>,

    /// The value of --uid-tag on this cluster's groups (required)
    #[arg(long, value_name = "VALUE")]
    cluster_uid: Option<String>,

    /// The tag that says which cluster a group belongs to
    #[arg(long, value_name = "KEY", default_value = "constellation-uid")]
    pub(super) uid_tag: String,

    /// It is a flag of the one controller that needs it.
    #[arg(skip)]
    pub(super) azure_location: Option<String>,
}

/// Each controller takes it as the trait that it needs, so that its binary links no other's calls.
pub(super) enum Provider {
    #[cfg(feature = "aws")]
    Aws(Arc<orlop_cloud::aws::AutoScalingGroups>),
    #[cfg(feature = "azure")]
    Azure(Arc<orlop_cloud::azure::ScaleSets>),
    #[cfg(feature = "gcp")]
    Gcp(Arc<orlop_cloud::gcp::InstanceGroups>),
}

macro_rules! take_as {
    ($feature:literal, $method:ident, $trait:path) => {
        #[cfg(feature = $feature)]
        pub(super) fn $method(self) -> Arc<dyn $trait> {
            match self {
                #[cfg(feature = "aws")]
                Self::Aws(cloud) => cloud,
                #[cfg(feature = "azure")]
                Self::Azure(cloud) => cloud,
                #[cfg(feature = "gcp")]
                Self::Gcp(cloud) => cloud,
            }
        }
    };
}

impl Provider {
    take_as!("scaling-group", groups, orlop_cloud::NodeGroups);
    take_as!("node-group", provisioner, orlop_cloud::provision::Provisioner);
    take_as!("node-rollout", members, orlop_cloud::members::Members);
}

impl CloudFlags {
    /// Adds them, unless another controller has.
    pub(super) fn add_once(command: Command) -> Command {
        let has_them = command.get_arguments().any(|flag| flag.get_id() == "cloud");
        if has_them { command } else { Self::augment_args(command) }
    }

    pub(super) fn cluster_uid(&self) -> &str {
        self.cluster_uid.as_deref().unwrap_or_default().trim()
    }

    pub(super) async fn connect(self) -> Result<Provider> {
        let cloud = self
            .cloud
            .as_deref()
            .context("no cloud is chosen; set --cloud to aws, azure or gcp")?;
        let cloud = cloud.to_lowercase();
        self.refuse_flags_of_other_clouds(&cloud)?;
        match cloud.as_str() {
            #[cfg(feature = "aws")]
            "aws" => {
                let config = orlop_cloud::aws::config_from_env().await?;
                Ok(Provider::Aws(orlop_cloud::aws::AutoScalingGroups::new(&config).into()))
            }
            #[cfg(feature = "azure")]
            "azure" => {
                let mut options = orlop_cloud::azure::Options::default();
                options.subscription = self.azure_subscription;
                options.resource_group = self.azure_resource_group;
                options.location = self.azure_location;
                options.config_file = self.cloud_config;
                options.endpoint = self.cloud_endpoint;
                options.token_file = self.cloud_token_file;
                Ok(Provider::Azure(orlop_cloud::azure::ScaleSets::new(&options)?.into()))
            }
            #[cfg(feature = "gcp")]
            "gcp" => {
                let mut options = orlop_cloud::gcp::Options::default();
                options.project = self.gcp_project;
                options.config_file = self.cloud_config;
                options.endpoint = self.cloud_endpoint;
                options.token_file = self.cloud_token_file;
                Ok(Provider::Gcp(orlop_cloud::gcp::InstanceGroups::new(&options).await?.into()))
            }
            _ => bail!(
                "this build has no {cloud} support; rebuild it with the Cargo feature `{cloud}`"
            ),
        }
    }

    /// Ignoring one would leave its user believing that they had redirected or limited us.
    fn refuse_flags_of_other_clouds(&self, cloud: &str) -> Result<()> {
        let (both, azure, gcp) = (&["azure", "gcp"][..], &["azure"][..], &["gcp"][..]);
        for (flag, given, clouds) in [
            ("cloud-config", self.cloud_config.is_some(), both),
            ("cloud-endpoint", self.cloud_endpoint.is_some(), both),
            ("cloud-token-file", self.cloud_token_file.is_some(), both),
            ("azure-subscription", self.azure_subscription.is_some(), azure),
            ("azure-resource-group", self.azure_resource_group.is_some(), azure),
            ("azure-location", self.azure_location.is_some(), azure),
            ("gcp-project", self.gcp_project.is_some(), gcp),
        ] {
            if given && !clouds.contains(&cloud) {
                bail!("--{flag} is for {}, not {cloud}; remove it", clouds.join(" and "));
            }
        }
        Ok(())
    }
}
