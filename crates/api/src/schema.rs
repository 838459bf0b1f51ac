//! What the derived CRDs need beyond what the derive can say.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps,
};
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

/// The root schema of each version.
pub(crate) fn roots(
    crd: &mut CustomResourceDefinition,
) -> impl Iterator<Item = &mut JSONSchemaProps> {
    crd.spec.versions.iter_mut().filter_map(|v| v.schema.as_mut()?.open_api_v3_schema.as_mut())
}

/// The derive requires `spec`, and CRDs that were generated from Go do not.
pub(crate) fn with_optional_spec(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    roots(&mut crd).for_each(|root| root.required = None);
    crd
}

/// Gives `conditions` and `observedGeneration` defaults.
///
/// Without them, kstatus tools take an object that nobody has seen for finished, and controllers
/// could not tell our CRD from one that prunes these fields.
pub(crate) fn with_status_defaults(crd: CustomResourceDefinition) -> CustomResourceDefinition {
    with_more_status_defaults(crd, json!({}))
}

/// The same, beside other `defaults`.
pub(crate) fn with_more_status_defaults(
    mut crd: CustomResourceDefinition,
    mut defaults: Value,
) -> CustomResourceDefinition {
    defaults["conditions"] = json!([]);
    defaults["observedGeneration"] = json!(-1);
    for status in roots(&mut crd).filter_map(|root| root.properties.as_mut()?.get_mut("status")) {
        status.default = Some(JSON(defaults.clone()));
        for (name, field) in status.properties.iter_mut().flatten() {
            field.default = defaults.get(name).cloned().map(JSON);
        }
    }
    crd
}

/// An object with any fields.
pub(crate) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}

/// Standard conditions, with the API server's usual bounds.
///
/// The list is atomic, not keyed by type: objects stored under other CRDs may repeat a type.
pub(crate) fn conditions(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "items": {
            "type": "object",
            "required": ["lastTransitionTime", "message", "reason", "status", "type"],
            "properties": {
                "lastTransitionTime": {
                    "description": "When the status last changed.",
                    "type": "string",
                    "format": "date-time",
                },
                "message": {
                    "description": "The details, for people.",
                    "type": "string",
                    "maxLength": 32768,
                },
                "observedGeneration": {
                    "description": "The generation that this condition describes.",
                    "type": "integer",
                    "format": "int64",
                    "minimum": 0,
                },
                "reason": {
                    "description": "The cause in one PascalCase word, for programs.",
                    "type": "string",
                    "minLength": 1,
                    "maxLength": 1024,
                },
                "status": {
                    "description": "Whether the condition holds.",
                    "type": "string",
                    "enum": ["True", "False", "Unknown"],
                },
                "type": {
                    "description": "What the condition is about.",
                    "type": "string",
                    "maxLength": 316,
                },
            },
        },
    })
}

/// Conditions that also admit Cluster API's, which have a severity and may lack a reason and a message.
pub(crate) fn cluster_api_conditions(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = conditions(generator);
    if let Some(item) = schema.get_mut("items") {
        item["required"] = json!(["lastTransitionTime", "status", "type"]);
        item["properties"]["severity"] =
            json!({ "description": "Set by other controllers.", "type": "string" });
    }
    schema
}

/// For a number that another project's CRD gives no format.
pub(crate) fn without_format(schema: &mut Schema) {
    schema.remove("format");
}

/// For leaving out zero values, as Go clients do.
///
/// `serde_with::apply` above a struct says so of all its fields, except those marked `skip_apply`.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
