//! Packs trees, and describes them so that they can be compared.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use knarr::archive::{Archive, Error, PackOptions, Packer};
use rand::{RngCore, SeedableRng, rngs::StdRng};
use sha2::{Digest, Sha256};

pub const STUB: &[u8] = b"#!/bin/sh\nexit 0\n";
pub const MIB: u64 = 1 << 20;

pub fn quiet(_: u64) {}

pub fn noise(seed: u64, length: u64) -> Vec<u8> {
    // A generator is slow without optimisation, and a hash is not.
    let mut block = [0; 4099];
    StdRng::seed_from_u64(seed).fill_bytes(&mut block);
    let mut bytes = block.repeat(length as usize / block.len() + 1);
    for (number, chunk) in bytes.chunks_exact_mut(block.len()).enumerate() {
        chunk[..32].copy_from_slice(&Sha256::digest(number.to_le_bytes()));
    }
    bytes.truncate(length as usize);
    bytes
}

pub fn put(path: &Path, mode: u32, content: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
    chmod(path, mode);
}

pub fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

/// A file of `size` bytes with data only at the given offsets and lengths.
pub fn put_sparse(path: &Path, size: u64, runs: &[(u64, u64)]) {
    put(path, 0o644, b"");
    let file = File::options().write(true).open(path).unwrap();
    file.set_len(size).unwrap();
    for (offset, length) in runs {
        file.write_all_at(&noise(*offset, *length), *offset).unwrap();
    }
}

pub fn try_pack(options: PackOptions, fill: impl FnOnce(&mut Packer) -> anyhow::Result<()>) -> anyhow::Result<Vec<u8>> {
    let mut out = tempfile::NamedTempFile::new()?;
    let mut packer = Packer::new(out.as_file_mut(), STUB, options)?;
    fill(&mut packer)?;
    packer.finish("demo", "1.0.0", "x86_64-linux", |_| Ok(Vec::new()))?;
    Ok(fs::read(out.path())?)
}

/// An installer whose only part, `apps/demo`, is `folder`.
pub fn pack(folder: &Path) -> Vec<u8> {
    try_pack(PackOptions::default(), |packer| packer.add_path("apps/demo", folder)).unwrap()
}

pub fn open(bytes: &[u8]) -> Result<Archive, Error> {
    Archive::from_source(Arc::new(bytes.to_vec()))
}

pub fn shell(folder: &Path, script: &str) -> String {
    let output = Command::new("bash").args(["-euo", "pipefail", "-c", script]).current_dir(folder).output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && complaint.is_empty(), "{script}: {complaint}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Kind, mode, owner, links, capability and content of all that is in `top`.
pub fn tree(top: &Path) -> BTreeMap<PathBuf, String> {
    let describe = |item: walkdir::DirEntry| {
        let (path, meta) = (item.path(), item.path().symlink_metadata().unwrap());
        let content = if meta.is_file() {
            format!("{} links, {:x}", meta.nlink(), Sha256::digest(fs::read(path).unwrap()))
        } else {
            format!("{:?}", path.read_link().ok())
        };
        let mut capability = [0; 64];
        let length = rustix::fs::lgetxattr(path, "security.capability", &mut capability).unwrap_or(0);
        let text = format!("{:o} {}:{} {:?} {content}", meta.mode(), meta.uid(), meta.gid(), &capability[..length]);
        (path.strip_prefix(top).unwrap().to_owned(), text)
    };
    walkdir::WalkDir::new(top).min_depth(1).into_iter().map(|item| describe(item.unwrap())).collect()
}

/// One of everything that tar finds hard.
pub fn awkward_tree(top: &Path) {
    use std::os::unix::ffi::OsStrExt;
    let long = "n".repeat(255);
    put(&top.join("bin/run"), 0o750, b"#!/bin/sh\n");
    put(&top.join("empty"), 0o600, b"");
    put(&top.join(&long).join(&long), 0o444, b"long");
    put(&top.join(std::ffi::OsStr::from_bytes(b"latin-\xe5\n\xff")), 0o644, b"not UTF-8");
    put(&top.join(&long).join(std::ffi::OsStr::from_bytes(b"\xff=\n")), 0o644, b"long and not UTF-8");
    put(&top.join("a b,%$'\"\u{e5}"), 0o644, b"odd");
    put(&top.join("large"), 0o644, &noise(1, 9 * MIB + 17));
    put(&top.join("locked/inside"), 0o400, b"in a read-only folder");
    put_sparse(&top.join("holes/start"), 3 * MIB + 5, &[(3 * MIB, 5)]);
    put_sparse(&top.join("holes/middle"), 9 * MIB, &[(0, 100), (MIB + 7, 5 * MIB), (9 * MIB - 3, 3)]);
    put_sparse(&top.join("holes/end"), 3 * MIB + 1, &[(0, 5000)]);
    put_sparse(&top.join("holes/all"), 2 * MIB, &[]);
    fs::create_dir(top.join("vacant")).unwrap();
    fs::hard_link(top.join("bin/run"), top.join("twin")).unwrap();
    fs::hard_link(top.join(&long).join(&long), top.join("twin-of-long")).unwrap();
    std::os::unix::fs::symlink("bin/run", top.join("link")).unwrap();
    std::os::unix::fs::symlink("/nowhere/".repeat(300), top.join("long-link")).unwrap();
    chmod(&top.join("vacant"), 0o1777);
    chmod(&top.join("locked"), 0o555);
    if rustix::process::geteuid().is_root() {
        let ping = top.join("bin/ping");
        put(&ping, 0o755, b"ping");
        std::os::unix::fs::chown(&ping, Some(3_000_000), Some(1234)).unwrap();
        chmod(&ping, 0o4755);
        // cap_dac_override and cap_fowner: the value holds a newline, which a careless PAX reader splits at.
        let capability = [&[1, 0, 0, 2, b'\n'][..], &[0; 15]].concat();
        rustix::fs::setxattr(&ping, "security.capability", &capability, rustix::fs::XattrFlags::empty()).unwrap();
    }
}
