//! Under systemd, a service whose data lies on a disk of its own does not start without that.

use crate::conformance::{ctl, install};
use crate::machine::manager;
use crate::support::Project;

#[test]
fn a_unit_does_not_start_on_an_empty_mount_point() {
    let (project, container) = (Project::new(), if manager().runs_images() { "container: Scratch," } else { "" });
    project.program("vault/busybox", std::fs::read("/usr/bin/busybox").unwrap());
    let args = r#"["sh", "-c", "echo row >>$KNARR_DATA_DIR/rows; exec sleep 600"]"#;
    let app = format!(r#"App(bundle: "vault", exec: "busybox", {container} args: {args}, stop: (timeout_secs: 1))"#);
    project
        .manifest("1.0.0", &format!(r#"apps: {{"vault": {app}}}, values: {{"secret": Secret()}}"#))
        .flow(r#"[InstallApp(spec: "vault")]"#);
    project.shell("mkdir /var/lib/vault; mount -t tmpfs disk /var/lib/vault").exits(0);
    install(&project, &project.build()).exits(0);

    project.shell("systemctl stop vault; umount /var/lib/vault").exits(0);
    project.shell("systemctl start vault").exits(1).says("Assertion failed");
    assert_eq!(project.shell("ls -A /var/lib/vault").exits(0).stdout, "");
    ctl(&["uninstall", "--purge", "--yes"]).exits(1).says("the data of vault is not deleted");
}
