use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use orlop_api::update::{AutoscalingStrategy, ScalingGroup};
use orlop_cloud::Conventions;
use orlop_reconcile::{ADOPT, Conditions, Decoded, Truth};
use serde_json::{Value, json};

use super::observe::Observed;
use super::plan::{StrategyPlan, TAKEN, plan, seed};
use crate::Settings;
use crate::fixtures::object;
use crate::listed::Awaited;

fn strategy() -> AutoscalingStrategy {
    seed(&Settings::new("uid"), &Conventions::new("aws"))
}

fn taken() -> AutoscalingStrategy {
    plan_for(&strategy(), &[], Some(&deployment(0, &[]))).wanted
}

fn deployment(replicas: i32, command: &[&str]) -> Deployment {
    let pod = json!({ "spec": { "containers": [{ "name": "main", "command": command }] } });
    object("autoscaler", json!({ "replicas": replicas, "selector": {}, "template": pod }))
}

fn group(name: &str, changes: Value) -> Decoded<ScalingGroup> {
    let mut spec = json!({ "autoscaling": true, "role": "Worker", "autoscalerGroupName": name, "min": 1, "max": 10 });
    spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    object(name, spec)
}

fn plan_for(
    strategy: &AutoscalingStrategy,
    groups: &[Decoded<ScalingGroup>],
    deployment: Option<&Deployment>,
) -> StrategyPlan {
    let strategies = vec![Decoded(Ok(strategy.clone()))];
    plan(
        strategy,
        &Observed {
            strategies,
            groups: groups.into(),
            deployment: deployment.cloned(),
            ..Observed::default()
        },
    )
}

fn command(plan: &StrategyPlan) -> Vec<&str> {
    plan.configure.iter().flat_map(|step| &step.command).flatten().map(String::as_str).collect()
}

fn nodes(plan: &StrategyPlan) -> Vec<&str> {
    command(plan).into_iter().filter_map(|argument| argument.strip_prefix("--nodes=")).collect()
}

fn refusal(plan: &StrategyPlan) -> String {
    assert_eq!(plan.configure, None);
    plan.blocked.iter().map(|verdict| format!("{}: {}", verdict.reason, verdict.message)).collect()
}

#[test]
fn the_command_is_sorted_bytewise_and_a_second_plan_is_empty() {
    let groups = [group("v", json!({ "min": 2 })), group("w", json!({ "min": 10 }))];
    let first = plan_for(&strategy(), &groups, Some(&deployment(0, &[])));
    let expected = [
        "./cluster-autoscaler",
        "--cloud-provider=aws",
        "--logtostderr=true",
        "--namespace=kube-system",
        "--nodes=10:10:w",
        "--nodes=2:10:v",
        "--stderrthreshold=info",
        "--v=2",
    ];
    assert_eq!(command(&first), expected);
    let second = plan_for(&first.wanted, &groups, Some(&deployment(1, &expected)));
    assert_eq!((second.wanted, second.configure), (first.wanted, None));
}

#[test]
fn a_group_that_would_spoil_the_command_is_left_out_with_its_field_named() {
    let mut gone = group("gone", json!({}));
    let status = gone.0.as_mut().unwrap().status.insert(Default::default());
    let mut conditions = Conditions::new(&mut status.conditions, None, Default::default());
    conditions.set("CloudGroupPresent", Truth::False, "NotFound", "");
    for (bad, field) in [
        (group("x", json!({ "role": "ControlPlane" })), "spec.role"),
        (group("x", json!({ "role": null })), "spec.role"),
        (group("x", json!({ "autoscalerGroupName": " " })), "spec.autoscalerGroupName"),
        (
            group("x", json!({ "autoscalerGroupName": "good", "max": 99 })),
            "spec.autoscalerGroupName",
        ),
        (group("x", json!({ "min": -1 })), "spec.min"),
        (group("x", json!({ "max": 0 })), "spec.max"),
        (gone, "spec.groupId"),
    ] {
        let groups = [bad, group("good", json!({})), group("off", json!({ "autoscaling": false }))];
        let plan = plan_for(&strategy(), &groups, Some(&deployment(0, &[])));
        assert_eq!(nodes(&plan), ["1:10:good"], "{field}");
        assert!(matches!(&plan.warnings[..], [only] if only.note.contains(field)), "{plan:?}");
    }
}

#[test]
fn an_undecodable_group_keeps_the_flag_that_it_has() {
    let groups = [group("bad", json!({ "min": "many" })), group("good", json!({}))];
    let current = deployment(1, &["--nodes=3:4:bad", "--nodes=1:1:other"]);
    assert_eq!(nodes(&plan_for(&taken(), &groups, Some(&current))), ["1:10:good", "3:4:bad"]);
}

#[test]
fn refused_limits_and_the_edits_of_a_paused_group_leave_the_flag_as_it_is_and_are_told() {
    let paused = |changes| {
        let mut group = group("w", changes);
        group.annotations_mut().insert(orlop_reconcile::PAUSED.into(), "true".into());
        group
    };
    let current = deployment(1, &["--nodes=3:30:w"]);
    for (group, reasons) in [
        (group("w", json!({ "min": 15 })), &["NotAutoscaled"][..]),
        (paused(json!({ "max": 5 })), &["Paused"]),
        (paused(json!({ "autoscaling": false })), &["Paused"]),
        (paused(json!({ "min": 3, "max": 30 })), &[]),
    ] {
        let plan = plan_for(&taken(), &[group], Some(&current));
        assert_eq!(nodes(&plan), ["3:30:w"]);
        assert_eq!(Vec::from_iter(plan.warnings.iter().map(|warning| warning.reason)), reasons);
    }
    assert_eq!(
        nodes(&plan_for(&taken(), &[paused(json!({}))], Some(&deployment(1, &[])))),
        [""; 0]
    );
}

#[test]
fn a_flag_stays_while_its_groups_object_may_be_yet_to_come() {
    let deployment = Some(deployment(1, &["--nodes=3:50:w"]));
    let these = |name: &str| Awaited::These([name.into()].into());
    for (awaited, kept, guard) in [
        (Awaited::Any, 1, "AwaitingGroups"),
        (these("w"), 1, "AwaitingGroups"),
        (these("x"), 0, "FlagsWouldBeLost"),
    ] {
        let seen = Observed { awaited, deployment: deployment.clone(), ..Observed::default() };
        assert_eq!(nodes(&plan(&taken(), &seen)).len(), kept);
        let guarded = plan(&strategy(), &seen);
        assert!(refusal(&guarded).starts_with(guard) && guarded.preview.is_some());
    }
}

#[test]
fn a_take_over_changes_no_limits_even_for_an_object_that_was_there_before() {
    let theirs = deployment(1, &["--nodes=3:30:w"]);
    let refused = refusal(&plan_for(&strategy(), &[group("w", json!({}))], Some(&theirs)));
    assert!(refused.starts_with("FlagsWouldBeLost") && refused.ends_with("--nodes=3:30:w"));
    let same = [group("w", json!({ "min": 3, "max": 30 }))];
    assert_eq!(nodes(&plan_for(&strategy(), &same, Some(&theirs))), ["3:30:w"]);
}

#[test]
fn a_groups_name_is_not_expanded_by_the_kubelet() {
    let groups = [group("d$$d", json!({})), group("p$(HOME)", json!({}))];
    let first = plan_for(&strategy(), &groups, Some(&deployment(0, &[])));
    assert_eq!(nodes(&first), ["1:10:d$$$d", "1:10:p$$(HOME)"]);
    let again = plan_for(&strategy(), &groups, Some(&deployment(1, &command(&first))));
    assert_eq!((again.configure, again.blocked), (None, None));
}

#[test]
fn the_start_up_strategy_has_the_autoscalers_own_namespace() {
    let mut settings = Settings::new("uid");
    settings.autoscaler_deployment.namespace = "scaling".into();
    assert_eq!(
        seed(&settings, &Conventions::new("aws")).spec.autoscaler_extra_args["namespace"],
        "scaling"
    );
}

#[test]
fn someone_elses_flags_are_kept_until_they_are_copied_or_given_up() {
    let theirs =
        deployment(2, &["./cluster-autoscaler", "--v=4", "-token", "hunter2", "--nodes=0:1:a"]);
    let refused = plan_for(&strategy(), &[], Some(&theirs));
    assert!(
        refusal(&refused).ends_with(": --nodes=0:1:a, --token, --v (its value)"),
        "{refused:?}"
    );
    let preview = &refused.preview.as_ref().unwrap().note;
    assert!(
        preview.contains("- command: --nodes=0:1:a")
            && preview.contains("replicas: 2 -> 1")
            && !preview.contains("hunter2")
    );
    assert_eq!(refused.wanted.annotations().get(TAKEN), None);
    assert_eq!(refused.wanted.status.unwrap().replicas, Some(2));

    let mut copied = strategy();
    let copies = [("token", "hunter2"), ("v", "4"), ("nodes", "0:1:a"), ("gpu-total", "b")];
    copied
        .spec
        .autoscaler_extra_args
        .extend(copies.map(|(name, value)| (name.into(), value.into())));
    let repeated = deployment(1, &["--gpu-total=a", "--gpu-total=b", "--logtostderr"]);
    let refused = refusal(&plan_for(&copied, &[], Some(&repeated)));
    assert!(
        refused.ends_with(": --gpu-total (it is repeated, so move it to the container's args)"),
        "{refused}"
    );
    let mut adopted = theirs.clone();
    adopted.annotations_mut().insert(ADOPT.into(), "true".into());
    for (strategy, deployment) in [(copied, &theirs), (strategy(), &adopted)] {
        let change = plan_for(&strategy, &[], Some(deployment)).configure.unwrap().change;
        assert!(!change.to_string().contains("hunter2"), "{change}");
    }
}

#[test]
fn a_stray_flag_is_drift_once_that_very_deployment_is_taken() {
    let taken = taken();
    let mut drifted = deployment(1, &["--stray"]);
    assert!(plan_for(&taken, &[], Some(&drifted)).configure.is_some());
    drifted.metadata.uid = Some("reinstalled".into());
    assert!(refusal(&plan_for(&taken, &[], Some(&drifted))).starts_with("FlagsWouldBeLost"));
}

#[test]
fn the_oldest_strategy_wins_and_then_the_lowest_name() {
    let aged = |name: &str, second| {
        let mut strategy = strategy();
        strategy.metadata.name = Some(name.into());
        strategy.metadata.creation_timestamp =
            Some(Time(jiff::Timestamp::from_second(second).unwrap()));
        strategy
    };
    let all = [aged("a", 2), aged("c", 1), aged("b", 1), strategy()];
    let mut terminating = aged("oldest", 0);
    terminating.metadata.deletion_timestamp = terminating.metadata.creation_timestamp.clone();
    let strategies = all.iter().chain([&terminating]).map(|s| Decoded(Ok(s.clone()))).collect();
    let seen = Observed { strategies, deployment: Some(deployment(0, &[])), ..Observed::default() };
    assert_eq!(
        all.each_ref().map(|s| plan(s, &seen).configure.is_some()),
        [false, false, true, false]
    );
    assert!(refusal(&plan(&all[0], &seen)).contains("strategy b controls"));
}

#[test]
fn a_disabled_strategy_sets_the_command_too_and_reports_zero() {
    let mut disabled = strategy();
    disabled.spec.enabled = false;
    let plan = plan_for(&disabled, &[], Some(&deployment(1, &[])));
    assert_eq!((command(&plan).len(), plan.configure.as_ref().unwrap().replicas), (6, 0));
    assert_eq!(json!(plan.wanted.status), json!({ "enabled": false, "replicas": 0 }));
}

#[test]
fn with_no_container_only_the_replicas_are_set() {
    let empty: Deployment = object("a", json!({ "selector": {}, "template": {} }));
    let step = plan_for(&strategy(), &[], Some(&empty)).configure.unwrap();
    assert_eq!((step.command, step.replicas), (None, 1));
}

#[test]
fn nothing_is_written_for_a_bad_strategy_or_a_missing_deployment() {
    let missing = plan_for(&strategy(), &[], None);
    assert!(refusal(&missing).starts_with("DeploymentNotFound"));
    assert_eq!(missing.wanted, strategy());

    let (mut named, mut dashed) = (strategy(), strategy());
    named.spec.deployment_name = "a/../b".into();
    dashed.spec.autoscaler_extra_args.insert("--v".into(), "4".into());
    let refusal = |strategy| refusal(&plan_for(strategy, &[], Some(&deployment(0, &[]))));
    assert!(refusal(&named).contains("spec.deploymentName"));
    assert!(refusal(&dashed).contains("spec.autoscalerExtraArgs"));
}

#[test]
fn a_paused_deployment_blocks_its_strategy_only_while_it_differs() {
    let first = plan_for(&strategy(), &[], Some(&deployment(0, &[])));
    for (replicas, expected) in [(1, ""), (0, "DeploymentPaused")] {
        let mut paused = deployment(replicas, &command(&first));
        paused.annotations_mut().insert(orlop_reconcile::PAUSED.into(), "true".into());
        let refusal = refusal(&plan_for(&first.wanted, &[], Some(&paused)));
        assert_eq!(refusal.split(':').next(), Some(expected));
    }
}
