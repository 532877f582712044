//! What a snapshot holds: all that the app wrote until it stopped, but for what is transient.

use std::path::PathBuf;
use std::time::Duration;

use crate::support::{Project, Site, wait_until};

/// `db` runs `script`, and its `migrate` runs `migration`, both in its data folder.
fn release(project: &Project, version: &str, script: &str, migration: &str, fields: &str) -> PathBuf {
    let shell = |lines: &str| format!("#!/bin/sh\ncd \"$KNARR_DATA_DIR\"\n{lines}\n");
    project.program("db/run", shell(script)).program("db/migrate", shell(migration));
    let app = format!(r#"App(bundle: "db", exec: "run", hooks: (migrate: ["migrate"]), {fields})"#);
    project.manifest(version, &format!(r#"apps: {{"db": {app}}}"#));
    project.flow(r#"[InstallApp(spec: "db")]"#).build_as(version)
}

fn sh(project: &Project, site: &Site, folder: &str, lines: &str) -> String {
    project.shell(&format!("set -e; cd '{}'; {lines}", site.path(folder).display())).exits(0).stdout
}

const IDLE: &str = "exec sleep 999";

#[test]
fn a_restore_empties_what_the_installed_release_calls_transient() {
    let (project, site) = (Project::new(), Site::new());
    let transient = r#"transient: ["cache", "deep/index", "absent"]"#;
    site.install(&release(&project, "1.0.0", IDLE, "", transient), &project, &[]).exits(0);
    let fill = "mkdir -p cache/more deep; chmod 710 cache; touch rows cache/more/a cache2 deep/index deep/kept";
    let listing = |folder: &str| sh(&project, &site, folder, "echo $(find * | LC_ALL=C sort) $(stat -c %a cache)");
    let restored = "cache cache2 deep deep/kept rows 710\n";
    sh(&project, &site, "var/lib/db", fill);

    let failing = release(&project, "2.0.0", IDLE, "rm rows; touch cache/new; exit 1", r#"transient: ["rows"]"#);
    site.install(&failing, &project, &[]).exits(1).says("leave cache out of the snapshot").says("All is undone");
    assert_eq!(listing("var/lib/db"), restored);

    sh(&project, &site, "var/lib/db", fill);
    site.install(&release(&project, "3.0.0", IDLE, "", transient), &project, &[]).exits(0);
    assert!(site.path("var/lib/db/cache/more/a").exists());
    assert_eq!(listing("var/lib/knarr/snapshots/db/2"), restored);
    site.ctl(&["rollback", "--restore-data", "--yes"]).exits(0);
    assert_eq!(listing("var/lib/db"), restored);
    sh(&project, &site, "var/lib/db", fill);
    site.ctl(&["uninstall", "--purge", "--yes"]).exits(0);
    assert!(!site.path("var/lib/db").exists());
}

#[test]
fn the_kept_data_of_an_app_that_returns_is_copied_before_the_others_stop() {
    let (project, site) = (Project::new(), Site::new());
    project.program("app/run", format!("#!/bin/sh\n{IDLE}\n"));
    let install = |version: &str, names: &[&str]| {
        let list = |item: fn(&&str) -> String| names.iter().map(item).collect::<String>();
        let apps = list(|name| format!(r#""{name}": App(bundle: "app", exec: "run"),"#));
        project.write("app/page", version).manifest(version, &format!("apps: {{{apps}}}"));
        project.flow(&format!("[{}]", list(|name| format!(r#"InstallApp(spec: "{name}"),"#))));
        site.install(&project.build(), &project, &[]).exits(0).text()
    };
    install("1.0.0", &["db", "web"]);
    install("2.0.0", &["web"]);
    let outcome = install("3.0.0", &["db", "web"]);
    assert!(outcome.find("Copying the data of db").unwrap() < outcome.find("Stopping web").unwrap());
}

#[test]
fn a_transient_path_must_lie_in_the_data_folder() {
    let project = Project::new();
    release(&project, "1.0.0", IDLE, "", r#"transient: ["cache"]"#);
    for path in ["../cache", "/cache", ".", ""] {
        let app = format!(r#"App(bundle: "db", exec: "run", transient: ["{path}"])"#);
        project.manifest("1.0.0", &format!(r#"apps: {{"db": {app}}}"#)).check().exits(2).says("no path within");
    }
}

/// It changes its data in every way just as it is stopped, which is after the first pass.
const WRITER: &str = r#"import mmap, os, signal, subprocess, sys
if os.path.exists("mapped"):
    signal.pause()
subprocess.run(["sh", "-ec", """mkdir -p a b gone/deep becomes-file
    for name in quiet timed mapped shrinks grows mode labelled linked parted a/f b/f gone/deep/f becomes-folder; do
        head -c 200000 /dev/urandom >$name
    done
    cp quiet holed; ln parted parted2; ln -s quiet link"""], check=True)
os.setxattr("labelled", "user.note", b"old")
mapped = mmap.mmap(os.open("mapped", os.O_RDWR), 0)
mapped[0:3] = b"old"

def stop(*_):
    mapped[0:3] = b"new"
    os.removexattr("labelled", "user.note")
    subprocess.run(["sh", "-ec", """
        touch -r timed time; printf new | dd of=timed bs=1 seek=70000 conv=notrunc; touch -r time timed
        truncate -s 10 shrinks; echo more >>grows; chmod 600 mode; fallocate -p -o 4096 -l 131072 holed
        ln linked also-linked; rm parted; echo own >parted; ln -sfn timed link
        mv a c; mv b a; mv c b; rm -r gone becomes-*; touch becomes-file; mkdir becomes-folder
        cp -a . "$KNARR_LOG_DIR/expected" """], check=True)
    sys.exit()

signal.signal(signal.SIGTERM, stop)
open(os.environ["KNARR_LOG_DIR"] + "/ready", "w")
signal.pause()
"#;

/// It writes, links, moves and deletes at random until it is stopped, and keeps each file's size and time.
const CHURNER: &str = r#"import os, random, shutil, signal, subprocess, sys
if os.path.exists(os.environ["KNARR_LOG_DIR"] + "/ready"):
    signal.pause()
stopping = []
signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
open(os.environ["KNARR_LOG_DIR"] + "/ready", "w")
path = lambda: "/".join(random.choices("abcdef", k=random.randint(1, 3)))

def write(name):
    with open(name, "wb") as file:
        file.write(os.urandom(9000))
    os.utime(name, (0, 0))

changes = [write, write, write, os.makedirs, os.unlink, shutil.rmtree, lambda name: os.rename(name, path()),
    lambda name: os.link(name, path())]
while not stopping:
    try:
        random.choice(changes)(path())
    except OSError:
        pass
subprocess.run(["cp", "-a", ".", os.environ["KNARR_LOG_DIR"] + "/expected"], check=True)
"#;

/// Fails an upgrade of a Python program, which has left a copy of its data as it was when it stopped.
fn assert_restored_exactly(program: &str, first_runs_for: Duration, more_checks: &str) {
    let (project, site) = (Project::new(), Site::new());
    project.write("db/app.py", program);
    let script = r#"exec /usr/bin/python3 "$(dirname "$0")/app.py""#;
    site.install(&release(&project, "1.0.0", script, "", ""), &project, &[]).exits(0);
    let failing = release(&project, "2.0.0", IDLE, "rm -rf ./*; exit 1", "");
    let age = || site.path("var/log/db/ready").metadata().ok()?.modified().ok()?.elapsed().ok();
    wait_until("the app has its data", || age().is_some_and(|age| age > first_runs_for));

    let outcome = site.install(&failing, &project, &[]).exits(1).says("All is undone").text();
    assert!(outcome.find("Copying the data of db").unwrap() < outcome.find("Stopping db").unwrap());
    let picture = format!(
        r"find . -printf '%p %y %m %n %T@ %l\n' | sort; find . -type f -exec cksum {{}} + | sort; {more_checks}"
    );
    assert_eq!(sh(&project, &site, "var/lib/db", &picture), sh(&project, &site, "var/log/db/expected", &picture));
    assert!(!site.path("var/lib/knarr/snapshots").exists());
}

#[test]
fn what_is_written_after_the_first_pass_is_restored_exactly() {
    let attributes = r#"/usr/bin/python3 -c 'import os; print(os.listxattr("labelled"), os.stat("holed").st_blocks)'"#;
    // Any sooner, no file's time would be trusted, and all would be copied again.
    assert_restored_exactly(WRITER, Duration::from_millis(2100), attributes);
}

#[test]
fn what_is_written_during_the_first_pass_is_restored_exactly() {
    assert_restored_exactly(CHURNER, Duration::ZERO, "");
}
