//! Finds the reason in Envoy's message about what it rejects.
//!
//! Envoy prints the whole resource beside the reason, and cuts the two at 4 kB. The resource is
//! left out here, as it buries the reason and may hold a password.

/// Each is followed by the reason, up to a closing bracket.
const BEFORE_REASON: [&str; 2] =
    ["Proto constraint validation failed (", "Unable to parse JSON as proto ("];
const BEFORE_DUMP: &str = "goo.gle/debug";
const CUT: &str = "...(truncated)";
/// It must fit an Event, with a sentence to spare.
const LONGEST: usize = 700;

/// One sentence, which the failed rule leads.
pub(super) fn reason_in(message: &str) -> String {
    let message = message.trim();
    // Such as "Error adding/updating listener(s) https: ".
    let head = message.lines().next().unwrap_or_default();
    let culprit =
        head.strip_prefix("Error adding/updating ").and_then(|rest| rest.split_once(": "));
    let culprit = culprit.map(|(names, _)| format!(", in {}", names.replacen("(s)", "", 1)));
    let culprit = culprit.unwrap_or_default();

    let rule = BEFORE_REASON.iter().find_map(|start| Some(message.split_once(start)?.1));
    let reason = if let Some(rest) = rule {
        let ends = ["): ", ")\n", "), "].iter().filter_map(|end| rest.find(end));
        let rule = ends.min().map_or(rest.strip_suffix(')').unwrap_or(rest), |end| &rest[..end]);
        format!("{}{culprit}", rule.trim_end_matches('.'))
    } else if message.contains(BEFORE_DUMP) || (message.ends_with(CUT) && head != message) {
        format!("its message ends before the reason{culprit}. The pod's log has all of it")
    } else {
        message.to_owned()
    };
    let mut reason = Vec::from_iter(reason.split_whitespace()).join(" ");
    reason.truncate(reason.floor_char_boundary(LONGEST));
    format!("{}.", reason.trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_rule_leads_and_the_resource_is_left_out() {
        let rule = "RouteConfigurationValidationError.VirtualHosts[7]: value must contain at least 1 item(s)";
        let failed = format!("Proto constraint validation failed ({rule})");
        let (dump, listener) =
            ("name: \"r\"\nvalue: \"hunter2\"\n", "Error adding/updating listener(s) a");
        let lost = "its message ends before the reason. The pod's log has all of it.";
        for (message, expected) in [
            (format!("goo.gle/debugproto \n{dump}: {failed}"), format!("{rule}.")),
            (format!("{failed}: {dump}"), format!("{rule}.")),
            (
                format!("{listener}: goo.gle/debugstr\n{dump}: {failed}\n, b: {dump}"),
                format!("{rule}, in listener a."),
            ),
            (format!("goo.gle/debugonly \n{dump}...(truncated)"), lost.into()),
            (format!("{dump}...(truncated)"), lost.into()),
            (
                "Unable to parse JSON as proto (no field x): {\"x\":\"hunter2\"}".into(),
                "no field x.".into(),
            ),
            (
                format!("{listener}: unknown cluster 'c'\n"),
                format!("{listener}: unknown cluster 'c'."),
            ),
            ("é".repeat(2000), "é".repeat(350) + "."),
        ] {
            assert_eq!(super::reason_in(&message), expected);
        }
    }
}
