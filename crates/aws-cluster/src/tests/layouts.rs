//! An edit of where things are is applied or refused, and never ignored.

use std::sync::Arc;

use orlop_cloud::network::{NatGateway, NatState, Pairs, Write};
use orlop_testkit::clouds::StrictAws;
use orlop_testkit::condition;
use serde_json::{Value, json};

use super::rig::{Rig, current, own_vpc};
use crate::names::ASSOCIATION_TAG;

const READY: &str = "True/Provisioned";
const INVALID: &str = "False/InvalidSpec";

fn subnet(id: &str, third: u8, zone: char, public: bool) -> Value {
    let (cidr, zone) = (format!("10.0.{third}.0/24"), format!("us-east-1{zone}"));
    json!({ "id": id, "cidrBlock": cidr, "availabilityZone": zone, "isPublic": public })
}

/// The names of the subnets that the balancer is in.
fn places(rig: &Rig) -> Vec<String> {
    let all = rig.aws.resources();
    let own = all.subnets.iter().filter(|subnet| all.balancers[0].subnets.contains(&subnet.id));
    own.map(|subnet| subnet.tags["Name"].clone()).collect()
}

#[tokio::test]
async fn another_number_of_zones_is_refused_with_the_room_that_is_left() {
    let vpc = |vpc: Value| json!({ "network": { "vpc": vpc } });
    let zones = |limit: u8| vpc(json!({ "availabilityZoneUsageLimit": limit }));
    for (built, edit, said) in [
        (1, zones(2), "Set it back to 1. The VPC has no room"),
        (3, zones(2), "Set it back to 3."),
        (1, vpc(json!({ "subnetSchema": "PreferPublic" })), "Set it back to PreferPrivate"),
        (2, zones(3), "within 10.0.192.0/18"),
    ] {
        let mut rig = Rig::ready(current(zones(built))).await;
        rig.edit(json!({ "spec": edit }));
        rig.expect(INVALID).await;
        assert!(rig.message().contains(said), "{}", rig.message());
        if built == 2 {
            let mut subnets = rig.object()["spec"]["network"]["subnets"].take();
            subnets
                .as_array_mut()
                .unwrap()
                .extend([subnet("x", 192, 'c', true), subnet("y", 193, 'c', false)]);
            rig.edit(json!({ "spec": { "network": { "subnets": subnets } } }));
            rig.expect(READY).await;
            assert_eq!(
                rig.object()["status"]["failureDomains"]["us-east-1c"]["controlPlane"],
                true
            );
        }
    }
}

#[tokio::test]
async fn a_balancer_that_would_reach_no_private_subnet_is_refused_and_one_that_exists_is_reported()
{
    let aws = Arc::new(StrictAws::default());
    let [vpc, public, private] = own_vpc(&aws);
    let move_private = |zone: &str| aws.tamper(|all| all.subnets[1].zone = zone.into());
    let network = json!({ "vpc": { "id": vpc }, "subnets": [{ "id": public }, { "id": private }] });
    let mut rig = Rig::on(aws.clone(), current(json!({ "network": network })));
    move_private("us-east-1b");
    rig.expect(INVALID).await;
    assert!(rig.message().contains("private subnets are in us-east-1b") && aws.writes().is_empty());

    move_private("us-east-1a");
    rig.expect(READY).await;
    move_private("us-east-1b");
    rig.expect_quiet().await;
    assert_eq!(condition(&rig.object(), "LoadBalancerReady"), "True/NoControlPlaneZone");

    let subnets =
        [subnet("a", 0, 'a', true), subnet("b", 1, 'b', true), subnet("inner", 2, 'a', false)];
    let mut rig = Rig::ready(current(json!({ "network": { "subnets": subnets } }))).await;
    rig.edit(json!({ "spec": { "controlPlaneLoadBalancer": { "subnets": ["b"] } } }));
    rig.expect(INVALID).await;
    assert_eq!(places(&rig), ["a", "b"]);
}

#[tokio::test]
async fn a_balancer_swaps_subnets_within_a_zone_when_asked_and_not_for_their_order() {
    for kind in ["classic", "nlb"] {
        let subnets =
            [subnet("a", 0, 'a', true), subnet("b", 1, 'b', true), subnet("other-a", 2, 'a', true)];
        let balancer = json!({ "loadBalancerType": kind });
        let mut rig = Rig::ready(current(
            json!({ "network": { "subnets": subnets }, "controlPlaneLoadBalancer": balancer }),
        ))
        .await;
        for given in [json!(["other-a", "b"]), Value::Null] {
            rig.edit(json!({ "spec": { "controlPlaneLoadBalancer": { "subnets": given } } }));
            rig.expect(READY).await;
            assert_eq!(places(&rig), ["b", "other-a"], "{kind}");
        }
    }
}

#[tokio::test]
async fn a_balancer_does_not_leave_the_control_planes_only_zone_for_a_swap() {
    let subnets = [
        subnet("a", 0, 'a', true),
        subnet("b", 1, 'b', true),
        subnet("other-a", 2, 'a', true),
        subnet("inner", 3, 'a', false),
    ];
    let mut rig = Rig::ready(current(json!({ "network": { "subnets": subnets } }))).await;
    rig.edit(json!({ "spec": { "controlPlaneLoadBalancer": { "subnets": ["other-a", "b"] } } }));
    rig.expect(INVALID).await;
    assert_eq!(places(&rig), ["a", "b"]);
}

#[tokio::test]
async fn subnets_for_pods_get_no_balancer_and_no_nat_gateway() {
    let mut subnets = [true, false, true, false].map(|public| subnet("", 0, 'a', public));
    for (index, id) in ["pods-public", "pods-private", "public", "private"].into_iter().enumerate()
    {
        (subnets[index]["id"], subnets[index]["cidrBlock"]) =
            (json!(id), json!(format!("10.0.{index}.0/24")));
        subnets[index]["tags"] =
            json!({ ASSOCIATION_TAG: if index < 2 { "secondary" } else { "primary" } });
    }
    let spec = json!({ "network": { "subnets": subnets }, "controlPlaneLoadBalancer": { "scheme": "internal" } });
    let rig = Rig::ready(current(spec)).await;
    assert_eq!(places(&rig), ["private"]);
    let listed = rig.object()["spec"]["network"]["subnets"].take();
    assert_eq!([0, 2].map(|index| listed[index]["natGatewayId"].is_string()), [false, true]);
}

#[tokio::test]
async fn every_address_of_a_nat_gateway_is_let_in() {
    let aws = Arc::new(StrictAws::default());
    let [vpc, public, private] = own_vpc(&aws);
    // A regional one, which is in no subnet.
    let mut nat = NatGateway::default();
    (nat.id, nat.vpc, nat.state) = ("nat-1".into(), vpc.clone(), NatState::Available);
    (nat.ip, nat.secondary_ips) = ("192.0.2.1".into(), vec!["192.0.2.2".into()]);
    aws.tamper(|all| all.nat_gateways.push(nat));
    let table = aws
        .by_hand(&Write::CreateRouteTable {
            vpc: vpc.clone(),
            token: "t".into(),
            tags: Pairs::new(),
        })
        .unwrap();
    let (destination, target) = ("0.0.0.0/0".into(), "nat-1".into());
    aws.by_hand(&Write::Route { table: table.clone(), destination, target, replace: false })
        .unwrap();
    aws.by_hand(&Write::Associate { table, subnet: private.clone() }).unwrap();
    let network = json!({ "vpc": { "id": vpc }, "subnets": [{ "id": public }, { "id": private }] });
    let mut rig = Rig::on(aws.clone(), current(json!({ "network": network })));
    rig.expect(READY).await;
    assert_eq!(
        rig.object()["status"]["networkStatus"]["natGatewaysIPs"],
        json!(["192.0.2.1", "192.0.2.2"])
    );
    assert!(aws.summary().iter().any(|line| line.contains("tcp 6443 from 192.0.2.2/32")));
}
