//! The clauses. Each starts with the object ready and the controller stopped.

use std::time::Instant;

use anyhow::{Context, ensure};
use futures::future::LocalBoxFuture;
use orlop_testkit::clouds::Fault;
use orlop_testkit::proxy::Seen;
use orlop_testkit::{Cluster, Result, Running, condition, eventually, eventually_eq, name_of};
use serde_json::{Value, json};

use super::rig::{Rig, describes, is_of_kind};
use super::subject::{ANOTHER, Refusal, Subject};

/// Another controller's finalizer.
const FOREIGN: &str = "example.com/hold";

/// A clause returns its controller, which must go on to finish the work and make the object ready.
type Clause = for<'a> fn(&'a mut Rig<'_>) -> LocalBoxFuture<'a, Result<Running>>;

const CLAUSES: [(&str, Clause); 7] = [
    ("quiet at rest", |rig| Box::pin(quiet_at_rest(rig))),
    ("restored", |rig| Box::pin(restored(rig))),
    ("planned is applied", |rig| Box::pin(planned_is_applied(rig))),
    ("paused", |rig| Box::pin(paused(rig))),
    ("a failed read", |rig| Box::pin(failed_read(rig))),
    ("a failed step", |rig| Box::pin(failed_step(rig))),
    ("undecodable", |rig| Box::pin(undecodable(rig))),
];

/// Runs every clause on one cluster, and names all that fail.
pub(super) async fn check_all(subject: &dyn Subject) -> Result<()> {
    let mut rig = Rig::new(subject).await?;
    let conditions = rig.terms.cluster.watch_conditions().await?;
    let (mut failures, mut started) = (Vec::new(), Instant::now());
    let mut record = |clause: &str, outcome: Result<()>| {
        println!("{clause}: {:.1?}", std::mem::replace(&mut started, Instant::now()).elapsed());
        let errors = outcome.err().into_iter().chain(conditions.check().err());
        failures.extend(errors.map(|error| format!("{clause}: {error:#}")));
    };
    let outcome = async {
        rig.edit().await?;
        finish(&rig, rig.start().await?).await?;
        record("the first edit", Ok(()));
        for (name, clause) in CLAUSES {
            let outcome = match clause(&mut rig).await {
                Ok(running) => finish(&rig, running).await,
                Err(error) => Err(error),
            };
            let failed = outcome.is_err();
            record(name, outcome);
            if failed {
                finish(&rig, rig.start().await?).await?;
            }
        }
        // There is no way back from this one.
        record("terminating", terminating(&mut rig).await);
        anyhow::Ok(())
    };
    if let Err(error) = outcome.await {
        failures.push(format!("the remaining clauses were not run: {error:#}"));
    }
    ensure!(failures.is_empty(), "the contract is broken:\n- {}", failures.join("\n- "));
    Ok(())
}

async fn finish(rig: &Rig<'_>, running: Running) -> Result<()> {
    rig.converge(&running).await?;
    running.stop().await
}

/// A restart, `plan` and further passes write nothing.
async fn quiet_at_rest(rig: &Rig<'_>) -> Result<Running> {
    let before = rig.writes()?;
    let running = rig.start().await?;
    rig.check_nothing_planned(None).await?;
    rig.writes_since(&before)?.expect_none().context("after a restart")?;
    // Every loop answers this with a pass, and it leaves nothing to do.
    for paused in [true, false] {
        let passes = rig.passes(&running).await?;
        rig.pause(paused).await?;
        rig.rest_after(&running, passes + 1.0).await?;
    }
    let writes = rig.writes_since(&before)?.without(rig.subject.independent_kind());
    writes.expect_none().context("in further passes")?;
    Ok(running)
}

/// After a restore from backup it adopts its children, and makes, deletes and changes none.
async fn restored(rig: &Rig<'_>) -> Result<Running> {
    let (cluster, object) = (rig.terms.cluster, rig.object().await?);
    let owner = |child: &Value| child["metadata"]["ownerReferences"][0]["uid"].clone();
    let mut children = cluster.back_up().await?;
    children.retain(|child| owner(child) == object["metadata"]["uid"]);
    for lost in children.iter().chain([&object]) {
        cluster.lose(lost).await?;
    }
    let uid = cluster.recreate(&object).await?.unwrap_or_default()["metadata"]["uid"].take();
    // Tools differ in what they keep.
    let losses =
        [&["ownerReferences", "managedFields"][..], &[], &["managedFields"], &["ownerReferences"]];
    for (child, losses) in children.iter_mut().zip(losses.into_iter().cycle()) {
        losses.iter().for_each(|field| child["metadata"][field] = Value::Null);
        cluster.recreate(child).await?;
    }

    let before = rig.writes()?;
    let running = rig.start().await?;
    rig.converge(&running).await?;
    for old in &children {
        let path = format!("{}/{}", cluster.collection_of(old).await?, name_of(old));
        let adopted = async || Ok(owner(&cluster.get(&path).await?));
        eventually_eq(&format!("{path} is adopted"), uid.clone(), adopted).await?;
        let new = cluster.get(&path).await?;
        ensure!(["spec", "data"].iter().all(|part| new[part] == old[part]), "{path} has changed");
    }
    let writes = rig.writes_since(&before)?;
    writes.expect_no("create").and(writes.expect_no("delete")).map(|()| running)
}

/// The plan, the log and the audit log tell the same story.
async fn planned_is_applied(rig: &mut Rig<'_>) -> Result<Running> {
    rig.edit().await?;
    let before = rig.writes()?;
    let planned = rig.plan().await?;
    rig.writes_since(&before)?.expect_none().context("`orlop plan`")?;
    let running = rig.start().await?;
    rig.converge(&running).await?;

    let (applied, writes) = (running.applied(), rig.writes_since(&before)?);
    ensure!(!applied.is_empty(), "nothing was logged as applied");
    if let Some(planned) = planned {
        ensure!(planned == applied, "it planned {planned:?}, and logged {applied:?}");
    }
    for write in writes.cluster.iter().filter(|write| !write.resource.ends_with("/status")) {
        let logged = applied.iter().any(|change| describes(change, write));
        ensure!(logged, "`{write:?}` is none of {applied:?}");
    }
    let elsewhere =
        applied.iter().filter(|change| !writes.cluster.iter().any(|w| describes(change, w)));
    ensure!(elsewhere.count() == writes.cloud.len(), "it logged {applied:?}, and wrote {writes:?}");
    Ok(running)
}

/// Nothing is planned or written for a paused object, until the pause is lifted.
async fn paused(rig: &mut Rig<'_>) -> Result<Running> {
    rig.pause(true).await?;
    let outcome = async {
        rig.edit().await?;
        let (before, independent) = (rig.writes()?, rig.subject.independent_kind());
        rig.check_nothing_planned(independent).await?;
        let running = rig.start().await?;
        rig.writes_since(&before)?.without(independent).expect_none()?;
        ensure!(!rig.is_done().await?, "the step was taken");
        Ok(running)
    };
    let outcome = outcome.await;
    rig.pause(false).await?;
    outcome
}

/// It is reported, and deletes nothing.
async fn failed_read(rig: &mut Rig<'_>) -> Result<Running> {
    let (before, read) = (rig.writes()?, rig.terms.read);
    let running = refused(rig, read, Seen::is_read).await?;
    rig.writes_since(&before)?.expect_no("delete")?;
    Ok(running)
}

/// It is reported.
async fn failed_step(rig: &mut Rig<'_>) -> Result<Running> {
    let step = rig.terms.step;
    refused(rig, step, |request| request.is_write() && !request.path.ends_with("/status")).await
}

/// While an edit meets a refusal, an Event names what failed and the object is not ready.
async fn refused(
    rig: &mut Rig<'_>,
    Refusal { what, cloud, reason }: Refusal<'_>,
    chosen: fn(&Seen) -> bool,
) -> Result<Running> {
    let (cluster, object) = (rig.terms.cluster, rig.object().await?);
    cluster.delete("/apis/events.k8s.io/v1/namespaces/default/events").await?;
    let running = rig.start().await?;
    let _refusal = match cloud {
        Some(cloud) => {
            cloud.fail(move |request| request.field("Action") == what, Fault::Denied);
            None
        }
        None => Some(rig.proxy.refuse(move |seen| chosen(seen) && is_of_kind(&seen.path, what))),
    };
    let outcome = async {
        rig.edit().await?;
        cluster.warning(&object, what).await?;
        if !condition(&object, "Ready").is_empty() {
            let reported = async || {
                let ready = condition(&rig.object().await?, "Ready");
                let (status, found) = ready.split_once('/').unwrap_or_default();
                ensure!(status != "True" && found == reason, "it is {ready}");
                Ok(())
            };
            eventually(&format!("Ready says {reason}"), reported).await?;
            check_unready(rig, &object).await?;
        }
        running.settled(1).await
    };
    let outcome = outcome.await;
    if let Some(cloud) = cloud {
        cloud.recover().await?;
    }
    outcome.map(|()| running)
}

/// An Event names the field, nothing of the object is deleted, and it holds up no other.
async fn undecodable(rig: &Rig<'_>) -> Result<Running> {
    let (cluster, field, (path, reason)) =
        (rig.terms.cluster, rig.terms.field, rig.subject.undecodable());
    let object = cluster.get(&path).await?;
    let store =
        async |value: &Value| cluster.patch(&path, json!({ "spec": { field: value } })).await;
    loosen_crd(cluster, &path).await?;
    eventually("the CRD takes anything", async || store(&json!([0])).await).await?;
    let outcome = async {
        let before = rig.writes()?;
        let running = rig.start().await?;
        let found = cluster.warning(&object, &format!("spec.{field}")).await?;
        ensure!(found == reason, "the reason of its Event is {found}");
        rig.subject.add_another().await?;
        eventually("another is served", async || rig.check_ready(ANOTHER).await).await?;
        rig.writes_since(&before)?.expect_no("delete")?;
        ensure!(rig.is_done().await?, "its last step was undone");
        check_unready(rig, &object).await?;
        Ok(running)
    };
    let outcome = outcome.await;
    store(&object["spec"][field]).await?;
    outcome
}

/// No child is made or mended for it.
async fn terminating(rig: &mut Rig<'_>) -> Result<()> {
    let (cluster, path) = (rig.terms.cluster, rig.terms.object.clone());
    let mut finalizers = rig.object().await?["metadata"]["finalizers"].take();
    finalizers =
        finalizers.as_array().into_iter().flatten().chain([&json!(FOREIGN)]).cloned().collect();
    cluster.patch(&path, json!({ "metadata": { "finalizers": finalizers } })).await?;
    cluster.delete(&path).await?;
    rig.edit().await?;

    let before = rig.writes()?;
    let mut running = rig.start().await?;
    let wound_down = async || rig.subject.has_wound_down(rig.round).await;
    eventually_eq("it has wound down, and drives nothing", true, wound_down).await?;
    let finalizers = async || Ok(rig.object().await?["metadata"]["finalizers"].take());
    eventually_eq("its finalizers", json!([FOREIGN]), finalizers).await?;
    if let Some(child) = rig.subject.child() {
        running.stop().await?;
        cluster.delete(&child).await?;
        running = rig.start().await?;
    }
    eventually("nothing is planned", async || rig.check_nothing_planned(None).await).await?;
    running.stop().await?;
    rig.writes_since(&before)?.expect_no("create")
}

async fn check_unready(rig: &Rig<'_>, object: &Value) -> Result<()> {
    let state = rig.state_of(name_of(object)).await?;
    ensure!(!state.starts_with("Ready/"), "`orlop status` says {state}");
    Ok(())
}

/// Lets the kind of the object at `path` have any spec.
async fn loosen_crd(cluster: &Cluster, path: &str) -> Result<()> {
    let segments: Vec<_> = path.split('/').collect();
    let ["", "apis", group, .., plural, _] = segments[..] else {
        anyhow::bail!("{path} is not that of a custom object");
    };
    let patch = json!([{
        "op": "replace",
        "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec",
        "value": { "type": "object", "x-kubernetes-preserve-unknown-fields": true },
    }]);
    let crd = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{plural}.{group}");
    cluster.patch(&crd, patch).await.map(drop)
}
