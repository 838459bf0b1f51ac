//! When a Lease changes hands, on an API in memory.
//!
//! Upper bounds are counted in attempts, or in timers of the same thread, so a slow machine breaks none.

use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::task::Poll;
use std::time::{Duration, Instant};

use orlop_reconcile::{CancellationToken, Context, Lease, LeaseTiming, Term};
use orlop_testkit::leases::{Connection, FakeLease};
use orlop_testkit::{Result, eventually_eq};
use tokio::time::sleep;

const SECOND: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(200);

/// Its Lease outlasts any test.
fn patient(api: &FakeLease, retry_period: Duration) -> Result<(Lease, Connection)> {
    Ok(replica(api, LeaseTiming::new(3600 * SECOND, 3000 * SECOND, retry_period)?))
}

/// It gives up after a second, and its claim lasts for two.
fn hasty(api: &FakeLease) -> Result<(Lease, Connection)> {
    Ok(replica(api, LeaseTiming::new(2 * SECOND, SECOND, RETRY)?))
}

fn replica(api: &FakeLease, timing: LeaseTiming) -> (Lease, Connection) {
    let (client, connection) = api.connect();
    let context = Context::new(client.clone(), CancellationToken::new());
    (Lease::new(&context, client, "test", timing), connection)
}

/// `None` if `count` timers of `period` run out first, one after another. A stall uses up only one.
async fn within<F: Future>(count: u32, period: Duration, future: F) -> Option<F::Output> {
    let timers = async {
        for _ in 0..count {
            sleep(period).await;
        }
    };
    tokio::select! {
        biased;
        output = future => Some(output),
        () = timers => None,
    }
}

#[test]
fn the_default_timing_is_that_of_client_go() -> Result<()> {
    let expected = LeaseTiming::new(15 * SECOND, 10 * SECOND, 2 * SECOND)?;
    assert_eq!(format!("{:?}", LeaseTiming::default()), format!("{expected:?}"));
    Ok(())
}

#[tokio::test]
async fn a_released_lease_is_taken_at_the_next_attempt() -> Result<()> {
    let api = FakeLease::default();
    let ((first, _), (second, connection)) = (patient(&api, RETRY)?, patient(&api, RETRY)?);
    let mut standby = Box::pin(second.lead(async { connection.reads() }));
    let work = async {
        let waited = eventually_eq("it has tried", true, async || Ok(connection.reads() >= 3));
        tokio::select! {
            _ = &mut standby => panic!("both lead"),
            waited = waited => waited,
        }
    };
    let Term::Finished(worked) = first.lead(work).await else { panic!("it lost the Lease") };
    worked?;
    assert_eq!(api.holder(), "");

    let before = connection.reads();
    let term = within(5, RETRY, standby).await;
    assert!(matches!(term, Some(Term::Finished(reads)) if reads <= before + 1), "{term:?}");
    Ok(())
}

#[tokio::test]
async fn a_dead_leaders_lease_is_taken_when_it_runs_out_and_no_sooner() -> Result<()> {
    let api = FakeLease::default();
    api.claim("dead", 2);
    // Its own duration and its next retry are both far off.
    let (standby, connection) = patient(&api, 600 * SECOND)?;
    let started = Instant::now();
    let lead = standby.lead(async { (started.elapsed() >= 2 * SECOND, connection.reads()) });
    assert_eq!(within(4, SECOND, lead).await, Some(Term::Finished((true, 2))));
    Ok(())
}

#[tokio::test]
async fn a_lease_that_is_renewed_is_not_taken() -> Result<()> {
    let api = FakeLease::default();
    api.claim("alive", 1);
    let (standby, connection) = patient(&api, RETRY)?;
    let mut campaign = Box::pin(standby.lead(async {}));
    // Ten attempts outlast the claim, and each finds it renewed.
    let outlasted = poll_fn(|cx| {
        assert_eq!(api.holder(), "alive");
        api.claim("alive", 1);
        assert!(campaign.as_mut().poll(cx).is_pending(), "it took the Lease");
        if connection.reads() > 10 { Poll::Ready(()) } else { Poll::Pending }
    });
    assert_eq!(within(40, RETRY, outlasted).await, Some(()));
    Ok(())
}

#[tokio::test]
async fn a_leader_that_is_cut_off_stops_before_its_successor_starts() -> Result<()> {
    let api = FakeLease::default();
    let ((leader, connection), (standby, _)) = (hasty(&api)?, patient(&api, RETRY)?);
    let ended = Cell::new(None);
    let lead = async { ended.set(Some(leader.lead(pending::<()>()).await)) };
    let succeed = async {
        eventually_eq("it leads", false, async || Ok(api.holder().is_empty())).await?;
        connection.cut();
        Result::<_>::Ok(within(5, SECOND, standby.lead(async { ended.take() })).await)
    };
    let ((), successor) = tokio::join!(lead, succeed);
    assert_eq!(successor?, Some(Term::Finished(Some(Term::Lost))));
    Ok(())
}

#[tokio::test]
async fn work_that_was_frozen_past_the_renew_deadline_does_not_go_on() -> Result<()> {
    let (leader, _) = hasty(&FakeLease::default())?;
    let frozen = async {
        // This holds up the timers too, as a stopped process would.
        std::thread::sleep(SECOND);
        tokio::task::yield_now().await;
    };
    assert_eq!(leader.lead(frozen).await, Term::Lost);
    Ok(())
}

#[tokio::test]
async fn a_leader_that_finds_another_holder_stops_at_once() -> Result<()> {
    let api = FakeLease::default();
    let (leader, _) = patient(&api, RETRY)?;
    let work = async {
        api.claim("other", 15);
        within(5, RETRY, pending::<()>()).await
    };
    assert_eq!((leader.lead(work).await, api.holder()), (Term::Lost, "other".into()));
    Ok(())
}
