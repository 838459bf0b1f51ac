//! A connection to the API server that dies in silence, under a library's watch and under a binary.

use anyhow::ensure;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use orlop_reconcile::{CancellationToken, Context, Phase, Watch};
use orlop_testkit::proxy::{Proxy, Seen};
use orlop_testkit::{Cluster, Result, client_for, eventually, eventually_eq};
use serde_json::json;

use crate::envoy::lab::Lab;

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

#[tokio::test]
async fn a_silent_watch_is_noticed_and_replaced_and_a_quiet_one_is_only_renewed() -> Result<()> {
    let lab = Lab::start().await?;
    tokio::try_join!(a_library_watch_distrusts_its_cache(&lab.cluster), a_binary_recovers(&lab))?;
    Ok(())
}

fn count(proxy: &Proxy, chosen: impl Fn(&Seen) -> bool) -> usize {
    proxy.requests().into_iter().filter(chosen).count()
}

/// With a client as an embedder makes it, whose idle connections die too.
async fn a_library_watch_distrusts_its_cache(cluster: &Cluster) -> Result<()> {
    const IDLE: usize = 10;
    let proxy = cluster.proxy_as(&cluster.admin_kubeconfig()).await?;
    let client = client_for(&proxy.kubeconfig()).await?;
    let context = Context::new(client.clone(), CancellationToken::new());
    let api = Api::<ConfigMap>::namespaced(client.clone(), "default");
    let watch = Watch::new(&context, api, drop);
    let cache = watch.cache();
    let test = async {
        eventually_eq("it watches", 1, async || Ok(count(&proxy, |seen| seen.watch))).await?;
        let is_version = |seen: &Seen| seen.path == "/version";
        let held = proxy.hold(is_version);
        let release = async {
            eventually_eq("all are open", IDLE, async || Ok(count(&proxy, is_version))).await?;
            drop(held);
            anyhow::Ok(())
        };
        let (opened, released) =
            tokio::join!(try_join_all((0..IDLE).map(|_| client.apiserver_version())), release);
        released.and(opened.map_err(Into::into))?;

        proxy.silence_connections();
        let relist = proxy.hold(|seen| seen.is_read() && seen.path == MAPS);
        cluster.create(MAPS, json!({ "metadata": { "name": "unseen" } })).await?;
        eventually_eq("the cache is distrusted", Phase::Listing, async || Ok(cache.phase()))
            .await?;
        relist.holds_one().await?;
        assert_eq!(cache.read(|_| ()), None);
        drop(relist);
        let has_it = async || Ok(cache.read(|maps| maps.contains_key("default/unseen")));
        eventually_eq("it catches up", Some(true), has_it).await
    };
    tokio::select! {
        () = watch.run(|_| ()) => anyhow::bail!("the watch ended"),
        outcome = test => outcome,
    }
}

/// Beside it runs one that has nothing to see, on connections that stay healthy.
async fn a_binary_recovers(lab: &Lab) -> Result<()> {
    let (dying, healthy) = (lab.cluster.proxy().await?, lab.cluster.proxy().await?);
    let through = |proxy: &Proxy| {
        lab.orlop.clone().flag("kubeconfig", proxy.kubeconfig()).flag("status-interval", "0")
    };
    let blind = through(&dying).run().await?;
    let quiet = through(&healthy).flag("watch-namespace", "kube-public").run().await?;
    tokio::try_join!(blind.ready(), quiet.ready())?;
    let watches = count(&healthy, Seen::is_read);
    eventually("each list is followed", async || {
        ensure!(count(&dying, |seen| seen.watch) >= watches);
        Ok(())
    })
    .await?;

    dying.silence_connections();
    lab.add("DiscoveryService", "ds", json!({})).await?;
    blind.logged("the API server has gone silent").await?;
    lab.get("ServiceAccount", "marin3r-ds").await?;

    eventually("the quiet watches are renewed", async || {
        ensure!(count(&healthy, |seen| seen.watch) >= 2 * watches);
        Ok(())
    })
    .await?;
    assert_eq!(count(&healthy, Seen::is_read), watches, "something was listed again");
    assert!(!quiet.log().contains("WARN"), "{}", quiet.log());
    Ok(())
}
