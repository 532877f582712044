//! New files for an app that keeps running.

use std::fs;

use crate::support::trio::Trio;
use crate::support::{Site, wait_until};

/// Gives the apps that were restarted, once `proxy` has the text `loaded`.
fn configure(site: &Site, value: &str, (code, said): (i32, &str), loaded: &str) -> String {
    let set = format!("--set=proxy={value}");
    let restarted = site.restarted_by(|| drop(site.ctl(&["configure", "--yes", &set]).exits(code).says(said)));
    wait_until("the files are read", || site.read("var/log/proxy/loaded").trim() == loaded);
    assert_eq!(site.read("etc/proxy/conf").trim(), loaded);
    restarted
}

#[test]
fn a_signal_reloads_and_a_failure_reloads_the_old_files() {
    let site = Trio::new().installed();
    assert_eq!(configure(&site, "second", (0, "reload, since only its files change (conf)"), "second"), "");
    assert_eq!(configure(&site, "bad", (1, "the check hook of proxy"), "second"), "");
    fs::write(site.path("etc/proxy/conf"), "edited\n").unwrap();
    assert_eq!(configure(&site, "ill", (1, "All is undone"), "edited"), "");
    assert_eq!(configure(&site, "fatal", (1, "All is undone"), "edited"), "proxy");
    assert_eq!(configure(&site, "third", (0, "conf.knarr-save"), "third"), "");
    assert_eq!(site.read("etc/proxy/conf.knarr-save"), "edited\n");
}

#[test]
fn a_command_reloads_and_its_failure_is_undone() {
    let reload = r#"(argv: ["/bin/sh", "-c", "! grep -x refused $KNARR_CONFIG_DIR/conf && kill -HUP $MAINPID"])"#;
    let site = Trio { reload, ..Trio::new() }.installed();
    assert_eq!(configure(&site, "second", (0, "Reloading proxy"), "second"), "");
    assert_eq!(configure(&site, "refused", (1, "All is undone"), "second"), "");
}

#[test]
fn a_mistaken_reload_or_writes_is_named() {
    let project = Trio::new().project;
    project.flow(r#"[InstallApp(spec: "web")]"#);
    for (field, said) in [
        ("reload: ()", "either a signal or a program"),
        (r#"reload: (signal: "HUP", argv: ["/bin/true"])"#, "either a signal or a program"),
        (r#"reload: (signal: "SIGHUP")"#, "no signal to reload with"),
        (r#"reload: (argv: ["reload"])"#, "would be in the bundle"),
        (r#"writes: ["wbe"]"#, "`wbe` is not among"),
    ] {
        project.manifest("1.0.0", &format!(r#"apps: {{"web": App(exec: "/bin/true", {field})}}"#));
        assert_ne!(project.check().says(said).code, Some(0), "{field}");
    }
}
