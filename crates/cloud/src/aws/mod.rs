//! AWS, on its own SDK.

/// A client of the crate `$sdk` that takes only whole replies.
macro_rules! client {
    ($sdk:ident, $config:expr) => {{
        let config = $sdk::config::Builder::from($config);
        $sdk::Client::from_conf(config.interceptor($crate::aws::whole_reply::WholeReply).build())
    }};
}

mod auto_scaling;
mod error;
mod launch_template;
mod network;
mod scope;
mod whole_reply;

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region};

pub use auto_scaling::AutoScalingGroups;
pub use aws_config::SdkConfig;
pub use network::{SdkNetwork, SdkRegions};

use crate::requests::ATTEMPT_TIMEOUT;
use crate::{Error, ErrorKind};

/// The SDK's settings from the environment and the AWS profile, with its default credential chain.
///
/// The region must be given. It is not asked of instance metadata, which pods often cannot reach.
pub async fn config_from_env() -> Result<SdkConfig, Error> {
    let regions = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
        .or_else(ProfileFileRegionProvider::new());
    let region = regions.region().await.filter(|region| !region.as_ref().trim().is_empty());
    let region = region.ok_or_else(|| {
        Error::new(ErrorKind::Invalid, "no AWS region is set; set AWS_REGION, such as eu-west-1")
    })?;
    Ok(config_in(region).await)
}

async fn config_in(region: Region) -> SdkConfig {
    let timeouts = TimeoutConfig::builder().operation_attempt_timeout(ATTEMPT_TIMEOUT).build();
    let loader = aws_config::defaults(BehaviorVersion::latest());
    Box::pin(loader.region(region).timeout_config(timeouts).load()).await
}
