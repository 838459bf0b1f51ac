//! The loop: watches in, patches out.

use std::fmt;
use std::sync::Mutex;
use std::time::Duration;

use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, ResourceExt};
use orlop_api::deckhouse::NodeGroup;
use orlop_reconcile::{
    Cache, Context, Decoded, Error, ErrorKind, Events, KeyedTasks, MANAGER, Next, Pass, Phase,
    Queue, QueueSettings, Update, Warning, Watch, is_paused, lock,
};
use serde_json::json;

use crate::NAME;
use crate::kinds::{self, Kinds, ServedKind};
use crate::plan::{self, Step};
use crate::provider::{self, Provider};
use crate::usage::{ClassName, Consumer, Usage, Uses};

const FULL_PASS_INTERVAL: Duration = Duration::from_secs(10 * 60);
/// How often to look for the active kind's CRD.
const KIND_RETRY: Duration = Duration::from_secs(5);
/// How often to look for a missing class of a kind that is not watched.
const CLASS_RETRY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum Key {
    /// Discovers the kinds, moves the watch, and sweeps them all.
    FullPass,
    Class(ClassName),
    /// Reports on a group that names no class.
    Group(String),
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FullPass => f.write_str("all kinds"),
            Self::Class(class) => class.fmt(f),
            Self::Group(name) => write!(f, "NodeGroup {name}"),
        }
    }
}

struct Loop<'a> {
    context: &'a Context,
    queue: Queue<Key>,
    events: Events,
    secret: Cache<Provider>,
    groups: Cache<Consumer>,
    usage: Mutex<Usage>,
    kinds: Mutex<Kinds>,
    watched: KeyedTasks<ServedKind>,
}

pub(crate) async fn run(context: &Context) {
    let secret =
        Watch::new(context, provider::api(&context.client), Provider::from).named(provider::SECRET);
    let groups =
        Watch::new(context, Api::<Decoded<NodeGroup>>::all(context.client.clone()), Consumer::from);
    let this = Loop {
        context,
        queue: Queue::new(context, NAME, QueueSettings::default()),
        events: Events::new(context, NAME),
        secret: secret.cache(),
        groups: groups.cache(),
        usage: Mutex::default(),
        kinds: Mutex::default(),
        watched: KeyedTasks::default(),
    };
    tokio::join!(
        secret.run(|_| this.queue.trigger(Key::FullPass)),
        groups.run(|update| this.on_group(update)),
        this.watched.run(&context.stop, |served| this.watch_classes(served)),
        this.queue.run(|key, pass| this.reconcile(key, pass)),
    );
}

impl Loop<'_> {
    fn on_group(&self, update: Update<'_, Consumer>) {
        let Update::Changed { key, old, new } = update else {
            return self.queue.trigger(Key::FullPass);
        };
        let mut usage = lock(&self.usage);
        old.inspect(|old| usage.remove(old));
        new.inspect(|new| usage.add(new));
        for consumer in old.into_iter().chain(new) {
            match &consumer.uses {
                Uses::Nothing => {}
                Uses::Class(class) => self.queue.trigger(Key::Class(class.clone())),
                Uses::Invalid(_) | Uses::Unknown(_) => self.queue.trigger(Key::Group(key.into())),
            }
        }
        // It may have been kept on any list.
        if old.is_some_and(|old| matches!(old.uses, Uses::Unknown(_))) {
            self.queue.trigger(Key::FullPass);
        }
    }

    async fn watch_classes(&self, served: ServedKind) {
        let summarize = |class: DynamicObject| {
            (class.uid(), plan::stored_list(&class).clone(), is_paused(&class.metadata))
        };
        let watch =
            Watch::new(self.context, served.api(&self.context.client), summarize).optional();
        let class =
            |name: &str| Key::Class(ClassName { kind: served.kind.clone(), name: name.into() });
        let on_class = |update: Update<'_, _>| match update {
            Update::Changed { key, .. } => self.queue.trigger(class(key)),
            // The CRD may have gone, or come back different.
            _ => self.queue.trigger(Key::FullPass),
        };
        watch.run(on_class).await;
    }

    /// What the Secret says, once both it and the groups are known in full.
    ///
    /// A partial view would empty lists and lift their protection. Each sync starts a full pass.
    fn provider(&self) -> Option<Provider> {
        let provider =
            self.secret.read(|secrets| secrets.values().next().cloned().unwrap_or_default());
        provider.filter(|_| self.groups.phase() == Phase::Synced)
    }

    async fn reconcile(&self, key: Key, pass: Pass) -> Result<Next, Error> {
        let Some(provider) = self.provider() else { return Ok(Next::Idle) };
        let mut warnings = Vec::new();
        let next = match &key {
            Key::FullPass => pass.observe(self.full_pass(&provider, &mut warnings)).await?,
            Key::Class(name) => self.class(name, &provider, &pass, &mut warnings).await?,
            Key::Group(name) => {
                warnings.extend(
                    self.groups.read(|groups| groups.get(name)?.warning().cloned()).flatten(),
                );
                Next::Idle
            }
        };
        self.events.report(&key.to_string(), &warnings).await;
        Ok(next)
    }

    async fn discover(&self, provider: &Provider) -> Result<Kinds, Error> {
        let kinds = kinds::discover(&self.context.client, provider).await?;
        lock(&self.kinds).clone_from(&kinds);
        Ok(kinds)
    }

    async fn full_pass(
        &self,
        provider: &Provider,
        warnings: &mut Vec<Warning>,
    ) -> Result<Next, Error> {
        let kinds = self.discover(provider).await?;
        let active_kind = provider.kind.as_deref();
        let active = active_kind.and_then(|kind| kinds.get(kind));
        self.watched.replace(|_| true, active.cloned());
        warnings.extend(provider.warning(&kinds));

        lock(&self.usage).classes().for_each(|class| self.queue.trigger(Key::Class(class.clone())));
        self.groups.read(|groups| {
            let faulty = groups.iter().filter(|(_, group)| group.warning().is_some());
            faulty.for_each(|(name, _)| self.queue.trigger(Key::Group(name.clone())));
        });
        let mut errors = Vec::new();
        for served in kinds.values() {
            match served.list(&self.context.client).await {
                Ok(Some(classes)) => {
                    for class in classes {
                        let name = ClassName { kind: served.kind.clone(), name: class.name_any() };
                        if plan::step(&name, &class, active_kind, &lock(&self.usage)).is_some() {
                            self.queue.trigger(Key::Class(name));
                        }
                    }
                }
                Ok(None) => warnings.push(served.forbidden()),
                Err(error) => errors.push(error),
            }
        }
        let wait =
            if active_kind.is_some() && active.is_none() { KIND_RETRY } else { FULL_PASS_INTERVAL };
        Error::join(errors).map_err(|error| error.retry_within(wait))?;
        Ok(Next::After(wait))
    }

    async fn class(
        &self,
        name: &ClassName,
        provider: &Provider,
        pass: &Pass,
        warnings: &mut Vec<Warning>,
    ) -> Result<Next, Error> {
        let active_kind = provider.kind.as_deref();
        let is_active = active_kind == Some(&name.kind);
        let found = match pass.observe(self.read_class(name, provider)).await {
            // The full pass says so, once for the kind.
            Err(error) if error.kind() == ErrorKind::Forbidden && !is_active => {
                return Ok(Next::Idle);
            }
            found => found?,
        };
        warnings.extend(plan::warnings(name, found.is_some(), active_kind, &lock(&self.usage)));
        let Some((served, class)) = found else {
            let awaited = !is_active && !warnings.is_empty();
            return Ok(if awaited { Next::After(CLASS_RETRY) } else { Next::Idle });
        };
        let Some(step) = plan::step(name, &class, active_kind, &lock(&self.usage)) else {
            return Ok(Next::Idle);
        };
        if !pass.observe(self.have_left(&step.leaving, name)).await? {
            // The watch lags. It will trigger this class when it catches up.
            return Ok(Next::After(KIND_RETRY));
        }
        if pass.apply(self.write(&served, name, &step)).await? {
            step.change.log_applied(NAME);
        } else if pass.observe(self.discover(provider)).await?.get(&name.kind) != Some(&served) {
            return Ok(Next::After(Duration::ZERO));
        } else if pass.observe(self.read_class(name, provider)).await?.is_some() {
            let note = format!(
                "Version {} of this kind has no status.nodeGroupConsumers, so the class is not \
                 protected. Pin another in the Secret's instanceClassAPIVersion, or update the CRD.",
                served.version
            );
            warnings.push(Warning::new(step.change.object, "StatusNotStored", note));
        }
        Ok(Next::Idle)
    }

    async fn read_class(
        &self,
        name: &ClassName,
        provider: &Provider,
    ) -> Result<Option<(ServedKind, DynamicObject)>, Error> {
        let read = async |served: ServedKind| {
            let class = served.api(&self.context.client).get_opt(&name.name).await;
            Ok(class
                .map_err(|e| Error::api(format_args!("read {name}"), e))?
                .map(|class| (served, class)))
        };
        let known = lock(&self.kinds).get(&name.kind).cloned();
        match known {
            Some(served) => read(served).await,
            None => match self.discover(provider).await?.remove(&name.kind) {
                Some(served) => read(served).await,
                None => Ok(None),
            },
        }
    }

    /// Asks the API server itself whether `groups` have stopped using the class.
    async fn have_left(&self, groups: &[String], class: &ClassName) -> Result<bool, Error> {
        let api = Api::<Decoded<NodeGroup>>::all(self.context.client.clone());
        for name in groups.iter().filter(|name| orlop_reconcile::is_dns_subdomain(name)) {
            let live = api
                .get_opt(name)
                .await
                .map_err(|e| Error::api(format_args!("read NodeGroup {name}"), e))?;
            match live.map(|group| Consumer::from(group).uses) {
                Some(Uses::Unknown(_)) => return Ok(false),
                Some(Uses::Class(used)) if used == *class => return Ok(false),
                _ => {}
            }
        }
        Ok(true)
    }

    /// Whether the list was stored. It is not if the class has gone, or its CRD has changed.
    async fn write(
        &self,
        served: &ServedKind,
        name: &ClassName,
        step: &Step,
    ) -> Result<bool, Error> {
        let (api, params) = (served.api(&self.context.client), PatchParams::apply(MANAGER));
        // Server-side apply could bring a deleted class back.
        let patch = Patch::Merge(json!({ "status": { "nodeGroupConsumers": step.consumers } }));
        let reply = match served.status_subresource {
            true => api.patch_status(&name.name, &params, &patch).await,
            false => api.patch(&name.name, &params, &patch).await,
        };
        match reply.map_err(|error| Error::api(format_args!("update {name}"), error)) {
            Ok(class) => Ok(*plan::stored_list(&class) == json!(step.consumers)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }
}
