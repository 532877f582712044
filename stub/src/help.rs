//! An example for every `--help`, in the words by which the program was called.

use clap::Command;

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
            Some((_, options)) => add(command, &words).after_help(format!("Example:\n  {words}{file} {options}")),
            None => command,
        }
    })
}
