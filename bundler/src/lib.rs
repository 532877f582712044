//! The `knarr` command. This library exists for that executable alone, and promises no interface.

#![warn(clippy::disallowed_methods)]

mod build;
mod check;
mod compose;
mod disk;
mod image;
pub mod import;
mod init;
mod keygen;
mod manifest;
mod manuals;
mod probe;
mod project;
mod pull;
mod pull_command;
mod rehearse;
mod render;
mod run;
mod sbom;
mod shared;
mod sign;
mod signer;
mod stub;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use knarr_stub::{exit, output};

/// Turns a deployment into one signed, runnable file for a site with no network.
#[derive(Parser)]
#[command(name = "knarr", version, after_help = EXAMPLE)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLE: &str = "\
Example:
  knarr init . --compose compose.yaml
  knarr keygen release.key
  knarr build knarr.ron --key release.key -o site.run
  ./site.run install --trust release.key.pub";

#[derive(Subcommand)]
enum Command {
    /// Write a commented manifest and flow: one to start from, or one for a Compose project
    Init(init::Init),
    /// Write a new signing key, KEY, and its public half, KEY.pub
    #[command(after_help = "Example:\n  knarr keygen release.key\n\nKNARR_PASSPHRASE, if it is set, protects the key.")]
    Keygen {
        /// Where to write the private key
        key: PathBuf,
    },
    /// Report every mistake that can be seen before the trip
    Check(check::Check),
    /// Fetch the images into a cache, and pin their digests in knarr.lock
    Pull(pull_command::Pull),
    /// Check, pack and sign an installer
    Build(build::Build),
    /// Add a signature to an installer
    Sign(sign::Args),
    /// Take an installer through its whole life in a throwaway site with no network
    Rehearse(rehearse::Rehearse),
    /// Print an app's service definition for any service manager
    Render(render::Render),
    /// Run a flow straight from its source folder, with no key and no installer
    Run(run::Run),
    /// Write man pages and shell completions
    #[command(after_help = "Example:\n  knarr manuals ~/.local/share")]
    Manuals {
        /// The folder that holds man/, bash-completion/, zsh/ and fish/
        share: PathBuf,
    },
    #[command(flatten)]
    Site(knarr_stub::SiteCommand),
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Init(init) => init.run()?,
            Self::Keygen { key } => keygen::run(&key)?,
            Self::Check(check) => check.run()?,
            Self::Pull(pull) => pull.run()?,
            Self::Build(build) => build.run()?,
            Self::Sign(args) => return sign::run(&args),
            Self::Rehearse(rehearse) => return rehearse.run(),
            Self::Render(render) => render.run()?,
            Self::Run(run) => return run.run(stub::beside()?),
            Self::Manuals { share } => manuals::write(parser(), &share)?,
            Self::Site(command) => return Ok(command.run(stub::beside()?)),
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The whole command line of `knarr`, with its examples.
fn parser() -> clap::Command {
    knarr_stub::with_examples(Cli::command(), "knarr")
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let run = || Cli::from_arg_matches(&parser().get_matches()).unwrap_or_else(|error| error.exit()).command.run();
    rehearse::run_as_helper().unwrap_or_else(run).unwrap_or_else(|error| {
        let code = if exit::is_read_error(&error) { exit::FAILED } else { exit::BAD_INPUT };
        output::error(error);
        ExitCode::from(code)
    })
}
