//! The control program of one build, with the files and the state of the other.

use crate::build::Build::{New, Old};
use crate::deployment::Deployment;
use crate::product::Product;
use crate::support::{Site, get};

const UPGRADED: [&str; 3] = ["first", "second", "from 1.0.0 to 2.0.0"];

#[test]
fn the_old_one_verifies_plans_and_installs_a_new_file() {
    let (product, site) = (Product::on_host("shop"), Site::new());
    let shop = Deployment::install(&product, &site, Old);
    let next = product.release(New, "2.0.0");
    shop.ctl(&["verify", &next]).exits(0).says("shop 2.0.0 is intact").says("signed by the trusted key");
    shop.ctl(&["plan", &next]).exits(0).says("upgrade shop from 1.0.0 to 2.0.0").says("run migrate");
    shop.assert_control_is(Old);
    shop.ctl(&["install", &next, "--yes"]).exits(0);
    shop.assert_runs("2.0.0", &UPGRADED);
}

#[test]
fn the_old_one_applies_and_installs_a_new_patch() {
    let (product, site) = (Product::on_host("shop"), Site::new());
    let shop = Deployment::install(&product, &site, Old);
    let next = product.release(New, "2.0.0");
    let [patch, patched] = ["patch", "patched"].map(|name| product.project.path(name).display().to_string());
    New.run(&product.project, &["diff", &shop.installer, &next, "-o", &patch]).exits(0);

    shop.ctl(&["patch", &shop.installer, &patch, "-o", &patched]).exits(0);
    assert!(fs_err::read(patched).unwrap() == fs_err::read(next).unwrap(), "the patch gave another file");
    shop.ctl(&["install", &patch, "--yes"]).exits(0);
    shop.assert_runs("2.0.0", &UPGRADED);
}

#[test]
fn a_kept_old_one_operates_the_site_after_an_upgrade_and_a_rollback() {
    let (product, site) = (Product::on_host("shop"), Site::new());
    let shop = Deployment::install(&product, &site, Old);
    shop.run(product.release(New, "2.0.0"), &["install", "--yes"]).exits(0);
    shop.assert_control_is(New);
    shop.ctl(&["rollback", "--restore-data", "--yes"]).exits(0);

    shop.replace_control(Old);
    shop.assert_runs("1.0.0", &["first", "second"]);
    shop.ctl(&["history"]).exits(0).says("install shop 2.0.0: ok").says("rollback shop 1.0.0: ok").lacks("unreadable");
    shop.ctl(&["stop"]).exits(0);
    assert_eq!((get(product.port, "/"), site.processes()), (None, vec![]));
    shop.ctl(&["start"]).exits(0);
    shop.assert_runs("1.0.0", &["first", "second"]);
    shop.assert_control_is(Old);
    shop.ctl(&["uninstall", "--yes"]).exits(0);
    // Release 1 does not know the log writer, and leaves it.
    fs_err::remove_dir_all(site.path("opt/knarr")).unwrap();
    shop.assert_uninstalled();
    assert_eq!(shop.rows(), ["first", "second"]);
}

#[test]
fn the_new_one_plans_an_old_file_and_a_new_file() {
    let (product, site) = (Product::on_host("shop"), Site::new());
    let shop = Deployment::install(&product, &site, New);
    for build in [Old, New] {
        let file = product.release(build, "2.0.0");
        shop.ctl(&["plan", &file]).exits(0).says("upgrade shop from 1.0.0 to 2.0.0").says("run migrate");
    }
    shop.assert_control_is(New);
    shop.assert_runs("1.0.0", &["first", "second"]);
}

#[test]
fn the_old_one_installs_a_file_with_owns_but_does_not_plan_it() {
    assert_installed_but_not_planned(r#"owns: ["wal"],"#);
}

#[test]
fn the_old_one_installs_a_file_with_transient_but_does_not_plan_it() {
    assert_installed_but_not_planned(r#"transient: ["cache"],"#);
}

fn assert_installed_but_not_planned(app_fields: &str) {
    let (mut product, site) = (Product::on_host("shop"), Site::new());
    product.app_fields = app_fields.to_owned();
    let next = product.release(New, "2.0.0");
    product.app_fields.clear();
    let shop = Deployment::install(&product, &site, Old);
    shop.ctl(&["plan", &next]).says("needs a later Knarr");
    shop.ctl(&["verify", &next]).exits(0);
    shop.ctl(&["install", &next, "--yes"]).exits(0);
    shop.assert_runs("2.0.0", &UPGRADED);
}
