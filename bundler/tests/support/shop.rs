//! A small product with all that the lifecycle handles: two apps, hooks, a template, secrets and a module.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::{Outcome, Project, Site, free_port, get};

/// It writes a file under the root, and its `undo` puts back what was there.
const STAMP: &str = r#"#!/bin/sh
call=$(cat)
field() { echo "$call" | sed -n "s/.*\"$1\": *\"\([^\"]*\)\".*/\1/p"; }
stamp=$KNARR_ROOT/stamp-$(field text)
case $(field action) in
    apply) echo stamped >"$stamp" ;;
    undo) rm -f "$stamp" ;;
esac
echo '{}'
"#;

pub struct Shop {
    pub project: Project,
    pub db: u16,
    pub web: u16,
}

/// How a release is meant to go wrong.
#[derive(Clone, Copy, PartialEq)]
pub enum Flaw {
    None,
    Migration,
    Health,
}

impl Shop {
    pub fn new() -> Self {
        Self { project: Project::new(), db: free_port(), web: free_port() }
    }

    /// `db` serves its data folder. The hooks of `web` note themselves in the `schema` of `db`, in two writes.
    pub fn release(&self, version: &str, flaw: Flaw) -> PathBuf {
        let (project, db, web) = (&self.project, self.db, self.web);
        project.program("db/serve", "#!/bin/sh\nexec busybox httpd -f -h \"$KNARR_DATA_DIR\" -p \"127.0.0.1:$1\"\n");
        project.program("db/init", "#!/bin/sh\necho 'first row' >>\"$KNARR_DATA_DIR/rows\"\n");
        let app = project.web_app("web", web, version).replace("health: Http(", "health: Http(timeout_secs: 30, ");
        let end = if flaw == Flaw::Migration {
            "echo \"no such column, says $PASSWORD\" >&2; exit 7"
        } else {
            "echo \"$KNARR_VERSION\" >>$schema"
        };
        let hook = format!(
            "#!/bin/sh\ncd \"$KNARR_DATA_DIR\" && schema=../db/schema\nprintf '%s ' \"$1 $KNARR_FROM_VERSION\" >>$schema\n{end}\n"
        );
        project.program("web/hook", hook).program("stamp", STAMP);
        if flaw == Flaw::Health {
            project.program("web/serve", "#!/bin/sh\necho \"cannot open the till with $PASSWORD\"\nexit 3\n");
        }
        project.write("web.conf.in", format!("{version} at ${{{{ place }}}}\n"));
        project.manifest(
            version,
            &format!(
                r#"apps: {{
                    "db": App(bundle: "db", exec: "serve", args: ["{db}"], ports: [{db}], health: Tcp(port: {db}), hooks: (init: ["init"])),
                    "web": App({app} after: ["db"], env: {{"PASSWORD": "${{{{ password }}}}", "TOKEN": "${{{{ token }}}}"}},
                        files: {{"web.conf": Template("web.conf.in"), "token": Value("token")}},
                        hooks: (init: ["hook", "init"], migrate: ["hook", "migrate"])),
                }},
                modules: {{"Stamp": Native(path: "stamp", secrets: ["password"])}},
                values: {{"place": Text(default: "home"), "password": Secret(generate: true), "token": Secret(generate: true)}},"#
            ),
        );
        project.flow(&format!(
            r#"[InstallApp(spec: "db"), Stamp(text: "{version}", key: "${{{{ password }}}}"), InstallApp(spec: "web")]"#
        ));
        project.build_as(&format!("{version}.run"))
    }

    pub fn install(&self, site: &Site, installer: &std::path::Path) -> Outcome {
        site.install(installer, &self.project, &[])
    }

    /// The version that `web` serves.
    pub fn serves(&self) -> Option<String> {
        get(self.web, "/")
    }

    /// A file of the data that `db` serves.
    pub fn data(&self, name: &str) -> String {
        get(self.db, &format!("/{name}")).unwrap_or_default()
    }
}

impl Site {
    /// Every file and link under the root, and every folder of an app or of Knarr, with its mode.
    pub fn listing(&self) -> BTreeSet<String> {
        let entries = walkdir::WalkDir::new(&self.root).min_depth(1).into_iter().filter_map(Result::ok);
        let rows = entries.filter_map(|entry| {
            let name = entry.path().strip_prefix(&self.root).unwrap().display().to_string();
            let shared = ["etc", "opt", "usr", "usr/local", "usr/local/sbin", "var", "var/lib", "var/log"]
                .contains(&name.as_str());
            (!shared)
                .then(|| format!("{name} {:o}", entry.path().symlink_metadata().map_or(0, |meta| meta.mode() & 0o7777)))
        });
        rows.collect()
    }

    pub fn append(&self, relative: &str, line: &str) {
        std::fs::write(self.path(relative), format!("{}{line}\n", self.read(relative))).unwrap();
    }
}
