//! `dnsmasq.kvaps.cf/v1beta1`: directives for dnsmasq.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{self, is_default};

/// The directives that an option may have. None of them reads a file or runs a program.
pub const KEYS: &[&str] = &[
    "add-mac",
    "alias",
    "auth-zone",
    "bootp-dynamic",
    "caa-record",
    "cname",
    "dhcp-boot",
    "dhcp-broadcast",
    "dhcp-circuitid",
    "dhcp-duid",
    "dhcp-generate-names",
    "dhcp-host",
    "dhcp-ignore",
    "dhcp-ignore-names",
    "dhcp-mac",
    "dhcp-match",
    "dhcp-name-match",
    "dhcp-option",
    "dhcp-option-force",
    "dhcp-range",
    "dhcp-remoteid",
    "dhcp-subscrid",
    "dhcp-userclass",
    "dhcp-vendorclass",
    "dns-rr",
    "domain",
    "host-record",
    "local",
    "mx-host",
    "naptr-record",
    "ptr-record",
    "pxe-service",
    "rebind-domain-ok",
    "rev-server",
    "server",
    "srv-host",
    "synth-domain",
    "tag-if",
    "txt-record",
];

/// The directives, and who they are for.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(CustomResource, Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "dnsmasq.kvaps.cf",
    version = "v1beta1",
    kind = "DnsmasqOptions",
    plural = "dnsmasqoptions",
    singular = "dnsmasqoptions",
    namespaced,
    doc = "A part of dnsmasq's configuration.",
    status = "DnsmasqOptionsStatus",
    derive = "PartialEq",
    printcolumn(name = "Controller", type_ = "string", json_path = ".spec.controller"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DnsmasqOptionsSpec {
    /// The dnsmasq-controller that uses them, by its --controller.
    pub controller: String,
    /// The directives, in order.
    pub options: Vec<DnsmasqOption>,
}

/// One directive.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DnsmasqOption {
    /// Its name.
    #[schemars(extend("enum" = KEYS))]
    pub key: String,
    /// Its values, which are joined with commas.
    pub values: Vec<String>,
}

/// It is not used.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DnsmasqOptionsStatus {}

/// The CRD of this group.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![schema::with_optional_spec(DnsmasqOptions::crd())]
}
