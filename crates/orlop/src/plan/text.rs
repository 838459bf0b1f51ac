//! A plan for people.

use orlop_reconcile::{Action, Change, Impact, Plan, Warning};

use crate::output::{Style, Text};

/// `sections` have a title each.
pub(super) fn text(sections: &[(&str, &Plan)]) -> Text {
    let mut text = Text::default();
    let changes =
        || sections.iter().flat_map(|(_, plan)| &plan.changes).filter(|change| !change.is_part);
    let mut harmful = Vec::from_iter(changes().filter(|change| change.impact.is_some()));
    harmful.sort_by_key(|change| change.impact);
    let is_restart = |warning: &&Warning| warning.reason == "PodsWillRestart";
    let later =
        Vec::from_iter(sections.iter().flat_map(|(_, plan)| &plan.warnings).filter(is_restart));
    let has_harm = !harmful.is_empty() || !later.is_empty();

    for (title, plan) in sections {
        plan.scopes
            .iter()
            .for_each(|scope| text.line(Style::Bold, format_args!("{title}: {scope}")));
    }
    if sections.iter().any(|(_, plan)| !plan.scopes.is_empty()) {
        text.line(Style::Plain, "");
    }
    if has_harm {
        text.line(Style::Bold, "# Read these first");
        harmful.iter().for_each(|change| describe(&mut text, change, &[]));
        later.iter().for_each(|warning| text.line(Style::Red, warning));
        text.line(Style::Plain, "");
    }
    for (title, plan) in sections {
        let is_listed = |(_, change): &(usize, &Change)| !change.is_part && change.impact.is_none();
        let listed = Vec::from_iter(plan.changes.iter().enumerate().filter(is_listed));
        let warnings = Vec::from_iter(plan.warnings.iter().filter(|warning| !is_restart(warning)));
        if !listed.is_empty() || !warnings.is_empty() {
            text.line(Style::Bold, format_args!("# {title}"));
            listed.into_iter().for_each(|(index, change)| {
                describe(&mut text, change, &plan.changes[index + 1..])
            });
            warnings.iter().for_each(|warning| text.line(Style::Yellow, warning));
            text.line(Style::Plain, "");
        }
    }

    if sections.iter().all(|(_, plan)| plan.errors.is_empty()) {
        if has_harm {
            let count =
                |impact| harmful.iter().filter(|change| change.impact == Some(impact)).count();
            let [destroy, revoke, restart] =
                [Impact::Destroys, Impact::Revokes, Impact::Restarts].map(count);
            let restart = restart + later.len();
            text.line(
                Style::Red,
                format_args!(
                    "Take care: {destroy} to destroy, {revoke} to revoke, {restart} to restart."
                ),
            );
        }
        let count = |action| changes().filter(|change| change.action == action).count();
        match [Action::Create, Action::Update, Action::Delete].map(count) {
            [0, 0, 0] => text.line(Style::Plain, "No changes."),
            [create, update, delete] => {
                text.line(
                    Style::Bold,
                    format_args!("{create} to create, {update} to update, {delete} to delete."),
                );
            }
        }
    }
    text
}

/// A creation takes in the calls among `later` that set it up.
fn describe(text: &mut Text, change: &Change, later: &[Change]) {
    let Change { action, object, reason, impact, .. } = change;
    let (style, harm) = match (impact, action) {
        (Some(Impact::Revokes), _) => (Style::Red, " (revokes access)"),
        (Some(Impact::Restarts), _) => (Style::Red, " (restarts pods)"),
        (Some(_), _) => (Style::Red, ""),
        (None, Action::Create) => (Style::Green, ""),
        (None, _) => (Style::Yellow, ""),
    };
    text.line(
        style,
        format_args!("{action} {}{harm}: {reason}", by_name(&object.to_string(), change)),
    );
    let same = later.iter().filter(|other| *action == Action::Create && other.object == *object);
    for change in [change].into_iter().chain(same.take_while(|other| other.is_part)) {
        let edits = Vec::from_iter(change.edits.iter().map(ToString::to_string));
        for line in if edits.is_empty() { &change.details } else { &edits } {
            text.line(Style::of_edit(line), format_args!("    {}", by_name(line, change)));
        }
    }
}

/// Puts the name of each cloud resource before its ID.
fn by_name(line: &str, change: &Change) -> String {
    let named = |word: &str| {
        let id = word.trim_end_matches(',');
        change
            .names
            .get(id)
            .map_or_else(|| word.into(), |name| format!("{name} ({id}){}", &word[id.len()..]))
    };
    Vec::from_iter(line.split(' ').map(named)).join(" ")
}
