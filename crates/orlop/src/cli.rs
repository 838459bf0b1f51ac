//! Parses the command line and runs a subcommand.

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use clap_complete::Shell;
use orlop_manager::{ClusterFlags, LogFlags, RunFlags};

use crate::controllers::{Entry, Workload};
use crate::{crds, list, output, plan, rbac, status, validate};

/// Runs the binary `name`, which holds the controllers `entries`.
pub fn main(name: &'static str, entries: &[Entry]) -> ExitCode {
    // It fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    parse(name, entries).and_then(|matches| execute(name, entries, &matches)).unwrap_or_else(
        |error| {
            output::error(&error);
            ExitCode::FAILURE
        },
    )
}

fn parse(name: &'static str, entries: &[Entry]) -> Result<ArgMatches> {
    command(name, entries).try_get_matches().map_err(|error| match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => error.exit(),
        // clap's own exit code is 2, which for `plan` means that there are changes.
        ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            let _ = error.print();
            std::process::exit(1)
        }
        _ => anyhow::Error::msg(one_line(name, &error)),
    })
}

fn execute(name: &'static str, entries: &[Entry], matches: &ArgMatches) -> Result<ExitCode> {
    let (subcommand, matches) = matches.subcommand().context("no subcommand was given")?;
    if subcommand == "completions" {
        let (shell, mut script) =
            (matches.get_one::<Shell>("shell").context("no shell was given")?, Vec::new());
        clap_complete::generate(*shell, &mut command(name, entries), name, &mut script);
        output::print(&String::from_utf8(script)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    if subcommand == "controllers" {
        return list::print(entries).map(|()| ExitCode::SUCCESS);
    }
    if subcommand == "validate" {
        return validate::run(entries, &validate::Flags::from_arg_matches(matches)?);
    }
    // The work is I/O, and handing it between threads costs more than it gains. Only the xDS server
    // computes, and that must not hold up its streams.
    let mut runtime = match subcommand {
        "discovery-service" => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = runtime.worker_threads(2).enable_all().build()?;
    let outcome = runtime.block_on(async {
        if let Some(workload) = workloads(entries).find(|workload| workload.name == subcommand) {
            LogFlags::from_arg_matches(matches)?.install();
            return (workload.run)(matches).await.map(|()| ExitCode::SUCCESS);
        }
        if let Some(command) = own_commands(entries).find(|command| command.name == subcommand) {
            return (command.run)(matches).await.map(|()| ExitCode::SUCCESS);
        }
        let chosen = choose(entries, matches)?;
        match subcommand {
            "crds" => {
                let flags = crds::Flags::from_arg_matches(matches)?;
                return crds::print(&chosen, &flags).await.map(|()| ExitCode::SUCCESS);
            }
            "rbac" => return rbac::print(&chosen).map(|()| ExitCode::SUCCESS),
            "status" => {
                let context = ClusterFlags::from_arg_matches(matches)?.connect().await?;
                return status::print(&chosen, context, &status::Flags::from_arg_matches(matches)?)
                    .await;
            }
            _ => {}
        }
        let mut controllers = Vec::new();
        for entry in &chosen {
            controllers.push((entry.build)(matches).await?);
        }
        let cluster = ClusterFlags::from_arg_matches(matches)?;
        LogFlags::from_arg_matches(matches)?.install();
        if subcommand == "plan" {
            return plan::print(&chosen, &controllers, cluster.connect().await?, matches).await;
        }
        let flags = RunFlags::from_arg_matches(matches)?;
        orlop_manager::run(&cluster, &flags, controllers, orlop_manager::stop_on_signals()?)
            .await?;
        Ok(ExitCode::SUCCESS)
    });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

fn command(name: &'static str, entries: &[Entry]) -> Command {
    let controllers = Arg::new("controllers")
        .long("controllers")
        .value_name("NAMES")
        .value_delimiter(',')
        .action(ArgAction::Append)
        .help(format!("Which controllers: {}", choices(entries)));
    // In the all-in-one there is no default, as each controller replaces a tool that may be running.
    let chosen = match name {
        "orlop" => controllers.clone(),
        _ => controllers.clone().default_value("all").hide(true),
    };
    let with_controllers = |command: Command| {
        let command = entries.iter().fold(command, |command, entry| (entry.add_flags)(command));
        LogFlags::augment_args(ClusterFlags::augment_args(command))
    };

    let run = RunFlags::augment_args(with_controllers(Command::new("run").arg(chosen.clone())));
    let plan = with_controllers(plan::Flags::augment_args(Command::new("plan").arg(chosen)));
    let over_all = |name| Command::new(name).arg(controllers.clone().default_value("all"));
    let crds = crds::Flags::augment_args(over_all("crds"));
    let status = ClusterFlags::augment_args(status::Flags::augment_args(over_all("status")));
    let shell = Arg::new("shell").required(true).value_parser(clap::value_parser!(Shell));
    let subcommands = [
        run.about("Run controllers until SIGTERM"),
        plan.about("Show what `run` would change now, or after -f is applied. Exit 0: nothing; 2: changes; 1: an error"),
        status.about("Show how each object fares, and why"),
        crds.about("Print the CRDs as YAML"),
        validate::Flags::augment_args(Command::new("validate"))
            .about("Check manifests, with no cluster. Exit 1 if any is invalid"),
        Command::new("completions").arg(shell).about("Print a shell's completion script"),
        over_all("rbac").hide(true),
        Command::new("controllers").hide(true),
    ];
    let in_pods = workloads(entries).map(|workload| {
        let command = (workload.add_flags)(Command::new(workload.name));
        let about = format!("In pods: {}", command.get_about().cloned().unwrap_or_default());
        LogFlags::augment_args(command).about(about)
    });
    Command::new(name)
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .version(env!("CARGO_PKG_VERSION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands(
            subcommands
                .into_iter()
                .chain(
                    own_commands(entries)
                        .map(|command| (command.add_flags)(Command::new(command.name))),
                )
                .chain(in_pods)
                .map(|command| command.mut_args(from_environment)),
        )
}

fn workloads(entries: &[Entry]) -> impl Iterator<Item = &Workload> {
    entries.iter().flat_map(|entry| entry.workloads)
}

fn own_commands(entries: &[Entry]) -> impl Iterator<Item = &Workload> {
    entries.iter().filter_map(|entry| entry.extras).flat_map(|extras| extras.commands)
}

/// Lets `ORLOP_SOME_FLAG` stand in for `--some-flag`.
fn from_environment(flag: Arg) -> Arg {
    // A variable that is meant for `validate` must not turn a plan into a preview.
    match flag.get_long().filter(|_| flag.get_id() != "manifests").map(variable_for) {
        Some(name) => flag.env(name).hide_env_values(true),
        None => flag,
    }
}

pub(crate) fn variable_for(flag: &str) -> String {
    format!("ORLOP_{}", flag.to_uppercase().replace('-', "_"))
}

fn choose<'a>(entries: &'a [Entry], matches: &ArgMatches) -> Result<Vec<&'a Entry>> {
    let fix = format!("set --controllers to {}", choices(entries));
    let Some(asked) = matches.get_many::<String>("controllers") else {
        bail!("no controller is chosen; {fix}");
    };
    let asked: Vec<_> = asked.map(|name| name.trim()).collect();
    let known = |name: &str| name == "all" || entries.iter().any(|entry| entry.name == name);
    if let Some(unknown) = asked.iter().find(|name| !known(name)) {
        bail!("this binary has no controller {unknown:?}; {fix}");
    }
    Ok(entries
        .iter()
        .filter(|entry| {
            asked.contains(&entry.name) || (asked.contains(&"all") && is_in_all(entry, entries))
        })
        .collect())
}

fn is_in_all(entry: &Entry, entries: &[Entry]) -> bool {
    !entry.must_be_named || entries.len() == 1
}

fn choices(entries: &[Entry]) -> String {
    let names = |in_all| {
        let chosen = entries.iter().filter(|entry| is_in_all(entry, entries) == in_all);
        Vec::from_iter(chosen.map(|entry| entry.name)).join(", ")
    };
    match &*names(false) {
        "" => format!("all, or some of {}", names(true)),
        apart => format!("all, or some of {}; and {apart}, which all leaves out", names(true)),
    }
}

/// clap's cause and tip, without its usage block.
fn one_line(binary: &str, error: &clap::Error) -> String {
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let said = paragraphs.take_while(|p| !p.starts_with("Usage:") && !p.starts_with("For more"));
    let said: Vec<_> = said.map(str::trim).collect();
    format!("{}; see `{binary} help <command>`", said.join("; "))
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_flags_clash() {
        super::command("orlop", crate::controllers::ALL).debug_assert();
    }
}
