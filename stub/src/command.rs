//! What every command starts from: which program this is, which site it means, and how it ends.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use knarr::archive::Archive;
use knarr::layout::Layout;
use knarr::link::Stub;
use knarr::site::{Failed, Site};
use knarr::state::Refused;

use crate::args::{FileCommand, On, ProductCommand, Shared, Which};
use crate::arrival::{Arrival, FIRST_PART};
use crate::display::Display;
use crate::{change, examine, inspect, operate};

/// The one stub has several roles.
pub enum Program {
    /// The front of an installer.
    Installer { file: PathBuf },
    /// `NAME-ctl`, which knows its site from where it lies.
    Control { file: PathBuf, product: String, layout: Layout },
    /// The stub alone, as `knarr install` and `NAME-ctl install` run it.
    Bare { file: PathBuf },
    /// Not the stub, but `knarr`.
    Bundler { stub: PathBuf },
}

impl Program {
    pub fn detect() -> Self {
        // The link opens the running file even if it was moved. An empty chroot has no /proc.
        let (file, name) = match std::fs::read_link("/proc/self/exe") {
            Ok(name) => (PathBuf::from("/proc/self/exe"), name),
            Err(_) => {
                let path = PathBuf::from(std::ffi::OsStr::from_bytes(rustix::param::linux_execfn().to_bytes()));
                (path.clone(), path)
            }
        };
        if let Some((product, layout)) = site_of(&name) {
            Self::Control { file, product, layout }
        } else if name.to_string_lossy().starts_with(&format!("/memfd:{FIRST_PART}")) {
            Self::Installer { file: std::env::args_os().next().unwrap_or_default().into() }
        } else if name.as_os_str().as_bytes().starts_with(b"/memfd:") && Archive::open(&file).is_err() {
            Self::Bare { file }
        } else {
            Self::Installer { file }
        }
    }
}

/// The product and the site whose control program lies at `path`.
fn site_of(path: &Path) -> Option<(String, Layout)> {
    let product = path.file_name()?.to_str()?.strip_suffix("-ctl")?;
    let layouts = [Layout::for_current_user().ok(), path.ancestors().nth(4).map(Layout::new)];
    let ours = |layout: &Layout| {
        std::fs::canonicalize(layout.control_program(product)).is_ok_and(|real| real == path)
            && layout.state_dir().exists()
    };
    Some((product.to_owned(), layouts.into_iter().flatten().find(ours)?))
}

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
            .unwrap_or_else(|error| {
                let code = exit_code(&error);
                call.display.failure(code, &call.place_damage(error));
                code
            })
            .into()
    }

    pub fn layout(&self) -> Result<Layout> {
        match (&self.shared.root, self.program) {
            (Some(root), _) => {
                // The same site must have the same paths however it is named, and before it exists too.
                let root = std::path::absolute(root).context("--root")?;
                let existing = root.ancestors().find(|folder| folder.exists()).context("--root")?;
                Ok(Layout::new(fs_err::canonicalize(existing)?.join(root.strip_prefix(existing)?)))
            }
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
            shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned()
        }
    }
}

fn exit_code(error: &anyhow::Error) -> u8 {
    let unverified = |cause: &(dyn std::error::Error + 'static)| {
        cause.downcast_ref().is_some_and(knarr::archive::Error::is_damage)
            || cause.downcast_ref().is_some_and(knarr::trust::Error::is_refusal)
    };
    match error {
        error if error.is::<Failed>() => 1,
        error if error.chain().any(unverified) || error.is::<knarr::transit::Lost>() => 3,
        error if error.is::<Refused>() => 4,
        _ => 2,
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
