//! A throwaway copy of this system, on which root can install under `/`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::{Outcome, Project, run};

/// An overlay over `/` whose changes stay in memory, with the project at `/project` and an empty database for rpm.
const BOOT: &str = r#"
mount -t tmpfs none "$0"; cd "$0"; mkdir upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work none root
mkdir root/project; mount --bind "$1" root/project
mount -t proc none root/proc; mount --rbind /dev root/dev; mount -t tmpfs none root/run; mount -t tmpfs none root/tmp
mkdir -p root/etc/rpm; echo '%_dbpath /var/lib/throwaway-rpm' >root/etc/rpm/macros
ip link set lo up
echo ready
read -r _"#;

pub struct Overlay {
    namespaces: Child,
    folder: TempDir,
}

impl Overlay {
    pub fn new(project: &Project) -> Self {
        let folder = TempDir::new().unwrap();
        let mut unshare = Command::new("unshare");
        unshare.args(["--mount", "--net", "--pid", "--kill-child", "bash", "-ec", BOOT]);
        unshare.arg(folder.path()).arg(project.path("")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let (mut namespaces, mut line) = (unshare.spawn().unwrap(), String::new());
        BufReader::new(namespaces.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n", "run this through its script in scripts/suites");
        Self { namespaces, folder }
    }

    /// A process that is in its network.
    pub fn id(&self) -> u32 {
        self.namespaces.id()
    }

    /// Runs shell lines there, in `/project`.
    pub fn shell(&self, lines: &str) -> Outcome {
        let mut enter = Command::new("nsenter");
        for (option, name) in [("mount", "mnt"), ("net", "net"), ("pid", "pid_for_children")] {
            enter.arg(format!("--{option}=/proc/{}/ns/{name}", self.namespaces.id()));
        }
        enter.arg("chroot").arg(self.folder.path().join("root"));
        run(enter.args(["sh", "-ec", &format!("cd /project; {lines}")]).env("TMPDIR", "/tmp"))
    }
}

impl Drop for Overlay {
    /// The namespaces end with their first process, which ends with its input.
    fn drop(&mut self) {
        self.namespaces.wait().unwrap();
    }
}
