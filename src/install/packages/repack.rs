//! Making a `.deb` of an installed package, as `dpkg-repack` does. dpkg has no other way back from a failed upgrade.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::fsx;
use crate::process::{Command, command};

/// Fields of dpkg's status file that no control file has.
const STATUS_FIELDS: [&str; 5] = ["Status:", "Conffiles:", "Config-Version:", "Triggers-Pending:", "Triggers-Awaited:"];

fn untranslated(program: &str) -> Command {
    let mut command = command(program);
    command.env("LC_ALL", "C");
    command
}

/// Copies an installed package into `tree`, laid out for [`build`].
pub(super) fn save(package: &str, tree: &Path) -> Result<()> {
    let query = |option| untranslated("dpkg-query").args([option, package]).run();
    let (status, listed) = (query("--status")?, query("--listfiles")?);
    // An edited configuration file stays out, or dpkg would take the edit for the package's own text.
    let verified = untranslated("dpkg").args(["--verify", package]).output()?.stdout;
    let verified = String::from_utf8_lossy(&verified);
    let edited: BTreeSet<_> = verified.lines().filter_map(|line| Some(line.split_once(" c /")?.1)).collect();
    let mut files = files(&listed);
    let parents: BTreeSet<_> = files.iter().filter_map(|(name, _)| Path::new(*name).parent()).collect();
    files.retain(|(name, place)| {
        let place = Path::new("/").join(place);
        // A folder of the package may be a link here, as /lib is.
        let linked_folder = place.is_symlink() && parents.contains(Path::new(name));
        fsx::exists(&place) && !linked_folder && !edited.contains(name)
    });

    fsx::make_dir(tree.parent().unwrap_or(tree), 0o700)?;
    fsx::make_dir(&tree.join("DEBIAN"), 0o755)?;
    let (archive, places) = (fsx::draft_of(tree), String::from_iter(files.iter().flat_map(|(_, place)| [place, "\0"])));
    let from_list = ["--directory=/", "--no-recursion", "--null", "--files-from=-"];
    command("tar").arg("-cf").arg(&archive).args(from_list).input(places.as_bytes())?.run()?;
    command("tar").arg("-xpf").arg(&archive).arg("-C").arg(tree).run()?;
    fsx::remove(&archive)?;
    for (name, place) in files.iter().filter(|(name, place)| name != place) {
        fsx::make_dir(tree.join(name).parent().unwrap_or(tree), 0o755)?;
        fs_err::rename(tree.join(place), tree.join(name))?;
    }

    for script in query("--control-path")?.lines().map(Path::new) {
        fs_err::copy(script, tree.join("DEBIAN").join(script.extension().unwrap_or_default()))?;
    }
    let (mut control, mut conffiles, mut field) = (String::new(), String::new(), "");
    for line in status.lines() {
        if !line.starts_with([' ', '\t']) {
            field = line.split_whitespace().next().unwrap_or_default();
        }
        if !STATUS_FIELDS.contains(&field) {
            control.extend([line, "\n"]);
        } else if let Some((name, _)) = line.strip_prefix(" /").and_then(|line| line.rsplit_once(' '))
            && files.iter().any(|(file, _)| *file == name)
        {
            conffiles.extend(["/", name, "\n"]);
        }
    }
    fs_err::write(tree.join("DEBIAN/conffiles"), conffiles)?;
    Ok(fs_err::write(tree.join("DEBIAN/control"), control)?)
}

/// Each file of `dpkg-query --listfiles`, and where it lies if it is diverted. Both are relative to `/`.
fn files(listed: &str) -> Vec<(&str, &str)> {
    let mut files = Vec::<(&str, &str)>::new();
    for line in listed.lines().filter(|line| *line != "/.") {
        if let Some(name) = line.strip_prefix('/') {
            files.push((name, name));
        } else if let (Some((how, place)), Some(last)) = (line.split_once(" to: /"), files.last_mut())
            && how != "package diverts others"
        {
            last.1 = place;
        }
    }
    files
}

/// Makes the package file of a tree, beside it.
pub(super) fn build(tree: &Path) -> Result<PathBuf> {
    let file = PathBuf::from(format!("{}_saved.deb", tree.display()));
    command("dpkg-deb").args(["--nocheck", "-Znone", "--build"]).arg(tree).arg(&file).run()?;
    Ok(file)
}
