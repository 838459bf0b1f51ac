//! DiscoveryServiceCertificate, with OpenSSL as the judge.

use std::collections::BTreeSet;
use std::time::SystemTime;

use orlop_testkit::manifests::{collection, path};
use orlop_testkit::{Result, eventually_eq, openssl};
use serde_json::{Value, json};

use super::lab::{CERTIFICATE, Lab};

fn spec(name: &str, valid_for: u32, issuer: Option<&str>) -> Value {
    let signer = issuer.map_or(
        json!({ "selfSigned": {} }),
        |ca| json!({ "caSigned": { "caSecretRef": { "name": ca } } }),
    );
    json!({ "commonName": name, "validFor": valid_for, "isCA": issuer.is_none(), "signer": signer, "secretRef": { "name": name } })
}

#[tokio::test]
async fn leaves_and_their_authority_renew_and_verify_at_every_moment() -> Result<()> {
    let lab = Lab::start().await?;
    let running = lab.orlop.run().await?;
    running.ready().await?;
    lab.add(CERTIFICATE, "ca", spec("ca", 40, None)).await?;
    lab.add(CERTIFICATE, "leaf", spec("leaf", 30, Some("ca"))).await?;
    lab.get("Secret", "leaf").await?;
    let (mut authorities, mut leaves, mut keys) =
        (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    let mut failures = Vec::new();
    let renewed = async || {
        let (ca, leaf) = (lab.mount("ca").await?, lab.mount("leaf").await?);
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
        for trusted in [ca.join("tls.crt"), leaf.join("ca.crt")] {
            let verify = format!(
                "verify -attime {now} -CAfile {} {}/tls.crt",
                trusted.display(),
                leaf.display()
            );
            failures.extend(openssl(&verify).await.err().map(|error| error.to_string()));
        }
        authorities.insert(std::fs::read(ca.join("tls.crt"))?);
        keys.insert(std::fs::read(ca.join("tls.key"))?);
        leaves.insert(std::fs::read(leaf.join("tls.crt"))?);
        Ok(authorities.len() >= 2 && leaves.len() >= 4)
    };
    eventually_eq("both are renewed", true, renewed).await?;
    assert_eq!((failures, keys.len()), (vec![], 1));
    assert!(!running.log().contains("PRIVATE KEY"));
    Ok(())
}

#[tokio::test]
async fn what_is_ours_is_mended_and_what_is_not_is_left_alone() -> Result<()> {
    let lab = Lab::start().await?;
    let cluster = &lab.cluster;
    let running = lab.orlop.run().await?;
    let describe = async || {
        openssl(&format!("x509 -text -noout -in {}/tls.crt", lab.mount("leaf").await?.display()))
            .await
    };
    lab.add(CERTIFICATE, "leaf", spec("leaf", 3600, Some("ca"))).await?;
    let missing =
        lab.expect_condition(CERTIFICATE, "leaf", "Ready", "False/IssuerNotFound").await?;
    assert!(missing.contains("Secret ca"), "{missing}");
    lab.add(CERTIFICATE, "ca", spec("ca", 7200, None)).await?;
    let stored = lab.expect(CERTIFICATE, "leaf", "/status/ready", json!(true)).await?;
    assert_eq!(stored["spec"]["hosts"], json!(["leaf"]));
    let client = describe().await?;
    assert!(client.contains("P-256") && !client.contains("Extended Key Usage"), "{client}");

    lab.edit(CERTIFICATE, "leaf", json!({ "server": true, "hosts": ["a.example", "10.0.0.1"] }))
        .await?;
    let is_server = async || {
        let text = describe().await?;
        Ok(["2048 bit", "Server Authentication", "DNS:a.example", "IP Address:10.0.0.1"]
            .map(|part| text.contains(part)))
    };
    eventually_eq("it is reissued as the spec asks", [true; 4], is_server).await?;
    for key in ["tls.crt", "tls.key"] {
        let corrupt = cluster
            .patch(&path("Secret", "leaf"), json!({ "stringData": { key: "garbage" } }))
            .await?;
        let mended =
            async || Ok(lab.get("Secret", "leaf").await?["data"][key] != corrupt["data"][key]);
        eventually_eq("it is mended", true, mended).await?;
        assert_eq!(is_server().await?, [true; 4]);
    }

    let stranger =
        cluster.create(&collection("Secret"), json!({ "metadata": { "name": "theirs" } })).await?;
    lab.add(CERTIFICATE, "theirs", spec("theirs", 3600, None)).await?;
    lab.expect_condition(CERTIFICATE, "theirs", "Stalled", "True/NameConflict").await?;
    lab.add(CERTIFICATE, "ageless", spec("ageless", 0, None)).await?;
    assert!(
        lab.expect_condition(CERTIFICATE, "ageless", "Stalled", "True/InvalidSpec")
            .await?
            .contains("spec.validFor")
    );
    lab.expect_quiet(running, 4).await?;
    assert_eq!(lab.get("Secret", "theirs").await?, stranger);
    Ok(())
}

#[tokio::test]
async fn a_corporate_authority_signs_and_its_key_goes_nowhere() -> Result<()> {
    let lab = Lab::start().await?;
    let _running = lab.orlop.run().await?;
    let request = "req -config /dev/null -x509 -newkey rsa:2048 -nodes -keyout - \
                   -subj /DC=com/DC=example/CN=corp -addext basicConstraints=critical,CA:TRUE";
    let combined = openssl(request).await?;
    let data = json!({ "tls.crt": combined, "tls.key": combined });
    lab.cluster
        .create(&collection("Secret"), json!({ "metadata": { "name": "ca" }, "stringData": data }))
        .await?;
    lab.add(CERTIFICATE, "leaf", spec("leaf", 3600, Some("ca"))).await?;
    lab.expect(CERTIFICATE, "leaf", "/status/ready", json!(true)).await?;
    let leaf = lab.mount("leaf").await?;
    openssl(&format!("verify -CAfile {0}/ca.crt {0}/tls.crt", leaf.display())).await?;
    assert!(!std::fs::read_to_string(leaf.join("ca.crt"))?.contains("PRIVATE KEY"));
    Ok(())
}
