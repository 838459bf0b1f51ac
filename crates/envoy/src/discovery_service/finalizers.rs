//! Lets revisions go once no xDS server is left to do it, or their namespace could never be deleted.

use kube::{Api, Resource, ResourceExt};
use orlop_api::marin3r::{EnvoyConfigRevision, FINALIZER};
use orlop_api::operator::DiscoveryService;
use orlop_reconcile::{
    Action, Change, Context, Decoded, Error, Next, ObjectId, Pass, Plan, Scope, is_paused,
};

use crate::NAME;
use crate::reader::Reader;

async fn plan(
    revision: &EnvoyConfigRevision,
    reader: &Reader<'_>,
) -> Result<Option<Change>, Error> {
    let held = revision.metadata.deletion_timestamp.is_some()
        && revision.finalizers().iter().any(|f| f == FINALIZER);
    if !held || is_paused(&revision.metadata) {
        return Ok(None);
    }
    let served = reader
        .all::<DiscoveryService>()
        .await?
        .iter()
        .any(|s| s.meta().deletion_timestamp.is_none());
    let reason = "no DiscoveryService is left to remove its finalizer";
    Ok((!served).then(|| Change::new(Action::Update, ObjectId::of(revision), reason, Vec::new())))
}

pub(crate) async fn reconcile(reader: &Reader<'_>, name: &str, pass: &Pass) -> Result<Next, Error> {
    if let Some(Decoded(Ok(revision))) =
        pass.observe(reader.get::<EnvoyConfigRevision>(name)).await?
        && let Some(change) = pass.observe(plan(&revision, reader)).await?
    {
        let mut scope =
            Scope::open(Api::namespaced(reader.client.clone(), reader.namespace), revision);
        scope.object_mut().finalizers_mut().retain(|finalizer| finalizer != FINALIZER);
        scope.close(Ok(())).await?;
        change.log_applied(NAME);
    }
    Ok(Next::Idle)
}

pub(crate) async fn preview(context: &Context, report: &mut Plan) -> Result<(), Error> {
    for api in context.apis::<Decoded<EnvoyConfigRevision>>() {
        for revision in orlop_reconcile::list(&api).await?.into_iter().flat_map(|decoded| decoded.0)
        {
            let namespace = revision.namespace().unwrap_or_default();
            let reader = Reader { client: &context.client, namespace: &namespace, note: &drop };
            report.changes.extend(plan(&revision, &reader).await?);
        }
    }
    Ok(())
}
