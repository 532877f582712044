//! The files of an installed release: their times, and who may change them.

use std::os::unix::fs::MetadataExt;

use crate::support::{Outcome, Project, Site, free_port};

/// Builds a release of `web`, which runs `script`, and installs it.
fn install(project: &Project, site: &Site, version: &str, script: &str, fields: &str) -> Outcome {
    project.write("web/page", version).program("web/run", format!("#!/bin/sh\n{script}\n"));
    project.manifest(version, &format!(r#"apps: {{"web": App(bundle: "web", exec: "run", {fields})}}"#));
    site.install(&project.flow(r#"[InstallApp(spec: "web")]"#).build_as(version), project, &[])
}

const IDLE: &str = "exec sleep 999";

#[test]
fn a_file_is_newer_than_the_one_that_it_replaces() {
    let (project, site) = (Project::new(), Site::new());
    let time = || site.path("opt/web/current/page").metadata().unwrap().mtime();
    // As if the clock had been ahead.
    install(&project, &site, "1.0.0", IDLE, r#"hooks: (unpack: ["/usr/bin/touch", "-d", "+1 year", "page"])"#).exits(0);
    let mut times = vec![time()];
    install(&project, &site, "2.0.0", IDLE, "").exits(0);
    times.push(time());
    assert!(site.path("opt/web/current/run").metadata().unwrap().mtime() > times[0]);
    install(&project, &site, "3.0.0", "stat -c %Y page >$KNARR_LOG_DIR/seen; exit 1", "").exits(1);
    times.extend([site.read("var/log/web/seen").trim().parse().unwrap(), time()]);
    site.install(&project.path("2.0.0"), &project, &[]).exits(0).says("nothing to do");
    site.ctl(&["rollback", "--yes"]).exits(0);
    times.push(time());
    assert!(times.is_sorted_by(|earlier, later| earlier < later), "{times:?}");
    assert_eq!(site.read("opt/web/current/page"), "1.0.0");
}

#[test]
fn what_an_app_changes_in_its_release_is_no_damage() {
    let (project, site, port) = (Project::new(), Site::new(), free_port());
    project.write("web/cache", "").write("web/hooked", "").write("web/late.py", "");
    project.shell("/usr/bin/python3 -m compileall -q web/late.py").exits(0);
    let script = format!("date >cache; exec busybox httpd -f -p 127.0.0.1:{port}");
    let fields = format!(r#"health: Tcp(port: {port}), hooks: (init: ["/bin/rm", "hooked"])"#);
    install(&project, &site, "1.0.0", &script, &fields).exits(0);
    let later = "echo more >>cache; /usr/bin/python3 -m compileall -qf late.py";
    project.shell(&format!("cd {}; {later}", site.path("opt/web/current").display())).exits(0);
    let again = || site.install(&project.path("1.0.0"), &project, &[]).exits(0);
    again().says("nothing to do");
    fs_err::write(site.path("opt/web/current/page"), "defaced").unwrap();
    again().says("page is changed or missing");
    again().says("nothing to do");
}

#[test]
fn what_an_app_writes_to_its_new_release_does_not_reach_the_old() {
    let (project, site) = (Project::new(), Site::new());
    project.write("web/same", "as shipped");
    install(&project, &site, "1.0.0", IDLE, "").exits(0);
    install(&project, &site, "2.0.0", "echo spoilt >>same; exit 1", "").exits(1).says("All is undone");
    assert_eq!(site.read("opt/web/current/same"), "as shipped");
}

#[test]
fn the_unpack_hook_runs_in_every_release_that_is_unpacked() {
    let (project, site) = (Project::new(), Site::new());
    project.program("web/relocate", "#!/bin/sh\necho \"$1 $2\" >>prefix; echo relocating; test \"$2\" != fails\n");
    let hook = |word: &str| format!(r#"hooks: (unpack: ["relocate", "${{{{ app_dir }}}}", "{word}"])"#);
    let assert_ran = |word: &str| {
        let folder = site.path("opt/web/current").canonicalize().unwrap();
        assert_eq!(site.read("opt/web/current/prefix"), format!("{} {word}\n", folder.display()));
    };
    install(&project, &site, "1.0.0", IDLE, &hook("one")).exits(0).says("relocating");
    assert_ran("one");
    assert!(!site.read("var/lib/knarr/products/site/state.json").contains("unpack"));
    project.knarr(&["inspect", "1.0.0"]).exits(0).says("the unpack hook of app web");

    let failed = install(&project, &site, "2.0.0", IDLE, &hook("fails")).exits(1);
    failed.says("the unpack hook of web").says("relocating").lacks("Stopping");
    assert_ran("one");
    // The bundle is the same.
    project.write("web/page", "1.0.0").shell("sed -i s/fails/two/ knarr.ron").exits(0);
    site.install(&project.build(), &project, &[]).exits(0);
    assert_ran("two");
    site.ctl(&["rollback", "--yes"]).exits(0);
    assert_ran("one");
    fs_err::remove_file(site.path("opt/web/current/prefix")).unwrap();
    site.install(&project.path("1.0.0"), &project, &[]).exits(0).says("prefix is changed or missing");
    assert_ran("one");

    project.shell("sed -i s/app_dir/data_dir/ knarr.ron").exits(0);
    project.check().exits(2).says("it knows only `app_dir`");
}
