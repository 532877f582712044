//! Layers without their own compression. In Knarr's frames they take less room, and a patch finds what is unchanged.

use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Result, ensure};
use knarr::internal::docker::items;
use serde_json::Value;

use super::layout::{CONFIG, Image, LAYER, blob_path};

/// The tar in a layer's file.
pub fn unpacked(layer: &Path) -> Result<Box<dyn Read>> {
    let file = BufReader::new(fs_err::File::open(layer)?);
    Ok(match crate::import::head(layer)?[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(file)?),
        _ => Box::new(file),
    })
}

/// Each layer of a manifest, with the digest that the configuration gives its tar.
pub(super) fn layers<'a>(
    manifest: &'a Value,
    config: &'a Value,
) -> Result<impl Iterator<Item = (&'a Value, &'a Value)>> {
    let (layers, digests) = (items(&manifest["layers"]), items(&config["rootfs"]["diff_ids"]));
    ensure!(layers.len() == digests.len(), "its configuration does not list the same layers as its manifest");
    Ok(layers.iter().zip(digests))
}

/// The same image, with the same id, in plain layers.
pub(super) fn of(packed: &Image) -> Result<Image> {
    let (image, manifest, (_, config)) = (Image::empty()?, packed.manifest()?, packed.config()?);
    let mut plain = Vec::new();
    for (layer, digest) in layers(&manifest, &config)? {
        let mut tar = unpacked(&blob_path(packed.path(), layer)?)?;
        let layer = image.add(LAYER, |out| Ok(std::io::copy(&mut tar, out).map(drop)?))?;
        ensure!(layer["digest"] == *digest, "the layer {digest} does not match its digest");
        plain.push(layer);
    }
    let config = image.add_file(CONFIG, &blob_path(packed.path(), &manifest["config"])?)?;
    image.compose(&config, &plain)
}
