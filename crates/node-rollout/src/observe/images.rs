//! Whether a group can be given its target image, and would give it to no other.

use orlop_cloud::ErrorKind;
use orlop_reconcile::{Error, lock};

use super::{Observed, Observer};
use crate::group::{Group, Refusal};
use crate::memory::ImageCheck;
use orlop_drain::after;

/// A check may list all groups of the region, so it serves for this many polls.
const POLLS_TO_A_CHECK: u32 = 6;

impl Observer<'_> {
    pub(super) async fn check_images(&self, seen: &mut Observed) {
        let (now, mut earlier) = (self.read.now(), lock(self.memory).image_checks.clone());
        let lasts = self.settings.poll_interval.saturating_mul(POLLS_TO_A_CHECK);
        let mut checks = Vec::new();
        for group in
            seen.groups.iter_mut().filter(|group| group.is_accepted() && !group.launches_target)
        {
            let Some((roster, image)) = group.roster.clone().zip(group.image.clone()) else {
                continue;
            };
            let holds =
                |check: &ImageCheck| check.image == image && now < after(check.read_at, lasts);
            let check = match earlier.remove(&group.name).filter(holds) {
                Some(check) => check,
                None => {
                    let reached = self.cloud.check_image(&roster, &image).await;
                    ImageCheck { image, read_at: now, reached }
                }
            };
            if let Err(error) = &check.reached {
                let (refusal, message) = image_refusal(error);
                group.refuse(refusal, message);
                if refusal == Refusal::CloudUnavailable {
                    self.read.retry_for(Error::other(error.clone()));
                }
            }
            checks.push((group.name.clone(), check));
        }
        // Refusing one group can rule out another that shares its template.
        while let Some((index, stranger)) =
            checks.iter().find_map(|(name, check)| stranger(seen, name, check))
        {
            let message = format!(
                "A new version of its launch template would also reach the group {stranger}. Opt \
                 that group in with the same NodeVersion, or have it name a version by number."
            );
            seen.groups
                .get_mut(index)
                .into_iter()
                .for_each(|group| group.refuse(Refusal::SharedTemplate, &message));
        }
        lock(self.memory).image_checks = checks.into_iter().collect();
    }
}

/// The index of the accepted group `name`, and a group that its image would reach unasked.
fn stranger<'a>(seen: &Observed, name: &str, check: &'a ImageCheck) -> Option<(usize, &'a str)> {
    let (index, group) =
        seen.groups.iter().enumerate().find(|(_, one)| one.name == name && one.is_accepted())?;
    let agrees = |id: &str, other: &Group| {
        seen.is_same_group(&other.id, id) && other.is_accepted() && other.target == group.target
    };
    let mut reached = check.reached.as_ref().ok()?.iter();
    Some((index, reached.find(|id| !seen.groups.iter().any(|other| agrees(id, other)))?))
}

/// How a failure to check or to set an image is reported.
pub(crate) fn image_refusal(error: &orlop_cloud::Error) -> (Refusal, String) {
    let summary = error.summary();
    match error.kind() {
        ErrorKind::UnknownImage => (
            Refusal::ImageNotFound,
            format!(
                "The cloud does not know the image: {summary}. Correct the NodeVersion's spec.image."
            ),
        ),
        ErrorKind::Denied | ErrorKind::Invalid => {
            (Refusal::CloudRefused, format!("The image cannot be set: {summary}."))
        }
        _ => (Refusal::CloudUnavailable, format!("The image could not be checked: {summary}.")),
    }
}
