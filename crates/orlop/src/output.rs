//! Writes to the terminal.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use serde::Serialize;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Form {
    Text,
    Json,
}

/// The values are those of ANSI's escape codes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    Plain = 0,
    Bold = 1,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

impl Style {
    /// For a line that tells of an added or a removed value.
    pub(crate) fn of_edit(line: &str) -> Self {
        match line.get(..2) {
            Some("+ ") => Self::Green,
            Some("- ") => Self::Red,
            _ => Self::Plain,
        }
    }
}

/// Lines for people. What they quote from manifests, objects and Envoy cannot steer the terminal.
#[derive(Default)]
pub(crate) struct Text(Vec<(Style, String)>);

impl Text {
    pub(crate) fn line(&mut self, style: Style, line: impl Display) {
        self.0.push((style, plain(&line.to_string())));
    }

    /// Columns are as wide as their longest cell.
    pub(crate) fn table<const N: usize>(
        &mut self,
        head: [&str; N],
        rows: Vec<(Style, [String; N])>,
    ) {
        let rows = Vec::from_iter([(Style::Plain, head.map(String::from))].into_iter().chain(rows));
        let width = |column: usize| {
            rows.iter().map(|(_, row)| row[column].chars().count()).max().unwrap_or_default()
        };
        let widths: [usize; N] =
            std::array::from_fn(|column| if column + 1 < N { width(column).min(256) } else { 0 });
        for (style, row) in &rows {
            let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
            self.line(*style, Vec::from_iter(cells).join("  ").trim_end());
        }
    }

    pub(crate) fn print(&self) -> io::Result<()> {
        let has_colour = io::stdout().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
        let styled = |(style, line): &(Style, String)| match has_colour && *style != Style::Plain {
            true => format!("\x1b[{}m{line}\x1b[0m\n", *style as u8),
            false => format!("{line}\n"),
        };
        print(&String::from_iter(self.0.iter().map(styled)))
    }
}

/// The controls, and the marks that turn the direction of text.
fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn plain(text: &str) -> String {
    text.replace(steers, " ")
}

/// Prints a result. A reader that has seen enough, such as `head`, is no error.
pub(crate) fn print(text: &str) -> io::Result<()> {
    match io::stdout().lock().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

pub(crate) fn json(value: &impl Serialize) -> io::Result<()> {
    let mut text = String::new();
    for c in serde_json::to_string_pretty(value)?.chars() {
        // JSON itself escapes only those below the space.
        if c != '\n' && steers(c) {
            text += &format!("\\u{:04x}", u32::from(c))
        } else {
            text.push(c)
        }
    }
    print(&(text + "\n"))
}

/// Prints an error as one line. Ours say their cause themselves, so sources are left out.
pub(crate) fn error(error: &dyn Display) {
    let text = plain(&error.to_string());
    let _ =
        writeln!(io::stderr(), "error: {}", text.split_whitespace().collect::<Vec<_>>().join(" "));
}

/// Prints a remark that must stay out of a pipe.
pub(crate) fn note(text: &dyn Display) {
    let _ = writeln!(io::stderr(), "{}", plain(&text.to_string()));
}
