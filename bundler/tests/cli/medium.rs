//! A medium that fails. strace makes the faults.

use std::path::Path;
use std::process::Command;

use crate::support::{KNARR, Outcome, Project, Site, free_port, run};

/// Runs `command` with a fault at its reads of `file`.
fn with_fault(project: &Project, file: &Path, fault: &str, command: &Command) -> Outcome {
    let mut strace = Command::new("strace");
    strace.args(["-f", "-o", "trace", "-e", "trace=pread64", "-e", &format!("inject=pread64:{fault}"), "-P"]).arg(file);
    run(strace.arg(command.get_program()).args(command.get_args()).current_dir(project.path("")))
}

#[test]
fn a_read_error_is_neither_bad_usage_nor_a_bad_file() {
    let (project, site) = (Project::web(free_port(), "page"), Site::new());
    let file = project.build();
    for command in [
        site.command(&file, &["install", "--yes", "--trust", "key.pub"]),
        site.command(KNARR, &["verify", "site.run", "--trust", "key.pub"]),
        project.command(&["split", "site.run", "--size", "100MiB", "-o", "parts"]),
    ] {
        for first in [1, 5] {
            with_fault(&project, &file, &format!("error=EIO:when={first}+"), &command)
                .exits(1)
                .says("check the medium");
        }
    }
    assert!(!site.path("opt").exists());
}

#[test]
fn a_bus_error_ends_with_a_message() {
    let project = Project::web(free_port(), "page");
    let file = project.build();
    with_fault(&project, &file, "signal=BUS", Command::new(&file).arg("inspect")).exits(1).says("Check the medium");
}
