//! Projects for the tests of the archive and the bill of materials.

use std::process::Command;

use super::{Outcome, Project, run};

impl Project {
    /// Runs a bash script in the project's folder with umask 022. Every command in it must succeed.
    #[track_caller]
    pub fn bash(&self, script: &str) -> Outcome {
        let script = format!("umask 022; {script}");
        run(Command::new("bash").args(["-euo", "pipefail", "-c", &script]).current_dir(self.path(""))).exits(0)
    }

    /// Makes the project install one app, `web`, that runs `serve` from `bundle`.
    pub fn with_bundle(&self, bundle: &str) -> &Self {
        self.manifest("1.0.0", &format!(r#"apps: {{"web": App(bundle: {bundle:?}, exec: "serve")}}"#))
            .flow(r#"[InstallApp(spec: "web")]"#)
    }

    pub fn with_every_kind_of_part() -> Self {
        let project = Self::new();
        let control = "Package: libc++1\nVersion: 1:2.0+b1\nArchitecture: all\nMaintainer: none\nDescription: none\n";
        project.write("deb/DEBIAN/control", control).program("web/serve", "#!/bin/sh\n").program("tool", "#!/bin/sh\n");
        project.write("NOTES.md", "news").write("a/bom.json", "{}").write("b/bom.json", "[]");
        project.bash(
            r"dpkg-deb -b deb lib.deb; truncate -s 1G disk; mkdir web/many; touch web/many/{1..1001} $'web/lat\xe5n'
              touch web/zlib.so.1; { seq 900000; head -c 1M /dev/zero; seq 9; head -c 100K /dev/zero; } > web/holey",
        );
        let manifest = r#"
            machines: {"vm": Kvm(disk: "disk", kernel: "tool", cmdline: "ro")},
            apps: {"web": App(bundle: "web", exec: "serve", packages: "lib.deb")},
            modules: {"Tool": Native(path: "tool", on: Host)},
            sboms: ["a/bom.json", "b/bom.json"],
            notes: "NOTES.md","#;
        project.manifest("1.2.3", manifest).flow(r#"[Tool, BootOS(backend: Kvm, os: "vm"), InstallApp(spec: "web")]"#);
        project
    }
}
