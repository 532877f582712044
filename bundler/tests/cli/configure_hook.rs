//! The `configure` hook, and what a plan says of hooks.

use crate::support::rotation::Rotation;
use crate::support::{INSTALLER_PID, Outcome, Project, Site, run, wait_until};

/// A site whose password is `alpha`.
fn installed() -> (Rotation, Site) {
    let (product, site) = (Rotation::new(), Site::new());
    site.install(&product.release("1.0.0"), &product.project, &["--set=password=alpha"])
        .exits(0)
        .lacks("configure hook");
    (product, site)
}

fn configure(site: &Site, options: &[&str]) -> Outcome {
    site.ctl(&[&["configure", "--yes"], options].concat())
}

/// The old and the new password of each call since the last look.
fn calls(site: &Site) -> Vec<String> {
    let path = site.path("var/log/client/calls");
    let calls = std::fs::read_to_string(&path).unwrap_or_default();
    std::fs::write(path, "").unwrap();
    calls.lines().map(String::from).collect()
}

fn arrange(site: &Site, name: &str, script: &str) {
    std::fs::write(site.path("var/log/client").join(name), script).unwrap();
}

#[test]
fn it_runs_when_a_value_of_its_app_changes_and_only_then() {
    let (product, site) = installed();
    configure(&site, &["--set=unused=x", "--set=password=alpha"]).exits(0).lacks("configure hook");
    site.install(&product.release("2.0.0"), &product.project, &[]).exits(0).lacks("configure hook");
    assert_eq!(calls(&site), [""; 0]);

    let look = r#"ls "$KNARR_OLD_VALUES" >seen; stat -c %a "$KNARR_NEW_VALUES/password" >>seen; echo "$old $new""#;
    arrange(&site, "after-bravo", look);
    // The hook needs `db`.
    site.ctl(&["stop", "--yes"]).exits(0);
    configure(&site, &["--set=password=bravo"])
        .exits(0)
        .says("app client: run its configure hook from the old to the new password; a failure runs it again")
        .lacks("alpha")
        .lacks("bravo");
    assert_eq!((calls(&site), product.password(&site)), (vec!["alpha bravo".into()], "bravo".into()));
    assert_eq!(site.read("var/log/client/seen"), "mode\npassword\n600\n");

    configure(&site, &["--regenerate", "password"]).exits(0);
    assert_eq!(calls(&site), [format!("bravo {}", product.password(&site))]);
}

#[test]
fn an_app_that_could_reload_is_stopped_for_it_and_the_one_that_it_needs_is_not() {
    let (product, site) = (Rotation::new(), Site::new());
    product.release("1.0.0");
    let installer = product.project.edit("knarr.ron", "after:", r#"reload: (argv: ["/bin/true"]), after:"#).build();
    site.install(&installer, &product.project, &[]).exits(0);
    configure(&site, &["--set=password=bravo"]).exits(0).says("Stopping client").lacks("Stopping db");
    assert_eq!(product.password(&site), "bravo");
}

#[test]
fn a_default_that_a_release_changes_is_a_change() {
    let (product, site) = installed();
    arrange(&site, "after-alpha", r#"cat "$KNARR_OLD_VALUES/mode" "$KNARR_NEW_VALUES/mode" >seen"#);
    product.release("2.0.0");
    let next = product.project.edit("knarr.ron", "plain", "fancy").build();
    site.install(&next, &product.project, &[]).exits(0).says("from the old to the new mode;");
    assert_eq!(site.read("var/log/client/seen"), "plainfancy");
}

#[test]
fn a_failure_in_it_or_after_it_runs_it_with_the_values_swapped() {
    let (product, site) = installed();
    arrange(&site, "after-bravo", "exit 9");
    for options in [["--set=password=bravo", "--set=mode=plain"], ["--set=password=delta", "--set=mode=broken"]] {
        configure(&site, &options).exits(1).says("All is undone");
        let new = options[0].rsplit('=').next().unwrap();
        assert_eq!(calls(&site), [format!("alpha {new}"), format!("{new} alpha")]);
        assert_eq!(product.password(&site), "alpha");
    }
}

#[test]
fn the_new_values_are_saved_if_it_cannot_go_back() {
    let (_product, site) = installed();
    arrange(&site, "after-alpha", "exit 9");
    let outcome = configure(&site, &["--set=password=bravo", "--set=mode=broken"]).exits(1).lacks("All is undone");
    let text = outcome.says("the configure hook of client failed to go back").text();
    let folder = text.split("are saved in ").nth(1).unwrap().split([':', ';', '\n']).next().unwrap();
    assert_eq!(fs_err::read_to_string(format!("{folder}/password")).unwrap(), "bravo");
}

#[test]
fn after_a_kill_in_it_the_next_run_starts_what_it_needs_and_swaps_the_values() {
    let (product, site) = installed();
    arrange(&site, "after-bravo", &format!("kill -KILL {INSTALLER_PID}; exec sleep 600"));
    assert_eq!(configure(&site, &["--set=password=bravo"]).code, None);
    assert!(!site.read("var/lib/knarr/products/site/journal").contains("bravo"));
    for id in site.processes() {
        run(std::process::Command::new("sh").args(["-c", "kill -KILL \"$0\"", &id]));
    }
    wait_until("the apps are gone", || site.processes().is_empty());
    site.ctl(&["start", "--yes"]).exits(0);
    assert_eq!(calls(&site), ["alpha bravo", "bravo alpha"]);
    assert_eq!(product.password(&site), "alpha");
}

#[test]
fn restored_data_is_brought_from_the_password_of_its_snapshot_to_the_kept_one() {
    let (product, site) = installed();
    site.install(&product.release("2.0.0"), &product.project, &[]).exits(0);
    configure(&site, &["--set=password=bravo"]).exits(0);
    calls(&site);
    site.ctl(&["rollback", "--restore-data", "--yes"])
        .exits(0)
        .says("value password: keep the newer answer")
        .says("app client: run its configure hook from the snapshot's to the kept password");
    assert_eq!((calls(&site), product.password(&site)), (vec!["alpha bravo".into()], "bravo".into()));
}

#[test]
fn the_plan_says_who_runs_the_unpack_hook() {
    let (project, site) = (Project::new(), Site::new());
    project.program("app/serve", "#!/bin/sh\nexec sleep 600\n").flow(r#"[InstallApp(spec: "app")]"#);
    project.manifest("1.0.0", r#"apps: {"app": App(bundle: "app", exec: "serve", hooks: (unpack: ["/bin/true"]))}"#);
    let account = if project.shell("id -u").stdout == "0\n" { "root" } else { "the user who installs it" };
    let line = format!("app app: its unpack hook runs as {account} whenever its software is unpacked");
    let installer = project.build();
    site.install(&installer, &project, &[]).exits(0).says(&line);
    site.install(&installer, &project, &[]).exits(0).says("nothing to do").lacks("unpack");
    std::fs::remove_file(site.path("opt/app/current/serve")).unwrap();
    site.install(&installer, &project, &[]).exits(0).says("repair").says(&line);
}
