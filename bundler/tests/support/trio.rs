//! Three apps that declare what they write: `db`, `api`, which writes to it, and `proxy`, which reloads.

use std::path::PathBuf;

use super::{Project, Site};

/// Notes its process, and what its `conf` holds at its start and at each HUP. It is ill on `ill`, and ends on `fatal`.
const SERVE: &str = r#"#!/bin/sh
load() {
    read -r text <"$KNARR_CONFIG_DIR/conf" || return 0
    echo "$text" >"$KNARR_LOG_DIR/loaded"
    [ "$text" != fatal ] || exit 1
}
trap load HUP
echo $$ >"$KNARR_LOG_DIR/pid"
load
mkfifo "$KNARR_LOG_DIR/idle" 2>/dev/null
exec 3<>"$KNARR_LOG_DIR/idle"
while :; do read -r _ <&3; done
"#;
const HEALTH: &str = r#"#!/bin/sh
cd "$KNARR_LOG_DIR" && grep -qs serve "/proc/$(cat pid)/cmdline" && grep -qvx ill loaded
"#;
/// Notes what it is shown, and what is live meanwhile.
const CHECK: &str = r#"#!/bin/sh
cd "$KNARR_LOG_DIR"
echo "$(cat "$1/build" "$KNARR_CONFIG_DIR"/* ../../../etc/"${PWD##*/}"/conf 2>/dev/null | xargs)" >checked
! grep -x bad "$KNARR_CONFIG_DIR/conf"
"#;
/// Changes the app's data, and that of the app that it is given.
const MIGRATE: &str = r#"#!/bin/sh
for app in "${KNARR_DATA_DIR##*/}" "$@"; do echo "$KNARR_FROM_VERSION to $KNARR_VERSION" >>"$KNARR_DATA_DIR/../$app/rows"; done
! grep -q broken build
"#;

pub const APPS: [&str; 3] = ["db", "proxy", "api"];

pub struct Trio {
    pub project: Project,
    /// The `reload` of `proxy`.
    pub reload: &'static str,
}

impl Trio {
    pub fn new() -> Self {
        Self { project: Project::new(), reload: r#"(signal: "HUP")"# }
    }

    /// Each app's software is named by its place in `builds`, and its `conf` holds the value of its name.
    pub fn release(&self, version: &str, builds: [&str; 3]) -> PathBuf {
        let (project, mut apps, mut values, mut flow) = (&self.project, String::new(), String::new(), String::new());
        let reload = format!(r#"writes: [], after: ["db"], reload: {}"#, self.reload);
        for ((name, build), more) in APPS.iter().zip(builds).zip(["writes: []", &reload, r#"writes: ["db"]"#]) {
            for (program, text) in [("serve", SERVE), ("health", HEALTH), ("check", CHECK), ("migrate", MIGRATE)] {
                project.program(&format!("{name}/{program}"), text);
            }
            project.write(&format!("{name}/build"), format!("{build}\n"));
            project.write(&format!("{name}.conf"), format!("${{{{ {name} }}}}\n"));
            let others = if *name == "api" { r#", "db""# } else { "" };
            apps += &format!(
                r#""{name}": App(bundle: "{name}", exec: "serve", files: {{"conf": Template("{name}.conf")}}, {more},
                    health: Exec(argv: ["health"], timeout_secs: 3),
                    hooks: (check: ["check", "${{{{ app_dir }}}}"], migrate: ["migrate"{others}])),"#
            );
            values += &format!(r#""{name}": Text(default: "first"),"#);
            flow += &format!(r#"InstallApp(spec: "{name}"),"#);
        }
        project.manifest(version, &format!("apps: {{{apps}}}, values: {{{values}}}")).flow(&format!("[{flow}]"));
        project.build_as(&format!("{version}.run"))
    }

    /// A site with release 1.0.0.
    pub fn installed(&self) -> Site {
        let site = Site::new();
        site.install(&self.release("1.0.0", ["1"; 3]), &self.project, &[]).exits(0);
        site
    }
}

impl Site {
    /// The names of the apps whose processes `work` has replaced.
    pub fn restarted_by(&self, work: impl FnOnce()) -> String {
        let pid = |app: &str| self.read(&format!("var/log/{app}/pid"));
        let before = APPS.map(pid);
        work();
        self.ctl(&["status"]).exits(0);
        Vec::from_iter(APPS.into_iter().zip(before).filter(|(app, old)| pid(app) != *old).map(|it| it.0)).join(" ")
    }

    /// The names of the apps that have a snapshot.
    pub fn snapshotted(&self) -> String {
        let has_one = |app: &&str| {
            self.path("var/lib/knarr/snapshots").join(app).read_dir().is_ok_and(|mut found| found.next().is_some())
        };
        Vec::from_iter(APPS.into_iter().filter(has_one)).join(" ")
    }

    /// An app's rows, with `;` after each.
    pub fn rows(&self, app: &str) -> String {
        std::fs::read_to_string(self.path(&format!("var/lib/{app}/rows"))).unwrap_or_default().replace('\n', ";")
    }
}
