//! A product whose password is in two places, which a `configure` hook keeps the same.

use std::path::PathBuf;

use super::{Project, Site, free_port, get};

/// It notes each call where no snapshot covers it. A file there can make it fail or kill the installer halfway.
const CONFIGURE: &str = r#"#!/bin/sh -e
cd "$KNARR_LOG_DIR"
read -r old <"$KNARR_OLD_VALUES/password" || :
read -r new <"$KNARR_NEW_VALUES/password" || :
echo "$old $new" >>calls
stored=$(busybox wget -qO- "http://127.0.0.1:$1/password")
[ "$stored" = "$old" ] || [ "$stored" = "$new" ]
cp "$KNARR_NEW_VALUES/password" "$KNARR_DATA_DIR/../db/password"
[ ! -e "after-$new" ] || . "./after-$new"
"#;

/// `db` serves the password in its data. `client` has it in a file, and is healthy only if the two are the same.
pub struct Rotation {
    pub project: Project,
    db: u16,
}

impl Rotation {
    pub fn new() -> Self {
        Self { project: Project::new(), db: free_port() }
    }

    /// `client` does not start while the value `mode` is `broken`.
    pub fn release(&self, version: &str) -> PathBuf {
        let (project, db) = (&self.project, self.db);
        project.program("db/serve", "#!/bin/sh\nexec busybox httpd -f -h \"$KNARR_DATA_DIR\" -p \"127.0.0.1:$1\"\n");
        project.program("client/serve", format!("#!/bin/sh\n# {version}\n[ $MODE != broken ] && exec sleep 600\n"));
        project.program("client/init", "#!/bin/sh\ncp \"$KNARR_CONFIG_DIR/password\" \"$KNARR_DATA_DIR/../db/\"\n");
        let health =
            "#!/bin/sh\n[ $MODE != broken ] && cmp \"$KNARR_CONFIG_DIR/password\" \"$KNARR_DATA_DIR/../db/password\"\n";
        project.program("client/health", health).program("client/configure", CONFIGURE);
        let fields = format!(
            r#"apps: {{
                "db": App(bundle: "db", exec: "serve", args: ["{db}"], ports: [{db}], health: Tcp(port: {db})),
                "client": App(bundle: "client", exec: "serve", after: ["db"], health: Exec(argv: ["health"]),
                    env: {{"MODE": "${{{{ mode }}}}"}}, files: {{"password": Value("password")}},
                    hooks: (init: ["init"], configure: ["configure", "{db}"])),
            }},
            values: {{"password": Secret(generate: true), "mode": Text(default: "plain"), "unused": Text(default: "")}}"#
        );
        project.manifest(version, &fields).flow(r#"[InstallApp(spec: "db"), InstallApp(spec: "client")]"#);
        project.build_as(version)
    }

    /// The one password that both apps and the state have. It also checks that the hook's files are gone.
    #[track_caller]
    pub fn password(&self, site: &Site) -> String {
        let password = site.read("etc/client/password");
        assert_eq!(get(self.db, "/password").as_ref(), Some(&password));
        let state: serde_json::Value =
            serde_json::from_str(&site.read("var/lib/knarr/products/site/state.json")).unwrap();
        assert_eq!(state["current"]["answers"]["given"]["password"], password);
        site.ctl(&["status"]).exits(0);
        for folder in ["etc/client/.knarr-values", "var/lib/knarr/products/site/configure"] {
            assert!(!site.path(folder).exists(), "{folder} is left");
        }
        password
    }
}
