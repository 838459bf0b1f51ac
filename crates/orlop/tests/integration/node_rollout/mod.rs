//! `node-rollout` on our fakes of the three clouds and on moto, with stand-ins for the kubelets.

mod aws;
mod endings;
mod gates;
pub(crate) mod lab;
pub(crate) mod mishaps;
mod other_clouds;
mod rollouts;

/// Runs each test on each cloud.
macro_rules! on_every_cloud {
    ($($test:ident)*) => {
        $crate::node_rollout::on_every_cloud!(aws, AutoScaling: $($test)*);
        $crate::node_rollout::on_every_cloud!(azure, Azure: $($test)*);
        $crate::node_rollout::on_every_cloud!(gcp, Gcp: $($test)*);
    };
    ($module:ident, $cloud:ident: $($test:ident)*) => {
        mod $module {$(
            #[tokio::test]
            async fn $test() -> orlop_testkit::Result<()> {
                let lab = super::Lab::start(orlop_testkit::clouds::$cloud::start()).await?;
                Box::pin(super::$test(&lab)).await?;
                lab.expect_no_harm()
            }
        )*}
    };
}
use on_every_cloud;
