//! A project's backup, its restore, and a trial on an engine of its own.

use crate::shop::{Shop, engine};
use crate::support::Site;

#[test]
fn its_volumes_are_restored_on_an_empty_site() {
    let mut shop = Shop::new();
    let external = format!("{}-shared", shop.name);
    shop.project.edit("compose.yaml", r#""./uploads:/uploads""#, r#""./uploads:/uploads", "shared:/shared""#);
    shop.project.edit(
        "compose.yaml",
        "  rows: {}",
        &format!("  rows: {{}}\n  shared: {{external: true, name: {external}}}"),
    );
    let installer = shop.build("1", "");
    shop.install("1", &[]).exits(0);
    shop.exec("web", "echo a >/uploads/file; echo b >/scratch/file; echo c >/shared/file");
    let look = |shop: &Shop| shop.exec("web", "cat /*/file") + &shop.exec("db", "echo $PASSWORD; ls -ln /data/seed");
    let (before, backup) = (look(&shop), shop.project.path("backup").display().to_string());
    shop.site.ctl(&["backup", "-o", &backup]).exits(0).lacks("Not in it");

    shop.exec("web", "rm /*/file");
    shop.site.ctl(&["restore", "--yes", &backup]).exits(0);
    assert_eq!(look(&shop), before);

    shop.site = Site::new();
    engine(&["volume", "rm", &external]).exits(0);
    shop.site.run(installer, &["restore", "--yes", &backup, "--service-manager=detached"]).exits(0);
    assert_eq!((look(&shop), shop.page().unwrap()), (before, "one".to_owned()));
}

#[test]
fn a_trial_leaves_the_live_containers_and_the_engine_alone() {
    let shop = Shop::installed("");
    let (traces, ids) = (shop.traces(), Vec::from_iter(shop.containers().into_values().map(|(id, _)| id)));
    shop.project.runnable("web", "2");
    shop.build("2", "");
    shop.install("2", &["--trial"]).exits(0).says("with its one-shot services (migrate)").says("The trial passed");
    shop.project.runnable("web", "bad");
    shop.build("3", "");
    shop.install("3", &["--trial"]).exits(1).says("giving up");
    assert_eq!(shop.exec("web", "ls /uploads") + &shop.exec("db", "cat /data/migrations").replace('1', ""), "");
    assert_eq!((shop.traces(), Vec::from_iter(shop.containers().into_values().map(|(id, _)| id))), (traces, ids));
    assert_eq!(shop.project.shell("ls /sys/fs/cgroup").exits(0).stdout.find("knarr-sandbox"), None);
}
