//! The values and settings on a command line, and in the files that it names.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow, ensure};

use super::dotenv::{self, Entry};
use crate::text::{self, Bytes};

const LARGEST_VALUE: u64 = 1 << 20;

/// What the command line says.
#[derive(Clone, Debug, Default)]
pub struct Given {
    /// `NAME=VALUE`.
    pub set: Vec<String>,
    /// `NAME=PATH`.
    pub set_file: Vec<String>,
    pub values: Vec<PathBuf>,
}

impl Given {
    /// Gives `take` each name with its text, and whether that is the path of a file. The last of a name counts.
    /// `is_known` picks the names that a values file is expected to set.
    pub fn each(
        &self,
        is_known: &dyn Fn(&str) -> bool,
        mut take: impl FnMut(&str, &str, bool) -> Result<()>,
    ) -> Result<()> {
        for path in &self.values {
            let (text, file) = (decode(path)?, path.display());
            ensure!(!text.contains('\r'), "{file} has lines that end in CR alone; save it with LF");
            let mut seen = BTreeSet::new();
            for Entry { line, name, value } in dotenv::parse(&text, is_known).map_err(|it| anyhow!("{file}, {it:#}"))? {
                ensure!(seen.insert(name), "{file}, line {line}: {name} is given twice; keep one");
                take(name, &value, false).with_context(|| format!("{file}, line {line}"))?;
            }
        }
        for pair in &self.set {
            split(pair).and_then(|(name, value)| take(name, value, false)).context("--set")?;
        }
        for pair in &self.set_file {
            split(pair).and_then(|(name, path)| take(name, path, true)).context("--set-file")?;
        }
        Ok(())
    }

    /// The files that it names.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let contents = self.set_file.iter().filter_map(|pair| Some(Path::new(split(pair).ok()?.1)));
        self.values.iter().map(PathBuf::as_path).chain(contents)
    }

    /// The settings `PREFIX.KEY`, by their keys.
    pub(super) fn settings(&self, prefix: &str) -> Result<BTreeMap<String, String>> {
        let mut settings = BTreeMap::new();
        self.each(&|_| false, |name, text, is_path| {
            if let Some(key) = name.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('.')) {
                settings.insert(key.to_owned(), if is_path { read_text(text.as_ref())? } else { text.to_owned() });
            }
            Ok(())
        })?;
        Ok(settings)
    }
}

/// The text is not shown: it may be a secret.
fn split(pair: &str) -> Result<(&str, &str)> {
    pair.split_once('=').map(|(name, value)| (name.trim(), value)).context("write NAME=VALUE")
}

/// What `--set` gives, or with `is_path` what `--set-file` does.
pub(crate) fn content(name: &str, text: &str, is_path: bool, wants_file: bool) -> Result<Bytes> {
    if is_path {
        return file_content(text.as_ref(), wants_file);
    }
    ensure!(
        !(wants_file && Path::new(text).is_file()),
        "{name} takes a file's content, not its path; use --set-file {name}={text}"
    );
    Ok(text.into())
}

/// What wants a file gets the bytes as they are. Any other value gets the text, less the newline that editors add.
pub(super) fn file_content(path: &Path, wants_file: bool) -> Result<Bytes> {
    if wants_file { read(path) } else { Ok(read_text(path)?.as_str().into()) }
}

fn read_text(path: &Path) -> Result<String> {
    Ok(decode(path)?.trim_end_matches('\n').to_owned())
}

/// UTF-8, or what a byte order mark says: Windows PowerShell writes UTF-16.
fn decode(path: &Path) -> Result<String> {
    let bytes = read(path)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes.as_ref());
    ensure!(!malformed && !text.contains('\0'), "{} is not UTF-8 text; save it as that", path.display());
    Ok(text::clean(&text))
}

fn read(path: &Path) -> Result<Bytes> {
    // A pipe gives its content once, and a command asks several times.
    static PIPES: Mutex<BTreeMap<PathBuf, Vec<u8>>> = Mutex::new(BTreeMap::new());
    let (mut pipes, mut bytes) = (PIPES.lock().expect("no panic under this lock"), Vec::new());
    if let Some(bytes) = pipes.get(path) {
        return Ok(bytes.clone().into());
    }
    fs_err::File::open(path)?.take(LARGEST_VALUE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_VALUE, "{} is larger than 1 MiB, the limit for values", path.display());
    pipes.extend((!path.is_file()).then(|| (path.to_owned(), bytes.clone())));
    Ok(bytes.into())
}
