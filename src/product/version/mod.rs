//! A release's version, as its vendor writes it.

mod order;

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use order::Key;

/// Two versions are equal if they are spelled alike. [`Self::cmp_precedence`] tells which is the later release.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Version(String);

impl Version {
    /// A version that was checked when its release was built.
    pub(crate) fn unchecked(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The order of releases, in which `v1.2` and `1.2.0` have the same place.
    pub fn cmp_precedence(&self, other: &Self) -> Ordering {
        Key::of(&self.0).cmp(&Key::of(&other.0))
    }
}

impl FromStr for Version {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        if semver::Version::parse(text).is_ok() {
            return Ok(Self::unchecked(text));
        }
        let plain = |c: char| c.is_ascii_alphanumeric();
        ensure!(
            text.contains(|c: char| c.is_ascii_digit())
                && text.chars().all(|c| plain(c) || ".-+_~:".contains(c))
                && text.split('.').all(|piece| piece.starts_with(plain) && piece.ends_with(plain)),
            "{text:?} is not a version such as 1.4.0, v2.1-rc3 or 2024.10: it needs a number, and may have letters, and \
             any of `.-+_~:` between them"
        );
        ensure!(
            !order::is_commit(text),
            "{text:?} looks like a commit, which does not tell a later release from an earlier one: put a number in \
             front, as in 1.4.0+{text}"
        );
        Ok(Self::unchecked(text))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> Version {
        text.parse().unwrap()
    }

    #[test]
    fn releases_are_ordered_as_their_authors_mean() {
        for ascending in [
            "1.0.0-1 1.0.0-alpha 1.0.0-alpha.1 1.0.0-alpha.beta 1.0.0-beta 1.0.0-beta.2 1.0.0-beta.11 1.0.0-rc.1 1.0.0",
            "1.0.0-SNAPSHOT 1.0.0-M2 1.0.0-rc9 1.0.0-RC10 1.0.0 1.0.0-hotfix1 1.0.0-hotfix2 1.0.1",
            "0.9 1.0-rc9 1.0-rc10 1.0 v1.0.1 1.2.3 1.2.3.4 1.2.3.10 1.2.4 V1.10 2",
            "24.12 25.08.0 25.08.1 25.10 2024.04.03 2024.10 2024-10-13 2024.10.14 2024-11-01-rc1 2024-11-01 2024-11-01-2",
            "20240930 20241001 20241001.1 20241001120000 99999999999999999999998 99999999999999999999999",
            "9.6 9.6p1-rc1 9.6p1 9.6p2 9.6p10 9.7",
            "1.1.1 1.1.1a 1.1.1b 1.1.1m 1.1.1w 1.1.1za 3.0.0",
            "3.12.0.dev1 3.12.0a1 3.12.0b2 3.12.0rc1 3.12.0 3.12.0.post1 3.12.1",
            "5.3.0.Alpha1 5.3.0.Beta2 5.3.0.CR1 5.3.0.Final 5.3.0.SP1",
            "1.8.0_92 1.8.0_392 17-ea+3 17+35 17.0.9+9 17.0.9+11 17.0.9.1+1 17.0.10+7",
            "8u92-b14 8u392-b08 8u392-b10",
            "1.28.2-rc1+k3s1 1.28.2 1.28.2+k3s1 1.28.2+k3s2 1.28.2+k3s10 1.28.3+k3s1",
            "1.2.3-rc1 1.2.3-rc1-4-g1234567 1.2.3 1.2.3-9-gabc1234 v1.2.3-12-g0ef5678-dirty 1.2.4",
            "2.4.1-1~deb12u1 2.4.1-1 2.4.1-1+b1 2.4.1-1+deb12u2 2.4.1-1+deb12u10 2.4.1-1ubuntu1 2.4.1-2 2.4.1-10 1:0.9-1",
            "2.4~beta1-1 2.4~rc1-1 2.4 2.4-1 2.4-9.el9 2.4-10.el9 2.4-10.el9_3",
            "3.19.1 3.19.1-r2 3.19.1-r10",
            "RELEASE.2024-09-22T00-33-43Z RELEASE.2024-10-02T08-27-28Z RELEASE.2024-10-02T17-50-41Z",
            "R2023b R2024a R2024b",
        ] {
            let versions: Vec<Version> = ascending.split(' ').map(version).collect();
            for (at, left) in versions.iter().enumerate() {
                for (other, right) in versions.iter().enumerate() {
                    assert_eq!(left.cmp_precedence(right), at.cmp(&other), "{left} and {right}");
                }
            }
        }
    }

    #[test]
    fn spelling_and_commits_make_no_later_release() {
        for (left, right) in [
            ("v1.2", "1.2.0"),
            ("25.08", "25.8"),
            ("1.0-RC1", "1.0.0-rc.1"),
            ("1.0~rc1", "1.0rc1"),
            ("1.0.0+abc1234", "1.0.0"),
            ("1.0.0-4-g1234567", "1.0.0-4-gfedcba9"),
        ] {
            assert_eq!(version(left).cmp_precedence(&version(right)), Ordering::Equal, "{left} and {right}");
            assert_eq!(version(left).to_string(), left);
        }
    }

    #[test]
    fn what_has_no_order_is_refused() {
        for text in ["", "latest", "1..2", "1.", ".1", "1.0-", " 1.0", "1.0 beta", "1/2", "1.0\n", "１", "3fa9c1e"] {
            assert!(text.parse::<Version>().is_err(), "{text:?}");
        }
    }
}
