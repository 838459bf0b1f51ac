use std::collections::BTreeMap;

use orlop_api::dnsmasq::DnsmasqOptions;
use orlop_api::pxe::IENode;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::machines::{self, Nodes};
use crate::options::BootOptions;
use crate::{render, validate};

fn data(mode: &str) -> BTreeMap<String, String> {
    let data = json!({
        "enabled": " True\n", "mode": mode, "nodeName": "n", "interface": "eno1", "artifactClaim": "c",
        "serverAddress": "192.0.2.2", "subnet": "192.0.2.0/24", "gateway": "192.0.2.1", "dnsServers": "192.0.2.53, 192.0.2.54",
        "kernel": "vmlinuz", "initrd": "http://192.0.2.9:81/initrd", "cmdline": "host={name} ip={address} url={files}/x",
    });
    serde_json::from_value(data).unwrap()
}

fn machine(name: &str, spec: Value) -> IENode {
    serde_json::from_value(json!({ "metadata": { "name": name }, "spec": spec })).unwrap()
}

/// dnsmasq's configuration and the scripts, if the options are valid.
fn rendered(
    data: &BTreeMap<String, String>,
    objects: &[IENode],
) -> Option<(String, BTreeMap<String, String>)> {
    let BootOptions::Enabled(options) = BootOptions::parse(data) else { return None };
    let machines = machines::plan(objects, &Nodes::default(), Some(&options));
    let served: Vec<_> = machines.iter().filter_map(|machine| machine.served.as_ref()).collect();
    let object = json!({ "metadata": {}, "spec": { "options": render::dnsmasq_options(&options, &served) } });
    let object: DnsmasqOptions = serde_json::from_value(object).unwrap();
    assert!(
        crate::syntax::is_interface(&options.interface)
            && !options.interface.contains([',', '*', '$'])
    );
    Some((validate::configuration(&object).unwrap(), render::scripts(&served)))
}

#[test]
fn both_modes_render() {
    let pending = machine(
        "ignore",
        json!({ "macs": ["52:54:00:00:00:0A", "52:54:00:00:00:02"], "address": "192.0.2.11" }),
    );
    let mut written =
        machine("written", json!({ "macs": ["52:54:00:00:00:03"], "address": "192.0.2.12" }));
    written.metadata.annotations = Some([("pxe.orlop.dev/written".into(), "1".into())].into());
    for mode in ["DHCP", "proxy"] {
        let (configuration, scripts) =
            rendered(&data(mode), &[pending.clone(), written.clone()]).unwrap();
        let scripts: String =
            scripts.iter().map(|(name, script)| format!("\n{name}:\n{script}")).collect();
        insta::assert_snapshot!(mode.to_lowercase(), configuration + &scripts);
    }
}

#[test]
fn a_bad_option_is_named() {
    for (key, value, said) in [
        ("enabled", "yes", "data.enabled is neither"),
        ("mode", "relay", "data.mode is not"),
        ("nodename", "n", "data.nodename is not a boot option"),
        ("nodeName", "", "data.nodeName is missing"),
        ("interface", "eth0,eth1", "data.interface is not"),
        ("subnet", "192.0.2.2/24", "data.subnet is not"),
        ("serverAddress", "192.0.2.255", "data.serverAddress is not"),
        ("gateway", "10.0.0.1", "data.gateway is not"),
        ("httpPort", "80", "data.httpPort is not"),
        ("kernel", "a/../b", "data.kernel is neither"),
        ("initrd", "ftp://x/y", "data.initrd is neither"),
        ("cmdline", "a && shell", "data.cmdline is not"),
        ("cmdline", "a\n#b", "data.cmdline is not"),
        (
            "cmdline",
            "h={hostname}",
            "data.cmdline has {hostname}, which is no placeholder. Use {name},",
        ),
        ("cmdline", "h={name ip={address}", "data.cmdline has {name with no closing brace"),
        ("cmdline", "d={dns[0]}", "data.cmdline has {dns[0]}"),
        ("cmdline", "h={{ .Name }}", "data.cmdline has { .Name }"),
        ("cmdline", "h={Name}", "data.cmdline has {Name}"),
        ("cmdline", "h={{ name }}", "data.cmdline has { name }"),
        ("cmdline", "h={{name}}", "data.cmdline has a $ or a second brace before {name}"),
        ("cmdline", "m=${mac}", "data.cmdline has a $ or a second brace before {mac}"),
        ("cmdline", "m=${net0/mac}", "data.cmdline is not"),
    ] {
        let mut data = data("dhcp");
        data.insert(key.into(), value.into());
        let problems = validate(
            &json!({ "kind": "ConfigMap", "metadata": { "name": "boot-options" }, "data": data }),
        )
        .unwrap();
        assert!(problems.len() == 1 && problems[0].to_string().starts_with(said), "{problems:?}");
    }
    let misspelt = BootOptions::parse(&[("Enabled".into(), "true".into())].into());
    assert!(
        matches!(misspelt, BootOptions::Disabled(why) if why.contains("key Enabled is unknown"))
    );
}

#[test]
fn a_rack_as_people_write_it_is_served_as_a_clean_one() {
    let spec = |mac: &str, cmdline: &str| {
        let boot = json!({ "kernel": "vmlinuz-6.12.48+deb13~bpo-amd64", "initrd": "https://example.com/i", "cmdline": cmdline });
        [machine("m", json!({ "macs": [mac], "address": "192.0.2.11", "boot": boot }))]
    };
    let clean = rendered(&data("dhcp"), &spec("e2:8a:00:00:00:02", "a=b c")).unwrap();
    assert!(
        clean.1["mac-e2-8a-00-00-00-02.ipxe"].contains("+deb13~bpo-amd64 initrd=initrd a=b c ||")
    );
    let blocks = data("dhcp").into_iter().map(|(key, value)| (key, value + "\n")).collect();
    for (mac, cmdline) in [
        ("E2-8A-00-00-00-02", "a=b c\n"),
        ("e28a.0000.0002", "a=b\r\n\tc\r\n"),
        ("E28A00000002", "a=b\nc\n"),
    ] {
        assert_eq!(rendered(&blocks, &spec(mac, cmdline)).unwrap(), clean);
    }
}

#[test]
fn each_card_gets_its_own_placeholders() {
    let cmdline = "{name} {nodeName} {mac} ip={address}::{gateway}:{netmask}::::{dns1}:{dns2} {dns} cc:{'a':{'b':1}}";
    let macs = ["52:54:00:00:00:01", "52:54:00:00:00:02"];
    let spec = json!({ "macs": macs, "nodeName": "m.dc1", "address": "192.0.2.11", "boot": { "cmdline": cmdline } });
    let scripts = rendered(&data("proxy"), &[machine("m", spec)]).unwrap().1;
    for mac in macs {
        let expected = format!(
            "m m.dc1 {mac} ip=192.0.2.11::192.0.2.1:255.255.255.0::::192.0.2.53:192.0.2.54 192.0.2.53,192.0.2.54 cc:{{'a':{{'b':1}}}}"
        );
        assert!(
            scripts[&format!("mac-{}.ipxe", mac.replace(':', "-"))].contains(&expected),
            "{scripts:?}"
        );
    }
}

#[test]
fn a_bad_machine_is_told_which_rule_it_breaks() {
    let mut data = data("dhcp");
    data.remove("dnsServers");
    let BootOptions::Enabled(options) = BootOptions::parse(&data) else { panic!() };
    for (field, value, said) in [
        ("address", Value::Null, "is needed in dhcp mode"),
        ("address", json!("192.0.3.6"), "is 192.0.3.6, which is outside the subnet"),
        ("address", json!("192.0.2.255"), "first or last"),
        ("address", json!("192.0.2.2"), "the server's own"),
        ("address", json!("192.0.2.1"), "the gateway's"),
        ("macs", json!(["52:54:00-00:00:01"]), "is not a MAC address"),
        ("macs", json!(["52:54:00:00:00:1"]), "is not a MAC address"),
        ("macs", json!(["+25400000001"]), "is not a MAC address"),
        ("macs", json!(["0100.5e00.0001"]), "is a multicast address"),
        ("boot", json!({ "cmdline": "{dns}" }), "uses {dns}. Set the boot option dnsServers"),
    ] {
        let mut spec = json!({ "macs": ["52:54:00:00:00:01"], "address": "192.0.2.11" });
        spec[field] = value;
        let message =
            &machines::plan(&[machine("m", spec)], &Nodes::default(), Some(&options))[0].message;
        assert!(message.contains(said), "{message}");
    }
}

#[test]
fn an_option_cannot_run_over_into_another_directive() {
    let overlong = format!("{}dhcp-script=/bin/sh", " ".repeat(1014));
    for (key, value) in [
        ("dhcp-host", "a\ndhcp-script=/bin/sh"),
        ("dhcp-host", &overlong),
        ("dhcp-script", "/bin/sh"),
    ] {
        let object =
            json!({ "metadata": {}, "spec": { "options": [{ "key": key, "values": [value] }] } });
        assert!(validate::configuration(&serde_json::from_value(object).unwrap()).is_err());
    }
}

/// `valid`, with pieces that mean something to dnsmasq or iPXE put in anywhere.
fn spoilt(valid: &str, pieces: &[(prop::sample::Index, String)]) -> String {
    let mut text: Vec<_> = valid.chars().map(String::from).collect();
    pieces
        .iter()
        .for_each(|(place, piece)| text.insert(place.index(text.len() + 1), piece.clone()));
    text.concat()
}

fn piece() -> impl Strategy<Value = String> {
    let known = [
        "\n",
        "\r",
        "\t",
        "\0",
        " ",
        ",",
        "*",
        "#",
        " #",
        ";",
        " ; ",
        " && ",
        " || ",
        "&",
        "|",
        "\\",
        "${x}",
        "\"",
        "..",
        "/",
        "{name}",
        "\ndhcp-script=x",
        "\nshell",
        "1",
        "a",
    ];
    prop_oneof![4 => prop::sample::select(known.to_vec()).prop_map(String::from), 1 => "(?s).{0,3}"]
}

proptest! {
    #![proptest_config(Config { cases: 4000, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_text_adds_a_directive_or_a_command(field in 0..18usize, pieces in prop::collection::vec((any::<prop::sample::Index>(), piece()), 1..4), leases: bool) {
        let mut data = data(if leases { "dhcp" } else { "proxy" });
        let mut own = ["m", "52:54:00:00:00:01", "192.0.2.11", "k", "a=b c"].map(String::from);
        let build = |own: &[String; 5], overrides: bool| {
            let boot = if overrides { json!({ "kernel": own[3], "initrd": own[3], "cmdline": own[4] }) } else { json!({}) };
            [machine(&own[0], json!({ "macs": [own[1]], "address": own[2], "boot": boot }))]
        };
        let (clean, _) = rendered(&data, &build(&own, false)).unwrap();
        data.insert("httpPort".into(), "8080".into());
        let target = own.iter_mut().chain(data.values_mut()).nth(field).unwrap();
        *target = spoilt(target, &pieces);
        let Some((configuration, scripts)) = rendered(&data, &build(&own, (3..5).contains(&field))) else { return Ok(()) };

        // The directives are the clean ones, or those less the machine's, and differ only in numbers.
        let shape = |text: &str| text.lines().map(|line| line.replace(|c: char| c.is_ascii_digit(), "")).collect::<Vec<_>>();
        prop_assert!(shape(&clean).starts_with(&shape(&configuration)) && configuration.lines().count() + 1 >= clean.lines().count());
        for (_, script) in scripts.iter().filter(|(name, _)| *name != "boot.ipxe") {
            prop_assert!(!script.contains(['$', '\\', '\r', '\0']) && script.is_ascii());
            // As iPXE splits it: into lines, into words, and at its operators.
            let words: Vec<Vec<_>> = script.lines().skip(1).map(|line| line.split_whitespace().collect()).collect();
            prop_assert!(!words.iter().flatten().any(|word| word.starts_with('#')));
            let commands = words.iter().flat_map(|line| line.split(|word| [";", "&&", "||"].contains(word)));
            prop_assert_eq!(commands.map(|command| command[0]).collect::<Vec<_>>(), ["kernel", "exit", "initrd", "exit", "boot", "exit"]);
            prop_assert!(words[0][1].starts_with("http://") && words[1].len() == 7);
        }
    }
}
