//! The commands and their options.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use clap::{Args, Subcommand};
use knarr::internal::appliance::Format;
use knarr::internal::lifecycle::{Consent, Options};
use knarr::internal::log::{self, Query};
use knarr::internal::machine::Accel;
use knarr::internal::site::Given;
use knarr::internal::trust::KeySource;
use knarr::service::Backend;

/// How a command comes by its installer.
pub trait Which: Args {
    fn file(&self) -> Option<&Path>;
}

#[derive(Args)]
pub struct Itself {}

#[derive(Args)]
pub struct NamedFile {
    /// The installer
    #[arg(id = "installer", value_name = "FILE", required = true)]
    file: Option<PathBuf>,
}

impl Which for Itself {
    fn file(&self) -> Option<&Path> {
        None
    }
}

impl Which for NamedFile {
    fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }
}

/// Lets `install` and `plan` go without a file, as a control program's can.
pub(crate) fn with_optional_file(parser: clap::Command) -> clap::Command {
    let help = "The installer [default: the site's copy of the installed one, to repair it]";
    ["install", "plan"].into_iter().fold(parser, |parser, name| {
        // Unlike `mut_arg`, this keeps the arguments' order.
        let optional = |it: clap::Arg| if it.get_id() == "installer" { it.required(false).help(help) } else { it };
        parser.mut_subcommand(name, |command| command.mut_args(optional))
    })
}

/// An installer's help is about itself alone.
pub(crate) fn hiding_other_files(parser: clap::Command) -> clap::Command {
    let hide = |option: clap::Arg| option.hide(true);
    let parser = parser.mut_subcommand("install", |command| command.mut_arg("more", hide));
    parser.mut_subcommand("verify", |command| {
        command.about("Prove every byte, and who signed it").mut_arg("identity", hide)
    })
}

// Every command takes all of these, so that a script can pass one set throughout.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Shared options")]
pub struct Shared {
    /// A key that may sign: a .pub file, an allowed_signers file or a SHA256: fingerprint (repeatable)
    #[arg(long, value_name = "KEY")]
    pub trust: Vec<String>,
    /// How many distinct trusted keys must have signed
    #[arg(long, value_name = "N")]
    pub threshold: Option<usize>,
    /// Keep everything under this folder [default: / for root, else the XDG folders]
    #[arg(long, value_name = "DIR")]
    pub root: Option<PathBuf>,
    /// The installer that a patch applies to [default: the site's own copy]
    #[arg(long, value_name = "OLD")]
    pub base: Option<PathBuf>,
    #[command(flatten)]
    pub set: SetOptions,
    /// Ask nothing. This never accepts an unknown signer
    #[arg(long, short)]
    pub yes: bool,
    /// Print one JSON event a line
    #[arg(long)]
    pub json: bool,
    /// How virtual machines run: auto, kvm or tcg [default: as before, else auto]
    #[arg(long, value_name = "HOW")]
    pub accel: Option<Accel>,
    /// The host's service manager, such as systemd or detached [default: as before, else the one that runs]
    #[arg(long, value_name = "M")]
    pub service_manager: Option<Backend>,
}

impl Shared {
    pub(crate) fn options(&self) -> Options {
        Options {
            trust: self.trust.iter().map(KeySource::new).collect(),
            threshold: self.threshold,
            accel: self.accel,
            manager: self.service_manager,
            given: self.set.given(),
        }
    }
}

#[derive(Args, Clone, Default)]
pub struct SetOptions {
    /// Answer a value, or set MACHINE.KEY or APP.KEY (repeatable)
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// Answer a value with a file's content (repeatable)
    #[arg(long, value_name = "NAME=PATH")]
    set_file: Vec<String>,
    /// Read NAME=VALUE lines from a file
    #[arg(long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// Put this machine's apps on this host, and boot nothing for it (repeatable)
    #[arg(long, value_name = "MACHINE")]
    here: Vec<String>,
}

impl SetOptions {
    pub fn given(&self) -> Given {
        let here = self.here.iter().map(|machine| format!("{machine}.here=true"));
        Given {
            set: self.set.iter().cloned().chain(here).collect(),
            set_file: self.set_file.clone(),
            values: self.values.clone(),
        }
    }
}

#[derive(Args)]
pub struct On<F: Args> {
    #[command(flatten)]
    pub installer: F,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Args)]
pub struct InstallOptions<F: Args> {
    /// Accept an older version than the site has, or the same version with other content
    #[arg(long)]
    pub allow_downgrade: bool,
    /// Take over this app's data, Compose project or Helm release, though Knarr has no record of it (repeatable)
    #[arg(long, value_name = "APP")]
    pub adopt: Vec<String>,
    #[command(flatten)]
    pub on: On<F>,
}

impl<F: Args> InstallOptions<F> {
    pub(crate) fn consent(&self) -> Consent {
        Consent { allow_downgrade: self.allow_downgrade, adopt: self.adopt.clone() }
    }
}

#[derive(Subcommand)]
pub enum FileCommand<F: Args> {
    /// Show the plan, ask, and install. Run again, it resumes, upgrades, repairs or does nothing
    Install {
        #[command(flatten)]
        options: InstallOptions<F>,
        /// More installers of the product. All are installed, from the oldest to the newest
        #[arg(value_name = "NEXT", conflicts_with_all = ["trial", "base"])]
        more: Vec<PathBuf>,
        /// Run the migrations and health checks on a copy of the data, and change nothing
        #[arg(long)]
        trial: bool,
    },
    /// Run preflight and show what `install` would change. Changes nothing
    Plan(InstallOptions<F>),
    /// Prove every byte of an installer and who signed it, or every byte of a backup
    Verify {
        /// The private key of an encrypted backup (repeatable)
        #[arg(long, value_name = "KEY")]
        identity: Vec<PathBuf>,
        /// Also prove, by this signed report, that this very installer has passed `knarr rehearse`
        #[arg(long, value_name = "REPORT", conflicts_with = "identity")]
        rehearsal: Option<PathBuf>,
        #[command(flatten)]
        on: On<F>,
    },
    /// List what is inside, and who signed it
    Inspect {
        /// Print the CycloneDX bill of materials
        #[arg(long)]
        sbom: bool,
        #[command(flatten)]
        on: On<F>,
    },
    /// Unpack everything, or the named paths, into a folder, and verify it on the way
    Extract {
        #[command(flatten)]
        installer: F,
        /// The folder to unpack into
        #[arg(long, value_name = "DIR")]
        to: PathBuf,
        /// What to unpack, such as flow.ron, apps/NAME/, machines/NAME/ or modules/KIND [default: all]
        #[arg(value_name = "PATH")]
        paths: Vec<String>,
        #[command(flatten)]
        shared: Shared,
    },
    /// Make an appliance of the product's virtual machine, for the site's own hypervisor
    Export {
        /// ova, qcow2 or vhdx
        #[arg(long)]
        format: Format,
        /// A new file for an OVA, or else a new folder for the disks
        #[arg(long, short, value_name = "PATH")]
        output: PathBuf,
        #[command(flatten)]
        on: On<F>,
    },
}

#[derive(Subcommand)]
pub enum ProductCommand<F: Args> {
    /// Show what is installed, and exit with 1 unless all is healthy
    Status(On<F>),
    /// Return to the release before the last upgrade
    Rollback {
        /// Put the data back as it was before that upgrade
        #[arg(long, conflicts_with = "keep_data")]
        restore_data: bool,
        /// Keep the data as it is, even if that upgrade migrated it
        #[arg(long)]
        keep_data: bool,
        #[command(flatten)]
        on: On<F>,
    },
    /// Remove the product, and keep its data
    Uninstall {
        /// Delete its data, logs, identity, accounts and answers too
        #[arg(long)]
        purge: bool,
        #[command(flatten)]
        on: On<F>,
    },
}

#[derive(Args)]
pub struct Selected {
    /// An app, a machine, or APP/SERVICE of a Compose project [default: all]
    pub name: Option<String>,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Args)]
pub struct LogOptions {
    /// Go on showing new lines
    #[arg(long, short)]
    pub follow: bool,
    /// How many lines of each log [default: 50, or all with --since]
    #[arg(long, short = 'n', value_name = "N")]
    lines: Option<usize>,
    /// Leave out older lines: 10m, 2h, 3d, 14:30, yesterday, 2026-03-01 or "2026-03-01 14:30"
    #[arg(long, value_name = "WHEN", value_parser = log::since, allow_hyphen_values = true)]
    since: Option<SystemTime>,
    /// Put each line's time before it, in UTC
    #[arg(long, short)]
    pub timestamps: bool,
    #[command(flatten)]
    pub selected: Selected,
}

impl LogOptions {
    pub(crate) fn query(&self) -> Query {
        Query { lines: self.lines.or(self.since.is_none().then_some(50)), since: self.since, files: true }
    }
}

#[derive(Subcommand)]
pub enum OperateCommand {
    /// Show the apps' output and log files and the machines' consoles, merged by time
    Logs(LogOptions),
    /// Start, and wait until healthy
    Start(Selected),
    /// Stop, until `start` or the host's next boot
    Stop(Selected),
    /// Stop, start, and wait until healthy
    Restart(Selected),
    /// Change values or machine settings. It is checked, and undone on failure, like an upgrade
    Configure {
        /// Make a new generated secret, or have Knarr's authority issue a new certificate and key (repeatable)
        #[arg(long, value_name = "NAME")]
        regenerate: Vec<String>,
        #[command(flatten)]
        shared: Shared,
    },
    /// Print the authority of a certificate, or a signing request
    #[command(subcommand)]
    Certificate(CertificateAction),
    /// Show the values and machine settings
    Values {
        /// Show secrets too
        #[arg(long)]
        reveal: bool,
        /// Print a values file to fill in. An installer does this before it is installed
        #[arg(long, conflicts_with = "reveal")]
        template: bool,
        #[command(flatten)]
        shared: Shared,
    },
    /// Open a root shell in a machine, or run a command there
    Shell {
        /// The machine, if there are several
        #[arg(long, value_name = "NAME")]
        machine: Option<String>,
        /// The command [default: a login shell]
        #[arg(trailing_var_arg = true)]
        command: Vec<String>,
        #[command(flatten)]
        shared: Shared,
    },
    /// Run Compose on an installed project, for a one-off command
    Compose {
        /// The app
        app: String,
        /// What Compose is given
        #[arg(last = true, required = true)]
        args: Vec<String>,
        #[command(flatten)]
        shared: Shared,
    },
    /// Write one file with the apps' data, the answers, the secrets and the site's keys
    Backup {
        /// A new file, or - for standard output
        #[arg(long, short, value_name = "FILE")]
        output: PathBuf,
        /// Encrypt it for this public key of age or SSH, or for those in this file (repeatable)
        #[arg(long, value_name = "RECIPIENT")]
        to: Vec<String>,
        #[command(flatten)]
        shared: Shared,
    },
    /// Bring the site to a backup. An installer does this on an empty host too
    Restore {
        /// The backup, - for standard input, or a folder with a plain copy of the site's var/lib
        #[arg(value_name = "FILE")]
        backup: PathBuf,
        /// The private key of an encrypted backup (repeatable)
        #[arg(long, value_name = "KEY")]
        identity: Vec<PathBuf>,
        #[command(flatten)]
        options: InstallOptions<Itself>,
    },
    /// Show the site's audit log
    History(Shared),
    /// Print one report for the vendor, with the secrets taken out
    Support(Shared),
}

#[derive(Subcommand)]
pub enum CertificateAction {
    /// Print the root certificate that clients must trust
    Ca(CertificateName),
    /// Print a signing request for the site's own authority. `configure --set-file NAME=PATH` installs its answer
    Request(CertificateName),
}

#[derive(Args)]
pub struct CertificateName {
    /// The certificate's value, if there are several
    pub name: Option<String>,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Subcommand)]
pub enum TrustCommand {
    /// List or change the keys that the site trusts
    #[command(subcommand)]
    Trust(TrustAction),
}

#[derive(Subcommand)]
pub enum TrustAction {
    /// List the trusted keys, the threshold and the revoked keys
    List(Shared),
    /// Trust a key
    Add(Key),
    /// Stop trusting a key, even where --trust names it
    Revoke(Key),
    /// Set how many distinct trusted keys must sign an installer
    Threshold {
        /// From 1 to the number of trusted keys
        count: usize,
        #[command(flatten)]
        shared: Shared,
    },
}

#[derive(Args)]
pub struct Key {
    /// A .pub file, an allowed_signers file or a SHA256: fingerprint
    pub key: String,
    #[command(flatten)]
    pub shared: Shared,
}
