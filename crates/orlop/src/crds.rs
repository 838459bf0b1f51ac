//! `orlop crds`.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, ResourceExt};
use orlop_manager::ClusterFlags;
use orlop_reconcile::{Error, Pass};

use crate::controllers::Entry;
use crate::output;

#[derive(clap::Args)]
#[group(id = "crds-flags")]
pub(crate) struct Flags {
    /// Leave out the CRDs that the cluster has, which may be another project's
    #[arg(long)]
    only_missing: bool,

    #[command(flatten)]
    cluster: ClusterFlags,
}

pub(crate) async fn print(entries: &[&Entry], flags: &Flags) -> anyhow::Result<()> {
    let mut crds: Vec<_> = entries.iter().flat_map(|entry| (entry.crds)()).collect();
    let mut names = std::collections::BTreeSet::new();
    crds.retain(|crd| names.insert(crd.name_any()));
    if flags.only_missing {
        let context = flags.cluster.connect().await?;
        let pass = Pass::new(std::time::Duration::from_secs(60), context.stop);
        crds = pass.observe(missing(Api::all(context.client), crds)).await?;
    }
    let mut yaml = String::new();
    for crd in crds {
        yaml += "---\n";
        yaml += &serde_saphyr::to_string(&crd)?;
    }
    Ok(output::print(&yaml)?)
}

pub(crate) fn install_command(controller: &str) -> String {
    format!("orlop crds --controllers {controller} --only-missing | kubectl apply -f -")
}

async fn missing(
    api: Api<CustomResourceDefinition>,
    crds: Vec<CustomResourceDefinition>,
) -> Result<Vec<CustomResourceDefinition>, Error> {
    let mut missing = Vec::new();
    for crd in crds {
        let name = crd.name_any();
        match api.get_metadata_opt(&name).await {
            Ok(Some(_)) => output::note(&format_args!("left out {name}, which the cluster has")),
            Ok(None) => missing.push(crd),
            Err(error) => return Err(Error::api(format_args!("read the CRD {name}"), error)),
        }
    }
    Ok(missing)
}
