//! Cuts Resource Manager's answers down to the fields that we read.
//!
//! The SDK's models are strict. One odd value in a stranger's scale set would fail the whole page.

use serde_json::{Value, json};
use url::Url;

/// The resource at `url`, or a page of them.
pub(super) fn trimmed(url: &Url, body: &Value) -> Value {
    // It comes after the eight segments of a scale set's ID.
    let child = url.path_segments().and_then(|mut segments| segments.nth(8));
    let is_of_vms = child.is_some_and(|child| child.eq_ignore_ascii_case("virtualMachines"));
    let trim = if is_of_vms { machine } else { scale_set };
    match body["value"].as_array() {
        Some(page) => {
            json!({ "value": Vec::from_iter(page.iter().map(trim)), "nextLink": body["nextLink"] })
        }
        None => trim(body),
    }
}

fn scale_set(body: &Value) -> Value {
    let properties = &body["properties"];
    let profile = &properties["virtualMachineProfile"];
    let upgrades = properties["upgradePolicy"]["mode"].as_str();
    json!({
        "id": body["id"],
        "name": body["name"].as_str(),
        "location": "",
        "tags": body["tags"],
        "etag": body["etag"].as_str(),
        // The SDK's models pass over this.
        "model": {
            "size": body["sku"]["name"],
            "disk": profile["storageProfile"]["osDisk"],
            "card": profile["networkProfile"]["networkInterfaceConfigurations"][0]["properties"],
            "identity": body["identity"],
        },
        "sku": { "capacity": body["sku"]["capacity"].as_i64() },
        "properties": {
            "provisioningState": properties["provisioningState"],
            "orchestrationMode": (properties["orchestrationMode"] == "Flexible").then_some("Flexible"),
            "overprovision": properties["overprovision"].as_bool(),
            "upgradePolicy": {
                "mode": upgrades.map(|mode| if mode.eq_ignore_ascii_case("Manual") { "Manual" } else { "Automatic" }),
            },
            "virtualMachineProfile": profile.is_object().then(|| json!({ "storageProfile": storage(profile) })),
        },
    })
}

fn machine(body: &Value) -> Value {
    let properties = &body["properties"];
    json!({
        "id": body["id"],
        "instanceId": body["instanceId"],
        "location": "",
        "zones": Vec::from_iter(body["zones"][0].as_str()),
        "properties": {
            "vmId": properties["vmId"],
            "provisioningState": properties["provisioningState"],
            "userData": properties["userData"],
            "osProfile": { "computerName": properties["osProfile"]["computerName"] },
            "storageProfile": storage(properties),
        },
    })
}

fn storage(holder: &Value) -> Value {
    let image = holder["storageProfile"]["imageReference"].as_object().into_iter().flatten();
    let texts = image.filter(|(_, value)| value.is_string());
    json!({ "imageReference": Value::from_iter(texts.map(|(key, value)| (key, value.clone()))) })
}
