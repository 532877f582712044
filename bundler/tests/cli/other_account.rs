//! `status`, asked by an account that does not own the site.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{Outcome, Project, Site, free_port, run};

/// Only root can become another account. For any other user, the product's folder is closed to its owner instead.
fn as_other(site: &Site, words: &[&str]) -> Outcome {
    let set_mode =
        |path: &std::path::Path, mode| std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
    let (folder, mut command) = (site.path("var/lib/knarr/products/site"), Command::new("setpriv"));
    set_mode(site.root.parent().unwrap(), 0o755);
    if rustix::process::geteuid().is_root() {
        command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
    } else {
        set_mode(&folder, 0);
    }
    let outcome = run(command.arg(site.path("usr/local/sbin/site-ctl")).args(words).env_clear());
    set_mode(&folder, 0o700);
    outcome.lacks("canary")
}

#[test]
fn another_account_gets_the_status_and_is_told_what_it_cannot_check() {
    let (project, site, port) = (Project::new(), Site::new(), free_port());
    let app = project.web_app("web", port, "hello");
    let release = |version: &str, app: &str| {
        let fields = format!(
            r#"apps: {{"web": App({app} env: {{"KEY": "${{{{ key }}}}"}}, files: {{"key": Value("key"), "tls": Value("tls.key")}})}},
            values: {{"key": Secret(), "tls": Certificate(names: ["web.test"])}}"#
        );
        let installer = project.manifest(version, &fields).flow(r#"[InstallApp(spec: "web")]"#).build();
        site.install(&installer, &project, &["--set", "key=canary"])
    };
    release("1.0.0", &app).exits(0);
    let owners = site.ctl(&["status"]).exits(0).stdout;
    let others = as_other(&site, &["status"]).exits(0).says("certificate tls: for web.test").stdout;
    let limits =
        "Not checked, since only the account that installed site can:\n  whether configuration files are edited\n";
    assert_eq!(others, owners + limits);
    let summary = site.read("var/lib/knarr/status/site.json");
    assert!(!summary.contains("canary") && !summary.contains("PRIVATE"), "{summary}");
    for command in ["values", "logs", "support"] {
        as_other(&site, &[command]).exits(2).says("run this as the user who installed it");
    }

    std::fs::remove_file(site.path("opt/web/current/www/index.html")).unwrap();
    as_other(&site, &["status"]).exits(1).says("is not healthy").says("app web: unhealthy: GET");
    site.ctl(&["stop"]).exits(0);
    as_other(&site, &["status", "--json"]).exits(1).says(r#""state":"stopped""#);
    site.ctl(&["install", "--yes"]).exits(0);
    release("1.5.0", &format!(r#"{app} hooks: (migrate: ["/bin/false"]),"#)).exits(1).says("All is undone");
    as_other(&site, &["status"]).exits(0).says("site 1.0.0 is healthy");

    // Any change, by whichever Knarr, begins with a new file in the product's folder.
    let trace = site.path("var/lib/knarr/products/site/trace");
    std::fs::write(&trace, "").and_then(|()| std::fs::remove_file(&trace)).unwrap();
    as_other(&site, &["status"]).exits(1).says("cannot tell that it is healthy").says("a change may have begun");
    site.ctl(&["install"]).exits(0).says("nothing to do");
    as_other(&site, &["status"]).exits(0);

    release("2.0.0", &app.replace(&format!("Http(port: {port})"), r#"Exec(argv: ["/bin/echo", "canary"])"#)).exits(0);
    as_other(&site, &["status"]).exits(1).says("site 2.0.0 shows no fault").says("cannot run its health check");
    assert!(!site.read("var/lib/knarr/status/site.json").contains("canary"));
    site.ctl(&["uninstall", "--yes"]).exits(0);
    assert!(!site.path("var/lib/knarr/status").exists());
}
