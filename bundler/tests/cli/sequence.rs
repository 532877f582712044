//! `install` with several installers.

use crate::support::Site;
use crate::support::ledger::Ledger;

#[test]
fn they_are_taken_from_the_oldest_to_the_newest() {
    let ledger = Ledger::new();
    let site = ledger.installed();
    ledger.release("2");
    ledger.release_with("3", r#"upgrades_from: "2","#, "[ ! -e \"$KNARR_LOG_DIR/fail\" ]");
    ledger.release_with("4", r#"upgrades_from: "3","#, "");
    let [two, three, four] = ["2", "3", "4"].map(|name| ledger.file(name));
    site.ctl(&["install", &four, "--yes"]).exits(4).says("install 3 first");
    site.ctl(&["install", &two, &four, "--yes"]).exits(4).says("and not from 2: add 3");
    ledger.project.shell("head -c -100 4 >short").exits(0);
    site.ctl(&["install", &two, &ledger.file("short"), "--yes"]).exits(3);
    ledger.project.shell("mkfifo pipe").exits(0);
    site.ctl(&["install", &two, &three, "--yes", "--values", &ledger.file("pipe")]).exits(2).says("read only once");
    assert_eq!(ledger.rows(), "first\n");

    let all = ["install", &four, "--yes", &two, "--set", "place=north", &three];
    fs_err::write(site.path("var/log/client/fail"), "").unwrap();
    site.ctl(&all).exits(1).says("site 2 is in place");
    fs_err::remove_file(site.path("var/log/client/fail")).unwrap();
    site.ctl(&all).exits(0);
    assert_eq!(
        (ledger.rows(), site.read("etc/client/place")),
        ("first\n1 to 2\n2 to 3\n3 to 4\n".into(), "north".into())
    );
    site.ctl(&all).exits(0).says("3 is passed over").says("nothing to do");
    let control = site.path("usr/local/sbin/site-ctl");
    let dashed = format!("mv 4 ./-4; '{}' install --yes -- 3 -4", control.display());
    ledger.project.shell(&dashed).exits(0).says("nothing to do");
    drop(site);

    let site = Site::new();
    site.install(two.as_ref(), &ledger.project, &[&three]).exits(0);
    assert_eq!(ledger.rows(), "first\n2 to 3\n");
}
