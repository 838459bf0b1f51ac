//! The Compute Engine calls that we make, and what their failures mean.

use std::time::Duration;

use google_cloud_compute_v1::client::{
    Disks, InstanceGroupManagers, InstanceTemplates, Projects, RegionInstanceGroupManagers,
    RegionInstanceTemplates,
};
use google_cloud_compute_v1::model::{
    InstanceGroupManager, InstanceGroupManagerAggregatedList, InstanceTemplate, Operation,
};
use google_cloud_gax::error::rpc::StatusDetails;
use google_cloud_gax::exponential_backoff::ExponentialBackoffBuilder;
use google_cloud_gax::retry_policy::{Aip194Strict, RetryPolicyExt};

use super::link::{Link, Location};
use super::{Options, credentials};
use crate::access::{endpoint, invalid};
use crate::requests::{ATTEMPT_TIMEOUT, causes, kind_of_status, no_answer, refusal};
use crate::{Error, ErrorKind};

type SdkError = google_cloud_gax::error::Error;

pub(super) const LIST: &str = "compute.instanceGroupManagers.list";
const ATTEMPTS: u32 = 3;
/// Rate quotas refill once a minute.
const QUOTA_WINDOW: Duration = Duration::from_secs(60);

pub(super) struct Api {
    pub(super) zonal: InstanceGroupManagers,
    regional: RegionInstanceGroupManagers,
    pub(super) templates: InstanceTemplates,
    pub(super) regional_templates: RegionInstanceTemplates,
    pub(super) disks: Disks,
    projects: Projects,
}

impl Api {
    pub(super) async fn new(options: &Options) -> Result<Self, Error> {
        let url =
            options.endpoint.as_deref().map(|url| endpoint("--cloud-endpoint", url)).transpose()?;
        // The SDK adds the version's path itself.
        let url = url
            .as_ref()
            .map(|url| url.as_str().trim_end_matches('/').trim_end_matches("/compute/v1"));
        let credentials = credentials::load(options.token_file.as_deref())?;
        let backoff = || {
            ExponentialBackoffBuilder::new().with_initial_delay(Duration::from_millis(200)).clamp()
        };
        macro_rules! connect {
            ($client:ty) => {{
                let builder = <$client>::builder()
                    .with_credentials(credentials.clone())
                    .with_attempt_timeout(ATTEMPT_TIMEOUT)
                    .with_retry_policy(Aip194Strict.with_attempt_limit(ATTEMPTS))
                    .with_backoff_policy(backoff());
                let builder =
                    url.into_iter().fold(builder, |builder, url| builder.with_endpoint(url));
                builder
                    .build()
                    .await
                    .map_err(|e| invalid(format!("cannot set up the GCP client: {e}")))?
            }};
        }
        Ok(Self {
            zonal: connect!(InstanceGroupManagers),
            regional: connect!(RegionInstanceGroupManagers),
            templates: connect!(InstanceTemplates),
            regional_templates: connect!(RegionInstanceTemplates),
            disks: connect!(Disks),
            projects: connect!(Projects),
        })
    }

    pub(super) async fn page(
        &self,
        project: &str,
        token: Option<String>,
    ) -> Result<InstanceGroupManagerAggregatedList, Error> {
        let request = self.zonal.aggregated_list().set_project(project).set_max_results(500u32);
        // The SDK's API version always answers in part when a zone is down, and has no switch for it.
        let request = request.set_or_clear_page_token(token);
        limited(request.send()).await.map_err(|error| failed(LIST, &error))
    }

    pub(super) async fn manager(&self, link: &Link) -> Result<Option<InstanceGroupManager>, Error> {
        let Link { project, location, name } = link;
        let read = match location {
            Location::Zone(zone) => {
                let request = self.zonal.get().set_project(project).set_zone(zone);
                limited(request.set_instance_group_manager(name).send()).await
            }
            Location::Region(region) => {
                let request = self.regional.get().set_project(project).set_region(region);
                limited(request.set_instance_group_manager(name).send()).await
            }
            Location::Global => return Err(invalid("a managed instance group is never global")),
        };
        unless_absent(read).map_err(|error| failed("compute.instanceGroupManagers.get", &error))
    }

    pub(super) async fn template(&self, link: &Link) -> Result<InstanceTemplate, Error> {
        self.read_template(link, |read| read).await
    }

    pub(super) async fn find_template(
        &self,
        link: &Link,
    ) -> Result<Option<InstanceTemplate>, Error> {
        self.read_template(link, unless_absent).await
    }

    async fn read_template<T>(
        &self,
        link: &Link,
        judge: fn(Result<InstanceTemplate, SdkError>) -> Result<T, SdkError>,
    ) -> Result<T, Error> {
        let Link { project, location, name } = link;
        let read = match location {
            Location::Global => {
                limited(
                    self.templates.get().set_project(project).set_instance_template(name).send(),
                )
                .await
            }
            Location::Region(region) => {
                let request = self.regional_templates.get().set_project(project).set_region(region);
                limited(request.set_instance_template(name).send()).await
            }
            Location::Zone(_) => return Err(invalid("an instance template is never zonal")),
        };
        judge(read)
            .map_err(|error| failed(&format!("compute.instanceTemplates.get of {name}"), &error))
    }

    pub(super) async fn project_id(&self, number: &str) -> Result<String, Error> {
        const CALL: &str = "compute.projects.get";
        let read = limited(self.projects.get().set_project(number).send()).await;
        let name = read.map_err(|error| failed(CALL, &error))?.name;
        name.ok_or_else(|| Error::new(ErrorKind::Unavailable, format!("{CALL} gave no name")))
    }
}

/// Sends a write. An operation that is done may still have failed.
pub(super) async fn operate(
    call: &str,
    write: impl Future<Output = Result<Operation, SdkError>>,
) -> Result<(), Error> {
    let operation = limited(write).await.map_err(|error| {
        let message = error.status().map_or("", |status| &status.message);
        let names_image = message.contains("/images/") && message.contains("not found");
        let kind = match error.http_status_code() {
            Some(400 | 404) if names_image => ErrorKind::UnknownImage,
            Some(400)
                if message.contains("is not ready") || message.contains("already being used") =>
            {
                ErrorKind::Conflict
            }
            Some(409) => ErrorKind::Conflict,
            _ => return failed(call, &error),
        };
        Error::new(kind, failed(call, &error).summary()).with_detail(message)
    })?;
    let Some(error) = operation.error.into_iter().flat_map(|error| error.errors).next() else {
        return Ok(());
    };
    let refused = refusal(ErrorKind::Invalid, call, error.code.as_deref().unwrap_or("an error"));
    Err(refused.with_detail(error.message.as_deref().unwrap_or_default()))
}

pub(super) fn unless_absent<T>(read: Result<T, SdkError>) -> Result<Option<T>, SdkError> {
    match read {
        // A bare 404 may come from any server on the way.
        Err(error) if error.http_status_code() == Some(404) && error.status().is_some() => Ok(None),
        read => read.map(Some),
    }
}

/// The SDK's timeout does not cover its wait for a token.
pub(super) async fn limited<T>(
    call: impl Future<Output = Result<T, SdkError>>,
) -> Result<T, SdkError> {
    let limited = tokio::time::timeout(ATTEMPT_TIMEOUT * ATTEMPTS, Box::pin(call)).await;
    limited.unwrap_or_else(|elapsed| Err(SdkError::timeout(elapsed)))
}

pub(super) fn failed(call: &str, outer: &SdkError) -> Error {
    if let Some(ours) = causes(outer).find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    // After its last retry, the SDK wraps what went wrong.
    let error =
        causes(outer).filter_map(|cause| cause.downcast_ref::<SdkError>()).last().unwrap_or(outer);
    if error.is_authentication() {
        let summary = "no GCP token could be had; give the pod a workload identity, or set \
                       GOOGLE_APPLICATION_CREDENTIALS";
        return Error::new(ErrorKind::Denied, summary).with_detail(&error.to_string());
    }
    let Some(status) = error.http_status_code() else { return no_answer(call, error) };
    let details = error.status().map(|status| &status.details[..]).unwrap_or_default();
    let reason = details.iter().find_map(|detail| match detail {
        StatusDetails::ErrorInfo(info) => Some(info.reason.clone()),
        _ => None,
    });
    let code = reason.unwrap_or_else(|| format!("HTTP {status}"));
    // A rate limit is a 403, which is not to be taken for a missing permission.
    let message = error.status().map_or("", |status| &status.message);
    // The SDK drops the reason if there are other details, so the message counts too.
    let said = format!("{code} {message}").to_lowercase().replace(['_', ' '], "");
    let limited = said.contains("ratelimitexceeded") || said.contains("quotaexceeded");
    let kind = if limited { ErrorKind::Throttled } else { kind_of_status(status) };
    let asked =
        error.http_headers().and_then(|h| h.get("retry-after")?.to_str().ok()?.parse().ok());
    refusal(kind, call, &code).with_detail(message).with_retry_after(
        asked.map(Duration::from_secs).or((kind == ErrorKind::Throttled).then_some(QUOTA_WINDOW)),
    )
}
