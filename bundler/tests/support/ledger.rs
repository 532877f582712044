//! A product for backups and trials: `db` serves its data folder, and `client` migrates the rows in it.

use std::path::PathBuf;

use super::{Outcome, Project, Site, free_port, get};

/// A release's own `extra` comes last. `db` is unwell while its data has the file `broken`.
const MIGRATE: &str = r#"#!/bin/sh -e
echo "$KNARR_FROM_VERSION to $KNARR_VERSION" >>"$KNARR_DATA_DIR/../db/rows"
. ./extra
"#;

pub struct Ledger {
    pub project: Project,
    pub port: u16,
}

impl Ledger {
    pub fn new() -> Self {
        Self { project: Project::new(), port: free_port() }
    }

    /// `fields` are more of the `Installer`, and `extra` more of its migration.
    pub fn release_with(&self, version: &str, fields: &str, extra: &str) -> PathBuf {
        let Self { project, port } = self;
        let serve = "#!/bin/sh\ncd \"$KNARR_DATA_DIR\"\n[ ! -e broken ] && exec busybox httpd -f -p \"127.0.0.1:$1\"\n";
        project.program("db/serve", serve).program("db/init", "#!/bin/sh\necho first >\"$KNARR_DATA_DIR/rows\"\n");
        project.program("client/serve", "#!/bin/sh\nexec sleep 600\n").program("client/migrate", MIGRATE);
        project.write("client/extra", extra).flow(r#"[InstallApp(spec: "db"), InstallApp(spec: "client")]"#);
        let fields = format!(
            r#"{fields} apps: {{
                "db": App(bundle: "db", exec: "serve", args: ["{port}"], ports: [{port}], health: Tcp(port: {port}),
                    transient: ["cache"], owns: ["wal"], hooks: (init: ["init"])),
                "client": App(bundle: "client", exec: "serve", health: Exec(argv: ["/bin/true"]),
                    files: {{"password": Value("password"), "place": Value("place")}}, hooks: (migrate: ["migrate"])),
            }},
            values: {{"password": Secret(generate: true), "place": Text(default: "home")}}"#
        );
        project.manifest(version, &fields).build_as(version)
    }

    pub fn release(&self, version: &str) -> PathBuf {
        self.release_with(version, "", "")
    }

    /// A site at release 1.
    pub fn installed(&self) -> Site {
        let site = Site::new();
        site.install(&self.release("1"), &self.project, &[]).exits(0);
        site
    }

    /// The path of a file beside the installers.
    pub fn file(&self, name: &str) -> String {
        self.project.path(name).display().to_string()
    }

    #[track_caller]
    pub fn back_up(&self, site: &Site, name: &str) -> Outcome {
        site.ctl(&["backup", "-o", &self.file(name)]).exits(0)
    }

    /// Restores with the installer of `version`.
    pub fn restore(&self, site: &Site, version: &str, name: &str, more: &[&str]) -> Outcome {
        site.run(self.file(version), &[&["restore", "--yes", &self.file(name)], more].concat())
    }

    /// As `db` serves them.
    pub fn rows(&self) -> String {
        get(self.port, "/rows").unwrap_or_default()
    }
}

/// All that a restore must bring back, with modes, times and links.
pub fn fingerprint(site: &Site) -> String {
    let lines = "cd \"$0\"; cat etc/client/* var/lib/knarr/identity/*/* var/lib/knarr/trust.json; cd var/lib
        find db client -mindepth 1 ! -type s ! -path 'db/cache/*' -printf '%p %y %m %Ts %l\\n' | sort
        find db client -type f ! -path 'db/cache/*' -printf '%p %n ' -exec cksum {} ';' | sort";
    super::run(std::process::Command::new("sh").args(["-ec", lines]).arg(&site.root)).exits(0).stdout
}
