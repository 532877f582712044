//! Carried packages, as `dpkg-deb` and `rpmbuild` make them.

use super::{finds, project, shell};
use crate::support::Project;

const STATUS: &str = "\
Package: libc
Status: install ok installed
Version: 2.36-9
Architecture: all
Description: a library
 over several lines
 .

Package: libc-tools
Status: install ok installed
Version: 2.36-9
Architecture: all
Depends: libc (= 2.36-9), never-there
Provides: shell, api (= 3)

Package: removed
Status: deinstall ok config-files
Version: 1
Architecture: all
";
const IN_THE_MACHINE: &str = r#"[BootOS(backend: Kvm, os: "vm"), InstallApp(spec: "a")]"#;
const ON_THE_HOST: &str = r#"[InstallApp(spec: "a"), BootOS(backend: Kvm, os: "vm")]"#;

fn carrying(flow: &str) -> Project {
    let fields = r#"machines: {"vm": Kvm(disk: "disk", installed: "status", packages: "base.deb")},
        apps: {"a": App(exec: "/a", packages: "carried")}"#;
    let project = project(fields, flow);
    deb(project.write("status", STATUS), "base.deb", "gzip", "Package: base\nVersion: 1:0.5\nArchitecture: all");
    project
}

fn deb(project: &Project, file: &str, compression: &str, control: &str) {
    project.write("tree/DEBIAN/control", format!("{control}\nMaintainer: none\nDescription: a test\n"));
    shell(project, &format!("mkdir -p carried; dpkg-deb -Z{compression} --build tree {file}"));
}

fn server(project: &Project, fields: &str) {
    deb(project, "carried/server.deb", "xz", &format!("Package: server\nVersion: 1\nArchitecture: all\n{fields}"));
}

#[test]
fn dependencies_are_met_by_versions_alternatives_and_provides() {
    let project = carrying(IN_THE_MACHINE);
    deb(&project, "carried/lib.deb", "zstd", "Package: lib\nVersion: 2.0~rc1\nArchitecture: all");
    server(&project, "Depends: libc:any (>= 2.4), absent | shell,\n api (>> 2), lib (<< 2.0), base (>= 9)");
    project.write("carried/lock", "");
    finds(&project, &[]);
    let installer = knarr::archive::Archive::open(&project.build()).unwrap();
    assert!(installer.part("packages/apps/a").is_some() && installer.part("packages/machines/vm").is_some());

    server(&project, "Pre-Depends: libc (>= 2.100)\nDepends: removed, shell (>= 1), lib (>= 2.0)");
    let expected = [
        "carried => `lib (>= 2.0)`, but `lib` is 2.0~rc1",
        "carried => `libc (>= 2.100)`, but `libc` is 2.36-9",
        "carried => `removed`, which is neither carried nor in the image",
        "carried => `shell (>= 1)`, which is neither",
    ];
    finds(&project, &expected);
}

#[test]
fn an_upgrade_must_not_break_what_the_image_has() {
    let project = carrying(IN_THE_MACHINE);
    deb(&project, "carried/libc.deb", "none", "Package: libc\nVersion: 2.36-10\nArchitecture: all");
    finds(&project, &["carried => what `libc-tools` needs, `libc (= 2.36-9)`"]);
}

#[test]
fn what_cannot_be_known_is_listed_as_assumed() {
    let project = carrying(ON_THE_HOST);
    server(&project, "Depends: libc (>= 2.4), server, zlib | other");
    finds(&project, &["?carried => assumed to have: libc (>= 2.4), zlib | other"]);
}

#[test]
fn the_hosts_packages_can_be_listed_too() {
    let project = carrying(ON_THE_HOST);
    project.manifest("1.0.0", r#"installed: "status", apps: {"a": App(exec: "/a", packages: "carried")}"#);
    project.flow(r#"[InstallApp(spec: "a")]"#);
    // The host's newer one stays, so nothing breaks.
    deb(&project, "carried/libc.deb", "none", "Package: libc\nVersion: 2.30\nArchitecture: all");
    server(&project, "Depends: libc (>= 2.36), shell\nBreaks: libc-tools (<< 2)");
    finds(&project, &[]);
    server(&project, "Depends: zlib\nConflicts: shell");
    finds(
        &project,
        &["carried => conflicts with `libc-tools`", "carried => `zlib`, which is neither carried nor in the host's"],
    );
}

#[test]
fn an_app_cannot_share_its_places_with_a_package() {
    let project = carrying(IN_THE_MACHINE);
    project.write("tree/etc/a.conf", "").program("tree/DEBIAN/postinst", "#!/bin/sh\nmkdir /var/lib/ab\n");
    server(&project, "Section: net");
    finds(&project, &[]);
    server(project.program("tree/DEBIAN/postinst", "#!/bin/sh\nmkdir \"/var/lib/a/db\"\n"), "Section: net");
    project.check().exits(0).says("a script of the package `server` names /var/lib/a,");
    server(project.write("tree/lib/systemd/system/a.service", ""), "Section: net");
    project.check().exits(2).says("the package `server` has /lib/systemd/system/a.service");
    server(project.write("tree/etc/a/a.conf", ""), "Section: net");
    project.check().exits(2).says("the package `server` has /etc/a,");
}

#[test]
fn inspect_names_the_packages_and_their_scripts() {
    let project = carrying(ON_THE_HOST);
    server(&project, "Section: net");
    project.build();
    let inspect = |options: &str| project.shell(&format!("./site.run inspect --root root {options}")).exits(0);
    inspect("").says("System packages, whose scripts run as root\n  machine vm:\n    base 1:0.5 (all, .deb)\n  app a:\n    server 1 ");
    let report: serde_json::Value = serde_json::from_str(inspect("--json").stdout.lines().next().unwrap()).unwrap();
    let packages = serde_json::json!([{"format": "deb", "name": "server", "version": "1", "arch": "all"}]);
    assert_eq!(
        report["packages"][1],
        serde_json::json!({"part": "packages/apps/a", "scripts_run_as": "root", "packages": packages})
    );
}

#[test]
fn a_seeds_packages_are_in_the_image_or_carried() {
    let seed = r##"Seed(config: "#cloud-config\npackages: [libc, base, server, shell, vim]"), InstallApp"##;
    let project = carrying(&IN_THE_MACHINE.replace(" InstallApp", &format!("\n{seed}")));
    server(&project, "Section: net");
    finds(&project, &["vim => neither carried nor in the image"]);
}

#[test]
fn files_that_would_not_install_are_named() {
    let project = carrying(IN_THE_MACHINE);
    finds(&project, &["carried => no .deb or .rpm file"]);
    deb(&project, "carried/a.deb", "xz", "Package: aa\nVersion: 1\nArchitecture: s390x");
    finds(&project, &["carried => a.deb is for s390x"]);
    shell(&project, "cp base.deb carried/a.deb; cp base.deb carried/b.deb; head -c -9 base.deb >carried/c.deb");
    finds(&project, &["carried => are both `base`", "carried => c.deb is not a whole package"]);
    finds(
        project.write("status", "libc\n").write("carried/d.rpm", ""),
        &["status => dpkg/status", "carried => both .deb and .rpm"],
    );
}

#[test]
fn rpm_files_are_checked_alike() {
    let project = carrying(ON_THE_HOST);
    let rpm = |name: &str, fields: &str| {
        let head = format!("Name: {name}\nVersion: 1.10\nRelease: 3\nSummary: s\nLicense: MIT\nBuildArch: noarch");
        project.write("spec", format!("{head}\n{fields}\n%description\n%files\n"));
        shell(&project, "HOME=$PWD rpmbuild -D \"_dbpath $PWD/db\" -bb spec; mv rpmbuild/RPMS/noarch/* carried");
    };
    rpm("lib", "Provides: api = 2");
    rpm("server", "Requires: lib = 1.10, lib > 1.9, api >= 2, glibc >= 2.28, lib >= 1.10-4");
    finds(&project, &["carried => `lib >= 1.10-4`, but `lib` is", "?carried => assumed to have: glibc >= 2.28"]);
    finds(project.flow(IN_THE_MACHINE), &["carried => carry .deb files"]);
}
