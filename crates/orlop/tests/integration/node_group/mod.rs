//! `node-group` on our fakes of the three clouds, with stand-ins for the kubelets.
//!
//! `cargo xtask demo --once` runs the whole chain on moto, from an AWSCluster to a replaced node.

mod life_cycle;
mod mishaps;
mod refusals;
mod requests;
pub(crate) mod site;

/// Runs each test on each cloud.
macro_rules! on_every_cloud {
    ($($test:ident)*) => {
        $crate::node_group::on_every_cloud!(aws, AutoScaling, AWS: $($test)*);
        $crate::node_group::on_every_cloud!(azure, Azure, AZURE: $($test)*);
        $crate::node_group::on_every_cloud!(gcp, Gcp, GCP: $($test)*);
    };
    ($module:ident, $cloud:ident, $kit:ident: $($test:ident)*) => {
        mod $module {$(
            #[tokio::test]
            async fn $test() -> orlop_testkit::Result<()> {
                let kit = orlop_testkit::node_groups::Kit::$kit;
                let site = super::Site::start(orlop_testkit::clouds::$cloud::start(), kit).await?;
                Box::pin(super::$test(&site)).await?;
                site.lab.expect_no_harm()
            }
        )*}
    };
}
use on_every_cloud;
