//! What each cloud allows in a tag, and the hints from which the cluster-autoscaler scales from zero.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Taint;
use orlop_cloud::provision::Cloud;

pub(crate) type Map = BTreeMap<String, String>;

/// How many a resource may have. On Azure, the provider adds two of its own.
pub(crate) fn most(cloud: Cloud) -> usize {
    match cloud {
        Cloud::Gcp => 64,
        Cloud::Azure => 48,
        _ => 50,
    }
}

/// The rule that a tag breaks, if it does.
pub(crate) fn rule(cloud: Cloud, key: &str, value: &str) -> Option<&'static str> {
    let fits = |text: &str, most| text.chars().count() <= most && !text.contains(char::is_control);
    let is_word = |text: &str| {
        text.len() <= 63
            && text.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
    };
    let (holds, rule) = match cloud {
        Cloud::Gcp => (
            is_word(key)
                && is_word(value)
                && key.starts_with(|first: char| first.is_ascii_lowercase()),
            "a key and a value have up to 63 of a-z, 0-9, - and _, and a key begins with a letter",
        ),
        Cloud::Azure => (
            fits(key, 512)
                && fits(value, 256)
                && !key.contains(['<', '>', '%', '&', '\\', '?', '/']),
            "a key has up to 512 characters and none of <>%&\\?/, and a value has up to 256",
        ),
        _ => (
            fits(key, 128) && fits(value, 256) && !key.to_lowercase().starts_with("aws:"),
            "a key has up to 128 characters and does not begin with aws:, and a value has up to 256",
        ),
    };
    (!holds || key.trim().is_empty()).then_some(rule)
}

/// As the kubelet's `--node-labels` takes them.
pub(crate) fn labels_flag<'a>(labels: impl Iterator<Item = (&'a String, &'a String)>) -> String {
    Vec::from_iter(labels.map(|(key, value)| format!("{key}={value}"))).join(",")
}

/// As the kubelet's `--register-with-taints` takes them.
pub(crate) fn taints_flag(taints: &[Taint]) -> String {
    let mut all = Vec::from_iter(
        taints.iter().map(|taint| format!("{}={}", taint.key, value_and_effect(taint))),
    );
    all.sort();
    all.join(",")
}

fn value_and_effect(taint: &Taint) -> String {
    format!("{}:{}", taint.value.as_deref().unwrap_or_default(), taint.effect)
}

/// The group's tags that describe its nodes. GCP has [`kube_env`] instead.
pub(crate) fn hints(cloud: Cloud, labels: &Map, taints: &[Taint], disk_gb: i32) -> Map {
    let labels = labels.iter().map(|(key, value)| ("label", key, value.clone()));
    let all =
        labels.chain(taints.iter().map(|taint| ("taint", &taint.key, value_and_effect(taint))));
    let aws =
        |kind: &str, key: &str| format!("k8s.io/cluster-autoscaler/node-template/{kind}/{key}");
    match cloud {
        Cloud::Aws => (all.map(|(kind, key, value)| (aws(kind, key), value)))
            .chain([(aws("resources", "ephemeral-storage"), format!("{disk_gb}Gi"))])
            .collect(),
        Cloud::Azure => all
            .map(|(kind, key, value)| (aws(kind, &key.replace('_', "~2")).replace('/', "_"), value))
            .collect(),
        _ => Map::new(),
    }
}

pub(crate) fn kube_env(labels: &Map, taints: &[Taint]) -> String {
    let lists = [
        ("node_labels", labels_flag(labels.iter())),
        ("node_taints", taints_flag(taints)),
        ("os", "linux".into()),
    ];
    let lists = lists
        .iter()
        .filter(|(_, list)| !list.is_empty())
        .map(|(name, list)| format!("{name}={list}"));
    format!("AUTOSCALER_ENV_VARS: {}", Vec::from_iter(lists).join(";"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cloud_spells_the_hints_in_its_own_way() {
        let labels = Map::from([("a.b/c_d".into(), "e".into())]);
        let taints = [Taint { key: "gpu".into(), effect: "NoSchedule".into(), ..Taint::default() }];
        let spelt = |cloud| {
            labels_flag(hints(cloud, &labels, &taints, 20).iter())
                .replace("cluster-autoscaler", "…")
        };
        assert_eq!(
            spelt(Cloud::Aws),
            "k8s.io/…/node-template/label/a.b/c_d=e,k8s.io/…/node-template/resources/ephemeral-storage=20Gi,\
             k8s.io/…/node-template/taint/gpu=:NoSchedule"
        );
        assert_eq!(
            spelt(Cloud::Azure),
            "k8s.io_…_node-template_label_a.b_c~2d=e,k8s.io_…_node-template_taint_gpu=:NoSchedule"
        );
        assert_eq!(
            kube_env(&labels, &taints),
            "AUTOSCALER_ENV_VARS: node_labels=a.b/c_d=e;node_taints=gpu=:NoSchedule;os=linux"
        );
        assert_eq!(kube_env(&labels, &[]), "AUTOSCALER_ENV_VARS: node_labels=a.b/c_d=e;os=linux");
    }
}
