//! The warnings of a pass. A class has no conditions.

use std::collections::BTreeSet;
use std::time::Duration;

use orlop_reconcile::{Next, ObjectId, Outcome, Report, StepResult, Warning};

use crate::observe::{Class, Observed};
use crate::plan::SetConsumers;
use crate::usage::{CLASS_NOT_FOUND, ClassName, Usage};

const RESYNC: Duration = Duration::from_secs(10 * 60);
/// How often to look for the active kind's CRD.
const KIND_RETRY: Duration = Duration::from_secs(5);
/// How often to look for a missing class of a kind that is not watched.
const CLASS_RETRY: Duration = Duration::from_secs(30);

pub(crate) fn report(seen: &Observed, outcome: &Outcome<'_, SetConsumers>) -> Report<Class> {
    let (active_kind, mut report, mut wait) =
        (seen.provider.kind.as_deref(), Report::default(), RESYNC);
    report.warnings = [&seen.usage.warnings[..], &seen.forbidden].concat();
    report.warnings.extend(seen.provider.warning(seen.active.is_some()));

    let classes = seen.classes.all().iter().flat_map(|class| &class.0);
    let existing: BTreeSet<_> = classes.map(Class::name).collect();
    for name in seen.usage.classes().filter(|name| !seen.unread.contains(&name.kind)) {
        let exists = existing.contains(name);
        report.warnings.extend(warnings(name, exists, active_kind, &seen.usage));
        if !exists && active_kind != Some(&name.kind) {
            wait = CLASS_RETRY;
        }
    }
    for (step, _) in
        outcome.steps().iter().filter(|(_, result)| matches!(result, StepResult::Done(false)))
    {
        let note = format!(
            "Version {} of this kind has no status.nodeGroupConsumers, so the class is not \
             protected. Pin another in the Secret's instanceClassAPIVersion, or update the CRD.",
            step.kind.version
        );
        report.warnings.push(Warning::new(step.change.object.clone(), "StatusNotStored", note));
    }
    let awaits_kind = active_kind.is_some() && seen.active.is_none();
    report.next = Next::After(if awaits_kind { KIND_RETRY } else { wait });
    report
}

/// What to tell the groups that name a class.
fn warnings(
    name: &ClassName,
    exists: bool,
    active_kind: Option<&str>,
    usage: &Usage,
) -> Vec<Warning> {
    let field = "spec.cloudInstances.classReference";
    let missing = (!exists).then(|| (CLASS_NOT_FOUND, name.not_found()));
    let inactive = active_kind.filter(|active| *active != name.kind).map(|active| {
        (
            "InactiveClassKind",
            format!(
                "{field}.kind is {}, but this cluster uses {active}. Name one of those.",
                name.kind
            ),
        )
    });
    let problems: Vec<_> = missing.into_iter().chain(inactive).collect();
    let about = |group: &ObjectId| {
        Vec::from_iter(
            problems.iter().map(|(reason, note)| Warning::new(group.clone(), reason, note)),
        )
    };
    usage.consumers(name).flat_map(about).collect()
}
