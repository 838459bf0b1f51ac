//! A scale set's virtual machines, its capacity and its image.

use std::collections::BTreeMap;

use async_trait::async_trait;
use azure_mgmt_compute::models::{
    ImageReference, OrchestrationMode, Sku, VirtualMachineScaleSet, VirtualMachineScaleSetUpdate,
    VirtualMachineScaleSetUpdateProperties, VirtualMachineScaleSetUpdateStorageProfile,
    VirtualMachineScaleSetUpdateVmProfile, VirtualMachineScaleSetVm,
    VirtualMachineScaleSetVmInstanceRequiredIDs, upgrade_policy,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, stream};

use super::ScaleSets;
use super::scale_sets::{MARKETPLACE, image_of, parts_of};
use super::transport::{failed, is_not_found, write_failed};
use crate::access::{invalid, is_segment};
use crate::members::{Boot, Instance, Members, OWNER_TAG, REVISION_TAG, Roster, State, Write};
use crate::requests::{PageTokens, changed};
use crate::{Error, ErrorKind, Image};

const LIST: &str = "listing the scale set's virtual machines";
const READS_AT_ONCE: usize = 8;

#[async_trait]
impl Members for ScaleSets {
    async fn roster(&self, id: &str) -> Result<Option<Roster>, Error> {
        let Some((group, set)) = self.read(id).await? else { return Ok(None) };
        let properties = set.properties.clone().unwrap_or_default();
        let mut machines = Vec::new();
        // A Flexible set has no such list.
        if properties.orchestration_mode != Some(OrchestrationMode::Flexible) {
            machines = self.machines(id).await?;
        }
        let is_owned = group.tags.get(OWNER_TAG).is_some();
        let instances = machines.iter().map(instance).collect::<Option<Vec<_>>>();
        let mut instances = instances.ok_or_else(|| malformed("a machine without an ID"))?;
        if is_owned {
            let vm_ids = instances.iter().zip(&machines).filter_map(|(instance, machine)| {
                Some((machine.properties.as_ref()?.vm_id.clone()?, instance.id.clone()))
            });
            let revisions = self.revisions(id, vm_ids.collect()).await?;
            instances
                .iter_mut()
                .for_each(|one| one.boot.revision = revisions.get(&one.id).cloned());
        }
        let size = group.size.and_then(|size| size.try_into().ok());
        Ok(Some(Roster {
            size: size.ok_or_else(|| malformed("no capacity"))?,
            launches: Boot {
                image: if let Image::Known(image) = group.image { Some(image) } else { None },
                revision: group.tags.get(REVISION_TAG).map(String::from),
                template: None,
            },
            instances,
            unsupported: unsupported(&set, group.deleting).map(String::from),
            etag: set.etag,
            id: group.id,
            tags: group.tags,
            ..Roster::default()
        }))
    }

    fn how_to_pin(&self, image: &str) -> Option<&'static str> {
        let reported = reference_to(image).as_ref().and_then(image_of);
        (!reported.is_some_and(|reported| reported.eq_ignore_ascii_case(image))).then_some(
            "the ID of a managed image or of one version of a gallery image, or \
             constellation-marketplace-image://Azure?offer=…&publisher=…&sku=…&version=… in that \
             order, with a version other than latest",
        )
    }

    async fn write(&self, group: &Roster, write: &Write, _: &str) -> Result<(), Error> {
        let [subscription, resource_group, name] = parts_of(&group.id)?;
        // The entity tag does not cover the list of machines, and Azure would choose one to delete.
        if *write == Write::Shrink || (matches!(write, Write::Grow { .. }) && group.etag.is_none())
        {
            let now = self.roster(&group.id).await?.filter(|now| now.size == group.size);
            let has_gap = |now: &Roster| now.instances.len() < now.size as usize;
            now.filter(|now| *write != Write::Shrink || has_gap(now)).ok_or_else(changed)?;
        }
        let mut update = VirtualMachineScaleSetUpdate::default();
        let capacity = |size: i32| Some(Sku { capacity: Some(size.into()), ..Sku::default() });
        match write {
            Write::Terminate(id) => {
                let ids = VirtualMachineScaleSetVmInstanceRequiredIDs::new(vec![id.clone()]);
                let request = self.client.delete_instances(resource_group, name, ids, subscription);
                let sent = request.send().await.map(drop);
                return sent.map_err(|error| write_failed("deleting the virtual machine", &error));
            }
            Write::SetImage(image) => update.properties = Some(with_image(reference_to(image))),
            Write::Grow { .. } => update.sku = capacity(group.size + 1),
            Write::Shrink => update.sku = capacity(group.size - 1),
            Write::LowerMax(_) => return Err(invalid("a scale set has no maximum")),
        }
        let request = self.client.update(resource_group, name, update, subscription);
        let request = group.etag.iter().fold(request, |request, etag| request.if_match(etag));
        let sent = request.send().await.map(drop);
        sent.map_err(|error| write_failed("updating the Azure scale set", &error))
    }
}

impl ScaleSets {
    async fn machines(&self, id: &str) -> Result<Vec<VirtualMachineScaleSetVm>, Error> {
        let [subscription, resource_group, name] = parts_of(id)?;
        let mut pages = self.machines.list(resource_group, name, subscription).into_stream();
        let (mut machines, mut links) = (Vec::new(), PageTokens::default());
        while let Some(page) = pages.next().await {
            let page = page.map_err(|error| failed(LIST, &error, ErrorKind::Invalid))?;
            links.next(LIST, page.next_link.as_deref())?;
            machines.extend(page.value);
        }
        Ok(machines)
    }

    /// By instance ID, from the instance IDs by `vmId`. No listing has the user data that holds it.
    async fn revisions(
        &self,
        id: &str,
        machines: BTreeMap<String, String>,
    ) -> Result<BTreeMap<String, String>, Error> {
        let mut known = self.revisions.of(id);
        known.retain(|vm_id, _| machines.contains_key(vm_id));
        let mut unknown = machines.clone();
        unknown.retain(|vm_id, _| !known.contains_key(vm_id));
        let read = |(vm_id, instance): (String, String)| async move {
            (vm_id, self.revision(id, &instance).await)
        };
        let (mut reads, mut failure) =
            (stream::iter(unknown).map(read).buffered(READS_AT_ONCE), None);
        while failure.is_none()
            && let Some((vm_id, revision)) = reads.next().await
        {
            failure = revision.map(|revision| known.insert(vm_id, revision)).err();
        }
        // What was read is kept, so that a large set is read in the end however Azure throttles.
        self.revisions.keep(id, known.clone());
        let by_instance = |(vm_id, instance)| Some((instance, known.remove(&vm_id)??));
        failure.map_or_else(|| Ok(machines.into_iter().filter_map(by_instance).collect()), Err)
    }

    async fn revision(&self, id: &str, instance: &str) -> Result<Option<String>, Error> {
        let [subscription, resource_group, name] = parts_of(id)?;
        let request = self.machines.get(resource_group, name, instance, subscription);
        let data = match request.expand("userData").await {
            Ok(machine) => machine.properties.and_then(|properties| properties.user_data),
            Err(error) if is_not_found(&error) => None,
            Err(error) => {
                return Err(failed("reading a virtual machine", &error, ErrorKind::Invalid));
            }
        };
        let text = data.and_then(|data| String::from_utf8(BASE64_STANDARD.decode(data).ok()?).ok());
        Ok(text.and_then(|text| Some(text.strip_prefix(REVISION_TAG)?.strip_prefix('=')?.into())))
    }
}

fn malformed(what: &str) -> Error {
    Error::new(ErrorKind::Unavailable, format!("Azure gave a scale set with {what}"))
}

fn instance(machine: &VirtualMachineScaleSetVm) -> Option<Instance> {
    let properties = machine.properties.as_ref()?;
    let state = properties.provisioning_state.as_deref().unwrap_or_default().to_lowercase();
    let storage = properties.storage_profile.as_ref();
    let image = storage.and_then(|storage| image_of(storage.image_reference.as_ref()?));
    let id = machine.instance_id.clone().filter(|id| is_segment(id))?;
    Some(Instance {
        provider_id: format!("azure://{}", machine.resource.id.as_ref()?),
        zone: machine.zones.first().cloned().unwrap_or_default(),
        addresses: properties.os_profile.iter().filter_map(|os| os.computer_name.clone()).collect(),
        state: match &*state {
            "deleting" => State::Leaving,
            "creating" => State::Starting,
            _ => State::Running,
        },
        boot: Boot { image, ..Boot::default() },
        failure: (state == "failed").then(|| format!("the provisioning of instance {id} failed")),
        id,
    })
}

fn unsupported(set: &VirtualMachineScaleSet, is_deleting: bool) -> Option<&'static str> {
    let properties = set.properties.as_ref()?;
    let upgrades = properties.upgrade_policy.as_ref().and_then(|policy| policy.mode.as_ref());
    let rules = [
        (is_deleting, "It is being deleted."),
        (
            properties.orchestration_mode == Some(OrchestrationMode::Flexible),
            "Its orchestration is Flexible. Use a Uniform scale set.",
        ),
        (
            upgrades != Some(&upgrade_policy::Mode::Manual),
            "Azure would reimage its nodes without a drain. Set upgradePolicy.mode to Manual.",
        ),
        (
            properties.overprovision != Some(false),
            "Azure would start extra machines, and then delete them. Set overprovision to false.",
        ),
    ];
    rules.into_iter().find_map(|(applies, why)| applies.then_some(why))
}

/// The reverse of [`image_of`], for an image that never changes.
fn reference_to(image: &str) -> Option<ImageReference> {
    let (mut reference, lower) = (ImageReference::default(), image.to_lowercase());
    let is_version = lower.contains("/versions/") && !lower.ends_with("/latest");
    let is_managed = lower.contains("/providers/microsoft.compute/images/");
    if lower.starts_with(&MARKETPLACE.to_lowercase()) {
        let query = url::form_urlencoded::parse(image.get(MARKETPLACE.len()..)?.as_bytes());
        let field =
            |name| query.clone().find(|(key, _)| key == name).map(|(_, value)| value.into());
        [reference.offer, reference.publisher, reference.sku, reference.version] =
            ["offer", "publisher", "sku", "version"].map(field);
        reference.version.as_ref().filter(|version| !version.eq_ignore_ascii_case("latest"))?;
    } else if lower.starts_with("/communitygalleries/") && is_version {
        reference.community_gallery_image_id = Some(image.into());
    } else if lower.starts_with("/sharedgalleries/") && is_version {
        reference.shared_gallery_image_id = Some(image.into());
    } else if lower.starts_with("/subscriptions/") && (is_version || is_managed) {
        reference.sub_resource.id = Some(image.into());
    } else {
        return None;
    }
    Some(reference)
}

fn with_image(image_reference: Option<ImageReference>) -> VirtualMachineScaleSetUpdateProperties {
    let storage =
        VirtualMachineScaleSetUpdateStorageProfile { image_reference, ..Default::default() };
    let profile = VirtualMachineScaleSetUpdateVmProfile {
        storage_profile: Some(storage),
        ..Default::default()
    };
    VirtualMachineScaleSetUpdateProperties {
        virtual_machine_profile: Some(profile),
        ..Default::default()
    }
}
