//! The machine that the tests run on, and the probe that they run there.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use knarr::internal::fsx;
use knarr::service::Backend;

use crate::support::{Outcome, run, wait_until};

/// Words that some manager's syntax gives a meaning to.
pub const AWKWARD: [&str; 12] =
    ["$$", "${X}", "$(id) `id`", "%h %%", "'a' \"b\"", "two\nlines\n", "end\\", "", ";", " å\t#* ", "\\n", "--help"];
pub const CANARY: &str = "c4nary";

/// The manager under test.
pub fn manager() -> Backend {
    let name = std::env::var("KNARR_MANAGER").ok().filter(|_| Path::new("/run/inside").exists());
    name.expect("these tests change the machine: run them with scripts/suites/managers").parse().unwrap()
}

pub fn supervises() -> bool {
    !matches!(manager(), Backend::SysV | Backend::Detached)
}

pub fn secret() -> String {
    format!("{CANARY} {}", AWKWARD.concat())
}

pub fn variables() -> BTreeMap<String, String> {
    let odd = AWKWARD.iter().enumerate().map(|(index, word)| (format!("ODD{index}"), (*word).to_owned()));
    odd.chain([("UID".to_owned(), "a shell's own".to_owned())]).collect()
}

pub fn call(words: &[&str]) -> Outcome {
    run(Command::new(words[0]).args(&words[1..]))
}

/// Makes `folder` a bundle of the probe that serves `page`.
pub fn write_probe(folder: &Path, page: &str) {
    fsx::write(&folder.join("busybox"), 0o755, std::fs::read("/usr/bin/busybox").unwrap()).unwrap();
    fsx::write(&folder.join("probe.sh"), 0o644, include_str!("probe.sh")).unwrap();
    fsx::write(&folder.join("www/index.html"), 0o644, page).unwrap();
}

/// A live process.
#[derive(Debug, PartialEq, PartialOrd, Eq, Ord)]
pub struct Process(pub u32);

impl Process {
    pub fn all() -> Vec<Self> {
        let folders = fsx::entries(Path::new("/proc")).unwrap();
        let all = folders.iter().filter_map(|folder| folder.file_name()?.to_str()?.parse().ok()).map(Self);
        all.filter(|process| !process.list("cmdline").is_empty()).collect()
    }

    /// The probe's main process for this port, if it runs. Its forks, which look the same, are younger.
    pub fn probe(port: u16) -> Option<Self> {
        let words = ["sh".to_owned(), "probe.sh".to_owned(), port.to_string()];
        let is_probe = |process: &Self| match &process.list("cmdline")[..] {
            [program, rest @ ..] => program.ends_with("busybox") && rest.starts_with(&words),
            [] => false,
        };
        Self::all().into_iter().filter(is_probe).min()
    }

    #[track_caller]
    pub fn await_probe(port: u16) -> Self {
        let mut found = None;
        wait_until("the probe answers", || {
            found = Self::probe(port).filter(|_| crate::support::get(port, "/").is_some());
            found.is_some()
        });
        found.unwrap()
    }

    /// The entries of `cmdline` or `environ`.
    pub fn list(&self, file: &str) -> Vec<String> {
        let bytes = std::fs::read(format!("/proc/{}/{file}", self.0)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect()
    }

    /// The first word of a line of `status`, such as `Uid`.
    pub fn status(&self, field: &str) -> String {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0)).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap();
        line.split_whitespace().next().unwrap_or_default().to_owned()
    }

    pub fn signal(&self, signal: &str) {
        call(&["kill", "-s", signal, &self.0.to_string()]).exits(0);
    }

    #[track_caller]
    pub fn assert_exact_words(&self) {
        assert_eq!(self.list("cmdline")[4..], AWKWARD);
        let environment = self.list("environ");
        for (name, value) in variables().into_iter().chain([("SECRET".to_owned(), secret())]) {
            assert!(environment.contains(&format!("{name}={value}")), "{name} is not {value:?} in {environment:?}");
        }
    }
}

#[track_caller]
pub fn assert_no_probe_runs() {
    let is_ours = |words: &Vec<String>| words[0].ends_with("busybox") || words[0] == "httpd";
    let left: Vec<_> =
        Process::all().iter().map(|it| it.list("cmdline")).filter(|it| !it.is_empty() && is_ours(it)).collect();
    assert!(left.is_empty(), "still running: {left:?}");
}

/// Every file and link in the folders that a manager or an install might write to.
pub fn files() -> impl Iterator<Item = PathBuf> {
    let tops = ["/etc", "/home", "/opt", "/run", "/tmp", "/usr/local", "/var"];
    let all = tops.into_iter().flat_map(walkdir::WalkDir::new).flatten().map(|entry| entry.path().to_owned());
    all.filter(|path| !path.starts_with(Path::new(crate::support::KNARR).ancestors().nth(2).unwrap()))
}

#[track_caller]
pub fn assert_secret_is_kept() {
    let holds = |bytes: &[u8]| memchr::memmem::find(bytes, CANARY.as_bytes()).is_some();
    let open =
        |path: &Path| path.symlink_metadata().is_ok_and(|it| it.mode() & if it.is_dir() { 0o1 } else { 0o4 } != 0);
    let holders: Vec<_> =
        files().filter(|path| path.is_file() && std::fs::read(path).is_ok_and(|it| holds(&it))).collect();
    let plain = holders.iter().filter(|path| !path.is_symlink() && !path.starts_with("/usr/local"));
    assert!(plain.clone().count() > 0, "the search missed the secret's own file");
    assert_eq!(plain.filter(|path| path.ancestors().all(open)).collect::<Vec<_>>(), Vec::<&PathBuf>::new());
    assert!(!Process::all().iter().any(|process| holds(process.list("cmdline").concat().as_bytes())));
    if Path::new("/run/systemd/system").exists() {
        call(&["systemctl", "show", "*"]).exits(0).lacks(CANARY);
    }
}
