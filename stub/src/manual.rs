//! The manual that every installer carries, since a site has no web: `help`, `man` and `completions`.

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{Command, Subcommand};
use clap_complete::Shell;

use crate::{exit, output};

macro_rules! pages {
    ($($folder:literal: $($name:literal)*;)*) => {
        &[$($(($name, include_str!(concat!("../docs/", $folder, "/", $name, ".md"))),)*)*]
    };
}

/// Each topic with its page, whose first line is its title.
const TOPICS: &[(&str, &str)] = pages! {
    "officer": "approve";
    "operator": "install" "upgrade" "backup" "operate" "values" "logs" "data" "certificates" "hardened" "media" "compose"
        "kubernetes" "servers" "appliance";
    ".": "security";
};

#[derive(Subcommand)]
pub enum ManualCommand {
    /// List the topics of the manual, or show a topic or a command's help
    Help {
        /// A topic, or a command
        #[arg(value_name = "TOPIC")]
        words: Vec<String>,
    },
    /// Print a man page with every command
    Man,
    /// Print the completions for a shell
    Completions { shell: Shell },
}

impl ManualCommand {
    /// `parser` has the commands of the program that is called `name`.
    pub fn run(self, parser: Command, name: &str) -> ExitCode {
        let file = name.rsplit('/').next().unwrap_or(name);
        let text = match self {
            Self::Help { words } => help(parser.bin_name(name), name, &words),
            Self::Man => man_page(parser.display_name(file).bin_name(file)),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut { parser }, file, &mut script);
                String::from_utf8(script).map_err(Into::into)
            }
        };
        text.and_then(output::print).map_err(output::error).map_or(exit::BAD_INPUT.into(), |()| ExitCode::SUCCESS)
    }
}

fn help(mut parser: Command, name: &str, words: &[String]) -> Result<String> {
    parser.build();
    let command = words.iter().try_fold(&parser, |command, word| command.find_subcommand(word));
    let usage = command.map(|command| command.clone().render_long_help().to_string());
    let row = |(topic, page): &(&str, &str)| format!("  {topic:14}{}\n", &page.lines().next().unwrap_or_default()[2..]);
    let topics = format!("Topics, for `{name} help TOPIC`:\n{}", String::from_iter(TOPICS.iter().map(row)));
    Ok(match (usage, TOPICS.iter().find(|(topic, _)| words == [*topic])) {
        (Some(usage), _) if words.is_empty() => format!("{usage}\n{topics}"),
        (usage, Some((_, page))) => usage.map(|usage| usage + "\n").unwrap_or_default() + &without_links(page),
        (Some(usage), None) => usage,
        (None, None) if words == ["topics"] => topics,
        (None, None) => bail!("`{}` is no command and no topic. {}", words.join(" "), topics.trim_end()),
    })
}

/// A link keeps its text, and names the topic that it leads to.
fn without_links(page: &str) -> String {
    let mut pieces = page.split("](");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for (target, rest) in pieces.map(|piece| piece.split_once(')').unwrap_or(("", piece))) {
        text.rfind('[').map(|bracket| text.remove(bracket));
        let page = target.split(".md").next().unwrap_or_default();
        let is_carried = |topic: &str| {
            ["", "../", "operator/", "../operator/", "officer/", "../officer/"]
                .map(|folder| format!("{folder}{topic}"))
                .iter()
                .any(|it| it == page)
        };
        text.extend(TOPICS.iter().find(|(topic, _)| is_carried(topic)).map(|(topic, _)| format!(" (`help {topic}`)")));
        text += rest;
    }
    text
}

/// One page, since a site has nowhere to look for more.
fn man_page(mut parser: Command) -> Result<String> {
    parser.build();
    let mut page = Vec::new();
    let manual = clap_mangen::Man::new(parser.clone());
    manual.render_title(&mut page)?;
    manual.render_name_section(&mut page)?;
    manual.render_synopsis_section(&mut page)?;
    manual.render_extra_section(&mut page)?;
    for command in parser.get_subcommands().flat_map(|command| [command].into_iter().chain(command.get_subcommands())) {
        let (manual, mut part) = (clap_mangen::Man::new(command.clone()), Vec::new());
        manual.render_synopsis_section(&mut part)?;
        manual.render_description_section(&mut part)?;
        manual.render_options_section(&mut part)?;
        let title = command.get_bin_name().unwrap_or_default().split_once(' ').unwrap_or_default().1.to_uppercase();
        page.extend(format!(".SH \"{title}\"\n{}", String::from_utf8(part)?.replace(".SH ", ".SS ")).bytes());
    }
    Ok(String::from_utf8(page)?)
}
