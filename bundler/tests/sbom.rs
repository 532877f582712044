//! The bill of materials against CycloneDX's own schema and two scanners. `scripts/suites/sbom` installs those.

mod support;

use std::process::Command;

use knarr::archive::Archive;
use support::{Project, run};

const VALIDATE: &str = "
import sys
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
sys.exit(JsonStrictValidator(SchemaVersion.V1_6).validate_str(open(sys.argv[1], encoding='utf-8').read()))";

#[test]
fn the_bill_validates_against_the_official_schema() {
    let python = std::env::var_os("KNARR_SBOM_PYTHON").expect("run this test through scripts/suites/sbom");
    let project = Project::with_every_kind_of_part();
    let bill = String::from_utf8(Archive::open(&project.build()).unwrap().pluck("sbom.cdx.json").unwrap()).unwrap();
    let validate = |bill: &str| {
        project.write("bill.json", bill);
        run(Command::new(&python).args(["-c", VALIDATE]).arg(project.path("bill.json")))
    };
    validate(&bill).exits(0);
    validate(&bill.replacen("\"library\"", "\"shelf\"", 1)).exits(1).says("shelf");
}

#[test]
fn scanners_list_the_packages_that_are_carried_and_those_in_images_and_guests() {
    support::go_offline();
    let project = Project::new();
    let control =
        |name: &str| format!("Package: {name}\nSource: src-{name} (1.0-1)\nVersion: 1.0-1+b1\nArchitecture: all\n");
    for tree in ["guest", "layer"] {
        let status = format!("{}Status: install ok installed\n", control(&format!("in-{tree}")));
        project
            .write(&format!("{tree}/var/lib/dpkg/status"), status)
            .write(&format!("{tree}/etc/os-release"), "ID=debian\nVERSION_ID=\"12\"\n");
        project.write(&format!("{tree}/usr/share/doc/in-{tree}/copyright"), "Files: *\nLicense: MIT\n");
    }
    project.write("deb/DEBIAN/control", control("carried") + "Maintainer: none\nDescription: none\n");
    project
        .write("alpine/lib/apk/db/installed", "P:musl\nV:1.2.5-r0\nL:MIT\no:musl\n\n")
        .write("alpine/etc/os-release", "ID=alpine\nVERSION_ID=3.20.0\n");
    project.shell("mke2fs -qt ext4 -d guest disk 8M && dpkg-deb -b deb carried.deb && tar -C layer -cf layer.tar . && tar -C alpine -czf alpine.tar .").exits(0);
    for name in ["layer", "alpine"] {
        project.image_with(&serde_json::json!({}), &std::fs::read(project.path(&format!("{name}.tar"))).unwrap());
        std::fs::rename(project.path("image"), project.path(&format!("{name}-image"))).unwrap();
    }
    let write_bill = |name: &str, more_images: &str| {
        let machines = r#"machines: {"vm": Kvm(disk: "disk", packages: "carried.deb")}"#;
        project.manifest("1.0.0", &format!(r#"images: {{"one": "layer-image", {more_images}}}, {machines}"#));
        project.flow(r#"[Federate(registry: "site.test"), BootOS(backend: Kvm, os: "vm")]"#).build();
        project.shell(&format!("./site.run inspect --sbom >{name}")).exits(0);
    };
    write_bill("mixed.json", r#""two": "alpine-image""#);
    // Trivy takes one system of a bill at random, and fails if the packages that are left are of two kinds.
    write_bill("bill.json", "");

    let syft = project
        .shell("SYFT_CHECK_FOR_APP_UPDATE=false syft convert mixed.json -o syft-json")
        .exits(0)
        .says("\"MIT\"")
        .says("wasmi");
    let trivy = "trivy sbom bill.json --scanners license --format json --list-all-pkgs --offline-scan --skip-version-check --disable-telemetry --cache-dir cache";
    let mut found = (syft.says("pkg:apk/alpine/musl@1.2.5-r0"), project.shell(trivy).exits(0).says("wasmi"));
    for name in ["in-guest", "in-layer", "carried"] {
        let purl = format!("pkg:deb/debian/{name}@1.0-1");
        found = (found.0.says(&purl), found.1.says(&purl).says(&format!("\"SrcName\": \"src-{name}\"")));
    }
}
