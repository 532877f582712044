//! What every command starts from: which file and which site it means, and how it ends.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use knarr::archive::Archive;
use knarr::internal::link::Stub;
use knarr::internal::site::Site;
use knarr::layout::Layout;

use crate::args::{FileCommand, On, ProductCommand, Shared, Which};
use crate::arrival::Arrival;
use crate::display::Display;
use crate::program::Program;
use crate::{change, examine, exit, inspect, operate};

/// One run of one command.
pub struct Call<'a> {
    pub program: &'a Program,
    pub named_file: Option<&'a Path>,
    pub shared: &'a Shared,
    pub display: Display,
    pub arrival: Arrival,
}

impl<'a> Call<'a> {
    /// Runs `body`, and turns its failure into a message and an exit code. With `changes`, `--json` is a stream.
    pub fn run(
        program: &'a Program,
        named_file: Option<&'a Path>,
        shared: &'a Shared,
        changes: bool,
        body: impl FnOnce(&Self) -> Result<u8>,
    ) -> ExitCode {
        let display = Display::new(shared.json, changes);
        let call = Self { program, named_file, shared, display, arrival: Arrival::default() };
        body(&call)
            .and_then(|code| call.display.delivered().map(|()| code))
            .unwrap_or_else(|error| {
                let code = exit::code(&error);
                call.display.failure(code, &call.place_damage(error));
                code
            })
            .into()
    }

    pub fn layout(&self) -> Result<Layout> {
        match (&self.shared.root, self.program) {
            // The same site must have the same paths however it is named, and before it exists too.
            (Some(root), _) => Ok(Layout::new(crate::path::real(root).context("--root")?)),
            (None, Program::Control { layout, .. }) => Ok(layout.clone()),
            (None, _) => Layout::for_current_user(),
        }
    }

    /// The installer that the command is about, if there is one.
    pub fn file(&self) -> Option<&Path> {
        match self.program {
            Program::Installer { file } => self.named_file.or(Some(file)),
            _ => self.named_file,
        }
    }

    /// This program's own stub.
    pub fn stub(&self) -> Result<Option<Stub>> {
        Ok(match self.program {
            Program::Installer { file } if self.named_file.is_some() => Some(Archive::open(file)?.stub()?),
            Program::Installer { .. } => Some(self.archive()?.stub()?),
            Program::Control { file, .. } | Program::Bare { file } => Some(fs_err::read(file)?),
            // Only machines need it, and they say so.
            Program::Bundler { stub } => std::fs::read(stub).ok(),
        }
        .map(Stub::new))
    }

    /// Opens the installed product: to change it, or only to look.
    pub fn site(&self, changing: bool) -> Result<Site> {
        let product = match (self.file(), self.program) {
            (Some(_), _) => self.open_checked()?.archive.seal().statement.name().to_owned(),
            (None, Program::Control { product, .. }) => product.clone(),
            _ => bail!("this is Knarr's stub alone, with no product; `knarr build` puts it in front of one"),
        };
        self.site_of(&product, changing)
    }

    pub fn site_of(&self, product: &str, changing: bool) -> Result<Site> {
        let open = if changing { Site::open } else { Site::observe };
        let mut site = open(&self.layout()?, product, self.stub()?, self.display.events.clone())?;
        site.join(self.shared.service_manager, &self.shared.set.given())?;
        Ok(site)
    }

    /// How the operator calls the product's control program.
    pub fn control_program(site: &Site) -> String {
        let path = site.layout().control_program(site.product());
        let on_path = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .any(|folder| Some(&*folder) == path.parent());
        if on_path {
            format!("{}-ctl", site.product())
        } else {
            knarr::internal::escape::shell::quote(&path.to_string_lossy())
        }
    }
}

impl<F: Which> On<F> {
    fn call(&self, program: &Program, changes: bool, body: impl FnOnce(&Call) -> Result<u8>) -> ExitCode {
        Call::run(program, self.installer.file(), &self.shared, changes, body)
    }
}

impl<F: Which> FileCommand<F> {
    pub(crate) fn run(self, program: &Program) -> ExitCode {
        match self {
            Self::Install(options) => {
                options.on.call(program, true, |call| change::install(call, options.allow_downgrade))
            }
            Self::Plan(options) => options.on.call(program, false, |call| change::plan(call, options.allow_downgrade)),
            Self::Verify(on) => on.call(program, false, examine::verify),
            Self::Inspect { sbom, on } => on.call(program, false, if sbom { examine::sbom } else { inspect::inspect }),
            Self::Extract { installer, to, paths, shared } => {
                On { installer, shared }.call(program, false, |call| examine::extract(call, &paths, &to))
            }
        }
    }
}

impl<F: Which> ProductCommand<F> {
    pub(crate) fn run(self, program: &Program) -> ExitCode {
        match self {
            Self::Status(on) => on.call(program, false, operate::status),
            Self::Rollback { restore_data, keep_data, on } => on.call(program, true, |call| {
                change::rollback(call, (restore_data || keep_data).then_some(restore_data))
            }),
            Self::Uninstall { purge, on } => on.call(program, true, |call| change::uninstall(call, purge)),
        }
    }
}
