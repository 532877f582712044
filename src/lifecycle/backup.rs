//! `backup`.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::frontend::{Frontend, open_site};
use super::recovery;
use crate::backup::{Contents, Recipients};
use crate::error::{Failed, Refused};
use crate::fsx;
use crate::site::backup::{BackupPlan, with_machines_on};

/// Writes a backup to a new file, to a pipe or a device, or for `-` to standard output.
pub fn backup(frontend: &dyn Frontend, product: &str, output: &Path, recipients: &Recipients) -> Result<Contents> {
    let is_stdout = output == Path::new("-");
    let is_stream = is_stdout || output.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
    ensure!(
        is_stream || !fsx::exists(output),
        "{} exists, and a backup overwrites nothing: give a new name",
        output.display()
    );
    let folder = std::path::absolute(output)?.parent().map(Path::to_owned).unwrap_or_default();
    if !is_stream {
        rustix::fs::access(&folder, rustix::fs::Access::WRITE_OK)
            .with_context(|| format!("cannot write to {}", folder.display()))?;
    }
    let mut site = recovery::offer(frontend, open_site(frontend, product)?)?;
    with_machines_on(&mut site, |site| {
        let (mut plan, mut contents) = (BackupPlan::of(site)?, None);
        let mut write = |out: &mut (dyn Write + Send)| {
            let mut out = BufWriter::new(out);
            contents = Some(recipients.wrap(&mut out, |out| plan.take(site, &|_| Ok(()), out))?);
            Ok(out.flush()?)
        };
        let written = match is_stream {
            true if is_stdout => write(&mut File::from(std::io::stdout().as_fd().try_clone_to_owned()?)),
            true => write(&mut fs_err::OpenOptions::new().write(true).open(output)?),
            false => fsx::replace_large(output, 0o600, |file| write(file)),
        };
        let written = match written {
            Err(error) if error.is::<Refused>() => return Err(error),
            written => written,
        };
        let record = site.current()?.audit_record(product, "backup");
        let recorded =
            record.append(site.layout(), if written.is_ok() { "ok" } else { "failed" }, &output.to_string_lossy());
        recorded.unwrap_or_else(|error| site.events().warn(format!("the backup could not be recorded: {error:#}")));
        written
            .and(contents.context("nothing is written"))
            .map_err(|error| Failed(format!("the backup failed: {error:#}")).into())
    })
}
