//! What Knarr runs for itself. Installed sites call these commands in later stubs, so none may change.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use knarr::internal::link::{self, AgentOptions};
use knarr::internal::log;
use knarr::internal::transit::patch;
use knarr::internal::{cluster, lifecycle};

use crate::signal;

#[derive(Parser)]
pub enum Internal {
    Agent {
        #[arg(long, default_value = "")]
        digest: String,
        #[arg(long)]
        nonce: Option<String>,
        #[arg(long)]
        port: bool,
        #[arg(long)]
        separate_data: bool,
        #[arg(long)]
        all_ports: bool,
    },
    #[command(name = patch::COMPRESS_FRAMES)]
    CompressFrames {
        level: i32,
    },
    FirstBoot {
        machine: String,
        folder: PathBuf,
        #[arg(long)]
        again: bool,
    },
    #[command(name = cluster::POST_RENDER)]
    PostRender {
        settings: PathBuf,
        divert: Option<PathBuf>,
    },
    RunContainer,
    #[command(name = log::RUN_LOGGED)]
    RunLogged {
        log: PathBuf,
        #[arg(trailing_var_arg = true)]
        argv: Vec<OsString>,
    },
    #[command(name = log::WRITE_LOG)]
    WriteLog {
        log: PathBuf,
    },
    #[command(name = lifecycle::RUN_TRIAL)]
    RunTrial {
        scratch: PathBuf,
    },
    RunVm {
        argv: Vec<String>,
    },
}

impl Internal {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Agent { digest, all_ports: true, .. } => link::serve_ports(&digest),
            Self::Agent { digest, nonce, port, separate_data, .. } => {
                link::serve(&AgentOptions { digest, nonce, port, separate_data })
            }
            Self::CompressFrames { level } => patch::compress_frames(level),
            Self::FirstBoot { machine, folder, again } => crate::first_boot::first_boot(&machine, &folder, again),
            Self::PostRender { settings, divert } => cluster::post_render(&settings, divert.as_deref()),
            Self::RunContainer => {
                signal::stop_as_service()?;
                knarr::internal::install::run_container()
            }
            Self::RunLogged { log, argv } => log::run_logged(&log, &argv),
            Self::WriteLog { log } => log::serve(&log),
            Self::RunTrial { scratch } => lifecycle::run_trial(&scratch),
            Self::RunVm { argv } => {
                signal::stop_as_service()?;
                knarr::internal::machine::run_vm(&argv)
            }
        }
    }
}
