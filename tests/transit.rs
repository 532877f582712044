//! Parity against every shape of damage, with faults that no file on a sound disk can give.

use std::io::{self, Read, Seek};
use std::ops::Range;

use knarr::archive::Source;
use knarr::internal::event::Events;
use knarr::internal::transit::{DataLoss, parity};
use sha2::{Digest, Sha256};

const SECTOR: usize = 2048;

/// The same bytes in every run.
fn noise(length: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(length + 32);
    (0..length.div_ceil(32) as u64).for_each(|block| bytes.extend_from_slice(&Sha256::digest(block.to_le_bytes())));
    bytes.truncate(length);
    bytes
}

fn written(fill: impl FnOnce(&std::fs::File) -> anyhow::Result<()>) -> anyhow::Result<Vec<u8>> {
    let (mut file, mut bytes) = (tempfile::tempfile()?, Vec::new());
    fill(&file)?;
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn protect(file: &Vec<u8>, percent: &str) -> Vec<u8> {
    written(|out| parity::protect(file, percent.parse()?, out, &Events::default()).map(drop)).unwrap()
}

fn restore(file: &dyn Source, parity: &dyn Source) -> anyhow::Result<Vec<u8>> {
    written(|out| parity::restore(file, parity, out, &Events::default()))
}

fn ruined(bytes: &[u8], ranges: impl IntoIterator<Item = Range<usize>>) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    ranges.into_iter().for_each(|range| bytes[range].fill(0xA5));
    bytes
}

/// One sector in every `stride`.
fn regular(bytes: &[u8], stride: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    (0..bytes.len() - SECTOR).step_by(stride * SECTOR).map(|start| start..start + SECTOR)
}

/// A medium on which every read that touches one sector in 25 fails.
struct Scratched(Vec<u8>);

impl Source for Scratched {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn read_exact_at(&self, buf: &mut [u8], offset: u64) -> io::Result<()> {
        let mut sectors = offset as usize / SECTOR..(offset as usize + buf.len()).div_ceil(SECTOR);
        if sectors.any(|sector| sector % 25 == 0) {
            return Err(io::Error::from_raw_os_error(libc::EIO));
        }
        self.0.read_exact_at(buf, offset)
    }
}

#[test]
fn damage_of_any_shape_within_the_budget_is_repaired() {
    let file = noise(3_000_001);
    let (parity, size) = (protect(&file, "10%"), file.len());
    assert!((size / 10..size / 8).contains(&parity.len()), "{}", parity.len());
    let cases = [
        ("nothing", file.clone(), parity.clone()),
        ("a burst of the whole budget", ruined(&file, Some(777..777 + size / 10)), parity.clone()),
        ("scattered sectors", ruined(&file, regular(&file, 10)), parity.clone()),
        ("both ends", ruined(&file, [0..100_000, size - 100_000..size]), parity.clone()),
        ("cut short", file[..size - size / 10].to_vec(), parity.clone()),
        ("padded", [&file[..], &[0; 5000]].concat(), parity.clone()),
        ("half the parity ruined", ruined(&file, regular(&file, 25)), ruined(&parity, Some(0..parity.len() / 2))),
        ("the parity cut short", ruined(&file, regular(&file, 50)), parity[..parity.len() / 3].to_vec()),
    ];
    for (name, damaged, parity) in cases {
        assert!(restore(&damaged, &parity).unwrap_or_else(|error| panic!("{name}: {error:#}")) == file, "{name}");
    }
    assert!(restore(&Scratched(file.clone()), &Scratched(parity)).unwrap() == file);
}

#[test]
fn bursts_and_regular_damage_meet_all_groups_alike() {
    // Six groups, which are read in two batches.
    let file = noise(1_000_003).repeat(90);
    let parity = protect(&file, "10%");
    assert!(restore(&ruined(&file, Some(5_000_001..14_000_001)), &parity).unwrap() == file);
    assert!(restore(&ruined(&file, regular(&file, 12)), &ruined(&parity, regular(&parity, 24))).unwrap() == file);
}

#[test]
fn sizes_around_a_sector_and_the_smallest_and_largest_shares_work() {
    for (size, percent) in [(1, "1%"), (SECTOR - 1, "100"), (SECTOR, "2.5%"), (SECTOR + 1, "10%"), (99_999, "100%")] {
        let file = noise(size);
        assert!(restore(&ruined(&file, Some(0..1)), &protect(&file, percent)).unwrap() == file, "{size}");
    }
    let file = noise(99_999);
    assert!(restore(&Vec::new(), &protect(&file, "100%")).unwrap() == file);
}

#[test]
fn past_the_budget_the_lost_ranges_are_named() {
    let file = noise(2_000_000);
    let parity = protect(&file, "5%");
    let refusal = |file: Vec<u8>, parity: Vec<u8>| {
        let error = restore(&file, &parity).map(drop).unwrap_err();
        assert!(error.is::<DataLoss>(), "{error:#}");
        error.to_string()
    };
    for (message, part) in [
        (
            refusal(ruined(&file, [4096..204_800, 409_600..409_601]), parity.clone()),
            "4096 to 204800, 409600 to 411648;",
        ),
        (refusal(ruined(&file, regular(&file, 5)), parity.clone()), "and 164 more ranges up to 1998848"),
        (refusal(file[..1_000_000].to_vec(), parity.clone()), "bytes 1000000 to 2000000 are lost"),
        (refusal(vec![7; file.len()], parity.clone()), "another file's"),
        (refusal(ruined(&file, Some(0..1)), parity[..9000].to_vec()), "too little parity is left"),
        (refusal(file.clone(), noise(50_000)), "no parity is left"),
    ] {
        assert!(message.contains(part), "{message}");
    }
}

/// Parity on a shelf must stay usable, whatever becomes of the Reed-Solomon crate.
#[test]
fn the_bytes_of_parity_never_change() {
    assert_eq!(
        hex::encode(Sha256::digest(protect(&noise(1001).repeat(17_000), "3%"))),
        "e83bb48ed41f229cb1bf29e428ab35f129b13e13e8c0d236452f7b98339fb248"
    );
}
