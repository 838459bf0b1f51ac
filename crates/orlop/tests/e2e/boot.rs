//! QEMU boots from the real dnsmasq and our file server, which run as their Deployments say.

use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use orlop_testkit::manifests::path;
use orlop_testkit::pxe::{CONFIG_MAPS, DNSMASQ_OPTIONS, MACHINES, NODES, mac, machine, node};
use orlop_testkit::segment::{self, Firmware, Segment};
use orlop_testkit::{Process, Result, Running, eventually_eq, patience};
use serde_json::{Value, json};
use tokio::net::UdpSocket;
use tokio::time::timeout;

use crate::lab::{BINARY, Lab};

/// Runs a container's command with its mounts, user and capabilities. The kubelet's own test is elsewhere.
const POD: &str = r#"
root="$1"; user="$2"; capabilities="$3"; binary="$4"; shift 4
mkdir -p "$root"; cd "$root"; touch orlop-pxe; mount --bind "$binary" orlop-pxe
bind() { mkdir -p ".$2"; mount --rbind "$1" ".$2"; }
mkdir etc; cp /etc/passwd /etc/group etc/
for folder in /usr /bin /lib /lib64 /dev /proc "$KUBE_FOLDER"; do bind "$folder" "$folder"; done
while [ "$1" != -- ]; do bind "$1" "$2"; shift 2; done; shift
exec chroot . setpriv --no-new-privs --reuid "$user" --inh-caps=-all --bounding-set="-all$capabilities" /orlop-pxe "$@"
"#;

struct Site {
    lab: Lab,
    segment: Segment,
    _controller: Running,
}

impl Site {
    async fn start(mode: &str) -> Result<Self> {
        segment::enter_private_namespaces().await?;
        let (lab, segment) = tokio::try_join!(Lab::enabled(mode), Segment::create())?;
        Ok(Self { _controller: lab.orlop.run().await?, lab, segment })
    }

    async fn register(&self, name: &str, number: u16) -> Result<()> {
        let mut object = machine(name, number);
        object["spec"]["boot"] =
            json!({ "cmdline": format!("console=ttyS0 quiet own={number} name={{name}}") });
        self.lab.cluster.create(MACHINES, object).await.map(drop)
    }

    async fn start_pod(&self, name: &str, ready: &str) -> Result<Process> {
        let cluster = &self.lab.cluster;
        let pod = cluster.get(&path("Deployment", name)).await?["spec"]["template"]["spec"].take();
        let (container, text) =
            (&pod["containers"][0], |value: &Value| value.as_str().unwrap_or_default().to_owned());
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let security = &container["securityContext"];
        let added = items(&security["capabilities"]["add"])
            .iter()
            .map(|name| format!(",+{}", text(name).to_lowercase()))
            .collect();
        let root = PathBuf::from(format!("/run/{name}"));
        let mut arguments = vec![
            root.display().to_string(),
            security["runAsUser"].to_string(),
            added,
            BINARY.into(),
        ];
        for mount in items(&container["volumeMounts"]) {
            let volume = items(&pod["volumes"])
                .into_iter()
                .find(|volume| volume["name"] == mount["name"])
                .context("no such volume")?;
            let source = match volume["persistentVolumeClaim"].is_object() {
                true => self.segment.artifacts().into(),
                false => {
                    self.volume(
                        &root.with_extension("volume"),
                        volume["configMap"]["name"].as_str(),
                    )
                    .await?
                }
            };
            arguments.extend([source.display().to_string(), text(&mount["mountPath"])]);
        }
        arguments
            .extend(["--".into()].into_iter().chain(items(&container["args"]).iter().map(text)));
        let mut command =
            segment::shell(POD, &arguments.iter().map(String::as_str).collect::<Vec<_>>());
        command
            .env("KUBE_FOLDER", cluster.scratch(""))
            .env("KUBECONFIG", cluster.controller_kubeconfig());
        let process = Process::start(&mut command)?;
        process.logged(ready).await?;
        Ok(process)
    }

    async fn volume(&self, folder: &std::path::Path, config_map: Option<&str>) -> Result<PathBuf> {
        fs::create_dir_all(folder)?;
        if let Some(name) = config_map {
            let data = self.lab.cluster.get(&format!("{CONFIG_MAPS}/{name}")).await?["data"].take();
            for (file, content) in data.as_object().into_iter().flatten() {
                fs::write(folder.join(file), content.as_str().unwrap_or_default())?;
            }
        }
        Ok(folder.into())
    }

    async fn start_pods(&self) -> Result<(Process, Process)> {
        self.lab.expect("True/Serving", "True").await?;
        Ok((
            self.start_pod("dnsmasq-controller", "TFTP root").await?,
            self.start_pod("static-file-server", "serving files").await?,
        ))
    }

    async fn expect_boot(&self, name: &str, number: u16, firmware: Firmware) -> Result<()> {
        let said = self.segment.power_on(number, firmware)?.logged("and no more").await?;
        assert!(
            said.contains(&format!(
                "initrd=initrd console=ttyS0 quiet own={number} name={name} and no more"
            )),
            "{said}"
        );
        Ok(())
    }
}

#[tokio::test]
async fn in_dhcp_mode_pending_machines_boot_and_no_others() -> Result<()> {
    let site = Site::start("dhcp").await?;
    let (lab, cluster) = (&site.lab, &site.lab.cluster);
    for (name, number) in [("bios", 1), ("uefi", 2), ("installed", 3), ("missing", 4)] {
        site.register(name, number).await?;
    }
    for name in ["installed", "missing"] {
        cluster.create(NODES, node(name)).await?;
        lab.expect_phase(name, "Installed", "").await?;
    }
    cluster.delete(&format!("{NODES}/missing")).await?;
    lab.expect_phase("missing", "NodeMissing", "").await?;
    lab.expect_served(&[1, 2], &[1, 2]).await?;
    let (dnsmasq, files) = site.start_pods().await?;

    let refused = [3, 4, 5].map(|number| site.segment.power_on(number, Firmware::Bios));
    for (machine, number) in refused.into_iter().zip([3, 4, 5]) {
        machine?.logged("No bootable device").await?;
        dnsmasq.logged(&format!("{} ignored", mac(number))).await?;
    }
    assert!(!dnsmasq.log().contains("DHCPOFFER") && !files.log().contains("answered"));
    let script =
        |number| format!("http://192.0.2.2:8080/ipxe/mac-{}.ipxe", mac(number).replace(':', "-"));
    for (number, exists) in [(1, true), (3, false), (4, false), (5, false)] {
        assert_eq!(
            segment::run(r#"busybox wget -q -O - "$1""#, &[&script(number)]).await.is_ok(),
            exists
        );
    }

    tokio::try_join!(
        site.expect_boot("bios", 1, Firmware::Bios),
        site.expect_boot("uefi", 2, Firmware::Uefi)
    )?;
    assert!(dnsmasq.log().contains("sent /artifacts/tftp/ipxe-x86_64.efi to 192.0.2.12"));
    assert!(
        files
            .log()
            .lines()
            .any(|line| line.contains("/files/initrd") && line.contains("192.0.2.12"))
    );

    cluster.create(NODES, node("bios")).await?;
    cluster.create(NODES, node("uefi")).await?;
    lab.expect_down("True/Idle").await?;
    dnsmasq.logged("serving nobody: no DnsmasqOptions").await.map(drop)
}

#[tokio::test]
async fn in_proxy_mode_a_machine_boots_beside_another_dhcp_server() -> Result<()> {
    let site = Site::start("proxy").await?;
    site.register("uefi", 1).await?;
    let (other, (dnsmasq, files)) =
        tokio::try_join!(site.segment.start_other_dhcp_server(), site.start_pods())?;
    let stranger = site.segment.power_on(2, Firmware::Bios)?;
    site.expect_boot("uefi", 1, Firmware::Uefi).await?;
    stranger.logged("No bootable device").await?;
    assert!(
        other.log().contains("DHCPACK")
            && dnsmasq.log().contains(&format!("{} proxy-ignored", mac(2)))
    );
    assert!(!files.log().contains(&mac(2).replace(':', "-")));
    Ok(())
}

#[tokio::test]
async fn dnsmasq_runs_only_while_it_has_valid_options_that_it_can_follow() -> Result<()> {
    let mut site = Site::start("dhcp").await?;
    site.register("m", 1).await?;
    let (mut dnsmasq, _files) = site.start_pods().await?;
    let listening = async || {
        Ok(segment::run("ss -H --udp --listening sport = 67", &[]).await?.lines().count().min(1))
    };
    let extra = format!("{DNSMASQ_OPTIONS}/extra");
    for (value, said) in
        [("x\ndhcp-script=/bin/true", "is not one line"), ("nonsense", "the options are refused")]
    {
        let spec =
            json!({ "controller": "pxe", "options": [{ "key": "dhcp-range", "values": [value] }] });
        let object = json!({ "apiVersion": "dnsmasq.kvaps.cf/v1beta1", "kind": "DnsmasqOptions", "metadata": { "name": "extra" }, "spec": spec });
        site.lab.cluster.create(DNSMASQ_OPTIONS, object).await?;
        dnsmasq.logged(said).await?;
        assert_eq!(listening().await?, 0);
        site.lab.cluster.patch(&extra, json!({ "spec": { "controller": "another" } })).await?;
        eventually_eq("it serves again", 1, listening).await?;
        site.lab.cluster.delete(&extra).await?;
    }

    // In these namespaces, there is no other dnsmasq.
    segment::run("kill -9 $(busybox pidof dnsmasq)", &[]).await?;
    dnsmasq.logged("dnsmasq ended with").await?;
    eventually_eq("it is restarted", 1, listening).await?;
    site.lab.cluster.stop_api_server();
    dnsmasq.logged("the options cannot be read").await?;
    assert_eq!(listening().await?, 0);
    site.lab.cluster.start_api_server().await?;
    eventually_eq("it serves again", 1, listening).await?;
    dnsmasq.signal("TERM")?;
    eventually_eq("it stops", 0, listening).await
}

#[tokio::test]
async fn a_change_to_the_list_of_machines_cuts_no_download() -> Result<()> {
    let site = Site::start("dhcp").await?;
    site.register("installed", 1).await?;
    let (dnsmasq, _files) = site.start_pods().await?;
    let (client, mut block) = (UdpSocket::bind("192.0.2.2:0").await?, [0; 516]);
    client.send_to(b"\0\x01ipxe-x86_64.efi\0octet\0", "192.0.2.2:69").await?;
    let (_, server) = timeout(patience(), client.recv_from(&mut block)).await??;
    assert_eq!(block[..4], [0, 3, 0, 1], "the first block");

    let reads = async || Ok(dnsmasq.log().matches("read /etc/dnsmasq.d/orlop.hosts").count());
    site.register("new", 2).await?;
    eventually_eq("dnsmasq has read its hosts again", 2, reads).await?;
    site.lab.cluster.create(NODES, node("installed")).await?;
    eventually_eq("and again", 3, reads).await?;
    client.send_to(&[0, 4, 0, 1], server).await?;
    while block[..4] != [0, 3, 0, 2] {
        timeout(patience(), client.recv_from(&mut block)).await??;
    }

    let _machines =
        [site.segment.power_on(1, Firmware::Bios)?, site.segment.power_on(2, Firmware::Bios)?];
    dnsmasq.logged(&format!("{} ignored", mac(1))).await?;
    dnsmasq.logged(&format!("DHCPACK(segment) 192.0.2.12 {}", mac(2))).await?;
    assert_eq!(dnsmasq.log().matches("started dnsmasq").count(), 1);
    Ok(())
}
