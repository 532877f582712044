//! Install, upgrade, repair, roll back and uninstall, on a host.

use std::process::{Command, Stdio};

use crate::support::shop::{Flaw, Shop};
use crate::support::{Project, Site, free_port, get, run, wait_until};

const MIGRATED: &str = "init  1.0.0\nmigrate 1.0.0 2.0.0\n";

fn installed() -> (Shop, Site) {
    let (shop, site) = (Shop::new(), Site::new());
    shop.install(&site, &shop.release("1.0.0", Flaw::None)).exits(0);
    site.append("var/lib/db/rows", "second row");
    (shop, site)
}

fn minted(site: &Site) -> [String; 3] {
    ["etc/web/token", "var/lib/knarr/identity/web/key.pem", "var/lib/knarr/identity/web/cert.pem"]
        .map(|file| site.read(file))
}

#[test]
fn a_second_install_changes_nothing() {
    let (shop, site) = installed();
    let marks = || run(Command::new("find").arg(&site.root).args(["-printf", "%p %C@ %s\n"])).stdout;
    let before = (marks(), site.processes());
    assert!(before.0.contains("state.json") && !before.1.is_empty());
    site.run(shop.project.path("1.0.0.run"), &["install"]).exits(0).says("nothing to do, nothing changed");
    site.run(shop.project.path("1.0.0.run"), &["plan"]).exits(0).says("nothing to do");
    assert_eq!((marks(), site.processes()), before);
}

#[test]
fn an_upgrade_migrates_and_a_rollback_asks_about_the_data() {
    let (shop, site) = installed();
    let (first, second) = (minted(&site), shop.release("2.0.0", Flaw::None));
    site.ctl(&["plan", second.to_str().unwrap()])
        .exits(0)
        .says("upgrade site from 1.0.0 to 2.0.0")
        .says("new software, run migrate");
    // The control program finds its site by itself, and hands over to the file.
    run(Command::new(site.path("usr/local/sbin/site-ctl")).args(["install", "--yes"]).arg(&second)).exits(0);
    assert_eq!((shop.serves().unwrap(), shop.data("schema"), minted(&site)), ("2.0.0".into(), MIGRATED.into(), first));
    site.append("var/lib/db/rows", "third row");
    for version in ["1.0.0", "2.0.0"] {
        std::fs::remove_file(shop.project.path(&format!("{version}.run"))).unwrap();
    }

    site.ctl(&["rollback", "--yes"]).exits(2).says("--restore-data").says("--keep-data");
    site.ctl(&["rollback", "--yes", "--restore-data"]).exits(0);
    assert_eq!((shop.serves().unwrap(), site.read("etc/web/web.conf")), ("1.0.0".into(), "1.0.0 at home\n".into()));
    assert_eq!([shop.data("rows"), shop.data("schema")], ["first row\nsecond row\n", "init  1.0.0\n"]);
    assert!(site.path("stamp-1.0.0").exists() && !site.path("stamp-2.0.0").exists());
    site.ctl(&["rollback", "--yes"]).exits(4).says("no release before 1.0.0");
}

#[test]
fn data_that_a_rollback_kept_is_not_migrated_twice() {
    let (shop, site) = installed();
    let second = shop.release("2.0.0", Flaw::None);
    shop.install(&site, &second).exits(0);
    site.ctl(&["rollback", "--yes", "--keep-data"]).exits(0);
    site.ctl(&["configure", "--yes", "--set", "place=sea"]).exits(0);
    assert_eq!((shop.serves().unwrap(), shop.data("schema")), ("1.0.0".into(), MIGRATED.into()));
    shop.install(&site, &second).exits(0);
    assert_eq!((shop.data("schema"), site.read("etc/web/web.conf")), (MIGRATED.into(), "2.0.0 at sea\n".into()));
}

#[test]
fn a_failed_upgrade_leaves_the_old_version_on_the_old_data_and_no_pile() {
    let (shop, site) = installed();
    let before = site.listing();
    for (flaw, says) in
        [(Flaw::Migration, "no such column, says [secret]"), (Flaw::Health, "cannot open the till with [secret]")]
    {
        shop.install(&site, &shop.release("2.0.0", flaw)).exits(1).says(says).says("site 1.0.0 is in place");
        assert_eq!(
            [shop.serves().unwrap(), shop.data("rows"), shop.data("schema")],
            ["1.0.0", "first row\nsecond row\n", "init  1.0.0\n"]
        );
        assert_eq!(
            Vec::from_iter(site.listing().symmetric_difference(&before)),
            ["var/lib/knarr/products/site/last-failure.txt 600"]
        );
        site.ctl(&["support"]).exits(0).says(says);
    }
}

#[test]
fn install_repairs_only_what_is_broken() {
    let (shop, site) = installed();
    let repair =
        || shop.install(&site, &shop.project.path("1.0.0.run")).exits(0).says("repair site 1.0.0").lacks("Stopping db");
    std::fs::write(site.path("opt/web/current/www/index.html"), "defaced").unwrap();
    repair().says("index.html is changed or missing");
    std::fs::remove_file(site.path("etc/web/web.conf")).unwrap();
    repair().says("web.conf is changed or missing");
    site.ctl(&["stop", "web"]).exits(0);
    site.ctl(&["status"]).exits(1).says("app web: stopped").says("app db: healthy");
    repair().says("it is stopped");
    assert_eq!(
        [shop.serves().unwrap(), shop.data("schema"), site.read("etc/web/web.conf")],
        ["1.0.0", "init  1.0.0\n", "1.0.0 at home\n"]
    );
}

#[test]
fn only_a_purge_deletes_data_and_nothing_deletes_other_peoples_files() {
    let (shop, site) = (Shop::new(), Site::new());
    for file in ["opt/theirs/file", "etc/passwd", "var/lib/theirs"] {
        knarr::internal::fsx::write(&site.path(file), 0o604, "theirs").unwrap();
    }
    let (theirs, installer) = (site.listing(), shop.release("1.0.0", Flaw::None));
    shop.install(&site, &installer).exits(0);
    let first = minted(&site);
    knarr::internal::fsx::write(&site.path("etc/web/notes"), 0o644, "theirs").unwrap();
    site.ctl(&["uninstall", "--yes"]).exits(0).says("var/lib/db");
    assert!(site.processes().is_empty() && !site.path("opt/web").exists() && !site.path("stamp-1.0.0").exists());
    site.run(&installer, &["status"]).exits(1).says("data kept in");

    shop.install(&site, &installer).exits(0);
    assert_eq!(
        (shop.data("rows"), shop.data("schema"), minted(&site)),
        ("first row\n".into(), "init  1.0.0\n".into(), first)
    );
    site.ctl(&["uninstall", "--yes", "--purge"]).exits(0);
    let left = site.listing();
    let added: Vec<_> = left.difference(&theirs).filter_map(|row| row.split(' ').next()).collect();
    assert_eq!(
        added,
        [
            "etc/web",
            "etc/web/notes",
            "var/lib/knarr",
            "var/lib/knarr/audit.log",
            "var/lib/knarr/lock",
            "var/lib/knarr/trust.json"
        ]
    );
    assert!(left.is_superset(&theirs));
}

#[test]
fn a_release_that_drops_an_app_keeps_its_data() {
    let (shop, site) = installed();
    let app = shop.project.web_app("web", shop.web, "alone");
    shop.project.manifest("2.0.0", &format!(r#"apps: {{"web": App({app})}}"#)).flow(r#"[InstallApp(spec: "web")]"#);
    shop.install(&site, &shop.project.build()).exits(0).says("app db on the host: remove; its data stays");
    assert!(get(shop.db, "/rows").is_none() && !site.path("opt/db").exists() && !site.path("etc/web/token").exists());
    site.ctl(&["rollback", "--yes"]).exits(0);
    assert_eq!(shop.data("rows"), "first row\nsecond row\n");
}

/// An installer whose `init` hook waits until the file `go` appears in its project.
fn held_up(site: &Site) -> (Project, u16, std::process::Child) {
    let (project, port) = (Project::new(), free_port());
    let app = project.web_app("web", port, "up");
    project.program(
        "web/init",
        format!("#!/bin/sh\ncd {:?}; touch waiting; until [ -e go ]; do sleep 0.05; done\n", project.path("")),
    );
    project.manifest("1.0.0", &format!(r#"apps: {{"web": App({app} hooks: (init: ["init"], timeout_secs: 200))}}"#));
    let mut command = site
        .command(project.flow(r#"[InstallApp(spec: "web")]"#).build(), &["--yes", "--trust", &project.public_key()]);
    let child =
        command.stdout(Stdio::null()).stderr(std::fs::File::create(project.path("said")).unwrap()).spawn().unwrap();
    wait_until("the hook runs", || project.path("waiting").exists());
    (project, port, child)
}

#[test]
fn a_second_run_is_told_who_holds_the_lock() {
    let site = Site::new();
    let (project, port, mut first) = held_up(&site);
    let (second, status) = (site.install(&project.path("site.run"), &project, &[]), site.ctl(&["status"]));
    project.write("go", "");
    assert!(first.wait().unwrap().success());
    second.exits(4).says(&format!("process {} (", first.id())).says("holds the lock");
    status.exits(1).says("install of 1.0.0 is under way");
    assert_eq!(get(port, "/").unwrap(), "up");
}

#[test]
fn ctrl_c_stops_at_a_safe_point_and_says_how_to_go_on() {
    let site = Site::new();
    let (project, port, mut installer) = held_up(&site);
    run(Command::new("sh").args(["-c", "kill -INT $0", &installer.id().to_string()])).exits(0);
    project.write("go", "");
    assert_eq!(installer.wait().unwrap().code(), Some(1));
    let said = std::fs::read_to_string(project.path("said")).unwrap();
    assert!(said.contains("run the same command again") && said.contains("All is undone"), "{said}");
    assert_eq!(get(port, "/"), None);
    site.install(&project.path("site.run"), &project, &[]).exits(0);
}

#[test]
fn the_hook_of_a_killed_installer_is_ended_before_its_data_is_touched() {
    let site = Site::new();
    let (project, _, mut installer) = held_up(&site);
    installer.kill().unwrap();
    installer.wait().unwrap();
    site.ctl(&["status"]).exits(1).says("was interrupted");
    let search = r#"grep -lsF "KNARR_HOOK_OF=$0" /proc/[0-9]*/environ"#;
    let hooks = || run(Command::new("sh").args(["-c", search]).arg(&site.root)).stdout;
    wait_until("the hook has gone with the installer", || hooks().is_empty());
    // As one of release 1, which had no reaper.
    let mut older =
        Command::new("sleep").arg("600").env("KNARR_HOOK_OF", site.path("opt/web/current")).spawn().unwrap();
    let before = hooks();
    site.ctl(&["uninstall", "--yes"]).exits(0);
    let after = hooks();
    project.write("go", "");
    older.kill().unwrap();
    older.wait().unwrap();
    assert_ne!(before, "", "the search misses the hook");
    assert_eq!(after, "");
}

#[test]
fn asking_for_the_status_leaves_a_migration_alone() {
    let (project, site) = (Project::new(), Site::new());
    let migrate =
        format!("#!/bin/sh\ncd {:?}; touch waiting; until [ -e go ]; do sleep 0.05; done\n", project.path(""));
    project.program("web/migrate", migrate).program("web/well", "#!/bin/sh\n");
    project.program("web/serve", "#!/bin/sh\nexec sleep 600\n").flow(r#"[InstallApp(spec: "web")]"#);
    let app = r#"App(bundle: "web", exec: "serve", health: Exec(argv: ["well"]), hooks: (migrate: ["migrate"]))"#;
    let release = |version| project.manifest(version, &format!(r#"apps: {{"web": {app}}}"#)).build_as(version);
    site.install(&release("1.0.0"), &project, &[]).exits(0);

    let second = release("2.0.0");
    std::thread::scope(|scope| {
        let upgrade = scope.spawn(|| site.install(&second, &project, &[]));
        wait_until("the hook runs", || project.path("waiting").exists());
        let status = site.ctl(&["status"]);
        project.write("go", "");
        upgrade.join().unwrap().exits(0);
        status.exits(1).says("install of 2.0.0 is under way");
    });
}

#[test]
fn a_late_purge_spares_the_software_that_took_an_apps_place() {
    let (project, site) = (Project::web(free_port(), "up"), Site::new());
    let installer = project.build();
    site.install(&installer, &project, &[]).exits(0);
    site.ctl(&["uninstall", "--yes"]).exits(0);
    knarr::internal::fsx::write(&site.path("opt/web/releases/7/file"), 0o644, "theirs").unwrap();
    std::os::unix::fs::symlink("releases/7", site.path("opt/web/current")).unwrap();
    site.run(&installer, &["uninstall", "--yes", "--purge"]).exits(0);
    assert!(!site.path("var/lib/web").exists());
    assert_eq!(site.read("opt/web/current/file"), "theirs");
}

#[test]
fn what_a_later_knarr_wrote_is_not_guessed_at() {
    let (project, site) = (Project::web(free_port(), "up"), Site::new());
    let installer = project.build();
    site.install(&installer, &project, &[]).exits(0);
    let later = r#"{"format":2,"result":"ok"}"#;
    for (file, format) in [("products/site/state.json", 2), ("products/site/journal", 3), ("trust.json", 2)] {
        let path = site.path("var/lib/knarr").join(file);
        let was = std::fs::read(&path);
        std::fs::write(&path, format!("{{\"format\":{format}}}\n")).unwrap();
        let outcome = site.run(&installer, &["install", "--yes"]);
        was.map_or_else(|_| std::fs::remove_file(&path), |was| std::fs::write(&path, was)).unwrap();
        outcome.exits(2).says(&format!("{file} was written by a later Knarr (format {format}"));
    }
    assert!(site.read("var/lib/knarr/audit.log").lines().all(|line| line.starts_with(r#"{"format":1,"#)));
    site.append("var/lib/knarr/audit.log", later);
    site.ctl(&["history"]).exits(0).says("install site 1.0.0: ok").says("unreadable").says(later);
}
