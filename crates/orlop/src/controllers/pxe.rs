use std::sync::Arc;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use orlop_manager::{ClusterFlags, parse_namespace, stop_on_signals};
use orlop_pxe::workloads::{DnsmasqController, ScalerHook, StaticFileServer};
use orlop_pxe::{PxeController, Settings};
use orlop_reconcile::Controller;

use super::{About, Entry, Workload, pull_secrets};

/// The `pxe` controller, and the programs in its pods.
pub const PXE: Entry = Entry {
    name: orlop_pxe::NAME,
    about: About {
        job: "Runs network-boot services only while a machine awaits installation",
        replaces: "The edge-infra PXE scaler",
        page: "pxe.md",
    },
    must_be_named: false,
    add_flags: |command| Flags::augment_args(pull_secrets::add_flag(command)),
    crds: orlop_pxe::crds,
    rbac: || {
        vec![
            (orlop_pxe::NAME, orlop_pxe::rbac(Some("$PXE"))),
            ("dnsmasq-controller", vec![orlop_pxe::dnsmasq_rbac("$PXE")]),
            ("pxe-scaler", ScalerHook::rbac()),
        ]
    },
    status: |context| Box::pin(orlop_pxe::status(context)),
    build: |matches| Box::pin(build(matches)),
    validator: || Box::new(orlop_pxe::validate),
    extras: None,
    workloads: &[
        Workload {
            name: "dnsmasq-controller",
            add_flags: with_cluster_flags::<DnsmasqController>,
            run: |matches| Box::pin(run_dnsmasq(matches)),
        },
        Workload {
            name: "pxe-scaler",
            add_flags: with_cluster_flags::<ScalerHook>,
            run: |matches| Box::pin(run_hook(matches)),
        },
        Workload {
            name: "static-file-server",
            add_flags: StaticFileServer::augment_args,
            run: |matches| {
                Box::pin(async {
                    Ok(StaticFileServer::from_arg_matches(matches)?.run(stop_on_signals()?).await?)
                })
            },
        },
    ],
};

#[derive(Args)]
#[group(id = "pxe")]
#[command(next_help_heading = "pxe")]
struct Flags {
    /// The namespace of the boot options and the boot services [default: our own]
    #[arg(long, value_name = "NAME", value_parser = parse_namespace)]
    pxe_namespace: Option<String>,

    /// The image of orlop-pxe, with dnsmasq, for the boot services
    #[arg(long, value_name = "IMAGE", default_value = Settings::default().helper_image, value_parser = NonEmptyStringValueParser::new())]
    pxe_helper_image: String,
}

async fn build(matches: &ArgMatches) -> Result<Arc<dyn Controller>> {
    let flags = Flags::from_arg_matches(matches)?;
    let mut settings = Settings::default();
    settings.namespace = flags.pxe_namespace;
    settings.helper_image = flags.pxe_helper_image;
    settings.image_pull_secrets = pull_secrets::read(matches);
    Ok(Arc::new(PxeController::new(settings)))
}

fn with_cluster_flags<Own: Args>(command: Command) -> Command {
    Own::augment_args(ClusterFlags::augment_args(command).next_help_heading(None))
}

async fn run_dnsmasq(matches: &ArgMatches) -> Result<()> {
    let controller = DnsmasqController::from_arg_matches(matches)?;
    if let Some(outcome) = controller.probe() {
        return Ok(outcome?);
    }
    let mut context = ClusterFlags::from_arg_matches(matches)?.connect().await?;
    context.stop = stop_on_signals()?;
    Ok(controller.run(context).await?)
}

async fn run_hook(matches: &ArgMatches) -> Result<()> {
    let context = ClusterFlags::from_arg_matches(matches)?.connect().await?;
    Ok(ScalerHook::from_arg_matches(matches)?.run(context.client).await?)
}
