//! The times of the week at which replacements may start.

use std::time::Duration;

use jiff::Timestamp;

const MINUTE: i64 = 60;
const DAY: i64 = 24 * 60 * MINUTE;
const WEEK: i64 = 7 * DAY;
const DAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// The first day of Unix time was a Thursday.
const EPOCH: i64 = 3 * DAY;

/// Each window's start in seconds from Monday 00:00 UTC, and its length. With none, any time will do.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Windows(Vec<(i64, i64)>);

impl Windows {
    /// From lower-case text, as in `sat,sun 01:00-05:00; 22:00-23:30`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut windows = Vec::new();
        for window in text.split([';', '\n']).map(str::trim).filter(|window| !window.is_empty()) {
            let (days, times) = window.split_at(window.find(|c: char| c.is_ascii_digit())?);
            let (from, to) = times.split_once('-')?;
            let (from, to) = (time_of_day(from).filter(|from| *from < DAY)?, time_of_day(to)?);
            // It could mean all day, or never.
            let length =
                (from != to).then(|| if to > from { to - from } else { to + DAY - from })?;
            windows.extend(days_in(days.trim())?.into_iter().map(|day| (day * DAY + from, length)));
        }
        (!windows.is_empty()).then_some(Self(windows))
    }

    /// How long until one opens, unless one is open.
    pub(crate) fn closed_for(&self, now: Timestamp) -> Option<Duration> {
        let waits = self.0.iter().map(|(start, length)| {
            let since = (now.as_second() + EPOCH - start).rem_euclid(WEEK);
            if since < *length { 0 } else { WEEK - since }
        });
        waits.min().filter(|wait| *wait > 0).map(|wait| Duration::from_secs(wait.unsigned_abs()))
    }
}

fn time_of_day(text: &str) -> Option<i64> {
    let (hour, minute) = text.trim().split_once(':').filter(|(_, minute)| minute.len() == 2)?;
    let (hour, minute) = (hour.parse::<u8>().ok()?, minute.parse::<u8>().ok()?);
    Some((i64::from(hour) * 60 + i64::from(minute)) * MINUTE)
        .filter(|time| minute < 60 && *time <= DAY)
}

fn days_in(text: &str) -> Option<Vec<i64>> {
    let day = |name: &str| {
        let is_it = |(day, _): &(&str, i64)| name.len() >= 3 && day.starts_with(name);
        DAYS.into_iter().zip(0..).find(is_it).map(|(_, number)| number)
    };
    let mut days = Vec::new();
    for part in if text.is_empty() { "mon-sun" } else { text }.split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last) = (day(first.trim())?, day(last.trim())?);
        days.extend((0..=(last - first).rem_euclid(7)).map(|later| (first + later) % 7));
    }
    Some(days)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_belongs_to_the_day_on_which_it_opens() {
        // The first of June 2026 is a Monday.
        for (text, time, minutes) in [
            ("sat,sun 01:00-05:00; 22:00-23:30", "06T01:00", None),
            ("sat,sun 01:00-05:00; 22:00-23:30", "06T05:00", Some(17 * 60)),
            ("sat,sun 01:00-05:00; 22:00-23:30", "02T23:29", None),
            ("sun 23:00-02:00", "01T01:59", None),
            ("sun 23:00-02:00", "07T01:00", Some(22 * 60)),
            ("saturday, sunday 1:00 - 5:00;", "07T04:00", None),
            ("fri-mon 00:00-24:00", "01T23:59", None),
            ("fri-mon 00:00-24:00", "02T00:00", Some(3 * 24 * 60)),
        ] {
            let now = format!("2026-06-{time}:00Z").parse().unwrap();
            let wait = Windows::parse(text).unwrap().closed_for(now);
            assert_eq!(wait.map(|wait| wait.as_secs() / 60), minutes, "{text} at {time}");
        }
    }

    #[test]
    fn what_is_unclear_is_refused() {
        for text in [
            "",
            ";",
            "sat",
            "1-5",
            "01:00",
            "01:00-01:00",
            "24:00-01:00",
            "01:00-24:01",
            "01:60-03:00",
            "s 01:00-02:00",
            "sat sun 01:00-02:00",
            "01:00-02:00 cet",
            "01:00-02:00, 03:00-04:00",
        ] {
            assert_eq!(Windows::parse(text), None, "{text}");
        }
    }
}
