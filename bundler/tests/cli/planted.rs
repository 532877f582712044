//! Links and special files that an app puts where root reads, and an operator's files among Knarr's own.

use crate::support::trio::Trio;
use crate::support::{Project, Site, free_port};

#[test]
fn no_command_reads_through_a_planted_log_or_waits_for_it() {
    let (project, site) = (Project::web(free_port(), "hello"), Site::new());
    site.install(&project.build(), &project, &[]).exits(0);
    let (log, private) = (site.path("var/log/web/service.log"), site.path("private"));
    std::fs::write(&private, "for root alone\n").unwrap();
    for plant in [format!("ln -s {private:?}"), format!("ln {private:?}"), "mkfifo".to_owned()] {
        project.shell(&format!("rm {log:?}; {plant} {log:?}")).exits(0);
        for command in [&["logs"][..], &["logs", "web"], &["logs", "-f"], &["support"]] {
            site.ctl(command).says("is a link or a special file").lacks("for root alone");
        }
        site.ctl(&["restart"]).exits(0);
        site.ctl(&["logs", "web"]).exits(0).lacks("for root alone");
    }

    // The failure is reported without the file, and the planted link does not keep the old release down.
    project.program("web/serve", format!("#!/bin/sh\nln -sf {private:?} {log:?}; exit 1\n"));
    let failing = project.edit("knarr.ron", "1.0.0", "2.0.0").build_as("2.run");
    site.install(&failing, &project, &[]).exits(1).says("All is undone").lacks("for root alone");
    assert_eq!(site.read("private"), "for root alone\n");
}

#[test]
fn an_operators_copies_among_knarrs_files_outlast_upgrades_and_a_purge() {
    let trio = Trio::new();
    let (site, project) = (trio.installed(), &trio.project);
    let upgrade = |version, build| site.install(&trio.release(version, ["1", "1", build]), project, &[]).exits(0);
    upgrade("2.0.0", "2");
    let lines = "knarr=var/lib/knarr; product=$knarr/products/site
        for own in $product/state.json $product/installers/* $knarr/snapshots/api/* opt/api/releases/*; do
            cp -a $own $own.bak; echo $own.bak
        done";
    let copies = project.shell(&format!("cd {:?}; {lines}", site.root)).exits(0).stdout;
    let kept = || copies.lines().for_each(|copy| assert!(site.path(copy).exists(), "{copy} is gone"));

    upgrade("3.0.0", "3");
    kept();
    site.ctl(&["uninstall", "--purge", "--yes"]).exits(0);
    kept();
    site.run(project.path("3.0.0.run"), &["status"]).says("not installed").lacks("interrupted");
}
