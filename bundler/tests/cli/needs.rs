//! What a bundle needs from outside itself: what `check` says of it, and what preflight does.

use std::path::Path;

use crate::support::{KNARR, Outcome, Project, Site};

/// A project whose app `web` has the bundle `web`, which `script` fills, and these further fields.
fn project(script: &str, fields: &str) -> Project {
    let project = Project::new();
    project.program("web/bin/run", "#!/bin/sh\nexec sleep 999\n").flow(r#"[InstallApp(spec: "web")]"#);
    project.write("main.c", "int lib(void), pause(void); int main(void) { return lib() + pause(); }");
    project.write("lib.c", "int lib(void) { return 0; }").shell(script).exits(0);
    project.manifest("1.0.0", &format!(r#"apps: {{"web": App(bundle: "web", {fields})}}"#));
    project
}

/// Checks the bundle as a folder and as an archive, which must give the same list.
fn check(project: &Project) -> Outcome {
    let manifest = fs_err::read_to_string(project.path("knarr.ron")).unwrap();
    project.write("tar.ron", manifest.replace(r#"bundle: "web""#, r#"bundle: "web.tar", strip: 1"#));
    project.shell("tar cf web.tar web").exits(0);
    let (folder, archive) = (project.check(), project.knarr(&["check", "tar.ron"]));
    assert_eq!((folder.code, &folder.stdout), (archive.code, &archive.stdout), "{}", archive.stderr);
    folder
}

fn plan(project: &Project) -> Outcome {
    Site::new().run(project.build(), &["plan", "--trust", &project.public_key()])
}

const RUN: &str = r#"exec: "bin/run""#;

#[test]
fn a_missing_interpreter_is_listed_and_refused_also_by_a_probe() {
    let (project, site) = (project("echo '#!/usr/bin/env absent-ruby' >web/bin/run", RUN), Site::new());
    let need = "web needs the interpreter absent-ruby (for bin/run)";
    check(&project).exits(0).says(need);
    site.install(&project.build(), &project, &[]).exits(4).says(need).says("which the host lacks");
    assert!(!site.path("opt").exists());
    site.run(KNARR, &["run", project.path("flow.ron").to_str().unwrap()]).exits(4).says(need);
    project.knarr(&["inspect", "site.run"]).exits(0).says(need);
    project.knarr(&["build", "--probe", "--key", "key", "-o", "probe.run"]).exits(0);
    site.install(&project.path("probe.run"), &project, &[]).exits(4).says("NOT READY").says(need);
}

#[test]
fn the_path_of_an_app_may_lead_to_an_interpreter_in_its_bundle() {
    let script = "mv web/bin/run web/bin/own-ruby; echo '#!/usr/bin/env own-ruby' >web/bin/run; chmod +x web/bin/run";
    let project = project(script, r#"exec: "bin/run", env: {"PATH": "${{ app_dir }}/bin:/usr/bin:/bin"}"#);
    check(&project).exits(0).lacks("interpreter own-ruby");
    Site::new().install(&project.build(), &project, &[]).exits(0).lacks("interpreter own-ruby");
}

#[test]
fn libraries_are_followed_through_the_bundle_to_the_site() {
    let script = r#"mkdir web/lib; gcc -shared lib.c -o libabsent.so.1
        gcc -shared lib.c -Wl,--no-as-needed -L. -l:libabsent.so.1 -o web/lib/libown.so.1.2
        ln -s libown.so.1.2 web/lib/libown.so
        gcc main.c -Lweb/lib -lown -Wl,-rpath-link,. '-Wl,-rpath,$ORIGIN/../lib' -o web/bin/run"#;
    let project = project(script, RUN);
    let need = "web needs the library libabsent.so.1 (for lib/libown.so.1.2)";
    check(&project).exits(0).says(need).says("web needs the loader /lib").says("libc.so.6 with GLIBC_2.");
    plan(&project).exits(4).says(need).lacks("libc.so.6").lacks("library libown");

    let configure = format!(r#"Configure(target: "web", params: {{"LD_LIBRARY_PATH": {:?}}})"#, project.path(""));
    project.flow(&format!(r#"[{configure}, InstallApp(spec: "web")]"#));
    Site::new().install(&project.build(), &project, &[]).exits(0).lacks("libabsent");
}

#[test]
fn another_loader_and_a_newer_c_library_are_refused() {
    let musl = project("gcc main.c lib.c -Wl,--dynamic-linker=/lib/ld-musl-absent.so.1 -o web/bin/run", RUN);
    plan(&musl).exits(4).says("needs the loader /lib/ld-musl-absent.so.1 (for bin/run)");
    let newer = project(r"gcc main.c lib.c -o web/bin/run; sed -i 's/GLIBC_2\.34/GLIBC_2.99/' web/bin/run", RUN);
    plan(&newer).exits(4).says("needs the library libc.so.6 with GLIBC_2.99 (for bin/run)");
}

#[test]
fn what_the_app_may_never_use_is_only_a_warning() {
    let script = "ln -s /etc/absent/cacerts web/cacerts; ln -s /var/lib/web/uploads web/uploads
        ln -s ../../share/doc web/docs; ln -s /dev/stdout web/log; ln -s /tmp web/tmp
        gcc -shared lib.c -o libabsent.so.1; gcc -shared lib.c -Wl,--no-as-needed -L. -l:libabsent.so.1 -o web/gui.so";
    let project = project(script, r#"exec: "bin/run", hooks: (migrate: ["/usr/bin/absent-migrate"])"#);
    let checked = check(&project).exits(0).says("`docs` to ../../share/doc").lacks("uploads").lacks("stdout");
    checked.says("web may need the link target /etc/absent/cacerts (for cacerts)");
    let site = Site::new();
    let installed = site.install(&project.build(), &project, &[]).exits(0).says("the host lacks what app web may need");
    installed.says("/etc/absent/cacerts").says("libabsent.so.1 (for gui.so)").says("absent-migrate");

    project.shell("sed -i s/1.0.0/1.1.0/ knarr.ron").exits(0);
    let refused = site.install(&project.build(), &project, &[]).exits(4);
    refused.says("web needs the program /usr/bin/absent-migrate (for the migrate hook)");
}

#[test]
fn what_points_into_the_build_machine_is_a_mistake() {
    for (script, says) in [
        (r#"ln -s "$PWD/lib.c" web/shared"#, "links into the build machine, which would dangle on site: `shared` to /"),
        (r#"ln -s "$PWD/web/bin" web/sbin"#, "`sbin` to /"),
        (r#"ln -sf "$PWD/lib.c" web/bin/run"#, "`bin/run`: that leads to /"),
        ("ln -sf ../../lib.c web/bin/run", "`bin/run`: that leads to ../lib.c"),
        (r##"echo "#!$PWD/web/bin/python" >web/bin/run"##, "bin/python, which is on the build machine"),
        (r#"gcc -shared lib.c -o libx.so; gcc main.c -L. -lx "-Wl,-rpath,$PWD" -o web/bin/run"#, "`bin/run` loads /"),
    ] {
        check(&project(script, RUN)).exits(2).says(says);
    }
    let workspace = project("mkdir web/node_modules shared; ln -s ../../shared web/node_modules/shared", RUN);
    workspace.check().exits(2).says("`node_modules/shared` to ../shared");
}

#[test]
fn a_venv_needs_the_python_that_made_it() {
    let fields = r#"exec: "venv/bin/python", args: ["-c", "import time; time.sleep(999)"]"#;
    let project = project("/usr/bin/python3 -m venv --without-pip web/venv", fields);
    let python = Path::new("/usr/bin/python3").canonicalize().unwrap();
    check(&project).exits(0).says(&format!("web needs the interpreter {} (for venv/bin/python)", python.display()));
    Site::new().install(&project.build(), &project, &[]).exits(0);
    project.shell("mv web/venv/bin/python3.* web/venv/bin/python3.1").exits(0);
    plan(&project).exits(4).says("/usr/bin/python3.1 (for venv/bin/python)");
}

#[test]
fn what_a_package_or_a_module_may_supply_is_not_refused() {
    let script = r"echo '#!/usr/bin/absent-ruby' >web/bin/run; mkdir -p deb/DEBIAN deb/usr/bin; touch deb/usr/bin/absent-ruby
        printf 'Package: ruby\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: a test\n' >deb/DEBIAN/control
        dpkg-deb -Zgzip --build deb ruby.deb";
    let project = project(script, r#"exec: "bin/run", packages: "ruby.deb""#);
    check(&project).exits(0).lacks("absent-ruby");

    let apps = r#"apps: {"web": App(bundle: "web", exec: "bin/run")}, modules: {"Supply": Native(path: "supply")}"#;
    project.program("supply", "#!/bin/sh\ncat >/dev/null; echo '{\"ok\": true}'\n");
    project.manifest("1.0.0", apps).flow(r#"[Supply(), InstallApp(spec: "web")]"#);
    plan(&project).exits(0).says("unless a module supplies it, app web needs");
    Site::new()
        .install(&project.build(), &project, &[])
        .exits(1)
        .says("absent-ruby (for bin/run), which the host lacks");
}
