//! Makes an image of an app's bundle. The same inputs give the same digest.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use knarr::internal::docker::items;
use knarr::layout::Layout;
use knarr::product::ComponentSpec;
use serde_json::{Value, json};
use tar::{EntryType, Header};

use super::layout::{CONFIG, Image, LAYER, blob_path, read_json, scratch};
use crate::import::Bundle;
use crate::stub::Arch;

/// The bundle at `/opt/APP/current`, on `base` or on nothing.
pub fn build(app: &ComponentSpec, bundle: &Bundle, base: Option<&Image>, arch: Arch) -> Result<Image> {
    let image = Image::empty()?;
    let mut layers = Vec::new();
    let mut config = json!({"architecture": arch.debian_name(), "os": "linux", "rootfs": {"type": "layers"}});
    if let Some(base) = base {
        let manifest = base.manifest()?;
        config = read_json(&blob_path(base.path(), &manifest["config"])?)?;
        for layer in items(&manifest["layers"]) {
            image.copy(base.path(), layer)?;
            // An OCI manifest cannot list a layer under Docker's name for the same format.
            let kind = layer["mediaType"].as_str().unwrap_or_default();
            let kind = kind.replace("application/vnd.docker.image.rootfs.diff.tar", LAYER).replace("tar.", "tar+");
            layers.push(json!({"mediaType": kind, "digest": layer["digest"], "size": layer["size"]}));
        }
    }

    let scratch = scratch()?;
    let tree = crate::import::as_folder(bundle, scratch.path())?;
    let home = Layout::new("/").app_dir(&app.name);
    let layer = image.add(LAYER, |out| write_layer(out, &tree, home.strip_prefix("/")?))?;

    let append = |list: &mut Value, item: Value| *list = items(list).iter().cloned().chain([item]).collect();
    append(&mut config["rootfs"]["diff_ids"], layer["digest"].clone());
    if config["history"].is_array() {
        append(&mut config["history"], json!({"created_by": "knarr build"}));
    }
    let exec = app.exec.strip_prefix("${{ app_dir }}/").unwrap_or(&app.exec);
    let run = &mut config["config"];
    run["Entrypoint"] = json!([home.join(exec)]);
    run["Cmd"] = Value::Null;
    run["WorkingDir"] = json!(home);
    run["StopSignal"] = format!("SIG{}", app.stop.signal).into();
    layers.push(layer);
    let config = image.add_json(CONFIG, &config)?;
    image.compose(&config, &layers)
}

/// Everything is root's, and has no time.
fn write_layer(out: &mut dyn Write, tree: &Path, home: &Path) -> Result<()> {
    let header = |kind, mode, size| {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(size);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        header
    };
    let mut tar = tar::Builder::new(out);
    let mut folders: Vec<(&Path, u32)> = home.ancestors().take(3).map(|folder| (folder, 0o755)).collect();
    folders.push(("tmp".as_ref(), 0o1777));
    for (folder, mode) in folders.into_iter().rev() {
        tar.append_data(&mut header(EntryType::Directory, mode, 0), folder, std::io::empty())?;
    }
    for entry in walkdir::WalkDir::new(tree).min_depth(1).sort_by_file_name() {
        let entry = entry?;
        let (meta, name) = (fs_err::symlink_metadata(entry.path())?, home.join(entry.path().strip_prefix(tree)?));
        // As root's, a set-user-id file would grant more than it did.
        let mode = meta.mode() & 0o1777;
        if meta.is_symlink() {
            tar.append_link(&mut header(EntryType::Symlink, 0o777, 0), name, fs_err::read_link(entry.path())?)?;
        } else if meta.is_dir() {
            tar.append_data(&mut header(EntryType::Directory, mode, 0), name, std::io::empty())?;
        } else {
            let (mut file, stamp) = (fs_err::File::open(entry.path())?, knarr::internal::archive::Stamp::of(&meta));
            tar.append_data(&mut header(EntryType::Regular, mode, meta.len()), name, &mut file)?;
            stamp.check(&file.metadata()?, entry.path())?;
        }
    }
    Ok(tar.finish()?)
}
