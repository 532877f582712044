//! The throwaway site, and what it leaves of itself.

use std::process::{Command, Stdio};

use knarr::internal::fsx;

use crate::product::product;
use crate::support::{Project, doc_blocks, run, wait_until};

#[test]
fn the_site_has_nothing_of_this_machine_but_what_is_documented() {
    let project = product("");
    project.release("1.0.0", "", "");
    let look = "--check=! on-site test -e \"$PWD\" && ! on-site touch /bin/cat && test -z \"$(on-site ls -A /root)\" && \
                on-site ls /usr/bin /usr/sbin /bin /sbin >programs; on-site site-ctl status";
    project.rehearse(&["1.0.0.run", look, "-o", "report.json"]).exits(0);
    let documented = doc_blocks("vendor/rehearsal.md", "text").concat();
    let base = project.report()["site"]["base"].clone();
    assert_eq!(Vec::from_iter(documented.split_whitespace()), *base.as_array().unwrap());
    let programs = fs_err::read_to_string(project.path("programs")).unwrap();
    let others = programs.lines().filter(|name| !name.ends_with(':') && !documented.contains(name));
    // They are what links of the base set lead to.
    assert_eq!(Vec::from_iter(others.filter(|name| !["dash", "gawk", "mawk"].contains(name))), [""; 0]);
}

#[test]
fn an_ordinary_user_needs_no_root() {
    let project = product("[ \"$(id -u)\" = 65534 ] && getent hosts a.example.test");
    project.release("1.0.0", "", "").release("2.0.0", r#"reaches: ["*.example.test"]"#, "");
    fs_err::copy(project.command(&[]).get_program(), project.path("knarr")).unwrap();
    project.shell("chmod a-x 1.0.0.run; chown -R 65534:65534 .").exits(0);
    let mut command = Command::new("setpriv");
    command.args(["--reuid=65534", "--regid=65534", "--clear-groups", "./knarr", "rehearse", "2.0.0.run"]);
    command
        .args(["--from=1.0.0.run", "--check=on-site cat $KNARR_ROOT/var/lib/web/rows"])
        .current_dir(project.path(""));
    run(&mut command).exits(0).says("does not test accounts").says("app web (getent) looked up a.example.test");
}

#[test]
fn a_kill_leaves_no_file_and_no_process() {
    let project = product("");
    project.release("1.0.0", "", "").write("temporary/other", "");
    let mut command =
        project.command(&["rehearse", "1.0.0.run", "--exercise=readlink /proc/1/ns/pid >name; sleep 999"]);
    let mut rehearsal = command.env("TMPDIR", project.path("temporary")).stdout(Stdio::null()).spawn().unwrap();
    let name = || std::fs::read_to_string(project.path("name")).unwrap_or_default();
    wait_until("the product runs", || !name().is_empty());
    let members = || {
        let all = fsx::entries("/proc".as_ref()).unwrap().into_iter();
        let running = all.filter(|process| process.join("ns/mnt").read_link().is_ok());
        running.filter(|it| it.join("ns/pid").read_link().is_ok_and(|it| it.as_os_str() == name().trim())).count()
    };
    assert!(members() > 2);
    rehearsal.kill().and_then(|()| rehearsal.wait()).unwrap();
    wait_until("the site is gone", || fsx::entries(&project.path("temporary")).unwrap().len() == 1 && members() == 0);
}

#[test]
fn what_cannot_be_rehearsed_is_refused_before_any_site_is_made() {
    let project = product("");
    project.release("1.0.0", "", "").release("2.0.0", "", r#"values: {"port": Port()}"#).write("notes.txt", "mine");
    for (arguments, words) in [
        (&["2.0.0.run"][..], "2.0.0 needs an answer for port"),
        (&["2.0.0.run", "--set=port=many"], "port"),
        (&["2.0.0.run", "--set=prot=1"], "did you mean `port`"),
        (&["1.0.0.run", "--from=2.0.0.run"], "which is not older than 1.0.0"),
        (&["knarr.ron"], "cannot rehearse knarr.ron"),
        (&["1.0.0.run", "-o", "report.html"], "end it in .json, .xml or .txt"),
        (&["1.0.0.run", "-o", "notes.txt"], "is not a rehearsal's report"),
        (&["1.0.0.run", "-o", "none/report.txt"], "cannot write to"),
        (&["1.0.0.run", "--on", "none.qcow2"], "none.qcow2"),
    ] {
        project.rehearse(arguments).exits(2).says(words).lacks("Rehearsal of");
    }
    let project = Project::web(8080, "");
    project
        .edit("knarr.ron", "ports:", r#"reaches: ["https://a.test/"], ports:"#)
        .check()
        .exits(2)
        .says("no scheme or path");
}

#[test]
fn a_long_wait_is_named_by_a_rehearsal_and_by_the_installer_with_no_terminal() {
    let project = product("");
    project.program("web/init", "#!/bin/sh\nsleep 35; exit 1\n").release("1.0.0", "", "");
    let install = "./1.0.0.run install --trust key.pub --root scratch --yes";
    std::thread::scope(|scope| {
        scope.spawn(|| project.shell(install).exits(1).says("web (30 s so far)"));
        project.rehearse(&["1.0.0.run"]).exits(1).says("web (30 s so far)");
    });
}
