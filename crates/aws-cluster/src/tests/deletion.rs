//! What deleting an object does to its network.

use serde_json::json;

use super::rig::{Rig, legacy, one_zone};
use crate::protection::{POLICY, PREVENT_DESTROY};
use crate::record::TOKEN;

#[tokio::test]
async fn a_protected_network_outlasts_its_deletion_until_the_annotation_goes() {
    for (object, key, value, reason) in [
        (one_zone(json!({})), PREVENT_DESTROY, "true", "False/DestroyPrevented"),
        (legacy(json!({})), PREVENT_DESTROY, "", "False/DestroyPrevented"),
        (one_zone(json!({})), POLICY, "retain", "False/InvalidSpec"),
    ] {
        let mut rig = Rig::ready(object).await;
        rig.annotate(key, Some(value));
        rig.start_deleting();
        let calls = rig.aws.calls();
        rig.expect(reason).await;
        assert!(rig.is_held() && rig.aws.calls() == calls && rig.message().contains(key));
        rig.annotate(key, None);
        rig.delete().await;
        assert_eq!(rig.aws.summary(), [""; 0]);
    }
}

#[tokio::test]
async fn an_orphaned_network_stays_whole_and_can_be_taken_back() {
    let mut rig = Rig::ready(one_zone(json!({}))).await;
    let office = orlop_cloud::network::Source::Cidr("192.0.2.0/24".into());
    super::ownership::allow(&rig.aws, &rig.group("node"), 22, office);
    rig.forget_orlop();
    rig.expect("False/InheritedHeld").await;
    for key in [PREVENT_DESTROY, "cluster.x-k8s.io/paused"] {
        rig.annotate(key, Some("true"));
    }
    rig.annotate(POLICY, Some("Orphan"));
    let (calls, writes) = (rig.aws.calls(), rig.aws.writes());
    rig.delete().await;
    assert_eq!(rig.aws.calls(), calls);

    let mut successor = Rig::on(rig.aws.clone(), one_zone(json!({})));
    successor.annotate(TOKEN, rig.object()["metadata"]["annotations"][TOKEN].as_str());
    successor.expect("False/InheritedHeld").await;
    successor.expect_quiet().await;
    assert_eq!(rig.aws.writes(), writes);
}
