//! An app that is named like a package's folders or service. Knarr and the package manager would both own them.

use std::path::{Path, PathBuf};

use knarr::layout::Layout;

use super::file::PackageFile;
use crate::check::document::Location;

pub fn check(app: &str, carried: &[&PackageFile], location: &Location) {
    let layout = Layout::new("/");
    let folders =
        [Layout::config_dir, Layout::data_dir, Layout::log_dir, Layout::software_dir].map(|it| it(&layout, app));
    let units = ["/etc", "/lib", "/usr/lib"].map(|home| format!("{home}/systemd/system/{app}.service"));
    let services = units.into_iter().chain([format!("/etc/init.d/{app}")]).map(PathBuf::from);
    let places: Vec<_> = folders.iter().cloned().chain(services).collect();
    let remedy = format!("give the app another name, such as `{app}-app`");

    let ships = |file: &PackageFile, place: &Path| {
        file.contents.iter().any(|path| place.strip_prefix("/").is_ok_and(|place| path.starts_with(place)))
    };
    if let Some((name, place)) = find(carried, &places, ships) {
        location
            .error(format!("the package `{name}` has {place}, which Knarr needs for an app of this name; {remedy}"));
    } else if let Some((name, place)) = find(carried, &folders, |file, folder| mentions(&file.scripts, folder)) {
        location.warn(format!(
            "a script of the package `{name}` names {place}, which Knarr needs for an app of this name; if it writes there, {remedy}"
        ));
    }
}

/// The first package and place for which `claims` holds.
fn find<'a>(
    carried: &[&'a PackageFile],
    places: &'a [PathBuf],
    claims: impl Fn(&PackageFile, &Path) -> bool,
) -> Option<(&'a str, std::path::Display<'a>)> {
    let mut pairs = places.iter().flat_map(|place| carried.iter().map(move |file| (*file, place)));
    pairs.find(|(file, place)| claims(file, place)).map(|(file, place)| (file.package.name.as_str(), place.display()))
}

fn mentions(script: &str, folder: &Path) -> bool {
    let mut words = script.split(|c: char| !c.is_alphanumeric() && !"/-_.".contains(c));
    words.any(|word| Path::new(word).starts_with(folder))
}
