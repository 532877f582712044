//! `NAME-ctl install` with no file.

use std::os::unix::fs::FileExt;

use crate::support::{Project, Site, free_port, get};

#[test]
fn the_sites_copy_repairs_and_the_installer_repairs_the_copy() {
    let port = free_port();
    let (project, site) = (Project::web(port, "whole"), Site::new());
    let installer = project.build();
    site.install(&installer, &project, &[]).exits(0);
    site.ctl(&["install"]).exits(0).says("nothing to do");
    site.ctl(&["verify"]).exits(2).says("<FILE>");

    let page = site.path("opt/web/current/www/index.html");
    std::fs::remove_file(&page).unwrap();
    site.ctl(&["plan"]).exits(0).says("index.html");
    site.ctl(&["install"]).exits(2).says("add --yes");
    site.ctl(&["install", "--yes"]).exits(0).says("is installed and healthy");
    assert_eq!(get(port, "/").as_deref(), Some("whole"));
    std::fs::remove_file(site.path("opt/knarr/log-writer")).unwrap();
    site.ctl(&["install", "--yes"]).exits(0).says("log-writer is missing");
    site.ctl(&["install"]).exits(0).says("nothing to do");

    let copies = knarr::internal::fsx::entries(&site.path("var/lib/knarr/products/site/installers")).unwrap();
    let copy = std::fs::OpenOptions::new().write(true).open(&copies[0]).unwrap();
    copy.write_all_at(b"rot", std::fs::metadata(crate::support::STUB).unwrap().len() / 2).unwrap();
    let advice = "bring the installer of site 1.0.0 and run `site-ctl install FILE`";
    site.ctl(&["install", "--yes"]).exits(3).says(advice).says("is damaged");
    site.ctl(&["install", "--yes", installer.to_str().unwrap()]).exits(0).says("restore the site's copy");
    site.ctl(&["install"]).exits(0).says("nothing to do");
    std::fs::remove_file(&copies[0]).unwrap();
    site.ctl(&["install", "--yes"]).says(advice);
    assert_eq!(get(port, "/").as_deref(), Some("whole"));
}
