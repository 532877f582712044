//! The `knarr` command. This library exists for that executable alone, and promises no interface.

pub mod import;
pub mod keygen;
pub mod sign;
pub mod signer;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Bad usage or input, with nothing changed.
const BAD_INPUT: u8 = 2;

/// Turns a deployment into one signed, runnable file for a site with no network.
#[derive(Parser)]
#[command(name = "knarr", version, after_help = EXAMPLE)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLE: &str = "\
Example:
  knarr init
  knarr keygen release.key
  knarr build knarr.ron --key release.key -o site.run
  ./site.run install --trust release.key.pub";

#[derive(Subcommand)]
enum Command {}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {}
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    Cli::parse().command.run().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(BAD_INPUT)
    })
}
