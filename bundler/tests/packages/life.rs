//! What holds under dpkg and rpm alike.

use knarr::internal::packages::Format;

use crate::host::{Host, Package, package};

macro_rules! with_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn dpkg() {
                super::$test(&super::Host::new(super::Format::Deb));
            }

            #[test]
            fn rpm() {
                super::$test(&super::Host::new(super::Format::Rpm));
            }
        }
    )*};
}

with_both!(
    only_what_the_product_installed_goes_back,
    what_would_not_fit_is_refused_ahead,
    a_failing_script_leaves_the_database_in_order,
    a_busy_manager_is_waited_for_and_named,
    the_packages_of_two_apps_change_together,
);

fn only_what_the_product_installed_goes_back(host: &Host) {
    host.site_installs(&[package("patched", "1.10-1"), package("between", "1.5-1")]);
    let carried = |version| {
        [package("patched", "1.9-1"), package("between", version), package("ours", version), package("later", version)]
    };
    host.release(1, true, &carried("1-1"));
    host.release(2, true, &carried("2-1"));
    host.release(3, false, &[&carried("3-1")[..], &[package("extra", "1-1")]].concat());

    host.install(1)
        .exits(0)
        .says("package patched on the host: keep 1.10-1; the carried 1.9-1 is not installed")
        .says("package ours on the host: install 1-1")
        .says("scripts run as root");
    host.has(&[("patched", "1.10-1"), ("between", "1.5-1"), ("ours", "1-1")]);

    let stay =
        "except that: on the host, package between stays at 3-1 (it was 1.5-1), package extra 1-1 stays installed\n";
    host.install(3)
        .exits(1)
        .says("package ours on the host: upgrade from 1-1 to 3-1")
        .says(stay)
        .lacks("All is undone");
    host.has(&[("patched", "1.10-1"), ("between", "3-1"), ("ours", "1-1"), ("later", "1-1"), ("extra", "1-1")]);

    host.install(2).exits(0);
    host.site_installs(&[package("later", "2-2")]);
    host.ctl("rollback --yes").exits(0).says("package ours on the host: downgrade from 2-1").says("keep 2-2");
    host.has(&[("patched", "1.10-1"), ("between", "2-1"), ("ours", "1-1"), ("later", "2-2")]);

    host.ctl("uninstall --purge --yes").exits(0);
    host.install(1).exits(0).says("package ours on the host: keep 1-1").lacks("scripts run as root");
}

fn what_would_not_fit_is_refused_ahead(host: &Host) {
    let user = Package { relations: &[("Depends", "shared = 1-1")], ..package("user", "1-1") };
    host.site_installs(&[package("shared", "1-1"), user, package("rival", "1-1")]);
    let relations = &[("Depends", "lacking >= 2"), ("Conflicts", "rival")];
    host.release(1, true, &[Package { relations, ..package("server", "1-1") }, package("shared", "2-1")]);
    host.project.knarr(&["build", "--probe", "--key", "key", "-o", "probe.run"]).exits(0);

    let expected = match host.format {
        Format::Deb => ["needs lacking (>= 2)", "conflicts with rival 1-1", "would break the installed user 1-1"],
        Format::Rpm => {
            ["lacking >= 2 is needed by server", "rival conflicts with server", "needed by (installed) user"]
        }
    };
    let probe = || host.shell("./probe.run plan --trust key.pub --service-manager detached");
    for outcome in [host.install(1), probe().says("NOT READY, 3 problems")] {
        expected.iter().fold(outcome.exits(4), |outcome, problem| outcome.says(problem));
    }
    host.has(&[("server", ""), ("shared", "1-1")]);

    host.shell(if host.format == Format::Deb { "dpkg -r user rival" } else { "rpm -e user rival" }).exits(0);
    host.site_installs(&[package("lacking", "2-1")]);
    probe().exits(0).says(": READY");
    host.install(1).exits(0);
    host.has(&[("server", "1-1"), ("shared", "2-1")]);
}

fn a_failing_script_leaves_the_database_in_order(host: &Host) {
    let script = "test -e /mended && touch /ran";
    let server = Package { relations: &[("Depends", "base")], ..package("server", "1-1") };
    host.release(1, true, &[Package { script, ..package("base", "1-1") }, server]);
    host.install(1).exits(1).says("cannot install the carried packages").says("All is undone");
    host.has(&[("base", ""), ("server", "")]);

    // Now the failing package upgrades one of the site's, which must match another.
    let tool = Package { relations: &[("Depends", "shared = 1-1")], ..package("tool", "1-1") };
    host.site_installs(&[package("shared", "1-1"), tool]);
    let tool = Package { relations: &[("Depends", "shared = 2-1")], script, ..package("tool", "2-1") };
    host.release(2, true, &[package("shared", "2-1"), tool]);
    let (closing, version) = match host.format {
        Format::Deb => ("All is undone", "1-1"),
        Format::Rpm => ("package tool stays at 2-1 (it was 1-1)", "2-1"),
    };
    host.install(2).exits(1).says(closing);
    host.has(&[("shared", version), ("tool", version)]);

    host.shell("touch /mended").exits(0);
    host.install(2).exits(0);
    host.shell("test -e /ran").exits(0);
    host.has(&[("shared", "2-1"), ("tool", "2-1")]);
}

fn a_busy_manager_is_waited_for_and_named(host: &Host) {
    host.release(1, true, &[package("server", "1-1")]);
    let script = "touch /holding; until test -e /let-go; do sleep 0.1; done";
    host.make("own", &[Package { script, ..package("slow", "1-1") }]);
    let program = host.format.program();
    host.shell(&format!("{program} -i own/* & until test -e /holding; do sleep 0.1; done")).exits(0);

    let install = "./1.run install --yes --trust key.pub --service-manager detached";
    let refused = host.shell(&format!("KNARR_PACKAGE_WAIT_SECS=1 {install}")).exits(1);
    refused.says(&format!("still busy after 1 s: {program} (process ")).says("All is undone");
    host.shell(&format!(
        "{install} >log 2>&1 & until grep -qs 'Waiting up to' log; do sleep 0.1; done; touch /let-go; wait $!"
    ))
    .exits(0);
    host.has(&[("slow", "1-1"), ("server", "1-1")]);
}

fn the_packages_of_two_apps_change_together(host: &Host) {
    let app = |folder| format!(r#"App(exec: "/bin/sleep", args: ["999"], packages: "{folder}")"#);
    host.project.flow(r#"[InstallApp(spec: "a"), InstallApp(spec: "b")]"#);
    for number in [1, 2] {
        let (version, needs) = (&format!("{number}-1"), &format!("shared = {number}-1"));
        host.make("first", &[package("shared", version)]);
        host.make(
            "second",
            &[package("shared", version), Package { relations: &[("Depends", needs)], ..package("tool", version) }],
        );
        host.project
            .manifest(&format!("{number}.0.0"), &format!(r#"apps: {{"a": {}, "b": {}}}"#, app("first"), app("second")));
        host.project.build_as(&format!("{number}.run"));
        host.install(number).exits(0);
        host.has(&[("shared", version), ("tool", version)]);
    }
    host.ctl("rollback --yes").exits(0);
    host.has(&[("shared", "1-1"), ("tool", "1-1")]);
}
