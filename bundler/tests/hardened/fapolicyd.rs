//! The real fapolicyd, with its sample rules. It watches this system's own root, and no disk of the machine.

use crate::product::product;
use crate::support::wait_until;

const START: &str = r#"cd /etc/fapolicyd; mkdir -p rules.d trust.d; cp /usr/share/fapolicyd/sample-rules/{10,20,21,30,40,41,42,70,72,90,95}-* rules.d/
    sed -i 's/^\(uid\|gid\) = .*/\1 = root/; s/^trust = .*/trust = debdb,file/; s/^watch_fs = .*/watch_fs = overlay/
        s/^integrity = .*/integrity = sha256/' fapolicyd.conf
    grep -x 'allow_filesystem_mark = 0' fapolicyd.conf; fagenrules; systemctl start fapolicyd"#;

/// The real tool does so only now and then, when it meets the daemon in the database.
const HANGS_ONCE: &str = r#"#!/bin/sh
if [ "$1" = --dump-db ] && mkdir /run/hangs/done 2>/dev/null; then exec sleep 600; fi
exec /usr/sbin/fapolicyd-cli "$@"
"#;

#[test]
fn programs_are_trusted_before_they_start_and_until_they_are_removed() {
    let project = product();
    project.write("start", START).does("bash -e start; install /usr/bin/busybox /opt/busybox; echo >>/opt/busybox");
    let is_refused = || project.shell("setpriv --reuid=1000 /opt/busybox true").code != Some(0);
    wait_until("fapolicyd refuses what it does not trust", is_refused);
    let trusted = || project.shell("fapolicyd-cli --dump-db | grep ^filedb").stdout;

    project.does("./1.run --trust key.pub --yes").says("On this host, fapolicyd is running");
    let (first, digest) = (trusted(), project.does("sha256sum /usr/bin/busybox | cut -c-64").stdout);
    assert!(first.lines().any(|line| line.contains("/httpd ") && line.ends_with(digest.trim())), "{first}");
    project.does("setpriv --reuid=1000 /usr/local/sbin/site-ctl status; ./1.run --yes").says("nothing to do");
    project.does("! ./3.run --yes").says("All is undone");
    assert_eq!(trusted(), first);
    project.does("site-ctl install 2.run --yes");
    assert!(trusted().lines().count() == first.lines().count() && trusted() != first, "{}", trusted());
    project.does("site-ctl backup -o backup; site-ctl rollback --restore-data --yes; ./2.run restore backup --yes");

    // As if fapolicyd had come after the product.
    project.does("rm /etc/fapolicyd/trust.d/knarr-*; systemctl restart fapolicyd");
    wait_until("fapolicyd is back", is_refused);
    project.does("./2.run --yes").says("fapolicyd does not trust its programs");

    project.write("hangs-once", HANGS_ONCE).does("install -D hangs-once /run/hangs/fapolicyd-cli");
    project.does("PATH=/run/hangs:$PATH site-ctl uninstall --purge --yes; rmdir /run/hangs/done");
    assert!(trusted().is_empty() && is_refused(), "{}", trusted());
    project.does("systemctl stop fapolicyd; rm /var/lib/knarr/trust.json");
}
