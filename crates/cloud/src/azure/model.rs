//! A scale set's model, to and from JSON. The SDK's own types drop the IDs of identities.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::Tags;
use crate::members::REVISION_TAG;
use crate::provision::{Blueprint, Machine, OwnerKeys, Provisioned, ZONE_TAG};

/// The custom data cannot be read back, so this tag says which the set has.
const CONTENT_TAG: &str = "orlop-content";
/// Which of the set's user-assigned identities we gave it.
const IDENTITY_TAG: &str = "orlop-identity";
const LOGIN: &str = "orlop";
const URN: [&str; 4] = ["publisher", "offer", "sku", "version"];
const IDS: [&str; 3] = ["id", "communityGalleryImageId", "sharedGalleryImageId"];

/// The body of the `PUT` that creates the set.
pub(super) fn whole(blueprint: &Blueprint, location: &str) -> Value {
    let (mut set, machine) = (changeable(blueprint, &Value::Null, &[]), &blueprint.machine);
    (set["location"], set["zones"], set["sku"]["capacity"]) =
        (json!(location), json!([blueprint.zone]), json!(blueprint.min));
    let properties = &mut set["properties"];
    (properties["orchestrationMode"], properties["singlePlacementGroup"]) =
        (json!("Uniform"), json!(false));
    let profile = &mut properties["virtualMachineProfile"];
    (profile["osProfile"]["computerNamePrefix"], profile["osProfile"]["adminUsername"]) =
        (json!(blueprint.name), json!(LOGIN));
    let disk = &mut profile["storageProfile"]["osDisk"];
    (disk["createOption"], disk["managedDisk"]) =
        (json!("FromImage"), json!({ "storageAccountType": machine.disk_type }));
    let address = json!({ "name": "main", "properties": { "primary": true, "subnet": { "id": blueprint.subnet } } });
    let card = json!({ "primary": true, "enableAcceleratedNetworking": machine.is_accelerated, "ipConfigurations": [address] });
    profile["networkProfile"] =
        json!({ "networkInterfaceConfigurations": [{ "name": "main", "properties": card }] });
    set
}

/// The body of a `PATCH` of the set that was read as `stored`.
///
/// It has no size, and no network profile, where the cloud provider keeps its backend pools.
pub(super) fn changeable(blueprint: &Blueprint, stored: &Value, removed: &[String]) -> Value {
    // Tags are replaced as a whole.
    let mut tags = stored["tags"].as_object().cloned().unwrap_or_default();
    let ours = blueprint
        .group_tags
        .iter()
        .map(|(key, value)| (key.as_str(), value))
        .chain([(CONTENT_TAG, &blueprint.template)])
        .chain(blueprint.machine.identity.as_ref().map(|id| (IDENTITY_TAG, id)));
    let earlier = tags.remove(IDENTITY_TAG).unwrap_or_default();
    let is_ours = |key: &str| {
        ours.clone()
            .map(|(key, _)| key)
            .chain(removed.iter().map(String::as_str))
            .any(|own| own.eq_ignore_ascii_case(key))
    };
    tags.retain(|key, _| !is_ours(key));
    tags.extend(ours.map(|(key, value)| (key.into(), json!(value))));

    let key = json!({ "path": format!("/home/{LOGIN}/.ssh/authorized_keys"), "keyData": blueprint.ssh_key });
    let machine = &blueprint.machine;
    let profile = json!({
        "osProfile": {
            "customData": BASE64_STANDARD.encode(&blueprint.user_data),
            "linuxConfiguration": { "disablePasswordAuthentication": true, "ssh": { "publicKeys": [key] } },
        },
        "storageProfile": { "imageReference": reference_to(&machine.image), "osDisk": { "diskSizeGB": machine.disk_gb } },
        "userData": BASE64_STANDARD.encode(format!("{REVISION_TAG}={}", blueprint.revision)),
    });
    let properties = json!({ "upgradePolicy": { "mode": "Manual" }, "overprovision": false, "virtualMachineProfile": profile });
    let mut set =
        json!({ "tags": tags, "sku": { "name": machine.kind }, "properties": properties });
    if let Some(identity) =
        identity(machine.identity.as_deref(), earlier.as_str(), &stored["model"]["identity"])
    {
        set["identity"] = identity;
    }
    set
}

/// What puts `wanted` in the place of `earlier`, unless there is nothing to change. Others' identities stay.
fn identity(wanted: Option<&str>, earlier: Option<&str>, stored: &Value) -> Option<Value> {
    let is = |one: Option<&str>, id: &str| one.is_some_and(|one| one.eq_ignore_ascii_case(id));
    let assigned =
        stored["userAssignedIdentities"].as_object().into_iter().flat_map(|all| all.keys());
    let (dropped, kept): (Vec<_>, Vec<_>) =
        assigned.partition(|id| is(earlier, id) && !is(wanted, id));
    let mut all =
        serde_json::Map::from_iter(dropped.into_iter().map(|id| (id.clone(), Value::Null)));
    all.extend(wanted.map(|id| (id.into(), json!({}))));
    let has_own = stored["type"].as_str().is_some_and(|kinds| kinds.contains("SystemAssigned"));
    (!all.is_empty()).then(|| match (wanted.is_some() || !kept.is_empty(), has_own) {
        (true, true) => {
            json!({ "type": "SystemAssigned, UserAssigned", "userAssignedIdentities": all })
        }
        (true, false) => json!({ "type": "UserAssigned", "userAssignedIdentities": all }),
        (false, _) => json!({ "type": if has_own { "SystemAssigned" } else { "None" } }),
    })
}

fn reference_to(image: &str) -> Value {
    let field = match image.to_lowercase().split('/').nth(1) {
        None => return URN.into_iter().zip(image.split(':')).collect(),
        Some("communitygalleries") => IDS[1],
        Some("sharedgalleries") => IDS[2],
        Some(_) => IDS[0],
    };
    json!({ field: image })
}

/// From a set as the transport has trimmed it.
pub(super) fn provisioned(set: &Value, keys: &OwnerKeys) -> Option<Provisioned> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let tags = set["tags"].as_object().into_iter().flatten().map(|(key, value)| (key, text(value)));
    let (tags, model) = (Tags::from_iter(tags).ignoring_key_case(), &set["model"]);
    let image = &set["properties"]["virtualMachineProfile"]["storageProfile"]["imageReference"];
    let id = IDS.iter().map(|field| text(&image[field])).find(|id| !id.is_empty());
    let machine = Machine {
        kind: text(&model["size"]),
        image: id.unwrap_or_else(|| URN.map(|field| text(&image[field])).join(":")),
        disk_gb: model["disk"]["diskSizeGB"]
            .as_i64()
            .and_then(|size| size.try_into().ok())
            .unwrap_or_default(),
        disk_type: text(&model["disk"]["managedDisk"]["storageAccountType"]),
        is_accelerated: model["card"]["enableAcceleratedNetworking"] == true,
        ..Machine::default()
    };
    Some(Provisioned {
        id: set["id"].as_str()?.into(),
        autoscaler_name: set["name"].as_str()?.into(),
        owner: keys.owner(&tags),
        zone: tags.get(ZONE_TAG).unwrap_or_default().into(),
        subnet: model["card"]["ipConfigurations"][0]["properties"]["subnet"]["id"]
            .as_str()
            .map(String::from),
        template: tags.get(CONTENT_TAG).unwrap_or_default().into(),
        tags: Some(tags),
        machine: Some(machine),
        is_deleting: text(&set["properties"]["provisioningState"]).eq_ignore_ascii_case("Deleting"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_identity_that_we_gave_is_taken_away() {
        let with = |all| json!({ "type": "UserAssigned", "userAssignedIdentities": all });
        let both = with(json!({ "Old": {}, "theirs": {} }));
        assert_eq!(identity(None, None, &both), None);
        assert_eq!(identity(None, Some("old"), &both), Some(with(json!({ "Old": null }))));
        assert_eq!(
            identity(Some("new"), Some("old"), &both),
            Some(with(json!({ "Old": null, "new": {} })))
        );
        assert_eq!(
            identity(None, Some("old"), &with(json!({ "old": {} }))),
            Some(json!({ "type": "None" }))
        );
    }
}
