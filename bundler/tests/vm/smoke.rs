//! The one install in a guest that every run of `scripts/test` makes. It boots once.

use crate::boot::{DIRECT, project};
use crate::support::{Site, get};
use crate::{assert_confined, ctl, go_offline, install, patiently};

#[test]
fn an_app_is_installed_in_a_guest_and_removed() {
    go_offline();
    let seed = "#cloud-config\nhostname: smoke\n";
    let project = project(&format!(r#"{DIRECT}, cmdline: "root=LABEL=root console=ttyS0""#), seed);
    let (installer, site) = (project.build(), Site::new());
    patiently(&mut install(&site, &installer, &project, &[])).exits(0).says("web: 127.0.0.1:80");
    assert_eq!(get(80, "/").as_deref(), Some("from the guest"));
    assert_confined(&site.root, "nobody");
    project.shell("ss -Hltn sport = :80 | awk '$3 > 1 { found = 1 } END { exit !found }'").exits(0);
    ctl(&site, "site", &["status"]).exits(0).says("app web: healthy");
    assert_eq!(ctl(&site, "site", &["shell", "--", "uname", "-n"]).exits(0).stdout, "smoke\n");

    ctl(&site, "site", &["uninstall", "--purge", "--yes"]).exits(0);
    assert_eq!((get(80, "/"), site.processes()), (None, vec![]));
}
