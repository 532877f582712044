//! Manners: help, colour, narrow terminals, closed pipes and Ctrl-C.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{INSTALLER_PID, KNARR, Project, Site, run, wait_until};

/// The sample project of `knarr init`, built as `site.run` and installed.
fn installed() -> (Project, Site) {
    let (project, site) = (Project::new(), Site::new());
    project.shell("knarr init site; knarr build site --key key -o site.run").exits(0);
    site.install(&project.path("site.run"), &project, &[]).exits(0);
    (project, site)
}

/// Asserts that this command and all below it show an example that starts with `name`, and counts them.
fn examples(program: &Path, name: &str, words: &[&str]) -> usize {
    let help = run(Command::new(program).args(words).arg("--help").env("COLUMNS", "100")).exits(0);
    let help = help.says(&format!("Example:\n  {name} ")).stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands = listed.filter_map(|line| line[2..].split(' ').next()).filter(|it| !["", "help"].contains(it));
    1 + commands.map(|command| examples(program, name, &[words, &[command]].concat())).sum::<usize>()
}

#[test]
fn every_help_of_knarr_and_of_a_control_program_has_an_example() {
    assert!(examples(KNARR.as_ref(), "knarr", &[]) > 20);
    let (_project, site) = installed();
    let control = site.path("usr/local/sbin/site-ctl");
    assert!(examples(&control, control.to_str().unwrap(), &[]) > 20);
}

fn has_colour(text: &str) -> bool {
    let after_numbers = |rest: &str| rest.chars().find(|c| !c.is_ascii_digit() && *c != ';');
    text.split("\u{1b}[").skip(1).any(|rest| after_numbers(rest) == Some('m'))
}

#[test]
fn there_is_colour_only_at_a_terminal_and_without_no_color() {
    let (project, site) = installed();
    let plan = format!("./site.run plan --root {}", site.root.display());
    for command in ["knarr --help", "knarr check absent.ron", &plan] {
        let line = format!("unset CLICOLOR CLICOLOR_FORCE; TERM=xterm {command}");
        let shown = |before: &str| project.at_terminal(&format!("{before}; {line}"), "").text();
        assert!(has_colour(&shown("unset NO_COLOR")), "{command}");
        assert!(!has_colour(&shown("export NO_COLOR=1")), "{command}");
        project.shell(&format!("unset NO_COLOR; {line}")).lacks("\u{1b}");
    }
}

#[test]
fn a_narrow_terminal_gets_wrapped_help_and_titles_in_place_of_bars() {
    let (project, _site) = installed();
    let narrow = |command: &str| {
        project.at_terminal(&format!("stty cols 40 rows 24; TERM=xterm NO_COLOR=1 {command}"), "").exits(0)
    };
    let help = narrow("./site.run install --help").says("Example:").stdout;
    assert_eq!(help.lines().find(|line| line.trim_end().len() > 40), None);
    narrow("./site.run verify --trust key.pub --root none").says("is intact").lacks("░").lacks("█");
}

#[test]
fn a_closed_pipe_is_no_failure_and_changes_no_exit_code() {
    let (project, site) = installed();
    // Nothing reads descriptor 4.
    let closed = |command: &str| {
        project.shell(&format!("rm -f pipe; mkfifo pipe; exec 3<>pipe 4>pipe 3<&-; timeout 100 {command} >&4 2>&4"))
    };
    for words in ["init other", "keygen second", "check site", "render site", "build site --key key -o again.run"] {
        closed(&format!("knarr {words}")).exits(0);
    }
    closed("knarr sign again.run --key second").exits(0);
    closed("knarr check absent.ron").exits(2);
    let on_site = |words: &str| closed(&format!("./site.run {words} --root {}", site.root.display()));
    for words in ["inspect", "inspect --sbom", "logs -f", "logs -f --json", "configure --yes --set greeting=Hej"] {
        on_site(words).exits(0);
    }
    assert_eq!(site.read("var/lib/site/greeting"), "Hej\n");
    on_site("stop").exits(0);
    on_site("status").exits(1);
}

#[test]
fn a_report_that_cannot_be_stored_is_a_failure() {
    let (project, site) = installed();
    for command in ["knarr render site".to_owned(), format!("./site.run support --root {}", site.root.display())] {
        project.shell(&format!("{command} >/dev/full")).exits(2).says("cannot write to standard output");
    }
}

#[test]
fn ctrl_c_during_a_hook_is_answered_before_the_safe_point() {
    let (project, site) = (Project::new(), Site::new());
    project
        .program("app/init", format!("#!/bin/sh\nkill -INT {INSTALLER_PID}; sleep 1\n"))
        .flow(r#"[InstallApp(spec: "app")]"#);
    let app = r#"App(bundle: "app", exec: "/bin/sleep", args: [1000], hooks: (init: ["init"]))"#;
    project.manifest("1.0.0", &format!(r#"apps: {{"app": {app}}}"#));
    site.install(&project.build(), &project, &[])
        .exits(1)
        .says("Stopping at the next safe point")
        .says("All is undone");
}

#[test]
fn ctrl_c_leaves_no_draft_of_a_build() {
    let project = Project::new();
    project.program("web/serve", "#!/bin/sh\n").with_bundle("web").bash("head -c 64M /dev/urandom >web/slow");
    let said = std::fs::File::create(project.path("said")).unwrap();
    let mut build = project.command(&["build", "--key", "key", "--level", "19", "-o", "site.run"]);
    let (mut build, draft) =
        (build.stderr(said).spawn().unwrap(), knarr::internal::fsx::draft_of(&project.path("site.run")));
    wait_until("the build writes", || draft.exists());
    kill_process(Pid::from_child(&build), Signal::INT).unwrap();
    assert_eq!(build.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    assert!(!draft.exists() && !project.path("site.run").exists());
    assert!(std::fs::read_to_string(project.path("said")).unwrap().contains("Run the same command"));
}

#[test]
fn ctrl_c_at_a_hidden_answer_turns_the_echo_on_again() {
    let project = Project::new();
    project.shell("ssh-keygen -q -t ed25519 -N 'a passphrase' -f locked").exits(0);
    project.write("typed", "trap : INT; knarr sign absent.run --key locked; stty -a; echo over");
    let seen = |text: &str| format!("until grep -q {text} screen; do sleep 0.1; done");
    let typing = format!(r"{}; sleep 1; printf '\003'; {}", seen("Passphrase"), seen("over"));
    project.shell(&format!(": >screen; ({typing}) | script -qefc 'exec sh typed' screen")).exits(0).says(" echo ");
}
