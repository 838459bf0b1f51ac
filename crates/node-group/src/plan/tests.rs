//! The last steps of a removal, whose timing no cloud can be made to show.

use std::time::Duration;

use orlop_cloud::members::{Instance, Roster};
use orlop_cloud::provision::{Owner, Provisioned};
use serde_json::{Value, from_value, json};

use super::*;
use crate::managed::{Member, Zone};
use crate::object::Stored;
use crate::spec::Draining;

/// A deleted NodeGroup, whose one Node was cordoned at second 0 and has no pods.
fn removal(finalizers: &[&str], mut annotations: Value) -> Observed {
    annotations["orlop.dev/removing"] = json!("web");
    annotations["orlop.dev/removing-since"] = json!(Timestamp::UNIX_EPOCH);
    let node = json!({ "metadata": { "name": "n", "annotations": annotations }, "spec": { "unschedulable": true } });
    let (mut instance, mut roster) = (Instance::default(), Roster::default());
    (instance.id, instance.provider_id) = ("i".into(), "cloud://i".into());
    (roster.size, roster.instances) = (1, vec![instance.clone()]);
    let zone = Zone {
        group: Some((Provisioned::default(), Arc::new(roster))),
        instances: vec![Member { instance, node: Some(Arc::new(from_value(node).unwrap())) }],
        ..Zone::default()
    };
    let object =
        from_value(json!({ "metadata": { "name": "web", "finalizers": finalizers } })).unwrap();
    let managed = Managed {
        draining: Draining::of(&object).0,
        stored: Stored { object, has_status_subresource: false },
        intent: Intent::Delete,
        owner: Owner::new("uid", "web", "token"),
        is_new: false,
        record: Record::default(),
        spec: None,
        refusal: None,
        is_surveyed: true,
        zones: [("a".into(), zone)].into(),
        inputs: BTreeMap::new(),
        memory: Memory::default(),
    };
    Observed {
        managed: vec![managed],
        pods: [("n".into(), Vec::new())].into(),
        ..Observed::default()
    }
}

/// Makes a pass, and returns how many cloud writes it has sent and whether a drain is blocked.
fn pass(seen: &mut Observed, second: u64) -> (usize, bool) {
    let (settings, now) =
        (Settings::new("uid"), after(Timestamp::UNIX_EPOCH, Duration::from_secs(second)));
    let mut plan =
        plan(Scene { seen, settings: &settings, cloud: Cloud::Azure, place: "here", now });
    let Findings { mut memory, work, .. } = plan.findings.remove(0);
    for step in &plan.steps {
        if let Act::Cloud(write) = &step.act {
            memory.writes.insert(write.key.clone(), (write.sent.clone(), None));
        }
    }
    seen.managed[0].memory = memory;
    (plan.steps.len(), work.contains_key(&Work::DrainBlocked))
}

#[test]
fn nothing_is_sent_until_the_finalizer_is_read_back() {
    assert_eq!(pass(&mut removal(&[], json!({})), 1), (0, false));
    assert_eq!(pass(&mut removal(&[FINALIZER], json!({})), 1), (1, false));
}

#[test]
fn a_termination_is_remembered_by_a_pass_that_does_not_want_it() {
    let mut seen = removal(&[FINALIZER], json!({}));
    assert_eq!(pass(&mut seen, 1).0, 1);
    let pods = std::mem::take(&mut seen.pods);
    assert_eq!(pass(&mut seen, 2).0, 0);
    seen.pods = pods;
    assert_eq!([3, 60, 61].map(|second| pass(&mut seen, second).0), [0, 0, 1]);
}

#[test]
fn the_time_that_a_drain_has_stood_still_does_not_count() {
    let mut seen = removal(&[FINALIZER], json!({ "orlop.dev/do-not-disrupt": "true" }));
    assert_eq!([1000, 1899, 1900].map(|second| pass(&mut seen, second).1), [false, false, true]);
    seen.managed[0].refusal = Some(Verdict::stalled("InvalidSpec", ""));
    pass(&mut seen, 2000);
    seen.managed[0].refusal = None;
    assert_eq!([5000, 5900].map(|second| pass(&mut seen, second).1), [false, true]);
}
