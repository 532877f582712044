//! What every kind of new project needs: a name, paths from its folder, and what to do next.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;

use crate::check::MANIFEST;

/// The folder's own name, made fit for a product and for the account of its app.
pub fn product_name(folder: &Path) -> String {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words: Vec<&str> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name: String = words.join("-").chars().take(31).collect();
    if ["", "knarr", "machine"].contains(&name.as_str()) { "site".to_owned() } else { name }
}

pub fn relative(folder: &Path, file: &Path) -> Result<String> {
    let parent = file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let (from, to) =
        (fs_err::canonicalize(folder)?, fs_err::canonicalize(parent)?.join(file.file_name().unwrap_or_default()));
    let shared = from.components().zip(to.components()).take_while(|(one, other)| one == other).count();
    let path: PathBuf =
        from.components().skip(shared).map(|_| Component::ParentDir).chain(to.components().skip(shared)).collect();
    Ok(if from == to { ".".to_owned() } else { path.display().to_string() })
}

pub fn place(folder: &Path) -> String {
    if folder == Path::new(".") { "this folder".to_owned() } else { folder.display().to_string() }
}

/// `about` says what the project is for, and what to look at first.
pub fn print_next_steps(folder: &Path, name: &str, about: &str) -> Result<()> {
    knarr_stub::output::print(format!(
        "\
Wrote {MANIFEST} and flow.ron in {}, {about}. Then, there:

  knarr check
  knarr keygen ../release.key
  knarr build --key ../release.key -o ../{name}.run
",
        place(folder)
    ))
}
