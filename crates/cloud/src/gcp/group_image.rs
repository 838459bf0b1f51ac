//! Copies a group's instance template with another image, as a template cannot be edited.

use google_cloud_compute_v1::model::{
    InstanceGroupManagersSetInstanceTemplateRequest as SetTemplate, InstanceTemplate,
};
use sha2::{Digest, Sha256};

use super::InstanceGroups;
use super::api::operate;
use super::link::{BASE, Link, Location};
use crate::access::invalid;
use crate::requests::changed;
use crate::{Error, ErrorKind};

const INSERT: &str = "compute.instanceTemplates.insert";

/// What points the group at a copy with `image`, or `None` if it has that image.
///
/// While the copy is being made, this is a conflict.
pub(super) async fn prepare(
    gcp: &InstanceGroups,
    id: &str,
    image: &str,
    request: &str,
) -> Result<Option<SetTemplate>, Error> {
    let image = image.trim_start_matches(BASE).to_lowercase();
    let (manager, _) = gcp.read(id).await?.ok_or_else(changed)?;
    let source = manager.template?;
    // The SDK's models keep the fields that it does not know.
    let mut copy = gcp.api.template(&source).await?;
    let disks = copy.properties.iter_mut().flat_map(|properties| &mut properties.disks);
    let boot = disks.filter(|disk| disk.boot == Some(true)).find_map(|disk| {
        disk.initialize_params.as_mut().and_then(|parameters| parameters.source_image.as_mut())
    });
    let boot = boot.ok_or_else(|| invalid("the template's boot disk is not made from an image"))?;
    if std::mem::replace(boot, image.clone()).trim_start_matches(BASE) == image {
        return Ok(None);
    }

    let description = format!("orlop: {image} from {}", source.name);
    let hash = Sha256::digest(format!("{} {image}", source.path("instanceTemplates")));
    let digits = String::from_iter(hash.iter().take(4).map(|byte| format!("{byte:02x}")));
    let name = format!("{:.45}-orlop-{digits}", manager.link.name);
    let link = Link { project: manager.link.project, location: source.location, name };
    match gcp.api.find_template(&link).await? {
        Some(namesake) if namesake.description == Some(description.clone()) => {
            let url = format!("{BASE}{}", link.path("instanceTemplates"));
            Ok(Some(SetTemplate::new().set_instance_template(url)))
        }
        Some(_) => {
            Err(invalid(format!("the instance template {} is not ours; delete it", link.name)))
        }
        None => {
            (copy.id, copy.creation_timestamp, copy.self_link, copy.region) = Default::default();
            (copy.source_instance, copy.source_instance_params) = Default::default();
            insert(gcp, &link, copy.set_name(&link.name).set_description(description), request)
                .await?;
            Err(Error::new(ErrorKind::Conflict, "the new instance template is being made"))
        }
    }
}

async fn insert(
    gcp: &InstanceGroups,
    link: &Link,
    template: InstanceTemplate,
    request: &str,
) -> Result<(), Error> {
    // The call that follows has `request` itself, and would pass for a repeat of this one.
    let own = if request.starts_with('0') { '1' } else { '0' };
    let request = format!("{own}{}", request.get(1..).unwrap_or_default());
    match &link.location {
        Location::Region(region) => {
            let call = gcp.api.regional_templates.insert().set_project(&link.project);
            operate(
                INSERT,
                call.set_region(region).set_request_id(request).set_body(template).send(),
            )
            .await
        }
        _ => {
            let call = gcp.api.templates.insert().set_project(&link.project);
            operate(INSERT, call.set_request_id(request).set_body(template).send()).await
        }
    }
}
