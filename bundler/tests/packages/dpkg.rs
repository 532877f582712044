//! What only dpkg has, and a real server of Debian's.

use knarr::internal::packages::Format;

use crate::host::{Host, Package, package};

#[test]
fn a_held_package_is_refused_and_a_replaced_one_is_named() {
    let host = Host::new(Format::Deb);
    host.site_installs(&[package("former", "1-1")]);
    // `early` comes first by name, but can be unpacked only once `renamed` is configured.
    let renamed =
        Package { relations: &[("Conflicts", "former"), ("Replaces", "former")], ..package("renamed", "1-1") };
    host.release(1, true, &[Package { relations: &[("Pre-Depends", "renamed")], ..package("early", "1-1") }, renamed]);
    host.shell("echo former hold | dpkg --set-selections").exits(0);
    host.install(1).exits(4).says("apt-mark unhold former");
    host.shell("echo former install | dpkg --set-selections").exits(0);
    host.install(1).exits(0).says("package former on the host: remove 1-1, which renamed replaces");
    host.has(&[("former", ""), ("renamed", "1-1"), ("early", "1-1")]);
}

#[test]
fn a_run_that_is_killed_is_taken_back() {
    let host = Host::new(Format::Deb);
    host.site_installs(&[package("tool", "1-1")]);
    // The script's parent is dpkg, whose parent is the installer.
    let script = "kill -KILL $(cut -d ' ' -f 4 /proc/$PPID/stat) $PPID";
    host.release(1, true, &[package("zone", "1-1"), Package { script, ..package("tool", "2-1") }]);
    assert_ne!(host.install(1).code, Some(0));
    host.shell("dpkg --audit").says("tool");
    host.shell("./1.run uninstall --yes --purge").exits(0);
    host.has(&[("tool", "1-1"), ("zone", "")]);
}

/// A project with Debian's lighttpd, as an app of this name.
fn lighttpd(host: &Host, name: &str, fields: &str) {
    let app = format!(
        r#"apps: {{"{name}": App(exec: "/usr/sbin/lighttpd", args: ["-D", "-f", "${{{{ config_dir }}}}/lighttpd.conf"],
        files: {{"lighttpd.conf": Template("conf")}}, health: Http(port: 8080), packages: "carried", {fields})}}"#
    );
    host.project.write("conf", "server.port = 8080\nserver.document-root = \"/srv\"\nindex-file.names = (\"page\")\n");
    host.project.manifest("1.0.0", &app).flow(&format!(r#"[InstallApp(spec: "{name}")]"#));
}

#[test]
fn a_real_server_keeps_its_files_through_a_whole_life() {
    let host = Host::new(Format::Deb);
    let folder = std::env::var("KNARR_SERVER_DEBS").expect("run this through scripts/suites/packages");
    host.project.shell(&format!("cp -r '{folder}' carried")).exits(0);
    host.shell("dpkg --purge lighttpd; echo hello >/srv/page").exits(0);
    let is_whole = || {
        assert_eq!(host.shell("dpkg --verify lighttpd; test -d /var/log/lighttpd").exits(0).stdout, "");
        host.has(&[]);
    };

    lighttpd(&host, "lighttpd", "");
    host.project.check().exits(2).says("the package `lighttpd` has /etc/lighttpd").says("`lighttpd-app`");

    lighttpd(&host, "lighttpd-app", r#"hooks: (init: ["/bin/false"])"#);
    host.project.build_as("1.run");
    host.install(1).exits(1).says("stays installed").lacks("All is undone");
    is_whole();
    lighttpd(&host, "lighttpd-app", "");
    host.project.build_as("1.run");
    host.install(1).exits(0);
    host.ctl("uninstall --purge --yes").exits(0);
    is_whole();
    host.install(1).exits(0);

    // An upgrade of it fails, and the site gets its own back, with its edit still known as one.
    host.shell("echo '# an edit' >>/etc/lighttpd/lighttpd.conf").exits(0);
    let describe = "dpkg --verify lighttpd || true; dpkg-query -W lighttpd; cat /etc/lighttpd/lighttpd.conf; \
                    dpkg -L lighttpd | xargs stat -c '%n %a %U %F' | sort";
    let before = host.shell(describe).exits(0).stdout;
    host.project
        .shell(
            "dpkg-deb -R carried/lighttpd_* tree; sed -i 's/^Version: /&9:/' tree/DEBIAN/control
             printf '#!/bin/sh\\nexit 1\\n' >tree/DEBIAN/postinst; dpkg-deb -Znone -b tree carried/lighttpd_*
             sed -i s/1.0.0/2.0.0/ knarr.ron",
        )
        .exits(0);
    host.project.build_as("2.run");
    host.install(2).exits(1).says("All is undone");
    assert_eq!(host.shell(describe).exits(0).stdout, before);
    host.has(&[]);
}
