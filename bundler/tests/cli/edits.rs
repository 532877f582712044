//! Configuration files that the operator has edited or deleted.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::support::{Project, Site, wait_until};

const SLEEP: &str = "exec sleep 600";

/// A release whose `own.conf` holds `own`, whose `same.conf` never changes, and whose app runs `script`.
fn release(project: &Project, version: &str, own: &str, script: &str) -> PathBuf {
    project.write("own", own).write("same", "same\n").write("token", "${{ token }}\n");
    project.program("web/run", format!("#!/bin/sh\n{script}\n")).flow(r#"[InstallApp(spec: "web")]"#);
    project.program(
        "web/migrate",
        "#!/bin/sh\ncd \"$KNARR_LOG_DIR\"\nwhile [ -e hold ]; do touch held; sleep 0.1; done\n",
    );
    let files = r#"{"own.conf": Template("own"), "sub/same.conf": Template("same"), "token": Template("token")}"#;
    let app = format!(r#"App(bundle: "web", exec: "run", files: {files}, hooks: (migrate: ["migrate"]))"#);
    project.manifest(version, &format!(r#"apps: {{"web": {app}}}, values: {{"token": Secret()}}"#));
    project.build_as(&format!("{version}.run"))
}

fn edited() -> (Project, Site) {
    let (project, site) = (Project::new(), Site::new());
    site.install(&release(&project, "1.0.0", "one\n", SLEEP), &project, &["--set", "token=first-token"]).exits(0);
    for file in ["own.conf", "sub/same.conf"] {
        fs::write(site.path("etc/web").join(file), "mine\n").unwrap();
    }
    (project, site)
}

/// Each file of the configuration folder, as `name=content`.
fn files(site: &Site) -> String {
    let folder = site.path("etc/web");
    let list = format!("cd '{}'; grep -r '' . | cut -c3- | tr : = | LC_ALL=C sort | xargs", folder.display());
    crate::support::run(std::process::Command::new("sh").args(["-c", &list])).stdout.trim().to_owned()
}

const EDITED: &str = "own.conf=mine sub/same.conf=mine token=first-token";

#[test]
fn an_edit_is_named_and_restarts_nothing_and_a_repair_keeps_it() {
    let (project, site) = edited();
    let (installer, before) = (project.path("1.0.0.run"), site.processes());
    site.install(&installer, &project, &[]).exits(0).says("nothing to do").says("own.conf on the host: edited");
    site.run(&installer, &["plan"]).exits(0).says("same.conf on the host: edited on site, and kept");
    assert_eq!(site.processes(), before);

    fs::remove_file(site.path("etc/web/token")).unwrap();
    site.ctl(&["status"]).exits(0).says("etc/web/own.conf is edited").says("etc/web/token is deleted");
    let status: serde_json::Value = serde_json::from_str(&site.ctl(&["status", "--json"]).stdout).unwrap();
    assert_eq!(status["apps"][0]["deleted"], serde_json::json!([site.path("etc/web/token")]));
    assert_eq!(status["apps"][0]["edited"].as_array().unwrap().len(), 2);
    site.install(&installer, &project, &[]).exits(0).says("token on the host: deleted on site");
    assert_eq!(files(&site), EDITED);
}

#[test]
fn an_edit_is_kept_or_saved_by_upgrade_configure_rollback_and_uninstall() {
    let (project, site) = edited();
    fs::write(site.path("etc/web/own.conf.knarr-save"), "older\n").unwrap();
    let upgrade = site.install(&release(&project, "2.0.0", "two\n", SLEEP), &project, &[]).exits(0);
    upgrade.says("own.conf on the host: edited on site; save").says("own.conf.knarr-save.2");
    let saved = "own.conf.knarr-save.2=mine own.conf.knarr-save=older";
    assert_eq!(files(&site), format!("{saved} own.conf=two sub/same.conf=mine token=first-token"));

    // As an editor does it: a new file, with the mode of the umask.
    fs::remove_file(site.path("etc/web/token")).unwrap();
    fs::write(site.path("etc/web/token"), "my-token\n").unwrap();
    site.ctl(&["configure", "--yes", "--set", "token=second-token"]).exits(0);
    assert_eq!(site.read("etc/web/token"), "second-token\n");
    assert_eq!(site.path("etc/web/token.knarr-save").metadata().unwrap().mode() & 0o777, 0o600);

    fs::write(site.path("etc/web/own.conf"), "again\n").unwrap();
    site.ctl(&["rollback", "--yes", "--keep-data"]).exits(0);
    assert_eq!([site.read("etc/web/own.conf"), site.read("etc/web/sub/same.conf")], ["one\n", "mine\n"]);

    site.ctl(&["uninstall", "--yes"]).exits(0).says("same.conf.knarr-save");
    let left = "own.conf.knarr-save.2=mine own.conf.knarr-save.3=again own.conf.knarr-save=older".to_owned();
    assert_eq!(files(&site), left + " sub/same.conf.knarr-save=mine token.knarr-save=my-token");
    site.install(&project.path("2.0.0.run"), &project, &[]).exits(0);
}

#[test]
fn an_undo_puts_the_edit_back_also_after_a_kill() {
    let (project, site) = edited();
    let failing = release(&project, "2.0.0", "two\n", "exit 1");
    site.install(&failing, &project, &[]).exits(1).says("All is undone");
    assert_eq!(files(&site), EDITED);

    fs::write(site.path("var/log/web/hold"), "").unwrap();
    let mut upgrade = site.command(&failing, &["install", "--yes"]).spawn().unwrap();
    wait_until("the hook is held", || site.path("var/log/web/held").exists());
    assert_eq!(site.read("etc/web/own.conf"), "two\n");
    upgrade.kill().unwrap();
    upgrade.wait().unwrap();
    site.ctl(&["start", "--yes"]).exits(0);
    assert_eq!(files(&site), EDITED);

    // An edit that happens to be what the failed release brings.
    fs::remove_file(site.path("var/log/web/hold")).unwrap();
    fs::write(site.path("etc/web/own.conf"), "two\n").unwrap();
    site.install(&failing, &project, &[]).exits(1).says("All is undone");
    assert_eq!(files(&site), EDITED.replacen("mine", "two", 1));
}

#[test]
fn a_link_or_a_pipe_in_a_files_place_is_an_edit_that_is_not_opened() {
    let (project, site) = edited();
    let (config, target) = (site.path("etc/web"), project.path("same"));
    project
        .shell(&format!("cd '{}'; rm own.conf; mkfifo own.conf; ln -sf {target:?} token", config.display()))
        .exits(0);
    site.ctl(&["status"]).exits(0).says("own.conf is edited").says("token is edited");
    site.install(&release(&project, "2.0.0", "two\n", SLEEP), &project, &[]).exits(0);
    assert_eq!(config.join("token").read_link().unwrap(), target);
    assert_eq!((target.metadata().unwrap().mode() & 0o777, site.read("etc/web/own.conf")), (0o644, "two\n".into()));
}
