use knarr::archive::{Archive, Seal, Statement};
use knarr::internal::archive::ArchiveExt;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{noise, read, ruin, size};
use crate::support::{KNARR, Project, Site, free_port, get};

/// Text that compresses about as programs do, and the same with a few changes that move all the rest.
fn before_and_after(length: usize) -> [Vec<u8>; 2] {
    let before = hex::encode(noise(1, length / 2)).into_bytes();
    let (head, tail) = before.split_at(length / 3);
    let after = [b"moved", &tail[1000..], &noise(2, 3000), head].concat();
    [before, after]
}

/// `old.run`, `new.run` with another stub and other parts, and the patch `p` between them.
fn two_releases(length: usize) -> Project {
    let (project, [before, after], image) = (Project::new(), before_and_after(length), noise(3, 500_000));
    let stub = noise(0, 50_000);
    project.pack("old.run", "1.0.0", &stub, &[("apps/web", &before), ("machines/vm", &image), ("gone", b"1")]);
    let stub = [b"later", &stub[..]].concat();
    project.pack("new.run", "1.1.0", &stub, &[("fresh", b"2"), ("apps/web", &after), ("machines/vm", &image)]);
    project.line("diff old.run new.run -o p").exits(0).says("site 1.0.0 into site 1.1.0");
    project
}

#[test]
fn a_patch_is_small_and_rebuilds_the_very_bytes() {
    let project = two_releases(10 << 20);
    project.line("patch old.run p -o rebuilt").exits(0);
    project.assert_same("rebuilt", "new.run");
    assert!(size(project.path("p")) < 12_000, "{}", size(project.path("p")));

    // A signature more on the base changes nothing that the patch needs.
    project.line("keygen other").exits(0);
    project.line("sign old.run --key other").exits(0);
    project.line("verify p --base old.run --trust key.pub").exits(0).says("site 1.1.0 is intact");
}

#[test]
fn inspect_needs_no_base() {
    let project = two_releases(100_000);
    let shown = project.line("inspect p --trust key.pub").exits(0).says("leads to site 1.1.0").says("trusted key");
    let shown = shown.says("base site 1.0.0").says("changed    apps/web").says("unchanged  machines/vm");
    shown.says("added      fresh").says("removed    gone").says("changed    (stub)");
    let fields: Value = serde_json::from_str(&project.line("inspect p --json").exits(0).stdout).unwrap();
    assert_eq!(fields["digest"], Archive::open(&project.path("new.run")).unwrap().digest());
    assert_eq!((&fields["trusted"], &fields["patch"]["base"]["version"]), (&json!(false), &json!("1.0.0")));
    project.line("keygen other").exits(0);
    project.line("inspect p --trust other.pub").exits(3);
    project.line("patch old.run p -o no --trust other.pub").exits(3);
}

#[test]
fn a_wrong_base_and_damage_are_refused() {
    let project = two_releases(100_000);
    project.small("0.9.0", 1);
    project.line("patch site.run p -o no").exits(2).says("needs site 1.0.0").says("this is site 0.9.0");
    project.line("patch p old.run -o no").exits(3).says("old.run is not a patch");
    project.line("patch old.run p -o old.run").exits(2).says("is an input");
    project.line("diff old.run p -o no").exits(2).says("p is a patch");
    project.bash("cp old.run bad.run; head -c -1 p > short; cp p bad");
    ruin(project.path("bad.run"), 300_000, 1);
    project.line("patch bad.run p -o no").exits(3).says("a frame of machines/vm");
    project.line("diff bad.run new.run -o no").exits(3).says("bad.run");
    project.line("patch old.run short -o no").exits(3).says("damaged or cut short");
    project.line("protect bad").exits(0);
    ruin(project.path("bad"), 100, 1);
    project.line("inspect bad").exits(3).says("damaged or cut short");
    assert!(!project.path("no").exists());

    // A patch crosses as an installer does: with parity, or in parts.
    project.line("patch old.run bad -o rebuilt").exits(0).says("repaired from parity");
    project.line("split p --size 4KiB -o parts").exits(0).says("p.002");
    project.line("patch old.run parts -o again").exits(0);
    project.assert_same("again", "new.run");
}

/// Rewrites `new.run` with each frame as its own stub compresses it.
fn repack_by_its_stub(project: &Project) {
    let archive = Archive::open(&project.path("new.run")).unwrap();
    let (mut body, old) = (archive.stub().unwrap(), read(project.path("new.run")));
    let end = archive.frames().last().unwrap().packed.end as usize;
    let mut index: Value = serde_json::from_slice(&old[end + 8..old.len() - 16_384]).unwrap();
    index.as_object_mut().unwrap().remove("blake3");
    for (number, frame) in archive.frames().iter().enumerate() {
        let tar = archive.read_frame(frame).unwrap();
        project.write("in", [&(tar.len() as u32).to_le_bytes()[..], &tar].concat()).bash("./stub 3 <in >out");
        let packed = &read(project.path("out"))[4..];
        index["frames"][number] = json!([packed.len(), tar.len(), hex::encode(Sha256::digest(packed))]);
        if let Some(part) = index["parts"].get_mut(frame.part) {
            part["packed_bytes"] = packed.len().into();
        }
        body.extend(packed);
    }
    let (offset, index) = (body.len(), index.to_string());
    body.extend([&old[end..end + 4], &(index.len() as u32).to_le_bytes(), index.as_bytes()].concat());
    let line = |line: &str| match line.split_once(": ").unwrap() {
        (key @ "body-sha256", _) => format!("{key}: {:x}\n", Sha256::digest(&body)),
        (key @ "index-sha256", _) => format!("{key}: {:x}\n", Sha256::digest(&body[offset..])),
        (key @ "index-offset", _) => format!("{key}: {offset}\n"),
        (key @ "index-bytes", _) => format!("{key}: {}\n", body.len() - offset),
        (key @ "zstd-version", _) => format!("{key}: 0.0.1\n"),
        _ => format!("{line}\n"),
    };
    let text: String = archive.seal().statement.text().lines().map(line).collect();
    let seal = Seal { statement: Statement::parse(&text).unwrap(), signatures: project.sign(&text).unwrap() };
    project.write("new.run", [body, seal.to_bytes().unwrap()].concat()).bash("rm the-stub-ran");
}

#[test]
fn a_release_with_another_zstd_is_rebuilt_by_its_own_stub_only_if_it_is_trusted() {
    let (project, [before, after]) = (Project::new(), before_and_after(1 << 20));
    project.write("stub.c", include_str!("other_zstd.c")).bash("cc stub.c -o stub -lzstd");
    project.pack("old.run", "1.0.0", b"stub", &[("apps/web", &before)]);
    project.pack("new.run", "2.0.0", &read(project.path("stub")), &[("apps/web", &after)]);
    repack_by_its_stub(&project);

    project.line("diff old.run new.run -o whole").exits(0).says("carried whole");
    project.line("patch old.run whole -o rebuilt").exits(0);
    project.assert_same("rebuilt", "new.run");
    project.line("diff old.run new.run -o asked --whole-frames --trust key.pub").exits(0);
    project.assert_same("asked", "whole");
    assert!(!project.path("the-stub-ran").exists());

    project.line("diff old.run new.run -o small --trust key.pub").exits(0).lacks("carried whole");
    assert!(size(project.path("small")) < size(project.path("whole")) / 10);
    project.bash("rm the-stub-ran rebuilt");
    project.line("keygen other").exits(0);
    project.line("patch old.run small -o rebuilt").exits(2).says("zstd 0.0.1").says("give --trust");
    project.line("patch old.run small -o rebuilt --trust other.pub").exits(3);
    assert!(!project.path("the-stub-ran").exists());
    project.line("trust add key.pub --root site").exits(0);
    project.line("patch old.run small -o rebuilt --root site").exits(0);
    project.assert_same("rebuilt", "new.run");
}

#[test]
fn the_real_stub_compresses_frames_for_another_release() {
    let (project, content) = (Project::new(), b"some tar ".repeat(999));
    let message = |bytes: &[u8]| [&(bytes.len() as u32).to_le_bytes()[..], bytes].concat().repeat(2);
    project.write("in", message(&content)).shell("knarr-stub compress-frames 5 <in >out").exits(0);
    assert_eq!(
        read(project.path("out")),
        message(knarr::internal::archive::Compressor::new(5).unwrap().compress(&content).unwrap())
    );
}

#[test]
fn install_takes_a_patch_with_the_sites_copy_or_a_named_base() {
    let (port, project, site) = (free_port(), Project::new(), Site::new());
    let [old, _] = [("1.0.0", "old"), ("1.1.0", "new")].map(|(version, page)| {
        let app = project.web_app("web", port, page);
        project.manifest(version, &format!(r#"apps: {{"web": App({app})}}"#)).flow(r#"[InstallApp(spec: "web")]"#);
        project.build_as(&format!("{page}.run"))
    });
    project.line("diff old.run new.run -o p").exits(0);
    project.bash("./old.run patch p -o rebuilt");
    project.assert_same("rebuilt", "new.run");
    let (patch, key) = (project.path("p").display().to_string(), project.public_key());
    site.run(KNARR, &["install", &patch, "--yes", "--trust", &key]).exits(2).says("from site 1.0.0").says("--base");
    assert!(!site.root.exists());

    site.install(&old, &project, &[]).exits(0);
    site.ctl(&["install", &patch, "--yes"]).exits(0).says("upgrade site from 1.0.0 to 1.1.0");
    assert_eq!(get(port, "/").as_deref(), Some("new"));
    site.ctl(&["install", &patch, "--yes"]).exits(0).says("nothing to do");
    site.ctl(&["uninstall", "--purge", "--yes"]).exits(0);
    site.run(KNARR, &["install", "--base", old.to_str().unwrap(), &patch, "--yes"]).exits(0);
    assert_eq!(get(port, "/").as_deref(), Some("new"));
}
