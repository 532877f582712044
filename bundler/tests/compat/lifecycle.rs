//! A site of release 1, carried on to its end by the new build.

use crate::build::Build::{New, Old};
use crate::deployment::{Deployment, Hold};
use crate::product::Product;
use crate::support::Site;

/// Release 1 installs and is killed in an upgrade. The new build looks, upgrades, rolls back and uninstalls.
pub fn carry_on_from_release_1(product: &Product) {
    let site = Site::new();
    let (killed, next) = (product.release(Old, "1.1.0"), product.release(New, "2.0.0"));
    let shop = Deployment::install(product, &site, Old);
    shop.run(&next, &["status"]).exits(0).says("shop 1.0.0 is healthy");

    shop.interrupt(Hold::Migrate("1.1.0"), &killed, &["install", "--yes"]);
    shop.run(&next, &["status"]).exits(1).says("install of 1.1.0 was interrupted").says("app shop-web: stopped");

    shop.assert_control_is(Old);
    shop.ctl(&["install", &next, "--yes"])
        .exits(0)
        .says("Undoing the interrupted install of 1.1.0")
        .says("upgrade shop from 1.0.0 to 2.0.0");
    shop.assert_control_is(New);
    shop.assert_runs("2.0.0", &["first", "second", "from 1.0.0 to 2.0.0"]);
    assert!(!shop.held_hook_runs());

    shop.ctl(&["rollback", "--restore-data", "--yes"]).exits(0);
    shop.assert_runs("1.0.0", &["first", "second"]);
    shop.run(&shop.installer, &["status"]).exits(0).says("shop 1.0.0 is healthy");

    shop.run(&next, &["uninstall", "--purge", "--yes"]).exits(0);
    shop.assert_uninstalled();
    assert!(!site.path("var/lib/shop-web").exists() && !site.path("var/lib/knarr/products/shop").exists());
}

#[test]
fn a_host_is_carried_on_from_release_1() {
    carry_on_from_release_1(&Product::on_host("shop"));
}

#[test]
fn the_new_build_rolls_back_an_upgrade_that_release_1_made() {
    let (product, site) = (Product::on_host("shop"), Site::new());
    let shop = Deployment::install(&product, &site, Old);
    shop.run(product.release(Old, "1.1.0"), &["install", "--yes"]).exits(0);
    shop.replace_control(New);
    shop.ctl(&["rollback", "--yes"]).exits(2).says("--restore-data");
    shop.ctl(&["rollback", "--restore-data", "--yes"]).exits(0);
    shop.assert_runs("1.0.0", &["first", "second"]);
}

#[test]
fn the_new_build_takes_up_the_data_that_release_1_kept() {
    let (product, site) = (Product::on_host("shop"), Site::new());
    let mut shop = Deployment::install(&product, &site, Old);
    shop.ctl(&["uninstall", "--yes"]).exits(0);
    shop.first_version = "2.0.0";
    shop.run(product.release(New, "2.0.0"), &["install", "--yes"]).exits(0);
    shop.assert_runs("2.0.0", &["first", "second", "from 1.0.0 to 2.0.0"]);
}

#[test]
fn an_old_installer_has_nothing_to_do_where_a_new_one_installed_the_same_project() {
    let (product, site) = (Product::on_host("shop"), Site::new());
    let shop = Deployment::install(&product, &site, New);
    shop.run(product.release(Old, "1.0.0"), &["install", "--yes"]).exits(0).says("nothing to do, nothing changed");
    shop.assert_runs("1.0.0", &["first", "second"]);
}

/// `knarr install FILE` hands over to the file's own stub. So it takes `configure` and `rollback` to have the new
/// build write all that it stores about an old file.
#[test]
fn an_old_installer_has_nothing_to_do_where_the_new_build_installed_it() {
    let (product, site) = (Product::on_host("shop"), Site::new());
    let file = product.release(Old, "1.0.0");
    let has_nothing_to_do = || {
        let before = site.processes();
        site.run(&file, &["install", "--yes"]).exits(0).says("nothing to do, nothing changed");
        assert_eq!((site.processes(), before.len()), (before, 2));
    };
    site.run(New.knarr(), &["install", &file, "--yes", "--trust", &product.project.public_key()]).exits(0);
    has_nothing_to_do();

    let next = product.release(New, "2.0.0");
    site.run(&next, &["configure", "--yes", "--set", "place=sea"]).exits(0).says("configure shop 1.0.0");
    has_nothing_to_do();

    site.run(&next, &["install", "--yes"]).exits(0);
    site.run(&next, &["rollback", "--restore-data", "--yes"]).exits(0);
    has_nothing_to_do();
}

#[test]
fn an_edit_on_a_site_of_release_1_is_named_and_kept() {
    let (product, site) = (Product::on_host("shop"), Site::new());
    let (shop, next) = (Deployment::install(&product, &site, Old), product.release(New, "2.0.0"));
    site.append("etc/shop-web/web.conf", "tuned");
    let edited = site.read("etc/shop-web/web.conf");
    shop.run(&next, &["status"]).exits(0).says("web.conf is edited");
    shop.ctl(&["install", &next, "--yes"]).exits(0).says("edited on site, and kept");
    assert_eq!(site.read("etc/shop-web/web.conf"), edited);
}
