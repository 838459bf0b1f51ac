//! `deckhouse.io/v1`: node groups and the instance classes that they use.
//!
//! These are small stand-ins for clusters without Deckhouse. They describe only the fields that
//! Orlop uses, and keep all others.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{self, is_default};

/// The API group.
pub const GROUP: &str = "deckhouse.io";

/// Where the nodes come from. Other fields are stored as they are.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "deckhouse.io",
    version = "v1",
    kind = "NodeGroup",
    shortname = "ng",
    doc = "A group of nodes. Orlop creates machines for it only if it is annotated orlop.dev/managed=true.",
    derive = "PartialEq",
    printcolumn(name = "Type", type_ = "string", json_path = ".spec.nodeType"),
    printcolumn(
        name = "Class kind",
        type_ = "string",
        json_path = ".spec.cloudInstances.classReference.kind"
    ),
    printcolumn(
        name = "Class",
        type_ = "string",
        json_path = ".spec.cloudInstances.classReference.name"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
#[non_exhaustive]
pub struct NodeGroupSpec {
    /// CloudEphemeral, CloudPermanent, CloudStatic or Static. Only the first uses a class.
    #[schemars(extend("enum" = ["CloudEphemeral", "CloudPermanent", "CloudStatic", "Static"]))]
    pub node_type: String,
    /// The machines to order from the cloud.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cloud_instances: Option<CloudInstances>,
}

/// The machines to order from the cloud.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
#[non_exhaustive]
pub struct CloudInstances {
    /// The instance class that describes them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub class_reference: ClassReference,
}

/// Names an instance class.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
#[non_exhaustive]
pub struct ClassReference {
    /// Its kind, such as AWSInstanceClass.
    pub kind: String,
    /// Its name.
    pub name: String,
}

/// Who uses the class.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
#[non_exhaustive]
pub struct InstanceClassStatus {
    /// The CloudEphemeral NodeGroups that name this class, sorted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_group_consumers: Option<Vec<String>>,
}

// Classes are handled as dynamic objects, so these types serve only to derive their CRDs.
macro_rules! class_crd {
    ($kind:tt, $plural:tt, $type:ident) => {{
        /// The machine's settings. They are stored as they are.
        #[derive(CustomResource, Clone, Debug, Deserialize, JsonSchema, Serialize)]
        #[kube(
            group = "deckhouse.io",
            version = "v1",
            kind = $kind,
            plural = $plural,
            category = "cloudinstanceclasses",
            doc = "A kind of cloud machine. Orlop records which NodeGroups use it.",
            status = "InstanceClassStatus",
            printcolumn(name = "Node groups", type_ = "string", json_path = ".status.nodeGroupConsumers"),
            printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
        )]
        #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
        struct Spec {}

        let mut crd = $type::crd();
        // As in Deckhouse's, status is written with the object.
        crd.spec.versions.iter_mut().for_each(|version| version.subresources = None);
        crd
    }};
}

/// The CRDs of this group. Never apply them over Deckhouse's own.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let mut node_groups = NodeGroup::crd();
    schema::roots(&mut node_groups)
        .for_each(|root| root.x_kubernetes_preserve_unknown_fields = Some(true));
    vec![
        class_crd!("AWSInstanceClass", "awsinstanceclasses", AWSInstanceClass),
        class_crd!("AzureInstanceClass", "azureinstanceclasses", AzureInstanceClass),
        class_crd!("GCPInstanceClass", "gcpinstanceclasses", GCPInstanceClass),
        node_groups,
    ]
}
