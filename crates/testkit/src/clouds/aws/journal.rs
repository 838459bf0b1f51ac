//! Records the writes to an account, and builds the same account again from them.
//!
//! moto draws its IDs at random. Seeded alike before each write, it draws the same ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::{Api, Aws, Call, Fault, Moto, Reply, Request, Server};

/// A call that changed the account.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Write {
    region: String,
    service: String,
    fields: BTreeMap<String, String>,
    /// The IDs in the reply.
    ids: Vec<String>,
}

/// A second endpoint of an account, which keeps the writes that pass through it.
pub(crate) struct Journal {
    pub(crate) server: Server,
    recorder: Arc<Recorder>,
}

impl Journal {
    pub(crate) async fn writes(&self) -> Vec<Write> {
        self.recorder.writes.lock().await.clone()
    }
}

impl Aws {
    pub(crate) async fn journal(&self) -> Result<Journal> {
        let recorder = Arc::new(Recorder { moto: self.moto.clone(), writes: Mutex::default() });
        Ok(Journal { server: Server::start(recorder.clone()).await?, recorder })
    }

    pub(crate) async fn replay(&self, writes: &[Write]) -> Result<()> {
        for (seed, write) in writes.iter().enumerate() {
            let action = write.fields.get("Action").map_or("", String::as_str);
            let fields = write.fields.iter().filter(|(key, _)| *key != "Action");
            let fields: Vec<_> = fields.map(|(key, value)| (&**key, &**value)).collect();
            self.moto.seed(seed).await?;
            let made = ids(&self.moto.call(&write.region, &write.service, action, &fields).await?);
            ensure!(made == write.ids, "{action} made {made:?}, and not {:?}", write.ids);
        }
        Ok(())
    }
}

struct Recorder {
    moto: Arc<Moto>,
    writes: Mutex<Vec<Write>>,
}

#[async_trait]
impl Api for Recorder {
    fn classify(&self, request: &Request) -> Call {
        self.moto.classify(request)
    }

    async fn answer(&self, request: &Request, fault: Option<Fault>) -> Result<Reply> {
        // Reads draw numbers too, so none may come between a seed and its write.
        let mut writes = self.writes.lock().await;
        if ["Describe", "Get"].iter().any(|read| request.field("Action").starts_with(read)) {
            return self.moto.answer(request, fault).await;
        }
        let scope: Vec<_> = request.header("authorization").split('/').collect();
        let [_, _, region, service, ..] = scope[..] else { bail!("the request is not signed") };
        self.moto.seed(writes.len()).await?;
        let reply = self.moto.answer(request, fault).await?;
        if reply.status == 200 {
            let (fields, ids) = (request.fields.clone(), ids(&reply.body));
            writes.push(Write { region: region.into(), service: service.into(), fields, ids });
        }
        Ok(reply)
    }
}

impl Moto {
    async fn seed(&self, seed: usize) -> Result<()> {
        let url = format!("{}/moto-api/seed?a={seed}", self.port.url());
        self.http.post(url).send().await?.error_for_status()?;
        Ok(())
    }
}

fn ids(xml: &str) -> Vec<String> {
    let is_id = |element: &str| {
        (element.ends_with("Id") || element.ends_with("Arn"))
            && !element.starts_with('/')
            && !element.eq_ignore_ascii_case("requestId")
    };
    let elements = xml.split('<').filter_map(|part| part.split_once('>'));
    let mut ids: Vec<String> =
        elements.filter(|(element, _)| is_id(element)).map(|(_, text)| text.into()).collect();
    ids.sort();
    ids
}
