//! `install` with several installers: one whole install after another, from the oldest to the newest.

use std::ffi::OsString;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use knarr::internal::lifecycle::{self, Frontend};
use knarr::internal::process::Command;
use knarr::internal::product::Product;
use knarr::internal::site::DesiredState;

use crate::command_line::{self, Argument, END_OF_OPTIONS};
use crate::exit;
use crate::invocation::Invocation;
use crate::program::Program;

struct Release<'a> {
    file: &'a Path,
    product: Product,
}

pub fn install(cli: &Invocation, more: &[PathBuf]) -> Result<u8> {
    if let Some(pipe) =
        cli.options().given.files().find(|path| path.metadata().is_ok_and(|it| it.file_type().is_fifo()))
    {
        bail!("{} can be read only once, and each installer needs it: give a plain file", pipe.display());
    }
    let files = Vec::from_iter(cli.input.file.into_iter().chain(more.iter().map(PathBuf::as_path)));
    let releases: Vec<Release> = files.iter().map(|file| open(cli, file)).collect::<Result<_>>()?;
    let name = releases[0].product.name.clone();
    let releases = lifecycle::in_order(cli, releases, |release| &release.product)?;
    for (number, release) in releases.iter().enumerate() {
        cli.display.pause();
        let mut command = command(cli, &name, release.file, number == 0)?;
        command.args(arguments(release, &releases, number == 0));
        let status = command.stdin(Stdio::inherit()).share_process_group().spawn()?.wait()?;
        if !status.success() {
            // The other codes promise that nothing was changed.
            let code = status.code().and_then(|code| u8::try_from(code).ok()).filter(|_| number == 0);
            return Ok(code.unwrap_or(exit::FAILED));
        }
    }
    Ok(0)
}

/// Its signers are judged at its turn, since an earlier release may introduce their keys.
fn open<'a>(cli: &Invocation, file: &'a Path) -> Result<Release<'a>> {
    let read = || {
        let (archive, events) = (cli.input.whole(file)?, cli.events());
        events.transfer(format!("Verifying {}", file.display()), archive.source().size());
        archive.verify_digests(&|bytes| events.progress(bytes))?;
        anyhow::Ok(DesiredState::of(Arc::clone(&archive))?.product)
    };
    Ok(Release { file, product: read().with_context(|| file.display().to_string())? })
}

/// The program that verifies a file and hands over to it.
fn command(cli: &Invocation, product: &str, file: &Path, is_first: bool) -> Result<Command> {
    let control = cli.layout()?.control_program(product);
    let is_itself = matches!(cli.program, Program::Installer { file: own } if own == file);
    let has_control = !is_first || matches!(cli.program, Program::Control { .. }) || control.exists();
    let mut command = match cli.program {
        Program::Bundler { .. } => Command::new("/proc/self/exe"),
        _ if is_itself => Command::new("/proc/self/exe"),
        _ => {
            ensure!(
                has_control,
                "{} is the oldest of the installers: run that one, and name the others",
                file.display()
            );
            Command::new(control)
        }
    };
    let folder = Path::new(if file.as_os_str().as_encoded_bytes().starts_with(b"-") { "." } else { "" });
    command.arg("install").args((!is_itself).then(|| folder.join(file)));
    Ok(command)
}

/// This process's options, but for the values of the other releases. The first install pins the keys for the rest.
fn arguments(release: &Release, all: &[Release], is_first: bool) -> Vec<OsString> {
    let is_for_another = |setting: &str| {
        let name = setting.split('=').next().unwrap_or_default();
        let has = |it: &Release| it.product.has_value(name) || it.product.certificate_of(name).is_some();
        !has(release) && all.iter().any(has)
    };
    let is_wanted = |argument: &Argument| match argument.option.as_deref() {
        Some("--set" | "--set-file") => !is_for_another(&argument.value.to_string_lossy()),
        Some("--trust" | "--threshold") => is_first,
        Some(END_OF_OPTIONS) | None => false,
        Some(_) => true,
    };
    command_line::own().into_iter().filter(is_wanted).flat_map(|it| it.words).collect()
}
