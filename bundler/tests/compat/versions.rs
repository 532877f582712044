//! What release 1 makes of versions that are not semantic ones, and of `upgrades_from`.

use crate::build::Build::{New, Old};
use crate::deployment::Deployment;
use crate::product::Product;
use crate::support::Site;

#[test]
fn the_old_control_program_verifies_patches_and_installs_a_vendors_version() {
    let (product, site) = (Product::on_host("shop"), Site::new());
    let shop = Deployment::install(&product, &site, Old);
    let next = product.release(New, "v25.08-rc1");
    let [patch, patched] = ["patch", "patched"].map(|name| product.project.path(name).display().to_string());
    New.run(&product.project, &["diff", &shop.installer, &next, "-o", &patch]).exits(0);

    shop.ctl(&["plan", &next]).exits(2).says("needs a later Knarr");
    shop.ctl(&["verify", &next]).exits(0).says("shop v25.08-rc1 is intact");
    shop.ctl(&["patch", &shop.installer, &patch, "-o", &patched]).exits(0);
    assert!(fs_err::read(patched).unwrap() == fs_err::read(next).unwrap(), "the patch gave another file");
    shop.assert_control_is(Old);
    shop.ctl(&["install", &patch, "--yes"]).exits(0);
    shop.assert_runs("v25.08-rc1", &["first", "second", "from 1.0.0 to v25.08-rc1"]);
}

#[test]
fn release_1_reads_and_rewrites_a_state_with_a_vendors_version() {
    let (product, site) = (Product::on_host("shop"), Site::new());
    let shop = Deployment::install(&product, &site, Old);
    shop.ctl(&["install", &product.release(New, "25.08.1"), "--yes"]).exits(0);

    shop.replace_control(Old);
    shop.ctl(&["status"]).exits(0).says("shop 25.8.1+written.25.08.1 is healthy");
    shop.run(&shop.installer, &["install", "--yes"]).exits(4).says("1.0.0 is older than 25.8.1");
    shop.ctl(&["uninstall", "--yes"]).exits(0);
    shop.run(product.release(New, "25.08.1.2"), &["install", "--yes"]).exits(0);
    assert_eq!(shop.rows(), ["first", "second", "from 1.0.0 to 25.08.1", "from 25.08.1 to 25.08.1.2"]);
}

#[test]
fn the_old_control_program_installs_a_later_release_that_it_takes_for_an_earlier_one() {
    let (product, site) = (Product::on_host("shop"), Site::new());
    let shop = Deployment::install(&product, &site, Old);
    shop.ctl(&["install", &product.release(New, "1.0.0-9-gabc1234"), "--yes"]).exits(0);
    shop.assert_runs("1.0.0-9-gabc1234", &["first", "second", "from 1.0.0 to 1.0.0-9-gabc1234"]);
}

#[test]
fn upgrades_from_needs_a_later_knarr_and_holds_under_the_old_control_program() {
    let (mut product, site) = (Product::on_host("shop"), Site::new());
    let [too_late, next] = [("1.5", "3.0.0"), ("1.0", "2.0.0")].map(|(oldest, version)| {
        product.installer_fields = format!(r#"upgrades_from: "{oldest}","#);
        product.release(New, version)
    });
    product.installer_fields.clear();
    let shop = Deployment::install(&product, &site, Old);
    shop.ctl(&["plan", &next]).exits(2).says("needs a later Knarr");
    shop.ctl(&["install", &too_late, "--yes"]).exits(4).says("install 1.5 first");
    shop.ctl(&["install", &next, "--yes"]).exits(0);
    shop.assert_runs("2.0.0", &["first", "second", "from 1.0.0 to 2.0.0"]);
}
