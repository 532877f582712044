//! Crossing the gap: parts, parity, patches and probes.

mod parity;
mod patch;
mod probe;
mod volumes;

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use knarr::archive::{PackOptions, Packer};
use knarr::trust::{Sign, SigningKey};
use sha2::{Digest, Sha256};

use crate::support::Project;

/// Bytes that do not compress, the same for the same seed.
fn noise(seed: u8, length: usize) -> Vec<u8> {
    let block = |number: usize| Sha256::new_with_prefix([seed]).chain_update(number.to_le_bytes()).finalize();
    (0..length.div_ceil(32)).map(|number| block(number).to_vec()).collect::<Vec<_>>().concat()[..length].to_vec()
}

#[track_caller]
fn read(path: impl AsRef<Path>) -> Vec<u8> {
    fs_err::read(path).unwrap()
}

fn size(path: impl AsRef<Path>) -> u64 {
    fs_err::metadata(path).unwrap().len()
}

/// Changes each of `length` bytes at `offset`, which counts from the end if it is negative.
fn ruin(path: impl AsRef<Path>, offset: i64, length: usize) {
    let file = std::fs::File::options().read(true).write(true).open(&path).unwrap();
    let (offset, mut bytes) = (offset.rem_euclid(size(path) as i64) as u64, vec![0; length]);
    file.read_exact_at(&mut bytes, offset).unwrap();
    bytes.iter_mut().zip(noise(255, length)).for_each(|(byte, noise)| *byte ^= noise | 1);
    file.write_all_at(&bytes, offset).unwrap();
}

impl Project {
    fn sign(&self, statement: &str) -> anyhow::Result<Vec<String>> {
        let key = SigningKey::from_openssh(&fs_err::read_to_string(self.path("key"))?, || unreachable!())?;
        Ok(vec![key.sign(statement)?])
    }

    /// A signed file with any stub, so that it can be small.
    fn pack(&self, name: &str, version: &str, stub: &[u8], parts: &[(&str, &[u8])]) -> PathBuf {
        let mut file = std::fs::File::create(self.path(name)).unwrap();
        let mut packer = Packer::new(&mut file, stub, PackOptions::default()).unwrap();
        parts.iter().for_each(|(part, content)| packer.add_bytes(part, 0o644, content).unwrap());
        let target = format!("{}-linux", std::env::consts::ARCH);
        packer.finish("site", version, &target, |statement| self.sign(statement)).unwrap();
        self.path(name)
    }

    /// `site.run`, of about a megabyte.
    fn small(&self, version: &str, seed: u8) -> PathBuf {
        self.pack("site.run", version, &noise(0, 20_000), &[("apps/web", &noise(seed, 1_000_000))])
    }

    /// Runs `knarr` with the words of `line`.
    fn line(&self, line: &str) -> crate::support::Outcome {
        self.knarr(&line.split(' ').collect::<Vec<_>>())
    }

    #[track_caller]
    fn assert_same(&self, one: &str, other: &str) {
        assert!(read(self.path(one)) == read(self.path(other)), "{one} differs from {other}");
    }
}
