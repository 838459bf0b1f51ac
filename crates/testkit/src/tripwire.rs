//! Brings a mishap on every different write that a controller makes, in the cluster or in a cloud.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::clouds::Mishap;
use crate::lock;

/// Writes count as the same if they differ only in words with digits, such as IDs and times.
pub struct Tripwire {
    mishaps: Vec<Mishap>,
    /// How often each write has been tried.
    tries: Mutex<BTreeMap<String, usize>>,
    has_crashed: AtomicBool,
    crash: Notify,
}

impl Tripwire {
    /// A write meets one of `mishaps` on each try, in order, and then gets through.
    pub fn new(mishaps: &[Mishap]) -> Arc<Self> {
        let (tries, has_crashed, crash) = Default::default();
        Arc::new(Self { mishaps: mishaps.into(), tries, has_crashed, crash })
    }

    /// Ends at a crash. No write gets through until you have killed the controller, and [`reset`](Self::reset).
    pub async fn crashed(&self) {
        self.crash.notified().await;
    }

    /// Lets writes through again.
    pub fn reset(&self) {
        self.has_crashed.store(false, Ordering::SeqCst);
    }

    /// The different writes so far.
    pub fn writes(&self) -> Vec<String> {
        lock(&self.tries).keys().cloned().collect()
    }

    /// Has `send` make the write that `text` spells out. `None` if its reply is to be lost.
    pub(crate) async fn pass<T>(&self, text: &str, send: impl Future<Output = T>) -> Option<T> {
        if self.has_crashed.load(Ordering::SeqCst) {
            return std::future::pending().await;
        }
        let words = text.split(|c: char| !c.is_ascii_alphanumeric());
        let words =
            words.filter(|word| word.len() > 1 && !word.contains(|c: char| c.is_ascii_digit()));
        let tries = {
            let mut all = lock(&self.tries);
            *all.entry(Vec::from_iter(words).join(" ")).and_modify(|tries| *tries += 1).or_default()
        };
        let Some(mishap) = self.mishaps.get(tries) else { return Some(send.await) };
        if *mishap != Mishap::CrashBefore {
            send.await;
        }
        if *mishap == Mishap::LostReply {
            return None;
        }
        if !self.has_crashed.swap(true, Ordering::SeqCst) {
            self.crash.notify_one();
        }
        std::future::pending().await
    }
}
