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
    if env::var_os("CARGO_FEATURE_ZNIPPY").is_some() {
        prefer_own_zstd(&out)?;
    }
    if env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        drop_unwind_tables(&out)?;
    }
    println!("cargo::rerun-if-env-changed=KNARR_SYSROOT");
    env::var("KNARR_SYSROOT").iter().for_each(|sysroot| link_bundler(sysroot));
    link_stub(&out)
}

/// A program starts on no older C library than it was linked with. So the release's `knarr` gets the old one in `sysroot`.
fn link_bundler(sysroot: &str) {
    // GCC's own library asks for the new one, but not on the machine that runs the program.
    let options = [format!("--sysroot={sysroot}"), format!("-B{sysroot}/usr/lib64"), format!("-L{sysroot}/usr/lib64")];
    for option in options.iter().map(String::as_str).chain(["-Wl,--allow-shlib-undefined"]) {
        println!("cargo::rustc-link-arg-bin=knarr={option}");
    }
}

/// They are an eighth of the stub, which aborts on a panic and has no symbols for a backtrace. The unwinder would abort
/// without them, so the stub answers a request for a backtrace itself.
fn drop_unwind_tables(out: &Path) -> io::Result<()> {
    // These linkers take no such script.
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    if ["mold", "gold"].iter().any(|linker| flags.contains(linker)) {
        return Ok(());
    }
    let script = out.join("no-unwind.ld");
    fs::write(&script, "SECTIONS { /DISCARD/ : { *(.eh_frame) } } INSERT AFTER .text;\n")?;
    println!("cargo::rustc-link-arg-bin=knarr-stub=-T{}", script.display());
    println!("cargo::rustc-link-arg-bin=knarr-stub=-Wl,--wrap=_Unwind_Backtrace");
    Ok(())
}

/// znippy's codec brings its own copy of zstd, of another version, under the same symbols, and a linker takes whichever
/// it meets first. `knarr` must compress exactly as the stub does, so all of the stub's zstd goes in ahead of both.
fn prefer_own_zstd(out: &Path) -> io::Result<()> {
    // There is none where the system's library is used.
    let library = env::var_os("DEP_ZSTD_ROOT").map(|root| Path::new(&root).join("libzstd.a"));
    if let Some(library) = library.filter(|library| library.exists()) {
        fs::create_dir_all(out.join("zstd"))?;
        fs::copy(library, out.join("zstd/libknarr_zstd.a"))?;
        println!("cargo::rustc-link-search=native={}", out.join("zstd").display());
        println!("cargo::rustc-link-lib=static:+whole-archive=knarr_zstd");
    }
    Ok(())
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
    if has_packed_relocations() {
        println!("cargo::rustc-link-arg-bin=knarr-stub=-Wl,-z,pack-relative-relocs");
    }
    Ok(())
}

/// They save over 1 MiB. The C library in the stub applies them at its start, which it can from glibc 2.36 on.
fn has_packed_relocations() -> bool {
    let answer = std::process::Command::new("getconf").arg("GNU_LIBC_VERSION").output().map(|output| output.stdout);
    let version = String::from_utf8(answer.unwrap_or_default()).unwrap_or_default();
    let minor = version.trim().split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok());
    env::var("HOST") == env::var("TARGET") && minor >= Some(36)
}
