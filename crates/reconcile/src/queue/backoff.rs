use std::time::Duration;

/// Delays that double with each failure, with jitter.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    first: Duration,
    limit: Duration,
}

impl Backoff {
    /// Starts at `first` and never exceeds `limit`.
    pub const fn new(first: Duration, limit: Duration) -> Self {
        Self { first, limit }
    }

    /// The wait after `failures` failures in a row, counting from one.
    pub(crate) fn delay(&self, failures: u32) -> Duration {
        let doubled = self.first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)));
        // The base stops short of the limit, so that delays at the limit are spread too.
        let base = doubled.min(self.limit / 5 * 4);
        base + (base / 4).mul_f64(fastrand::f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_with_jitter_and_stays_within_its_limit() {
        let backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));
        for (failures, low, high) in
            [(1, 1.0, 1.25), (2, 2.0, 2.5), (5, 16.0, 20.0), (u32::MAX, 240.0, 300.0)]
        {
            let delays: Vec<_> = (0..50).map(|_| backoff.delay(failures).as_secs_f64()).collect();
            assert!(delays.iter().all(|delay| (low..=high).contains(delay)), "{delays:?}");
            assert!(delays.iter().any(|delay| *delay != delays[0]));
        }
    }
}
