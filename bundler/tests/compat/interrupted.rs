//! A change that one build leaves unfinished and the other has to end.

use crate::build::Build::{New, Old};
use crate::deployment::{Deployment, Hold};
use crate::product::Product;
use crate::support::Site;

#[test]
fn an_old_upgrade_killed_in_its_hook_is_undone() {
    let (product, site) = (Product::on_host("shop"), Site::new());
    let shop = Deployment::install(&product, &site, Old);
    shop.interrupt(Hold::Migrate("1.1.0"), product.release(Old, "1.1.0"), &["install", "--yes"]);
    assert_eq!(shop.rows(), ["first", "second", "from 1.0.0 "]);
    assert!(shop.held_hook_runs());

    shop.run(product.release(New, "2.0.0"), &["start", "--yes"]).exits(0);
    shop.assert_runs("1.0.0", &["first", "second"]);
    assert!(!shop.held_hook_runs());
}

#[test]
fn an_old_upgrade_killed_after_its_hook_is_resumed_without_the_hook() {
    let (product, site) = (Product::on_host("shop"), Site::new());
    let shop = Deployment::install(&product, &site, Old);
    shop.interrupt(Hold::Health("1.1.0"), product.release(Old, "1.1.0"), &["install", "--yes"]);
    shop.add_row("late");

    let next = product.release(New, "2.0.0");
    shop.run(&next, &["status"]).exits(1).says("install of 1.1.0 was interrupted");
    shop.run(&next, &["start", "--yes"]).exits(0);
    shop.assert_runs("1.1.0", &["first", "second", "from 1.0.0 to 1.1.0", "late"]);
    assert_eq!(shop.hook_calls(), "migrate to 1.1.0\n");

    // The snapshot that release 1 took before it was killed is the one that counts.
    shop.run(&next, &["rollback", "--restore-data", "--yes"]).exits(0);
    shop.assert_runs("1.0.0", &["first", "second"]);
}

#[test]
fn an_old_rollback_is_resumed_without_restoring_twice() {
    let (product, site) = (Product::on_host("shop"), Site::new());
    let shop = Deployment::install(&product, &site, Old);
    shop.run(product.release(Old, "1.1.0"), &["install", "--yes"]).exits(0);
    let rollback = ["rollback", "--restore-data", "--yes"];
    shop.interrupt(Hold::Health("1.0.0"), shop.control(), &rollback);
    shop.add_row("late");

    let next = product.release(New, "2.0.0");
    shop.run(&next, &["status"]).exits(1).says("rollback of 1.0.0 was interrupted");
    shop.run(&next, &rollback).exits(0).says("shop is back at 1.0.0");
    shop.assert_runs("1.0.0", &["first", "second", "late"]);
    assert_eq!(shop.hook_calls(), "migrate to 1.1.0\n");
}

#[test]
fn the_installed_control_program_undoes_a_new_upgrade_killed_in_its_hook() {
    let (product, site) = (Product::on_host("shop"), Site::new());
    let shop = Deployment::install(&product, &site, Old);
    shop.interrupt(Hold::Migrate("2.0.0"), product.release(New, "2.0.0"), &["install", "--yes"]);

    shop.ctl(&["status"]).exits(1).says("install of 2.0.0 was interrupted");
    shop.ctl(&["start", "--yes"]).exits(0);
    shop.assert_runs("1.0.0", &["first", "second"]);
    assert!(!shop.held_hook_runs());
}

#[test]
fn the_installed_control_program_resumes_a_new_upgrade_killed_after_its_hook() {
    let (product, site) = (Product::on_host("shop"), Site::new());
    let shop = Deployment::install(&product, &site, Old);
    shop.interrupt(Hold::Health("2.0.0"), product.release(New, "2.0.0"), &["install", "--yes"]);
    shop.add_row("late");

    shop.ctl(&["status"]).exits(1).says("install of 2.0.0 was interrupted");
    shop.ctl(&["start", "--yes"]).exits(0);
    shop.assert_runs("2.0.0", &["first", "second", "from 1.0.0 to 2.0.0", "late"]);
    assert_eq!(shop.hook_calls(), "migrate to 2.0.0\n");
}
