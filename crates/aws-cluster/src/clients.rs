use std::collections::BTreeMap;
use std::sync::Arc;

use orlop_cloud::Error;
use orlop_cloud::network::{Network, Regions};
use tokio::sync::Mutex;

/// Where a controller gets its AWS clients.
pub struct Clients(Source);

enum Source {
    Injected(Arc<dyn Network>),
    PerRegion(Arc<dyn Regions>, Mutex<BTreeMap<String, Arc<dyn Network>>>),
}

impl Clients {
    /// Connects to each region when it is first needed, and keeps the client. A failure is not kept.
    pub fn per_region(regions: Arc<dyn Regions>) -> Self {
        Self(Source::PerRegion(regions, Mutex::default()))
    }

    /// Uses `client` whatever the region.
    pub fn injected(client: Arc<dyn Network>) -> Self {
        Self(Source::Injected(client))
    }

    pub(crate) async fn connected(&self) -> Vec<Arc<dyn Network>> {
        match &self.0 {
            Source::Injected(client) => vec![client.clone()],
            Source::PerRegion(_, cache) => cache.lock().await.values().cloned().collect(),
        }
    }

    pub(crate) async fn get(&self, region: &str) -> Result<Arc<dyn Network>, Error> {
        let (regions, mut cache) = match &self.0 {
            Source::Injected(client) => return Ok(client.clone()),
            Source::PerRegion(regions, cache) => (regions, cache.lock().await),
        };
        if let Some(client) = cache.get(region) {
            return Ok(client.clone());
        }
        let client = regions.connect(region).await?;
        cache.insert(region.into(), client.clone());
        Ok(client)
    }
}

#[cfg(test)]
mod tests {
    use orlop_cloud::ErrorKind;
    use orlop_reconcile::lock;
    use orlop_testkit::clouds::StrictAws;

    use super::*;

    #[derive(Default)]
    struct FailsFirst(std::sync::Mutex<Vec<String>>);

    #[async_trait::async_trait]
    impl Regions for FailsFirst {
        async fn connect(&self, region: &str) -> Result<Arc<dyn Network>, Error> {
            lock(&self.0).push(region.into());
            match lock(&self.0).len() {
                1 => Err(Error::new(ErrorKind::Unavailable, "no")),
                _ => Ok(Arc::new(StrictAws::default())),
            }
        }
    }

    #[tokio::test]
    async fn a_region_is_connected_once_and_a_failure_is_not_remembered() {
        let regions = Arc::new(FailsFirst::default());
        let clients = Clients::per_region(regions.clone());
        assert!(clients.get("a").await.is_err());
        for region in ["a", "b", "a", "b"] {
            clients.get(region).await.unwrap();
        }
        assert_eq!(*lock(&regions.0), ["a", "a", "b"]);
    }
}
