//! A ScalingGroup's status, from what a pass found.

use std::collections::BTreeSet;

use jiff::Timestamp;
use orlop_api::update::ScalingGroup;
use orlop_cloud::{Conventions, Image};
use orlop_reconcile::{Conditions, Truth, Verdict, find_condition, is_managed};

use super::observe::{IMAGE_UNAVAILABLE, OUTDATED, Observed};
use super::presence::Presence;
use crate::{CLOUD_GROUP_PRESENT, Settings, eligibility};

/// `latest` with the status that it should have. It is `object` as the pass has left it.
pub(super) fn report(
    settings: &Settings,
    conventions: &Conventions,
    seen: &Observed,
    (object, mut latest): (&ScalingGroup, ScalingGroup),
    now: Timestamp,
) -> (ScalingGroup, Option<Verdict>) {
    let mut status = object.status.clone().unwrap_or_default();

    let identity = conventions.identity(&object.spec.group_id);
    let listed = seen.listing.as_ref().ok();
    let presence =
        listed.map(|listed| Presence::of(object, &identity, &settings.owner(), listed, seen));
    let missed = presence.is_some() && seen.group(&identity).is_none();
    let image = (missed || seen.images.include(object)).then(|| image(&identity, seen));
    if let Some(Ok(image)) = &image {
        status.image_reference.clone_from(image);
    }

    let mut conditions = Conditions::new(&mut status.conditions, latest.metadata.generation, now);
    if let Some(presence) = &presence {
        conditions.set(
            CLOUD_GROUP_PRESENT,
            presence.truth(),
            presence.reason(),
            &presence.message(),
        );
    }
    if let Some(image) = image {
        let (truth, reason, message) = outdated(object, image, conventions, seen);
        conditions.set(OUTDATED, truth, reason, &message);
    }
    latest.status = Some(status);
    (latest, presence.map(|presence| verdict(object, &presence)))
}

fn verdict(object: &ScalingGroup, presence: &Presence) -> Verdict {
    let (reason, message) = (presence.reason(), presence.message());
    match presence {
        Presence::Found => match eligibility::spec_problem(&object.spec) {
            Some(problem) => Verdict::stalled("NotAutoscaled", problem.to_string()),
            None => Verdict::ready(reason, message),
        },
        Presence::NotFound | Presence::NotTagged if is_managed(&object.metadata) => {
            let message = format!("{message} This object will be deleted after the removal grace.");
            Verdict::waiting(reason, message)
        }
        Presence::NotFound | Presence::NotTagged => {
            Verdict::stalled(reason, format!("{message} Correct the ID, or delete this object."))
        }
        Presence::NoGroupId => Verdict::stalled(reason, message),
        Presence::Deleting | Presence::Inconclusive(_) => Verdict::waiting(reason, message),
    }
}

/// The one image that the group's new nodes boot, or why there is none.
fn image(identity: &str, seen: &Observed) -> Result<String, String> {
    seen.listing.as_ref().map_err(|error| error.summary())?;
    let (references, known) = match seen.group(identity).map(|group| &group.image) {
        Some(Image::Known(image)) => return Ok(image.clone()),
        Some(Image::Unavailable(why)) => return Err(why.clone()),
        Some(Image::Deferred { references, known }) => (references, known),
        _ => return Err("the group could not be read".into()),
    };
    let mut images: BTreeSet<_> = known.iter().map(String::as_str).collect();
    for reference in references {
        let resolved = seen.resolved.get(reference).ok_or("the image was not read")?;
        images.insert(resolved.as_ref().map_err(|error| error.summary())?);
    }
    match Vec::from_iter(images)[..] {
        [] => Err("the group names no image".into()),
        [only] => Ok(only.into()),
        ref several => Err(format!("the group boots several: {}", several.join(", "))),
    }
}

fn outdated(
    object: &ScalingGroup,
    image: Result<String, String>,
    conventions: &Conventions,
    seen: &Observed,
) -> (Truth, &'static str, String) {
    let name = &object.spec.node_image;
    let no_version = |message| (Truth::Unknown, "NodeVersionUnavailable", message);
    let image = match image {
        Ok(image) => image,
        Err(why) => {
            return (Truth::Unknown, IMAGE_UNAVAILABLE, format!("No image is known: {why}."));
        }
    };
    let wanted = match seen.versions.get(name).map(|version| &version.0) {
        Some(Ok(version)) if !version.spec.image.is_empty() => &version.spec.image,
        Some(_) => return no_version(format!("Set spec.image in the NodeVersion {name}.")),
        None if name.is_empty() => {
            return no_version(
                "To compare images, set spec.nodeImage to a NodeVersion's name.".into(),
            );
        }
        None => {
            return no_version(format!(
                "spec.nodeImage names the NodeVersion {name}. To compare images, create it."
            ));
        }
    };
    if conventions.same_image(&image, wanted) {
        let message = format!("New nodes boot the image of the NodeVersion {name}.");
        (Truth::False, "ScalingGroupNodeImageUpToDate", message)
    } else {
        let message = format!("New nodes boot {image}, but the NodeVersion {name} has {wanted}.");
        (Truth::True, "ScalingGroupNodeImageOutOfDate", message)
    }
}

/// What a plan says of a change of status.
pub(super) fn differences(object: &ScalingGroup, wanted: &ScalingGroup) -> Vec<String> {
    let [old, new] = [object, wanted].map(|group| group.status.clone().unwrap_or_default());
    let (from, to) = (&old.image_reference, &new.image_reference);
    let image = (from != to).then(|| format!("status.imageReference: {from:?} -> {to:?}"));
    let conditions = new.conditions.iter().filter(|new| {
        find_condition(&old.conditions, &new.type_)
            .is_none_or(|old| (&old.reason, &old.message) != (&new.reason, &new.message))
    });
    let conditions =
        conditions.map(|c| format!("{}={} ({}): {}", c.type_, c.status, c.reason, c.message));
    image.into_iter().chain(conditions).collect()
}
