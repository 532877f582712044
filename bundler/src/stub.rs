//! The executable that goes at the front of an installer.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use object::read::elf::{FileHeader, ProgramHeader};

type Header = object::elf::FileHeader64<object::Endianness>;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Stands in every stub before its version and a NUL.
const MARKER: &[u8] = b"\0knarr-stub-version=";
/// The same, before the list that `build/crates.rs` makes.
const CRATES: &[u8] = b"\0knarr-stub-crates=";

/// An architecture that Knarr installs on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Arch {
    #[cfg_attr(not(target_arch = "aarch64"), default)]
    X86_64,
    #[cfg_attr(target_arch = "aarch64", default)]
    Aarch64,
}

impl Arch {
    /// From the first bytes of an ELF file.
    pub fn of_elf(head: &[u8]) -> Option<Self> {
        match head.get(18..20)? {
            [62, 0] => Some(Self::X86_64),
            [183, 0] => Some(Self::Aarch64),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    pub fn debian_name(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Aarch64 => "arm64",
        }
    }
}

/// Where the stub that came with this program is.
pub fn beside() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("knarr-stub"))
}

pub struct Stub {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub arch: Arch,
}

impl Stub {
    /// Reads the given stub, or the one beside this program. It must be static, and of this program's version.
    pub fn load(given: Option<&Path>) -> Result<Self> {
        let path = match given {
            Some(path) => path.to_owned(),
            None => beside()?,
        };
        let remedy = format!("put knarr-stub {VERSION} beside knarr, or name it with --stub");
        let bytes = fs_err::read(&path).with_context(|| format!("there is no stub; {remedy}"))?;
        let arch = examine(&bytes).map_err(|error| anyhow::anyhow!("{} {error}; {remedy}", path.display()))?;
        Ok(Self { path, bytes, arch })
    }

    /// That of the given stub, or else this machine's.
    pub fn arch_of(given: Option<&Path>) -> Result<Arch> {
        given.map_or(Ok(Arch::default()), |path| Ok(Self::load(Some(path))?.arch))
    }

    /// The crates that it was built from: a name, a version and perhaps a licence on each line.
    pub fn crates(&self) -> Result<&str> {
        let list = marked(&self.bytes, CRATES).and_then(|list| str::from_utf8(list).ok());
        list.with_context(|| format!("{} does not list its crates; install knarr again", self.path.display()))
    }
}

fn marked<'a>(bytes: &'a [u8], marker: &[u8]) -> Option<&'a [u8]> {
    bytes[memchr::memmem::find(bytes, marker)? + marker.len()..].split(|&byte| byte == 0).next()
}

/// Whether these first bytes are those of an executable that needs no loader.
pub fn is_static(head: &[u8]) -> bool {
    let order = object::Endianness::Little;
    let segments = Header::parse(head).and_then(|header| header.program_headers(order, head));
    segments.is_ok_and(|segments| segments.iter().all(|it| it.p_type(order) != object::elf::PT_INTERP))
}

fn examine(bytes: &[u8]) -> Result<Arch> {
    Header::parse(bytes).context("is not a 64-bit Linux executable")?;
    let arch = Arch::of_elf(bytes).context("is for neither x86_64 nor aarch64")?;
    ensure!(is_static(bytes), "is dynamically linked, so it would depend on the site's libraries");
    let version = marked(bytes, MARKER).context("is not a Knarr stub")?;
    ensure!(version == VERSION.as_bytes(), "is the stub of Knarr {}", version.escape_ascii());
    Ok(arch)
}
