//! `knarr build`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use knarr::archive::{PackOptions, Packer, Part};
use knarr::internal::archive::PackerExt;
use knarr::internal::fsx;
use knarr::internal::product::part;
use knarr::internal::state::product_json;
use knarr::trust::Signer;
use knarr_stub::path::{check_output, real};

use crate::import::Bundle;
use crate::project::{PackedKey, Project, Source};
use crate::pull::Fetch;
use crate::stub::Stub;
use crate::{check, import, probe, sbom, shared, signer};

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  knarr build knarr.ron --key release.key -o site.run

The same inputs and key give the same bytes. SOURCE_DATE_EPOCH sets the time of the packed files.")]
pub struct Build {
    /// The manifest, or its folder
    #[arg(default_value = check::MANIFEST)]
    manifest: PathBuf,
    /// The private key to sign with, or a public key whose private half is in ssh-agent
    #[arg(long, required_unless_present = "unsigned")]
    key: Option<PathBuf>,
    /// Leave the signing to a later `knarr sign`
    #[arg(long, conflicts_with = "key")]
    unsigned: bool,
    /// The installer to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The zstd level, from 1 (fastest) to 22 (smallest) [default: 3, or 6 with pulled images or a Compose project]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(i32).range(1..=22))]
    level: Option<i32>,
    /// Another knarr-stub than the one beside knarr, such as one for another architecture
    #[arg(long, value_name = "FILE")]
    stub: Option<PathBuf>,
    /// Write a small file to send ahead, with no payload: it runs the installer's preflight and reports
    #[arg(long)]
    probe: bool,
    /// Ask no registry: fail if an image is not in the cache
    #[arg(long)]
    offline: bool,
}

impl Build {
    pub fn run(&self) -> Result<()> {
        let stub = Stub::load(self.stub.as_deref())?;
        let fetch = if self.offline { Fetch::Offline } else { Fetch::Missing };
        let mut project = check::load(&self.manifest, &check::Options { arch: stub.arch, fetch, ..<_>::default() })?;
        shared::carry_once(&mut project)?;
        let options = PackOptions::default()
            .with_level(self.level.unwrap_or_else(|| default_level(&project)))
            .with_mtime(source_date()?);
        self.check_paths(&project, &stub)?;
        let key = self.key.as_deref().map(signer::load).transpose()?;
        key.iter().try_for_each(|key| refuse_packed_copy(key, &project))?;

        let (product, target) = (&project.product, format!("{}-linux", stub.arch.name()));
        let (mut parts, mut signers) = (Vec::new(), Vec::new());
        knarr_stub::signal::discard_on_stop(&self.output)?;
        fsx::replace_with(&self.output, 0o755, |file| {
            let bar = progress(project.parts.len(), file.try_clone()?)?;
            let inventory = sbom::Inventory::default();
            let watcher = |part: &str, entry: &_, sha256| inventory.add(part, entry, sha256);
            let mut packer = Packer::new(file.file_mut(), &stub.bytes, options)?;
            packer.watch(&watcher);
            if self.probe {
                // Only packing shows the true sizes and digests.
                let mut nowhere = fs_err::OpenOptions::new().write(true).open("/dev/null")?;
                let mut whole = Packer::new(nowhere.file_mut(), &[], options)?;
                pack(&mut whole, &project, &bar, |_| true)?;
                pack(&mut packer, &project, &ProgressBar::hidden(), |name| probe::carries(&project, name))?;
                probe::add_outline(&mut packer, &stub.bytes, &project, whole.parts())?;
            } else {
                pack(&mut packer, &project, &bar, |_| true)?;
                packer.add_bytes(part::SBOM, 0o644, &sbom::write(&project, &stub, packer.parts(), &inventory)?)?;
            }
            parts = packer.parts().to_vec();
            bar.finish_and_clear();
            let sign = |statement: &str| key.iter().map(|key| key.sign(statement)).collect();
            let seal = packer.finish(&product.name, &product.version.to_string(), &target, sign)?;
            signers = knarr::trust::signers(seal.statement.text(), &seal.signatures)?;
            Ok(())
        })
        .with_context(|| format!("{} was not written", self.output.display()))?;

        let size = ByteSize(fs_err::metadata(&self.output)?.len());
        let what = format!("{}{} {}", if self.probe { "the probe for " } else { "" }, product.name, product.version);
        let summary = summary(&parts, &project, signers.first());
        knarr_stub::output::print(format!("Built {} ({size}): {what} for {target}\n{summary}", self.output.display()))
    }

    /// Refuses to write over an input, and to pack the signing key or an earlier installer along with a folder.
    fn check_paths(&self, project: &Project, stub: &Stub) -> Result<()> {
        check_output(&self.output, project.inputs.iter().chain(&self.key).chain([&stub.path]))?;
        let (name, output) = (self.output.display(), real(&self.output)?);
        let bundles = project.parts.values().filter_map(|source| match source {
            Source::Bundle(Bundle { path, .. }) => Some(path),
            _ => None,
        });
        for bundle in bundles.chain(&project.copied) {
            let (folder, bundle) = (real(bundle)?, bundle.display());
            if let Some(key) = self.key.as_ref().filter(|key| key.extension() != Some("pub".as_ref())) {
                // A pipe has no real path.
                let inside = real(key).is_ok_and(|key| key.starts_with(&folder));
                ensure!(!inside, "the key {} would be packed with the bundle {bundle}; move it out", key.display());
            }
            ensure!(!output.starts_with(folder), "{name} would be packed with the bundle {bundle}; write it elsewhere");
        }
        Ok(())
    }
}

/// Whoever got the installer could sign the next one.
fn refuse_packed_copy(key: &signer::Key, project: &Project) -> Result<()> {
    match project.packed_keys.iter().find(|packed| packed.fingerprint == key.fingerprint) {
        Some(PackedKey { bundle, path, .. }) => {
            bail!("the signing key would be packed with the bundle {}, as {path:?}; take it out", bundle.display())
        }
        None => Ok(()),
    }
}

fn source_date() -> Result<u64> {
    match std::env::var("SOURCE_DATE_EPOCH").ok().filter(|text| !text.is_empty()) {
        Some(text) => text.parse().with_context(|| format!("SOURCE_DATE_EPOCH is {text:?}; give seconds since 1970")),
        None => Ok(PackOptions::default().mtime),
    }
}

/// A bar that counts parts and shows the size of `output`. It is hidden unless standard error is a terminal.
fn progress(parts: usize, output: fs_err::File) -> Result<ProgressBar> {
    let output = std::sync::Arc::new(output);
    let written = move |_: &ProgressState, line: &mut dyn std::fmt::Write| {
        let _ = write!(line, "{}", ByteSize(output.metadata().map_or(0, |meta| meta.len())));
    };
    let style = ProgressStyle::with_template("{bar:20} {written} {wide_msg}")?.with_key("written", written);
    let bar = ProgressBar::new(parts as u64).with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    bar.enable_steady_tick(std::time::Duration::from_millis(100));
    Ok(bar)
}

fn pack(packer: &mut Packer, project: &Project, bar: &ProgressBar, wanted: impl Fn(&str) -> bool) -> Result<()> {
    packer.add_bytes(part::PRODUCT, 0o644, product_json(&project.product)?.as_bytes())?;
    packer.add_bytes(part::FLOW, 0o644, project.flow_text.as_bytes())?;
    for (name, source) in project.parts.iter().filter(|(name, _)| wanted(name)) {
        bar.set_message(format!("packing {name}"));
        match source {
            Source::Bundle(bundle) => {
                import::add_bundle(packer, name, bundle, project.left_out.get(name).unwrap_or(&<_>::default()))?
            }
            Source::Entry(entry, content) => {
                packer.add_feed(name, &mut vec![(entry.clone(), content.clone())].into_iter())?
            }
            Source::File(path, mode) => packer.add_bytes(name, *mode, &fs_err::read(path)?)?,
            Source::Large(path) => packer.add_path(name, path)?,
            Source::Files(files) => packer.add_files(name, &Vec::from_iter(files.clone()))?,
        }
        bar.inc(1);
    }
    Ok(())
}

fn summary(parts: &[Part], project: &Project, signer: Option<&Signer>) -> String {
    let width = project.parts.keys().map(String::len).max().unwrap_or_default();
    let mut text = String::new();
    for part in parts.iter().filter(|part| project.parts.contains_key(&part.name)) {
        text +=
            &format!("  {:width$}  {}, packed to {}\n", part.name, ByteSize(part.bytes), ByteSize(part.packed_bytes));
    }
    text + &match signer {
        Some(signer) => format!("Signed by {}\n", signer.fingerprint),
        None => "It is not signed, so no site will install it before `knarr sign`\n".to_owned(),
    }
}

/// Layers that came in gzip are carried plain, and must not take more room than they had.
fn default_level(project: &Project) -> i32 {
    let is_compose = project.product.apps.values().any(|app| knarr::internal::product::compose::of(app).is_some());
    if is_compose || project.images.iter().any(|image| image.pulled.is_some()) {
        6
    } else {
        PackOptions::default().level
    }
}
