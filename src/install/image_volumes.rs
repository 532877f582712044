//! Where the `VOLUME`s of an app's image are kept: each in a folder of its own within the app's data.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use crate::service::ServiceSpec;
use crate::sha256::Sha256;

/// In the app's data folder.
const FOLDER: &str = "volumes";

/// The variables that an image's `config` sets.
pub(super) fn environment(config: &Value) -> impl Iterator<Item = (&str, &str)> {
    config["Env"].as_array().into_iter().flatten().filter_map(|entry| entry.as_str()?.split_once('='))
}

/// Each `VOLUME` with its folder, or with none if it needs none.
pub(super) fn locate(config: &Value, service: &ServiceSpec, data_dir: &Path) -> BTreeMap<PathBuf, Option<PathBuf>> {
    let declared = config["Volumes"].as_object().into_iter().flat_map(|volumes| volumes.keys());
    let place = |volume: PathBuf| {
        let mounted = service.writable.iter().any(|own| volume.starts_with(own)) || service.readable.contains(&volume);
        let needed = !mounted && volume.parent().is_some() && !is_moved(config, service, &volume, data_dir);
        let folder = needed.then(|| data_dir.join(FOLDER).join(folder_name(&volume)));
        (volume, folder)
    };
    declared.map(|path| place(clean(path))).collect()
}

/// Whether the manifest points a variable at the data folder that the image points into this volume, as with
/// PostgreSQL's `PGDATA`. Such an app may want that folder empty.
fn is_moved(config: &Value, service: &ServiceSpec, volume: &Path, data_dir: &Path) -> bool {
    environment(config).any(|(name, default)| {
        Path::new(default).starts_with(volume) && service.env.get(name).is_some_and(|ours| Path::new(ours) == data_dir)
    })
}

/// The absolute path that a container engine makes of a declared one.
fn clean(declared: &str) -> PathBuf {
    let mut path = PathBuf::from("/");
    for component in Path::new(declared).components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::ParentDir => drop(path.pop()),
            _ => {}
        }
    }
    path
}

/// One name for each path. No volume's folder lies within another's, where the app could replace it by a link.
fn folder_name(volume: &Path) -> String {
    let path = volume.to_string_lossy();
    let name = path[1..].replace('%', "%25").replace('-', "%2D").replace('/', "-");
    if name.len() <= 200 { name } else { hex::encode(Sha256::digest(name)) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_volume_gets_a_folder_unless_it_is_the_apps_data_already() {
        let data = Path::new("/var/lib/db");
        let mut service = ServiceSpec::new("db", "");
        service.writable.push(data.into());
        service.env.insert("PGDATA".into(), "/var/lib/db".into());
        for (declared, seen, folder) in [
            ("/data/", "/data", Some("data")),
            ("a/b", "/a/b", Some("a-b")),
            ("/a-b", "/a-b", Some("a%2Db")),
            ("/../../etc/./x", "/etc/x", Some("etc-x")),
            ("/", "/", None),
            ("/var/lib/db", "/var/lib/db", None),
            ("/var/lib/db/wal", "/var/lib/db/wal", None),
            ("/pg", "/pg", None),
        ] {
            let config = json!({"Volumes": {declared: {}}, "Env": ["PGDATA=/pg/data", "OTHER=/data"]});
            let expected = (seen.into(), folder.map(|name| data.join("volumes").join(name)));
            assert_eq!(locate(&config, &service, data), BTreeMap::from([expected]), "{declared}");
        }
        assert!(locate(&json!({"Volumes": null}), &service, data).is_empty());
    }
}
