//! A client that reads the cluster as it would be. It sends nothing but reads.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::{Method, Request, Response, StatusCode, Uri};
use kube::Client;
use kube::client::Body;
use orlop_reconcile::PREVIEWED;
use serde_json::{Value, json};
use tower::BoxError;

use crate::manifests::text_at;

/// Where an object is stored, in whichever version. A cluster-scoped one has `""` as its namespace.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct Place {
    pub(super) group: String,
    pub(super) plural: String,
    pub(super) namespace: String,
    pub(super) name: String,
}

impl Place {
    /// A collection has `""` as its name, and as its namespace if it spans them all.
    fn of(path: &str) -> Option<Self> {
        let parts = Vec::from_iter(path.split('/').skip(1));
        let (group, rest) = match &parts[..] {
            ["api", _, rest @ ..] => ("", rest),
            ["apis", group, _, rest @ ..] => (*group, rest),
            _ => return None,
        };
        let [namespace, plural, name] = match *rest {
            [plural] => ["", plural, ""],
            [plural, name] => ["", plural, name],
            ["namespaces", namespace, plural] => [namespace, plural, ""],
            ["namespaces", namespace, plural, name] => [namespace, plural, name],
            _ => return None,
        };
        Some(Self {
            group: group.into(),
            plural: plural.into(),
            namespace: namespace.into(),
            name: name.into(),
        })
    }

    fn holds(&self, other: &Self) -> bool {
        (&self.group, &self.plural) == (&other.group, &other.plural)
            && (self.namespace.is_empty() || self.namespace == other.namespace)
    }
}

/// The objects that would differ, with `None` for one that would be gone.
#[derive(Default)]
pub(super) struct Overlay(BTreeMap<Place, Option<Value>>);

impl Overlay {
    pub(super) fn set(&mut self, place: Place, mut object: Option<Value>) {
        object
            .iter_mut()
            .for_each(|object| object["metadata"]["annotations"][PREVIEWED] = json!("true"));
        self.0.insert(place, object);
    }

    pub(super) fn has(&self, place: &Place) -> bool {
        self.0.contains_key(place)
    }

    pub(super) fn over(self, client: Client) -> Client {
        let (overlay, namespace) = (Arc::new(self), client.default_namespace().to_owned());
        let service = tower::service_fn(move |request| {
            let (overlay, client) = (overlay.clone(), client.clone());
            async move { overlay.answer(&client, request).await }
        });
        Client::new(service, namespace)
    }

    async fn answer(
        &self,
        client: &Client,
        request: Request<Body>,
    ) -> Result<Response<Body>, BoxError> {
        if request.method() != Method::GET {
            return Err("a plan writes nothing".into());
        }
        let uri = request.uri().clone();
        let Some(asked) = Place::of(uri.path()) else { return Ok(client.send(request).await?) };
        let reply = |status, body: &Value| {
            Ok(Response::builder().status(status).body(body.to_string().into_bytes().into())?)
        };
        match self.0.get(&asked) {
            Some(Some(object)) => return reply(StatusCode::OK, object),
            Some(None) => {
                let gone = json!({ "kind": "Status", "status": "Failure", "reason": "NotFound", "message": "not found", "code": 404 });
                return reply(StatusCode::NOT_FOUND, &gone);
            }
            None => {}
        }
        let response = client.send(request).await?;
        if !(asked.name.is_empty()
            && response.status().is_success()
            && self.0.keys().any(|place| asked.holds(place)))
        {
            return Ok(response);
        }
        let mut page: Value = serde_json::from_slice(&response.into_body().collect_bytes().await?)?;
        self.edit_page(&asked, &uri, &mut page);
        reply(StatusCode::OK, &page)
    }

    /// Takes our objects off every page of a list, and puts those that are selected on the last.
    fn edit_page(&self, collection: &Place, uri: &Uri, page: &mut Value) {
        let is_last = text_at(page, "/metadata/continue").is_empty();
        let Some(page) = page.as_object_mut() else { return };
        // An empty list of metadata has `null`.
        let mut items =
            if let Some(Value::Array(items)) = page.remove("items") { items } else { Vec::new() };
        items.retain(|item| {
            let [namespace, name] = ["/metadata/namespace", "/metadata/name"]
                .map(|pointer| text_at(item, pointer).into());
            !self.has(&Place { namespace, name, ..collection.clone() })
        });
        let ours = self.0.iter().filter(|(place, _)| is_last && collection.holds(place));
        items.extend(
            ours.filter_map(|(_, object)| object.clone()).filter(|object| is_selected(object, uri)),
        );
        page.insert("items".into(), items.into());
    }
}

/// The controllers select only by `key=value`.
fn is_selected(object: &Value, uri: &Uri) -> bool {
    url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).all(
        |(parameter, selector)| {
            selector.split(',').filter_map(|term| term.split_once('=')).all(|(key, value)| {
                match &*parameter {
                    "labelSelector" => object["metadata"]["labels"][key] == value,
                    "fieldSelector" => {
                        text_at(object, &format!("/{}", key.replace('.', "/"))) == value
                    }
                    _ => true,
                }
            })
        },
    )
}
