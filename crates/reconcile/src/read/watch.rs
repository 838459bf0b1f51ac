use std::collections::BTreeMap;
use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::object::resource_name;
use crate::read::decoded::PAGE_SIZE;
use crate::{Backoff, Context, Error, ErrorKind, Namespaced, Unready};

const RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
/// Someone is probably installing it right now, and asking costs the API server nothing.
const CRD_RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(5));
const HEALTHY_AFTER: Duration = Duration::from_secs(60);
/// How often in a row a broken watch resumes before its cache is given up as too old.
const RESUMES: u32 = 3;

/// How far a [`Cache`] can be trusted.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Phase {
    /// A list is under way or has failed. The cache is empty or old.
    Listing,
    /// The cache holds a whole list, and follows changes.
    Synced,
    /// The kind is not installed.
    MissingCrd,
}

/// What a [`Watch`] tells its owner, after the cache has taken it in.
#[derive(Debug)]
#[non_exhaustive]
pub enum Update<'a, T> {
    /// An object appeared, vanished or has a different summary.
    Changed {
        /// `name`, or `namespace/name`.
        key: &'a str,
        /// Its summary before.
        old: Option<&'a T>,
        /// Its summary now.
        new: Option<&'a T>,
    },
    /// A list is complete, and all its differences have been told.
    Synced,
    /// The kind has turned out not to be installed.
    MissingCrd,
}

struct State<T> {
    phase: Phase,
    summaries: BTreeMap<String, T>,
}

/// The summaries that a [`Watch`] keeps. It lags, so read live before destroying anything.
pub struct Cache<T>(watch::Receiver<State<T>>);

impl<T> Cache<T> {
    /// How far it can be trusted.
    pub fn phase(&self) -> Phase {
        self.0.borrow().phase
    }

    /// Waits until it is synced or its kind is known to be missing.
    pub async fn settled(&self) {
        // An error means that the watch has stopped, and with it the controller.
        let _ = self.0.clone().wait_for(|state| state.phase != Phase::Listing).await;
    }

    /// Reads the summaries by key, if they are synced.
    pub fn read<R>(&self, read: impl FnOnce(&BTreeMap<String, T>) -> R) -> Option<R> {
        let state = self.0.borrow();
        (state.phase == Phase::Synced).then(|| read(&state.summaries))
    }
}

/// Follows one kind, and keeps a summary of each object in place of the object.
///
/// An event that leaves the summary as it was is dropped, and a relist is told as its differences,
/// deletions included. For a custom kind, watch [`Decoded`](crate::Decoded) objects.
pub struct Watch<K, T> {
    api: Api<K>,
    resource: String,
    config: watcher::Config,
    summarize: fn(K) -> T,
    state: watch::Sender<State<T>>,
    stop: CancellationToken,
    unready: Option<Unready>,
    remembers: bool,
}

impl<K, T> Watch<K, T>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
    T: PartialEq,
{
    /// A watch of `api`. The replica is unready until it has synced or found its CRD missing.
    pub fn new(context: &Context, api: Api<K>, summarize: fn(K) -> T) -> Self {
        Self {
            resource: resource_name(&api),
            api,
            config: watcher::Config::default().page_size(PAGE_SIZE),
            summarize,
            state: watch::Sender::new(State { phase: Phase::Listing, summaries: BTreeMap::new() }),
            stop: context.stop.clone(),
            unready: Some(context.readiness.hold()),
            remembers: true,
        }
    }

    /// One watch for each namespace that is to be reconciled.
    pub fn in_each_namespace(context: &Context, summarize: fn(K) -> T) -> Vec<Self>
    where
        K: Namespaced,
    {
        context.apis().into_iter().map(|api| Self::new(context, api, summarize)).collect()
    }

    /// Watches only the object called `name`, which must be a valid name.
    #[must_use]
    pub fn named(mut self, name: &str) -> Self {
        self.config = self.config.fields(&format!("metadata.name={name}"));
        self
    }

    /// Watches only the objects that match a label selector.
    #[must_use]
    pub fn labelled(mut self, selector: &str) -> Self {
        self.config = self.config.labels(selector);
        self
    }

    /// Keeps nothing, for a kind with very many objects.
    ///
    /// Every event is then told, and after [`Update::Synced`] anything may have changed.
    #[must_use]
    pub fn trigger_only(mut self) -> Self {
        self.remembers = false;
        self
    }

    /// Keeps it from holding readiness back, for a watch that a user's object asked for.
    #[must_use]
    pub fn optional(mut self) -> Self {
        self.unready = None;
        self
    }

    /// Its summaries.
    pub fn cache(&self) -> Cache<T> {
        Cache(self.state.subscribe())
    }

    /// Runs one watch for each namespace.
    pub async fn run_all(watches: Vec<Self>, tell: impl Fn(Update<'_, T>)) {
        futures::future::join_all(watches.into_iter().map(|watch| watch.run(&tell))).await;
    }

    /// Follows the kind until the stop, retrying every failure.
    pub async fn run(mut self, tell: impl Fn(Update<'_, T>)) {
        let stop = self.stop.clone();
        let mut failures = 0u32;
        let follow = async {
            loop {
                let started = Instant::now();
                let error = self.follow(&tell).await;
                // A good list is no proof of health: the watch after it may fail every time.
                failures = if started.elapsed() > HEALTHY_AFTER { 1 } else { failures.min(32) + 1 };
                let missing = error.kind() == ErrorKind::MissingCrd;
                let phase = if missing { Phase::MissingCrd } else { Phase::Listing };
                let before = self.state.borrow().phase;
                self.state.send_modify(|state| state.phase = phase);
                if !missing {
                    tracing::warn!(resource = self.resource, "{error}");
                } else if before != phase {
                    tracing::warn!(resource = self.resource, "{error}; waiting for it");
                    self.unready = None;
                    tell(Update::MissingCrd);
                }
                tokio::time::sleep(if missing { CRD_RETRY } else { RETRY }.delay(failures)).await;
            }
        };
        stop.run_until_cancelled(follow).await;
    }

    /// Lists and then watches, until something fails that only a new list can mend.
    async fn follow(&mut self, tell: &impl Fn(Update<'_, T>)) -> Error {
        let mut events = pin!(watcher::watcher(self.api.clone(), self.config.clone()));
        let (mut listed, mut resumes) = (BTreeMap::new(), 0);
        loop {
            let since = Instant::now();
            let next = events.next().await;
            if matches!(next, Some(Ok(_))) || since.elapsed() > HEALTHY_AFTER {
                resumes = 0;
            }
            let event = match next {
                Some(Ok(event)) => event,
                // History has been compacted. That is routine, and the watcher lists again.
                Some(Err(watcher::Error::WatchError(status))) if status.code == 410 => continue,
                // The watcher goes on from the last version that it saw.
                Some(Err(error)) if can_resume(&error) && resumes < RESUMES => {
                    resumes += 1;
                    tracing::warn!(resource = self.resource, "{}", self.describe(error));
                    tokio::time::sleep(RETRY.delay(resumes)).await;
                    continue;
                }
                Some(Err(error)) => return self.describe(error),
                None => return Error::new(ErrorKind::Other, "the watch ended"),
            };
            match event {
                Event::Init => {
                    listed.clear();
                    self.state.send_modify(|state| {
                        if state.phase == Phase::Synced {
                            state.phase = Phase::Listing;
                        }
                    });
                }
                Event::InitApply(_) if !self.remembers => {}
                Event::InitApply(object) => {
                    listed.insert(key_of(&object), (self.summarize)(object));
                }
                Event::InitDone => self.replace(std::mem::take(&mut listed), tell),
                Event::Apply(object) => {
                    self.put(key_of(&object), Some((self.summarize)(object)), tell);
                }
                Event::Delete(object) => self.put(key_of(&object), None, tell),
            }
        }
    }

    fn replace(&mut self, summaries: BTreeMap<String, T>, tell: &impl Fn(Update<'_, T>)) {
        let before = self.state.send_replace(State { phase: Phase::Synced, summaries }).summaries;
        self.unready = None;
        let after = &self.state.borrow().summaries;
        for key in after.keys().chain(before.keys().filter(|key| !after.contains_key(*key))) {
            let (old, new) = (before.get(key), after.get(key));
            if old != new {
                tell(Update::Changed { key, old, new });
            }
        }
        tell(Update::Synced);
    }

    fn put(&self, key: String, summary: Option<T>, tell: &impl Fn(Update<'_, T>)) {
        if !self.remembers {
            return tell(Update::Changed { key: &key, old: None, new: summary.as_ref() });
        }
        let mut old = None;
        self.state.send_modify(|state| {
            old = match summary {
                Some(summary) => state.summaries.insert(key.clone(), summary),
                None => state.summaries.remove(&key),
            };
        });
        let state = self.state.borrow();
        let (old, new) = (old.as_ref(), state.summaries.get(&key));
        if old != new {
            tell(Update::Changed { key: &key, old, new });
        }
    }

    fn describe(&self, error: watcher::Error) -> Error {
        let action = format!("watch {}", self.resource);
        match error {
            watcher::Error::InitialListFailed(error) => Error::listing(&self.resource, error),
            watcher::Error::WatchStartFailed(error) | watcher::Error::WatchFailed(error) => {
                Error::api(action, error)
            }
            watcher::Error::WatchError(status) => Error::api(action, kube::Error::Api(status)),
            other => Error::new(ErrorKind::Other, format!("cannot {action}: {other}")),
        }
    }
}

fn can_resume(error: &watcher::Error) -> bool {
    use watcher::Error::{WatchError, WatchFailed, WatchStartFailed};
    match error {
        // The kind is gone, or the server does not have our version.
        WatchError(status)
        | WatchFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status)) => ![404, 410, 504].contains(&status.code),
        WatchFailed(_) | WatchStartFailed(_) => true,
        _ => false,
    }
}

fn key_of(object: &impl Resource) -> String {
    let name = object.meta().name.as_deref().unwrap_or_default();
    match &object.meta().namespace {
        Some(namespace) => format!("{namespace}/{name}"),
        None => name.into(),
    }
}
