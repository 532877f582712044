//! Versions as vendors write them, and `upgrades_from`.

use std::path::PathBuf;

use crate::support::{Project, Site};

/// Writes a release whose `migrate` hook notes both versions in `var/lib/app/migrations`.
fn write<'a>(project: &'a Project, version: &str, fields: &str) -> &'a Project {
    project.program("app/serve", "#!/bin/sh\nexec sleep 600\n");
    project.program("app/migrate", "#!/bin/sh\necho $KNARR_FROM_VERSION $KNARR_VERSION >>$KNARR_DATA_DIR/migrations\n");
    let apps = r#"apps: {"app": App(bundle: "app", exec: "serve", hooks: (migrate: ["migrate"]))},"#;
    project.manifest(version, &format!("{apps} {fields}")).flow(r#"[InstallApp(spec: "app")]"#)
}

fn release(project: &Project, version: &str, fields: &str) -> PathBuf {
    write(project, version, fields).build_as(version)
}

#[test]
fn a_version_is_ordered_as_meant_and_shown_as_written() {
    let (project, site) = (Project::new(), Site::new());
    let [first, second, respelled] = ["v25.08-rc9", "25.08-rc10", "25.8.0-rc.10"].map(|it| release(&project, it, ""));
    site.install(&first, &project, &[]).exits(0).says("site v25.08-rc9 is installed");
    site.install(&second, &project, &[]).exits(0).says("upgrade site from v25.08-rc9 to 25.08-rc10");
    assert_eq!(site.read("var/lib/app/migrations"), "v25.08-rc9 25.08-rc10\n");
    site.ctl(&["status", "--json"]).exits(0).says(r#""version":"25.08-rc10","previous":"v25.08-rc9""#);
    site.install(&first, &project, &[]).exits(4).says("v25.08-rc9 is older than 25.08-rc10");
    site.install(&respelled, &project, &[]).exits(4).says("25.8.0-rc.10 counts as the same version as 25.08-rc10");
    site.ctl(&["rollback", "--restore-data", "--yes"]).exits(0).says("from 25.08-rc10 to v25.08-rc9");
    site.ctl(&["history"]).exits(0).says("install site 25.08-rc10: ok").says("rollback site v25.08-rc9: ok");
}

#[test]
fn a_release_does_not_replace_what_is_older_than_it_upgrades_from() {
    let (project, site) = (Project::new(), Site::new());
    let [oldest, between] = ["24.06", "24.12"].map(|version| release(&project, version, ""));
    let latest = release(&project, "25.08.1", r#"upgrades_from: "24.12""#);
    site.run(&latest, &["inspect"]).exits(0).says("24.12 or later");
    site.run(&latest, &["inspect", "--json"]).exits(0).says(r#""upgrades_from":"24.12""#);
    site.run(&latest, &["plan", "--trust", &project.public_key()]).exits(0).says("install site 25.08.1");

    let refusal = "25.08.1 upgrades only from 24.12 or later, and this site has 24.06: install 24.12 first";
    site.install(&oldest, &project, &[]).exits(0);
    site.install(&latest, &project, &["--allow-downgrade"]).exits(4).says(refusal);
    site.ctl(&["uninstall", "--yes"]).exits(0);
    site.install(&latest, &project, &[]).exits(4).says(refusal);
    site.install(&between, &project, &[]).exits(0);
    site.install(&latest, &project, &[]).exits(0);
    assert_eq!(site.read("var/lib/app/migrations"), "24.06 24.12\n24.12 25.08.1\n");
}

#[test]
fn check_refuses_a_version_that_has_no_order() {
    let project = Project::new();
    write(&project, "latest", "").check().exits(2).says("knarr.ron:1:").says("it needs a number");
    write(&project, "3fa9c1e", "").check().exits(2).says("looks like a commit");
    write(&project, "2.0", r#"upgrades_from: "any""#).check().exits(2).says(r#""any" is not a version"#);
    write(&project, "2.0", r#"upgrades_from: "2.1""#).check().exits(2).says("2.1 is not older than this release, 2.0");
}
