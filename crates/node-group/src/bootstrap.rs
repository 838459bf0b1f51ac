//! The data that joins a node to the cluster. No message here quotes any of it.

use k8s_openapi::api::core::v1::Secret;
use orlop_cloud::provision::Cloud;

use crate::spec::{GROUP_LABEL, NodeTemplate};
use crate::tags::{labels_flag, taints_flag};

pub(crate) const SECRET_TYPE: &str = "orlop.dev/bootstrap";

pub(crate) struct Bootstrap<'a> {
    /// Before anything is replaced in it.
    pub(crate) source: &'a [u8],
    pub(crate) user_data: Vec<u8>,
    pub(crate) ssh_key: String,
}

/// An error completes "The Secret …".
pub(crate) fn render<'a>(
    cloud: Cloud,
    secret: &'a Secret,
    nodes: &NodeTemplate,
    endpoint: Option<&str>,
) -> Result<Bootstrap<'a>, String> {
    let value = |key: &str| {
        secret
            .data
            .as_ref()?
            .get(key)
            .map(|value| &value.0[..])
            .filter(|value| !value.trim_ascii().is_empty())
    };
    let source =
        value("userData").ok_or("has no key userData. Put the cloud-init file or script there.")?;
    let ssh_key = value("sshPublicKey")
        .filter(|_| cloud == Cloud::Azure)
        .and_then(|key| str::from_utf8(key).ok());
    if cloud == Cloud::Azure && ssh_key.is_none() {
        return Err("has no key sshPublicKey, which a Linux scale set needs. Add one.".into());
    }
    // A kubelet that is given a label under these domains may refuse to start.
    let is_free = |key: &str| {
        let domain = format!(".{}", key.split_once('/').unwrap_or_default().0);
        !domain.ends_with(".kubernetes.io") && !domain.ends_with(".k8s.io")
    };
    let (labels, taints) = (
        labels_flag(nodes.labels.iter().filter(|(key, _)| is_free(key))),
        taints_flag(&nodes.taints),
    );

    let (mut user_data, mut rest) = (Vec::new(), source);
    while let Some((&byte, later)) = rest.split_first() {
        let inside = rest
            .strip_prefix(b"{{")
            .filter(|inside| inside.trim_ascii_start().starts_with(b"orlop."));
        let Some(inside) = inside else {
            (rest, _) = (later, user_data.push(byte));
            continue;
        };
        let line = || {
            source.iter().take(source.len() - rest.len()).filter(|byte| **byte == b'\n').count() + 1
        };
        let lacks = |what| {
            format!(
                "has a placeholder for {what} in line {} of userData, and there is none. Add it, or remove that.",
                line()
            )
        };
        let end = inside.windows(2).position(|pair| pair == b"}}").unwrap_or_default();
        let (name, later) = inside.split_at(end);
        user_data.extend(match name {
            b"orlop.token" => value("token").ok_or_else(|| lacks("its key token"))?.trim_ascii(),
            b"orlop.endpoint" => endpoint.ok_or_else(|| lacks("an AWSCluster's endpoint"))?.as_bytes(),
            b"orlop.nodeGroup" => nodes.labels.get(GROUP_LABEL).map_or(&[][..], String::as_bytes),
            b"orlop.labels" => labels.as_bytes(),
            b"orlop.taints" => taints.as_bytes(),
            _ => {
                return Err(format!(
                    "has an unknown placeholder in line {} of userData. Use {{{{orlop.token}}}}, or nodeGroup, endpoint, \
                     labels or taints in the same form, with no spaces.",
                    line()
                ));
            }
        });
        rest = later.get(2..).unwrap_or_default();
    }
    let kibibytes = match cloud {
        Cloud::Aws => 16,
        Cloud::Azure => 64,
        _ => 256,
    };
    if user_data.len() > kibibytes * 1024 {
        return Err(format!(
            "gives more user data than this cloud's {kibibytes} KiB. Have the nodes fetch the rest."
        ));
    } else if cloud == Cloud::Gcp && str::from_utf8(&user_data).is_err() {
        return Err(
            "gives user data that is not UTF-8, and GCP takes only text. Save it so.".into()
        );
    }
    Ok(Bootstrap { source, user_data, ssh_key: ssh_key.unwrap_or_default().trim().into() })
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;
    use serde_json::json;

    use super::*;

    fn rendered(cloud: Cloud, user_data: &[u8], token: &str) -> Result<Vec<u8>, String> {
        let data = [("userData", user_data), ("token", token.as_bytes())]
            .map(|(key, value)| (key.into(), ByteString(value.into())));
        let labels = json!({ GROUP_LABEL: "web", "node-role.kubernetes.io/a": "", "kubernetes.io/b": "", "notk8s.io/c": "d" });
        let nodes = serde_json::from_value(json!({ "labels": labels })).unwrap();
        render(cloud, &Secret { data: Some(data.into()), ..Secret::default() }, &nodes, None)
            .map(|done| done.user_data)
    }

    #[test]
    fn placeholders_are_replaced_once_and_all_else_passes_unchanged() {
        let source = b"\xff{{ x }}\r\n{{{orlop.token}} {{orlop.nodeGroup}} [{{orlop.taints}}] {{orlop.labels}}";
        let expected =
            b"\xff{{ x }}\r\n{{{orlop.endpoint}} web [] node.deckhouse.io/group=web,notk8s.io/c=d";
        assert_eq!(rendered(Cloud::Aws, source, "{{orlop.endpoint}}\n").unwrap(), expected);
    }

    #[test]
    fn what_cannot_work_is_refused_without_a_quote() {
        for (cloud, source, said) in [
            (Cloud::Aws, &b"hunter2\n{{orlop.hunter2}}"[..], "unknown placeholder in line 2"),
            (Cloud::Aws, b"{{ orlop.token }}", "no spaces"),
            (Cloud::Aws, b"{{orlop.token", "unknown placeholder"),
            (Cloud::Aws, b"{{orlop.token}}", "its key token"),
            (Cloud::Aws, b"{{orlop.endpoint}}", "endpoint"),
            (Cloud::Aws, &[b'a'; 16 * 1024 + 1], "16 KiB"),
            (Cloud::Aws, b"\n", "no key userData"),
            (Cloud::Azure, b"hunter2", "sshPublicKey"),
            (Cloud::Gcp, b"\xff", "UTF-8"),
        ] {
            let why = rendered(cloud, source, "").unwrap_err();
            assert!(why.contains(said) && !why.contains("hunter2"), "{why}");
        }
    }
}
