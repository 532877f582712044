//! Installers of release 1, which have no headers and no list of their packages.

use knarr::internal::packages::Format;

use crate::host::{Host, package};

#[test]
fn its_control_program_hands_over_and_its_installer_downgrades_nothing() {
    let (host, old) = (Host::new(Format::Deb), std::env::var("KNARR_RELEASE_1").unwrap());
    host.write_release(1, true, &[package("patched", "1-1"), package("ours", "1-1")]);
    host.project.shell(&format!("'{old}' build --key key -o 1.run")).exits(0);
    host.release(2, true, &[package("patched", "1-2"), package("ours", "2-1")]);
    host.install(1).exits(0);
    host.site_installs(&[package("patched", "5-1")]);

    host.ctl("plan 2.run").exits(0).says("restart, with its packages");
    host.ctl("install 2.run --yes").exits(0).says("package patched on the host: keep 5-1");
    host.ctl("inspect 1.run").exits(0).says("scripts run as root").says("`inspect --sbom` lists them");
    host.ctl("rollback --yes").exits(0).says("package patched on the host: keep 5-1");
    host.has(&[("patched", "5-1"), ("ours", "1-1")]);
}
