//! Bundles in every form, and the bill of materials.

use std::fs;

use knarr::archive::Archive;
use serde_json::Value;

use crate::support::{KNARR, Project};

/// Prints all that `diff -r` does not compare.
const LIST: &str = r"list() { (cd $1; find . -mindepth 1 -printf '%p %y %m %l %n\n' | sort); }";

const TREE: &str = r#"
    mkdir -p in/bin in/vacant; cd in; long=$(printf 'n%.0s' {1..255}); mkdir $long
    printf '#!/bin/sh\n' > bin/serve; chmod 750 bin/serve; ln -s bin/serve serve; ln bin/serve twin
    echo long > $long/$long; ln -s $long/$long far; ln $long/$long zfar; echo latin > $'lat\xe5n'; : > empty
    seq 700000 > large; truncate -s 5M holes all-hole
    for at in {1..40}; do echo $at | dd of=holes bs=1000 seek=$((at * at * 3)) conv=notrunc status=none; done
    cd .."#;

/// Builds from `bundle`, and compares the app with what GNU tar makes of the same bundle.
#[track_caller]
fn same_as_gnu_tar(project: &Project, bundle: &str) {
    let archive = Archive::open(&project.with_bundle(bundle).build()).unwrap();
    archive.verify(&|_| {}).unwrap();
    archive.unfold_part("apps/web", &project.path("ours"), &|_| {}).unwrap();
    project.bash(&format!(
        "{LIST}; mkdir gnu; tar -xpf {bundle} -C gnu; diff -r --no-dereference gnu ours; diff <(list gnu) <(list ours)
         [ ! -e ours/all-hole ] || [ $(stat -c %b ours/all-hole) -le $(stat -c %b gnu/all-hole) ]; rm -r gnu ours"
    ));
}

#[test]
fn every_form_of_tar_gives_the_tree_that_gnu_tar_gives() {
    let project = Project::new();
    project.bash(TREE);
    for (bundle, command) in [
        ("gnu.tar", "tar --format=gnu -S -V label -cf"),
        ("oldgnu.tar.gz", "tar --format=oldgnu -czf"),
        ("pax00.tar", "tar --format=pax -S --sparse-version=0.0 -cf"),
        ("pax01.tar.zst", "tar --format=pax -S --sparse-version=0.1 --zstd -cf"),
        ("pax10.tar", "tar --format=pax -S --pax-option=comment=global -cf"),
        ("bsd.tar.gz", "bsdtar -czf"),
        ("gnu.tar.xz", "tar -S -I 'xz -0' -cf"),
        ("gnu.tar.bz2", "tar -S -cjf"),
    ] {
        project.bash(&format!("{command} {bundle} -C in ."));
        same_as_gnu_tar(&project, bundle);
    }
}

#[test]
fn untidy_tars_give_the_tree_that_gnu_tar_gives() {
    let project = Project::new();
    project.program("in/serve", "#!/bin/sh\n").write("in/a/b/file", "old").write("in/._serve", "AppleDouble");
    project.bash(
        "cd in; ln a/b/file twin; tar --format=v7 -cf ../v7.tar serve a
         tar --format=ustar -cf ../appended.tar a/b/file twin serve; rm a/b/file; echo new > a/b/file; chmod 700 a
         tar --format=ustar --no-recursion -rf ../appended.tar ./a/b/file a
         tar --format=pax --pax-option=LIBARCHIVE.xattr.com.apple.quarantine:=MDA4 -cf - ._serve serve > ../mac
         cd ..; { head -c 700 mac | gzip; tail -c +701 mac | gzip; head -c 5000 /dev/zero; } > mac.tar.gz",
    );
    for bundle in ["v7.tar", "appended.tar", "mac.tar.gz"] {
        same_as_gnu_tar(&project, bundle);
    }
}

#[test]
fn a_tar_keeps_capabilities_with_their_owner_and_gives_the_rest_to_root() {
    let project = Project::new();
    project.program("in/serve", "#!/bin/sh\n").program("in/ping", "ping");
    // GNU tar reads no NUL from its command line, so the value is patched in.
    project.bash(
        r"tar --format=pax --owner=1000 --group=1000 -cf app.tar -C in serve
          tar --format=pax --owner=1000 --group=77 --pax-option=SCHILY.xattr.security.capability:=CAPABILITYCAPABILITY \
              -rf app.tar -C in ping
          sed -i 's/CAPABILITYCAPABILITY/\x01\x00\x00\x02\n\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00/' app.tar",
    );
    project.with_bundle("app.tar").build();
    let list = "head -c -16384 site.run | tail -c +$(($(tail -c 16384 site.run | sed -n 's/^stub-bytes: //p') + 1)) \
                | zstd -d | tar -tvv --numeric-owner --xattrs --xattrs-include='*' apps | awk '{print $2, $NF}' | xargs";
    project.bash(list).says("0/0 apps/web/serve 1000/77 apps/web/ping 20 security.capability");
}

#[test]
fn a_bad_bundle_is_refused_by_check_and_by_build() {
    let project = Project::new();
    project.program("in/serve", "#!/bin/sh\n").write("in/dir/file", "x".repeat(5000)).with_bundle("bad");
    project.bash("ln -s /tmp in/link; mkfifo in/pipe; tar -cf good -C in serve dir");
    for (make, words) in [
        ("tar -Pcf bad -C in/dir ../serve", "leads outside the bundle"),
        ("tar -Pcf bad $PWD/in/serve", "leads outside the bundle"),
        ("tar -cf bad -C in serve link dir/file --transform s,^dir,link,", "through the link \"link\""),
        ("tar -cf bad -C in dir serve link --transform s,^link,dir,", "would replace a folder"),
        ("tar -cf bad -C in serve pipe", "a device or a pipe"),
        ("head -c 4000 good > bad", "truncated"),
        ("gzip < good | head -c -4 > bad", "truncated"),
        ("zstd < good | head -c -4 > bad", "truncated"),
        ("sed s/dir/dor/ good > bad", "header at byte 1024"),
        ("seq 1000 > bad", "is not a folder, .tar"),
        (": > bad", "empty"),
        ("rm bad; mv in bad", "device, socket or pipe"),
    ] {
        project.bash(make);
        project.check().exits(2).says(words);
        project.knarr(&["build", "--key", "key", "-o", "site.run"]).exits(2).says(words);
        assert!(!project.path("site.run").exists());
    }
}

#[test]
fn an_unreadable_input_fails_the_build_and_leaves_no_output() {
    let project = Project::web(80, "hello");
    // Without its capabilities, root is bound by modes too.
    let as_user = "chmod 0 web/www/index.html; [ $UID != 0 ] || set -- setpriv --bounding-set -all";
    let script = format!(
        "{as_user}; \"$@\" '{KNARR}' build --key key -o site.run || echo exit $?; [ -z \"$(find -name '*.run*')\" ]"
    );
    project.bash(&script).says("index.html").says("Permission denied").says("exit 2");
}

#[test]
fn folders_that_shut_out_whoever_extracts_are_closed_last() {
    let project = Project::new();
    project.bash(
        "mkdir -p in/{shut,theirs}/below; echo '#!/bin/sh' > in/serve; chmod 755 in/serve
         tar -cf in.tar -C in --no-recursion . serve shut/below theirs/below
         tar -rf in.tar -C in --no-recursion --mode=600 shut
         tar -rf in.tar -C in --no-recursion --mode=700 --owner=1234 theirs",
    );
    let installer = project.with_bundle("in.tar").build();
    let script = format!(
        "[ $UID != 0 ] || set -- setpriv --bounding-set -dac_override,-dac_read_search
         \"$@\" '{}' extract --trust key.pub --to out; cd out/apps/web; stat -c '%n %a' *; chmod 700 shut",
        installer.display()
    );
    project.bash(&script).says("shut 600").says("theirs 700");
}

fn named<'a>(parent: &'a Value, name: &str) -> &'a Value {
    let found = parent["components"].as_array().unwrap().iter().find(|it| it["name"] == name);
    found.unwrap_or_else(|| panic!("{name} is not listed"))
}

#[test]
fn the_bill_lists_all_that_is_carried() {
    let project = Project::with_every_kind_of_part();
    let archive = Archive::open(&project.build()).unwrap();
    let bill: Value = serde_json::from_slice(&archive.pluck("sbom.cdx.json").unwrap()).unwrap();
    let (web, vm, stub) = (named(&bill, "web"), named(&bill, "vm"), named(&bill, "knarr-stub"));
    let package = named(&bill, "libc++1");
    for (component, file) in [
        (named(web, "apps/web/serve"), "web/serve"),
        (named(web, "apps/web/holey"), "web/holey"),
        (named(web, "apps/web/zlib.so.1"), "web/zlib.so.1"),
        (named(vm, "machines/vm/kernel"), "tool"),
        (named(&bill, "Tool"), "tool"),
        (package, "lib.deb"),
        (stub, crate::support::STUB),
    ] {
        project.bash(&format!("sha256sum '{file}'")).says(component["hashes"][0]["content"].as_str().unwrap());
    }
    assert!(named(vm, "machines/vm/disk")["hashes"].is_null());
    assert_eq!(package["version"], "1:2.0+b1");
    assert_eq!(bill["metadata"]["component"]["version"], "1.2.3");
    assert_eq!(bill["compositions"][0]["assemblies"][0], "apps/web");
    assert_eq!(web["properties"][3], serde_json::json!({"name": "knarr:unlisted-files", "value": "3"}));

    let lock = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../Cargo.lock")).unwrap();
    assert!(lock.contains(&format!("name = \"wasmi\"\nversion = {}", named(&bill, "wasmi")["version"])));
    assert_eq!(stub["properties"][0]["value"], "true");
    assert!(!["packageurl", "windows-sys", "serde_derive"].iter().any(|name| bill.to_string().contains(name)));

    let docs = ["notes/NOTES.md", "sboms/bom.json", "sboms/2-bom.json"];
    assert_eq!(docs.map(|name| archive.pluck(&format!("docs/{name}")).unwrap()).concat(), b"news{}[]");
    fs::remove_file(project.path("b/bom.json")).unwrap();
    project.check().exits(2).says("cannot open b/bom.json");
}
