use std::time::Duration;

use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use orlop_api::pxe::{PXE, PXESpec};
use orlop_reconcile::{Decoded, Error, Permission, create_params};
use serde_json::json;

use super::WorkloadError;
use crate::SCALER;
use crate::observe::STOPPED;
use crate::plan::FINALIZER;

const ATTEMPTS: u32 = 120;

/// Creates the PXE after an install, or has its boot services removed before an uninstall
#[derive(Clone, Debug, clap::Args)]
pub struct ScalerHook {
    action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Action {
    /// Create it, or let it work again
    Start,
    /// Wait until the controller has removed the boot services. The PXE stays
    Stop,
}

impl ScalerHook {
    /// What it may ask of the API server.
    pub fn rbac() -> Vec<Permission> {
        let allow = |verbs| Permission::new("pxe.orlop.dev", &["pxes"], verbs);
        vec![allow(&["create"]), allow(&["get", "patch"]).named(SCALER)]
    }

    /// Tries for two minutes, as the CRD and the controller may be only starting.
    pub async fn run(&self, client: Client) -> Result<(), WorkloadError> {
        let mut trouble = String::new();
        for _ in 0..ATTEMPTS {
            trouble = match self.attempt(&client).await {
                Ok(true) => return Ok(()),
                Ok(false) => "the boot services are still there; check that the controller runs and the PXE is not paused".into(),
                Err(error) => Error::api("update the PXE scaler", error).to_string(),
            };
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        Err(WorkloadError(trouble))
    }

    /// Returns whether it is done.
    async fn attempt(&self, client: &Client) -> Result<bool, kube::Error> {
        let (api, stop) = (Api::<Decoded<PXE>>::all(client.clone()), self.action == Action::Stop);
        let Some(pxe) = api.get_opt(SCALER).await? else {
            if !stop {
                Api::all(client.clone())
                    .create(&create_params(), &PXE::new(SCALER, PXESpec::default()))
                    .await?;
            }
            return Ok(true);
        };
        // A stop that a person asked for has another value, and outlasts an upgrade.
        if pxe.annotations().get(STOPPED).map_or(stop, |by| !stop && by == "uninstall") {
            let patch =
                json!({ "metadata": { "annotations": { STOPPED: stop.then_some("uninstall") } } });
            api.patch(SCALER, &PatchParams::default(), &Patch::Merge(patch)).await?;
        }
        Ok(!stop || !pxe.finalizers().iter().any(|finalizer| finalizer == FINALIZER))
    }
}
