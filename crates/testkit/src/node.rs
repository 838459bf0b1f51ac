//! A cluster of one Node that runs real pods. It needs root, and `cargo xtask e2e`'s namespaces.

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::image::Image;
use crate::segment::{enter_private_namespaces, run, shell};
use crate::{Cluster, Port, Process, condition, eventually, name_of, tool};

const SOCKET: &str = "/run/containerd/containerd.sock";

/// All that the Node writes goes into folders that vanish with the mount namespace.
const SET_UP: &str = r#"
mount --make-rshared /
mount -t tmpfs tmpfs /var/lib; mount -t tmpfs tmpfs /var/log; mkdir -p /run/node/cni /run/node/hosts
ip link add pods type bridge; ip link set pods address 02:00:00:00:00:01; ip address add 10.0.0.1/24 dev pods; ip link set pods up
ip link add idle type veth peer idle-peer; ip link set idle master pods up; ip link set idle-peer up
ip route add 10.96.0.0/16 dev pods
"#;

const CONTAINERD: &str = r#"
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "/run/node/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/busybox:test"
restrict_oom_score_adj = true
disable_apparmor = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "/run/node/cni" }
"#;

/// The Node, with its control plane. Its images are `busybox:test` and `envoy:test`, and those that are loaded.
pub struct Node {
    /// Its API server, with the usual controllers and the scheduler at work.
    pub cluster: Cluster,
    tasks: JoinSet<()>,
    processes: Vec<Process>,
}

impl Node {
    /// Its name.
    pub const NAME: &str = "provisioner";
    /// Its address, at which pods reach it.
    pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);

    /// Starts it.
    pub async fn start() -> Result<Self> {
        enter_private_namespaces().await?;
        run(SET_UP, &[]).await?;
        write_configuration()?;
        let cluster = Cluster::start_at(Self::ADDRESS).await?;
        let mut node = Self { cluster, tasks: JoinSet::new(), processes: Vec::new() };
        let certs = node.cluster.scratch("certs").display().to_string();
        let kubeconfig = format!("--kubeconfig={}", node.cluster.admin_kubeconfig().display());
        let (alone, name) =
            ("--leader-elect=false --secure-port=0", format!("--hostname-override={}", Self::NAME));
        let kubernetes = |program: &str, flags: String| -> Result<String> {
            Ok(format!("{} {kubeconfig} {flags}", tool(program)?.display()))
        };
        let address = Self::ADDRESS;
        for command in [
            "containerd --config=/run/node/containerd.toml".into(),
            format!(
                "dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts --listen-address={address} --bind-interfaces \
                 --hostsdir=/run/node/hosts --local=/cluster.local/"
            ),
            kubernetes(
                "kube-controller-manager",
                format!(
                    "{alone} --root-ca-file={certs}/apiserver.crt --service-account-private-key-file={certs}/apiserver.key --flex-volume-plugin-dir=/run/node/flex"
                ),
            )?,
            kubernetes("kube-scheduler", alone.into())?,
            kubernetes(
                "kube-proxy",
                format!(
                    "{name} --proxy-mode=iptables --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0"
                ),
            )?,
        ] {
            node.processes.push(Process::start(&mut shell(&format!("exec {command}"), &[]))?);
        }
        node.processes[0].logged("containerd successfully booted").await?;
        node.load(&busybox()?, &["busybox:test".into()]).await?;
        let mut kubelet = node.start_kubelet(Self::NAME, "--config=/run/node/kubelet.json")?;
        let envoy = Image::new(&["envoy"])?;
        envoy.add_program(&tool("envoy")?, "/usr/bin/envoy")?;
        node.load(&envoy, &["envoy:test".into()]).await?;

        node.await_ready(Self::NAME, &mut kubelet).await?;
        node.processes.push(kubelet);
        node.tasks.spawn(publish_service_names(node.cluster.client()));
        Ok(node)
    }

    /// Adds a second Node, with its own containerd and kubelet on the same network. Its one image is `busybox:test`.
    pub async fn add_another(&mut self, name: &str, provider_id: &str) -> Result<()> {
        let (folder, socket) = ("/run/node/other", "/run/node/other/containerd.sock");
        let mut config: Value =
            serde_json::from_str(&fs::read_to_string("/run/node/kubelet.json")?)?;
        config["containerRuntimeEndpoint"] = json!(format!("unix://{socket}"));
        config["podLogsDir"] = json!("/var/log/other-pods");
        (config["port"], config["healthzPort"], config["providerID"]) =
            (json!(10251), json!(0), json!(provider_id));
        fs::create_dir(folder)?;
        fs::write(format!("{folder}/kubelet.json"), config.to_string())?;
        let places = format!("--root=/var/lib/other --state={folder}/state --address={socket}");
        let containerd = Process::start(&mut shell(
            &format!("exec containerd --config=/run/node/containerd.toml {places}"),
            &[],
        ))?;
        containerd.logged("containerd successfully booted").await?;
        import(socket, &busybox()?, &["busybox:test".into()]).await?;
        let flags = format!(
            "--config={folder}/kubelet.json --root-dir=/var/lib/other-kubelet --cert-dir={folder}/pki"
        );
        let mut kubelet = self.start_kubelet(name, &flags)?;
        self.await_ready(name, &mut kubelet).await?;
        self.processes.extend([containerd, kubelet]);
        Ok(())
    }

    fn start_kubelet(&self, name: &str, flags: &str) -> Result<Process> {
        let (program, kubeconfig) = (tool("kubelet")?, self.cluster.admin_kubeconfig());
        let (program, kubeconfig, address) =
            (program.display(), kubeconfig.display(), Self::ADDRESS);
        let command = format!(
            "exec {program} --kubeconfig={kubeconfig} --hostname-override={name} --node-ip={address} {flags}"
        );
        Process::start(&mut shell(&command, &[]))
    }

    async fn await_ready(&self, name: &str, kubelet: &mut Process) -> Result<()> {
        let ready = async |_: &Process| {
            let object = self.cluster.get(&format!("/api/v1/nodes/{name}")).await?;
            let is_ready = condition(&object, "Ready").starts_with("True");
            ensure!(
                is_ready && object["spec"]["taints"].is_null(),
                "{}",
                object["status"]["conditions"]
            );
            Ok(())
        };
        kubelet.until_ready("the Node is ready", ready).await
    }

    /// Makes an image available under these names.
    pub async fn load(&self, image: &Image, names: &[String]) -> Result<()> {
        import(SOCKET, image, names).await
    }

    /// Lets pods reach a server on loopback, and returns its URL for them.
    pub async fn expose(&mut self, url: &str) -> Result<String> {
        let (target, port) = (url.trim_start_matches("http://").to_owned(), Port::reserve()?);
        let listener = TcpListener::bind((Self::ADDRESS, port.number)).await?;
        let exposed = format!("http://{}", listener.local_addr()?);
        self.tasks.spawn(async move {
            let (_port, mut connections) = (port, JoinSet::new());
            while let Ok((mut pod, _)) = listener.accept().await {
                let target = target.clone();
                connections.spawn(async move {
                    tokio::io::copy_bidirectional(&mut pod, &mut TcpStream::connect(target).await?)
                        .await
                });
            }
        });
        Ok(exposed)
    }

    /// The pods of a namespace that match a label selector.
    pub async fn pods(&self, namespace: &str, selector: &str) -> Result<Vec<Value>> {
        self.cluster
            .list(&format!("/api/v1/namespaces/{namespace}/pods?labelSelector={selector}"))
            .await
    }

    /// Waits until there are exactly `count` such pods, all ready and all of which `holds`.
    pub async fn expect_pods(
        &self,
        namespace: &str,
        selector: &str,
        count: usize,
        holds: impl Fn(&Value) -> bool,
    ) -> Result<Vec<Value>> {
        let settled = async || {
            let pods = self.pods(namespace, selector).await?;
            let is_ready = |pod: &Value| {
                condition(pod, "Ready").starts_with("True")
                    && pod["metadata"]["deletionTimestamp"].is_null()
            };
            let describe = |pod: &Value| {
                format!(
                    "{} {} {}",
                    name_of(pod),
                    pod["status"]["initContainerStatuses"],
                    pod["status"]["containerStatuses"]
                )
            };
            ensure!(
                pods.len() == count && pods.iter().all(|pod| is_ready(pod) && holds(pod)),
                "{:#?}",
                pods.iter().map(describe).collect::<Vec<_>>()
            );
            Ok(pods)
        };
        eventually(&format!("{count} pods of {selector} in {namespace} are ready"), settled).await
    }

    /// The Warning Events and the ends of the pods' logs, for a test that has failed.
    pub async fn post_mortem(&self) -> Result<String> {
        let events = self
            .cluster
            .kubectl(&["get", "events", "-A", "--field-selector=type=Warning"])
            .await?
            .stdout;
        Ok(events + &run("tail -n 8 /var/log/pods/*/*/*.log || true", &[]).await?)
    }
}

fn busybox() -> Result<Image> {
    let image = Image::new(&["busybox", "sleep", "86400"])?;
    image.add_program(Path::new("/bin/busybox"), "/usr/bin/busybox")?;
    Ok(image)
}

async fn import(socket: &str, image: &Image, names: &[String]) -> Result<()> {
    image.save(names, Path::new("/run/node/image.tar"))?;
    let import = r#"ctr --address "$1" --namespace k8s.io images import /run/node/image.tar; rm /run/node/image.tar"#;
    run(import, &[socket]).await.map(drop)
}

fn write_configuration() -> Result<()> {
    let ipam = json!({ "type": "host-local", "subnet": "10.0.0.0/24", "routes": [{ "dst": "0.0.0.0/0" }] });
    let network = json!({ "cniVersion": "0.4.0", "name": "pods", "type": "bridge", "bridge": "pods", "isGateway": true, "hairpinMode": true, "ipam": ipam });
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{SOCKET}"),
        "authentication": { "webhook": { "enabled": false }, "anonymous": { "enabled": true } },
        "authorization": { "mode": "AlwaysAllow" },
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "failSwapOn": false,
        "failCgroupV1": false,
        "resolvConf": "",
        "clusterDNS": [Node::ADDRESS],
        "clusterDomain": "cluster.local",
        "imageGCHighThresholdPercent": 100,
        "evictionHard": { "memory.available": "0%" },
        "volumePluginDir": "/run/node/flex",
    });
    fs::write("/run/node/cni/pods.conf", network.to_string())?;
    fs::write("/run/node/kubelet.json", kubelet.to_string())?;
    Ok(fs::write("/run/node/containerd.toml", CONTAINERD)?)
}

/// Stands in for CoreDNS, which is not packaged.
async fn publish_service_names(client: kube::Client) {
    let services = kube::Api::<k8s_openapi::api::core::v1::Service>::all(client);
    loop {
        for service in services.list(&Default::default()).await.into_iter().flatten() {
            let (meta, address) = (
                service.metadata,
                service.spec.and_then(|spec| spec.cluster_ip).unwrap_or_default(),
            );
            let name = format!(
                "{}.{}.svc.cluster.local",
                meta.name.unwrap_or_default(),
                meta.namespace.unwrap_or_default()
            );
            let file = Path::new("/run/node/hosts").join(&name);
            if address != "None" && !file.exists() {
                let _ = fs::write(file, format!("{address} {name}\n"));
            }
        }
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    }
}
