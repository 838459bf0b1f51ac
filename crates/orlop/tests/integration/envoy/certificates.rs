//! DiscoveryServiceCertificate, with OpenSSL as the judge.

use std::fs::read_to_string;
use std::time::{Duration, SystemTime};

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

/// Signs a certificate again with earlier dates, so that its renewal is due in a few seconds.
/// It then has a fifth of its lifetime left, which outlasts the test. Returns the new `tls.crt`.
async fn age(lab: &Lab, name: &str, valid_for: u32) -> Result<String> {
    let lifetime = Duration::from_secs(valid_for.into());
    let end = SystemTime::now() + lifetime / 5 + Duration::from_secs(3);
    let [start, end] = [end - lifetime, end].map(|time| {
        humantime::format_rfc3339_seconds(time).to_string().replace(['-', ':', 'T'], "")
    });
    let (own, ca) = (lab.mount(name).await?, lab.mount("ca").await?);
    let signer = match name {
        "ca" => format!("-key {}/tls.key", ca.display()),
        _ => format!("-CA {0}/tls.crt -CAkey {0}/tls.key", ca.display()),
    };
    let dates = format!("-not_before {start} -not_after {end}");
    let aged = openssl(&format!("x509 -in {}/tls.crt {signer} {dates}", own.display())).await?;
    lab.cluster.patch(&path("Secret", name), json!({ "stringData": { "tls.crt": aged } })).await?;
    Ok(aged)
}

#[tokio::test]
async fn leaves_and_their_authority_renew_and_verify_at_every_moment() -> Result<()> {
    const OF_CA: u32 = 1_000_000;
    const OF_LEAF: u32 = 100_000;
    let lab = Lab::start().await?;
    let running = lab.orlop.run().await?;
    lab.add(CERTIFICATE, "ca", spec("ca", OF_CA, None)).await?;
    lab.add(CERTIFICATE, "leaf", spec("leaf", OF_LEAF, Some("ca"))).await?;
    let read =
        async |name, file| Result::<_>::Ok(read_to_string(lab.mount(name).await?.join(file))?);
    let key = read("ca", "tls.key").await?;
    let mut failures = Vec::new();
    for (name, valid_for) in [("leaf", OF_LEAF), ("ca", OF_CA), ("leaf", OF_LEAF)] {
        let aged = age(&lab, name, valid_for).await?;
        let renewed = async || {
            let is_new = read(name, "tls.crt").await? != aged;
            let (ca, leaf) = (lab.mount("ca").await?, lab.mount("leaf").await?);
            let trusted = [ca.join("tls.crt"), leaf.join("ca.crt")];
            for trusted in &trusted {
                let verify =
                    format!("verify -CAfile {} {}/tls.crt", trusted.display(), leaf.display());
                failures.extend(openssl(&verify).await.err().map(|error| error.to_string()));
            }
            Ok(is_new && read_to_string(&trusted[0])? == read_to_string(&trusted[1])?)
        };
        eventually_eq(&format!("{name} is renewed"), true, renewed).await?;
    }
    assert_eq!((failures, read("ca", "tls.key").await?), (vec![], key));
    // Any other reason would mean that an aged certificate was taken for a broken one.
    let is_renewal = |line: &&str| {
        line.contains(r#""applied""#) && line.contains("a fifth of its lifetime is left")
    };
    let renewals = async || Ok(running.log().lines().filter(is_renewal).count());
    eventually_eq("each was renewed for its age", 3, renewals).await?;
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
    assert!(!read_to_string(leaf.join("ca.crt"))?.contains("PRIVATE KEY"));
    Ok(())
}

#[tokio::test]
async fn an_issuers_key_is_found_among_other_blocks_and_its_faults_are_told_apart() -> Result<()> {
    let lab = Lab::start().await?;
    let _running = lab.orlop.run().await?;
    // This writes `EC PARAMETERS` before the key.
    let new_key = async || openssl("ecparam -name prime256v1 -genkey").await;
    let (key, file) = (new_key().await?, lab.cluster.scratch("ca.key"));
    std::fs::write(&file, &key)?;
    let request = "req -config /dev/null -x509 -subj /CN=corp -addext basicConstraints=CA:TRUE";
    let certificate = openssl(&format!("{request} -key {}", file.display())).await?;
    let secret = json!({ "metadata": { "name": "ca" }, "stringData": { "tls.crt": certificate } });
    lab.cluster.create(&collection("Secret"), secret).await?;
    lab.add(CERTIFICATE, "leaf", spec("leaf", 3600, Some("ca"))).await?;
    for (key, words) in [
        (format!("{certificate}{key}"), "is valid"),
        (new_key().await?, "is not the key of"),
        (key, "is valid"),
        ("garbage".into(), "cannot be read"),
    ] {
        lab.cluster
            .patch(&path("Secret", "ca"), json!({ "stringData": { "tls.key": key } }))
            .await?;
        let said =
            async || Ok(lab.get(CERTIFICATE, "leaf").await?["status"].to_string().contains(words));
        eventually_eq(&format!("its status says {words:?}"), true, said).await?;
    }
    Ok(())
}
