//! Small images that run: BusyBox, and a layer with a version.

use std::io::Write;

use serde_json::{Value, json};
use tar::{EntryType, Header};

use crate::support::Project;
use crate::support::image::{ARCH, digest};

/// The user that owns `/data` in them.
pub const USER: u64 = 70;

/// A tar of folders, which end in `/`, of links, whose content starts with `->`, and of files. Each has an owner.
pub fn layer(entries: &[(&str, u64, &[u8])]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for &(path, owner, content) in entries {
        let mut header = Header::new_gnu();
        header.set_mode(if path == "tmp/" { 0o1777 } else { 0o755 });
        header.set_uid(owner);
        header.set_gid(owner);
        header.set_size(0);
        if let Some(target) = content.strip_prefix(b"->") {
            header.set_entry_type(EntryType::Symlink);
            tar.append_link(&mut header, path, str::from_utf8(target).unwrap()).unwrap();
        } else {
            header.set_entry_type(if path.ends_with('/') { EntryType::Directory } else { EntryType::Regular });
            header.set_size(content.len() as u64);
            tar.append_data(&mut header, path, content).unwrap();
        }
    }
    tar.into_inner().unwrap()
}

pub fn busybox() -> Vec<u8> {
    let program = fs_err::read(knarr::internal::process::find("busybox").unwrap()).unwrap();
    let applets =
        ["sh", "httpd", "cat", "wget", "sleep", "rm", "true", "ls", "touch"].map(|name| format!("bin/{name}"));
    let mut entries = vec![("bin/", 0, &b""[..]), ("bin/busybox", 0, &program), ("tmp/", 0, b"")];
    entries.extend([("data/", USER, &b""[..]), ("data/seed", USER, b"from the image"), ("scratch/", USER, b"")]);
    entries.extend(applets.iter().map(|applet| (applet.as_str(), 0, &b"->busybox"[..])));
    layer(&entries)
}

impl Project {
    /// Writes the layout `folder`, with these layers in gzip for each architecture. Gives the first one's id.
    pub fn layout(&self, folder: &str, architectures: &[&str], layers: &[&[u8]]) -> String {
        let blob = |kind: &str, bytes: &[u8]| {
            self.write(&format!("{folder}/blobs/{}", digest(bytes).replace(':', "/")), bytes);
            json!({"mediaType": format!("application/vnd.oci.image.{kind}"), "digest": digest(bytes), "size": bytes.len()})
        };
        let packed = |tar: &&[u8]| {
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
            gzip.write_all(tar).unwrap();
            blob("layer.v1.tar+gzip", &gzip.finish().unwrap())
        };
        let (packed, ids) =
            (Vec::from_iter(layers.iter().map(packed)), Vec::from_iter(layers.iter().map(|it| digest(it))));
        let config = |arch: &str| {
            let settings = json!({"Env": ["PATH=/bin"], "Cmd": ["sleep", "1000"], "Volumes": {"/scratch": {}}});
            json!({"os": "linux", "architecture": arch, "config": settings, "rootfs": {"type": "layers", "diff_ids": ids}}).to_string()
        };
        let document = |kind: &str, mut body: Value| {
            (body["schemaVersion"], body["mediaType"]) = (2.into(), format!("application/vnd.oci.image.{kind}").into());
            blob(kind, body.to_string().as_bytes())
        };
        let manifest = |arch: &&str| {
            let config = blob("config.v1+json", config(arch).as_bytes());
            let mut entry = document("manifest.v1+json", json!({"config": config, "layers": packed}));
            entry["platform"] = json!({"os": "linux", "architecture": arch});
            entry
        };
        let index = document("index.v1+json", json!({"manifests": Vec::from_iter(architectures.iter().map(manifest))}));
        self.write(&format!("{folder}/index.json"), json!({"schemaVersion": 2, "manifests": [index]}).to_string());
        self.write(&format!("{folder}/oci-layout"), r#"{"imageLayoutVersion": "1.0.0"}"#);
        digest(config(architectures[0]).as_bytes())
    }

    /// Writes the layout `folder`, whose `/version` has this text.
    pub fn runnable(&self, folder: &str, version: &str) -> String {
        self.layout(folder, &[ARCH], &[&busybox(), &layer(&[("version", 0, version.as_bytes())])])
    }
}
