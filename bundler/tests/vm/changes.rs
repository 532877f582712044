//! Inside a guest, a change stops and snapshots only the apps that it has to.

use std::path::PathBuf;

use crate::boot::{DIRECT, project};
use crate::support::{Project, Site};
use crate::{ctl, go_offline, install, patiently};

/// Notes each start and reload in its log folder, each start in its data too, and the limits that the kernel has for it.
const SERVE: &str = r#"#!/bin/sh
note() { echo "$1 $(cat "$KNARR_CONFIG_DIR/conf")" >>"$KNARR_LOG_DIR/events"; }
trap 'note reload' HUP
echo $(ulimit -n) $(cat "/sys/fs/cgroup$(cut -d : -f 3 /proc/self/cgroup)/memory.max") >"$KNARR_LOG_DIR/limits"
echo row >>"$KNARR_DATA_DIR/rows"
note start
while :; do sleep 600 & wait; done
"#;
const CHECK: &str = "#!/bin/sh\n! grep bad \"$KNARR_CONFIG_DIR/conf\"\n";
const MIGRATE: &str = "#!/bin/sh\necho migrated >>\"$KNARR_DATA_DIR/rows\"\n! grep broken build\n";
const CONFIGURE: &str = r#"#!/bin/sh
echo "$(id -un) from $(cat "$KNARR_OLD_VALUES/api") to $(cat "$KNARR_NEW_VALUES/api")" >>"$KNARR_LOG_DIR/events"
"#;

/// Each app's name and the fields that are its own.
const APPS: [(&str, &str); 3] = [
    ("db", "writes: []"),
    (
        "front",
        r#"writes: [], reload: (signal: "HUP"), hooks: (check: ["check"]), limits: (open_files: 777, memory_mib: 64)"#,
    ),
    ("api", r#"writes: ["db"], after: ["db"], hooks: (migrate: ["migrate"], configure: ["configure"])"#),
];

/// Only `api` differs from one release to the next, by its `build`.
fn release(project: &Project, version: &str, build: &str) -> PathBuf {
    let (mut apps, mut values, mut steps) = (String::new(), String::new(), String::new());
    for (name, fields) in APPS {
        for (program, text) in [("serve", SERVE), ("check", CHECK), ("migrate", MIGRATE), ("configure", CONFIGURE)] {
            project.program(&format!("{name}/{program}"), text);
        }
        apps += &format!(
            r#""{name}": App(bundle: "{name}", exec: "serve", files: {{"conf": Value("{name}")}}, {fields},
                health: Exec(argv: ["/usr/bin/test", "-e", "${{{{ log_dir }}}}/events"])),"#
        );
        values += &format!(r#""{name}": Text(default: "one"),"#);
        steps += &format!(r#"InstallApp(spec: "{name}"),"#);
    }
    let machine = format!(r#"Kvm({DIRECT}, cmdline: "root=LABEL=root console=ttyS0", cpus: 1, data_gib: 1)"#);
    project.write("api/build", build).flow(&format!(r#"[BootOS(backend: Kvm, os: "vm"), {steps}]"#));
    project.manifest(version, &format!(r#"machines: {{"vm": {machine}}}, apps: {{{apps}}}, values: {{{values}}}"#));
    project.build_as(version)
}

#[test]
fn a_change_in_a_guest_does_the_least_that_will_do() {
    go_offline();
    let (project, site) = (project(DIRECT, ""), Site::new());
    let upgrade = |version, build| patiently(&mut install(&site, &release(&project, version, build), &project, &[]));
    let configure = |value| ctl(&site, "site", &["configure", "--yes", "--set", value]);
    let shell = |script: &str| ctl(&site, "site", &["shell", "--", "sh", "-ec", script]).exits(0).stdout;
    // What the apps have noted since this was last called.
    let events = || {
        let script =
            r#"for app in db front api; do sed "s/^/$app /" /var/log/$app/events; : >/var/log/$app/events; done"#;
        shell(&format!("sleep 3; {script}")).trim().replace('\n', ", ")
    };
    let rows = |app: &str| shell(&format!("xargs </var/lib/{app}/rows")).trim().to_owned();

    upgrade("1.0.0", "1").exits(0);
    assert_eq!(events(), "db start one, front start one, api start one");
    assert_eq!(shell("cat /var/log/front/limits"), format!("777 {}\n", 64 << 20));

    configure("db=one").exits(0).lacks("Stopping");
    configure("front=bad").exits(1).says("the check hook of front").says("All is undone");
    configure("front=two").exits(0).says("reload, since only its files change");
    assert_eq!(events(), "front reload two");
    configure("api=two").exits(0).says("stop api and snapshot its data");
    assert_eq!(events(), "api _api from one to two, api start two");

    upgrade("1.5.0", "broken").exits(1).says("api writes to its data").says("All is undone");
    // The row that `db` wrote within the change is gone, and so is the migration's.
    assert_eq!(events(), "db start one, db start one, api start two");
    assert_eq!([rows("db"), rows("api")], ["row row", "row row row"]);

    shell("head -c 600M /dev/zero >/var/lib/db/large");
    upgrade("2.0.0", "2").exits(4).says("machine vm").says("of disk space free");
    // The data of an app that keeps running needs no room for a snapshot.
    shell("mv /var/lib/db/large /var/lib/front/");
    upgrade("2.0.0", "2").exits(0);
    assert_eq!(events(), "db start one, api start two");
    assert_eq!(shell("ls /var/lib/knarr/snapshots | xargs"), "api db\n");
    ctl(&site, "site", &["uninstall", "--purge", "--yes"]).exits(0);
}
