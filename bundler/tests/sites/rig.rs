//! A site beside other people's files, and the releases that are installed on it.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{Outcome, Project, Site, run};

/// The hooks leave a note beside the root if they meet data that is not theirs to meet.
const HOOK: &str = r#"#!/bin/sh
cd "$KNARR_DATA_DIR" || exit 1
held=$(ls -A | grep -vx lost+found)
case $1 in
    init) [ -z "$held" ] || echo 'init ran on data' >>"$KNARR_CONFIG_DIR/../../../faults" ;;
    migrate) [ -n "$held" ] || echo 'migrate ran on nothing' >>"$KNARR_CONFIG_DIR/../../../faults" ;;
esac
echo "$1 $KNARR_VERSION" >>rows
for owned in wal vol; do [ ! -d $owned ] || echo "$1 $KNARR_VERSION" >>$owned/log; done
"#;
/// What a failing release does to the data before it exits.
const SPOIL: &str = r#"#!/bin/sh
cd "$KNARR_DATA_DIR" || exit 1
rm -rf deep special theirs linked rows wal/log vol/log
mkdir -p junk/more nest; mkfifo junk/pipe; echo spoilt | tee rows nest/junk >/dev/null; chmod 711 . nest
for owned in wal vol; do [ ! -d $owned ] || echo spoilt >$owned/junk; done
[ ! -e "$KNARR_CONFIG_DIR/../../../mischief" ] || . "$KNARR_CONFIG_DIR/../../../mischief"
exit 1
"#;

pub const GOOD: [&str; 2] = ["1.0.0", "2.0.0"];
pub const BAD: &str = "3.0.0";

/// Every release owns `wal` and `vol`.
static PROJECT: LazyLock<Project> = LazyLock::new(|| {
    let project = Project::new();
    project.flow(r#"[InstallApp(spec: "web")]"#).program("web/serve", "#!/bin/sh\nexec sleep 900\n");
    for (version, hook) in [(GOOD[0], HOOK), (GOOD[1], HOOK), (BAD, SPOIL)] {
        let app = r#"App(bundle: "web", exec: "serve", owns: ["wal", "vol"], health: Exec(argv: ["/bin/true"]),
            hooks: (init: ["hook", "init"], migrate: ["hook", "migrate"]))"#;
        project.program("web/hook", hook).manifest(version, &format!(r#"apps: {{"web": {app}}}"#)).build_as(version);
    }
    project
});

/// `root` is the site, and `outside` is someone else's. `disk` is for the app's data to lie on.
pub struct Rig {
    pub site: Site,
}

impl Rig {
    pub fn new() -> Self {
        let rig = Self { site: Site::new() };
        rig.sh("mkdir -p outside disk root/var/lib/other; echo theirs | tee outside/file root/var/lib/other/file");
        rig
    }

    pub fn installed() -> Self {
        let rig = Self::new();
        rig.install(GOOD[0], &[]).exits(0);
        rig
    }

    pub fn home(&self) -> PathBuf {
        self.site.root.parent().unwrap().to_owned()
    }

    /// Runs shell lines beside the root, with the data folder in `$D`, and gives what they print.
    #[track_caller]
    pub fn sh(&self, lines: &str) -> String {
        let mut shell = Command::new("bash");
        shell.args(["-ec", lines]).current_dir(self.home()).env("D", self.site.path("var/lib/web"));
        run(shell.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")).exits(0).stdout
    }

    pub fn command(&self, version: &str, words: &[&str]) -> Command {
        let trust = ["--trust", &PROJECT.public_key(), "--service-manager", "detached"];
        self.site.command(PROJECT.path(version), &[words, &trust].concat())
    }

    #[track_caller]
    pub fn run(&self, version: &str, words: &[&str]) -> Outcome {
        let outcome = run(&mut self.command(version, &[words, &["--yes"]].concat()));
        assert_eq!(self.sh("cat faults 2>/dev/null || true"), "", "after {words:?}:\n{}", outcome.text());
        outcome
    }

    #[track_caller]
    pub fn install(&self, version: &str, more: &[&str]) -> Outcome {
        self.run(version, &[&["install", "--allow-downgrade"], more].concat())
    }

    pub fn purge(&self) -> Outcome {
        self.run(GOOD[0], &["uninstall", "--purge"])
    }

    /// All about the files in these folders, as `find` sees it. The mounts named `mnt-*` are left out.
    pub fn picture(&self, folders: &str) -> String {
        self.sh(&format!(
            r#"for folder in {folders}; do [ -d "$folder" ] || continue; echo "$folder"
            (cd "$folder"; find . -name 'mnt-*' -prune -o -type d -printf '%d %f/ %m %U:%G\n' -o \
                -printf '%d %f %y %m %U:%G %n %s %b %T@ %l\n' -type f -size -2000 -execdir cksum {{}} +) | sort
            done"#
        ))
    }

    /// The app's data, with what it owns.
    pub fn data(&self) -> String {
        self.picture(r#""$D" "$D/wal""#)
    }

    /// Other people's files, and where things are mounted.
    pub fn foreign(&self) -> String {
        self.picture("outside root/var/lib/other") + &self.mounts().join("\n")
    }

    fn mounts(&self) -> Vec<String> {
        let table = fs_err::read_to_string("/proc/self/mountinfo").unwrap();
        let points = table.lines().filter_map(|line| line.split(' ').nth(4));
        points.filter(|point| std::path::Path::new(point).starts_with(self.home())).map(str::to_owned).collect()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        for mount in self.mounts().iter().rev() {
            run(Command::new("umount").args(["--lazy", mount]));
        }
        run(Command::new("rm").arg("-rf").arg(self.site.path("var/lib/web")).arg(self.home().join("disk")));
    }
}
