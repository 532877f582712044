//! Which program this is: the one stub has several roles.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use knarr::archive::Archive;
use knarr::layout::Layout;

/// What a first part's stub is called once it runs from memory. Its first argument is then the part's path.
pub const FIRST_PART: &str = "knarr-first-part";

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
