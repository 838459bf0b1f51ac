//! A build holds only what its features ask for.

use std::process::Command;

use orlop_testkit::Result;
use orlop_testkit::generated::CONTROLLERS;

/// Each cloud, and how the names of its crates begin.
const CLOUDS: [(&str, &[&str]); 3] = [
    ("aws", &["aws-sdk-", "aws-config", "aws-smithy-"]),
    ("azure", &["azure_"]),
    ("gcp", &["google-cloud-"]),
];

#[test]
fn a_build_has_no_other_clouds_sdk_no_other_controller_and_one_tls_provider() -> Result<()> {
    let with_cloud = CLOUDS.map(|(cloud, _)| format!("scaling-group,{cloud}"));
    for features in CONTROLLERS.into_iter().chain(with_cloud.iter().map(String::as_str)) {
        let tree = Command::new(env!("CARGO"))
            .args(["tree", "--frozen", "--package=orlop", "--edges=normal", "--prefix=none"])
            .args(["--no-default-features", "--features", features])
            .output()?;
        assert!(tree.status.success(), "{}", String::from_utf8_lossy(&tree.stderr));
        let tree = String::from_utf8(tree.stdout)?;
        let has = |prefix: &&str| tree.lines().any(|line| line.starts_with(prefix));
        for (cloud, crates) in CLOUDS {
            assert_eq!(crates.iter().any(has), features.contains(cloud), "{cloud} in {features}");
        }
        for name in CONTROLLERS {
            let is_linked = has(&format!("orlop-{name} ").as_str());
            assert_eq!(is_linked, features.contains(name), "{name} in {features}");
        }
        assert_eq!(has(&"orlop-xds "), features == "envoy", "xds in {features}");
        assert!(!["ring ", "openssl "].iter().any(has), "{features}");
    }
    Ok(())
}
