//! One test for each way in which an installer could lose data or cross into what is not its own.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use crate::hazards::HAZARDS;
use crate::rig::{BAD, GOOD, Rig};
use crate::support::{Project, run, wait_until};

const OWN_DISK: &str = r#"mkdir -p "$D"; mount -t tmpfs disk disk; mkdir disk/lost+found; mount --bind disk "$D""#;

#[test]
fn data_with_no_record_is_refused_until_it_is_adopted() {
    let rig = Rig::new();
    rig.sh(r#"mkdir -p "$D"; echo precious >"$D/rows""#);
    let data = rig.data();
    rig.run(GOOD[0], &["plan"]).exits(4).says("give --adopt web");
    rig.install(GOOD[0], &[]).exits(4).says("give --adopt web");
    rig.install(GOOD[0], &["--adopt", "wbe"]).exits(4).says("no such app");
    rig.run(GOOD[0], &["plan", "--adopt", "web"]).exits(0).says("adopt the data that is there").lacks(", run init");
    rig.install(GOOD[0], &["--adopt", "web"]).exits(0);
    assert_eq!(rig.data(), data);
    rig.install(GOOD[1], &[]).exits(0);
    assert_eq!(rig.sh(r#"cat "$D/rows""#), "precious\nmigrate 2.0.0\n");
}

#[test]
fn a_failed_adoption_leaves_the_data_as_it_was() {
    let (rig, project) = (Rig::new(), Project::new());
    rig.sh(r#"mkdir -p "$D"; echo precious >"$D/rows""#);
    let data = rig.data();
    project.program("web/serve", "#!/bin/sh\necho spoilt >\"$KNARR_DATA_DIR/rows\"\nexit 1\n");
    project
        .manifest("1.0.0", r#"apps: {"web": App(bundle: "web", exec: "serve")}"#)
        .flow(r#"[InstallApp(spec: "web")]"#);
    rig.site.install(&project.build(), &project, &["--adopt", "web"]).exits(1).says("All is undone");
    assert_eq!((rig.data(), rig.sh(r#"getfattr -dm- "$D"; ls root/var/log"#)), (data, String::new()));
}

#[test]
fn with_the_state_lost_a_purge_deletes_nothing_and_says_so() {
    let rig = Rig::installed();
    rig.sh("rm root/var/lib/knarr/products/site/state.json");
    let data = rig.data();
    rig.purge().exits(0).says("no data is deleted").lacks("with its data");
    rig.install(BAD, &[]).exits(4).says("--adopt web");
    assert_eq!(rig.data(), data);
}

#[test]
fn a_failed_first_install_leaves_the_folder_that_it_found() {
    for prepare in [OWN_DISK, r#"mkdir -p -m 750 "$D/lost+found""#, r#"mkdir -p "$D""#] {
        let rig = Rig::new();
        rig.sh(prepare);
        let data = rig.data();
        rig.install(BAD, &[]).exits(1).says("All is undone");
        assert_eq!(rig.data(), data);
    }
}

#[test]
fn files_that_come_while_the_prompt_waits_stay() {
    let rig = Rig::new();
    let install = rig.command(BAD, &["install"]);
    let words = [install.get_program()].into_iter().chain(install.get_args()).map(|word| word.to_str().unwrap());
    let (said, mut script) = (rig.home().join("said"), Command::new("script"));
    script
        .args(["-qefc", &words.collect::<Vec<_>>().join(" ")])
        .arg(&said)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut terminal = script.spawn().unwrap();
    wait_until("it asks", || std::fs::read_to_string(&said).unwrap_or_default().contains("[y/N]"));
    rig.sh(r#"mkdir -p "$D"; echo precious >"$D/rows""#);
    let data = rig.data();
    terminal.stdin.as_mut().unwrap().write_all(b"y\n").unwrap();
    let mut text = String::new();
    terminal.stdout.take().unwrap().read_to_string(&mut text).unwrap();
    assert!(!terminal.wait().unwrap().success() && text.contains("--adopt web"), "{text}");
    assert_eq!(rig.data(), data);
}

#[test]
fn no_link_or_mount_is_crossed_and_each_is_named() {
    for own_disk in [false, true] {
        let rig = Rig::new();
        rig.sh(if own_disk { r#"mkdir -p "$D"; mount -t tmpfs data "$D"; mkdir "$D/lost+found""# } else { "" });
        rig.install(GOOD[0], &[]).exits(0);
        HAZARDS.iter().for_each(|hazard| drop(rig.sh(hazard.lines)));
        let (data, foreign) = (rig.data(), rig.foreign());
        let check = |outcome: crate::support::Outcome, after: &str| {
            assert_eq!(rig.foreign(), foreign);
            let text = outcome.text();
            let message = text.split_once(after).unwrap_or_else(|| panic!("{after:?} is not in {text}")).1;
            for hazard in HAZARDS.iter().filter(|hazard| hazard.foreign) {
                assert!(message.contains(&format!("web/{} (", hazard.path)), "{} is not named in {text}", hazard.name);
            }
        };
        check(rig.run(GOOD[1], &["plan"]).exits(0).says("--set web.owns=").says("web/wal too"), "warning");
        check(rig.install(BAD, &[]).exits(1).lacks("All is undone"), "is undone, except that");
        assert_eq!(rig.data(), data);
        rig.install(GOOD[1], &[]).exits(0);
        check(rig.run(GOOD[1], &["rollback", "--restore-data"]).exits(0), "Restoring the data");
        assert_eq!(rig.data(), data);
        check(rig.purge().exits(0).lacks("with its data"), "but not what lies behind");
        assert_eq!(rig.sh(r#"find "$D" disk/wal -name 'mnt-*' -prune -o ! -type d -print"#), "");
    }
}

#[test]
fn the_operator_can_say_that_a_link_is_the_apps() {
    let rig = Rig::installed();
    rig.sh(r#"echo rows >disk/log; ln -s "$PWD/disk" "$D/more"; echo 'echo ruined >more/log' >mischief"#);
    rig.install(BAD, &["--set", "web.owns=../etc"]).exits(2).says("no path within");
    rig.install(BAD, &["--set", "web.owns=other, more"]).exits(1).says("All is undone");
    assert_eq!(rig.sh("cat disk/log"), "rows\n");
}

#[test]
fn an_app_cannot_aim_root_at_other_files_through_a_link_that_it_owns() {
    let rig = Rig::installed();
    rig.sh(r#"mkdir disk/wal; echo 1 >disk/wal/log; ln -s "$PWD/disk/wal" "$D/wal"; chown -R 1234 "$D" disk/wal
        echo "ln -sfn $PWD/outside wal" >mischief"#);
    let (data, foreign) = (rig.data(), rig.foreign());
    rig.install(BAD, &[]).exits(1);
    assert_eq!((rig.data(), rig.foreign()), (data, foreign.clone()));
    rig.sh(r#"ln -sfn "$PWD/outside" "$D/wal""#);
    rig.purge().exits(0).says("it has another owner");
    assert_eq!(rig.foreign(), foreign);
}

#[test]
fn nothing_runs_on_the_mount_point_of_an_absent_disk() {
    let moved_later = r#"mount -t tmpfs disk disk; mv "$D"/* disk; mount --bind disk "$D""#;
    for (before, after) in [(OWN_DISK, ""), ("", moved_later)] {
        let rig = Rig::new();
        rig.sh(before);
        rig.install(GOOD[0], &[]).exits(0);
        rig.site.ctl(&["stop"]).exits(0);
        rig.sh(after);
        rig.install(GOOD[1], &[]).exits(0);
        rig.site.ctl(&["stop"]).exits(0);
        rig.sh(r#"umount "$D""#);
        for words in [&["install"][..], &["plan"], &["start"], &["rollback", "--restore-data"]] {
            rig.run(GOOD[1], words).exits(4).says("is not mounted");
        }
        rig.install(BAD, &[]).exits(4).says("is not mounted");
        assert!(rig.site.processes().is_empty());
        rig.sh(r#"mount --bind disk "$D""#);
        rig.site.ctl(&["start"]).exits(0);
        rig.site.ctl(&["stop"]).exits(0);

        // The disk is lost for good.
        rig.sh(r#"umount "$D""#);
        rig.install(GOOD[1], &["--adopt", "web"]).exits(0).says("start afresh");
        assert_eq!(rig.sh(r#"cat "$D/rows""#), "init 2.0.0\n");
    }
}

#[test]
fn a_purge_without_the_disk_says_that_the_data_stays() {
    let rig = Rig::new();
    rig.sh(OWN_DISK);
    rig.install(GOOD[0], &[]).exits(0);
    rig.sh(r#"umount "$D""#);
    rig.purge().exits(1).says("the data of web is not deleted");
    assert_eq!(rig.sh("cat disk/rows"), "init 1.0.0\n");
}

#[test]
fn data_that_was_copied_to_a_new_disk_is_marked_again() {
    let rig = Rig::installed();
    rig.sh(r#"mv "$D" old; cp -r old "$D""#);
    rig.install(GOOD[1], &[]).exits(0);
    rig.sh(r#"mv "$D" copy; mkdir "$D""#);
    rig.install(GOOD[0], &[]).exits(4).says("has lost its marker");
}

#[test]
fn a_full_data_disk_is_restored_by_deleting_first() {
    let rig = Rig::new();
    rig.sh(r#"mkdir -p "$D"; mount -t tmpfs -o size=4m disk "$D"; echo 'cat /dev/zero >filler' >mischief"#);
    rig.install(GOOD[0], &[]).exits(0);
    rig.sh(r#"head -c 3M /dev/urandom >"$D/big""#);
    let data = rig.data();
    rig.install(BAD, &[]).exits(1).says("All is undone");
    assert_eq!(rig.data(), data);
}

#[test]
fn entries_at_the_limits_install_upgrade_and_uninstall() {
    let (rig, project) = (Rig::new(), Project::new());
    let (name, folders) = ("n".repeat(255), vec!["d".repeat(200); 19].join("/"));
    project.program("web/serve", "#!/bin/sh\nexec sleep 900\n").write("file", "").flow(r#"[InstallApp(spec: "web")]"#);
    project.shell(&format!("tar -cf web.tar -C web serve -C .. file --transform 's,^file,{folders}/{name},'")).exits(0);
    for version in ["1.0.0", "2.0.0"] {
        let app = format!(r#"App(bundle: "web.tar", exec: "serve", files: {{"{name}": Template("file")}})"#);
        project.shell(&format!("echo {version} >{version}; tar -rf web.tar {version}")).exits(0);
        let installer = project.manifest(version, &format!(r#"apps: {{"web": {app}}}"#)).build();
        rig.site.install(&installer, &project, &[]).exits(0);
        rig.site.install(&installer, &project, &[]).exits(0).says("nothing to do");
    }
    rig.site.ctl(&["uninstall", "--purge", "--yes"]).exits(0);
    assert_eq!(rig.sh("find root/opt root/etc -mindepth 1"), "");
}

#[test]
fn a_mount_in_a_release_holds_up_neither_an_upgrade_nor_an_uninstall() {
    let rig = Rig::installed();
    rig.sh("mkdir root/opt/web/current/plugins; mount --bind outside root/opt/web/current/plugins");
    let foreign = rig.foreign();
    rig.install(BAD, &[]).exits(1).says("is in place");
    rig.purge().exits(0).says("plugins stays");
    assert_eq!(rig.foreign(), foreign);
}

/// An init script needs no daemon, and runs the launcher that OpenRC, runit, s6-rc and dinit run too.
#[test]
fn a_service_does_not_start_at_boot_without_its_disk() {
    let (rig, project) = (Rig::new(), Project::new());
    rig.sh(OWN_DISK);
    project.program("web/serve", "#!/bin/sh\necho started >>\"$KNARR_DATA_DIR/starts\"\nexec sleep 900\n");
    project
        .manifest("1.0.0", r#"apps: {"web": App(bundle: "web", exec: "serve")}"#)
        .flow(r#"[InstallApp(spec: "web")]"#);
    project.build();
    let lines = r#"mkdir upper work; mount -t overlay -o lowerdir=/etc,upperdir=upper,workdir=work etc /etc
        site() { ./site.run "$@" --yes --trust key.pub --root "$ROOT" --service-manager sysv; }
        site install; site install; site stop; umount "$ROOT/var/lib/web"
        sh "$ROOT/var/lib/knarr/services/sysv/web/launch" || echo "refused: $?"
        cat "$ROOT/var/log/web/service.log"; echo "holds: [$(ls "$ROOT/var/lib/web")]"; site uninstall"#;
    let mut boot = Command::new("unshare");
    boot.args(["--mount", "sh", "-ec", lines]).current_dir(project.path("")).env("ROOT", &rig.site.root);
    run(&mut boot).exits(0).says("nothing to do").says("refused: 1").says("is not mounted at").says("holds: []");
}
