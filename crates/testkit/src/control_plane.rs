//! Starts and stops etcd and kube-apiserver.

mod etcd;

use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use kube::Client;
use serde_json::json;
use tempfile::TempDir;

use crate::port::Port;
use crate::process::{Process, isolated};
use crate::{audit, tool};

pub(crate) const ADMIN_USER: &str = "admin";
pub(crate) const CONTROLLER_USER: &str = "orlop";

// Fields drop in order: the servers go before their ports and files.
pub(crate) struct ControlPlane {
    pub(crate) api_server: Option<Process>,
    etcd: Option<Process>,
    etcd_ports: [Port; 2],
    address: Ipv4Addr,
    api_port: Port,
    folder: TempDir,
}

impl ControlPlane {
    pub(crate) async fn start(address: Ipv4Addr) -> Result<(Self, Client)> {
        crate::install_tls_provider();
        let folder = TempDir::with_prefix("orlop-")?;
        let etcd_ports = [Port::reserve()?, Port::reserve()?];
        let api_port = Port::reserve()?;
        let mut plane =
            Self { api_server: None, etcd: None, etcd_ports, address, api_port, folder };
        plane.restart_etcd().await?;
        plane.write_files()?;
        let client = plane.start_api_server().await?;
        Ok((plane, client))
    }

    pub(crate) async fn restart_etcd(&mut self) -> Result<()> {
        self.etcd = None;
        let (clients, peers) = (self.etcd_ports[0].url(), self.etcd_ports[1].url());
        let mut etcd = isolated(&tool("etcd")?);
        etcd.current_dir(&self.folder).env("ETCD_UNSUPPORTED_ARCH", "arm64").args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            &format!("--listen-client-urls={clients}"),
            &format!("--advertise-client-urls={clients}"),
            &format!("--listen-peer-urls={peers}"),
            &format!("--initial-advertise-peer-urls={peers}"),
            &format!("--initial-cluster=default={peers}"),
        ]);
        let mut etcd = Process::start(&mut etcd)?;
        let (http, health) = (crate::http_client()?, format!("{clients}/health"));
        etcd.until_ready("etcd starts", async |_| {
            Ok(http.get(&health).send().await?.error_for_status()?)
        })
        .await?;

        self.etcd = Some(etcd);
        Ok(())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn kubeconfig(&self, user: &str) -> PathBuf {
        self.path(&format!("{user}.kubeconfig"))
    }

    pub(crate) fn write_kubeconfig(&self, user: &str, token: &str) -> Result<PathBuf> {
        let server = format!("https://{}:{}", self.address, self.api_port.number);
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "contexts": [{ "name": "lab", "context": { "cluster": "lab", "user": user } }],
            "clusters": [{ "name": "lab", "cluster": {
                "server": server,
                "certificate-authority": self.path("certs/apiserver.crt"),
            }}],
            "users": [{ "name": user, "user": { "token": token } }],
        });
        fs::write(self.kubeconfig(user), kubeconfig.to_string())?;
        Ok(self.kubeconfig(user))
    }

    fn write_files(&self) -> Result<()> {
        // Other users of this machine can reach loopback, so the tokens must not be guessable.
        let mut tokens = String::new();
        for (user, group) in [(ADMIN_USER, "system:masters"), (CONTROLLER_USER, "controllers")] {
            let token = format!("{:032x}", fastrand::u128(..));
            tokens += &format!("{token},{user},{user},{group}\n");
            self.write_kubeconfig(user, &token)?;
        }
        fs::write(self.path("tokens.csv"), tokens)?;
        Ok(fs::write(self.path("audit-policy.json"), audit::policy(CONTROLLER_USER).to_string())?)
    }

    /// Returns the administrator's client once the server is ready.
    pub(crate) async fn start_api_server(&mut self) -> Result<Client> {
        let mut command = isolated(&tool("kube-apiserver")?);
        command.current_dir(&self.folder).args([
            &format!("--etcd-servers={}", self.etcd_ports[0].url()),
            &format!("--secure-port={}", self.api_port.number),
            &format!("--bind-address={}", self.address),
            &format!("--advertise-address={}", self.address),
            "--cert-dir=certs",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            // OpenShift has it on.
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--service-cluster-ip-range=10.96.0.0/16",
            // The serving key that it generates at start-up will do for signing too.
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=certs/apiserver.key",
            "--service-account-signing-key-file=certs/apiserver.key",
            "--audit-policy-file=audit-policy.json",
            "--audit-log-path=audit.log",
        ]);
        // Collecting garbage less often saves a seventh of its start-up.
        command.env("GOGC", "400");
        command.arg(if self.address.is_loopback() {
            "--endpoint-reconciler-type=none"
        } else {
            "--allow-privileged"
        });
        let mut server = Process::start(&mut command)?;
        let ready = async |_: &Process| {
            let client = crate::client_for(&self.kubeconfig(ADMIN_USER)).await?;
            let get = |path| axum::http::Request::get(path).body(Vec::new());
            ensure!(client.request_text(get("/readyz")?).await? == "ok", "it is not ready");
            for namespace in ["/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"] {
                client.request_text(get(namespace)?).await?;
            }
            Ok(client)
        };
        let client = server.until_ready("kube-apiserver starts", ready).await?;
        self.api_server = Some(server);
        Ok(client)
    }
}
