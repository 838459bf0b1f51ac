//! Creates, changes and deletes scale sets.

use async_trait::async_trait;
use azure_core::auth::TokenCredential;
use azure_core::{HttpClient, Method, Request};
use serde_json::{Value, json};

use super::scale_sets::{GET, LIST, parts_of};
use super::transport::{failed, is_not_found, write_failed};
use super::{ScaleSets, model};
use crate::access::invalid;
use crate::members::OWNER_TAG;
use crate::provision::{
    Cloud, Inventory, Order, OwnerKeys, Provisioned, Provisioner, check_empty, with_room,
};
use crate::requests::{PageTokens, changed};
use crate::{Error, ErrorKind};

/// That of the SDK's own calls.
const API_VERSION: &str = "2024-07-01";

#[async_trait]
impl Provisioner for ScaleSets {
    fn cloud(&self) -> Cloud {
        Cloud::Azure
    }

    fn place(&self) -> Result<String, Error> {
        self.location.clone()?;
        Ok(format!("{}/{}", self.subscription, self.resource_group).to_lowercase())
    }

    async fn group_id(&self, name: &str, _: &str) -> Result<String, Error> {
        Ok(format!("{}/{name}", self.collection()))
    }

    async fn inventory(&self, keys: &OwnerKeys, _: &str) -> Result<Inventory, Error> {
        let (mut inventory, mut links, mut next) =
            (Inventory::default(), PageTokens::default(), Some(self.collection()));
        while let Some(link) = next {
            let page = self.call(Method::Get, &link, None, None).await;
            let page = page.map_err(|error| failed(LIST, &error, ErrorKind::Invalid))?;
            for set in page["value"].as_array().ok_or_else(|| malformed(LIST))? {
                inventory
                    .groups
                    .push(model::provisioned(set, keys).ok_or_else(|| malformed(LIST))?);
            }
            next = links.next(LIST, page["nextLink"].as_str())?;
        }
        Ok(inventory)
    }

    async fn provisioned(&self, id: &str, keys: &OwnerKeys) -> Result<Option<Provisioned>, Error> {
        let set = self.stored(id).await?;
        set.map(|set| model::provisioned(&set, keys).ok_or_else(|| malformed(GET))).transpose()
    }

    async fn provision(&self, order: &Order, _: &str) -> Result<(), Error> {
        let (call, method, id, condition, body) = match order {
            Order::CreateGroup(blueprint, _) => {
                let (id, body) = (
                    format!("{}/{}", self.collection(), blueprint.name),
                    model::whole(blueprint, &self.location.clone()?),
                );
                // Without this, it would overwrite a namesake.
                ("creating", Method::Put, id, Some(("if-none-match", "*".into())), Some(body))
            }
            Order::Update { id, blueprint, removed, .. } => {
                let stored = self
                    .stored(id)
                    .await?
                    .filter(|set| set["tags"][OWNER_TAG] == *blueprint.owner.token);
                let stored = stored.ok_or_else(changed)?;
                let condition = stored["etag"].as_str().map(|etag| ("if-match", etag.into()));
                (
                    "updating",
                    Method::Patch,
                    id.clone(),
                    condition,
                    Some(model::changeable(blueprint, &stored, removed)),
                )
            }
            Order::Resize(read, size) => {
                let condition =
                    with_room(self, read, *size).await?.etag.map(|etag| ("if-match", etag));
                (
                    "updating",
                    Method::Patch,
                    read.id.clone(),
                    condition,
                    Some(json!({ "sku": { "capacity": size } })),
                )
            }
            Order::DeleteGroup(read) => {
                check_empty(self, read).await?;
                ("deleting", Method::Delete, read.id.clone(), None, None)
            }
            _ => return Err(invalid("a scale set has no template and no bounds")),
        };
        parts_of(&id)?;
        let sent = self.call(method, &id, condition, body).await.map(drop);
        sent.map_err(|error| write_failed(&format!("{call} the Azure scale set"), &error))
    }
}

impl ScaleSets {
    fn collection(&self) -> String {
        let Self { subscription, resource_group, .. } = self;
        format!(
            "/subscriptions/{subscription}/resourceGroups/{resource_group}/providers/Microsoft.Compute/virtualMachineScaleSets"
        )
    }

    async fn stored(&self, id: &str) -> Result<Option<Value>, Error> {
        parts_of(id)?;
        match self.call(Method::Get, id, None, None).await {
            Err(error) if is_not_found(&error) => Ok(None),
            read => read.map(Some).map_err(|error| failed(GET, &error, ErrorKind::Invalid)),
        }
    }

    /// `link` is a resource's ID, or the link to a further page. Only a read's answer is returned.
    async fn call(
        &self,
        method: Method,
        link: &str,
        condition: Option<(&'static str, String)>,
        body: Option<Value>,
    ) -> azure_core::Result<Value> {
        let (endpoint, credentials, transport) = &self.parts;
        let mut url = endpoint.join(link)?;
        if url.query().is_none() {
            url.query_pairs_mut().append_pair("api-version", API_VERSION);
        }
        let token = credentials
            .get_token(&[endpoint.join(azure_core::auth::DEFAULT_SCOPE_SUFFIX)?.as_str()])
            .await?;
        let mut request = Request::new(url, method);
        request.insert_header("authorization", format!("Bearer {}", token.token.secret()));
        request.insert_header("content-type", "application/json");
        condition.into_iter().for_each(|(name, value)| request.insert_header(name, value));
        body.into_iter().for_each(|body| request.set_body(body.to_string()));
        let reply = transport.execute_request(&request).await?;
        if method == Method::Get { reply.json().await } else { Ok(Value::Null) }
    }
}

fn malformed(call: &str) -> Error {
    Error::new(ErrorKind::Unavailable, format!("{call} gave a malformed answer"))
}
