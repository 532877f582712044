//! The data inside a guest is backed up, tried with a new release, and restored.

use crate::boot::{DIRECT, project};
use crate::support::Site;
use crate::{ctl, go_offline, install, patiently};

#[test]
fn a_guests_data_is_backed_up_tried_and_restored() {
    go_offline();
    let project =
        project(&format!(r#"{DIRECT}, cmdline: "root=LABEL=root console=ttyS0", data_gib: 1"#), "#cloud-config\n");
    let migrate = "#!/bin/sh\ncd \"$KNARR_DATA_DIR\"; echo migrated >>rows; xargs <rows\n";
    project.program("web/migrate", migrate).edit("knarr.ron", "ports:", r#"hooks: (migrate: ["migrate"]), ports:"#);
    let (first, site) = (project.build_as("1.run"), Site::new());
    let second = project.edit("knarr.ron", "1.0.0", "2.0.0").build_as("2.run");
    let shell = |site: &Site, line: &str| {
        ctl(site, "site", &["shell", "--", "sh", "-ec", &format!("cd /var/lib/web; {line}")]).exits(0).stdout
    };
    patiently(&mut install(&site, &first, &project, &[])).exits(0);
    let sum = shell(&site, "echo row >rows; head -c 9000000 /dev/urandom >big; chown _web: *; cksum big");
    let backup = project.path("backup").display().to_string();
    ctl(&site, "site", &["backup", "-o", &backup]).exits(0);

    let tried = patiently(&mut install(&site, &second, &project, &["--trial"])).exits(0);
    tried.says("row migrated").says("The migrate hook of web took");
    assert_eq!(shell(&site, "cat rows; rm big"), "row\n");
    ctl(&site, "site", &["restore", "--yes", &backup]).exits(0);
    assert_eq!(shell(&site, "cksum big"), sum);
    drop(site);

    let site = Site::new();
    patiently(&mut site.command(second, &["restore", "--yes", &backup])).exits(0);
    assert_eq!(shell(&site, "cksum big; stat -c %U big; cat rows"), format!("{sum}_web\nrow\nmigrated\n"));
}
