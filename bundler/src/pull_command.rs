//! `knarr pull`.

use std::path::PathBuf;

use anyhow::Result;

use crate::check::{self, Options};
use crate::pull::Fetch;
use crate::stub::Stub;

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  knarr pull knarr.ron

It prints each image with its digest. Commit knarr.lock, so that every build gets the same images. The cache is
KNARR_CACHE, or else ~/.cache/knarr.")]
pub struct Pull {
    /// The manifest, or its folder
    #[arg(default_value = check::MANIFEST)]
    manifest: PathBuf,
    /// Pin what each tag stands for now, also where knarr.lock has a digest for it
    #[arg(long)]
    update: bool,
    /// Pull for the architecture of this knarr-stub instead of this machine's
    #[arg(long, value_name = "FILE")]
    stub: Option<PathBuf>,
}

impl Pull {
    pub fn run(&self) -> Result<()> {
        let (arch, fetch) = (Stub::arch_of(self.stub.as_deref())?, Fetch::CacheOnly { update: self.update });
        check::load(&self.manifest, &Options { arch, fetch, ..Options::default() }).map(drop)
    }
}
