//! What all checks share: the manifest, and ways to find its entries and the files that it names.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use knarr::internal::fsx;
use knarr::internal::product::CertificateSpec;
use knarr::internal::text::suggest;

use super::document::Location;
use crate::manifest::Manifest;
use crate::stub::Arch;

/// How many mistakes get a suggestion. Each is compared with every known name, and may list them all.
const MAX_SUGGESTIONS: usize = 100;

/// What every check needs.
pub(super) struct Checker<'a> {
    pub(super) manifest: &'a Manifest,
    pub(super) root: Location<'a>,
    pub(super) folder: &'a Path,
    pub(super) arch: Arch,
    pub(super) inputs: RefCell<Vec<PathBuf>>,
    /// How many have been asked for.
    pub(super) suggestions: Cell<usize>,
}

impl<'a> Checker<'a> {
    /// The location of an entry of `machines`, `apps`, `modules` or `values`.
    pub(super) fn entry(&self, section: &str, name: &str) -> Location<'a> {
        self.root.get(section).get(name)
    }

    /// The names in a section, also of entries that could not be read: those have been reported already.
    pub(super) fn declared(&self, section: &str) -> Vec<&'a str> {
        if self.root.has(section) { self.root.get(section).names() } else { Vec::new() }
    }

    /// Whether `name` is among those that are [`declared`](Self::declared).
    pub(super) fn declares(&self, section: &str, name: &str) -> bool {
        self.root.has(section) && self.root.get(section).has(name)
    }

    /// Says which of the `known` names was probably meant.
    pub(super) fn suggest<S: AsRef<str>>(&self, name: &str, known: impl FnOnce() -> Vec<S>) -> String {
        let earlier = self.suggestions.replace(self.suggestions.get() + 1);
        if earlier < MAX_SUGGESTIONS { suggest(name, known()) } else { "check its spelling".to_owned() }
    }

    /// Whether a section has this entry. Says at `location` if it has not.
    pub(super) fn find(&self, section: &str, name: &str, location: &Location) -> bool {
        let found = self.declares(section, name);
        if !found {
            let remedy = self.suggest(name, || self.declared(section));
            location.error(format!("`{name}` is not among the manifest's `{section}`; {remedy}"));
        }
        found
    }

    fn is_certificate(&self, name: &str) -> bool {
        self.manifest.values.get(name).is_some_and(|value| value.0.certificate.is_some())
    }

    /// Which part of a certificate `name` is, if it is one.
    pub(super) fn certificate_part<'n>(&self, name: &'n str) -> Option<&'n str> {
        let (value, part) = name.rsplit_once('.')?;
        (self.is_certificate(value) && CertificateSpec::PARTS.contains(&part)).then_some(part)
    }

    pub(super) fn is_secret(&self, name: &str) -> bool {
        self.manifest.values.get(name).is_some_and(|value| value.0.secret) || self.certificate_part(name) == Some("key")
    }

    /// What to write instead, if `name` is a whole certificate or a part that it does not have.
    pub(super) fn misused_certificate(&self, name: &str) -> Option<String> {
        let unknown = !self.declares("values", name) && self.certificate_part(name).is_none();
        let before_dot = name.rsplit_once('.').filter(|_| unknown).map(|(value, _)| value);
        let value = [name].into_iter().chain(before_dot).find(|it| self.is_certificate(it))?;
        Some(format!("`{value}` is a certificate; use `{value}.cert`, `{value}.key` or `{value}.ca`"))
    }

    /// Whether `name` is a value with content, or a certificate's part. Says at `location` if it is not.
    pub(super) fn find_value(&self, name: &str, location: &Location) -> bool {
        if let Some(mistake) = self.misused_certificate(name) {
            location.error(mistake);
            return false;
        }
        self.certificate_part(name).is_some() || self.find("values", name, location)
    }

    /// Finds the file or folder that is named at `location`.
    pub(super) fn path(&self, location: &Location, written: &str) -> Option<PathBuf> {
        let path = self.folder.join(written);
        match path.metadata() {
            _ if written.is_empty() => location.error("the path is empty; write \".\" for the manifest's own folder"),
            Ok(_) => {
                self.inputs.borrow_mut().push(path.clone());
                return Some(path);
            }
            Err(error) => {
                let folder = Path::new(".").join(path.parent()?);
                let nearest = self.suggest(&path.file_name().unwrap_or_default().to_string_lossy(), || {
                    let beside = fsx::entries(&folder).unwrap_or_default();
                    beside.iter().filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect()
                });
                let remedy = if nearest.ends_with('?') { &nearest } else { "paths start at the manifest's folder" };
                location.error(format!("cannot open {}: {error}; {remedy}", path.display()));
            }
        }
        None
    }

    /// Finds the plain, readable file that is named at `location`.
    pub(super) fn file(&self, location: &Location, written: &str) -> Option<PathBuf> {
        let path = self.path(location, written)?;
        let open = || {
            ensure!(path.is_file(), "{} is not a plain file; name one", path.display());
            Ok(fs_err::File::open(&path)?)
        };
        location.ok(open()).map(|_| path)
    }
}
