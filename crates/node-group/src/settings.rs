use std::time::Duration;

use orlop_cloud::provision::{Cloud, OwnerKeys};

use crate::tags;

/// How the controller tags what it makes, and how often it looks. The tags must be `scaling-group`'s.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The value of `uid_tag` on all that it makes.
    pub cluster_uid: String,
    /// The tag that says which cluster a group belongs to.
    pub uid_tag: String,
    /// The tag whose value is `worker`.
    pub role_tag: String,
    /// The tag that holds the NodeGroup's name.
    pub node_group_tag: String,
    /// Where the bootstrap Secrets are, if not in the context's own namespace.
    ///
    /// Without it, `Controller::rbac` can only assume `default`.
    pub secret_namespace: Option<String>,
    /// How often the cloud is read while work is under way.
    pub poll_interval: Duration,
    /// How often it is read otherwise.
    pub resync_interval: Duration,
    /// How long a cloud write is looked for before it is sent again.
    pub visibility_delay: Duration,
}

/// A setting that cannot work.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSetting(pub(crate) String);

impl Settings {
    /// The defaults, which fit Constellation's tags.
    pub fn new(cluster_uid: impl Into<String>) -> Self {
        Self {
            cluster_uid: cluster_uid.into(),
            uid_tag: "constellation-uid".into(),
            role_tag: "constellation-role".into(),
            node_group_tag: "constellation-node-group".into(),
            secret_namespace: None,
            poll_interval: Duration::from_secs(10),
            resync_interval: Duration::from_secs(5 * 60),
            visibility_delay: Duration::from_secs(60),
        }
    }

    pub(crate) fn keys(&self) -> OwnerKeys {
        OwnerKeys::new(&self.uid_tag, &self.node_group_tag)
    }

    pub(crate) fn check(&self, cloud: Cloud) -> Result<(), InvalidSetting> {
        let tags = [
            ("--uid-tag and --cluster-uid", &self.uid_tag, &*self.cluster_uid),
            ("--role-tag", &self.role_tag, "worker"),
            ("--node-group-tag", &self.node_group_tag, "name"),
        ];
        let illegal = tags.iter().find_map(|(flags, key, value)| {
            Some(format!(
                "this cloud would refuse the tag {key}={value}; correct {flags}: {}",
                tags::rule(cloud, key, value)?
            ))
        });
        let problem = if self.cluster_uid.trim().is_empty() {
            "no cluster UID is set; set --cluster-uid to the value that scaling-group has".into()
        } else if [self.poll_interval, self.resync_interval, self.visibility_delay]
            .contains(&Duration::ZERO)
        {
            "a wait is zero; give each --node-group-… flag a duration such as 10s".into()
        } else {
            return illegal.map(InvalidSetting).map_or(Ok(()), Err);
        };
        Err(InvalidSetting(problem))
    }
}
