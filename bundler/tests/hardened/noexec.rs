//! `/tmp`, `/var`, `/var/tmp`, the home folders and the medium are all `noexec`, and the umask is 077.

use crate::product::product;
use crate::support::{Outcome, Project};

/// Runs lines of shell in the medium's folder, with such mounts.
fn hardened(project: &Project, lines: &str) -> Outcome {
    let mounts = "for at in /tmp /var /var/tmp /home /root; do mount --bind -o noexec $at $at; done";
    project.write("lines", format!("{mounts}; cd \"$PWD\"; umask 077; {lines}"));
    project.does("chmod -R a+rX .; unshare --mount sh -e lines")
}

#[test]
fn root_installs_and_upgrades_with_hooks_and_a_module() {
    let project = product();
    hardened(&project, "! ./1.run").says("Permission denied");
    let first = "install -m 755 1.run /usr/local/sbin/site.run; site.run install --trust key.pub --yes; rm /usr/local/sbin/site.run";
    project.does("echo 'Defaults secure_path = /sbin:/bin:/usr/sbin:/usr/bin' >>/etc/sudoers");
    let installed = hardened(&project, first).says("no program runs from /tmp, /var, /var/tmp");
    installed.says("type /usr/local/sbin/site-ctl in full");
    let then =
        "site-ctl install 2.run --yes; site-ctl configure --service-manager detached --yes; site-ctl backup -o backup";
    hardened(&project, &format!("{then}; curl -s localhost:8080; site-ctl uninstall --purge --yes")).says("hello");
    project.does("rm /var/lib/knarr/trust.json");
}

#[test]
fn a_user_follows_the_remedy() {
    let project = product();
    let install =
        "setpriv --reuid=1000 --regid=1000 --clear-groups --reset-env /opt/site.run install --trust key.pub --yes";
    let refusal = hardened(&project, &format!("install -m 755 1.run /opt/site.run; ! {install}"))
        .says("is mounted noexec")
        .text();
    let (remedy, rest) = refusal.split_once("have root run `").unwrap().1.split_once("` and give ").unwrap();
    let option = rest.lines().next().unwrap();
    let leave = install.replace("install --trust key.pub", "uninstall --purge");
    hardened(&project, &format!("{remedy}; {install} {option}; curl -s localhost:8080; {leave} {option}"))
        .says("hello");
}
