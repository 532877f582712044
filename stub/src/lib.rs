//! The site commands: the front of every installer, `NAME-ctl`, and `knarr COMMAND FILE`.
//!
//! This library exists for Knarr's own executables, and promises no interface.

#![warn(clippy::disallowed_methods)]

mod args;
mod backup;
mod bus_error;
mod change;
mod command_line;
mod dispatch;
mod display;
mod examine;
pub mod exit;
mod export;
mod first_boot;
mod hand_over;
mod help;
mod input;
mod inspect;
mod internal;
mod invocation;
mod manual;
mod operate;
mod outcome;
pub mod output;
mod packages;
pub mod path;
mod probe;
mod program;
pub mod prompt;
pub mod reminder;
mod sequence;
pub mod signal;
mod signers;
mod transit;
mod trial;
mod trust;
mod values_template;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use args::{FileCommand, Itself, NamedFile, OperateCommand, ProductCommand, TrustCommand};
pub use args::{SetOptions, Shared};
pub use change::run_unpacked;
pub use help::with_examples;
use internal::Internal;
use manual::ManualCommand;
use program::Program;
use transit::{ReceiveCommand, SendCommand};

/// The commands that take the installer as an argument, for `knarr` to offer.
#[derive(Subcommand)]
pub enum SiteCommand {
    #[command(flatten)]
    Send(SendCommand),
    #[command(flatten)]
    Receive(ReceiveCommand),
    #[command(flatten)]
    File(FileCommand<NamedFile>),
    #[command(flatten)]
    Product(ProductCommand<NamedFile>),
    #[command(flatten)]
    Trust(TrustCommand),
}

impl SiteCommand {
    /// Runs the command and reports its failure. `stub` is the agent for looking into machines.
    pub fn run(self, stub: PathBuf) -> ExitCode {
        let program = Program::Bundler { stub };
        match self {
            Self::Send(command) => command.run(&program),
            Self::Receive(command) => command.run(&program),
            Self::File(command) => command.run(&program),
            Self::Product(command) => command.run(&program),
            Self::Trust(command) => command.run(&program),
        }
    }
}

/// A signed installer made with Knarr. With no command, it installs.
#[derive(Parser)]
#[command(name = "knarr-stub", version, disable_help_subcommand = true)]
enum Installer {
    #[command(flatten)]
    File(FileCommand<Itself>),
    #[command(flatten)]
    Installed(Installed),
    #[command(flatten)]
    Manual(ManualCommand),
}

/// Operates an installed product, and checks and installs its next installer.
#[derive(Parser)]
#[command(name = "knarr-stub", version, disable_help_subcommand = true)]
enum Control {
    #[command(flatten)]
    Installed(Installed),
    #[command(flatten)]
    File(FileCommand<NamedFile>),
    #[command(flatten)]
    Manual(ManualCommand),
}

#[derive(Subcommand)]
enum Installed {
    #[command(flatten)]
    Product(ProductCommand<Itself>),
    #[command(flatten)]
    Operate(OperateCommand),
    #[command(flatten)]
    Receive(ReceiveCommand),
    #[command(flatten)]
    Trust(TrustCommand),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    bus_error::report_from_now_on();
    let arguments: Vec<OsString> = std::env::args_os().collect();
    if arguments.get(1).and_then(|first| first.to_str()).is_some_and(Internal::has_subcommand) {
        return Internal::parse().run().map_or_else(
            |error| {
                output::error(error);
                ExitCode::FAILURE
            },
            |()| ExitCode::SUCCESS,
        );
    }
    let program = Program::detect();
    let name = arguments.first().map(|name| Path::new(name).display().to_string()).unwrap_or_default();
    let installed = |command| match command {
        Installed::Product(command) => command.run(&program),
        Installed::Operate(command) => command.run(&program),
        Installed::Receive(command) => command.run(&program),
        Installed::Trust(command) => command.run(&program),
    };
    if let Program::Installer { file } = &program {
        hand_over::leave_the_disc(file);
        let mut parser = with_examples(args::hiding_other_files(Installer::command()), &name);
        if arguments.iter().any(|word| ["-h", "--help", "help", "man"].map(OsString::from).contains(word)) {
            parser = help::about_product(parser, file);
        }
        match parse(parser.clone(), arguments, "install") {
            Installer::Manual(command) => command.run(parser, &name),
            Installer::File(command) => command.run(&program),
            Installer::Installed(command) => installed(command),
        }
    } else {
        let parser = with_examples(args::with_optional_file(Control::command()), &name);
        match parse(parser.clone(), arguments, "status") {
            Control::Manual(command) => command.run(parser, &name),
            Control::File(command) => command.run(&program),
            Control::Installed(command) => installed(command),
        }
    }
}

/// Options may come before the command, and the command may be left out.
fn parse<T: FromArgMatches>(mut parser: clap::Command, mut arguments: Vec<OsString>, default: &str) -> T {
    let options = command_line::split(&parser, arguments.iter().skip(1).cloned()).into_iter();
    let at = 1 + options.take_while(|it| it.option.is_some()).map(|it| it.words.len()).sum::<usize>();
    if at < arguments.len() {
        arguments[1..=at].rotate_right(1);
    } else if !arguments.iter().any(|word| ["-h", "--help", "-V", "--version"].map(OsString::from).contains(word)) {
        arguments.insert(1.min(arguments.len()), default.into());
    }
    let matches = parser.try_get_matches_from_mut(arguments).unwrap_or_else(|error| error.exit());
    T::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}
