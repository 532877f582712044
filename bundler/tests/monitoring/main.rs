//! `examples/monitoring`, changed under a client that never pauses. `scripts/suites/monitoring` runs this.

mod site;
#[path = "../support/mod.rs"]
mod support;

use site::Monitoring;
use support::wait_until;

/// One site serves all the steps, since it takes long to build.
#[test]
fn a_change_disturbs_only_what_it_touches() {
    let site = Monitoring::install();
    limits_hold(&site);
    the_same_value_restarts_nothing(&site);
    a_reload_drops_no_request(&site);
    check_catches_a_bad_configuration(&site);
    a_restart_leaves_the_others_alone(&site);
    the_password_is_rotated(&site);
    a_failed_rotation_leaves_the_old_password(&site);
    an_upgrade_takes_only_its_app_and_what_that_writes_to(&site);
    site.shell("monitoring-ctl uninstall --purge --yes; test ! -e /var/lib/db; ! pgrep mariadbd").exits(0);
}

fn limits_hold(site: &Monitoring) {
    let hard: u64 = site.output("ulimit -H -n").parse().unwrap();
    let limit = site.output("awk '/open files/ { print $4 }' /proc/$(pgrep -o mariadbd)/limits");
    assert!([16384, hard.min(16384)].contains(&limit.parse().unwrap()), "{limit}");
}

fn the_same_value_restarts_nothing(site: &Monitoring) {
    // First a default becomes an answer, and then that answer is given again.
    for _ in 0..2 {
        site.change("configure --set cache_mib=64 --set retention=15d", &[]).exits(0).lacks("Stopping");
    }
}

fn a_reload_drops_no_request(site: &Monitoring) {
    let served = || site.output("openssl s_client -connect 127.0.0.1:8443 </dev/null | openssl x509 -noout -serial");
    let before = served();
    site.change("configure --regenerate tls", &[]).exits(0).says("Reloading web");
    wait_until("nginx serves the new certificate", || served() != before);

    site.change("configure --set scrape_interval=17s", &[]).exits(0).says("Reloading metrics");
    let config = || site.output("curl --silent http://127.0.0.1:9090/api/v1/status/config");
    wait_until("Prometheus has the new interval", || config().contains("scrape_interval: 17s"));
}

fn check_catches_a_bad_configuration(site: &Monitoring) {
    // The cache would have to restart for its part of each change.
    for (value, complaint) in
        [("scrape_interval=often", "not a valid duration"), ("clients=1.2.3/99", "invalid parameter")]
    {
        let outcome = site.change(&format!("configure --set {value} --set cache_mib=99"), &[]);
        outcome.exits(1).says("check hook").says(complaint).lacks("Stopping").says("All is undone");
    }
}

fn a_restart_leaves_the_others_alone(site: &Monitoring) {
    site.change("configure --set cache_mib=32", &["cache"]).exits(0);
    assert!(site.output("cat /tmp/requests").contains("cache dropped"), "the client does not see a restart");
}

fn the_password_is_rotated(site: &Monitoring) {
    let first = site.password();
    site.change("configure --regenerate db_password", &["db-exporter"]).exits(0).says("run its configure hook");
    assert!(site.password() != first && !site.logs_in(&first));

    site.shell(r#"printf %s "it's \\ \"odd\" #1" >/tmp/odd"#).exits(0);
    site.change("configure --set-file db_password=/tmp/odd", &["db-exporter"]).exits(0);
    assert_eq!(site.password(), r#"it's \ "odd" #1"#);
}

fn a_failed_rotation_leaves_the_old_password(site: &Monitoring) {
    let before = site.password();
    // Prometheus starts after the hook has run, and refuses this argument.
    site.change("configure --set db_password=never-kept --set retention=ages", &["db-exporter", "metrics"])
        .exits(1)
        .says("configure hook of db-exporter back to the old values")
        .says("All is undone");
    assert!(site.password() == before && !site.logs_in("never-kept"));
}

fn an_upgrade_takes_only_its_app_and_what_that_writes_to(site: &Monitoring) {
    site.shell("echo scratch >/var/lib/db/tmp/scratch").exits(0);
    site.build("1.1.0", "db-exporter/NEWS");
    site.change("install ./1.1.0.run", &["db", "db-exporter"]).exits(0);
    let snapshots = site.shell("cd /var/lib/knarr/snapshots; find . -type f").exits(0);
    snapshots.says("ibdata1").lacks("scratch").lacks("./metrics").lacks("./cache");

    site.change("configure --regenerate db_password", &["db-exporter"]).exits(0);
    let kept = site.password();
    site.change("rollback --restore-data", &["db", "db-exporter"]).exits(0).says("from the snapshot's to the kept");
    assert_eq!(site.password(), kept);
}
