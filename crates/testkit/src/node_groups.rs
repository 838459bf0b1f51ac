//! A NodeGroup with its class and its Secret, for each test cloud.

use serde_json::{Value, json};

/// The name of [`bootstrap_secret`].
pub const SECRET: &str = "join";
/// A word in its script and in its token, which no output may have.
pub const SECRET_WORD: &str = "hunter2";

/// What differs between the clouds.
#[derive(Clone, Copy)]
pub struct Kit {
    /// What the class's kind begins with.
    pub provider: &'static str,
    /// Two zones.
    pub zones: [&'static str; 2],
    /// `orlop.dev/subnets` for them.
    pub subnets: &'static str,
    /// The class's field for the machine type.
    pub machine_field: &'static str,
    /// Its field for the image.
    pub image_field: &'static str,
    /// Its field for tags.
    pub tags_field: &'static str,
}

impl Kit {
    /// For [`crate::clouds::AutoScaling`].
    pub const AWS: Self = Self {
        provider: "AWS",
        zones: ["eu-west-1a", "eu-west-1b"],
        subnets: "subnet-1.eu-west-1a,subnet-2.eu-west-1b",
        machine_field: "instanceType",
        image_field: "ami",
        tags_field: "additionalTags",
    };
    /// For [`crate::clouds::Azure`].
    pub const AZURE: Self = Self {
        provider: "Azure",
        zones: ["1", "2"],
        subnets: "/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/virtualNetworks/v/subnets/nodes",
        machine_field: "machineSize",
        image_field: "urn",
        tags_field: "additionalTags",
    };
    /// For [`crate::clouds::Gcp`].
    pub const GCP: Self = Self {
        provider: "GCP",
        zones: ["europe-west3-b", "europe-west3-c"],
        subnets: "projects/demo-project/regions/europe-west3/subnetworks/nodes",
        machine_field: "machineType",
        image_field: "image",
        tags_field: "additionalLabels",
    };

    /// The collection of its classes.
    pub fn classes(&self) -> String {
        crate::manifests::classes(self.provider)
    }

    /// A class.
    pub fn class(&self, name: &str, image: &str) -> Value {
        let mut spec = json!({ self.machine_field: "m5.large", self.image_field: image });
        if self.provider == "AWS" {
            spec["additionalSecurityGroups"] = json!(["sg-1"]);
        }
        let kind = format!("{}InstanceClass", self.provider);
        json!({ "apiVersion": "deckhouse.io/v1", "kind": kind, "metadata": { "name": name }, "spec": spec })
    }

    /// A managed NodeGroup in both zones, of the class with the same name.
    pub fn node_group(&self, name: &str, min: u32, max: u32) -> Value {
        let annotations = json!({
            "orlop.dev/managed": "true",
            "orlop.dev/bootstrap-secret": SECRET,
            "orlop.dev/subnets": self.subnets,
        });
        let class = json!({ "kind": format!("{}InstanceClass", self.provider), "name": name });
        let instances = json!({ "classReference": class, "zones": self.zones, "minPerZone": min, "maxPerZone": max });
        json!({
            "apiVersion": "deckhouse.io/v1",
            "kind": "NodeGroup",
            "metadata": { "name": name, "annotations": annotations },
            "spec": { "nodeType": "CloudEphemeral", "cloudInstances": instances },
        })
    }
}

/// What joins a node.
pub fn bootstrap_secret() -> Value {
    let data = json!({
        "userData": format!("#!/bin/sh\n{SECRET_WORD} join --token {{{{orlop.token}}}} --labels {{{{orlop.labels}}}}\n"),
        "token": format!("{SECRET_WORD}.1"),
        "sshPublicKey": "ssh-ed25519 AAAA",
    });
    json!({ "metadata": { "name": SECRET }, "type": "orlop.dev/bootstrap", "stringData": data })
}
