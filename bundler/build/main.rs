//! Links `knarr-stub` statically and `knarr` as usual, so that one plain `cargo install` gives both.
//!
//! Rust's standard library asks the linker for the shared C libraries. The stub's linker first finds scripts of the
//! same names here, which lead it to the static ones.

mod crates;

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("stub-crates"), crates::list()?)?;
    link_stub(&out)
}

fn link_stub(scripts: &Path) -> io::Result<()> {
    let target = |key: &str| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    println!("cargo::rustc-link-arg-bin=knarr-stub=-Wl,--strip-all");
    if target("ENV") != "gnu" || target("FEATURE").contains("crt-static") {
        return Ok(());
    }
    for name in ["gcc_s", "c"] {
        fs::write(scripts.join(format!("lib{name}.so")), "GROUP(-l:libc.a -l:libgcc_eh.a -l:libgcc.a)\n")?;
    }
    for name in ["m", "dl", "rt", "util", "pthread"] {
        fs::write(scripts.join(format!("lib{name}.so")), format!("INPUT(-l:lib{name}.a)\n"))?;
    }
    println!("cargo::rustc-link-arg-bin=knarr-stub=-L{}", scripts.display());
    println!("cargo::rustc-link-arg-bin=knarr-stub=-static-pie");
    Ok(())
}
