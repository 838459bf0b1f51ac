use std::sync::Arc;

use orlop_instance_class::InstanceClassController;

use super::{About, Entry};

/// The `instance-class` controller. It has no flags.
pub const INSTANCE_CLASS: Entry = Entry {
    name: orlop_instance_class::NAME,
    about: About {
        job: "Records which NodeGroups use each InstanceClass, and protects those in use",
        replaces: "A hook of Deckhouse's node-manager",
        page: "instance-classes.md",
    },
    must_be_named: false,
    add_flags: |command| command,
    crds: orlop_instance_class::crds,
    rbac: || vec![(orlop_instance_class::NAME, orlop_instance_class::rbac())],
    status: |context| Box::pin(orlop_instance_class::status(context)),
    build: |_| Box::pin(async { Ok(Arc::new(InstanceClassController::default()) as _) }),
    validator: || Box::new(orlop_instance_class::validate),
    extras: None,
    workloads: &[],
};
