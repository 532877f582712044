//! Images of the build machine's own engine. Its command is used, since only that knows its contexts and remote hosts.

use anyhow::{Context, Result};
use knarr::internal::process;

use super::layout::{Image, scratch};
use super::{plain, read};
use crate::stub::Arch;

/// The program of the first engine that has the image.
pub fn holder_of(name: &str) -> Option<&'static str> {
    ["docker", "podman"]
        .into_iter()
        .find(|engine| process::command(engine).args(["image", "inspect", "--", name]).succeeds())
}

pub fn export(name: &str, arch: Arch) -> Result<Image> {
    let engine =
        holder_of(name).with_context(|| format!("neither Docker nor podman has the image {name} here; build it"))?;
    knarr_stub::output::note(format!("Taking {name} from {engine}"));
    let folder = scratch()?;
    let saved = folder.path().join("image.tar");
    process::command(engine).args(["image", "save", "--output"]).arg(&saved).args(["--", name]).run()?;
    plain::of(&read::load(&saved, arch, false, None)?).with_context(|| format!("cannot use the image {name}"))
}
