//! `knarr check`.

mod backends;
mod disks;
mod flow;
mod manifest;
mod packages;
mod ports;
mod redfish;
mod sensitive;
mod size;
mod values;

use std::process::Command;

use crate::support::{Project, run};

/// Asserts that `check` finds exactly these, in this order. Each is `TEXT ABOVE THE CARETS => PART OF THE MESSAGE`,
/// after a `?` if it is a warning.
#[track_caller]
fn finds(project: &Project, expected: &[&str]) {
    let outcome = project.check();
    let text = &outcome.stderr;
    let findings: Vec<Vec<&str>> = text.split("\n\n").map(|it| it.lines().collect()).collect();
    let findings: Vec<_> = findings.iter().filter(|lines| lines.len() > 2).collect();
    assert_eq!(findings.len(), expected.len(), "{text}");
    for (lines, expected) in findings.iter().zip(expected) {
        let (label, expected) = expected.strip_prefix('?').map_or(("error: ", *expected), |rest| ("warning: ", rest));
        let (marked, message) = expected.split_once(" => ").unwrap();
        let [first, .., line, carets] = lines[..] else { unreachable!() };
        let above: String = line.chars().zip(carets.chars()).filter(|(_, mark)| *mark == '^').map(|it| it.0).collect();
        let right = first.starts_with(label) && first.contains(message) && above.trim_matches('"').starts_with(marked);
        assert!(right, "expected {label}{expected}\nfound {}\n\namong:\n{text}", lines.join("\n"));
    }
    outcome.exits(if expected.iter().all(|it| it.starts_with('?')) { 0 } else { 2 });
}

/// A project with these manifest fields and this flow, and a bootable `disk`, a bundle `app` and a module `tool`.
fn project(fields: &str, flow: &str) -> Project {
    let project = Project::new();
    project.manifest("1.0.0", fields).flow(flow);
    project.write("disk", [&[0xeb; 446][..], &[0; 64], &[0x55, 0xaa]].concat());
    project.program("app/run", "#!/bin/sh\n").program("tool", "#!/bin/sh\n");
    project
}

/// Runs a script in the project's folder.
#[track_caller]
fn shell(project: &Project, script: &str) {
    let mut shell = Command::new("sh");
    run(shell.args(["-ec", script]).env("PATH", knarr::internal::process::SYSTEM_PATH).current_dir(project.path("")))
        .exits(0);
}
