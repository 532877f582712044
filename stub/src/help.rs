//! What `--help` says beyond the definitions: the product, an example, and only the options that apply.

use std::path::Path;

use clap::{Arg, Command};
use knarr::archive::Archive;
use knarr::internal::product::part;
use knarr::internal::text::printable;

const EXAMPLES: &[(&str, &str)] = &[
    ("install", "--trust release.pub --set site_name=north"),
    ("plan", "--trust release.pub"),
    ("verify", "--trust release.pub"),
    ("inspect", "--json"),
    ("extract", "--to unpacked flow.ron apps/web/"),
    ("export", "--trust release.pub --format ova -o site.ova"),
    ("split", "site.run --size dvd --parity 10% -o discs"),
    ("protect", "site.run --parity 10%"),
    ("diff", "site-1.0.run site-1.1.run -o site.patch"),
    ("join", "discs -o site.run"),
    ("repair", "site.run -o fixed.run"),
    ("patch", "site-1.0.run site.patch -o site-1.1.run"),
    ("status", "--json"),
    ("rollback", "--restore-data"),
    ("uninstall", "--purge"),
    ("logs", "--since 10m -f web"),
    ("start", "web"),
    ("stop", "web"),
    ("restart", "web"),
    ("configure", "--set site_name=south"),
    ("certificate", "ca > ca.pem"),
    ("ca", "> ca.pem"),
    ("request", "> request.csr"),
    ("values", "--reveal"),
    ("shell", "-- df -h"),
    ("compose", "chat -- exec db psql"),
    ("backup", "-o site.backup --to ~/.ssh/id_ed25519.pub"),
    ("restore", "site.backup --identity ~/.ssh/id_ed25519"),
    ("history", "--json"),
    ("support", "> report.txt"),
    ("trust", "list"),
    ("list", "--json"),
    ("add", "next-release.pub"),
    ("revoke", "old-release.pub"),
    ("threshold", "2"),
    ("help", "upgrade"),
    ("man", "| man -l -"),
    ("completions", "bash"),
];

/// Every command takes the shared options. Its help lists those that mean something to it.
const APPLIES_TO: &[(&str, &str)] = &[
    ("trust threshold", "install plan restore verify inspect extract export join repair patch"),
    ("base", "install plan verify inspect extract export"),
    ("set set_file values", "install plan restore configure export request status uninstall"),
    ("here", "install plan restore"),
    ("accel", "install plan restore configure"),
    ("service_manager", "install plan restore status uninstall"),
    ("yes", "install restore configure rollback uninstall backup start stop restart join"),
];

const EXIT_CODES: &str = "Exit codes: 0 done; 2 bad usage or input, 3 verification failed, 4 preflight refused, each with \
                          nothing changed; 1 a failure after the first change, a read error, or an unhealthy site.";

/// Gives an example to the site commands in `parser`, and to `parser` itself if it has none.
pub fn with_examples(parser: Command, program: &str) -> Command {
    let parser = add(parser, program);
    let first = parser.get_subcommands().next().and_then(|first| first.get_after_help()).map(ToString::to_string);
    match (parser.get_after_help(), first) {
        (None, Some(example)) => parser.after_help(format!("{example}\n\n{EXIT_CODES}")),
        _ => parser,
    }
}

fn add(parser: Command, before: &str) -> Command {
    parser.mut_subcommands(|command| {
        let words = format!("{before} {}", command.get_name());
        let file =
            if command.get_arguments().any(|argument| argument.get_id() == "installer") { " site.run" } else { "" };
        match EXAMPLES.iter().find(|(name, _)| *name == command.get_name() && command.get_after_help().is_none()) {
            Some((_, options)) => {
                let name = command.get_name().to_owned();
                let command = add(command, &words).mut_args(|option| hiding_if_idle(option, &name));
                command.after_help(format!("Example:\n  {words}{file} {options}"))
            }
            None => command,
        }
    })
}

fn hiding_if_idle(option: Arg, command: &str) -> Arg {
    let has = |list: &str, word: &str| list.split(' ').any(|it| it == word);
    let is_idle =
        APPLIES_TO.iter().any(|(ids, commands)| has(ids, option.get_id().as_str()) && !has(commands, command));
    if is_idle { option.hide(true) } else { option }
}

/// Begins the help with the product in the installer `file`.
pub(crate) fn about_product(parser: Command, file: &Path) -> Command {
    let Ok(archive) = Archive::open(file) else { return parser };
    let (statement, own) = (&archive.seal().statement, parser.get_about().map(ToString::to_string).unwrap_or_default());
    let own = archive
        .part(part::PROBE)
        .map_or(own, |_| "A probe: it checks this host for that release, and installs nothing".to_owned());
    let description =
        archive.pluck(part::DESCRIPTION).map(|text| format!(": {}", String::from_utf8_lossy(&text).trim()));
    let title = format!("{} {}{}", statement.name(), statement.version(), description.unwrap_or_default());
    parser.about(format!("{}\n\n{own}", printable(&title)))
}
