//! The crates in the stub.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use packageurl::PackageUrl;
use semver::{Version, VersionReq};
use serde_json::{Value, json};

pub(super) struct Crates {
    pub components: Vec<Value>,
    /// False where the executable shows that it was built with other versions than the lock file's.
    pub as_locked: bool,
}

impl Crates {
    /// `list` comes from the lock file, which `cargo install` ignores without `--locked`. A build script cannot tell,
    /// but the executable can: it has the source path of each crate that can panic.
    pub fn of(list: &str, executable: &[u8]) -> Result<Self> {
        let sources = source_folders(executable);
        let mut crates = Self { components: Vec::new(), as_locked: true };
        for line in list.lines() {
            let mut words = line.splitn(3, ' ');
            let (name, locked) = words.next().zip(words.next()).context("the stub's list of crates is damaged")?;
            let compatible = VersionReq::parse(locked)?;
            let mut seen = sources.iter().filter_map(|it| it.strip_prefix(name)?.strip_prefix('-'));
            let version = seen.find(|it| Version::parse(it).is_ok_and(|it| compatible.matches(&it))).unwrap_or(locked);
            crates.as_locked &= version == locked;
            let purl = PackageUrl::new("cargo", name)?.with_version(version)?.to_string();
            let mut component = json!({"type": "library", "name": name, "version": version, "purl": purl});
            if let Some(licence) = words.next().filter(|licence| !licence.is_empty()) {
                // Older crates write a slash for OR.
                let choices: Vec<_> = licence.split('/').map(str::trim).collect();
                component["licenses"] = json!([{"expression": choices.join(" OR ")}]);
            }
            crates.components.push(component);
        }
        Ok(crates)
    }
}

/// Each `NAME-VERSION` that stands in a path such as `/registry/src/INDEX/NAME-VERSION/src/lib.rs`.
fn source_folders(executable: &[u8]) -> BTreeSet<&str> {
    let paths = memchr::memmem::find_iter(executable, "/registry/src/").map(|start| &executable[start..]);
    paths.filter_map(|path| str::from_utf8(path.split(|byte| *byte == b'/').nth(4)?).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_executable_corrects_a_lock_file_that_was_ignored() {
        let list = "quiet 2.0.0 \nsys 0.3.1 MIT/Apache-2.0\nsys 1.0.0+c.1 MIT";
        let purls = |executable: &[u8]| {
            let crates = Crates::of(list, executable).unwrap();
            assert_eq!(crates.components[1]["licenses"][0]["expression"], "MIT OR Apache-2.0");
            let purls: Vec<_> = crates.components.iter().map(|it| it["purl"].as_str().unwrap()).collect();
            (purls.join(" "), crates.as_locked)
        };
        let (locked, newer) = (purls(b"/registry/src/i/sys-0.3.1/a.rs"), purls(b"/registry/src/i/sys-0.3.9/a.rs"));
        assert!(locked.1 && locked.0.starts_with("pkg:cargo/quiet@2.0.0 pkg:cargo/sys@0.3.1 pkg:cargo/sys@1.0.0"));
        assert_eq!(newer, (locked.0.replace("0.3.1", "0.3.9"), false));
    }
}
