//! A fake of Azure: scale sets in Resource Manager, Entra sign-in and the metadata service.

mod machines;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::fleet::Fleet;
use super::token::{TOKEN, is_authorized};
use super::{Api, Call, Fault, Files, NewGroup, Reply, Request, Server, TestCloud};
use crate::{Orlop, lock};

const PAGE_SIZE: usize = 20;

/// An empty resource group.
pub struct Azure {
    server: Server,
    state: Arc<State>,
    /// Its token file, and a place for others.
    pub files: Files,
}

#[derive(Default)]
struct State {
    /// By lower-cased name.
    sets: Mutex<BTreeMap<String, Value>>,
    fleet: Mutex<Fleet>,
    varies_case: AtomicBool,
    listings: AtomicUsize,
}

impl Azure {
    /// The subscription.
    pub const SUBSCRIPTION: &str = "00000000-0000-0000-0000-000000000001";
    /// The resource group.
    pub const RESOURCE_GROUP: &str = "Demo-RG";

    /// Starts it.
    pub async fn start() -> Result<Self> {
        let state = Arc::<State>::default();
        Ok(Self { server: Server::start(state.clone()).await?, state, files: Files::new()? })
    }

    /// Edits a scale set's JSON.
    pub fn edit(&self, name: &str, edit: impl FnOnce(&mut Value)) -> Result<()> {
        self.state.edit(name, edit).context("no such scale set")
    }

    /// Launches no more machines, whatever a set's capacity.
    pub fn exhaust(&self) {
        lock(&self.state.fleet).is_exhausted = true;
    }

    /// Has every other listing give IDs and tag keys in upper case.
    pub fn vary_case(&self) {
        self.state.varies_case.store(true, Ordering::SeqCst);
    }

    /// An error in Resource Manager's form.
    pub fn error(status: u16, code: &str) -> Reply {
        let message = format!("Correlation ID {:x}", fastrand::u64(..));
        Reply::new(status, json!({ "error": { "code": code, "message": message } }))
    }
}

fn collection() -> String {
    format!(
        "/subscriptions/{}/resourceGroups/{}/providers/Microsoft.Compute/virtualMachineScaleSets",
        Azure::SUBSCRIPTION,
        Azure::RESOURCE_GROUP
    )
}

#[async_trait]
impl TestCloud for Azure {
    fn server(&self) -> &Server {
        &self.server
    }

    fn configure(&self, orlop: Orlop) -> Orlop {
        (orlop.flag("cloud", "azure").flag("cloud-endpoint", self.server.url()))
            .flag("cloud-token-file", self.files.token())
            .flag("azure-subscription", Self::SUBSCRIPTION)
            .flag("azure-resource-group", Self::RESOURCE_GROUP)
            // Not a flag, as the released version lacks that.
            .env("ORLOP_AZURE_LOCATION", "westeurope")
    }

    fn id(&self, name: &str) -> String {
        format!("{}/{name}", collection())
    }

    fn image(&self, number: u32) -> String {
        format!("/communityGalleries/demo/images/node/versions/{number}.0.0")
    }

    fn groups_for_two_pages(&self) -> usize {
        PAGE_SIZE + 1
    }

    async fn create(&self, group: NewGroup) -> Result<()> {
        let mut set = json!({
            "id": self.id(&group.name),
            "name": group.name,
            "type": "Microsoft.Compute/virtualMachineScaleSets",
            "location": "westeurope",
            "sku": { "name": "Standard_D2s_v5", "tier": "Standard", "capacity": group.size },
            "properties": { "provisioningState": "Succeeded", "orchestrationMode": "Uniform", "overprovision": false, "upgradePolicy": { "mode": "Manual" } },
        });
        for (key, value) in &group.tags {
            set["tags"][key] = json!(value);
        }
        lock(&self.state.sets)
            .insert(group.name.to_lowercase(), with_image(set, self.image(group.image)));
        self.edit(&group.name, |_| {})
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.edit(name, |set| set["sku"]["capacity"] = json!(0))?;
        lock(&self.state.sets).remove(&name.to_lowercase()).map(drop).context("no such scale set")
    }

    async fn set_tag(&self, name: &str, key: &str, value: &str) -> Result<()> {
        self.edit(name, |set| set["tags"][key] = json!(value))
    }

    async fn set_image(&self, name: &str, number: u32) -> Result<()> {
        self.edit(name, |set| *set = with_image(set.take(), self.image(number)))
    }
}

fn with_image(mut set: Value, image: String) -> Value {
    set["properties"]["virtualMachineProfile"]["storageProfile"] =
        json!({ "imageReference": { "communityGalleryImageId": image } });
    set
}

impl State {
    /// Every second page is empty, as Resource Manager's may be.
    fn page(&self, request: &Request, endless: bool) -> Value {
        let number: usize = request.field("$skiptoken").parse().unwrap_or_default();
        let listings = self.listings.fetch_add(usize::from(number == 0), Ordering::SeqCst);
        let sets = lock(&self.sets);
        let count = if number.is_multiple_of(2) { PAGE_SIZE } else { 0 };
        let mut page: Vec<_> =
            sets.values().skip(number / 2 * PAGE_SIZE).take(count).cloned().collect();
        if self.varies_case.load(Ordering::SeqCst) && !listings.is_multiple_of(2) {
            page.iter_mut().for_each(shout);
        }
        let link = ((number / 2 + 1) * PAGE_SIZE < sets.len()).then(|| {
            let (host, next) = (request.header("host"), number + usize::from(!endless));
            format!("http://{host}{}?api-version=2024-07-01&$skiptoken={next}", collection())
        });
        json!({ "value": page, "nextLink": link })
    }
}

fn shout(set: &mut Value) {
    set["id"] = json!(set["id"].as_str().map(str::to_uppercase));
    let tags = set["tags"].as_object().into_iter().flatten();
    set["tags"] = tags.map(|(key, value)| (key.to_uppercase(), value.clone())).collect();
}

/// A token that shows the proof that it was given for.
fn sign_in(request: &Request) -> Reply {
    let managed = request.path.starts_with("/metadata/") && request.header("metadata") == "true";
    let proofs = [request.field("client_assertion"), request.field("client_secret")];
    let proof = if managed { "managed".into() } else { proofs.concat() };
    if proof.is_empty() || proof.starts_with("wrong") {
        return Reply::new(
            401,
            json!({ "error": "invalid_client", "error_description": "AADSTS700" }),
        );
    }
    Reply::new(
        200,
        json!({
            "access_token": format!("{TOKEN}-{proof}"),
            "token_type": "Bearer",
            "expires_in": 3599,
            "ext_expires_in": 3599,
            "expires_on": managed.then_some("32503680000"),
            "resource": request.field("resource"),
        }),
    )
}

#[async_trait]
impl Api for State {
    fn classify(&self, request: &Request) -> Call {
        match request.path.to_lowercase().split_once("/virtualmachinescalesets") {
            Some(_) if request.method != "GET" => Call::Write,
            Some((_, rest)) if rest.contains("/virtualmachines") => Call::Members,
            Some((_, "")) if request.field("$skiptoken").is_empty() => Call::FirstPage,
            Some((_, "")) => Call::LaterPage,
            Some(_) => Call::Group,
            None if request.path.ends_with("/token") => Call::Token,
            None => Call::Other,
        }
    }

    async fn answer(&self, request: &Request, fault: Option<Fault>) -> Result<Reply> {
        let path = request.path.to_lowercase();
        Ok(match (fault, request.call, path.strip_prefix(&collection().to_lowercase())) {
            (Some(Fault::Broken), ..) => Azure::error(500, "InternalServerError"),
            (Some(Fault::Denied), ..) => Azure::error(403, "AuthorizationFailed"),
            (Some(Fault::Throttled), ..) => {
                Reply { retry_after: Some(3), ..Azure::error(429, "OperationNotAllowed") }
            }
            (_, Call::Token, _) => sign_in(request),
            _ if !is_authorized(request) => Azure::error(401, "InvalidAuthenticationToken"),
            _ if request.field("api-version").is_empty() => {
                Azure::error(400, "MissingApiVersionParameter")
            }
            (_, _, None) => Azure::error(404, "ResourceGroupNotFound"),
            (endless, _, Some("")) => Reply::new(200, self.page(request, endless.is_some())),
            (_, Call::Write | Call::Members, Some(rest)) => self.serve_machines(request, rest),
            (_, _, Some(name)) => match lock(&self.sets).get(name.trim_start_matches('/')) {
                Some(set) => Reply::new(200, set),
                None => Azure::error(404, "ResourceNotFound"),
            },
        })
    }
}
