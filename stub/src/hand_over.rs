//! Replacing this process by a stub that runs from memory.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::path::Path;

use anyhow::{Context, Result};
use knarr::internal::lifecycle::{Frontend, Installer};
use knarr::internal::process::{Command, in_memory};
use knarr::internal::state::load_pins;
use knarr::internal::transit::volume::Volumes;
use rustix::io::FdFlags;

use crate::command_line::{self, Argument, END_OF_OPTIONS};
use crate::input::OPEN_FILES;
use crate::invocation::Invocation;
use crate::program::{FIRST_PART, Program};
use crate::prompt;

/// Becomes the installer's own stub, from the very bytes that were verified, unless this is it already.
pub fn to_installer(cli: &Invocation, installer: &Installer) -> Result<()> {
    let stub = installer.archive.stub()?;
    let is_it =
        matches!(cli.program, Program::Control { file, .. } | Program::Bare { file } if fs_err::read(file)? == stub);
    // Preflight explains a foreign architecture.
    if is_it || !installer.archive.seal().statement.target().starts_with(std::env::consts::ARCH) {
        return Ok(());
    }
    let (_file, path) = in_memory("knarr-stub", &stub)?;
    let mut command = Command::new(path);
    let mut arguments = arguments(cli)?;
    let last =
        arguments.split_off(arguments.iter().take_while(|it| it.option.as_deref() != Some(END_OF_OPTIONS)).count());
    command.args(arguments.into_iter().flat_map(|it| it.words));
    if let (None, Program::Control { layout, .. }) = (&cli.shared.root, cli.program) {
        command.args(layout.root().into_iter().flat_map(|root| ["--root".as_ref(), root]));
    }
    if cli.shared.trust.is_empty() && load_pins(&cli.layout()?)?.is_empty() {
        let accepted = installer.admission.iter().flat_map(|admission| &admission.trusted);
        command.args(accepted.flat_map(|signer| ["--trust", &signer.fingerprint]));
    }
    command.args(last.into_iter().flat_map(|it| it.words));
    cli.display.pause();
    Err(command.exec()).context("cannot run the installer's stub from memory; make the file executable and run it")
}

/// This process's arguments for another stub, which inherits the working copy, if there is one, in place of the file.
fn arguments(cli: &Invocation) -> Result<Vec<Argument>> {
    let mut arguments = command_line::own();
    if let (Some(copy), Some(file)) = (cli.input.copy(), cli.named_file) {
        rustix::io::fcntl_setfd(&*copy, FdFlags::empty())?;
        let named = arguments.iter_mut().rfind(|it| it.is_operand(file)).context("name the installer")?;
        named.words = vec![format!("{OPEN_FILES}/{}", copy.as_raw_fd()).into()];
    }
    // This process has emptied the pipe, so the other stub gets the fingerprints of the keys that came through it.
    for source in cli.options().trust.iter().filter(|source| !source.can_be_read_again()) {
        let is_it = |it: &&mut Argument| it.option.as_deref() == Some("--trust") && it.value == source.argument();
        if let Some(trust) = arguments.iter_mut().find(is_it) {
            trust.words =
                source.keys()?.into_iter().flat_map(|key| ["--trust".into(), key.fingerprint.into()]).collect();
        }
    }
    Ok(arguments)
}

/// A disc cannot be taken out while a program runs from it, so a first part that will ask for others starts again from
/// memory. This returns if there is no need, or no way.
pub fn leave_the_disc(file: &Path) -> Option<()> {
    let part = std::fs::canonicalize(file).ok().filter(|_| file.starts_with("/proc") && prompt::at_terminal())?;
    let (length, mut stub) = (Volumes::stub_awaiting_parts(&part)?, Vec::new());
    File::open(file).ok()?.take(length).read_to_end(&mut stub).ok()?;
    let (_file, path) = in_memory(FIRST_PART, &stub).ok()?;
    let _ = Command::new(path).arg0(part).args(std::env::args_os().skip(1)).exec();
    None
}
