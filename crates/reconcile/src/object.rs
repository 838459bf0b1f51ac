use std::fmt;

use k8s_openapi::NamespaceResourceScope;
use kube::api::{ApiResource, ObjectMeta, PostParams};
use kube::{Api, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The label that says who owns an object.
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// Our value of [`MANAGED_BY`], and our field manager.
pub const MANAGER: &str = "orlop";
/// The annotation that freezes an object.
pub const PAUSED: &str = "orlop.dev/paused";
/// The annotation by which a user agrees that a take-over drops what the spec does not have.
pub const ADOPT: &str = "orlop.dev/adopt";

/// The annotation of an object that a plan imagines as applied or deleted. It is never stored.
pub const PREVIEWED: &str = "orlop.dev/previewed";

/// The parameters of a create in the name of [`MANAGER`].
pub fn create_params() -> PostParams {
    PostParams { field_manager: Some(MANAGER.into()), dry_run: false }
}

/// Whether the object is labelled as ours.
pub fn is_managed(meta: &ObjectMeta) -> bool {
    meta.labels.as_ref().and_then(|labels| labels.get(MANAGED_BY)).is_some_and(|by| by == MANAGER)
}

/// Whether the object is frozen.
pub fn is_paused(meta: &ObjectMeta) -> bool {
    has_flag(meta, PAUSED)
}

/// Whether the annotation is present with any value but `false`.
pub fn has_flag(meta: &ObjectMeta, annotation: &str) -> bool {
    let value = meta.annotations.as_ref().and_then(|annotations| annotations.get(annotation));
    value.is_some_and(|value| !value.trim().eq_ignore_ascii_case("false"))
}

/// Whether a label can have this value.
pub fn is_label_value(text: &str) -> bool {
    text.len() <= 63
        && text.trim_matches(['-', '_', '.']) == text
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Whether a label can have this key.
pub fn is_label_key(key: &str) -> bool {
    let (prefix, name) =
        key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}

/// Whether `name` may name a namespace.
pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && is_dns_word(name)
}

/// Whether `name` may name most other objects.
pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_dns_word)
}

fn is_dns_word(word: &str) -> bool {
    !word.is_empty()
        && !word.starts_with('-')
        && !word.ends_with('-')
        && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// `plural.group`, which is also a CRD's name.
pub(crate) fn resource_name<K: Resource>(api: &Api<K>) -> String {
    match api.resource_url().split('/').collect::<Vec<_>>()[..] {
        ["", "apis", group, .., plural] => format!("{plural}.{group}"),
        [.., plural] => plural.into(),
        [] => String::new(),
    }
}

/// Names an object in plans, logs and Events.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ObjectId {
    /// Empty for something outside the cluster.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace, if the kind has them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
    /// Absent unless it exists in the cluster.
    #[serde(skip)]
    pub uid: Option<String>,
}

impl ObjectId {
    /// Names an object of a kind known at compile time.
    pub fn of<K: Resource<DynamicType = ()>>(object: &K) -> Self {
        Self::new(&K::api_version(&()), &K::kind(&()), object.meta())
    }

    /// Names an object of any kind.
    pub fn new(api_version: &str, kind: &str, meta: &ObjectMeta) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: meta.namespace.clone(),
            name: meta.name.clone().unwrap_or_default(),
            uid: meta.uid.clone(),
        }
    }

    /// Names something outside the cluster.
    pub fn external(kind: &str, name: &str) -> Self {
        Self::new("", kind, &ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() })
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

/// What a pass is for, or what it read: one object, or with an empty name all of its kind.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
#[non_exhaustive]
pub struct ObjectKey {
    /// Its kind.
    pub kind: String,
    /// Empty if the kind has no namespaces.
    pub namespace: String,
    /// Its name, or whatever else the loop of that kind finds its objects by.
    pub name: String,
}

impl ObjectKey {
    /// Any key.
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self { kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    /// The key of a `K` at `name` or `namespace/name`, which is how a watch tells it.
    pub fn of<K: Resource<DynamicType = ()>>(path: &str) -> Self {
        let (namespace, name) = path.split_once('/').unwrap_or(("", path));
        Self::new(&K::kind(&()), namespace, name)
    }
}

impl From<&ObjectId> for ObjectKey {
    fn from(id: &ObjectId) -> Self {
        Self::new(&id.kind, id.namespace.as_deref().unwrap_or_default(), &id.name)
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.name.is_empty() { "*" } else { &self.name };
        match self.namespace.as_str() {
            "" => write!(f, "{} {name}", self.kind),
            namespace => write!(f, "{} {namespace}/{name}", self.kind),
        }
    }
}

/// An object that a pass can write. Every kind that is known at compile time is one.
pub trait StoredObject: Clone + DeserializeOwned + Serialize + Send + Sync + 'static {
    /// The kind in the keys of its passes.
    fn key_kind() -> String;

    /// Its metadata.
    fn object_meta(&self) -> &ObjectMeta;

    /// Where the API server serves it.
    fn api_resource(&self) -> ApiResource;

    /// False if its status is written with the object itself.
    fn has_status_subresource(&self) -> bool {
        true
    }

    /// Its name in plans, logs and Events.
    fn object_id(&self) -> ObjectId {
        let resource = self.api_resource();
        ObjectId::new(&resource.api_version, &resource.kind, self.object_meta())
    }
}

impl<K> StoredObject for K
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Serialize + Send + Sync + 'static,
{
    fn key_kind() -> String {
        K::kind(&()).into()
    }

    fn object_meta(&self) -> &ObjectMeta {
        self.meta()
    }

    fn api_resource(&self) -> ApiResource {
        ApiResource::erase::<K>(&())
    }
}

/// A namespaced kind that is known at compile time.
pub trait Namespaced:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + fmt::Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

impl<K> Namespaced for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + fmt::Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}
