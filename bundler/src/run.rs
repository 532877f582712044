//! `knarr run`: a flow straight from its source folder.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use knarr::internal::install::Loose;
use knarr::internal::site::DesiredState;
use knarr::orchestration::Flow;

use crate::check::{self, MANIFEST, Options};
use crate::import::Bundle;
use crate::project::Source;
use crate::pull::Fetch;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  knarr run flow.ron --root /tmp/try")]
pub struct Run {
    /// The flow. A knarr.ron beside it supplies the machines, apps, modules and values
    flow: PathBuf,
    /// Print the trace and each outcome, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    shared: knarr_stub::Shared,
}

impl Run {
    pub fn run(self, stub: PathBuf) -> Result<ExitCode> {
        let mut desired = DesiredState::default();
        let manifest = self.flow.with_file_name(MANIFEST);
        if !manifest.exists() {
            let flow = Flow::from_ron_file(&self.flow)?;
            return Ok(knarr_stub::run_unpacked(desired, flow, &self.shared, stub, self.dry_run));
        }
        let fetch = if self.dry_run { Fetch::Nothing } else { Fetch::Missing };
        let project = check::load(&manifest, &Options { flow: Some(&self.flow), fetch, ..Options::default() })?;
        let mut unpacked = Vec::new();
        for (part, source) in &project.parts {
            let loose = match source {
                Source::Bundle(archive) if !archive.path.is_dir() => {
                    let folder = tempfile::tempdir()?;
                    let bundle = folder.path().join(Path::new(part).file_name().unwrap_or_default());
                    crate::import::unpack(archive, &bundle)?;
                    unpacked.push(folder);
                    Loose::Path(bundle)
                }
                Source::Bundle(Bundle { path, .. }) | Source::File(path, _) | Source::Large(path) => {
                    Loose::Path(path.clone())
                }
                Source::Entry(..) => unreachable!("only a build shares files"),
                Source::Files(files) => Loose::Files(files.clone().into_iter().collect()),
            };
            desired.payload.add(part.clone(), loose);
        }
        desired.payload.set_needs(project.needs.clone());
        desired.product = project.product.clone();
        Ok(knarr_stub::run_unpacked(desired, project.flow.clone(), &self.shared, stub, self.dry_run))
    }
}
