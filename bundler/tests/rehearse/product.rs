//! A small product that is easily given a fault.

use std::time::Duration;

use serde_json::Value;

use crate::support::{Outcome, Project, run_within};

/// It runs these lines, and then serves its data folder. Its `init` hook makes the page `rows`.
pub fn product(lines: &str) -> Project {
    let project = Project::new();
    project.program("web/serve", format!("#!/bin/sh\n{lines}\nexec ./busybox httpd -f -h \"$DATA\" -p 8080\n"));
    project.program("web/busybox", fs_err::read(knarr::internal::process::find("busybox").unwrap()).unwrap());
    project.program("web/init", "#!/bin/sh\necho first >\"$DATA/rows\"\n").program("web/migrate", "#!/bin/sh\n");
    project.flow(r#"[InstallApp(spec: "web")]"#);
    project
}

impl Project {
    /// Builds `VERSION.run`, with more fields for the app and for the installer.
    pub fn release(&self, version: &str, app: &str, more: &str) -> &Self {
        let fields = format!(
            r#"apps: {{"web": App(bundle: "web", exec: "serve", env: {{"DATA": "${{{{ data_dir }}}}"}}, ports: [8080],
                health: Http(port: 8080, path: "/rows", timeout_secs: 20), hooks: (init: ["init"], migrate: ["migrate"]),
                {app})}}, {more}"#
        );
        self.write("web/version", version).manifest(version, &fields).build_as(&format!("{version}.run"));
        self
    }

    pub fn rehearse(&self, arguments: &[&str]) -> Outcome {
        let outcome = run_within(Duration::from_secs(3600), self.command(&["rehearse"]).args(arguments));
        println!("{}", outcome.text());
        outcome
    }

    pub fn report(&self) -> Value {
        serde_json::from_slice(&fs_err::read(self.path("report.json")).unwrap()).unwrap()
    }
}

/// The attempts of a report's first stage, each as `APP BY NAME PORT PROTOCOL VERDICT`.
pub fn attempts(report: &Value) -> Vec<String> {
    let words = |it: &Value| ["app", "by", "name", "port", "protocol", "verdict"].map(|key| it[key].to_string());
    report["stages"][0]["attempts"].as_array().unwrap().iter().map(|it| words(it).join(" ").replace('"', "")).collect()
}

pub fn prepared(name: &str) -> String {
    format!("{}/{name}", std::env::var("KNARR_PREPARED").expect("run this through scripts/suites/rehearse"))
}
