//! From an instance class to a machine.

use orlop_cloud::provision::{Cloud, Machine};
use orlop_reconcile::Verdict;
use serde::Deserialize;
use serde_json::Value;

use crate::decode::decode;
use crate::tags::Map;

/// Each cloud's kind of class, and the fields that we know of it.
const KINDS: [(Cloud, &str, &[&str]); 3] = [
    (
        Cloud::Aws,
        "AWSInstanceClass",
        &["instanceType", "ami", "iops", "spot", "additionalSecurityGroups", "additionalTags"],
    ),
    (
        Cloud::Azure,
        "AzureInstanceClass",
        &["machineSize", "urn", "acceleratedNetworking", "additionalTags"],
    ),
    (
        Cloud::Gcp,
        "GCPInstanceClass",
        &[
            "machineType",
            "image",
            "preemptible",
            "additionalNetworkTags",
            "disableExternalIP",
            "additionalLabels",
        ],
    ),
];
pub(crate) const DEFAULT_IMAGE: &str = "orlop.dev/default-image";
const COMMON: [&str; 3] = ["diskSizeGb", "diskType", "capacity"];

pub(crate) fn kind_for(cloud: Cloud) -> &'static str {
    KINDS.iter().find(|(own, ..)| *own == cloud).map_or("", |(_, kind, _)| kind)
}

pub(crate) fn cloud_of(kind: &str) -> Option<Cloud> {
    KINDS.iter().find(|(_, own, _)| *own == kind).map(|(cloud, ..)| *cloud)
}

pub(crate) struct Class {
    pub(crate) machine: Machine,
    pub(crate) tags: Map,
    pub(crate) ignores_capacity: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Fields {
    #[serde(alias = "machineSize", alias = "machineType")]
    instance_type: String,
    #[serde(alias = "ami", alias = "urn")]
    image: Option<String>,
    disk_size_gb: Option<u16>,
    disk_type: Option<String>,
    iops: Option<String>,
    #[serde(alias = "preemptible")]
    spot: bool,
    #[serde(alias = "additionalNetworkTags")]
    additional_security_groups: Vec<String>,
    accelerated_networking: Option<bool>,
    #[serde(rename = "disableExternalIP")]
    disable_external_ip: Option<bool>,
    #[serde(alias = "additionalLabels")]
    additional_tags: Map,
}

/// `spec` is that of the class `name`. Deckhouse's documented defaults fill it in.
pub(crate) fn read(
    cloud: Cloud,
    name: &str,
    spec: &Value,
    default_image: Option<&str>,
) -> Result<Class, Verdict> {
    let (kind, own) = KINDS
        .iter()
        .find(|(own, ..)| *own == cloud)
        .map_or(("", &[][..]), |(_, kind, own)| (kind, own));
    let given = spec.as_object().into_iter().flatten().map(|(field, _)| field.as_str());
    let unknown =
        Vec::from_iter(given.filter(|field| !own.contains(field) && !COMMON.contains(field)));
    if !unknown.is_empty() {
        let message = format!(
            "The {kind} {name} has fields that Orlop does not know, so the machines might not be what you ask for: spec.{}. Remove them.",
            unknown.join(", spec.")
        );
        return Err(Verdict::stalled("FieldsUnsupported", message));
    }
    let invalid = |what: &dyn std::fmt::Display| {
        Verdict::stalled("InvalidSpec", format!("In the {kind} {name}, {what}"))
    };
    let fields: Fields = decode(spec).map_err(|problem| invalid(&problem))?;
    let (type_field, image_field) = (own.first().unwrap_or(&""), own.get(1).unwrap_or(&""));
    let (disk_gb, disk_type) = match cloud {
        Cloud::Aws => (20, "gp2"),
        Cloud::Azure => (50, "StandardSSD_LRS"),
        _ => (50, "pd-standard"),
    };

    let mut machine = Machine::default();
    machine.kind = fields.instance_type.trim().into();
    machine.image = fields.image.as_deref().or(default_image).unwrap_or_default().trim().into();
    machine.disk_gb = fields.disk_size_gb.map_or(disk_gb, i32::from);
    machine.disk_type = fields.disk_type.unwrap_or_else(|| disk_type.into());
    machine.iops =
        fields.iops.as_ref().and_then(|iops| iops.trim().parse().ok()).filter(|iops| *iops > 0);
    (machine.is_spare, machine.firewalls) = (fields.spot, fields.additional_security_groups);
    machine.is_accelerated = cloud == Cloud::Azure && fields.accelerated_networking != Some(false);
    machine.is_public = fields.disable_external_ip == Some(false);

    let form = match (cloud, &machine.image) {
        (Cloud::Aws, image) if !image.starts_with("ami-") => Some("an AMI's ID"),
        (Cloud::Azure, image)
            if !image.starts_with('/')
                && image.split(':').filter(|part| !part.is_empty()).count() != 4 =>
        {
            Some("publisher:offer:sku:version, or an image's ID")
        }
        (_, image) => image.is_empty().then_some("an image"),
    };
    if let Some(form) = form {
        return Err(invalid(&format_args!(
            "set spec.{image_field} to {form}, or annotate the NodeGroup {DEFAULT_IMAGE}."
        )));
    } else if machine.kind.is_empty() {
        return Err(invalid(&format_args!("spec.{type_field} is missing. Set it.")));
    } else if machine.disk_gb == 0 {
        return Err(invalid(&"spec.diskSizeGb is 0. Give a size, or remove it."));
    } else if fields.iops.is_some() != machine.iops.is_some() {
        return Err(invalid(&"spec.iops is no number. Write digits in quotes, such as \"3000\"."));
    }
    Ok(Class {
        machine,
        tags: fields.additional_tags,
        ignores_capacity: !spec["capacity"].is_null(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_class_gets_its_clouds_defaults() {
        for (cloud, spec, image, expected) in [
            (Cloud::Aws, json!({ "instanceType": "m" }), "ami-1", (20, "gp2", false, false)),
            (
                Cloud::Azure,
                json!({ "machineSize": "m" }),
                "a:b:c:latest",
                (50, "StandardSSD_LRS", true, false),
            ),
            (Cloud::Gcp, json!({ "machineType": "m" }), "i", (50, "pd-standard", false, false)),
            (
                Cloud::Gcp,
                json!({ "machineType": "m", "disableExternalIP": false, "diskSizeGb": 9 }),
                "i",
                (9, "pd-standard", false, true),
            ),
        ] {
            let machine = read(cloud, "c", &spec, Some(image)).unwrap().machine;
            assert_eq!((&*machine.kind, &*machine.image), ("m", image));
            assert_eq!(
                (machine.disk_gb, &*machine.disk_type, machine.is_accelerated, machine.is_public),
                expected
            );
        }
    }

    #[test]
    fn what_cannot_be_honoured_is_named() {
        for (spec, reason, said) in [
            (
                json!({ "instanceType": "m", "machineType": "n" }),
                "FieldsUnsupported",
                "spec.machineType",
            ),
            (
                json!({ "instanceType": "m", "ami": "resolve:ssm:x" }),
                "InvalidSpec",
                "spec.ami to an AMI's ID",
            ),
            (json!({ "instanceType": "m", "iops": "many" }), "InvalidSpec", "spec.iops"),
            (json!({ "instanceType": "m", "diskSizeGb": "20" }), "InvalidSpec", "spec.diskSizeGb"),
            (json!({}), "InvalidSpec", "spec.instanceType is missing"),
        ] {
            let refusal = read(Cloud::Aws, "c", &spec, Some("ami-1")).err().unwrap();
            assert!(refusal.reason == reason && refusal.message.contains(said), "{refusal:?}");
        }
    }
}
