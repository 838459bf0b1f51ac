//! Envoy in a pod whose only address is an IPv6 one.

use orlop_testkit::envoy::{Envoy, XdsServer, get};
use orlop_testkit::segment::{enter_private_namespaces, run, shell};
use orlop_testkit::{Orlop, Port, Process, Result, eventually_eq};
use serde_json::json;

use crate::envoy_lab::{BINARY, Lab};

const SET_UP: &str = "
ip link add eth0 type veth peer uplink; ip link set uplink up; ip link set eth0 up
for host in 2 10 53; do ip address add fd00::$host/64 dev eth0 nodad; done
echo nameserver fd00::53 > /run/resolv.conf; mount --bind /run/resolv.conf /etc/resolv.conf";

const NAME_SERVER: &str = "exec dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts \
    --listen-address=fd00::53 --bind-interfaces --local=/svc/ --host-record=marin3r-ds.default.svc,fd00::10";

#[tokio::test]
async fn envoy_reaches_its_server_and_answers_the_kubelet_and_the_shutdown_manager() -> Result<()> {
    enter_private_namespaces().await?;
    run(SET_UP, &[]).await?;
    let _names = Process::start(&mut shell(NAME_SERVER, &[]))?;
    let (lab, admin) = (Lab::start().await?, Port::reserve()?);
    let _operator = lab.orlop.run().await?;
    lab.add_references().await?;
    lab.fleet("web", json!({ "adminPort": admin.number })).await?;
    let cluster = &lab.cluster;
    let server = XdsServer::new(cluster, BINARY.as_ref(), "ds", cluster.admin_kubeconfig()).await?;
    let server = server.orlop.without("xdss-bind-address").without("xdss-port");
    let _serving = server.serve("discovery-service").await?;

    // The init container as it is generated, but for its paths.
    let deployment = lab.get("Deployment", "marin3r-envoydeployment-web").await?;
    let container = &deployment["spec"]["template"]["spec"]["initContainers"][0];
    let arguments: Vec<String> = serde_json::from_value(container["args"].clone())?;
    let pairs = arguments[1..].as_chunks().0.iter();
    let init = pairs.fold(Orlop::new(BINARY), |init, [flag, value]| init.flag(&flag[2..], value));
    let init = init
        .flag("xds-server-name", "marin3r-server-ds")
        .flag("client-certificate-path", lab.mount("envoy-client-cert-web").await?)
        .flag("resources-path", "/run")
        .flag("config-file", "/run/config.json");
    init.output(&["init-manager"]).await?.success()?;

    let envoy = Envoy::start("/run/config.json".as_ref(), &admin, "node").await?;
    eventually_eq("it is served", "LIVE\n", async || envoy.admin("/ready").await).await?;
    assert!(envoy.admin("/clusters").await?.contains("xds_cluster::[fd00::10]:18000::"));
    assert_eq!(get(&format!("http://[fd00::2]:{}/ready", admin.number)).await?.0, 200);
    Ok(())
}
