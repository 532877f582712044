//! What the command-line tests share: a project to build, a site to install on, and the outcome of a command.

// Each test binary uses a part of this.
#![allow(dead_code)]

mod example;
pub mod image;
pub mod kill;
pub mod ledger;
pub mod overlay;
mod parts;
pub mod rotation;
pub mod shop;
pub mod trio;

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use knarr::internal::fsx;
use tempfile::{NamedTempFile, TempDir};

pub const KNARR: &str = env!("CARGO_BIN_EXE_knarr");
pub const STUB: &str = env!("CARGO_BIN_EXE_knarr-stub");
/// How long anything may take, on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(120);

/// A finished command. Its assertions can be chained, and show all that it printed when they fail.
#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Both streams.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "wrong exit code after:\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.text().contains(text), "{text:?} is not in:\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn lacks(self, text: &str) -> Self {
        assert!(!self.text().contains(text), "{text:?} is in:\n{}", self.text());
        self
    }
}

/// Runs a command with no terminal.
pub fn run(command: &mut Command) -> Outcome {
    run_within(PATIENCE, command)
}

/// In a hook's script, the installer's process. A reaper stands between the two.
pub const INSTALLER_PID: &str = "$(cut -d ' ' -f 4 /proc/$PPID/stat)";

/// Runs a command with no terminal, and kills it after `limit`.
pub fn run_within(limit: Duration, command: &mut Command) -> Outcome {
    // Files, since a process that the command leaves running would keep a pipe open.
    let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
    command.stdin(Stdio::null()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
    // A program that a test has just written is busy while another thread's child holds it open.
    let spawn =
        || Some(command.spawn()).filter(|it| !matches!(it, Err(e) if e.kind() == ErrorKind::ExecutableFileBusy));
    let mut child = poll(limit, spawn).unwrap().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let status = poll(limit, || child.try_wait().unwrap()).unwrap_or_else(|| {
        eprintln!("{command:?} took over {limit:?}");
        child.kill().unwrap();
        child.wait().unwrap()
    });
    let text = |file: NamedTempFile| String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
    Outcome { code: status.code(), stdout: text(stdout), stderr: text(stderr) }
}

fn poll<T>(limit: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            None if start.elapsed() < limit => std::thread::sleep(Duration::from_millis(10)),
            result => return result,
        }
    }
}

/// Waits for something that must happen.
#[track_caller]
pub fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    assert!(poll(PATIENCE, || happened().then_some(())).is_some(), "gave up waiting until {what}");
}

/// Takes this thread, and all that it starts, off every network.
pub fn go_offline() {
    // SAFETY: a network namespace belongs to one thread, and no descriptor changes its meaning.
    unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWNET) }.expect("these tests need root");
    run(Command::new("ip").args(["link", "set", "lo", "up"])).exits(0);
}

/// A port of 127.0.0.1 that is free, and that no other test of this process has been given.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<Vec<u16>> = Mutex::new(Vec::new());
    let mut given = GIVEN.lock().unwrap();
    let ports = std::iter::repeat_with(|| TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
    let port = ports.take(1000).find(|port| !given.contains(port)).unwrap();
    given.push(port);
    port
}

/// The body of a page on 127.0.0.1, if it comes with status 200.
pub fn get(port: u16, path: &str) -> Option<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
    stream.set_read_timeout(Some(PATIENCE)).ok()?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n").as_bytes()).ok()?;
    let mut response = String::new();
    stream.read_to_string(&mut response).ok()?;
    let (head, body) = response.split_once("\r\n\r\n")?;
    (head.split(' ').nth(1) == Some("200")).then(|| body.to_owned())
}

/// A temporary source folder with a key, `key` and `key.pub`. Its product is called `site`.
pub struct Project {
    folder: TempDir,
}

impl Project {
    pub fn new() -> Self {
        let project = Self { folder: TempDir::new().unwrap() };
        project.knarr(&["keygen", "key"]).exits(0);
        project
    }

    /// A project that installs one app, `web`, which serves `page` at `/` on `port`.
    pub fn web(port: u16, page: &str) -> Self {
        let project = Self::new();
        let app = project.web_app("web", port, page);
        project.manifest("1.0.0", &format!(r#"apps: {{"web": App({app})}}"#)).flow(r#"[InstallApp(spec: "web")]"#);
        project
    }

    /// Writes a bundle into the folder `name` that serves `page`, and gives the fields of its `App`, each with its comma.
    pub fn web_app(&self, name: &str, port: u16, page: &str) -> String {
        assert!(knarr::internal::process::find("busybox").is_some(), "this test needs busybox-static");
        self.write(&format!("{name}/www/index.html"), page);
        self.program(&format!("{name}/serve"), "#!/bin/sh\nexec busybox httpd -f -h www -p \"127.0.0.1:$1\"\n");
        format!(r#"bundle: "{name}", exec: "serve", args: ["{port}"], ports: [{port}], health: Http(port: {port}),"#)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn public_key(&self) -> String {
        self.path("key.pub").display().to_string()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        self.put(name, 0o644, content.as_ref())
    }

    /// Writes an executable file.
    pub fn program(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        self.put(name, 0o755, content.as_ref())
    }

    fn put(&self, name: &str, mode: u32, content: &[u8]) -> &Self {
        let path = self.path(name);
        fsx::make_dir(path.parent().unwrap(), 0o755).unwrap();
        std::fs::write(&path, content).unwrap();
        std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
        self
    }

    /// Writes `knarr.ron` with these `fields`, from its second line, besides the three that are required.
    pub fn manifest(&self, version: &str, fields: &str) -> &Self {
        self.write(
            "knarr.ron",
            format!("Installer(name: \"site\", version: {version:?}, flow: \"flow.ron\",\n{fields}\n)\n"),
        )
    }

    pub fn flow(&self, text: &str) -> &Self {
        self.write("flow.ron", text)
    }

    /// `knarr`, to be run in the project's folder.
    pub fn command(&self, args: &[&str]) -> Command {
        // The slow suites name the release build, whose stub is a third of the size and far faster under emulation.
        let mut command = Command::new(std::env::var("KNARR_UNDER_TEST").as_deref().unwrap_or(KNARR));
        command.args(args).current_dir(&self.folder).env_remove("SOURCE_DATE_EPOCH").env_remove("KNARR_PASSPHRASE");
        command
    }

    pub fn knarr(&self, args: &[&str]) -> Outcome {
        run(&mut self.command(args))
    }

    pub fn check(&self) -> Outcome {
        self.knarr(&["check", "knarr.ron"])
    }

    /// Builds `site.run`.
    #[track_caller]
    pub fn build(&self) -> PathBuf {
        self.build_as("site.run")
    }

    #[track_caller]
    pub fn build_as(&self, name: &str) -> PathBuf {
        self.knarr(&["build", "knarr.ron", "--key", "key", "-o", name]).exits(0);
        self.path(name)
    }
}

/// A temporary `--root`. Dropping it uninstalls what is there.
pub struct Site {
    pub root: PathBuf,
    _folder: TempDir,
}

impl Site {
    pub fn new() -> Self {
        Self::named("root")
    }

    /// A site whose root, which does not exist yet, has this name.
    pub fn named(name: &str) -> Self {
        let folder = TempDir::new().unwrap();
        Self { root: folder.path().canonicalize().unwrap().join(name), _folder: folder }
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    #[track_caller]
    pub fn read(&self, relative: &str) -> String {
        fs_err::read_to_string(self.path(relative)).unwrap()
    }

    /// An installer, or any other program that takes `--root`, aimed at this site.
    pub fn command(&self, program: impl AsRef<Path>, args: &[&str]) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(args).arg("--root").arg(&self.root);
        command
    }

    pub fn run(&self, program: impl AsRef<Path>, args: &[&str]) -> Outcome {
        run(&mut self.command(program, args))
    }

    /// Runs `install --yes`, trusting the key of `signer`.
    pub fn install(&self, installer: &Path, signer: &Project, more: &[&str]) -> Outcome {
        self.run(installer, &[&["install", "--yes", "--trust", &signer.public_key()], more].concat())
    }

    /// Runs the installed `site-ctl`.
    pub fn ctl(&self, args: &[&str]) -> Outcome {
        self.run(self.path("usr/local/sbin/site-ctl"), args)
    }

    /// The ids of the processes whose working folder is in this site.
    pub fn processes(&self) -> Vec<String> {
        let here = |process: &PathBuf| process.join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(&self.root));
        let all = fsx::entries(Path::new("/proc")).unwrap_or_default().into_iter();
        all.filter(here).filter_map(|process| Some(process.file_name()?.to_str()?.to_owned())).collect()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let programs = fsx::entries(&self.path("usr/local/sbin")).unwrap_or_default();
        for control in programs
            .iter()
            .filter(|it| it.to_string_lossy().ends_with("-ctl") && knarr::internal::process::is_executable(it))
        {
            self.run(control, &["uninstall", "--purge", "--yes"]);
        }
        // What a broken install has left running.
        for id in self.processes() {
            run(Command::new("sh").args(["-c", "kill -KILL \"$0\"", &id]));
        }
    }
}

/// The fenced blocks of one language in a page of `docs/`.
pub fn doc_blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs_err::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(page)).unwrap();
    let blocks = text.split("```").skip(1).step_by(2);
    blocks.filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned())).collect()
}

impl Project {
    /// Runs shell lines in the project's folder, with `knarr` on the `PATH` and no `ssh-agent` but one that they start.
    pub fn shell(&self, lines: &str) -> Outcome {
        let path = format!("{}:{}", Path::new(KNARR).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell.args(["-ec", lines]).current_dir(&self.folder).env("PATH", path);
        run(shell.env_remove("SSH_AUTH_SOCK").env_remove("KNARR_PASSPHRASE"))
    }

    /// Runs a command line at a terminal, where someone types `answer` until it ends.
    pub fn at_terminal(&self, line: &str, answer: &str) -> Outcome {
        self.write("typed", line);
        self.shell(&format!("while sleep 0.2; do echo '{answer}'; done | script -qec 'sh typed' /dev/null"))
    }
}
