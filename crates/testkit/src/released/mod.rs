//! What each release offered and stored, as recorded under `compat/`.

mod chart;
mod command_line;
mod edge;
mod metrics;
mod release;
mod scenario;
mod world;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::Result;

pub use chart::chart_values;
pub use command_line::command_line;
pub use release::Release;
pub use world::{Cloud, World};

/// One line for each thing that is promised.
pub type List = BTreeSet<String>;

/// The file of a release that lists its subcommands and flags.
pub const COMMAND_LINE: &str = "command-line.txt";
/// The one that lists its chart's values.
pub const CHART_VALUES: &str = "chart-values.txt";
/// The one that lists its metrics.
pub const METRICS: &str = "metrics.txt";
/// Where the examples' sources are, from the repository's root.
pub const EXAMPLES: &str = "examples/src/bin";

impl Release {
    /// Records `checkout`, but for its libraries. `binary` is its all-in-one, beside the others.
    pub async fn record(&self, checkout: &Path, binary: &Path) -> Result<()> {
        for example in fs::read_dir(checkout.join(EXAMPLES))? {
            let example = example?;
            let name = format!("examples/{}", example.file_name().display());
            self.write(&name, fs::read(example.path())?)?;
        }
        self.write_list(COMMAND_LINE, &command_line(binary).await?)?;
        self.write_list(CHART_VALUES, &chart_values(checkout)?)?;
        for cloud in [Cloud::Aws, Cloud::Azure, Cloud::Gcp] {
            scenario::record(&World::start(binary, cloud).await?, self).await?;
        }
        let world = World::start(binary, Cloud::Aws).await?;
        world.restore(self).await?;
        self.write_list(METRICS, &world.run_until_settled().await?)
    }
}
