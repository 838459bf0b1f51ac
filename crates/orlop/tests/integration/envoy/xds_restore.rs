//! An EnvoyConfig that is rolled back comes out of a backup, with new UIDs and no status.

use anyhow::{Context, ensure};
use orlop_testkit::{Result, eventually, eventually_eq};
use serde_json::Value;

use super::xds_entries::{answering, listener, rejected_routes};
use super::xds_site::Site;

struct Backup {
    config: Value,
    revisions: Vec<Value>,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    old_owners: bool,
    server_runs: bool,
    config_first: bool,
}

/// Seven good edits, and one that Envoy rejects.
async fn back_up(site: &Site) -> Result<Backup> {
    site.add("edge", &[listener("http"), answering("v1")]).await?;
    let pod = site.live_pod("edge", "pod").await?;
    for answer in (1..=7).map(|number| format!("v{number}")) {
        site.edit("edge", &[listener("http"), answering(&answer)]).await?;
        pod.expect_answer(&answer).await?;
        site.expect_accepted(&site.expect("edge", "True/InSync", "").await?).await?;
    }
    site.edit("edge", &[listener("http"), rejected_routes()]).await?;
    let config = site.expect_stalled("edge", "Rollback", "").await?;
    site.serving()?.settled(1).await?;
    Ok(Backup { config, revisions: site.revisions("edge").await? })
}

/// Each part is given all the time that it needs to do harm.
async fn restore(site: &mut Site, backup: &Backup, case: Case, collected: bool) -> Result<()> {
    site.kill_server();
    for object in backup.revisions.iter().chain([&backup.config]) {
        site.lab.cluster.lose(object).await?;
    }
    if case.server_runs {
        site.restart_server().await?;
    }
    let mut parts = [backup.revisions.clone(), vec![backup.config.clone()]];
    if case.config_first {
        parts.reverse();
    }
    for part in parts {
        for mut object in part {
            object["metadata"]["managedFields"].take();
            if !case.old_owners {
                object["metadata"]["ownerReferences"].take();
            }
            site.lab.cluster.recreate(&object).await?;
        }
        if collected && case.old_owners {
            let awaits_collector = |revision: &Value| {
                let metadata = &revision["metadata"];
                metadata["ownerReferences"][0]["uid"] == backup.config["metadata"]["uid"]
                    && metadata["deletionTimestamp"].is_null()
            };
            let any = async || Ok(site.revisions("edge").await?.iter().any(awaits_collector));
            eventually_eq("the garbage collector has more to do", false, any).await?;
        }
        if case.server_runs {
            site.serving()?.settled(1).await?;
        }
    }
    if !case.server_runs {
        site.restart_server().await?;
    }
    Ok(())
}

async fn expect_as_before(site: &Site, backup: &Backup, case: Case) -> Result<()> {
    let pod = site.live_pod("edge", "pod").await?;
    pod.expect_answer("v7").await?;
    let config = site.expect_stalled("edge", "Rollback", "wildcard").await?;
    let [now, before] = [&config, &backup.config].map(|config| &config["status"]);
    ensure!(now["publishedVersion"] == before["publishedVersion"], "{now}");
    let adopted = async || {
        let revisions = site.revisions("edge").await?;
        ensure!(revisions.len() == backup.revisions.len(), "there are {}", revisions.len());
        for metadata in revisions.iter().map(|revision| &revision["metadata"]) {
            let is_owned = metadata["ownerReferences"][0]["uid"] == config["metadata"]["uid"];
            ensure!(is_owned && metadata["deletionTimestamp"].is_null(), "{metadata}");
        }
        Ok(())
    };
    eventually("the EnvoyConfig owns all its revisions", adopted).await?;
    // There the server has made the rejected revision anew, before its taint was back.
    if !(case.server_runs && case.config_first) {
        ensure!(pod.envoy.stat("http.http.rds.routes.update_rejected").await? == 0, "no taint");
    }
    Ok(())
}

#[tokio::test]
async fn the_same_revision_is_served_after_a_restore_in_any_order() -> Result<()> {
    let mut site = Site::start().await?;
    let backup = back_up(&site).await?;
    let check = async |site: &mut Site, case: Case, collected: bool| {
        let about = format!("{case:?}, with the garbage collector: {collected}");
        restore(site, &backup, case, collected).await.context(about.clone())?;
        expect_as_before(site, &backup, case).await.context(about)
    };
    let plain = Case { old_owners: true, server_runs: false, config_first: true };
    check(&mut site, plain, false).await?;

    let _collector = site.lab.cluster.collect_garbage().await?;
    for old_owners in [false, true] {
        for (server_runs, config_first) in
            [(false, true), (false, false), (true, true), (true, false)]
        {
            check(&mut site, Case { old_owners, server_runs, config_first }, true).await?;
        }
    }
    Ok(())
}
