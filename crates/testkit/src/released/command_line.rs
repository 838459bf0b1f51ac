//! Lists the subcommands and flags of the binaries, by asking them.

use std::path::Path;

use anyhow::Result;

use super::List;
use crate::Orlop;
use crate::generated::CONTROLLERS;

/// Each subcommand, flag, variable and choice. `binary` is the all-in-one, with the others beside it.
pub async fn command_line(binary: &Path) -> Result<List> {
    let mut list = List::new();
    let single = CONTROLLERS.iter().map(|controller| format!("orlop-{controller}"));
    for name in single.chain(["orlop".into()]) {
        let orlop = Orlop::new(binary.with_file_name(&name));
        // Unlike the help, a completion script also has what is hidden.
        let script = orlop.output(&["completions", "elvish"]).await?.success()?;
        for (command, words) in commands(&script) {
            list.extend(words.map(|word| format!("{command} {word}")));
            let arguments: Vec<_> = command.split(' ').skip(1).chain(["--help"]).collect();
            let help = orlop.output(&arguments).await?.success()?;
            list.extend(details(&help).iter().map(|detail| format!("{command} {detail}")));
        }
    }
    Ok(list)
}

/// Each command in an Elvish completion script, with the words that may follow it.
fn commands(script: &str) -> impl Iterator<Item = (String, impl Iterator<Item = &str>)> {
    let blocks = script.split("&'").skip(1).filter_map(|block| block.split_once("'= {"));
    blocks.filter(|(path, _)| !path.contains(";help")).map(|(path, body)| {
        let candidates = body.lines().filter_map(|line| line.trim().strip_prefix("cand "));
        (path.replace(';', " "), candidates.filter_map(|candidate| candidate.split(' ').next()))
    })
}

/// The variable and the choices of each argument in clap's help, short or long.
fn details(help: &str) -> Vec<String> {
    let mut arguments: Vec<String> = Vec::new();
    for line in help.lines() {
        let text = line.trim();
        // A description is indented further than the argument that it belongs to.
        if text.starts_with(['-', '<']) && !line.starts_with("       ") {
            arguments.push(text.into());
        } else if let Some(argument) = arguments.last_mut() {
            *argument += &format!(" {text}");
        }
    }
    let mut details = Vec::new();
    for text in &arguments {
        let name = text.split(' ').find(|word| word.starts_with("--") || word.starts_with('<'));
        let name = name.unwrap_or_default();
        let note = |label| Some(text.split_once(label)?.1.split_once(']')?.0);
        details.extend(note("[env: ").map(|variable| format!("{name} from {variable}")));
        let short = note("[possible values: ").into_iter().flat_map(|list| list.split(", "));
        let long = text.split_once("Possible values:").into_iter();
        let long = long.flat_map(|(_, list)| list.split(" - ").skip(1));
        let choices = short.chain(long.filter_map(|choice| choice.split([':', ' ']).next()));
        details.extend(choices.map(|choice| format!("{name} = {choice}")));
    }
    details
}
