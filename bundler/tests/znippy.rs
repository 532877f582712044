//! Bundles that znippy's own writer made. This is a binary of its own, since that writer brings a second zstd.
//! `scripts/suites/znippy` runs it.

mod support;

use std::fs;

use knarr::archive::Archive;
use support::Project;
use zstd_sys::{ZSTD_VERSION_MAJOR, ZSTD_VERSION_MINOR, ZSTD_VERSION_RELEASE};

fn unfold(project: &Project, bundle: &str) -> Archive {
    let archive = Archive::open(&project.with_bundle(bundle).build()).unwrap();
    archive.unfold_part("apps/web", &project.path("out"), &|_| {}).unwrap();
    archive
}

#[test]
fn a_znippy_of_a_folder_packs_as_the_folder_does_and_damage_is_refused() {
    let project = Project::new();
    project.program("in/serve", "#!/bin/sh\n").write("in/a/text", "text ".repeat(9000)).write("in/a/empty", "");
    project.bash("mkdir -m 750 in/vacant; chmod 600 in/a/text; head -c 9M /dev/urandom | gzip -1 > in/0.gz");
    znippy_compress::compress_dir(&project.path("in"), &project.path("app.znippy"), false, None, None, None).unwrap();
    unfold(&project, "app.znippy");
    project.bash("diff -r in out; list() { cd $1; find . -printf '%p %m\n' | sort; }; diff <(list in) <(list out)");

    let mut bytes = fs::read(project.path("app.znippy")).unwrap();
    bytes[5 << 20] ^= 1;
    project.write("app.znippy", &bytes).knarr(&["build", "--unsigned", "-o", "x"]).exits(2).says("\"0.gz\" is damaged");
    project.write("app.znippy", &bytes[..5 << 20]).check().exits(2).says("not a whole .znippy file");
}

#[test]
fn a_znippy_without_modes_has_runnable_programs_and_cannot_escape() {
    let project = Project::new();
    let write = |files: &[(&str, &str)]| {
        let files: Vec<_> = files.iter().map(|(name, text)| (name.to_string(), text.as_bytes().to_vec())).collect();
        znippy_common::create_archive(&project.path("app"), &files, 3).unwrap();
    };
    write(&[("serve", "#!/bin/sh\n"), ("www/index.html", "hi")]);
    unfold(&project, "app");
    project.bash("stat -c %a out/{serve,www,www/*} | xargs").says("755 755 644");
    write(&[("serve", "#!/bin/sh\n"), ("../outside", "x")]);
    project.check().exits(2).says("leads outside the bundle");
}

#[test]
fn knarr_compresses_with_the_zstd_that_the_stub_has() {
    let archive = Archive::open(&Project::web(80, "hello").build()).unwrap();
    let expected = format!("{ZSTD_VERSION_MAJOR}.{ZSTD_VERSION_MINOR}.{ZSTD_VERSION_RELEASE}");
    assert_eq!(archive.seal().statement.get("zstd-version"), Some(&*expected));
}
