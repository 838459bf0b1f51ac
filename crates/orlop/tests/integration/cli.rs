//! The command line, with no cluster.

use std::fs;
use std::path::Path;

use orlop_testkit::{Orlop, Result};
use serde_json::json;

use crate::common::{ALL_IN_ONE, SCALING_GROUP};

/// Complete but for the kubeconfig, whose absence stops it before any request.
fn orlop() -> Orlop {
    Orlop::new(SCALING_GROUP)
        .flag("cloud", "aws")
        .flag("cluster-uid", "uid")
        .env("AWS_REGION", "eu-west-1")
        .env("AWS_ENDPOINT_URL", "http://127.0.0.1:0")
}

async fn expect_error(orlop: Orlop, words: &[&str]) -> Result<()> {
    for subcommand in ["run", "plan"] {
        let failed = orlop.output(&[subcommand]).await?;
        assert_eq!(
            (failed.code, &*failed.stdout, failed.stderr.lines().count()),
            (Some(1), "", 1),
            "{failed:?}"
        );
        assert!(words.iter().all(|word| failed.stderr.contains(word)), "{words:?}: {failed:?}");
        assert!(!failed.stderr.contains("hunter2"), "{failed:?}");
    }
    Ok(())
}

#[tokio::test]
async fn each_mistake_gives_one_line_with_the_cause_and_the_fix() -> Result<()> {
    let malformed = Path::new(env!("CARGO_TARGET_TMPDIR")).join("malformed-kubeconfig");
    fs::write(&malformed, "users: [{ token: hunter2 ")?;
    let failing_plugin = malformed.with_file_name("plugin-kubeconfig");
    let exec = json!({ "apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh", "args": ["-c", "echo hunter2; exit 1"] });
    let kubeconfig = json!({
        "current-context": "c",
        "contexts": [{ "name": "c", "context": { "cluster": "c", "user": "c" } }],
        "clusters": [{ "name": "c", "cluster": { "server": "https://127.0.0.1:0" } }],
        "users": [{ "name": "c", "user": { "exec": exec } }],
    });
    fs::write(&failing_plugin, kubeconfig.to_string())?;
    for (orlop, words) in [
        (orlop().flag("kubeconfig", &failing_plugin), ["credential plugin", "kubectl"]),
        (orlop(), ["no kubeconfig", "--kubeconfig"]),
        (orlop().flag("kubeconfig", "/no/file"), ["/no/file", "--kubeconfig"]),
        (orlop().env("KUBECONFIG", "/no/file"), ["/no/file", "KUBECONFIG"]),
        (orlop().flag("kubeconfig", &malformed), ["malformed", "--kubeconfig"]),
        (orlop().without("cluster-uid"), ["no cluster UID", "--cluster-uid"]),
        (orlop().flag("cluster-uid", " "), ["no cluster UID", "constellation-uid"]),
        (orlop().without("AWS_REGION"), ["no AWS region", "AWS_REGION"]),
        (orlop().without("cloud"), ["no cloud", "--cloud"]),
        (orlop().flag("cloud", "azure"), ["no Azure subscription", "--azure-subscription"]),
        (orlop().flag("cloud", "GCP"), ["no GCP project", "--gcp-project"]),
        (
            orlop().flag("cloud", "gcp").flag("cloud-config", "/no/file"),
            ["/no/file", "--cloud-config"],
        ),
        (orlop().flag("cloud-endpoint", "http://127.0.0.1:0"), ["--cloud-endpoint", "not aws"]),
        (orlop().flag("cloud", "awz"), ["awz", "aws"]),
        (orlop().flag("clustr-uid", "x"), ["--clustr-uid", "--cluster-uid"]),
        (orlop().flag("poll-interval", "15"), ["--poll-interval", "15s"]),
        (orlop().env("ORLOP_POLL_INTERVAL", "0s"), ["--poll-interval", "zero"]),
        (
            orlop().flag("autoscaler-deployment", "x"),
            ["--autoscaler-deployment", "<namespace>/<name>"],
        ),
        (orlop().binary(ALL_IN_ONE), ["no controller", "--controllers"]),
        (
            orlop().binary(ALL_IN_ONE).flag("controllers", "scaling"),
            ["\"scaling\"", "scaling-group"],
        ),
    ] {
        expect_error(orlop, &words).await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_environment_stands_in_for_a_flag_and_the_flag_wins() -> Result<()> {
    let from_environment = orlop().env("ORLOP_KUBECONFIG", "/from/environment");
    expect_error(from_environment.clone(), &["/from/environment"]).await?;
    expect_error(from_environment.flag("kubeconfig", "/from/flag"), &["/from/flag"]).await
}

#[tokio::test]
async fn there_is_a_version_and_there_are_completions() -> Result<()> {
    let orlop = Orlop::new(ALL_IN_ONE);
    assert_eq!(
        orlop.output(&["--version"]).await?.success()?,
        concat!("orlop ", env!("CARGO_PKG_VERSION"), "\n")
    );
    for shell in ["bash", "fish", "zsh"] {
        assert!(
            orlop.output(&["completions", shell]).await?.success()?.contains("aws-cluster-mode")
        );
    }
    Ok(())
}
