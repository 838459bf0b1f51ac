//! What every loop promises, checked on each in the same way.
//!
//! To add a loop, implement [`subject::Subject`] for it and add a line to the list below.

mod clauses;
mod rig;
mod subject;
mod subjects;

macro_rules! loops {
    ($($test:ident: $subject:ty,)*) => {
        const LOOPS: &[&str] = &[$(stringify!($test)),*];
        $(
            #[tokio::test]
            async fn $test() -> orlop_testkit::Result<()> {
                clauses::check_all(&<$subject>::set_up().await?).await
            }
        )*
    };
}

loops! {
    scaling_group_mirror: subjects::Mirror,
    autoscaling_strategy: subjects::Strategy,
    instance_class: subjects::InstanceClass,
    envoy_deployment: subjects::Fleet,
    discovery_service: subjects::DiscoveryService,
    certificate: subjects::Certificate,
    xds_revisions: subjects::Revisions,
    aws_cluster: subjects::AwsCluster,
    pxe: subjects::Pxe,
}

#[test]
fn every_controller_is_in_the_list() {
    for controller in orlop_testkit::generated::CONTROLLERS {
        let name = controller.replace('-', "_");
        assert!(LOOPS.iter().any(|test| test.starts_with(&name)), "add `{name}` to the list");
    }
}
