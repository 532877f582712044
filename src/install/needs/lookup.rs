//! Looking for a need where the kernel, `env` and the dynamic loader would.

use std::env::consts::ARCH;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::list::{Kind, Need};
use crate::process;
use crate::service::ServiceSpec;

/// Those of the `needs` that this node does not meet for `service`.
pub fn unmet(service: &ServiceSpec, needs: &[Need]) -> Vec<Need> {
    let variable = |name: &str| service.env.get(name).or(service.secret_env.get(name)).map(String::as_str);
    let folders = |list: &str| list.split(':').map(|folder| service.working_dir.join(folder)).collect::<Vec<_>>();
    let programs = folders(variable("PATH").unwrap_or(process::SYSTEM_PATH));
    let libraries = variable("LD_LIBRARY_PATH").map(folders).unwrap_or_default();
    // Another app's release may not be there yet, and may hold anything.
    let in_other_app =
        |folder: &PathBuf| !folder.starts_with(&service.working_dir) && folder.iter().any(|name| name == "current");
    let system = SystemLibraries::read();
    let is_met = |need: &Need| match need.kind {
        Kind::LinkTarget => Path::new(&need.name).exists(),
        Kind::Library => {
            let own = libraries.iter().cloned().chain(need.folders.iter().map(PathBuf::from));
            let mut files = own.map(|folder| folder.join(&need.name)).chain(system.candidates(&need.name));
            libraries.iter().any(in_other_app) || files.any(|file| has_version(&file, need.version.as_deref()))
        }
        _ if need.name.starts_with('/') => process::is_executable(Path::new(&need.name)),
        _ => programs.iter().any(|folder| in_other_app(folder) || process::is_executable(&folder.join(&need.name))),
    };
    needs.iter().filter(|need| !is_met(need)).cloned().collect()
}

/// Where glibc's loader and musl's look.
pub struct SystemLibraries {
    cached: Vec<PathBuf>,
    folders: Vec<PathBuf>,
}

impl SystemLibraries {
    pub fn read() -> Self {
        // Every format of the cache ends in a table of strings, which has each library's path.
        let cache = std::fs::read("/etc/ld.so.cache").unwrap_or_default();
        let paths = cache.split(|byte| *byte == 0).filter(|text| text.starts_with(b"/"));
        let musl = std::fs::read_to_string(format!("/etc/ld-musl-{ARCH}.path")).unwrap_or_default();
        let usual = format!(
            "/lib/{ARCH}-linux-gnu:/usr/lib/{ARCH}-linux-gnu:/lib64:/usr/lib64:/lib:/usr/lib:/usr/local/lib:{musl}"
        );
        Self {
            cached: paths.map(|path| OsStr::from_bytes(path).into()).collect(),
            folders: usual.split([':', '\n']).filter(|folder| !folder.is_empty()).map(PathBuf::from).collect(),
        }
    }

    pub fn candidates(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        let cached = self.cached.iter().filter(move |path| path.ends_with(name)).cloned();
        cached.chain(self.folders.iter().map(move |folder| folder.join(name)))
    }
}

/// Whether `library` is there, and names `version`. The loader also takes one that has no versions of that family.
fn has_version(library: &Path, version: Option<&str>) -> bool {
    let Some((version, (family, _))) = version.and_then(|version| Some((version, version.split_once('.')?))) else {
        return library.is_file();
    };
    let Some(bytes) = library.is_file().then(|| std::fs::read(library).ok()).flatten() else { return false };
    let versions = || bytes.split(|byte| *byte == 0).filter(|text| text.starts_with(family.as_bytes()));
    versions().any(|known| known == version.as_bytes()) || versions().next().is_none()
}
