use std::sync::Arc;

use async_trait::async_trait;
use azure_core::{RetryOptions, TransportOptions};
use azure_mgmt_compute::models::{ImageReference, OrchestrationMode, VirtualMachineScaleSet};
use azure_mgmt_compute::{Client, virtual_machine_scale_set_v_ms, virtual_machine_scale_sets};
use futures::StreamExt;

use super::config::{Config, Options};
use super::credentials::Credentials;
use super::transport::{Destination, Transport, failed, is_not_found};
use crate::access::{invalid, is_segment};
use crate::memo::Memo;
use crate::requests::PageTokens;
use crate::{Conventions, Error, ErrorKind, Group, Image, Listing, NodeGroups, Tag, Tags};

pub(super) const LIST: &str = "listing Azure scale sets";
/// What the spelling of a marketplace image begins with.
pub(super) const MARKETPLACE: &str = "constellation-marketplace-image://Azure?";
pub(super) const GET: &str = "reading the Azure scale set";

/// The virtual machine scale sets of one resource group. A group's ID is its resource ID.
pub struct ScaleSets {
    pub(super) client: virtual_machine_scale_sets::Client,
    pub(super) machines: virtual_machine_scale_set_v_ms::Client,
    /// By `vmId`.
    pub(super) revisions: Memo<Option<String>>,
    pub(super) subscription: String,
    pub(super) resource_group: String,
    pub(super) location: Result<String, Error>,
    /// What the SDK's client is made of, for the bodies that its models cannot hold.
    pub(super) parts: (url::Url, Arc<Credentials>, Arc<Transport>),
}

impl ScaleSets {
    /// Reads `azure.json` and the `AZURE_*` variables. It makes no request yet.
    pub fn new(options: &Options) -> Result<Self, Error> {
        let Config { subscription, resource_group, location, endpoint, sign_in } =
            Config::load(options)?;
        let transport = Transport::new(Destination::ResourceManager(endpoint.origin()))?;
        let parts = (endpoint, Arc::new(Credentials::new(sign_in)?), Arc::new(transport));
        let client = Client::builder(parts.1.clone())
            .endpoint(parts.0.clone())
            .transport(TransportOptions::new(parts.2.clone()))
            // The SDK would sleep out a throttle inside the call, unseen. Our caller backs off.
            .retry(RetryOptions::none())
            .build()
            .map_err(|error| invalid(format!("cannot use the Azure endpoint: {error}")))?;
        Ok(Self {
            client: client.virtual_machine_scale_sets_client(),
            machines: client.virtual_machine_scale_set_v_ms_client(),
            revisions: Memo::default(),
            subscription,
            resource_group,
            location,
            parts,
        })
    }

    pub(super) async fn read(
        &self,
        id: &str,
    ) -> Result<Option<(Group, VirtualMachineScaleSet)>, Error> {
        let [subscription, resource_group, name] = parts_of(id)?;
        match self.client.get(resource_group, name, subscription).await {
            Ok(set) => Ok(Some((convert(GET, &set)?, set))),
            Err(error) if is_not_found(&error) => Ok(None),
            Err(error) => Err(failed(GET, &error, ErrorKind::Invalid)),
        }
    }
}

#[async_trait]
impl NodeGroups for ScaleSets {
    async fn scope(&self) -> Option<String> {
        Some(format!(
            "Azure subscription {}, resource group {}",
            self.subscription, self.resource_group
        ))
    }

    fn conventions(&self) -> Conventions {
        Conventions { ids_ignore_case: true, role_required: true, ..Conventions::new("azure") }
    }

    async fn list(&self, owner: &Tag) -> Result<Listing, Error> {
        let mut pages = self.client.list(&self.resource_group, &self.subscription).into_stream();
        let (mut listing, mut links) = (Listing::default(), PageTokens::default());
        while let Some(page) = pages.next().await {
            let page = page.map_err(|error| failed(LIST, &error, ErrorKind::Invalid))?;
            links.next(LIST, page.next_link.as_deref())?;
            for set in page.value.iter().filter(|set| tags_of(set).has(owner)) {
                listing.groups.push(convert(LIST, set)?);
            }
        }
        Ok(listing)
    }

    async fn get(&self, id: &str) -> Result<Option<Group>, Error> {
        Ok(self.read(id).await?.map(|(group, _)| group))
    }
}

pub(super) fn parts_of(id: &str) -> Result<[&str; 3], Error> {
    parse_id(id).ok_or_else(|| {
        invalid(
            "the ID is not a scale set's; give /subscriptions/<ID>/resourceGroups/<group>\
             /providers/Microsoft.Compute/virtualMachineScaleSets/<name>",
        )
    })
}

/// The subscription, resource group and name in a resource ID, whose keywords come in any case.
fn parse_id(id: &str) -> Option<[&str; 3]> {
    let ["", a, subscription, b, group, c, d, e, name] = id.split('/').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let keywords =
        "subscriptions/resourceGroups/providers/Microsoft.Compute/virtualMachineScaleSets";
    let parts = [subscription, group, name];
    let valid = [a, b, c, d, e].join("/").eq_ignore_ascii_case(keywords)
        && parts.into_iter().all(is_segment);
    valid.then_some(parts)
}

fn tags_of(set: &VirtualMachineScaleSet) -> Tags {
    let tags = set.resource.tags.as_ref().and_then(|tags| tags.as_object()).into_iter().flatten();
    Tags::from_iter(tags.map(|(key, value)| (key, value.as_str().unwrap_or_default())))
        .ignoring_key_case()
}

fn convert(call: &str, set: &VirtualMachineScaleSet) -> Result<Group, Error> {
    let id = set.resource.id.as_deref().unwrap_or_default();
    let [.., name] = parse_id(id)
        .ok_or_else(|| Error::new(ErrorKind::Unavailable, format!("{call} gave a malformed ID")))?;
    // The cluster-autoscaler minds the case of this name, and that of an ID varies.
    let (name, properties) =
        (set.resource.name.as_deref().unwrap_or(name), set.properties.as_ref());
    let has_profile =
        properties.is_some_and(|properties| properties.virtual_machine_profile.is_some());
    let is_flexible =
        properties.is_some_and(|p| p.orchestration_mode == Some(OrchestrationMode::Flexible));
    let caveat = match (has_profile, is_flexible) {
        (false, _) => Some(
            "It has no virtualMachineProfile, so it cannot be scaled. Turn spec.autoscaling off.",
        ),
        (true, true) => Some(
            "It is a Flexible scale set. Unless the cluster-autoscaler has AZURE_ENABLE_VMSS_FLEX=true, it \
             then fails for every group.",
        ),
        (true, false) => None,
    };
    let state = properties.and_then(|properties| properties.provisioning_state.as_deref());
    let reference = properties.and_then(|p| {
        p.virtual_machine_profile.as_ref()?.storage_profile.as_ref()?.image_reference.as_ref()
    });
    let image = reference.and_then(image_of).map(Image::Known);
    Ok(Group {
        autoscaler_name: has_profile.then(|| name.into()),
        autoscaler_caveat: caveat.map(String::from),
        tags: tags_of(set),
        size: set.sku.as_ref().and_then(|sku| sku.capacity),
        deleting: state.is_some_and(|state| state.eq_ignore_ascii_case("Deleting")),
        ..Group::new(
            id,
            name,
            image.unwrap_or(Image::Unavailable("the scale set names none".into())),
        )
    })
}

pub(super) fn image_of(reference: &ImageReference) -> Option<String> {
    let given = |field: &Option<String>| field.clone().filter(|text| !text.is_empty());
    let marketplace = || {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.append_pair("offer", &given(&reference.offer)?);
        query.append_pair("publisher", &given(&reference.publisher)?);
        query.append_pair("sku", &given(&reference.sku)?);
        query.append_pair("version", &given(&reference.version)?);
        Some(format!("{MARKETPLACE}{}", query.finish()))
    };
    given(&reference.sub_resource.id)
        .or_else(|| given(&reference.community_gallery_image_id))
        .or_else(|| given(&reference.shared_gallery_image_id))
        .or_else(marketplace)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_image_is_the_first_form_that_is_complete() {
        let marketplace =
            "constellation-marketplace-image://Azure?offer=a+b%26c&publisher=p&sku=s&version=1";
        for (reference, expected) in [
            (json!({ "id": "/own", "communityGalleryImageId": "/community" }), Some("/own")),
            (json!({ "id": "", "communityGalleryImageId": "/community" }), Some("/community")),
            (json!({ "sharedGalleryImageId": "/shared" }), Some("/shared")),
            (
                json!({ "publisher": "p", "offer": "a b&c", "sku": "s", "version": "1" }),
                Some(marketplace),
            ),
            (json!({ "publisher": "p", "offer": "o", "sku": "s" }), None),
        ] {
            assert_eq!(image_of(&serde_json::from_value(reference).unwrap()).as_deref(), expected);
        }
    }
}
