//! A site moves to a system that has neither its packages nor its accounts.

use knarr::internal::packages::Format;

use crate::host::{Host, package};
use crate::support::overlay::Overlay;

/// The package brings the account `helper`, which owns one of the app's files. The new system has other numbers free.
fn moved(save: &str, restore: &str) {
    let mut host = Host::new(Format::Deb);
    host.release(
        1,
        true,
        &[crate::host::Package { script: "id helper || useradd --system helper", ..package("ours", "1-1") }],
    );
    host.install(1).exits(0);
    let numbers = "id -u _web; id -u helper";
    let fill = "cd /var/lib/web; echo row >rows; touch helped roots; chown _web: rows; chown helper:_web helped";
    let before = host.shell(&format!("({fill}); {numbers}; {save}")).exits(0).stdout;

    host.overlay = Overlay::new(&host.project);
    host.shell("useradd --system first; useradd --system second").exits(0);
    host.shell(&format!("{restore} --yes --service-manager detached")).exits(0).says("installed and healthy");
    host.has(&[("ours", "1-1")]);
    assert!(!before.starts_with(&host.shell(numbers).exits(0).stdout));
    let owners =
        host.shell("cd /var/lib/web; stat -c %U:%G . rows roots ../knarr/identity/web/key.pem; cat rows").stdout;
    assert_eq!(owners, "_web:_web\n_web:_web\nroot:root\n_web:_web\nrow\n");
    // Only a backup has the names of other accounts.
    let helped = host.shell("stat -c %U:%G /var/lib/web/helped").stdout;
    assert_eq!(helped == "helper:_web\n", save.contains("backup"), "{helped}");
}

#[test]
fn by_a_backup() {
    moved("/usr/local/sbin/site-ctl backup -o backup", "./1.run restore backup");
}

#[test]
fn by_a_plain_copy_of_its_folders() {
    let save = "/usr/local/sbin/site-ctl stop; tar -cf copy.tar -C /var/lib knarr web";
    moved(save, "tar -xf copy.tar --numeric-owner -C /var/lib; ./1.run install");
}
