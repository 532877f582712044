//! Finding, in what an app has printed, a program that the site lacks and this machine has.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use knarr::internal::escape::shell;
use knarr::internal::product::part;
use regex_lite::Regex;

use super::release::Release;
use super::site::Site;
use super::vendor::Vendor;
use crate::import::Program;

/// How shells, Python, Go, Node and Java say it.
const COMPLAINTS: [&str; 6] = [
    r"([^\s:]+): (?:command not found|not found|cannot execute|No such file or directory)",
    r"([^\s:]+): [^\s:]+: bad interpreter",
    r"No such file or directory: '([^']+)'",
    r#""([^"]+)": executable file not found"#,
    r"spawn(?:Sync)? (\S+) ENOENT",
    r#"Cannot run program "([^"]+)""#,
];
const MOST_NAMES: usize = 20;

static PATTERNS: LazyLock<Vec<Regex>> =
    LazyLock::new(|| COMPLAINTS.iter().map(|pattern| Regex::new(pattern).expect("it is valid")).collect());

/// A sentence for each such program, with the remedy.
pub fn explain(printed: &str, release: &Release, site: &Site, vendor: &Vendor) -> Vec<String> {
    let suspects =
        printed.lines().filter(|line| ["found", "such file", "ENOENT", "interp"].iter().any(|it| line.contains(it)));
    // That is the loader's word for a missing library, and no program called `file`.
    let suspects = suspects.filter(|line| !line.contains("shared object file"));
    let found = suspects.flat_map(|line| PATTERNS.iter().flat_map(|pattern| pattern.captures_iter(line)));
    let names = BTreeSet::from_iter(found.filter_map(|it| Some(it.get(1)?.as_str().trim_matches(['\'', '‘', '’']))));
    let is_only_here = |name: &str| {
        let line = format!("found=$(command -v -- {}) && test -f \"$found\" -a -x \"$found\"", shell::quote(name));
        (name.starts_with('/') || !name.contains('/'))
            && vendor.run(&line, "", &"").is_ok()
            && site.shell(&line).is_err()
    };
    let explain = |name: &str| match interpreter(release, name) {
        Some(interpreter) => is_only_here(&interpreter).then(|| {
            format!(
                "the `#!` line of {name} names {interpreter}, which only this machine has: name an interpreter that \
                 the site has, or run the script as an argument of a bundled one"
            )
        }),
        None => is_only_here(name).then(|| {
            format!(
                "the product runs {name}, which this machine has and the site lacks: put it into the bundle, or ask \
                 the site for it with `requires: (commands: [...])`"
            )
        }),
    };
    names.into_iter().take(MOST_NAMES).filter_map(explain).collect()
}

/// That of the bundled script that a complaint names.
fn interpreter(release: &Release, name: &str) -> Option<String> {
    let path = name.rsplit_once("/current/").map_or(name, |(_, path)| path).trim_start_matches("./");
    let pluck = |app: &str| release.archive.pluck(Path::new(&part::app(app)).join(path).to_str()?).ok();
    let script = release.native_host_apps().find_map(|app| pluck(&app.name)).filter(|it| it.starts_with(b"#!"))?;
    match Program::read(&script, || anyhow::bail!("it is a script")).ok()?? {
        Program::Script(interpreter) => Some(interpreter),
        Program::Elf(_) => None,
    }
}
