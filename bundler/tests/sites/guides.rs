//! The commands of the officer's and the operator's guides, on a system of their own, with the output that the guides show.
//!
//! A `console` block has commands after `$ `, each followed by lines that it prints. A line with `...` may skip text there, and
//! numbers, digests and fingerprints need not be the same.

use regex_lite::Regex;

use crate::support::overlay::Overlay;
use crate::support::{Project, doc_blocks};

/// Each page starts on a clean system, with `shop-1.0.run`, `shop-1.1.run`, `shop-2.0.run` and `vendor.pub` in its folder.
fn follow(page: &str) {
    let project = Project::example("shop", "");
    let host = Overlay::new(&project);
    let varying = Regex::new(r"SHA256:\S+|\b[0-9a-f]{12,}\b|\d+").unwrap();
    let blocks = doc_blocks(page, "console").concat();
    let mut commands = 0;
    for (command, shown) in
        format!("\n{blocks}").split("\n$ ").skip(1).map(|it| it.split_once('\n').unwrap_or((it, "")))
    {
        let outcome =
            host.shell(&format!("export PATH=/usr/local/sbin:$PATH; sudo() {{ \"$@\"; }}; {{ {command}; }} 2>&1"));
        let printed = varying.replace_all(&outcome.stdout, "0");
        let is_there = |piece: &str| printed.contains(&*varying.replace_all(piece.trim(), "0"));
        let is_as_shown = shown.lines().flat_map(|line| line.split("...")).all(is_there);
        assert!(
            is_as_shown && (outcome.code == Some(0) || shown.contains("error:")),
            "{page}: `{command}`:\n{}",
            outcome.text()
        );
        commands += 1;
    }
    assert!(commands > 2, "{page} has too few commands");
}

#[test]
fn a_file_is_approved() {
    follow("officer/approve.md");
}

#[test]
fn a_site_is_installed_and_operated() {
    ["install", "operate", "values"].into_iter().for_each(|page| follow(&format!("operator/{page}.md")));
}

#[test]
fn a_site_is_upgraded_backed_up_and_restored() {
    ["upgrade", "backup"].into_iter().for_each(|page| follow(&format!("operator/{page}.md")));
}
