//! `examples/compose` in a guest that has no engine until the installer brings one.

use std::process::Command;
use std::time::Duration;

use crate::example::{becomes, page, sign_twice};
use crate::support::{Project, Site, go_offline, run_within};

#[test]
fn the_example_installs_on_a_carried_engine_and_comes_back_after_a_reboot() {
    go_offline();
    let (project, site) = (Project::new(), Site::new());
    project.shell(r#"cp -R "$KNARR_PREPARED/." ."#).exits(0);
    let installer = project.build();
    let patiently = |command: &mut Command| {
        let outcome = run_within(Duration::from_secs(3600), command);
        println!("{}", outcome.text());
        outcome
    };
    let ctl = |words: &[&str]| patiently(Command::new(site.path("usr/local/sbin/guestbook-ctl")).args(words));
    patiently(&mut site.command(installer, &["install", "--yes", "--trust", &project.public_key()])).exits(0);
    sign_twice();
    ctl(&["logs", "guestbook/db"]).exits(0).says("ready to accept connections");
    ctl(&["compose", "guestbook", "--", "ps", "--services"]).exits(0).says("proxy");
    ctl(&["configure", "--yes", "--set=TITLE=Visitors"]).exits(0).says("recreate web; leave running");

    // The guest starts the project by itself: `shell` starts nothing.
    ctl(&["shell", "--", "systemctl", "reboot"]);
    assert!(becomes(false) && becomes(true) && page().starts_with("Visitors"), "{}", page());
    ctl(&["uninstall", "--purge", "--yes"]).exits(0);
}
