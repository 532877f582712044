//! A [`Product`] on a site: running commands there, interrupting them, and looking at what they left.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

use crate::build::Build;
use crate::product::Product;
use crate::support::{Outcome, Site, get, run_within};

/// Where a change is held up.
#[derive(Clone, Copy)]
pub enum Hold<'a> {
    /// Halfway through the `migrate` hook of this version. A change that is killed there must be undone.
    Migrate(&'a str),
    /// In the wait for this version to be healthy, after its hook. A change that is killed there must be resumed.
    Health(&'a str),
}

pub struct Deployment<'a> {
    pub product: &'a Product,
    pub site: &'a Site,
    /// The file of version 1.0.0.
    pub installer: String,
    /// The version that was installed where none was. Its module's stamp stays until an uninstall.
    pub first_version: &'static str,
    /// The secret and the identity that the first install made.
    generated: String,
}

impl<'a> Deployment<'a> {
    /// Installs version 1.0.0 as `build` makes it, and adds a row to its data.
    #[track_caller]
    pub fn install(product: &'a Product, site: &'a Site, build: Build) -> Self {
        let installer = product.release(build, "1.0.0");
        let mut this = Self { product, site, installer, first_version: "1.0.0", generated: String::new() };
        this.run(&this.installer, &["install", "--yes", "--trust", &product.project.public_key()]).exits(0);
        this.generated = this.read_generated();
        this.add_row("second");
        this.assert_control_is(build);
        this
    }

    fn patience(&self) -> Duration {
        Duration::from_secs(if self.product.in_vm { 1800 } else { 300 })
    }

    /// Runs an installer, or `knarr`, on this site.
    pub fn run(&self, program: impl AsRef<Path>, args: &[&str]) -> Outcome {
        run_within(self.patience(), &mut self.site.command(program, args))
    }

    /// The path of `NAME-ctl`.
    pub fn control(&self) -> PathBuf {
        self.site.path(&format!("usr/local/sbin/{}-ctl", self.product.name))
    }

    /// Runs the installed `NAME-ctl`, which finds its site by itself.
    pub fn ctl(&self, args: &[&str]) -> Outcome {
        run_within(self.patience(), Command::new(self.control()).args(args))
    }

    #[track_caller]
    pub fn assert_control_is(&self, build: Build) {
        let same = fs_err::read(self.control()).unwrap() == fs_err::read(build.stub()).unwrap();
        assert!(same, "the control program is not that of {build:?}");
    }

    /// Puts a build's control program in place, as an operator who has kept a copy of it would.
    pub fn replace_control(&self, build: Build) {
        fs_err::remove_file(self.control()).unwrap();
        fs_err::copy(build.stub(), self.control()).unwrap();
    }

    /// Runs shell lines in the root that has the apps, and gives their output. `$app` is the app with the data.
    #[track_caller]
    fn shell(&self, lines: &str) -> String {
        let lines = format!("product={}; app=$product-web; {lines}", self.product.name);
        let outcome = if self.product.in_vm {
            self.ctl(&["shell", "--", "sh", "-ec", &format!("cd /; {lines}")])
        } else {
            run_within(self.patience(), Command::new("sh").args(["-ec", &lines]).current_dir(&self.site.root))
        };
        outcome.exits(0).stdout
    }

    fn read_generated(&self) -> String {
        self.shell("cat etc/$app/web.conf var/lib/knarr/identity/$app/key.pem var/lib/knarr/identity/$app/cert.pem")
    }

    pub fn add_row(&self, row: &str) {
        self.shell(&format!("echo {row} >>var/lib/$app/rows"));
    }

    pub fn rows(&self) -> Vec<String> {
        self.shell("cat var/lib/$app/rows").lines().map(str::to_owned).collect()
    }

    /// A line for each start of the `migrate` hook, even if it was undone.
    pub fn hook_calls(&self) -> String {
        self.shell("cat var/log/$app/calls")
    }

    /// Asserts that all of `version` is in place and healthy, with just these rows, and with the first install's secrets.
    #[track_caller]
    pub fn assert_runs(&self, version: &str, rows: &[&str]) {
        let name = self.product.name;
        self.ctl(&["status"]).exits(0).says(&format!("{name} {version} is healthy")).lacks("interrupted");
        assert_eq!(get(self.product.port, "/").as_deref(), Some(version));
        assert_eq!(self.rows(), rows);
        let stamps = BTreeSet::from([self.first_version, version].map(|version| format!("{name}-stamp-{version}\n")));
        assert_eq!(self.shell("ls -d $product-stamp-*"), String::from_iter(stamps));
        assert_eq!(self.read_generated(), self.generated);
    }

    /// Asserts that nothing of the product runs, and that its software and its control program are gone.
    #[track_caller]
    pub fn assert_uninstalled(&self) {
        assert_eq!((get(self.product.port, "/"), self.site.processes()), (None, vec![]));
        let name = self.product.name;
        let mut left = self.site.listing();
        left.retain(|row| ["opt/", "usr/", name].iter().any(|start| row.starts_with(start)));
        assert!(left.is_empty(), "{left:?}");
    }

    /// Starts a command that changes the site, and returns once it is held up.
    #[track_caller]
    pub fn hold(&self, hold: Hold, program: impl AsRef<Path>, args: &[&str]) -> Held {
        let marker = match hold {
            Hold::Migrate(version) => format!("hold-migrate-{version}"),
            Hold::Health(version) => format!("hold-health-{version}"),
        };
        self.shell(&format!("cd var/log/$app; rm -f held; touch {marker}"));
        let log = NamedTempFile::new().unwrap();
        let mut command = self.site.command(program, args);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log.reopen().unwrap());
        let (mut held, started) = (Held(command.spawn().unwrap()), Instant::now());
        while self.shell("cat var/log/$app/held 2>/dev/null || true").is_empty() {
            let goes_on = held.0.try_wait().unwrap().is_none() && started.elapsed() < self.patience();
            assert!(goes_on, "it never came to {marker}:\n{}", fs_err::read_to_string(log.path()).unwrap());
            std::thread::sleep(Duration::from_millis(if self.product.in_vm { 2000 } else { 100 }));
        }
        held
    }

    /// Kills a command where it is held up. On a host a `migrate` hook lives on, and the next run has to end it.
    #[track_caller]
    pub fn interrupt(&self, hold: Hold, program: impl AsRef<Path>, args: &[&str]) {
        drop(self.hold(hold, program, args));
        self.shell("rm -f var/log/$app/hold-*");
        // Release 1's agent answers no later run until its hook has ended, so there the hook is cut short too.
        if self.product.in_vm && matches!(hold, Hold::Migrate(_)) {
            self.shell("kill -KILL $(cat var/log/$app/held)");
        }
    }

    /// Whether the hook that was held up still runs. One that has ended has no working folder.
    pub fn held_hook_runs(&self) -> bool {
        !self.shell("readlink /proc/$(cat var/log/$app/held)/cwd || true").is_empty()
    }
}

/// A command that is held up. Dropping this kills it.
pub struct Held(Child);

impl Held {
    pub fn id(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}
