//! Reading a carried image, which is an OCI layout with one manifest.

use anyhow::{Context, Result};
use serde_json::Value;

use super::payload::Payload;

/// Where a layout has the blob with this digest.
pub(crate) fn blob_path(digest: &str) -> String {
    format!("blobs/{}", digest.replace(':', "/"))
}

/// The same for the blob that a descriptor names.
pub(super) fn described_blob(descriptor: &Value) -> Result<String> {
    descriptor["digest"].as_str().map(blob_path).context("a carried image names a blob without its digest")
}

pub(super) fn manifest(payload: &Payload, part: &str) -> Result<Value> {
    read(payload, part, &described_blob(&read(payload, part, "index.json")?["manifests"][0])?)
}

/// The settings of its containers. A probe holds no images, and gives null.
pub(super) fn config(payload: &Payload, part: &str) -> Result<Value> {
    if payload.is_probe() || !payload.has(part) {
        return Ok(Value::Null);
    }
    Ok(read(payload, part, &described_blob(&manifest(payload, part)?["config"])?)?["config"].take())
}

fn read(payload: &Payload, part: &str, file: &str) -> Result<Value> {
    let mut bytes = Vec::new();
    payload.stream(part, file, &mut |run| {
        bytes.extend_from_slice(run);
        Ok(())
    })?;
    serde_json::from_slice(&bytes).with_context(|| format!("{file} of {part}"))
}
