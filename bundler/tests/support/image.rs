//! Container images, written by hand.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Project;

pub const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

pub fn config(arch: &str, layer: &[u8]) -> String {
    json!({"os": "linux", "architecture": arch, "rootfs": {"type": "layers", "diff_ids": [digest(layer)]}}).to_string()
}

impl Project {
    /// Writes a blob of the layout `image`, and gives its descriptor.
    pub fn blob(&self, kind: &str, bytes: impl AsRef<[u8]>) -> Value {
        let (bytes, digest) = (bytes.as_ref(), digest(bytes.as_ref()));
        self.write(&format!("image/blobs/{}", digest.replace(':', "/")), bytes);
        json!({"mediaType": format!("application/vnd.oci.image.{kind}"), "digest": digest, "size": bytes.len()})
    }

    /// Writes the layout `image`, of one layer and with these `settings`, such as `Cmd`.
    pub fn image_with(&self, settings: &Value, layer: &[u8]) {
        let mut config: Value = serde_json::from_str(&config(ARCH, layer)).unwrap();
        config["config"] = settings.clone();
        let (config, layer) = (self.blob("config.v1+json", config.to_string()), self.blob("layer.v1.tar", layer));
        let manifest = json!({"schemaVersion": 2, "config": config, "layers": [layer]});
        let manifest = self.blob("manifest.v1+json", manifest.to_string());
        self.write("image/index.json", json!({"manifests": [manifest]}).to_string());
    }

    /// Writes the layouts `one` and `two`, which have the same layer. Gives a manifest's `images` with both.
    pub fn images_that_share(&self, layer: &[u8]) -> &'static str {
        for name in ["one", "two"] {
            self.image_with(&json!({"Cmd": [name]}), layer);
            fs_err::rename(self.path("image"), self.path(name)).unwrap();
        }
        r#"images: {"one": "one", "two": "two"},"#
    }

    /// Writes the layout `image`, with an index of these architectures. Gives the digests of the first one's manifest
    /// and of the index.
    pub fn image(&self, architectures: &[&str], layer: &[u8]) -> [String; 2] {
        let manifest = |arch: &&str| {
            let (config, layer) = (self.blob("config.v1+json", config(arch, layer)), self.blob("layer.v1.tar", layer));
            let manifest = json!({"schemaVersion": 2, "config": config, "layers": [layer]});
            let mut entry = self.blob("manifest.v1+json", format!("{manifest:#}"));
            entry["platform"] = json!({"os": "linux", "architecture": arch});
            entry
        };
        let manifests: Vec<Value> = architectures.iter().map(manifest).collect();
        let index = self.blob("index.v1+json", json!({"schemaVersion": 2, "manifests": manifests}).to_string());
        self.write("image/index.json", json!({"manifests": [index, index]}).to_string());
        [&manifests[0], &index].map(|entry| entry["digest"].as_str().unwrap().to_owned())
    }
}
