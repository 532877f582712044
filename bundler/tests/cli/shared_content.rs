//! What several apps have is carried once.

use crate::support::{Project, Site, doc_blocks};

/// `one` and `twin` have the same bundle. `other` is an archive, with one large file of theirs and one that is only as long.
fn project(version: &str) -> Project {
    let project = Project::new();
    for app in ["one", "other"] {
        project.program(&format!("{app}/serve"), format!("#!/bin/sh\n# {app}\nexec sleep 600\n"));
    }
    let large = "mkdir one/lib; head -c 8M /dev/urandom >one/lib/large; head -c 1M /dev/urandom >one/own; ln one/own one/link
        chmod 755 one/lib/large; cp -p one/lib/large other/model; head -c 8M /dev/zero | tr '\\0' x >other/alike; cp one/own other";
    project.shell(large).exits(0);
    project.flow(r#"[InstallApp(spec: "one"), InstallApp(spec: "twin"), InstallApp(spec: "other")]"#);
    build(&project, version);
    project
}

fn build(project: &Project, version: &str) {
    project.shell("tar -czf other.tgz -C other .").exits(0);
    let app = |(name, bundle)| {
        format!(r#""{name}": App(bundle: "{bundle}", exec: "serve", health: Exec(argv: ["/bin/true"])),"#)
    };
    let apps = [("one", "one"), ("twin", "./one"), ("other", "other.tgz")].map(app).concat();
    project.manifest(version, &format!("apps: {{{apps}}}")).build();
}

#[test]
fn each_app_is_extracted_whole_and_alone() {
    let project = project("1");
    let payload =
        project.path("site.run").metadata().unwrap().len() - std::fs::metadata(crate::support::STUB).unwrap().len();
    assert!(payload < 11 << 20, "{payload}");
    project.write("stock.sh", &doc_blocks("security.md", "sh")[1]);
    let lines = "for app in one twin other; do ./site.run extract --to alone.$app apps/$app; done; sh stock.sh; ./site.run extract --to all
        for tree in alone.twin contents all; do diff -r one $tree/apps/twin; test -x $tree/apps/twin/lib/large; done
        diff -r one alone.one/apps/one; diff -r other alone.other/apps/other; diff -r all/apps contents/apps
        ./site.run extract --to some apps/twin/lib/large apps/twin/link apps/other/model; find some alone.twin/files -type f || true";
    let found = project.shell(lines).exits(0).stdout;
    let mut found =
        Vec::from_iter(found.lines().filter(|line| line.starts_with("some/") || line.starts_with("alone.twin/")));
    found.sort_unstable();
    assert_eq!(found, ["some/apps/other/model", "some/apps/twin/lib/large", "some/apps/twin/link"]);
    project
        .shell("./site.run inspect --sbom")
        .says("apps/twin/serve")
        .says("apps/twin/lib/large")
        .says("apps/other/model");
    project.shell("./site.run extract --to none apps/twin/absent").exits(2).says("apps/twin/absent");
}

#[test]
fn a_change_of_only_the_shared_file_reaches_every_app() {
    let (project, site) = (project("1"), Site::new());
    for version in ["2", "3"] {
        site.install(&project.path("site.run"), &project, &[]).exits(0);
        for (app, bundle) in [("one", "one"), ("twin", "one"), ("other", "other")] {
            project
                .shell(&format!("diff -r {bundle} '{}'", site.path(&format!("opt/{app}/current/")).display()))
                .exits(0);
        }
        project.shell("echo more | tee -a one/lib/large other/model").exits(0);
        build(&project, version);
    }
}
