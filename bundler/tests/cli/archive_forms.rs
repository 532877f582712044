//! Archives as vendors ship them: xz, bzip2 and zip, with a top folder, from macOS and from Windows.

use knarr::archive::Archive;

use crate::support::Project;
use crate::support::image::ARCH;

/// A project with a tree in `web-1.2`, and what a plain tar of that tree unpacks to.
fn project() -> (Project, String) {
    let project = Project::new();
    project.program("web-1.2/serve", "#!/bin/sh\n").write("web-1.2/lib/å.txt", "text\n".repeat(20_000));
    project.bash("mkdir web-1.2/vacant; : > web-1.2/empty; ln -s lib/å.txt web-1.2/link; tar -cf plain -C web-1.2 .");
    let tree = tree(project.with_bundle("plain"));
    (project, tree)
}

/// Builds, and lists every name of the app with its kind, mode, target and content.
#[track_caller]
fn tree(project: &Project) -> String {
    Archive::open(&project.build()).unwrap().unfold_part("apps/web", &project.path("out"), &|_| {}).unwrap();
    let list = r"find . -mindepth 1 -printf '%p %y %m %l\n' -type f -exec cksum {} \; | sort";
    project.bash(&format!("(cd out; {list}); rm -r out")).stdout
}

fn stripped<'a>(project: &'a Project, bundle: &str, strip: u32) -> &'a Project {
    project.manifest("1.0.0", &format!(r#"apps: {{"web": App(bundle: {bundle:?}, strip: {strip}, exec: "serve")}}"#))
}

#[test]
fn every_compressor_and_zip_gives_the_same_tree() {
    let (project, expected) = project();
    for make in [
        "xz -0 -T2 --block-size=30000 --check=sha256 < plain",
        "xz --x86 --lzma2=preset=0 < plain",
        "head -c 700 plain | xz -0; tail -c +701 plain | xz -0; head -c 5001 /dev/zero",
        "head -c 700 plain | bzip2; tail -c +701 plain | bzip2; head -c 5001 /dev/zero",
        "head -c 700 plain | zstd; tail -c +701 plain | zstd; head -c 5001 /dev/zero",
        "pzstd -qc plain",
        "cd web-1.2; zip -qry ../a.zip .; cat ../a.zip",
        "cd web-1.2; zip -qry -fz -Z bzip2 ../b.zip .; cat ../b.zip",
        "cd web-1.2; LC_ALL=C.UTF-8 bsdtar --format zip -cf - * | cat",
    ] {
        project.bash(&format!("({make}) > made"));
        assert_eq!(tree(project.with_bundle("made")), expected, "{make}");
    }
}

#[test]
fn a_zip_from_windows_has_folders_and_programs() {
    let project = Project::new();
    let script = r"import zipfile
with zipfile.ZipFile('a.zip', 'w') as zip:
    for name, text in [('serve', '#!/bin/sh\n'), ('lib\\', ''), ('lib\\a.txt', 'a'), ('lib\\Thumbs.db', 'x')]:
        member = zipfile.ZipInfo(name)
        member.create_system = 0
        zip.writestr(member, text)";
    project.write("make.py", script).bash("python3 make.py");
    let tree = tree(project.with_bundle("a.zip"));
    let names: Vec<_> = tree.lines().filter(|line| line.starts_with("./")).map(str::trim).collect();
    assert_eq!(names, ["./lib d 755", "./lib/a.txt f 644", "./serve f 755"]);
}

#[test]
fn strip_takes_off_the_top_folder_and_what_a_mac_left() {
    let (project, expected) = project();
    project.bash(
        "mkdir -p __MACOSX/web-1.2; touch ._web-1.2 .DS_Store __MACOSX/web-1.2/._serve web-1.2/{._serve,lib/.DS_Store}
         all='._web-1.2 .DS_Store __MACOSX web-1.2'; tar -cf a.tar $all; zip -qry a.zip $all
         mkdir -p deep/opt; mv web-1.2 deep/opt; tar -cf deep.tar -C deep .",
    );
    for (bundle, top, strip) in [("a.tar", "web-1.2", 1), ("a.zip", "web-1.2", 1), ("deep.tar", "opt/web-1.2", 2)] {
        project.with_bundle(bundle).check().exits(2).says(&format!("lies in {top:?}, so write `strip: {strip}`"));
        assert_eq!(tree(stripped(&project, bundle, strip)), expected, "{bundle}");
    }
    stripped(&project, "a.tar", 2)
        .check()
        .exits(2)
        .says(r#"in "web-1.2/", but finds "empty", "lib""#)
        .says("`strip: 1`");
    stripped(&project, "deep", 1).check().exits(2).says("`strip` is for archives");
}

#[test]
fn only_a_damaged_archive_is_called_damaged() {
    let (project, _) = project();
    project.with_bundle("bad").bash("cd web-1.2; zip -qry0 ../good.zip .");
    for (make, words) in [
        ("bsdtar --format 7zip -cf bad web-1.2/serve", "a 7z archive"),
        ("bsdtar --lzip -cf bad web-1.2/serve", "compressed with lzip"),
        ("lzma < plain > bad", "compressed with lzma"),
        ("gzip < web-1.2/serve > bad", "put a lone program into a folder"),
        ("cp web-1.2/serve bad", "put a lone program into a folder"),
        ("zip -q -P word - web-1.2/serve | cat > bad", "it has a password"),
    ] {
        project.bash(make);
        project.check().exits(2).says(words).lacks("damaged");
    }
    for make in [
        "xz -0 < plain | head -c -9",
        "bzip2 < plain | head -c -9",
        "head -c -30 good.zip",
        "sed 99s/text/test/ good.zip",
    ] {
        project.bash(&format!("{make} > bad"));
        project.check().exits(2).says("truncated or damaged");
    }
    project.bash("cd web-1.2/lib; zip -q - ../serve | cat > ../../bad");
    project.check().exits(2).says("leads outside the bundle");
}

#[test]
fn an_image_may_be_in_any_archive() {
    let project = Project::new();
    let [digest, _] = project.image(&[ARCH], &[0; 1024]);
    project.bash("cd image; tar -I 'xz -0' -cf ../a.xz .; tar -cjf ../a.bz2 .; zip -qr ../a.zip .");
    for file in ["a.xz", "a.bz2", "a.zip"] {
        project.manifest("1.0.0", &format!(r#"apps: {{"web": App(image: "web")}}, images: {{"web": {file:?}}}"#));
        let archive = Archive::open(&project.flow(r#"[InstallApp(spec: "web")]"#).build()).unwrap();
        assert!(String::from_utf8(archive.pluck("images/web/index.json").unwrap()).unwrap().contains(&digest));
    }
}

#[test]
fn what_a_mac_leaves_among_packages_is_no_package() {
    let project = Project::new();
    let control = "Package: a\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n";
    project.write("a/DEBIAN/control", control).write("debs/._a.deb", "AppleDouble").bash("dpkg-deb -b a debs/a.deb");
    project.manifest("1.0.0", r#"apps: {"web": App(exec: "/bin/true", packages: "debs")}"#);
    project.flow(r#"[InstallApp(spec: "web")]"#).check().exits(0);
}
