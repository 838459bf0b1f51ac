use clap::builder::{PossibleValuesParser, TypedValueParser};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::prelude::*;

/// The flags that shape the log.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Logging")]
pub struct LogFlags {
    /// The least severe level to log [default: $RUST_LOG, or info]
    #[arg(long, value_name = "LEVEL", ignore_case = true, value_parser = levels())]
    log_level: Option<LevelFilter>,

    /// The form of a line
    #[arg(long, value_name = "FORM", default_value = "json", ignore_case = true)]
    log_encoding: Encoding,

    // marin3r's spelling of `--log-level debug`.
    #[arg(long, hide = true)]
    debug: bool,
}

fn levels() -> impl TypedValueParser<Value = LevelFilter> {
    let names = PossibleValuesParser::new(["trace", "debug", "info", "warn", "error"]);
    names.try_map(|name| name.parse::<LevelFilter>())
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Encoding {
    Json,
    #[value(alias = "console")]
    Text,
}

impl LogFlags {
    /// Sends the log to standard error, unless the process already has a logger.
    pub fn install(&self) {
        let chosen = self.log_level.or(self.debug.then_some(LevelFilter::DEBUG));
        let level = chosen.unwrap_or(LevelFilter::INFO);
        let from_env =
            std::env::var("RUST_LOG").ok().filter(|set| !set.is_empty() && chosen.is_none());
        let levels = from_env.and_then(|directives| directives.parse().ok());
        let levels = levels.unwrap_or_else(|| Targets::new().with_default(level));

        let lines =
            tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let lines = match self.log_encoding {
            Encoding::Json => lines.json().flatten_event(true).boxed(),
            Encoding::Text => lines.boxed(),
        };
        // Libraries log bodies and headers, secrets among them. Their errors reach us as values.
        let ours = filter_fn(|line| line.target().starts_with("orlop"));
        let _ = tracing_subscriber::registry().with(lines).with(levels).with(ours).try_init();
    }
}
