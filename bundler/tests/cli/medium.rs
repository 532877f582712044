//! A medium that is slow or fails. strace counts the reads, and makes the faults.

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
fn a_part_or_a_patch_that_cannot_be_read_is_not_taken_for_a_bad_one() {
    let project = Project::web(free_port(), "page");
    let file = project.build();
    project.knarr(&["split", "site.run", "--size", "100MiB", "-o", "parts"]).exits(0);
    project.knarr(&["protect", "site.run", "--parity", "1%"]).exits(0);
    project.write("web/more", "").build_as("next.run");
    project.knarr(&["diff", "site.run", "next.run", "-o", "patch"]).exits(0);
    let (part, patch) = (project.path("parts/site.run.001"), project.path("patch"));
    for (unreadable, first, args, said) in [
        (&part, 8, &["verify", "parts"][..], "part 1 of 1"),
        (&part, 8, &["join", "parts", "-o", "out"], "part 1 of 1"),
        (&file, 20, &["repair", "site.run", "-o", "out"], "read error"),
        (&patch, 1, &["patch", "site.run", "patch", "-o", "out"], "read error"),
    ] {
        let command = project.command(&[args, &["--trust", "key.pub"]].concat());
        let outcome = with_fault(&project, unreadable, &format!("error=EIO:when={first}+"), &command);
        outcome.exits(1).says("check the medium").says(said);
    }
}

#[test]
fn a_bus_error_ends_with_a_message() {
    let project = Project::web(free_port(), "page");
    let file = project.build();
    with_fault(&project, &file, "signal=BUS", Command::new(&file).arg("inspect")).exits(1).says("Check the medium");
}

#[test]
fn an_install_reads_its_medium_once_from_front_to_back() {
    let project = Project::web(free_port(), "page");
    project.shell("head -c 30M /dev/urandom >web/large").exits(0);
    let file = project.build();
    for (program, words) in [(&*file, &["install"][..]), (KNARR.as_ref(), &["install", "site.run"])] {
        let site = Site::new();
        let command = site.command(program, &[words, &["--yes", "--trust", "key.pub"]].concat());
        let mut strace = Command::new("strace");
        // It lets go of the app, which would keep it waiting.
        strace.args(["-DDD", "-f", "-s0", "-o", "trace", "-e", "trace=pread64", "-P"]).arg(&file);
        run(strace.arg(command.get_program()).args(command.get_args()).current_dir(project.path(""))).exits(0);
        site.ctl(&["verify", &project.path("site.run").display().to_string()]).exits(0);
        let trace = fs_err::read_to_string(project.path("trace")).unwrap();
        let read = |line: &str| {
            let mut numbers = line.rsplit_once(')')?.0.rsplit(", ").map(str::parse::<u64>);
            Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
        };
        let (reads, size) = (Vec::from_iter(trace.lines().filter_map(read)), file.metadata().unwrap().len());
        let bytes: u64 = reads.iter().map(|(_, length)| length).sum();
        assert!((size..size + size / 20).contains(&bytes), "{bytes} of {size}:\n{trace}");
        assert!(reads.iter().filter(|(_, length)| *length > 1 << 20).is_sorted(), "{trace}");
        project
            .shell(&format!("cmp site.run '{}'/var/lib/knarr/products/site/installers/*", site.root.display()))
            .exits(0);
    }
}
