//! `export`.

use std::path::Path;

use anyhow::Result;
use knarr::internal::appliance::{Exported, Format};
use knarr::internal::lifecycle;

use crate::invocation::Invocation;
use crate::{hand_over, signers};

pub fn export(cli: &Invocation, format: Format, output: &Path) -> Result<u8> {
    let installer = cli.open_trusted(false)?;
    // The first boot runs the installer's own stub, which must therefore know of appliances.
    if cli.named_file.is_some() {
        hand_over::to_installer(cli, &installer)?;
    }
    let Exported { files, hardware } = lifecycle::export(cli, &installer, format, output)?;
    let listed = String::from_iter(files.iter().map(|file| format!("\n  {}", file.display())));
    let next = match format {
        Format::Ova => "Import it, and answer its properties.".to_owned(),
        _ => format!("Give a virtual machine these disks in this order, with {hardware}."),
    };
    let mut fields = signers::identity(&installer);
    fields["files"] = files.iter().map(|file| file.to_string_lossy()).collect();
    let text =
        format!("{} is exported:{listed}\n{next} It installs itself at its first boot.", signers::title(&installer));
    cli.display.report("export", fields, text);
    Ok(0)
}
