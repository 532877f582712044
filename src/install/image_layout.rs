//! Reading a carried image, which is an OCI layout with one manifest.

use anyhow::{Context, Result};
use serde_json::Value;

use super::payload::Payload;

/// Where a layout has the blob that a descriptor names.
pub(super) fn blob_path(descriptor: &Value) -> Result<String> {
    let digest = descriptor["digest"].as_str().context("a carried image names a blob without its digest")?;
    Ok(format!("blobs/{}", digest.replace(':', "/")))
}

pub(super) fn manifest(payload: &Payload, part: &str) -> Result<Value> {
    read(payload, part, &blob_path(&read(payload, part, "index.json")?["manifests"][0])?)
}

/// The settings of its containers. A probe holds no images, and gives null.
pub(super) fn config(payload: &Payload, part: &str) -> Result<Value> {
    if payload.is_probe() || !payload.has(part) {
        return Ok(Value::Null);
    }
    Ok(read(payload, part, &blob_path(&manifest(payload, part)?["config"])?)?["config"].take())
}

fn read(payload: &Payload, part: &str, file: &str) -> Result<Value> {
    let mut bytes = Vec::new();
    payload.stream(part, file, &mut |run| {
        bytes.extend_from_slice(run);
        Ok(())
    })?;
    serde_json::from_slice(&bytes).with_context(|| format!("{file} of {part}"))
}
