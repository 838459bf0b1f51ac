use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use orlop_api::operator::{CertificateStatus as Status, DiscoveryServiceCertificate as Object};
use orlop_reconcile::Decision;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::observe::Observed;
use super::plan::{SecretStep, plan};
use super::secret::pair;
use super::x509::Certificate;
use crate::report::Findings;

const START: i64 = 1_800_000_000;

/// A certificate object with its Secret.
#[derive(Clone)]
struct Held {
    object: Object,
    secret: Option<Secret>,
}

impl Held {
    fn new(name: &str, valid_for: i64, changes: Value) -> Self {
        let signer = json!({ "caSigned": (name != "ca").then(|| json!({ "caSecretRef": { "name": "ca" } })) });
        let mut spec = json!({ "commonName": name, "validFor": valid_for, "isCA": name == "ca", "signer": signer, "secretRef": { "name": name } });
        spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let object =
            json!({ "metadata": { "name": name, "namespace": "own", "uid": name }, "spec": spec });
        Self { object: serde_json::from_value(object).unwrap(), secret: None }
    }

    fn plan(&self, issuer: Option<&Self>, second: i64) -> (Decision<SecretStep>, Findings<Status>) {
        let seen = Observed {
            own: self.secret.clone(),
            issuer: issuer.and_then(|issuer| issuer.secret.clone()),
            ..Observed::default()
        };
        plan(&self.object, &seen, Timestamp::from_second(START + second).unwrap())
    }

    /// Runs a pass, and says why it issued, if it did.
    fn pass(&mut self, issuer: Option<&Self>, second: i64) -> Option<String> {
        let step = self.plan(issuer, second).0.steps.pop()?;
        let data = self
            .secret
            .get_or_insert(Secret { metadata: step.metadata, ..Secret::default() })
            .data
            .get_or_insert_default();
        data.extend(step.trust.map(|trust| ("ca.crt".into(), ByteString(trust))));
        let issued = step.request?.issue(START + second).unwrap();
        data.extend([
            ("tls.crt".into(), ByteString(issued.certificate)),
            ("tls.key".into(), ByteString(issued.key)),
        ]);
        Some(step.change.reason)
    }

    fn certificate(&self) -> Certificate {
        Certificate::from_pem(&pair(self.secret.as_ref().unwrap()).certificate).unwrap()
    }
}

fn issued(name: &str, valid_for: i64, issuer: Option<&Held>) -> Held {
    let mut held = Held::new(name, valid_for, json!({}));
    held.pass(issuer, 0);
    held
}

#[test]
fn it_is_backdated_and_renewed_with_a_fifth_left() {
    let ca = issued("ca", 1_000_000, None);
    let mut leaf = issued("leaf", 1000, Some(&ca));
    assert_eq!(
        (leaf.certificate().not_before - START, leaf.certificate().not_after - START),
        (-60, 940)
    );
    assert_eq!(leaf.plan(Some(&ca), 0).1.again.map(|wait| wait.as_secs()), Some(740));
    assert_eq!(leaf.pass(Some(&ca), 739), None);
    assert_eq!(leaf.pass(Some(&ca), 740).as_deref(), Some("a fifth of its lifetime is left"));
}

#[test]
fn each_change_of_spec_or_signer_reissues_once() {
    let ca = issued("ca", 1_000_000, None);
    for (changes, reason) in [
        (json!({ "commonName": "new", "hosts": ["leaf"] }), "spec.commonName differs"),
        (json!({ "hosts": ["leaf", "0:0::1", "*.example"] }), "spec.hosts differs"),
        (json!({ "server": true }), "spec.server differs"),
        (json!({ "isCA": true }), "spec.isCA differs"),
        (json!({ "validFor": 1100 }), "spec.validFor differs"),
        (json!({ "signer": {} }), "another signer signed it"),
    ] {
        let mut leaf = Held {
            secret: issued("leaf", 1000, Some(&ca)).secret,
            ..Held::new("leaf", 1000, changes)
        };
        assert_eq!(leaf.pass(Some(&ca), 1).as_deref(), Some(reason));
        assert!(leaf.plan(Some(&ca), 1).0.steps.is_empty(), "{reason}");
    }
}

#[test]
fn nothing_is_reissued_with_renewal_off_or_a_bad_issuer() {
    let ca = issued("ca", 1000, None);
    let mut once = Held::new("leaf", 100, json!({ "certificateRenewal": { "enabled": false } }));
    assert!(once.pass(Some(&ca), 0).is_some());
    assert_eq!(once.plan(Some(&ca), 80).1.again.map(|wait| wait.as_secs()), Some(11));
    let leaf = issued("leaf", 5000, Some(&ca));
    for ((decision, findings), reason) in [
        (once.plan(Some(&ca), 91), "NotRenewed"),
        (leaf.plan(Some(&ca), 939), "Valid"),
        (leaf.plan(Some(&ca), 941), "IssuerUnusable"),
        (leaf.plan(Some(&once), 1), "IssuerUnusable"),
        (leaf.plan(None, 1), "IssuerNotFound"),
    ] {
        assert_eq!((decision.steps.len(), findings.verdict.reason), (0, reason));
        assert_eq!(findings.status.unwrap().ready, Some(reason == "Valid"));
    }
}

#[test]
fn an_issuer_in_another_namespace_is_refused() {
    for (namespace, problems) in [("", 0), ("own", 0), ("other", 1)] {
        let signer = json!({ "signer": { "caSigned": { "caSecretRef": { "name": "ca", "namespace": namespace } } } });
        assert_eq!(super::problems(&Held::new("leaf", 100, signer).object).len(), problems);
    }
}

#[test]
fn an_unmarked_orphan_is_adopted_only_for_its_subject_and_a_marked_one_only_by_name() {
    let mut secret = issued("ca", 1000, None).secret.unwrap();
    assert_eq!(secret.metadata.owner_references, None);
    let owned = |name| json!({ "ownerReferences": [{ "apiVersion": "operator.marin3r.3scale.net/v1alpha1", "kind": "DiscoveryServiceCertificate", "name": name, "uid": "old", "controller": true }] });
    let marked = |name| json!({ "annotations": { "orlop.dev/certificate": name } });
    for (metadata, common_name, adopted) in [
        (json!({}), "ca", true),
        (json!({}), "other", false),
        (owned("ca"), "ca", true),
        (owned("other"), "ca", false),
        (marked("other"), "ca", false),
    ] {
        secret.metadata = serde_json::from_value(metadata.clone()).unwrap();
        let mut held = Held::new("ca", 1000, json!({ "commonName": common_name }));
        held.secret = Some(secret.clone());
        let (decision, findings) = held.plan(None, 1);
        assert_eq!(findings.verdict.reason, if adopted { "Valid" } else { "NameConflict" });
        assert!(!findings.verdict.message.contains("elete"));
        assert_eq!(decision.steps.len(), usize::from(adopted), "{metadata}");
        for step in decision.steps {
            assert!(step.request.is_none());
            assert_eq!(json!(step.metadata), marked("ca"));
        }
    }
}

#[test]
fn a_missing_ca_is_made_unless_its_certificate_comes_from_a_backup() {
    let record = |value| json!({ "orlop.dev/ca": value });
    let velero = json!({ "velero.io/restore-name": "r" });
    let child = json!({ "app.kubernetes.io/component": "discovery-service", "app.kubernetes.io/instance": "ds" });
    for (labels, annotations, made) in [
        (json!({}), json!({}), true),
        (json!({}), record("old"), false),
        (velero.clone(), json!({}), false),
        (child, json!({}), false),
        (velero.clone(), record("new"), true),
        // That is its own UID.
        (velero, record("ca"), true),
    ] {
        let mut held = Held::new("ca", 1000, json!({}));
        held.object.metadata.labels = serde_json::from_value(labels).unwrap();
        held.object.metadata.annotations = serde_json::from_value(annotations).unwrap();
        let (decision, findings) = held.plan(None, 0);
        let expected = if made { (1, "Issuing") } else { (0, "AwaitingRestore") };
        assert_eq!((decision.steps.len(), findings.verdict.reason), expected);
    }
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]
    #[test]
    fn whatever_the_lifetimes_a_leaf_always_verifies_and_a_second_pass_is_empty(of_ca in 5..60i64, of_leaf in 5..90i64) {
        let mut ca = issued("ca", of_ca, None);
        let mut leaf = issued("leaf", of_leaf, Some(&ca));
        for second in 1..120 {
            ca.pass(None, second);
            let (old, authority) = (leaf.certificate(), ca.certificate());
            prop_assert!(old.is_signed_by(&authority) && old.not_after >= START + second);
            leaf.pass(Some(&ca), second);
            prop_assert!(leaf.certificate().not_after <= authority.not_after);
            prop_assert!(ca.plan(None, second).0.steps.is_empty() && leaf.plan(Some(&ca), second).0.steps.is_empty());
        }
    }
}
