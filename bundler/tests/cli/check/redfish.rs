//! Servers, and ISO images as `xorriso` makes them.

use super::{finds, project, shell};

#[test]
fn an_iso_must_be_whole_and_boot_and_no_password_is_carried() {
    let bootable = "xorriso -as mkisofs -o image -b run -no-emul-boot app";
    for (script, fields, expected) in [
        (bootable, "", None),
        (bootable, r#"password: "hunter2""#, Some("password => anyone who has the installer")),
        (bootable, r#"url: "http://bmc.example""#, Some("http => https://HOST")),
        (&format!("{bootable}; truncate -s 40K image"), "", Some("image => cut short")),
        ("xorriso -as mkisofs -o image app", "", Some("image => El Torito")),
        ("cp disk image", "", Some("image => no ISO 9660 image")),
    ] {
        let machines = format!(r#"machines: {{"rack": Redfish(iso: "image", address: "192.0.2.10/24", {fields})}}"#);
        let project = project(&machines, r#"[BootOS(backend: Redfish, os: "rack")]"#);
        shell(&project, script);
        finds(&project, expected.as_slice());
    }
}
