//! The checks that several kinds make of their fields.

use std::ops::RangeInclusive;

use orlop_reconcile::Checks;

/// In seconds. Certificates count whole ones, so a single second could never be renewed in time.
pub(crate) const LIFETIMES: RangeInclusive<i64> = 2..=100 * 365 * 24 * 3600;

/// A Go duration in whole seconds, if it is a certificate's lifetime.
pub(crate) fn lifetime(text: &str) -> Option<i64> {
    let duration = text.parse::<kube::core::Duration>().ok().filter(|d| !d.is_negative())?;
    let seconds = std::time::Duration::from(duration).as_secs().try_into().ok()?;
    LIFETIMES.contains(&seconds).then_some(seconds)
}

pub(crate) fn require_lifetime(checks: &mut Checks, field: &str, text: Option<&str>) {
    let valid = text.is_none_or(|text| lifetime(text).is_some());
    checks.require(valid, field, "is not a duration from 2s to 100 years. Give one such as 48h.");
}

/// The object's name goes into a label.
pub(crate) fn require_short_name(checks: &mut Checks, name: &str) {
    checks.require(name.len() <= 63, "metadata.name", "is longer than 63 characters. Shorten it.");
}
