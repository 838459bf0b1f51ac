//! kubectl's flags for namespaces.

use orlop_manager::parse_namespace;
use orlop_reconcile::Context;

#[derive(clap::Args)]
pub(crate) struct Namespaces {
    /// Show only this namespace, and the objects that have none
    #[arg(short = 'n', value_name = "NAMESPACE", value_parser = parse_namespace)]
    only: Option<String>,

    /// Show all namespaces, whatever --watch-namespace says
    #[arg(short = 'A', long, conflicts_with = "only")]
    all_namespaces: bool,
}

impl Namespaces {
    pub(crate) fn narrow(&self, context: &mut Context) {
        if self.only.is_some() || self.all_namespaces {
            context.watch_namespaces = Vec::from_iter(self.only.clone());
        }
    }
}
