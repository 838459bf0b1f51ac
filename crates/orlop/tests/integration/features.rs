//! A build holds only what its features ask for.

use std::process::Command;

use orlop_testkit::Result;

/// Each optional part, and how the names of its crates begin.
const PARTS: [(&str, &[&str]); 8] = [
    ("pxe", &["orlop-pxe"]),
    ("aws-cluster", &["orlop-aws-cluster"]),
    ("envoy", &["orlop-envoy", "orlop-xds"]),
    ("instance-class", &["orlop-instance-class"]),
    ("aws", &["aws-sdk-", "aws-config", "aws-smithy-"]),
    ("azure", &["azure_"]),
    ("gcp", &["google-cloud-"]),
    ("scaling-group", &["orlop-scaling-group"]),
];

#[test]
fn a_build_has_no_other_clouds_sdk_no_other_controller_and_one_tls_provider() -> Result<()> {
    for features in [
        "pxe",
        "aws-cluster",
        "envoy",
        "instance-class",
        "scaling-group",
        "scaling-group,aws",
        "scaling-group,azure",
        "scaling-group,gcp",
    ] {
        let tree = Command::new(env!("CARGO"))
            .args(["tree", "--frozen", "--package=orlop", "--edges=normal", "--prefix=none"])
            .args(["--no-default-features", "--features", features])
            .output()?;
        assert!(tree.status.success(), "{}", String::from_utf8_lossy(&tree.stderr));
        let tree = String::from_utf8(tree.stdout)?;
        let has = |prefix: &&str| tree.lines().any(|line| line.starts_with(prefix));
        for (part, crates) in PARTS {
            assert_eq!(crates.iter().any(has), features.contains(part), "{part} in {features}");
        }
        assert!(!["ring ", "openssl "].iter().any(has), "{features}");
    }
    Ok(())
}
