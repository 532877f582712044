//! What does not go back with a release: newer secrets, and the site's control program.

use std::path::PathBuf;

use crate::support::{Project, STUB, Site};

/// Builds a release whose app has its values in `etc/app/conf`. Its stub ends in `mark`.
fn release(project: &Project, version: &str, mark: &str) -> PathBuf {
    project
        .program("app/serve", "#!/bin/sh\nexec sleep 600\n")
        .write("app/version", version)
        .write("conf", "${{ place }} ${{ password }} ${{ cert }}");
    let fields = r#"apps: {"app": App(bundle: "app", exec: "serve", files: {"conf": Template("conf")})},
        values: {"place": Text(default: "home"), "password": Secret(), "cert": File()}"#;
    project.manifest(version, fields).flow(r#"[InstallApp(spec: "app")]"#);
    project.program("stub", [std::fs::read(STUB).unwrap(), mark.into()].concat());
    project.knarr(&["build", "--key", "key", "--stub", "stub", "-o", version]).exits(0);
    project.path(version)
}

const FIRST: [&str; 3] = ["--set=place=here", "--set=password=leaked", "--set=cert=expired"];

#[test]
fn a_rotated_secret_or_certificate_goes_back_only_with_the_data() {
    let project = Project::new();
    let (first, second) = (release(&project, "1.0.0", ""), release(&project, "2.0.0", ""));
    for (option, said, conf) in [
        (&[][..], "keep the newer answer", "here rotated renewed"),
        (&["--keep-data"], "keep the newer answer", "here rotated renewed"),
        (&["--restore-data"], "return to the older answer, as the data does", "here leaked expired"),
    ] {
        let site = Site::new();
        site.install(&first, &project, &FIRST).exits(0);
        site.install(&second, &project, &["--set=cert=renewed"]).exits(0);
        site.ctl(&["configure", "--yes", "--set=place=there", "--set=password=rotated"]).exits(0);
        let rollback = site.ctl(&[&["rollback", "--yes"], option].concat()).exits(0).lacks("leaked").lacks("rotated");
        rollback.says(&format!("value password: {said}")).says(&format!("value cert: {said}"));
        assert_eq!(site.read("etc/app/conf"), conf);
    }
}

#[test]
fn a_rotated_secret_stays_with_an_app_whose_data_is_not_restored() {
    let (project, site) = (Project::new(), Site::new());
    let app = r#"exec: "serve", writes: [], files: {"password": Value("password")}"#;
    let apps = format!(r#"apps: {{"db": App(bundle: "db", {app}), "api": App(bundle: "api", {app})}}"#);
    project
        .program("db/serve", "#!/bin/sh\nexec sleep 600\n")
        .flow(r#"[InstallApp(spec: "db"), InstallApp(spec: "api")]"#);
    for version in ["1.0.0", "2.0.0"] {
        project.program("api/serve", format!("#!/bin/sh\n# {version}\nexec sleep 600\n"));
        project.manifest(version, &format!(r#"{apps}, values: {{"password": Secret()}}"#));
        site.install(&project.build(), &project, &["--set=password=leaked"]).exits(0);
    }
    site.ctl(&["configure", "--yes", "--set=password=rotated"]).exits(0);
    site.ctl(&["rollback", "--yes", "--restore-data"]).exits(0).says("value password: keep the newer answer");
    assert_eq!([site.read("etc/db/password"), site.read("etc/api/password")], ["rotated"; 2]);
}

#[test]
fn only_an_upgrade_replaces_the_control_program() {
    let (project, site) = (Project::new(), Site::new());
    let (first, second) = (release(&project, "1.0.0", "first"), release(&project, "2.0.0", "second"));
    let is_of = |mark: &str| {
        assert_eq!(std::fs::read_dir(site.path("usr/local/sbin")).unwrap().count(), 1);
        std::fs::read(site.path("usr/local/sbin/site-ctl")).unwrap().ends_with(mark.as_bytes())
    };
    site.install(&first, &project, &FIRST).exits(0);
    assert!(is_of("first"));
    site.install(&second, &project, &[]).exits(0);
    assert!(is_of("second"));
    for command in [
        &["configure", "--set=place=there"][..],
        &["rollback"],
        &["stop"],
        // A repair.
        &["install"],
    ] {
        site.run(&first, &[command, &["--yes"]].concat()).exits(0);
        assert!(is_of("second"), "{command:?}");
    }
    site.install(&second, &project, &[]).exits(0);
    site.install(&first, &project, &["--allow-downgrade"]).exits(0);
    assert!(is_of("second"));

    release(&project, "3.0.0", "third");
    project.program("app/serve", "#!/bin/sh\nexit 1\n");
    project.knarr(&["build", "--key", "key", "--stub", "stub", "-o", "broken"]).exits(0);
    site.install(&project.path("broken"), &project, &[]).exits(1).says("All is undone");
    assert!(is_of("second"));
}
