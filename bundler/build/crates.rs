//! Lists the crates in the stub, one a line: name, version and, where it is known, licence.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

const STUB: &str = "knarr-stub";

pub fn list() -> io::Result<String> {
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets CARGO_MANIFEST_DIR"));
    // A packaged crate carries its own; a checkout has the workspace's.
    let lock = package.ancestors().map(|folder| folder.join("Cargo.lock")).find(|path| path.exists());
    let lock = lock.ok_or_else(|| io::Error::other("there is no Cargo.lock to list the stub's crates from"))?;
    println!("cargo::rerun-if-changed={}", lock.display());
    let lines = match from_cargo() {
        Some(lines) => lines,
        None => from_lock(&fs::read_to_string(lock)?),
    };
    Ok(Vec::from_iter(lines).join("\n"))
}

/// Exactly what is linked, for this target and with the features that the bundler's dependencies switch on.
fn from_cargo() -> Option<BTreeSet<String>> {
    let mut cargo = Command::new(env::var_os("CARGO")?);
    cargo.args(["tree", "--frozen", "--color=never", "--package=knarr-bundler", "--edges=normal,no-proc-macro"]);
    cargo.args(["--no-dedupe", "--prefix=depth", "--format= {p} |{l}", "--target", &env::var("TARGET").ok()?]);
    cargo.args(env::var_os("CARGO_FEATURE_ZNIPPY").is_none().then_some("--no-default-features"));
    let tree = String::from_utf8(cargo.output().ok().filter(|output| output.status.success())?.stdout).ok()?;
    let (mut lines, mut in_stub) = (BTreeSet::new(), false);
    for line in tree.lines() {
        let mut words = line.split(' ');
        let (depth, name, version) = (words.next()?, words.next()?, words.next()?.strip_prefix('v')?);
        in_stub = if depth == "1" { name == STUB } else { in_stub };
        if in_stub {
            lines.insert(format!("{name} {version} {}", line.rsplit_once('|')?.1));
        }
    }
    Some(lines).filter(|lines| !lines.is_empty())
}

/// All that the lock file lets the stub reach, on any target. This serves where Cargo cannot resolve the locked graph
/// offline, as while it verifies packages that are not published yet.
fn from_lock(lock: &str) -> BTreeSet<String> {
    let mut packages = BTreeMap::new();
    for table in lock.split("[[package]]").skip(1) {
        let values = |start| table.lines().filter_map(move |line| line.strip_prefix(start)?.split('"').next());
        let id: Vec<&str> = values("name = \"").chain(values("version = \"")).collect();
        packages.insert(id, values(" \"").collect::<Vec<_>>());
    }
    let (mut lines, mut ahead) = (BTreeSet::new(), vec![STUB]);
    while let Some(wanted) = ahead.pop() {
        // A dependency has a version after its name only where there are several.
        let wanted: Vec<&str> = wanted.split(' ').take(2).collect();
        for (id, dependencies) in packages.iter().filter(|(id, _)| id.starts_with(&wanted)) {
            if lines.insert(id.join(" ")) {
                ahead.extend(dependencies);
            }
        }
    }
    lines
}
