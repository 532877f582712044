//! Keys, `knarr sign`, and the officer's check with stock tools.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use knarr::archive::{SEAL_BYTES, Seal};

use crate::support::{Outcome, Project, doc_blocks};

/// A project whose one step is a module, which leaves the file `ran` in the project whenever it is started.
pub fn marking_project() -> Project {
    let project = Project::new();
    project.write("mark", format!("#!/bin/sh\ntouch '{}'\n", project.path("ran").display())).flow("[Mark]");
    release(&project, "1.0.0", "");
    project
}

/// Builds `site.run` anew, signed by `key`.
pub fn release(project: &Project, version: &str, fields: &str) {
    project.manifest(version, &format!(r#"modules: {{"Mark": Native(path: "mark")}}, {fields}"#)).build();
}

/// Makes a key with `ssh-keygen` unless it exists, and gives its fingerprint.
pub fn key(project: &Project, name: &str) -> String {
    let lines = format!("[ -e {name} ] || ssh-keygen -q -t ecdsa -N '' -f {name}; ssh-keygen -l -f {name}.pub");
    project.shell(&lines).exits(0).stdout.split(' ').nth(1).unwrap().to_owned()
}

/// Copies `site.run` to `name` with a change.
pub fn altered(project: &Project, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(project.path("site.run")).unwrap();
    change(&mut bytes);
    project.program(name, bytes);
}

/// Copies `site.run` to `name` with a change to its seal.
pub fn resealed(project: &Project, name: &str, change: impl FnOnce(&mut Seal)) {
    altered(project, name, |bytes| {
        let mut seal = Seal::parse(&bytes.split_off(bytes.len() - SEAL_BYTES)).unwrap();
        change(&mut seal);
        bytes.extend(seal.to_bytes().unwrap());
    });
}

fn seal(project: &Project) -> Seal {
    knarr::archive::Archive::open(&project.path("site.run")).unwrap().seal().clone()
}

/// Runs a block of `docs/security.md` with nothing on the `PATH` but the tools that the page names.
fn stock(project: &Project, block: usize, args: &str) -> Outcome {
    let coreutils = "base64 cat csplit head mkdir mktemp rm sha256sum sort tail wc yes";
    if fs::create_dir(project.path("bin")).is_ok() {
        for tool in coreutils.split(' ').chain(["cp", "ssh-keygen", "sed", "zstd", "tar"]) {
            symlink(knarr::internal::process::find(tool).expect(tool), project.path("bin").join(tool)).unwrap();
        }
    }
    project.write("lines.sh", &doc_blocks("security.md", "sh")[block]);
    project.shell(&format!("PATH=$PWD/bin /bin/sh lines.sh {args}"))
}

#[track_caller]
fn stock_refuses(project: &Project, args: &str) {
    assert_ne!(stock(project, 0, args).says("REFUSED").lacks("VERIFIED").code, Some(0));
}

#[test]
fn the_documented_lines_check_every_signer_and_open_the_file() {
    let project = marking_project();
    let (first, second) = (key(&project, "key"), key(&project, "second"));
    resealed(&project, "twice.run", |seal| seal.signatures.push(seal.signatures[0].clone()));
    resealed(&project, "unsigned.run", |seal| seal.signatures.clear());
    project.shell("knarr sign site.run --key second; cat key.pub second.pub >vendor.pub; chmod 444 site.run").exits(0);

    stock(&project, 0, "").exits(0).says(&first).says(&second).says("version: 1.0.0").says("VERIFIED: site.run");
    stock(&project, 0, "site.run vendor.pub 2").exits(0);
    for args in ["site.run key.pub", "site.run second.pub", "twice.run vendor.pub 2", "unsigned.run", "flow.ron"] {
        stock_refuses(&project, args);
    }
    stock(&project, 1, "").exits(0);
    project.shell("cmp mark contents/modules/Mark; cmp stub \"$(command -v knarr-stub)\"; test ! -e ran").exits(0);
}

#[test]
fn the_documented_lines_refuse_a_change_anywhere() {
    let project = marking_project();
    key(&project, "second");
    project.shell("knarr sign site.run --key second; cat key.pub second.pub >vendor.pub").exits(0);
    let (seal, length) = (seal(&project), fs::metadata(project.path("site.run")).unwrap().len() as usize);
    let (start, text) = (length - SEAL_BYTES, seal.to_bytes().unwrap());
    let at = |needle: &str| start + text.windows(needle.len()).rposition(|it| it == needle.as_bytes()).unwrap();
    let stub: usize = seal.statement.get("stub-bytes").unwrap().parse().unwrap();
    let (blob, end) = (at("U1NIU0lHAAAAAQ"), at("-----END SSH"));
    let flips = [stub / 2, stub + 20, start - 1, start, at("KNARR"), at("1.0.0"), end - 9, end + 28, length - 1];
    // ssh-keygen itself overlooks the last two: a signature's version, and a space in place of a line break.
    for (offset, byte) in
        flips.map(|offset| (offset, None)).into_iter().chain([(blob + 13, Some(b'A')), (blob + 70, Some(b' '))])
    {
        altered(&project, "bad.run", |bytes| bytes[offset] = byte.unwrap_or(bytes[offset] ^ 1));
        stock_refuses(&project, "bad.run");
    }
    for size in [length - 1, length + 1] {
        altered(&project, "bad.run", |bytes| bytes.resize(size, b'\n'));
        stock_refuses(&project, "bad.run");
    }
}

#[test]
fn keygen_writes_openssh_keys_and_overwrites_nothing() {
    let project = Project::new();
    assert_eq!(fs::metadata(project.path("key")).unwrap().permissions().mode() & 0o777, 0o600);
    project.shell("ssh-keygen -y -f key | cmp - key.pub; cp key kept; echo mine >half.pub; ln -s gone link").exits(0);
    for name in ["key", "half", "link"] {
        project.knarr(&["keygen", name]).exits(2).says("overwrites nothing");
    }
    project.shell("cmp key kept; grep -q mine half.pub; test ! -e half; test ! -e gone; test ! -e link.pub").exits(0);
}

#[test]
fn a_passphrase_comes_from_the_environment_or_a_prompt() {
    let project = marking_project();
    project.shell("KNARR_PASSPHRASE='open up' knarr keygen ours; ssh-keygen -y -P 'open up' -f ours").exits(0);
    project.shell("ssh-keygen -q -t ecdsa -a 1 -N 'open up' -f theirs").exits(0);
    project.shell("knarr sign site.run --key theirs").exits(2).says("set KNARR_PASSPHRASE");
    project.shell("KNARR_PASSPHRASE=shut knarr sign site.run --key theirs").exits(2).says("passphrase is wrong");
    project.shell("KNARR_PASSPHRASE='open up' knarr sign site.run --key ours").exits(0).lacks("open up");
    project.at_terminal("knarr sign site.run --key theirs", "open up").exits(0).says("Passphrase for theirs");
    project.shell("cat key.pub ours.pub theirs.pub >vendor.pub").exits(0);
    stock(&project, 0, "site.run vendor.pub 3").exits(0);
}

#[test]
fn ssh_agent_signs_with_the_key_that_a_pub_file_names() {
    let project = marking_project();
    key(&project, "p256");
    project.shell("knarr sign site.run --key p256.pub").exits(2).says("SSH_AUTH_SOCK is not set");
    let with_agent = |lines| project.shell(&format!("eval $(ssh-agent -s); trap 'kill $SSH_AGENT_PID' EXIT; {lines}"));
    with_agent("knarr sign site.run --key p256.pub").exits(2).says("load it with ssh-add");
    let lines = "ssh-add -q key p256; rm key p256 site.run; cat key.pub p256.pub >vendor.pub
        knarr build knarr.ron --key key.pub -o site.run; knarr sign site.run --key p256.pub";
    with_agent(lines).exits(0);
    stock(&project, 0, "site.run vendor.pub 2").exits(0);
}

#[test]
fn the_documented_lines_give_each_image_its_shared_layer() {
    let project = Project::new();
    let images = project.images_that_share(&[0; 1024]);
    project.manifest("1", &format!(r#"{images} apps: {{"one": App(image: "one"), "two": App(image: "two")}}"#));
    project.flow(r#"[InstallApp(spec: "one"), InstallApp(spec: "two")]"#).build();
    stock(&project, 1, "").exits(0);
    project.shell("ls contents/layers/* && ./site.run extract --to out && diff -r out/images contents/images").exits(0);
    project.shell("diff -r one/blobs out/images/one/blobs && diff -r two/blobs out/images/two/blobs").exits(0);
}

#[test]
fn a_statement_is_signed_elsewhere_and_attached() {
    let project = marking_project();
    key(&project, "release.key");
    project.shell(&doc_blocks("security.md", "sh")[2]).exits(0);
    stock(&project, 0, "site.run release.key.pub").exits(0);

    let lines = r"ssh-keygen -q -Y sign -n file -f key <statement >namespace.sig
        sed 's/$/\r/' statement | ssh-keygen -q -Y sign -n knarr -f key >other.sig
        { printf '\357\273\277'; ssh-keygen -q -Y sign -n knarr -f key <statement; echo; } | sed 's/$/\r/' >mailed.sig";
    project.shell(lines).exits(0);
    project.shell("knarr sign site.run --attach mailed.sig --attach other.sig").exits(3).says("other.sig cannot be");
    project.shell("knarr sign site.run --attach namespace.sig").exits(3).says("its namespace is \"file\"");
    project.shell("knarr sign site.run --attach key.pub").exits(2).says("is not a signature");
    project.shell("knarr sign site.run --statement site.run").exits(2).says("is not a statement");
    assert_eq!(seal(&project).signatures.len(), 1);
    project.shell("knarr sign site.run --attach mailed.sig").exits(0).says("Signers: 2");
}

#[test]
fn signing_changes_only_the_seal_and_counts_a_key_once() {
    let project = marking_project();
    for name in ["a", "b"] {
        key(&project, name);
    }
    let together = "knarr sign site.run --key a & knarr sign site.run --key b; wait $!";
    project.shell(&format!("head -c -16384 site.run >body; {together}; head -c -16384 site.run | cmp - body")).exits(0);
    project.shell("knarr sign site.run --key a").exits(0).says("already signed").says("Signers: 3");
    assert_eq!(seal(&project).signatures.len(), 3);
}

#[test]
fn only_an_intact_file_is_signed() {
    let project = marking_project();
    key(&project, "second");
    let stub: usize = seal(&project).statement.get("stub-bytes").unwrap().parse().unwrap();
    altered(&project, "stub.run", |bytes| bytes[stub - 1] ^= 1);
    altered(&project, "frame.run", |bytes| bytes[stub + 20] ^= 1);
    resealed(&project, "renamed.run", |seal| {
        seal.statement = knarr::archive::Statement::parse(&seal.statement.text().replace("1.0.0", "9.0.0")).unwrap();
    });
    for name in ["stub.run", "frame.run", "renamed.run"] {
        let before = fs::read(project.path(name)).unwrap();
        project.knarr(&["sign", name, "--key", "second"]).exits(3);
        project.knarr(&["sign", name, "--statement", "statement"]).exits(3);
        assert!(fs::read(project.path(name)).unwrap() == before && !project.path("statement").exists());
    }
}
