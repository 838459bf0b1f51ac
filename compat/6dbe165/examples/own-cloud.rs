//! Orlop's `scaling-group` controller on a cloud of one's own: here, a JSON file of racks.
//!
//! `own-cloud racks.json`, where the file is like `{"rack-a": {"cluster": "demo", "image": "v1", "size": 4}}`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context as _;
use orlop_cloud::{
    Conventions, Error, ErrorKind, Group, Image, Listing, NodeGroups, Tag, async_trait,
};
use orlop_reconcile::{CancellationToken, Context, Controller};
use orlop_scaling_group::{NodeRole, ScalingGroupController, Settings};
use serde_json::{Map, Value};

struct Racks(PathBuf);

impl Racks {
    /// A failure must stay one: an empty list would have the ScalingGroups deleted.
    async fn read(&self) -> Result<Vec<Group>, Error> {
        let failed = |error: &dyn ToString| {
            Error::new(ErrorKind::Unavailable, "the racks cannot be read")
                .with_detail(&error.to_string())
        };
        let bytes = tokio::fs::read(&self.0).await.map_err(|error| failed(&error))?;
        let racks: Map<String, Value> =
            serde_json::from_slice(&bytes).map_err(|error| failed(&error))?;
        let group = |(name, rack): (&String, &Value)| {
            let image =
                rack["image"].as_str().map_or(Image::Unavailable("it has none".into()), |image| {
                    Image::Known(image.into())
                });
            let mut group = Group::new(name, name, image);
            group.tags =
                rack["cluster"].as_str().map(|cluster| ("cluster", cluster)).into_iter().collect();
            group.size = rack["size"].as_i64();
            group
        };
        Ok(racks.iter().map(group).collect())
    }
}

#[async_trait]
impl NodeGroups for Racks {
    fn conventions(&self) -> Conventions {
        Conventions::new("externalgrpc")
    }

    async fn list(&self, owner: &Tag) -> Result<Listing, Error> {
        let mut listing = Listing::default();
        listing.groups =
            self.read().await?.into_iter().filter(|group| group.tags.has(owner)).collect();
        Ok(listing)
    }

    async fn get(&self, id: &str) -> Result<Option<Group>, Error> {
        Ok(self.read().await?.into_iter().find(|group| group.id == id))
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let racks = Racks(std::env::args_os().nth(1).context("give the file of racks")?.into());
    let mut settings = Settings::new("demo");
    (settings.uid_tag, settings.default_role) = ("cluster".into(), Some(NodeRole::Worker));
    let controller = ScalingGroupController::new(Arc::new(racks), settings)?;

    let stop = CancellationToken::new();
    let context = Context::new(kube::Client::try_default().await?, stop.clone());
    tokio::spawn(async move { tokio::signal::ctrl_c().await.map(|()| stop.cancel()) });
    Ok(controller.run(context).await?)
}
