use async_trait::async_trait;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use prometheus_client::registry::Registry;
use serde_json::Value;

use crate::{Context, Error, Permission, Plan, Problem, Status};

/// The outside of a controller: all that a manager or another operator needs.
#[async_trait]
pub trait Controller: Send + Sync {
    /// Its name on the command line. Its Lease is `orlop-<name>`.
    fn name(&self) -> &'static str;

    /// The CRDs of the kinds that it serves.
    fn crds(&self) -> Vec<CustomResourceDefinition>;

    /// All that it may ask of the API server, the Lease apart.
    fn rbac(&self) -> Vec<Permission>;

    /// Adds the metrics that only this controller has. Call it once.
    fn register_metrics(&self, _registry: &mut Registry) {}

    /// Reconciles until `context.stop` is cancelled, through any outage.
    ///
    /// Dropping the future stops the controller at once, and it may then be run again.
    async fn run(&self, context: Context) -> Result<(), Error>;

    /// The work that every replica does until `context.stop` is cancelled, whether or not it holds
    /// the Lease, such as answering requests. It must write nothing that only a leader may.
    async fn serve(&self, _context: Context) -> Result<(), Error> {
        Ok(())
    }

    /// False if [`run`](Self::run) is safe and needed on every replica.
    fn needs_lease(&self) -> bool {
        true
    }

    /// What [`run`](Self::run) would change now. Writes nothing.
    async fn plan(&self, context: Context) -> Result<Plan, Error>;

    /// How each of its objects fares, from what is stored in the cluster.
    async fn status(&self, _context: &Context) -> Result<Vec<Status>, Error> {
        Ok(Vec::new())
    }

    /// What is wrong with a manifest, or `None` if it is not of one of its kinds.
    fn validate(&self, _manifest: &Value) -> Option<Vec<Problem>> {
        None
    }
}
