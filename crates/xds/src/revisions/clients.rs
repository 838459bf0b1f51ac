//! What a node's Envoys make of what they are served.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use orlop_api::marin3r::ResourceType as Type;

use crate::ads::{AckState, StreamReport};
use crate::snapshot::{Snapshot, list_name};

/// How long a client may take over a change before it counts as lagging.
pub(super) const LAG: Duration = Duration::from_secs(10);
/// After this, it will not catch up by itself.
const STUCK: Duration = Duration::from_secs(120);

/// Envoy's reason, if for some type every client that follows it has given up on it.
///
/// Secrets and generated endpoints are not the revision's, and can be mended without a new one.
pub(super) fn rejection(
    clients: &[StreamReport],
    served: &Snapshot,
    was_accepted: bool,
) -> Option<String> {
    // If a new pod rejects what others have run on, the fault is in the pod.
    let clients = clients.iter().filter(|client| !(was_accepted && client.is_starting));
    // A bad secret also gets the listeners and clusters that use it rejected.
    let bad_secret = clients
        .clone()
        .any(|client| matches!(client.ack_states.get(&Type::Secret), Some(AckState::Rejected(_))));
    let mut own = served.sets.iter().filter(|(type_, set)| match type_ {
        Type::Secret => false,
        Type::Listener | Type::Cluster => !bad_secret,
        _ => set.resources.values().any(|resource| !resource.generated),
    });
    own.find_map(|(type_, _)| {
        let reasons = clients.clone().filter_map(|client| match client.ack_states.get(type_)? {
            AckState::Rejected(reason) if client.revision.as_ref() == Some(&served.revision) => {
                Some(Some(reason))
            }
            _ => Some(None),
        });
        let reason = reasons.collect::<Option<Vec<_>>>()?.pop()?;
        Some(format!("Envoy rejected the {}: {reason}", list_name(*type_)))
    })
}

/// How many Envoys have accepted a revision. The status keeps it as a sentence, as marin3r's CRD has no field for it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Tally {
    pub(super) accepted: usize,
    pub(super) of: usize,
}

impl Tally {
    const NONE: &str = "No Envoy is connected.";
    const END: &str = " Envoys have accepted it.";

    /// The one that ends a message.
    pub(super) fn ending(message: &str) -> Option<Self> {
        if message.ends_with(Self::NONE) {
            return Some(Self::default());
        }
        let mut numbers =
            message.strip_suffix(Self::END)?.rsplit(' ').step_by(2).map(|word| word.parse().ok());
        Some(Self { of: numbers.next()??, accepted: numbers.next()?? })
    }

    pub(super) fn is_whole(self) -> bool {
        self.accepted == self.of
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.of {
            0 => f.write_str(Self::NONE),
            of => write!(f, "{} of {of}{}", self.accepted, Self::END),
        }
    }
}

#[derive(Default)]
pub(super) struct Clients {
    pub(super) tally: Tally,
    /// One is taking something in.
    pub(super) is_pending: bool,
    /// One has yet to accept or reject the revision, and may well do so soon.
    pub(super) is_undecided: bool,
    /// One has accepted all of it, listeners included.
    pub(super) has_proof: bool,
    /// Sentences.
    pub(super) rejecting: BTreeSet<String>,
    pub(super) lagging: BTreeSet<String>,
    /// One has lagged for too long.
    pub(super) is_stuck: bool,
}

impl Clients {
    pub(super) fn of(clients: &[StreamReport], served: Option<&Snapshot>) -> Self {
        let mut summary = Self::default();
        let Some(served) = served else { return summary };
        for client in clients {
            let pod = if client.pod.is_empty() { "An unnamed client" } else { &client.pod };
            let is_current = client.revision.as_ref() == Some(&served.revision);
            let complaints =
                client.ack_states.iter().filter(|_| is_current).filter_map(|(type_, state)| {
                    let (list, unready) = (
                        list_name(*type_),
                        if client.is_starting { " stays unready, as it" } else { "" },
                    );
                    match state {
                        AckState::Rejected(reason) => {
                            Some(format!("{pod}{unready} rejects the {list}: {reason}"))
                        }
                        AckState::Lacks(name) => Some(format!(
                            "{pod}{unready} asks for {name:?}, which the {list} lack."
                        )),
                        _ => None,
                    }
                });
            let complaints: Vec<_> = complaints.collect();
            let (is_content, behind) =
                (complaints.is_empty(), client.pending_since.map(|since| since.elapsed()));
            let has_accepted = is_current && client.has_accepted && is_content;
            summary.tally.of += 1;
            summary.tally.accepted += usize::from(has_accepted);
            summary.has_proof |= has_accepted && client.ack_states.contains_key(&Type::Listener);
            summary.is_pending |= !is_current || behind.is_some();
            summary.is_undecided |= is_content && !has_accepted && behind < Some(LAG);
            summary.is_stuck |= is_content && behind >= Some(STUCK);
            if is_content && behind >= Some(LAG) {
                summary
                    .lagging
                    .insert(format!("{pod} has not taken in the last change. See its log."));
            }
            summary.rejecting.extend(complaints);
        }
        summary
    }
}
