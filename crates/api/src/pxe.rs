//! `pxe.orlop.dev/v1alpha1`: machines to install from the network, and the switch for the boot services.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, ValidationRule,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{self, is_default};

const FILE: &str =
    "^(https?://[A-Za-z0-9._:+~-][A-Za-z0-9._/:+~-]*|[A-Za-z0-9._+~-][A-Za-z0-9._/+~-]*)$";

/// Whether to manage the boot services.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "pxe.orlop.dev",
    version = "v1alpha1",
    kind = "PXE",
    plural = "pxes",
    doc = "Runs dnsmasq and a file server while an IENode awaits installation. Its name must be scaler.",
    status = "PXEStatus",
    derive = "PartialEq",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(name = "Pending", type_ = "integer", json_path = ".status.pendingNodes"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PXESpec {
    /// Leaves the boot services as they are, with their list of machines.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
}

/// How the boot services fare.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PXEStatus {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// Ready, and Serving while the boot services are up.
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
    /// How many machines await installation.
    pub pending_nodes: Option<i32>,
    /// The objects that it owns.
    pub inventory: Vec<InventoryEntry>,
}

/// Names an object.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(
    Clone, Debug, Default, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize,
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct InventoryEntry {
    /// Its API group.
    pub group: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

/// How to find and boot the machine.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "pxe.orlop.dev",
    version = "v1alpha1",
    kind = "IENode",
    doc = "A machine to install from the network. Its future Node has its name, or spec.nodeName.",
    status = "IENodeStatus",
    derive = "PartialEq",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct IENodeSpec {
    /// The MAC addresses that it may boot from, as 52:54:00:12:34:56, 52-54-00-12-34-56, 5254.0012.3456 or 525400123456.
    #[schemars(length(min = 1, max = 8), inner(length(max = 17)))]
    #[schemars(extend("x-kubernetes-validations" = [
        {
            "rule": "self.all(mac, mac.matches('^(?i)([0-9a-f]{2}(:[0-9a-f]{2}){5}|[0-9a-f]{2}(-[0-9a-f]{2}){5}|[0-9a-f]{4}([.][0-9a-f]{4}){2}|[0-9a-f]{12})$'))",
            "message": "must be written as 52:54:00:12:34:56, 52-54-00-12-34-56, 5254.0012.3456 or 525400123456",
        },
        {
            "rule": "!self.exists(mac, mac.matches('^(?i)(.[13579bdf]|[0:.-]*$)'))",
            "message": "must be neither a multicast address nor all zeros",
        },
    ]))]
    pub macs: Vec<String>,
    /// The name of its future Node, if that is not this object's.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 253), regex(pattern = "^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"))]
    pub node_name: Option<String>,
    /// Its IPv4 address. It is required in dhcp mode.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = "^[0-9]{1,3}([.][0-9]{1,3}){3}$"), extend("format" = "ipv4"))]
    pub address: Option<String>,
    /// What it boots, where that differs from the boot options.
    #[serde(default, skip_serializing_if = "is_default")]
    pub boot: Boot,
    /// Raise it, and delete the Node, to wipe and reinstall the machine.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1), extend("default" = 1, "x-kubernetes-validations" = [{ "rule": "self >= oldSelf", "message": "may only rise" }]))]
    pub install_generation: Option<i64>,
}

impl IENodeSpec {
    /// `installGeneration`, or its default.
    pub fn install_generation(&self) -> i64 {
        self.install_generation.unwrap_or(1)
    }
}

/// What a machine boots.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Boot {
    /// A path below the artifacts' http/, or an http:// or https:// URL.
    #[schemars(length(max = 255), regex(pattern = FILE))]
    #[schemars(extend("x-kubernetes-validations" = [{ "rule": "!self.matches('(^|/)[.][.](/|$)')", "message": "must have no .. segment" }]))]
    pub kernel: Option<String>,
    /// The same for the initial RAM disk.
    #[schemars(length(max = 255), regex(pattern = FILE))]
    #[schemars(extend("x-kubernetes-validations" = [{ "rule": "!self.matches('(^|/)[.][.](/|$)')", "message": "must have no .. segment" }]))]
    pub initrd: Option<String>,
    /// The kernel's command line, in which {name}, {nodeName}, {address}, {mac}, {gateway}, {netmask}, {dns}, {dns1}, {dns2} and {files} are expanded. Lines are joined. Anyone on the segment can read it.
    #[schemars(length(max = 1024), regex(pattern = r"^[\t\n\r -#%-\[\]-~]*$"))]
    #[schemars(extend("x-kubernetes-validations" = [{ "rule": "!self.matches('(^|[[:space:]])(#|(;|&&|[|][|])([[:space:]]|$))')", "message": "must have no word that is ;, && or || or starts with #" }]))]
    pub cmdline: Option<String>,
}

/// How far the machine has come.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct IENodeStatus {
    /// Its phase. Only a Pending machine is given an installer.
    pub phase: Option<Phase>,
    /// A copy of the annotation pxe.orlop.dev/installed, from which that is restored if it is lost.
    pub installed: Option<String>,
    /// Why, and what to do.
    pub message: String,
}

/// How far a machine has come.
#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Phase {
    /// It awaits installation.
    Pending,
    /// Its installer has finished, and its Node has yet to join.
    Written,
    /// Its Node exists.
    Installed,
    /// A reinstall has been asked for, and its Node still exists.
    ReinstallWaiting,
    /// It was installed, and its Node is gone.
    NodeMissing,
    /// It cannot be served as it is.
    Invalid,
}

/// The CRDs of this group.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let mut pxe = schema::with_status_defaults(schema::with_optional_spec(PXE::crd()));
    let only_one = ValidationRule {
        rule: "self.metadata.name == 'scaler'".into(),
        message: Some("its name must be scaler".into()),
        ..ValidationRule::default()
    };
    schema::roots(&mut pxe)
        .for_each(|root| root.x_kubernetes_validations = Some(vec![only_one.clone()]));
    vec![pxe, IENode::crd()]
}
