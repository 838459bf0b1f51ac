//! What a NodeGroup asks for, with every check that needs only the NodeGroup.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Taint;
use kube::ResourceExt;
use kube::api::{DynamicObject, ObjectMeta};
use orlop_api::deckhouse::ClassReference;
use orlop_cloud::provision::Cloud;
use orlop_drain::{Annotations, Policy};
use orlop_reconcile::{
    Checks, Problem, is_dns_label, is_dns_subdomain, is_label_key, is_label_value,
};
use serde::Deserialize;

use crate::class::{DEFAULT_IMAGE, cloud_of};
use crate::decode::{decode, ignored};
use crate::object::{MANAGED, TOKEN};
use crate::tags::Map;

pub(crate) const SECRET: &str = "orlop.dev/bootstrap-secret";
pub(crate) const AWS_CLUSTER: &str = "orlop.dev/aws-cluster";
pub(crate) const SUBNETS: &str = "orlop.dev/subnets";
const IDENTITY: &str = "orlop.dev/identity";
pub(crate) const GROUP_LABEL: &str = "node.deckhouse.io/group";
pub(crate) const ROLLOUT: &str = "orlop.dev/rollout";
const DAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const HONOURED: [&str; 12] = [
    "nodeType",
    "cloudInstances.classReference.kind",
    "cloudInstances.classReference.name",
    "cloudInstances.zones",
    "cloudInstances.minPerZone",
    "cloudInstances.maxPerZone",
    "cloudInstances.maxSurgePerZone",
    "cloudInstances.quickShutdown",
    "nodeTemplate.labels",
    "nodeTemplate.annotations",
    "nodeTemplate.taints",
    "disruptions.approvalMode",
];

#[derive(Clone, Debug)]
pub(crate) struct Spec {
    pub(crate) cloud: Cloud,
    pub(crate) class: String,
    /// Empty if the subnets are to give them.
    pub(crate) zones: Vec<String>,
    pub(crate) min: i32,
    pub(crate) max: i32,
    /// With the group's own label.
    pub(crate) node_template: NodeTemplate,
    /// The ScalingGroups' annotations.
    pub(crate) rollout: Map,
    pub(crate) secret: String,
    pub(crate) network: Network,
    pub(crate) identity: Option<String>,
    pub(crate) default_image: Option<String>,
    /// The paths of the fields that we do not honour.
    pub(crate) ignored: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) enum Network {
    /// Its namespace and name.
    AwsCluster(String, String),
    Subnets(Vec<String>),
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct NodeTemplate {
    pub(crate) labels: Map,
    pub(crate) annotations: Map,
    pub(crate) taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Fields {
    node_type: String,
    cloud_instances: Instances,
    node_template: NodeTemplate,
    disruptions: Disruptions,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Instances {
    class_reference: ClassReference,
    zones: Vec<String>,
    min_per_zone: Option<u16>,
    max_per_zone: Option<u16>,
    max_surge_per_zone: Option<u16>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Disruptions {
    approval_mode: Option<String>,
    automatic: Windows,
    rolling_update: Windows,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Windows {
    windows: Vec<Window>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Window {
    from: String,
    to: String,
    #[serde(default)]
    days: Vec<String>,
}

/// How its nodes are removed. This must be known even of a NodeGroup that is invalid and deleted.
#[derive(Clone, Debug)]
pub(crate) struct Draining {
    pub(crate) policy: Policy,
    /// The annotations that say it.
    annotations: Map,
    /// How many nodes of a zone go at once.
    pub(crate) surge: u16,
}

impl Draining {
    pub(crate) fn of(object: &DynamicObject) -> (Self, Vec<Problem>) {
        let (instances, mut annotations) =
            (&object.data["spec"]["cloudInstances"], object.annotations().clone());
        annotations.retain(|key, _| [Policy::TIMEOUT, Policy::ON_TIMEOUT].contains(&key.as_str()));
        if instances["quickShutdown"] == true {
            annotations.entry(Policy::TIMEOUT.into()).or_insert("5m".into());
        }
        let meta = ObjectMeta { annotations: Some(annotations.clone()), ..ObjectMeta::default() };
        let mut read = Annotations::of(&meta);
        let surge = instances["maxSurgePerZone"].as_u64().and_then(|surge| surge.try_into().ok());
        (
            Self { policy: Policy::read(&mut read), annotations, surge: surge.unwrap_or(1).max(1) },
            read.into_problems(),
        )
    }
}

impl Spec {
    pub(crate) fn of(object: &DynamicObject) -> Result<Self, Vec<Problem>> {
        let Fields { node_type, cloud_instances: instances, mut node_template, disruptions } =
            decode(&object.data["spec"]).map_err(|problem| vec![problem])?;
        let (mut checks, (draining, mut problems)) = (Checks::default(), Draining::of(object));
        checks.require(
            node_type == "CloudEphemeral",
            "spec.nodeType",
            "is not CloudEphemeral, and Orlop makes no other nodes. Set it so.",
        );
        let cloud = cloud_of(&instances.class_reference.kind);
        instances.check(cloud, &mut checks);
        node_template.check(&mut checks);
        let taints = object.data["spec"]["nodeTemplate"]["taints"].as_array().into_iter().flatten();
        let mut fields =
            taints.filter_map(|taint| taint.as_object()).flat_map(|taint| taint.keys());
        checks.require(
            fields.all(|field| ["key", "value", "effect"].contains(&field.as_str())),
            "spec.nodeTemplate.taints",
            "has a field other than key, value and effect. Correct it.",
        );
        let name = object.name_any();
        checks.require(
            is_label_value(&name),
            "metadata.name",
            "goes into a label. Use at most 63 characters.",
        );
        node_template.labels.insert(GROUP_LABEL.into(), name);

        let (mut rollout, windows_field) = disruptions.annotations(&mut checks);
        rollout.insert(format!("{ROLLOUT}-max-surge"), draining.surge.to_string());
        rollout.extend(draining.annotations);
        let text = |key: &str| object.annotations().get(key).map(|text| text.trim().to_owned());
        let network = check_annotations(object, cloud, &mut checks);
        problems.splice(..0, checks.into_problems());
        let Some((cloud, network)) = cloud.zip(network).filter(|_| problems.is_empty()) else {
            return Err(problems);
        };
        Ok(Self {
            cloud,
            class: instances.class_reference.name,
            zones: instances.zones,
            min: instances.min_per_zone.unwrap_or_default().into(),
            max: instances.max_per_zone.unwrap_or_default().into(),
            node_template,
            rollout,
            secret: text(SECRET).unwrap_or_default(),
            network,
            identity: text(IDENTITY).filter(|identity| !identity.is_empty()),
            default_image: text(DEFAULT_IMAGE),
            ignored: ignored(&object.data["spec"], &[&HONOURED[..], &[windows_field]].concat()),
        })
    }
}

impl Instances {
    fn check(&self, cloud: Option<Cloud>, checks: &mut Checks) {
        let mut require = |holds, field: &str, message| {
            checks.require(holds, &format!("spec.cloudInstances.{field}"), message)
        };
        require(
            cloud.is_some(),
            "classReference.kind",
            "is none that Orlop knows. Use AWSInstanceClass, AzureInstanceClass or GCPInstanceClass.",
        );
        require(
            is_dns_subdomain(&self.class_reference.name),
            "classReference.name",
            "is not a name. Give that of the class.",
        );
        require(self.min_per_zone.is_some(), "minPerZone", "is missing. Give 0 or more.");
        require(
            self.max_per_zone >= self.min_per_zone.or(Some(0)),
            "maxPerZone",
            "is missing or below minPerZone. Raise it.",
        );
        require(
            self.max_surge_per_zone != Some(0),
            "maxSurgePerZone",
            "is 0, but a new node always comes first. Give 1 or more.",
        );
        require(
            BTreeSet::from_iter(&self.zones).len() == self.zones.len(),
            "zones",
            "has a zone twice. Remove one.",
        );
        require(
            self.zones.iter().all(|zone| is_dns_label(zone)),
            "zones",
            "has something that is no zone's name. Correct it.",
        );
        let has_default = cloud.is_none_or(|cloud| cloud == Cloud::Aws);
        require(
            has_default || !self.zones.is_empty(),
            "zones",
            "is missing, and has no default on this cloud. List the zones.",
        );
    }
}

impl NodeTemplate {
    /// These go into a kubelet's flags and the autoscaler's hints, so they must be what they claim.
    fn check(&self, checks: &mut Checks) {
        for (key, value) in &self.labels {
            let is_valid = is_label_key(key) && is_label_value(value);
            checks.require(
                is_valid,
                &format!("spec.nodeTemplate.labels[{key}]"),
                "is no valid label. Correct it.",
            );
        }
        for key in self.annotations.keys() {
            let is_valid = is_label_key(&key.to_lowercase());
            checks.require(
                is_valid,
                &format!("spec.nodeTemplate.annotations[{key}]"),
                "is no valid key. Correct it.",
            );
        }
        let mut seen = BTreeSet::new();
        for (index, Taint { key, value, effect, .. }) in self.taints.iter().enumerate() {
            let is_valid = is_label_key(key)
                && value.as_deref().is_none_or(is_label_value)
                && ["NoSchedule", "PreferNoSchedule", "NoExecute"].contains(&&**effect)
                && seen.insert((key, effect));
            let message = "is repeated or no valid taint. Give a key, and the effect NoSchedule, PreferNoSchedule or NoExecute.";
            checks.require(is_valid, &format!("spec.nodeTemplate.taints[{index}]"), message);
        }
    }
}

impl Disruptions {
    /// With the path of the windows that count.
    fn annotations(&self, checks: &mut Checks) -> (Map, &'static str) {
        let (mode, field, windows) = match self.approval_mode.as_deref().unwrap_or("Automatic") {
            "Automatic" => ("auto", "disruptions.automatic.windows", &self.automatic.windows[..]),
            "RollingUpdate" => {
                ("auto", "disruptions.rollingUpdate.windows", &self.rolling_update.windows[..])
            }
            mode => {
                let message = "is unknown. Use Automatic, RollingUpdate or Manual.";
                checks.require(mode == "Manual", "spec.disruptions.approvalMode", message);
                ("manual", "nodeType", &[][..])
            }
        };
        let minutes = |time: &str| {
            let (hour, minute) = time.split_once(':').filter(|(_, minute)| minute.len() == 2)?;
            hour.parse::<u8>()
                .ok()
                .zip(minute.parse::<u8>().ok())
                .filter(|(hour, minute)| *hour < 24 && *minute < 60)
        };
        let spelt = windows.iter().enumerate().map(|(index, Window { from, to, days })| {
            let is_valid = minutes(from).zip(minutes(to)).is_some_and(|(from, to)| from != to)
                && days.iter().all(|day| DAYS.contains(&&**day));
            let message = "is no window. Give two different times in UTC, such as \"01:00\", and days from Mon to Sun.";
            checks.require(is_valid, &format!("spec.{field}[{index}]"), message);
            format!("{} {from}-{to}", days.join(",")).trim_start().to_owned()
        });
        let spelt = Vec::from_iter(spelt).join("; ");
        let mut annotations = Map::from([(ROLLOUT.into(), mode.into())]);
        annotations.extend((!spelt.is_empty()).then(|| (format!("{ROLLOUT}-windows"), spelt)));
        (annotations, field)
    }
}

pub(crate) fn is_token(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn check_annotations(
    object: &DynamicObject,
    cloud: Option<Cloud>,
    checks: &mut Checks,
) -> Option<Network> {
    let text = |key: &str| object.annotations().get(key).map(|text| text.trim());
    let mut require = |holds, key: &str, message: &str| {
        checks.require(holds, &format!("metadata.annotations[{key}]"), message)
    };
    require(
        text(MANAGED).is_some_and(|value| value.eq_ignore_ascii_case("true")),
        MANAGED,
        "is unclear. Write true or false.",
    );
    require(
        text(SECRET).is_some_and(is_dns_subdomain),
        SECRET,
        "is missing or no name. Name a Secret in Orlop's own namespace.",
    );
    require(
        text(TOKEN).is_none_or(is_token),
        TOKEN,
        "is not 32 hex digits. Copy the value of the group's tag orlop-owner.",
    );
    let known = [Policy::TIMEOUT, Policy::ON_TIMEOUT];
    for key in object
        .annotations()
        .keys()
        .filter(|key| key.starts_with(ROLLOUT) && !known.contains(&key.as_str()))
    {
        require(
            false,
            key,
            "is not read on a NodeGroup. Use spec.disruptions and maxSurgePerZone.",
        );
    }

    if let Some(named) = text(AWS_CLUSTER) {
        let parts = named
            .split_once('/')
            .filter(|(namespace, name)| is_dns_label(namespace) && is_dns_subdomain(name));
        require(parts.is_some(), AWS_CLUSTER, "is malformed. Write <namespace>/<name>.");
        require(
            cloud.is_none_or(|cloud| cloud == Cloud::Aws),
            AWS_CLUSTER,
            &format!("is only for AWS. Use {SUBNETS}."),
        );
        require(
            text(SUBNETS).is_none(),
            SUBNETS,
            &format!("is given beside {AWS_CLUSTER}. Remove one."),
        );
        return parts.map(|(namespace, name)| Network::AwsCluster(namespace.into(), name.into()));
    }
    let listed =
        text(SUBNETS).unwrap_or_default().split(',').map(str::trim).filter(|one| !one.is_empty());
    let subnets = Vec::from_iter(listed.map(String::from));
    let (is_valid, form) = match (cloud?, &subnets[..]) {
        (Cloud::Aws, all) => (
            !all.is_empty() && all.iter().all(|one| one.starts_with("subnet-")),
            "subnet IDs with commas between, one for each zone, or name an AWSCluster in orlop.dev/aws-cluster",
        ),
        (Cloud::Azure, all) => (
            matches!(all, [one] if one.starts_with('/') && one.to_lowercase().contains("/subnets/")),
            "one subnet's resource ID",
        ),
        (_, all) => (
            matches!(all, [one] if matches!(Vec::from_iter(one.split('/'))[..], ["projects", _, "regions", _, "subnetworks", _])),
            "projects/<project>/regions/<region>/subnetworks/<name>",
        ),
    };
    require(is_valid, SUBNETS, &format!("is missing or malformed. Write {form}."));
    Some(Network::Subnets(subnets))
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// A valid NodeGroup on AWS, with one value set.
    pub(crate) fn with(pointer: &str, value: Value) -> DynamicObject {
        let instances = json!({ "classReference": { "kind": "AWSInstanceClass", "name": "c" }, "minPerZone": 1, "maxPerZone": 2 });
        let mut object = json!({
            "metadata": { "name": "web", "annotations": { MANAGED: "true", SECRET: "join", SUBNETS: "subnet-1, subnet-2," } },
            "spec": { "nodeType": "CloudEphemeral", "cloudInstances": instances },
        });
        *pointer.split(' ').fold(&mut object, |place, key| &mut place[key]) = value;
        serde_json::from_value(object).unwrap()
    }

    #[test]
    fn each_mistake_is_named_by_its_field() {
        let window =
            |from: &str, day: &str| json!([{ "from": from, "to": "05:00", "days": [day] }]);
        for (pointer, value) in [
            ("spec nodeType", json!("Static")),
            ("spec cloudInstances minPerZone", json!(-1)),
            ("spec cloudInstances minPerZone", Value::Null),
            ("spec cloudInstances maxPerZone", json!(0)),
            ("spec cloudInstances maxSurgePerZone", json!(0)),
            ("spec cloudInstances zones", json!(["a", "a"])),
            ("spec cloudInstances zones", json!([1])),
            ("spec cloudInstances classReference kind", json!("YandexInstanceClass")),
            ("spec nodeTemplate labels", json!({ "a": "b,c=$(d)" })),
            ("spec nodeTemplate taints", json!([{ "key": "a", "effect": "Never" }])),
            ("spec disruptions approvalMode", json!("manual")),
            ("spec disruptions automatic windows", window("05:00", "Mon")),
            ("spec disruptions automatic windows", window("1:00", "Monday")),
            ("metadata annotations orlop.dev/managed", json!("yes")),
            ("metadata annotations orlop.dev/bootstrap-secret", json!("other/join")),
            ("metadata annotations orlop.dev/subnets", json!("10.0.0.0/24")),
            ("metadata annotations orlop.dev/owner-token", json!("abc")),
            ("metadata annotations orlop.dev/rollout-windows", json!("01:00-02:00")),
            ("metadata annotations orlop.dev/rollout-drain-timeout", json!("soon")),
        ] {
            let problems = Spec::of(&with(pointer, value)).unwrap_err();
            let field = pointer.rsplit(' ').next().unwrap();
            assert!(
                problems.len() == 1 && problems[0].field.contains(field),
                "{pointer}: {problems:?}"
            );
        }
    }

    #[test]
    fn the_rollout_follows_the_mode_and_what_is_not_honoured_is_listed() {
        let windows = json!({ "windows": [{ "from": "22:00", "to": "2:00", "days": ["Sat", "Sun"] }, { "from": "1:00", "to": "2:00" }] });
        let disruptions = json!({ "approvalMode": "RollingUpdate", "rollingUpdate": windows, "automatic": windows });
        let mut object = with("spec disruptions", disruptions);
        object.data["spec"]["kubelet"] =
            json!({ "containerLogMaxFiles": 4, "maxPods": 200, "resourceReservation": {} });
        object.data["spec"]["cloudInstances"]["quickShutdown"] = json!(true);
        let spec = Spec::of(&object).unwrap();
        assert_eq!(spec.ignored, ["spec.disruptions.automatic.windows", "spec.kubelet.maxPods"]);
        let values = Vec::from_iter(spec.rollout.values());
        assert_eq!(values, ["auto", "5m", "1", "Sat,Sun 22:00-2:00; 1:00-2:00"]);
    }
}
