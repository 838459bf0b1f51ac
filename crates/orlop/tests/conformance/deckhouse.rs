#[path = "../integration/instance_class/behaviour.rs"]
mod behaviour;

use orlop_testkit::manifests::{NODE_GROUPS, classes};
use orlop_testkit::{Cluster, Result, name_of};

use crate::common::our_crds;
use crate::upstream;

// Their CRDs have keys outside the CRD API, which the API server drops with a warning.

#[tokio::test]
async fn behaves_on_their_crds() -> Result<()> {
    behaviour::check(upstream("deckhouse/crds")?, false).await
}

#[tokio::test]
async fn behaves_on_their_crds_with_a_status_subresource() -> Result<()> {
    behaviour::check(upstream("deckhouse/crds")?, true).await
}

#[tokio::test]
async fn our_crds_store_their_samples_whole() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.install_crds(our_crds("instance-class").await?).await?;
    for sample in upstream("deckhouse/samples")? {
        let provider = sample["kind"].as_str().and_then(|kind| kind.strip_suffix("InstanceClass"));
        let collection = provider.map_or(NODE_GROUPS.into(), classes);
        assert_eq!(cluster.create(&collection, sample.clone()).await?["spec"], sample["spec"]);
        cluster.delete(&format!("{collection}/{}", name_of(&sample))).await?;
    }
    Ok(())
}
