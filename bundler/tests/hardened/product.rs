//! A product with a bundled program, a library, a hook and a module.

use crate::support::{Outcome, Project};

/// It has `1.run`, `2.run`, and `3.run`, which fails. The hook reads the library, as a loader would.
pub fn product() -> Project {
    let project = Project::new();
    project.shell("mkdir web; cp /usr/bin/busybox web; cp /usr/lib/*/libz.so.1 'web/a library.so'").exits(0);
    project.write("web/index.html", "hello").write("web/tool.py", "#!/usr/bin/python3\nimport os\n");
    let hook = "#!/bin/sh\n./busybox cat 'a library.so' tool.py >/dev/null && rm -f \"$DATA\"/* && ./busybox cp tool.py \"$DATA\"\n";
    project.program("web/hook", hook).program("web/unpack", "#!/bin/sh\ncp busybox httpd\n");
    project.program("module", "#!/bin/sh\ncat >/dev/null; echo '{}'\n").flow(r#"[Greet, InstallApp(spec: "web")]"#);
    for (version, page) in [("1", "/"), ("2", "/"), ("3", "/none")] {
        // With no hardening the service shares the system's mounts, which are all that fapolicyd may watch here.
        let fields = format!(
            r#"apps: {{"web": App(bundle: "web", exec: "busybox", args: ["httpd", "-f", "-p", "${{{{ port }}}}"],
                env: {{"DATA": "${{{{ data_dir }}}}"}}, ports: ["${{{{ port }}}}", 8090, "5140/udp"], relax: ["all"],
                health: Http(port: "${{{{ port }}}}", path: {page:?}, timeout_secs: 3),
                hooks: (unpack: ["unpack"], init: ["hook"], migrate: ["hook"]))}},
            modules: {{"Greet": Native(path: "module")}}, values: {{"port": Port(default: 8080)}}"#
        );
        project.write("web/version", version).manifest(version, &fields).build_as(&format!("{version}.run"));
    }
    project
}

impl Project {
    /// Runs lines of shell that must succeed, and shows what they print.
    #[track_caller]
    pub fn does(&self, lines: &str) -> Outcome {
        let outcome = self.shell(lines);
        println!("$ {lines}\n{}", outcome.text());
        outcome.exits(0)
    }
}
