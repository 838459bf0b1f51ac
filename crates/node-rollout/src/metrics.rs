use orlop_drain::Removal;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::group::{Group, Member};
use crate::record::Ending;

type By<M> = Family<[(&'static str, &'static str); 1], M>;

const STATES: [&str; 4] = ["up_to_date", "outdated", "held", "unknown"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Metrics {
    nodes: By<Gauge>,
    halted: Gauge,
    replacements: By<Counter>,
    evictions: By<Counter>,
}

impl Metrics {
    pub(crate) fn register(&self, registry: &mut Registry) {
        // A series that appears with its first count shows no increase.
        for result in ["replaced", "cancelled", "failed"] {
            self.replacements.get_or_create_owned(&[("result", result)]);
        }
        for result in ["evicted", "refused", "forced"] {
            self.evictions.get_or_create_owned(&[("result", result)]);
        }
        self.count(&[], 0);
        let (all, ours) = (self.clone(), registry.sub_registry_with_prefix("orlop_rollout"));
        ours.register("nodes", "Instances of the groups that have opted in", all.nodes);
        ours.register("halted_groups", "Groups that a failed replacement has halted", all.halted);
        ours.register("replacements", "Replacements that have ended", all.replacements);
        ours.register("evictions", "Attempts to take a pod off its node", all.evictions);
    }

    pub(crate) fn count(&self, groups: &[Group], halted: usize) {
        let state_of = |member: &Member| match member.is_on_target {
            None => "unknown",
            _ if !member.is_outdated() => "up_to_date",
            _ if member.hold.is_some() => "held",
            _ => "outdated",
        };
        for state in STATES {
            let members = groups.iter().filter(|group| !group.has_left).flat_map(Group::members);
            let count = members.filter(|member| state_of(member) == state).count();
            self.nodes.get_or_create(&[("state", state)]).set(count as i64);
        }
        self.halted.set(halted as i64);
    }

    pub(crate) fn ended(&self, ending: Option<&Ending>) {
        let result = match ending {
            None => "replaced",
            Some(Ending::Cancelled(_)) => "cancelled",
            Some(Ending::Failed(_)) => "failed",
        };
        self.replacements.get_or_create(&[("result", result)]).inc();
    }

    pub(crate) fn removed(&self, removal: Removal) {
        let result = match removal {
            Removal::Evicted => "evicted",
            Removal::Refused => "refused",
            Removal::Forced => "forced",
            _ => return,
        };
        self.evictions.get_or_create(&[("result", result)]).inc();
    }
}
