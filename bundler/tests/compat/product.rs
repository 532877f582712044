//! A product that either build can make: two apps, hooks, a template, a secret and a module.
//!
//! Its programs note each call, and a test can hold them up. Both happen through files that no snapshot covers.

use crate::build::{Build, from_script};
use crate::support::{Project, free_port};

const INIT: &str = "#!/bin/sh\necho first >>\"$KNARR_DATA_DIR/rows\"\n";

/// Changes the data in two writes, and can be held up between them.
const MIGRATE: &str = r#"#!/bin/sh
echo "migrate to $KNARR_VERSION" >>"$1/calls"
printf 'from %s ' "$KNARR_FROM_VERSION" >>"$KNARR_DATA_DIR/rows"
if rm "$1/hold-migrate-$KNARR_VERSION" 2>/dev/null; then
    echo $$ >"$1/held"
    exec sleep 3600
fi
echo "to $KNARR_VERSION" >>"$KNARR_DATA_DIR/rows"
"#;

/// Fails for as long as it is held up.
const HEALTH: &str = r#"#!/bin/sh
./busybox wget -q -O /dev/null "http://127.0.0.1:$3/" || exit
[ ! -e "$1/hold-health-$2" ] || { echo $$ >"$1/held"; exit 1; }
"#;

/// Writes a file under the root, which its `undo` removes.
const STAMP: &str = r#"#!/bin/sh
call=$(cat)
field() { echo "$call" | sed -n "s/.*\"$1\": *\"\([^\"]*\)\".*/\1/p"; }
case $(field action) in
    apply) : >"$KNARR_ROOT/$(field stamp)" ;;
    undo) rm -f "$KNARR_ROOT/$(field stamp)" ;;
esac
echo '{}'
"#;

pub struct Product {
    pub project: Project,
    /// Its apps are `NAME-web`, which serves the version and has the data, and `NAME-worker`.
    pub name: &'static str,
    pub port: u16,
    pub in_vm: bool,
    /// More fields of the `Installer`, each with its comma.
    pub installer_fields: String,
    /// More fields of the `App` of `NAME-web`, each with its comma.
    pub app_fields: String,
}

impl Product {
    pub fn on_host(name: &'static str) -> Self {
        let project = Project::new();
        project.shell(r#"mkdir web; cp "$(command -v busybox)" web/"#).exits(0);
        project.program("web/init", INIT).program("web/migrate", MIGRATE).program("web/health", HEALTH);
        project.program("worker/serve", "#!/bin/sh\nexec sleep 3600\n").program("stamp", STAMP);
        project.write("web.conf.in", "${{ place }} ${{ password }}\n");
        let (installer_fields, app_fields) = Default::default();
        Self { project, name, port: free_port(), in_vm: false, installer_fields, app_fields }
    }

    pub fn in_vm(name: &'static str) -> Self {
        let installer_fields = r#"machines: {"vm": Kvm(disk: "guest/disk.qcow2", cpus: 1,
            kernel: "guest/vmlinuz", initrd: "guest/initrd", cmdline: "root=LABEL=root console=ttyS0")},"#;
        let product = Self { in_vm: true, installer_fields: installer_fields.to_owned(), ..Self::on_host(name) };
        std::os::unix::fs::symlink(from_script("KNARR_GUEST"), product.project.path("guest")).unwrap();
        product
    }

    /// Writes the project as it is at `version`.
    pub fn write(&self, version: &str) -> &Project {
        let Self { project, name, port, installer_fields, app_fields, .. } = self;
        let (address, boot) =
            if self.in_vm { ("0.0.0.0", r#"BootOS(backend: Kvm, os: "vm"),"#) } else { ("127.0.0.1", "") };
        let logs = "${{ log_dir }}";
        let manifest = format!(
            r#"Installer(name: "{name}", version: "{version}", flow: "flow.ron", {installer_fields}
                apps: {{
                    "{name}-worker": App(bundle: "worker", exec: "serve", health: Exec(argv: ["/bin/true"])),
                    "{name}-web": App(bundle: "web", exec: "busybox", {app_fields}
                        args: ["httpd", "-f", "-h", "www", "-p", "{address}:{port}"], ports: [{port}],
                        health: Exec(argv: ["health", "{logs}", "{version}", "{port}"], timeout_secs: 600),
                        after: ["{name}-worker"], files: {{"web.conf": Template("web.conf.in")}},
                        hooks: (init: ["init"], migrate: ["migrate", "{logs}"])),
                }},
                modules: {{"Stamp": Native(path: "stamp")}},
                values: {{"place": Text(default: "home"), "password": Secret(generate: true)}},
            )"#
        );
        project.write("knarr.ron", manifest).write("web/www/index.html", version).flow(&format!(
            r#"[{boot} InstallApp(spec: "{name}-worker"), Stamp(stamp: "{name}-stamp-{version}"), InstallApp(spec: "{name}-web")]"#
        ))
    }

    /// Builds the installer of `version`, and gives its path.
    #[track_caller]
    pub fn release(&self, build: Build, version: &str) -> String {
        build.installer(self.write(version), version)
    }
}
