//! The files of this machine that a site of namespaces is shown: each program with its links, libraries and folders.

use std::collections::{BTreeMap, BTreeSet};
use std::env::consts::ARCH;
use std::path::{Component, Path, PathBuf};

use knarr::internal::needs::SystemLibraries;
use knarr::internal::process::{SYSTEM_PATH, is_executable};

use crate::import::{Program, is_library};

/// Programs whose folders have other names than they have.
const ALIASES: [(&str, &str); 3] = [("git", "git-core"), ("node", "nodejs"), ("perl", "perl-base")];

pub struct Supply {
    libraries: SystemLibraries,
    /// No file or folder of these is shown.
    hidden: Vec<PathBuf>,
    seen: BTreeSet<PathBuf>,
    /// Each with its target.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// They lie behind no link.
    files: BTreeSet<PathBuf>,
}

impl Supply {
    pub fn new(hidden: Vec<PathBuf>) -> Self {
        let (seen, links, files) = <_>::default();
        Self { libraries: SystemLibraries::read(), hidden, seen, links, files }
    }

    /// The files and folders, but for those within another.
    pub fn places(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().filter(|path| !self.is_within_a_folder(path))
    }

    pub fn is_within_a_folder(&self, path: &Path) -> bool {
        path.ancestors().skip(1).any(|folder| self.files.contains(folder))
    }

    /// Adds a program by its path or its name, with its libraries. Gives its real path.
    pub fn add_program(&mut self, name: &str) -> Option<PathBuf> {
        let on_path = std::env::split_paths(SYSTEM_PATH).map(|folder| folder.join(name));
        // A script may name `/bin/sh`, whichever is found first.
        Vec::from_iter(on_path.filter(|path| is_executable(path)).filter_map(|path| self.add(&path))).into_iter().next()
    }

    /// The same with the folders that are its own, such as Python's library. The name may also be such a folder's.
    pub fn add_software(&mut self, name: &str) {
        let program = self.add_program(name).or_else(|| name.starts_with('/').then(|| self.add(name.as_ref()))?);
        let home = program.as_deref().and_then(Path::parent).filter(|it| it.ends_with("bin")).and_then(Path::parent);
        if let Some(home) = home.filter(|home| !["/", "/usr", "/usr/local"].map(Path::new).contains(home)) {
            self.add(home);
        }
        let real = program.as_deref().and_then(Path::file_name).and_then(|name| name.to_str()).unwrap_or(name);
        let stem = real.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let aliases = ALIASES.iter().filter(|(program, _)| *program == stem).map(|(_, folder)| *folder);
        let parents = format!("/usr/lib /usr/lib64 /usr/lib/{ARCH}-linux-gnu /usr/libexec /usr/share");
        for name in [real, stem].into_iter().chain(aliases).filter(|name| !name.is_empty() && !name.contains('/')) {
            for folder in parents.split(' ').map(|parent| Path::new(parent).join(name)).filter(|it| it.is_dir()) {
                self.add(&folder);
            }
        }
    }

    pub fn add_library(&mut self, name: &str, folders: &[String]) {
        let own = folders.iter().map(|folder| Path::new(folder).join(name));
        for path in Vec::from_iter(own.chain(self.libraries.candidates(name)).filter(|path| path.is_file())) {
            self.add(&path);
        }
    }

    /// Adds a file or a folder with all that it leads to, and gives its real path.
    pub fn add(&mut self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok().filter(|real| !self.is_hidden(real))?;
        if self.seen.insert(path.to_owned()) {
            self.add_links(path);
        }
        if !self.files.insert(real.clone()) {
            return Some(real);
        }
        for entry in walkdir::WalkDir::new(&real).into_iter().flatten() {
            let is_code = || {
                entry.depth() == 0 || is_library(entry.file_name().as_encoded_bytes()) || is_executable(entry.path())
            };
            if entry.path_is_symlink() {
                // One that leads to a folder might bring in half of the machine.
                entry.path().is_file().then(|| self.add(entry.path()));
            } else if entry.file_type().is_file() && is_code() {
                self.add_needs_of(entry.path());
            }
        }
        Some(real)
    }

    fn is_hidden(&self, path: &Path) -> bool {
        self.hidden.iter().any(|hidden| path.starts_with(hidden) || hidden.starts_with(path))
    }

    fn add_needs_of(&mut self, file: &Path) {
        let Some(Program::Elf(elf)) = Program::of_file(file).ok().flatten() else { return };
        elf.loader.and_then(|loader| self.add(loader.as_ref()));
        let origin = file.parent().unwrap_or(file).to_string_lossy();
        let folders = elf.folders.iter().map(|it| it.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin));
        let folders = Vec::from_iter(folders.filter(|folder| folder.starts_with('/')));
        for (name, _) in &elf.libraries {
            if self.seen.insert(format!("{name} in {folders:?}").into()) {
                self.add_library(name, &folders);
            }
        }
    }

    /// Notes each link on the way to a file that is there.
    fn add_links(&mut self, path: &Path) {
        let (mut here, mut rest) = (PathBuf::new(), path.components());
        while let Some(component) = rest.next() {
            if component == Component::ParentDir {
                here.pop();
                continue;
            }
            let next = here.join(component);
            if let Ok(target) = next.read_link() {
                self.links.insert(next, target.clone());
                return self.add_links(&here.join(target).join(rest).components().collect::<PathBuf>());
            }
            here = next;
        }
    }
}
