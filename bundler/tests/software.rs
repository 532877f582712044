//! Real software, from its usual form to a healthy service. `scripts/suites/software` fetches it and runs this.

mod support;

use support::overlay::Overlay;
use support::{Outcome, Project, doc_blocks};

const INSTALL: &str = "install --yes --trust key.pub --service-manager detached";
const FLASK_APP: &str = r#"
import flask, markupsafe._speedups, sqlite3, ssl, sysconfig
app = flask.Flask(__name__)
app.get("/")(lambda: f"{flask.__file__} {sysconfig.get_config_var('LIBDIR')}")
"#;

/// A site under `/` with an app of `docs/vendor/software.md`.
struct Installed {
    host: Overlay,
    _site: Project,
    /// What `check` printed.
    checked: Outcome,
}

impl Installed {
    /// Runs `script` in the project, and builds the app of the guide that has this text. Then it deletes the project,
    /// runs `prepare` on the site, and installs.
    fn new(project: Project, script: &str, text: &str, prepare: &str) -> Self {
        std::env::var("KNARR_SOFTWARE").expect("run this through scripts/suites/software");
        let app = doc_blocks("vendor/software.md", "ron").into_iter().find(|block| block.contains(text)).unwrap();
        project.flow(r#"[InstallApp(spec: "web")]"#).shell(script).exits(0);
        let (site, apps) = (Project::new(), format!(r#"apps: {{"web": {app}}}"#));
        let checked = project.manifest("1.0.0", &apps).check().exits(0);
        site.program("site.run", fs_err::read(project.build()).unwrap());
        site.write("key.pub", fs_err::read(project.path("key.pub")).unwrap());
        drop(project);

        let host = Overlay::new(&site);
        // Neither conda's placeholders nor an addon for another system is worth a warning.
        host.shell(&format!("{prepare}\n./site.run {INSTALL}")).exits(0).lacks("placehold").lacks("musl");
        let this = Self { host, _site: site, checked };
        this.page("/");
        this.host.shell(&format!("./site.run {INSTALL}")).exits(0).says("nothing to do");
        this
    }

    fn page(&self, path: &str) -> Outcome {
        self.host.shell(&format!("curl --fail --silent --noproxy '*' http://127.0.0.1:8080{path}")).exits(0)
    }

    /// The app runs under its own account, which cannot change its release, and it leaves nothing behind.
    fn uninstall(&self) {
        self.host.shell("find /proc -maxdepth 1 -user _web | grep .; ! find /opt/web -user _web | grep .").exits(0);
        self.host.shell("/usr/local/sbin/site-ctl uninstall --purge --yes; test ! -e /opt/web").exits(0);
    }
}

#[test]
fn a_python_venv() {
    let project = Project::new();
    project.write("web/app.py", FLASK_APP);
    let script = r#"/usr/bin/python3 -m venv web/venv
        web/venv/bin/pip install --quiet --no-index --find-links "$KNARR_SOFTWARE/wheels" flask gunicorn"#;
    let site = Installed::new(project, script, "gunicorn", "");
    site.page("/").says("/opt/web/current/venv/lib/python3.");
    assert!(site.checked.stdout.contains("web needs the program /usr/bin/python3 (for venv/bin/python)"));
    site.uninstall();
    site.host.shell(&format!("rm /usr/bin/python3; ./site.run {INSTALL}")).exits(4).says("/usr/bin/python3");
}

#[test]
fn a_conda_environment_that_relocates_itself() {
    let project = Project::new();
    project.write("web/app.py", FLASK_APP);
    let script = r#"mkdir web/env; tar xf "$KNARR_SOFTWARE/env.tar.gz" -C web/env"#;
    let site = Installed::new(project, script, "conda-unpack", "rm -r /usr/bin/python3* /usr/lib/python3*");
    let library_folder = site.host.shell("realpath /opt/web/current/env/lib").exits(0).stdout;
    assert!(site.page("/").stdout.ends_with(library_folder.trim()));

    // A repair unpacks it again.
    site.host.shell(&format!("rm /opt/web/current/app.py; ./site.run {INSTALL}")).exits(0).says("repair");
    assert!(site.page("/").stdout.ends_with(library_folder.trim()));
    site.uninstall();
}

#[test]
fn a_node_app_with_its_modules() {
    let project = Project::new();
    let server = r#"#!/usr/bin/env node
        const hash = require("bcrypt").hashSync("a native addon", 4);
        require("express")().get("/", (_, reply) => reply.send(hash)).listen(8080);"#;
    project.program("web/server.js", server);
    let site = Installed::new(project, r#"cp -a "$KNARR_SOFTWARE"/node/. web"#, "server.js", "");
    site.page("/").says("$2b$04$");
    assert!(site.checked.stdout.contains("web needs the interpreter node (for server.js)"));
    site.uninstall();
}

const H2: &str = r#"mkdir web; cp "$KNARR_SOFTWARE/h2/usr/share/java/h2.jar" web
    jdk=$(echo /usr/lib/jvm/java-17-openjdk-*)"#;

#[test]
fn a_java_app_with_a_runtime_from_jlink() {
    let script = format!("{H2}; $jdk/bin/jlink --add-modules java.sql,java.naming,java.management --output web/jre");
    let site = Installed::new(Project::new(), &script, "jre/bin/java", "rm -r /usr/lib/jvm /etc/java-17-openjdk");
    site.page("/").says("H2 Console");
    site.uninstall();
}

#[test]
fn a_java_app_with_a_copy_of_debians_runtime() {
    let script = format!("{H2}; mkdir web/jre; tar c -C $jdk --exclude jmods . | tar x -C web/jre");
    let site = Installed::new(Project::new(), &script, "jre/bin/java", "rm -r /usr/lib/jvm");
    site.page("/").says("H2 Console");
    let need = "the link target /etc/java-17-openjdk/security/java.security (for jre/conf/security/java.security)";
    assert!(site.checked.stdout.contains(need));
    site.uninstall();
    site.host.shell("rm /etc/java-17-openjdk/security/java.security; ./site.run plan --trust key.pub").says(need);
}

#[test]
fn a_release_tarball_with_a_top_folder() {
    let site = Installed::new(Project::new(), r#"cp "$KNARR_SOFTWARE"/esbuild-*.tgz ."#, "esbuild", "");
    site.page("/package.json").says("@esbuild/linux-x64");
    site.uninstall();
}
