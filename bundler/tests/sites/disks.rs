//! What an upgrade writes, and the room that it needs, on file systems with and without reflinks.

use crate::support::overlay::Overlay;
use crate::support::{Outcome, Project};

/// Each release has a `page` of its own, and these files.
const BUNDLE: &str = "mkdir -p web/lib; cd web/lib
    head -c 24M /dev/urandom >same; head -c 9M /dev/urandom >patched
    for name in small damaged mode writable gains-name; do echo $name >$name; done; echo other >second-name
    truncate -s 8M sparse; echo end >>sparse; chmod 644 *; chmod 666 writable";
const CHANGES: &str = "cd web/lib; printf new | dd of=patched bs=1M seek=5 conv=notrunc
    chmod 755 mode; ln -f gains-name second-name";

/// It notes, for each file of its release, how many names that has, and fails in a release that has the file `fail`.
const MIGRATE: &str = "#!/bin/sh\ncd lib; stat -c '%n %h' * >\"$KNARR_LOG_DIR/names\"; test ! -e ../fail\n";

/// A system of its own, whose `/opt` and `/var` lie on one new disk.
struct System {
    project: Project,
    /// More of the app's fields.
    fields: &'static str,
}

impl System {
    fn new(mkfs: &str, fields: &'static str) -> Self {
        let project = Project::new();
        project.flow(r#"[InstallApp(spec: "web")]"#).program("web/serve", "#!/bin/sh\nexec sleep 900\n");
        project.program("web/migrate", MIGRATE).shell(BUNDLE).exits(0);
        project.shell(&format!("truncate -s 2G disk.img; /usr/sbin/{mkfs} -q disk.img")).exits(0);
        let system = Self { project, fields };
        system.release("1", "true").release("2", &format!("touch web/fail; {CHANGES}")).release("3", "rm web/fail");
        system
    }

    fn release(&self, number: &str, change: &str) -> &Self {
        self.project.write("web/page", number).shell(&format!("({change}); cp -a web web{number}")).exits(0);
        let app = format!(r#"App(bundle: "web", exec: "serve", health: Exec(argv: ["/bin/true"]), {})"#, self.fields);
        self.project.manifest(&format!("{number}.0.0"), &format!(r#"apps: {{"web": {app}}}"#)).build_as(number);
        self
    }

    /// Installs release 1 and runs shell lines, in which `put N` installs another and `leave MIB` fills the disk.
    /// `$programs` is what an upgrade needs, in MiB, for the installer and the program that writes logs.
    fn run(&self, lines: &str) -> Outcome {
        let script = format!(
            r#"mkdir disk; mount -o loop disk.img disk; mkdir disk/opt disk/var; mount --bind disk/opt /opt; mount --bind disk/var /var
            put() {{ ./$1 install --yes --trust key.pub --service-manager detached; }}
            leave() {{ rm -f disk/filler; sync -f disk; fallocate -l $(($(df -m --output=avail disk | tail -1) - $1))M disk/filler; }}
            put 1; programs=$((($(stat -c %s 3) + $(stat -c %s /usr/local/sbin/site-ctl)) >> 20))
            {lines}"#
        );
        Overlay::new(self.project.write("lines", script)).shell("bash -ex lines").exits(0)
    }
}

const CONFINED: &str = r#"user: "nobody", hooks: (migrate: ["migrate"])"#;
const AS_ROOT: &str = r#"user: "root", hooks: (migrate: ["migrate"])"#;
const WITH_UNPACK: &str = r#"user: "nobody", hooks: (migrate: ["migrate"], unpack: ["/bin/true"])"#;

/// An undo leaves the old release whole, an upgrade needs no room for the same files, and damage is not passed on.
const LIFE: &str = r#"time_of() { stat -c %Y /opt/web/current/$1; }
    same() { diff -r web$1 /opt/web/current/; test "$(stat -c %a web$1/lib/*)" = "$(stat -c %a /opt/web/current/lib/*)"; }
    if put 2; then exit 1; fi
    same 1; put 1 2>&1 | grep 'nothing to do'
    touch -r /opt/web/current/lib/damaged time; echo DAMAGED >/opt/web/current/lib/damaged; touch -r time /opt/web/current/lib/damaged
    leave $((programs + 24)); was=$(time_of lib/patched)
    put 3; same 3; put 3 2>&1 | grep 'nothing to do'; cat /var/log/web/names
    test $(time_of lib/patched) -gt $was; test $(time_of lib/second-name) -gt $was; was=$(time_of lib/patched)
    rm disk/filler; /usr/local/sbin/site-ctl rollback --keep-data --yes
    same 1; test $(time_of lib/patched) -gt $was"#;

#[test]
fn on_ext4_releases_share_by_hard_links_what_only_root_can_write() {
    let names = "damaged 1\ngains-name 2\nmode 1\npatched 1\nsame 2\nsecond-name 2\nsmall 2\nsparse 2\nwritable 1\n";
    System::new("mkfs.ext4 -m 0 -b 4096", CONFINED).run(LIFE).says(names);
}

#[test]
fn on_ext4_nothing_is_shared_that_an_app_or_a_hook_can_write() {
    for fields in [AS_ROOT, WITH_UNPACK] {
        System::new("mkfs.ext4", fields).run("put 3; cat /var/log/web/names").says("same 1\n").says("small 1\n");
    }
}

#[test]
fn on_xfs_releases_share_by_reflinks_and_a_snapshot_needs_no_room() {
    let lines = format!("head -c 100M /dev/zero >/var/lib/web/rows; {LIFE}");
    System::new("mkfs.xfs -m reflink=1", AS_ROOT).run(&lines).says("same 1\n");
}

#[test]
fn on_ext4_a_snapshot_needs_room_and_a_file_at_rest_is_read_only_before_the_stop() {
    let lines = r#"head -c 400M /dev/zero >/var/lib/web/rows; leave 400; put 3 || echo "exit $?"
        rm disk/filler; truncate -s 1M /var/lib/web/rows; sleep 2.1
        strace -o trace -s 80 -e trace=openat,write ./3 install --yes
        grep -o 'Stopping web\|"rows", O_RDONLY' trace; cmp /var/lib/web/rows /var/lib/knarr/snapshots/web/2/rows"#;
    let outcome = System::new("mkfs.ext4", CONFINED).run(lines).says("of disk space free").says("exit 4");
    assert!(outcome.stdout.ends_with("\"rows\", O_RDONLY\nStopping web\n"), "{}", outcome.text());
}

#[test]
fn a_backup_takes_the_room_of_its_compressed_data_and_is_refused_before_the_disk_is_full() {
    let lines = r#"fill() { head -c 300M $1 | split -b 1M - /var/lib/web/rows; touch -d yesterday /var/lib/web/*; }
        fill /dev/zero; leave 100; /usr/local/sbin/site-ctl backup -o zeros 2>/dev/null
        fill /dev/urandom; /usr/local/sbin/site-ctl backup -o noise || echo "exit $?"
        test ! -e noise; test $(df -m --output=avail disk | tail -1) -gt 95"#;
    let outcome = System::new("mkfs.ext4 -m 0", CONFINED).run(lines);
    outcome.says("too little disk space for the snapshot").says("exit 4").lacks("Stopping the apps");
}

#[test]
fn where_times_are_not_trusted_the_small_files_of_all_apps_have_room_before_any_stops() {
    let project = Project::new();
    let app = r#"App(bundle: "web", exec: "serve", health: Exec(argv: ["/bin/true"]))"#;
    project.flow(r#"[InstallApp(spec: "a"), InstallApp(spec: "b")]"#);
    project.program("web/serve", "#!/bin/sh\nexec sleep 900\n");
    project.manifest("1.0.0", &format!(r#"apps: {{"a": {app}, "b": {app}}}"#)).build_as("1");
    let lines = r#"mount -t tmpfs -o size=400M,mode=755 none /var
        ./1 install --yes --trust key.pub --service-manager detached
        fill() { for app in a b; do head -c $2 $1 | split -b 100K - /var/lib/$app/rows; done; }
        fill /dev/zero 100M; fallocate -l $(($(df -m --output=avail /var | tail -1) - 70))M /var/filler
        /usr/local/sbin/site-ctl backup -o zeros 2>/dev/null; test $(tar -xOf zeros data | wc -c) = $((200 << 20))
        rm /var/lib/[ab]/rows* /var/filler
        fill /dev/urandom 40M; fallocate -l $(($(df -m --output=avail /var | tail -1) - 70))M /var/filler
        /usr/local/sbin/site-ctl backup -o noise || echo "exit $?""#;
    let outcome = Overlay::new(project.write("lines", lines)).shell("bash -ex lines").exits(0);
    outcome.says("too little disk space for the snapshot").says("exit 4").lacks("Stopping the apps");
}
