use std::time::Duration;

use orlop_cloud::Tag;

/// How the controller recognises a cluster's groups, and how fast it goes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// A group is written to only if its `uid_tag` has exactly this value.
    pub cluster_uid: String,
    /// The tag that says which cluster a group belongs to.
    pub uid_tag: String,
    /// The most replacements that are open in the cluster at once.
    pub max_concurrent: usize,
    /// How long after its replacement began a new node must be usable.
    pub join_timeout: Duration,
    /// How long a new node must have been Ready before the drain starts.
    pub min_ready: Duration,
    /// The same for the first node on an image.
    pub canary_soak: Duration,
    /// How often the cloud is read while a group has work to do.
    pub poll_interval: Duration,
    /// How often it is read otherwise.
    pub resync_interval: Duration,
    /// How long a cloud write is looked for before it is sent again.
    pub visibility_delay: Duration,
}

/// A setting that cannot work.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSetting(&'static str);

impl Settings {
    /// The defaults, which fit Constellation's tags.
    pub fn new(cluster_uid: impl Into<String>) -> Self {
        Self {
            cluster_uid: cluster_uid.into(),
            uid_tag: "constellation-uid".into(),
            max_concurrent: 10,
            // The cluster-autoscaler gives up on an instance after 15 minutes.
            join_timeout: Duration::from_secs(10 * 60),
            min_ready: Duration::from_secs(30),
            canary_soak: Duration::from_secs(5 * 60),
            poll_interval: Duration::from_secs(10),
            resync_interval: Duration::from_secs(5 * 60),
            visibility_delay: Duration::from_secs(60),
        }
    }

    pub(crate) fn owner(&self) -> Tag {
        Tag::new(&self.uid_tag, &self.cluster_uid)
    }

    pub(crate) fn check(&self) -> Result<(), InvalidSetting> {
        let rules = [
            (
                self.uid_tag.trim().is_empty(),
                "the UID tag is empty; set --uid-tag to the key that marks this cluster's groups",
            ),
            (
                self.cluster_uid.trim().is_empty(),
                "no cluster UID is set; set --cluster-uid to the value that --uid-tag has on this \
                 cluster's groups",
            ),
            (
                self.max_concurrent == 0,
                "nothing could start; set --rollout-max-concurrent to 1 or more",
            ),
            (
                self.join_timeout <= self.min_ready,
                "every new node would fail; set --rollout-join-timeout above --rollout-min-ready",
            ),
            (
                [self.poll_interval, self.resync_interval, self.visibility_delay]
                    .contains(&Duration::ZERO),
                "a wait is zero; give --rollout-poll-interval, --rollout-resync-interval and \
                 --rollout-visibility-delay durations such as 10s",
            ),
        ];
        rules
            .into_iter()
            .find(|(fails, _)| *fails)
            .map_or(Ok(()), |(_, why)| Err(InvalidSetting(why)))
    }
}
