//! The examples in the README and in `docs/`. Those of `security.md` are in `signing`, those of `modules.md` in
//! `modules`, and those of `manifest.md` in `check`.

use std::path::Path;

use knarr::orchestration::Flow;

use crate::support::{Outcome, Project, Site, doc_blocks, free_port};

/// How many of the shell blocks of `release.md` need no virtual machine.
const BLOCKS_ON_THE_HOST: usize = 14;

/// Runs lines that install into the folder `root`. What a failure leaves running there is stopped.
fn follow(project: &Project, root: &str, lines: &str) -> Outcome {
    let mut site = Site::new();
    site.root = project.path("").canonicalize().unwrap().join(root);
    project.shell(&format!("export no_proxy=127.0.0.1\n{lines}"))
}

/// The blocks of `release.md`, with a port that no other test has.
fn guide() -> [Vec<String>; 2] {
    let port = free_port().to_string();
    ["sh", "ron"]
        .map(|language| doc_blocks("release.md", language).iter().map(|it| it.replace("8080", &port)).collect())
}

#[test]
fn the_first_installer_of_the_readme_works() {
    let blocks = doc_blocks("../README.md", "sh");
    let lines = blocks.iter().find(|block| block.starts_with("knarr init hello")).unwrap();
    let outcome = follow(&Project::new(), "hello/scratch", lines);
    outcome.exits(0).says("installed and healthy").says("Hello from Knarr").says("is removed");
}

#[test]
fn the_release_guide_installs_upgrades_and_rolls_back() {
    let (project, [sh, ron]) = (Project::new(), guide());
    project.write("knarr.ron", &ron[0]).flow(&ron[1]);
    let outcome = follow(&project, "scratch", &sh[..BLOCKS_ON_THE_HOST].concat()).exits(0).says("notes is removed");
    let pages: Vec<_> = outcome.stdout.lines().filter(|line| line.starts_with("Release ")).collect();
    assert_eq!(pages, ["Release one", "Release two", "Release one"]);
}

#[test]
fn the_release_guide_builds_an_installer_with_a_machine() {
    let (project, [sh, ron]) = (Project::new(), guide());
    project.write("knarr.ron", &ron[0]).flow(&ron[3]).edit("knarr.ron", "apps:", &format!("{}apps:", ron[2]));
    project.write("raw", [&[0xeb; 446][..], &[0; 64], &[0x55, 0xaa]].concat());
    let [resize, build, ..] = &sh[BLOCKS_ON_THE_HOST..] else { panic!("the guide has too few blocks") };
    let before = "qemu-img convert -O qcow2 raw guest.qcow2; knarr keygen release.key";
    let lines = [&sh[0], before, resize, build].join("\n");
    project.shell(&lines).exits(0).says("machines/vm").lacks("warning");
}

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs");

/// By their paths from `docs`.
fn pages() -> Vec<String> {
    let files = walkdir::WalkDir::new(DOCS).into_iter().flatten().filter(|it| it.file_type().is_file());
    files.map(|file| file.path().strip_prefix(DOCS).unwrap().display().to_string()).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        heading.trim().to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let mut broken = Vec::new();
    for page in pages().into_iter().chain(["../README.md".to_owned()]).map(|page| Path::new(DOCS).join(page)) {
        let text = fs_err::read_to_string(&page).unwrap();
        for link in text.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|it| !it.contains("://"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = |text: String| {
                text.lines().any(|it| it.starts_with('#') && anchor(it.trim_start_matches('#')) == heading)
            };
            if !target.exists() || !heading.is_empty() && !fs_err::read_to_string(target).is_ok_and(has_heading) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn every_whole_flow_in_the_docs_can_be_read() {
    let blocks = pages().into_iter().flat_map(|page| doc_blocks(&page, "ron"));
    let flows: Vec<_> = blocks.filter(|block| block.starts_with('[')).collect();
    assert!(flows.len() >= 5);
    for flow in flows {
        Flow::from_ron(&flow).unwrap_or_else(|error| panic!("{error:#}"));
    }
}

#[test]
fn the_files_that_the_architecture_page_leads_to_exist() {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let page = fs_err::read_to_string(top.join("docs/maintainer/architecture.md")).unwrap();
    let is_path = |code: &&str| ["src/", "stub/", "bundler/", "tests/"].iter().any(|folder| code.starts_with(folder));
    let paths: Vec<&str> = page.split('`').skip(1).step_by(2).filter(is_path).collect();
    assert!(paths.len() > 30, "{paths:?}");
    assert_eq!(Vec::from_iter(paths.into_iter().filter(|path| !top.join(path).exists())), [""; 0]);
}
