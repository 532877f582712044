//! The digests of many messages at once, each in a lane of the vector unit.

use std::cmp::Reverse;
use std::sync::LazyLock;

use super::stream::Sha256;

/// Hashes up to `width` messages in the time that the longest takes.
#[derive(Clone, Copy)]
struct Lanes {
    width: usize,
    hash: fn(&[&[u8]], &mut [[u8; 32]]),
}

/// `KNARR_SHA256` names the one that a test or a benchmark wants. Otherwise it is the fastest on this processor.
static CHOSEN: LazyLock<Lanes> = LazyLock::new(|| {
    let named = std::env::var("KNARR_SHA256").ok().and_then(|name| Lanes::named(&name));
    named.unwrap_or(Lanes { width: tape_sha256::lane_width(), hash: tape_sha256::hash_many })
});

impl Lanes {
    /// `None` if this processor lacks it.
    fn named(name: &str) -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        use {std::arch::is_x86_feature_detected as has, tape_sha256::backends};
        Some(match name {
            "single" => Self { width: 1, hash: |one, digest| digest[0] = Sha256::digest(one[0]) },
            #[cfg(target_arch = "x86_64")]
            "avx2" if has!("avx2") => {
                // SAFETY: the processor has these instructions.
                Self { width: 8, hash: |all, digests| unsafe { backends::avx2_8_slices(&[], all, digests) } }
            }
            #[cfg(target_arch = "x86_64")]
            "avx512" if has!("avx512f") && has!("avx512bw") => {
                // SAFETY: the processor has these instructions.
                Self { width: 16, hash: |all, digests| unsafe { backends::avx512_16_slices(&[], all, digests) } }
            }
            _ => return None,
        })
    }

    /// Messages of like length go together. One that would leave most lanes idle is hashed alone.
    fn digests(self, messages: &[&[u8]]) -> Vec<[u8; 32]> {
        let mut order = Vec::from_iter(0..messages.len());
        order.sort_unstable_by_key(|number| Reverse(messages[*number].len()));
        let sorted = Vec::from_iter(order.iter().map(|number| messages[*number]));
        let (mut found, mut done) = (vec![[0; 32]; messages.len()], 0);
        while let Some(longest) = sorted.get(done) {
            let group = &sorted[done..sorted.len().min(done + self.width)];
            if 2 * group.iter().map(|message| message.len()).sum::<usize>() > self.width * longest.len() {
                (self.hash)(group, &mut found[done..][..group.len()]);
                done += group.len();
            } else {
                found[done] = Sha256::digest(longest);
                done += 1;
            }
        }
        let mut digests = found.clone();
        order.into_iter().zip(found).for_each(|(number, digest)| digests[number] = digest);
        digests
    }
}

pub fn digests(messages: &[&[u8]]) -> Vec<[u8; 32]> {
    CHOSEN.digests(messages)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_path_gives_the_digests_of_one_stream() {
        let bytes = Vec::from_iter((0..100_000_u32).map(|number| (number.wrapping_mul(2_654_435_761) >> 13) as u8));
        let lengths = (0..200).chain((1..60).map(|number| number * number * 23));
        let messages = Vec::from_iter(lengths.enumerate().map(|(start, length)| &bytes[start..][..length]));
        for lanes in ["single", "avx2", "avx512"].into_iter().filter_map(Lanes::named).chain([*CHOSEN]) {
            for some in [&messages[..], &messages[..1], &messages[250..], &[]] {
                assert_eq!(lanes.digests(some), Vec::from_iter(some.iter().map(Sha256::digest)));
            }
        }
    }
}
