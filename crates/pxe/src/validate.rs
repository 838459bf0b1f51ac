//! Checks of a manifest that need no cluster.

use kube::ResourceExt;
use orlop_api::dnsmasq::DnsmasqOptions;
use orlop_api::pxe::{IENode, PXE};
use orlop_reconcile::{Problem, check_as};
use serde_json::Value;

use crate::options::{BootOptions, CONFIG_MAP};
use crate::{SCALER, boot_entry};

/// dnsmasq reads 1024 bytes at a time, and would take the rest of a longer line for a new directive.
const LONGEST_LINE: usize = 1000;

/// What is wrong with a manifest, or `None` if it is neither of this controller's kinds nor its boot options.
pub fn validate(manifest: &Value) -> Option<Vec<Problem>> {
    let pxe = |pxe: &PXE| {
        Vec::from_iter(
            (pxe.name_any() != SCALER)
                .then(|| Problem::new("metadata.name", "is not scaler. Rename it.")),
        )
    };
    let machine = |machine: &IENode| {
        Vec::from_iter(boot_entry::check(&machine.name_any(), &machine.spec, None).err())
    };
    check_as(manifest, pxe)
        .or_else(|| check_as(manifest, machine))
        .or_else(|| {
            check_as(manifest, |options: &DnsmasqOptions| {
                Vec::from_iter(configuration(options).err())
            })
        })
        .or_else(|| boot_options(manifest))
        .or_else(|| {
            let ours = manifest["apiVersion"].as_str()?.starts_with("pxe.orlop.dev/");
            ours.then(|| {
                vec![Problem::new("kind", "is not in pxe.orlop.dev, which has PXE and IENode.")]
            })
        })
}

fn boot_options(manifest: &Value) -> Option<Vec<Problem>> {
    if manifest["kind"] != "ConfigMap" || manifest["metadata"]["name"] != CONFIG_MAP {
        return None;
    }
    let given = manifest["data"].as_object()?;
    let wrong = |key: &str, message| Some(vec![Problem::new(format!("data.{key}"), message)]);
    let misspelt = |key: &&String| *key != "enabled" && key.trim().eq_ignore_ascii_case("enabled");
    if let Some(key) = given.keys().find(misspelt) {
        return wrong(key, "is not a boot option. Spell it enabled.");
    }
    let mut data = std::collections::BTreeMap::new();
    for (key, value) in given {
        let Some(text) = value.as_str().or(value.as_null().map(|()| "")) else {
            return wrong(key, "is not a string. Put it in quotes.");
        };
        data.insert(key.clone(), text.to_owned());
    }
    match BootOptions::parse(&data) {
        BootOptions::Invalid(problems) => Some(problems),
        _ => Some(Vec::new()),
    }
}

/// The lines of dnsmasq's configuration, exactly one for each option.
pub(crate) fn configuration(options: &DnsmasqOptions) -> Result<String, Problem> {
    let mut text = String::new();
    for (index, option) in options.spec.options.iter().enumerate() {
        if !orlop_api::dnsmasq::KEYS.contains(&option.key.as_str()) {
            return Err(Problem::new(
                format!("spec.options[{index}].key"),
                "is not an allowed directive. Check its spelling.",
            ));
        }
        let line = match option.values.join(",").as_str() {
            "" => option.key.clone(),
            values => format!("{}={values}", option.key),
        };
        if line.len() > LONGEST_LINE
            || !line.bytes().all(|byte| matches!(byte, b' '..=b'~'))
            || line.contains(" #")
        {
            let rule = format!(
                "is not one line of plain text. Use up to {LONGEST_LINE} printable ASCII characters, and no # after a space."
            );
            return Err(Problem::new(format!("spec.options[{index}].values"), rule));
        }
        text += &line;
        text.push('\n');
    }
    Ok(text)
}
