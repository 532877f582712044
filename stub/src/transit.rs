//! `split`, `protect` and `diff` before the gap, and `join`, `repair` and `patch` after it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::{Args, Subcommand};
use knarr::archive::{Archive, Source};
use knarr::internal::archive::open_source;
use knarr::internal::transit::parity::{self, Percent};
use knarr::internal::transit::patch::{self, DiffOptions, Patch};
use knarr::internal::transit::volume::{self, PartSize};
use knarr::internal::transit::{self, InputFiles};
use serde_json::json;

use crate::args::Shared;
use crate::command::Call;
use crate::program::Program;

#[derive(Args)]
pub struct Output {
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Subcommand)]
pub enum DepartCommand {
    /// Cut an installer or a patch into parts for small media. An installer's first part runs
    Split {
        /// The installer or patch
        file: PathBuf,
        /// What no part may exceed: a size such as 100MiB, or cd, dvd, fat32 or bd
        #[arg(long)]
        size: PartSize,
        /// Add parity to the parts, such as 10%
        #[arg(long, value_name = "PERCENT")]
        parity: Option<Percent>,
        /// The folder to write the parts into
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
        #[command(flatten)]
        shared: Shared,
    },
    /// Write FILE.parity, with which damage to an installer or a patch can be repaired
    Protect {
        /// The installer or patch
        file: PathBuf,
        /// How much of it may be lost
        #[arg(long, value_name = "PERCENT", default_value = "10%")]
        parity: Percent,
        #[command(flatten)]
        shared: Shared,
    },
    /// Write a patch that turns one installer into another
    Diff {
        /// The installer that the site has
        old: PathBuf,
        /// The installer that it is to get
        new: PathBuf,
        /// The patch's zstd level, from 1 (fastest) to 22 (smallest)
        #[arg(long, value_name = "N", default_value_t = 9, value_parser = clap::value_parser!(i32).range(1..=22))]
        level: i32,
        /// Carry each changed frame whole: a larger patch, which any Knarr applies without running NEW's stub
        #[arg(long)]
        whole_frames: bool,
        #[command(flatten)]
        to: Output,
    },
}

#[derive(Subcommand)]
pub enum ArriveCommand {
    /// Put the parts of a split file together, with the help of their parity if they have any
    Join {
        /// The folder of the parts, or one of them [default: this file]
        #[arg(value_name = "DIR")]
        parts: Option<PathBuf>,
        #[command(flatten)]
        to: Output,
    },
    /// Restore a damaged file from its parity
    Repair {
        /// The damaged file [default: this file]
        file: Option<PathBuf>,
        /// Its parity [default: FILE.parity]
        #[arg(long, value_name = "FILE")]
        parity: Option<PathBuf>,
        #[command(flatten)]
        to: Output,
    },
    /// Rebuild a new installer from an old one and a patch
    #[command(allow_missing_positional = true)]
    Patch {
        /// The old installer [default: this file, or else the site's copy]
        old: Option<PathBuf>,
        /// What `knarr diff` wrote
        patch: PathBuf,
        #[command(flatten)]
        to: Output,
    },
}

impl DepartCommand {
    pub(crate) fn run(self, program: &Program) -> ExitCode {
        match self {
            Self::Split { file, size, parity, output, shared } => {
                Call::run(program, None, &shared, false, |call| split(call, &file, size, parity, &output))
            }
            Self::Protect { file, parity, shared } => {
                Call::run(program, None, &shared, false, |call| protect(call, &file, parity))
            }
            Self::Diff { old, new, level, whole_frames, to } => Call::run(program, None, &to.shared, false, |call| {
                diff(call, [old, new], DiffOptions { level, whole_frames, trusted: false }, &to.output)
            }),
        }
    }
}

impl ArriveCommand {
    pub(crate) fn run(self, program: &Program) -> ExitCode {
        match self {
            Self::Join { parts, to } => {
                Call::run(program, parts.as_deref(), &to.shared, false, |call| restore(call, "join", None, &to.output))
            }
            Self::Repair { file, parity, to } => Call::run(program, file.as_deref(), &to.shared, false, |call| {
                restore(call, "repair", parity, &to.output)
            }),
            Self::Patch { old, patch, mut to } => {
                let itself = if let Program::Installer { file } = program { Some(file.clone()) } else { None };
                to.shared.base = old.or(to.shared.base).or(itself);
                Call::run(program, Some(&patch), &to.shared, false, |call| apply(call, &to.output))
            }
        }
    }
}

fn split(call: &Call, file: &Path, size: PartSize, parity: Option<Percent>, folder: &Path) -> Result<u8> {
    let source = open_source(file)?;
    let release = proved(call, source.clone())?;
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let plan = volume::Plan { name: &name, release: &release, size, parity };
    let volume::Split { parts, spare } = volume::split(&*source, plan, folder, &call.display.events)?;
    let mut text = format!("Split {} into:\n", transit::title(&release));
    for part in &parts {
        text += &format!("  {}  {}\n", part.display(), ByteSize(fs_err::metadata(part)?.len()));
    }
    text += &match (parity, spare) {
        (None, _) => String::new(),
        (Some(_), 0) => "The parity repairs damage, but may be too small to make up for a whole part.".to_owned(),
        (Some(_), spare) => format!("The parity makes up for the loss of any {spare} of them."),
    };
    let parts: Vec<_> = parts.iter().map(|part| part.to_string_lossy()).collect();
    call.display.report("split", json!({"parts": parts, "spare": spare}), text);
    Ok(0)
}

fn protect(call: &Call, file: &Path, percent: Percent) -> Result<u8> {
    let (source, output, mut budget) = (open_source(file)?, parity::path_for(file), 0);
    proved(call, source.clone())?;
    let bytes = write(&output, &[], |out| {
        budget = parity::protect(&*source, percent, out, &call.display.events)?;
        Ok(DATA)
    })?;
    let text = format!("Wrote {} ({}), which repairs up to {}.", output.display(), ByteSize(bytes), ByteSize(budget));
    call.display.report(
        "protect",
        json!({"output": output.to_string_lossy(), "bytes": bytes, "repairs": budget}),
        text,
    );
    Ok(0)
}

fn diff(call: &Call, inputs: [PathBuf; 2], options: DiffOptions, output: &Path) -> Result<u8> {
    let (old, new) = (call.whole(&inputs[0])?, call.whole(&inputs[1])?);
    transit::verify(old.source(), &call.display.events).with_context(|| inputs[0].display().to_string())?;
    transit::verify(new.source(), &call.display.events).with_context(|| inputs[1].display().to_string())?;
    let options = DiffOptions { trusted: call.vouches_for(&new)?, ..options };
    let bytes = write(output, &inputs, |mut out| {
        patch::diff(&old, &new, options, &mut out, &call.display.events).map(|()| DATA)
    })?;
    let text = format!(
        "Wrote {} ({}), which turns {} into {} ({}).",
        output.display(),
        ByteSize(bytes),
        transit::title(&old),
        transit::title(&new),
        ByteSize(new.source().size())
    );
    call.display.report("diff", json!({"output": output.to_string_lossy(), "bytes": bytes}), text);
    Ok(0)
}

fn restore(call: &Call, event: &str, named_parity: Option<PathBuf>, output: &Path) -> Result<u8> {
    let events = &call.display.events;
    let mut carried = InputFiles::find(call.file().with_context(|| format!("name what to {event}"))?, events)?;
    let (mut inputs, mut intact) = (carried.files(), None);
    if let InputFiles::Whole { file, parity } = &mut carried {
        *parity = named_parity.or(parity.take());
        // The file itself may be replaced, since that happens only once its repair is proved.
        inputs = Vec::from_iter(parity.clone());
        match transit::verify(open_source(file)?, events) {
            Ok(_) => intact = Some(fs_err::File::open(&*file)?),
            Err(error) if parity.is_none() => return Err(error.context("there is no parity; name it with --parity")),
            Err(_) => {}
        }
    }
    let note = if intact.is_some() { " It needed no repair." } else { "" };
    deliver(call, event, output, &inputs, note, |mut out| match &mut intact {
        Some(file) => Ok(std::io::copy(file, &mut out).map(drop)?),
        None => carried.restore(out, &|wanted| call.ask_for(wanted), events),
    })
}

fn apply(call: &Call, output: &Path) -> Result<u8> {
    let file = call.file().context("name the patch")?;
    let patch = call.through_damage(|| Patch::open(call.source()?)?.with_context(|| transit::not_a_patch(file)))?;
    let (base, trusted) = (call.base_for(&patch)?, call.vouches_for(patch.target())?);
    let inputs: Vec<_> = call.shared.base.iter().cloned().chain([file.to_owned()]).collect();
    deliver(call, "patch", output, &inputs, "", |out| patch.apply(&base, trusted, out, &call.display.events))
}

/// Writes a file that gets its name only once it is proved to be what was sealed.
fn deliver(
    call: &Call,
    event: &str,
    output: &Path,
    inputs: &[PathBuf],
    note: &str,
    fill: impl FnOnce(&File) -> Result<()>,
) -> Result<u8> {
    let (mut fields, mut what) = (json!({"output": output.to_string_lossy()}), String::new());
    let bytes = write(output, inputs, |out| {
        fill(out)?;
        let (release, is_patch) = (proved(call, Arc::new(out.try_clone()?))?, Patch::starts(out));
        let statement = &release.seal().statement;
        (fields["product"], fields["version"]) = (statement.name().into(), statement.version().into());
        fields["digest"] = release.digest().into();
        what = format!("{}{}", if is_patch { "a patch to " } else { "" }, transit::title(&release));
        Ok(if is_patch { DATA } else { PROGRAM })
    })?;
    fields["bytes"] = bytes.into();
    let text = format!("Wrote {} ({}): {what}, intact.{note}", output.display(), ByteSize(bytes));
    call.display.report(event, fields, text);
    Ok(0)
}

fn proved(call: &Call, source: Arc<dyn Source>) -> Result<Arc<Archive>> {
    let release = transit::verify(source, &call.display.events)?;
    call.vouches_for(&release).map(|_| release)
}

const DATA: u32 = 0o644;
const PROGRAM: u32 = 0o755;

/// Writes all of a file or none of it, and gives its size. `fill` gives its mode.
fn write(output: &Path, inputs: &[PathBuf], fill: impl FnOnce(&File) -> Result<u32>) -> Result<u64> {
    crate::path::check_output(output, inputs)?;
    crate::signal::discard_on_stop(output)?;
    let mut mode = DATA;
    knarr::internal::fsx::replace_with(output, DATA, |out| fill(out.file()).map(|filled| mode = filled))?;
    fs_err::set_permissions(output, std::os::unix::fs::PermissionsExt::from_mode(mode))?;
    Ok(fs_err::metadata(output)?.len())
}

/// `inspect` on a patch, which needs no base.
pub fn inspect(call: &Call, patch: &Patch) -> Result<u8> {
    let (opened, base, changes) = (call.judge(patch.target().clone())?, patch.base(), patch.changes());
    let mut fields = crate::examine::identity(&opened);
    fields["patch"] = json!({
        "bytes": patch.size(),
        "base": {"product": base.name, "version": base.version, "digest": base.digest},
        "changes": changes.iter().map(|(part, change)| json!({"part": part, "change": change})).collect::<Vec<_>>(),
    });
    let rows: String = changes.iter().map(|(part, change)| format!("  {change:9}  {part}\n")).collect();
    let text = format!(
        "A patch of {} that leads to {} for {}, {}\nThat release is {}.\nbody-sha256: {}\nIt needs the base {}.\n\n\
         Changes\n{rows}\nWhat it says of the base is checked when it is applied; `verify --base OLD` proves every byte.",
        ByteSize(patch.size()),
        opened.title(),
        opened.archive.seal().statement.target(),
        ByteSize(opened.archive.source().size()),
        opened.signed_by(),
        opened.archive.digest(),
        base.describe(),
    );
    call.display.report("inspect", fields, knarr::internal::text::printable(&text));
    Ok(0)
}
