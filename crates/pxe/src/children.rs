//! The four objects that make up the boot services.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ApiResource;
use orlop_api::dnsmasq::DnsmasqOptions;
use orlop_api::pxe::{InventoryEntry, PXE};
use orlop_reconcile::{Child, MANAGED_BY, MANAGER, is_dns_label, is_dns_subdomain};
use serde_json::{Value, json};

use crate::boot_entry::BootEntry;
use crate::options::Options;
use crate::{NAME, SCALER, Settings, render};

/// Also its ServiceAccount's name.
pub(crate) const DNSMASQ: &str = "dnsmasq-controller";
pub(crate) const FILE_SERVER: &str = "static-file-server";
pub(crate) const SCRIPTS: &str = "ipxe-scripts";

/// In the order of applying: dnsmasq's options first, as they are what withdraws a machine at once.
pub(crate) fn places(namespace: &str) -> [InventoryEntry; 4] {
    let [options, config_maps, deployments] = kinds();
    [
        (&options, NAME),
        (&config_maps, SCRIPTS),
        (&deployments, DNSMASQ),
        (&deployments, FILE_SERVER),
    ]
    .map(|(kind, name)| {
        let mut entry = InventoryEntry::default();
        (entry.group, entry.kind) = (kind.group.clone(), kind.kind.clone());
        (entry.namespace, entry.name) = (namespace.into(), name.into());
        entry
    })
}

pub(crate) fn kinds() -> [ApiResource; 3] {
    [
        ApiResource::erase::<DnsmasqOptions>(&()),
        ApiResource::erase::<ConfigMap>(&()),
        ApiResource::erase::<Deployment>(&()),
    ]
}

/// The kind of an entry, unless it is none that we could have written.
pub(crate) fn kind_of(entry: &InventoryEntry) -> Option<ApiResource> {
    let kind =
        kinds().into_iter().find(|kind| kind.group == entry.group && kind.kind == entry.kind);
    kind.filter(|_| is_dns_label(&entry.namespace) && is_dns_subdomain(&entry.name))
}

/// The place of a child, with nothing wanted there.
pub(crate) fn child(pxe: &PXE, entry: &InventoryEntry) -> Option<Child> {
    let child = Child::of_kind(kind_of(entry)?, pxe, &entry.name).in_namespace(&entry.namespace);
    Some(child.managed_as(SCALER).labelled(labels(&entry.name)))
}

fn labels(component: &str) -> BTreeMap<String, String> {
    let labels = [
        ("app.kubernetes.io/name", "orlop-pxe-boot"),
        ("app.kubernetes.io/component", component),
        (MANAGED_BY, MANAGER),
    ];
    labels.map(|(key, value)| (key.into(), value.into())).into()
}

/// What belongs in each of the places while the services are up.
pub(crate) fn bodies(
    settings: &Settings,
    namespace: &str,
    options: &Options,
    machines: &[&BootEntry],
) -> [Value; 4] {
    let pods = Pods { settings, options };
    [
        json!({ "spec": { "controller": NAME, "options": render::dnsmasq_options(options, machines) } }),
        json!({ "data": render::scripts(machines) }),
        pods.dnsmasq(namespace),
        pods.file_server(),
    ]
}

struct Pods<'a> {
    settings: &'a Settings,
    options: &'a Options,
}

impl Pods<'_> {
    fn dnsmasq(&self, namespace: &str) -> Value {
        let arguments = json!([
            DNSMASQ,
            "--dhcp",
            "--cleanup",
            format!("--controller={NAME}"),
            format!("--watch-namespace={namespace}"),
            "--metrics-addr=0",
            "--",
            format!("--interface={}", self.options.interface),
            "--except-interface=lo",
            "--bind-dynamic",
            "--enable-tftp",
            "--tftp-root=/artifacts/tftp",
            "--dhcp-leasefile=/dev/null",
            "--log-dhcp",
            self.options.leases.then_some("--dhcp-authoritative"),
        ]);
        let mut security = security(0);
        security["capabilities"]["add"] = json!(["NET_ADMIN", "NET_RAW", "NET_BIND_SERVICE"]);
        let probe = json!({ "exec": { "command": ["/proc/1/exe", DNSMASQ, "--dhcp", "--probe"] }, "periodSeconds": 3, "timeoutSeconds": 3 });
        let container =
            json!({ "args": arguments, "securityContext": security, "readinessProbe": probe });
        let mut deployment =
            self.deployment(DNSMASQ, container, "/etc/dnsmasq.d", json!({ "emptyDir": {} }));
        deployment["spec"]["template"]["spec"]["serviceAccountName"] = json!(DNSMASQ);
        deployment
    }

    fn file_server(&self) -> Value {
        let Options { server, http_port, .. } = self.options;
        let container = json!({
            "args": [FILE_SERVER, format!("--listen={server}:{http_port}"), "--serve=ipxe=/ipxe", "--serve=files=/artifacts/http"],
            "securityContext": security(65532),
            "readinessProbe": { "httpGet": { "host": server, "port": http_port, "path": "/ipxe/boot.ipxe" }, "periodSeconds": 3 },
        });
        // With no subPath, scripts change under a server that goes on with its downloads.
        let mut deployment = self.deployment(
            FILE_SERVER,
            container,
            "/ipxe",
            json!({ "configMap": { "name": SCRIPTS } }),
        );
        deployment["spec"]["template"]["spec"]["automountServiceAccountToken"] = json!(false);
        deployment
    }

    fn deployment(
        &self,
        name: &str,
        mut container: Value,
        mount_path: &str,
        mut volume: Value,
    ) -> Value {
        volume["name"] = json!("config");
        container["name"] = json!(name);
        container["image"] = json!(self.settings.helper_image);
        container["resources"] = json!({ "requests": { "cpu": "10m", "memory": "32Mi" } });
        container["volumeMounts"] = json!([
            { "name": "config", "mountPath": mount_path },
            { "name": "artifacts", "mountPath": "/artifacts", "readOnly": true },
        ]);
        let artifacts = json!({ "name": "artifacts", "persistentVolumeClaim": { "claimName": self.options.claim, "readOnly": true } });
        let secrets: Vec<_> =
            self.settings.image_pull_secrets.iter().map(|name| json!({ "name": name })).collect();
        let on_node = json!({ "matchFields": [{ "key": "metadata.name", "operator": "In", "values": [self.options.node] }] });
        json!({ "spec": {
            "replicas": 1,
            // Two could not share the host's ports.
            "strategy": { "type": "Recreate" },
            "selector": { "matchLabels": labels(name) },
            "template": {
                "metadata": { "labels": labels(name) },
                "spec": {
                    // Not `nodeName`, which would bypass the scheduler and so leave some claims unbound.
                    "affinity": { "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": [on_node] } } },
                    "tolerations": [{ "operator": "Exists", "effect": "NoSchedule" }],
                    "hostNetwork": true,
                    "dnsPolicy": "ClusterFirstWithHostNet",
                    "enableServiceLinks": false,
                    "imagePullSecrets": secrets,
                    "containers": [container],
                    "volumes": [volume, artifacts],
                },
            },
        }})
    }
}

fn security(user: u32) -> Value {
    orlop_reconcile::unprivileged(Some(user), true)
}
