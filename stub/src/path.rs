//! The paths that a user names on a command line.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

/// The absolute path, with no links in the part of it that exists.
pub fn real(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let existing = path.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(&path);
    Ok(fs_err::canonicalize(existing)?.join(path.strip_prefix(existing)?))
}

/// Refuses an `-o` that names anything but a plain or a new file, or one of the command's inputs.
pub fn check_output<'a>(output: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let name = output.display();
    let fit = (output.is_file() || !output.exists()) && !name.to_string().ends_with('/');
    ensure!(fit, "{name} is not a plain file; give -o the name of one");
    let output = real(output)?;
    let is_input = inputs.into_iter().any(|input| real(input).is_ok_and(|input| input == output));
    ensure!(!is_input, "{name} is an input of this command; give -o another name");
    Ok(())
}
