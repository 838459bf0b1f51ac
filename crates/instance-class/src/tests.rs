use orlop_api::deckhouse::NodeGroup;
use orlop_reconcile::Decoded;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::kinds::ServedKind;
use crate::observe::Class;
use crate::plan::SetConsumers;
use crate::usage::{Consumer, Usage};

const KIND: &str = "AWSInstanceClass";

fn consumer(name: &str, node_type: Value, class: &str) -> Consumer {
    let instances = json!({ "classReference": { "kind": KIND, "name": class } });
    let spec = json!({ "nodeType": node_type, "cloudInstances": instances });
    let group = json!({ "metadata": { "name": name }, "spec": spec });
    serde_json::from_value::<Decoded<NodeGroup>>(group).unwrap().into()
}

fn plan(stored: Value, active: bool, usage: &Usage) -> Option<SetConsumers> {
    let class = json!({ "metadata": { "name": "c" }, "status": { "nodeGroupConsumers": stored } });
    let kind = ServedKind {
        kind: KIND.into(),
        version: "v1".into(),
        plural: "classes".into(),
        status_subresource: false,
    };
    let class = Class { kind, object: serde_json::from_value(class).unwrap() };
    crate::plan::plan(&class, active.then_some(KIND), usage)
}

#[test]
fn the_list_is_written_only_where_it_differs() {
    let ephemeral = |name| consumer(name, json!("CloudEphemeral"), "c");
    let (permanent, undecodable) =
        (consumer("p", json!("CloudPermanent"), "c"), consumer("u", json!(7), "c"));
    for (stored, active, groups, expected) in [
        (json!(null), true, vec![], Some(json!([]))),
        (json!(null), false, vec![], None),
        (json!([]), true, vec![permanent], None),
        (json!(["old"]), false, vec![], Some(json!([]))),
        (json!(["b", "a"]), true, vec![ephemeral("a"), ephemeral("b")], Some(json!(["a", "b"]))),
        (json!(["a", "a"]), true, vec![ephemeral("a")], Some(json!(["a"]))),
        (json!("garbage"), false, vec![ephemeral("a")], Some(json!(["a"]))),
        (json!(["old", "u"]), true, vec![undecodable.clone()], Some(json!(["u"]))),
        (json!([]), true, vec![undecodable], None),
    ] {
        let mut usage = Usage::default();
        groups.iter().for_each(|group| usage.add(group));
        assert_eq!(
            plan(stored.clone(), active, &usage).map(|s| json!(s.consumers)),
            expected,
            "{stored}"
        );
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]
    #[test]
    fn any_history_of_groups_leaves_the_true_list_and_then_nothing_to_do(
        history in proptest::collection::vec(("[a-e]", proptest::option::of("[cd]")), 0..30),
    ) {
        let (mut groups, mut stored) = (std::collections::BTreeMap::new(), json!([]));
        for (name, class) in history {
            groups.remove(&name);
            groups.extend(class.map(|class| (name, class)));
            let mut usage = Usage::default();
            groups.iter().for_each(|(name, class)| usage.add(&consumer(name, json!("CloudEphemeral"), class)));
            stored = plan(stored.clone(), true, &usage).map_or(stored, |step| json!(step.consumers));
            let truth = groups.iter().filter(|(_, class)| *class == "c").map(|(name, _)| name);
            prop_assert_eq!(&stored, &json!(Vec::from_iter(truth)));
            prop_assert_eq!(plan(stored.clone(), true, &usage), None);
        }
    }
}
