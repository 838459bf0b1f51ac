//! `/metrics`, as Prometheus's own tool reads it.

use orlop_testkit::envoy::XdsServer;
use orlop_testkit::segment::{enter_private_namespaces, run, unpacked};
use orlop_testkit::{Result, http_client};

use crate::envoy_lab::{BINARY, Lab};

/// What Prometheus 2 asks for.
const SCRAPER: &str = "application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5";

#[tokio::test]
async fn each_client_gets_the_format_that_it_asks_for_and_promtool_finds_no_fault() -> Result<()> {
    enter_private_namespaces().await?;
    let (lab, promtool) = (Lab::start().await?, unpacked("promtool")?);
    let (cluster, operator) = (&lab.cluster, lab.orlop.run().await?);
    lab.add_references().await?;
    let server = XdsServer::new(cluster, BINARY.as_ref(), "ds", cluster.admin_kubeconfig()).await?;
    for process in [operator, server.start().await?] {
        process.settled(1).await?;
        let scrape = async |format| {
            let request = http_client()?.get(process.metrics_url()).header("accept", format);
            anyhow::Ok(request.send().await?.text().await?)
        };
        for format in [SCRAPER, "*/*"] {
            assert!(scrape(format).await?.ends_with("# EOF\n"), "{format}");
        }
        std::fs::write("/run/metrics", scrape("text/plain").await?)?;
        run(r#""$1" check metrics < /run/metrics"#, &[&promtool.to_string_lossy()]).await?;
    }
    Ok(())
}
