//! A kill before and after each different write, and the loss of each one's reply.

use orlop_testkit::clouds::{Mishap, TestFleet};
use orlop_testkit::manifests::PENDING_NODES;
use orlop_testkit::{Orlop, Result, Tripwire};
use serde_json::json;

use super::lab::{Lab, PODS};

super::on_every_cloud! {
    killed_at_every_write_it_ends_the_same
    with_every_reply_lost_it_ends_the_same
}

async fn killed_at_every_write_it_ends_the_same(lab: &Lab<impl TestFleet + 'static>) -> Result<()> {
    roll_and_fail(lab, &[Mishap::CrashBefore, Mishap::CrashAfter]).await
}

async fn with_every_reply_lost_it_ends_the_same(lab: &Lab<impl TestFleet + 'static>) -> Result<()> {
    roll_and_fail(lab, &[Mishap::LostReply]).await
}

/// One replacement that succeeds, and then one that fails and is undone.
async fn roll_and_fail(lab: &Lab<impl TestFleet + 'static>, mishaps: &[Mishap]) -> Result<()> {
    let (cluster, old) = (&lab.cluster, lab.add_group("a", 1).await?.remove(0));
    let (sizes, [good, bad]) =
        (lab.cloud.sizes("a").await?, [2, 3].map(|number| lab.cloud.image(number)));
    lab.add_pod("web", &old, json!({})).await?;
    lab.kubelets.keep_between(1, 2);
    lab.kubelets.break_images(&[&bad]);

    lab.want(&good).await?;
    let orlop = lab.orlop.clone().flag("rollout-visibility-delay", "500ms");
    let writes = survive(lab, &orlop, mishaps, lab.expect_rolled("a", sizes, &good)).await?;
    for write in [
        "POST apis update edgeless systems pendingnodes",
        "unschedulable true",
        "eviction",
        "DELETE api nodes",
    ] {
        assert!(writes.iter().any(|one| one.contains(write)), "{write}: {writes:#?}");
    }
    assert_eq!((cluster.names(PODS).await?, cluster.names(PENDING_NODES).await?), (vec![], vec![]));

    let kept = lab.await_nodes("a").await?.remove(0);
    lab.add_pod("web", &kept, json!({})).await?;
    lab.want(&bad).await?;
    let halted = async {
        lab.expect_phase("a-0", "Failed").await?;
        lab.expect("a", "Halted", &[]).await
    };
    survive(lab, &orlop.flag("rollout-join-timeout", "8s"), mishaps, halted).await?;
    assert_eq!(lab.expect_at_rest("a", sizes).await?[0].name, kept);
    assert_eq!(lab.marks(&kept).await?, ["orlop.dev/outdated", "orlop.dev/rollout-marks"]);
    assert_eq!(cluster.names(PODS).await?, ["web"]);
    Ok(())
}

/// Runs the controller, and again after each crash, until `end`. Returns the writes that met the mishaps.
pub(crate) async fn survive(
    lab: &Lab<impl TestFleet + 'static>,
    orlop: &Orlop,
    mishaps: &[Mishap],
    end: impl Future<Output = Result<()>>,
) -> Result<Vec<String>> {
    let (proxy, tripwire) = (lab.cluster.proxy().await?, Tripwire::new(mishaps));
    proxy.trip(tripwire.clone());
    lab.cloud.server().trip(tripwire.clone());
    let orlop = orlop.clone().flag("kubeconfig", proxy.kubeconfig());
    let (mut crashes, mut end) = (0, Box::pin(end));
    loop {
        let running =
            orlop.spawn(&["run", "--metrics-bind-address=0", "--health-probe-bind-address=0"])?;
        tokio::select! {
            () = tripwire.crashed() => crashes += 1,
            ended = &mut end => break ended.map_err(|error| error.context(running.log_tail()))?,
        }
        drop(running);
        tripwire.reset();
    }
    println!("{} different writes, {crashes} kills", tripwire.writes().len());
    Ok(tripwire.writes())
}
