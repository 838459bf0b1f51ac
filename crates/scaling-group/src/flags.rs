//! Reads the cluster-autoscaler's command line.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Container;
use orlop_reconcile::as_argument;

pub(crate) const NODES: &str = "nodes";

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Flag<'a> {
    pub(crate) name: &'a str,
    pub(crate) value: &'a str,
}

impl<'a> Flag<'a> {
    /// From `--name=value`, `--name value` or `--name`.
    pub(crate) fn all(arguments: &'a [String]) -> impl Iterator<Item = Self> {
        arguments.iter().enumerate().filter_map(|(index, argument)| {
            let flag = argument.strip_prefix('-')?.trim_start_matches('-');
            let next = arguments.get(index + 1).filter(|next| !next.starts_with('-'));
            let (name, value) =
                flag.split_once(['=', ' ']).unwrap_or((flag, next.map_or("true", String::as_str)));
            (!name.is_empty()).then_some(Self { name, value })
        })
    }

    /// The group of a `--nodes`, as the command spells it.
    pub(crate) fn group(self) -> Option<&'a str> {
        self.value.splitn(3, ':').nth(2).filter(|_| self.name == NODES)
    }

    /// The `--nodes` of a group.
    pub(crate) fn of_group(arguments: &'a [String], group: &str) -> Option<Self> {
        Self::all(arguments).find(|flag| flag.group() == Some(&as_argument(group)))
    }

    /// The `min` and `max` of a `--nodes`.
    pub(crate) fn limits(self) -> Option<(i32, i32)> {
        let mut numbers = self.value.split(':').map(|number| number.parse().ok());
        numbers.next()?.zip(numbers.next()?)
    }

    pub(crate) fn to_argument(self) -> String {
        format!("--{}={}", self.name, self.value)
    }
}

/// The one that runs the cluster-autoscaler.
pub(crate) fn container(deployment: &Deployment) -> Option<&Container> {
    deployment.spec.as_ref()?.template.spec.as_ref()?.containers.first()
}
