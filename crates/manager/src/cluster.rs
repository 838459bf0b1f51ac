use std::env;
use std::path::PathBuf;

use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use orlop_reconcile::{CancellationToken, Context, is_dns_label};

use crate::Error;
use crate::client::{RequestCounts, client};

/// The flags that say which cluster to work on.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// Our own namespace, for Leases [default: $POD_NAMESPACE, or the context's or pod's]
    #[arg(long, value_name = "NAME", value_parser = parse_namespace)]
    namespace: Option<String>,

    /// Reconcile objects of namespaced kinds only in these namespaces [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = parse_namespace)]
    watch_namespace: Vec<String>,
}

impl ClusterFlags {
    /// A context for a one-off command.
    pub async fn connect(&self) -> Result<Context, Error> {
        let client = client(self.config().await?, &RequestCounts::default())?;
        Ok(self.context(client, CancellationToken::new()))
    }

    pub(crate) fn context(&self, client: Client, stop: CancellationToken) -> Context {
        let mut context = Context::new(client, stop);
        if let Some(namespace) = self.namespace.clone().or_else(|| variable("POD_NAMESPACE")) {
            context.namespace = namespace;
        }
        context.watch_namespaces.clone_from(&self.watch_namespace);
        let host =
            || Some(std::fs::read_to_string("/proc/sys/kernel/hostname").ok()?.trim().into());
        if let Some(instance) = variable("POD_NAME").or_else(host) {
            context.instance = instance;
        }
        context
    }

    pub(crate) async fn config(&self) -> Result<Config, Error> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let kubeconfig = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            // A file that was asked for must never give way to the pod's service account.
            None if self.context.is_some() || variable("KUBECONFIG").is_some() => {
                Kubeconfig::read()
            }
            None => return Config::infer().await.map_err(|_| Error::Kubeconfig(NOT_FOUND.into())),
        };
        let config = Config::from_custom_kubeconfig(kubeconfig.map_err(explain)?, &options).await;
        config.map_err(explain)
    }
}

/// Stands in for kube's own message, which may quote the file.
const NOT_FOUND: &str = "no kubeconfig can be used, neither ~/.kube/config nor a pod's service \
                         account; set --kubeconfig or KUBECONFIG, or mount the pod's token";

fn explain(error: KubeconfigError) -> Error {
    let fix_file = "point --kubeconfig or KUBECONFIG at a valid one";
    Error::Kubeconfig(match error {
        KubeconfigError::ReadConfig(cause, path) => {
            format!("cannot read the kubeconfig {}: {cause}; {fix_file}", path.display())
        }
        // The parser's message quotes the file, credentials and all.
        KubeconfigError::Parse(_) => format!("the kubeconfig is malformed; {fix_file}"),
        KubeconfigError::CurrentContextNotSet => {
            "the kubeconfig has no current context; choose one with --context".into()
        }
        KubeconfigError::LoadContext(name) => format!(
            "the kubeconfig has no context {name:?}; give --context one from `kubectl config \
             get-contexts`"
        ),
        other => format!("cannot use the kubeconfig: {other}; {fix_file}"),
    })
}

/// Parses a flag that names a namespace.
pub fn parse_namespace(text: &str) -> Result<String, &'static str> {
    let name = text.trim();
    is_dns_label(name).then(|| name.into()).ok_or("a namespace's name has only a-z, 0-9 and -")
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
