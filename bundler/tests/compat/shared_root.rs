//! A product of each build under one root. Every test runs both ways round.

use crate::build::Build::{self, New, Old};
use crate::deployment::{Deployment, Hold};
use crate::product::Product;
use crate::support::Site;

const BOTH_WAYS: [(Build, Build); 2] = [(Old, New), (New, Old)];

/// Two products that one key signs.
fn products() -> (Product, Product) {
    let (shop, wiki) = (Product::on_host("shop"), Product::on_host("wiki"));
    for file in ["key", "key.pub"] {
        fs_err::copy(shop.project.path(file), wiki.project.path(file)).unwrap();
    }
    (shop, wiki)
}

#[test]
fn each_sees_the_ports_of_the_other() {
    for (first, second) in BOTH_WAYS {
        let ((shop, wiki), site) = (products(), Site::new());
        let wiki = Product { port: shop.port, ..wiki };
        // With nothing listening, only the state tells whose port it is.
        Deployment::install(&shop, &site, first).ctl(&["stop"]).exits(0);
        site.run(wiki.release(second, "1.0.0"), &["install", "--yes"])
            .exits(4)
            .says(&format!("needs port {}, but it belongs to shop", shop.port));
    }
}

#[test]
fn they_share_the_trusted_keys_and_the_audit_log() {
    for (first, second) in BOTH_WAYS {
        let ((shop, wiki), site) = (products(), Site::new());
        let (shop, wiki) = (Deployment::install(&shop, &site, first), Deployment::install(&wiki, &site, second));
        let other = Product::on_host("wiki");
        let (key, file) = (other.project.public_key(), other.release(second, "2.0.0"));

        wiki.ctl(&["verify", &file]).exits(3);
        shop.ctl(&["trust", "add", &key]).exits(0);
        wiki.ctl(&["verify", &file]).exits(0).says("signed by the trusted key");
        shop.ctl(&["trust", "revoke", &key]).exits(0);
        wiki.ctl(&["verify", &file, "--trust", &key]).exits(3).says("revoked");

        wiki.ctl(&["history"])
            .exits(0)
            .says("install shop 1.0.0: ok")
            .says("install wiki 1.0.0: ok")
            .says("trust: ok")
            .lacks("unreadable");
        wiki.ctl(&["uninstall", "--purge", "--yes"]).exits(0);
        shop.assert_runs("1.0.0", &["first", "second"]);
    }
}

#[test]
fn their_locks_exclude_each_other() {
    for (first, second) in BOTH_WAYS {
        let ((shop, wiki), site) = (products(), Site::new());
        let (shop, wiki) = (Deployment::install(&shop, &site, first), Deployment::install(&wiki, &site, second));
        let upgrade = shop.hold(Hold::Migrate("2.0.0"), shop.product.release(first, "2.0.0"), &["install", "--yes"]);
        wiki.ctl(&["stop"]).exits(4).says("holds the lock").says(&format!("process {} (", upgrade.id()));
        drop(upgrade);

        // The other product's change is still unfinished, and that is no obstacle.
        wiki.run(wiki.product.release(second, "2.0.0"), &["install", "--yes"]).exits(0);
        wiki.assert_runs("2.0.0", &["first", "second", "from 1.0.0 to 2.0.0"]);
    }
}

#[test]
fn the_old_one_works_beside_a_product_whose_machine_is_this_host() {
    let ((shop, wiki), site) = (products(), Site::new());
    let app = wiki.project.web_app("web", wiki.port, "up");
    wiki.project.manifest("1.0.0", &format!(r#"machines: {{"node": Ssh()}}, apps: {{"web": App({app})}}"#));
    wiki.project.flow(r#"[BootOS(backend: Ssh, os: "node"), InstallApp(spec: "web")]"#);
    site.install(New.installer(&wiki.project, "site").as_ref(), &wiki.project, &["--here", "node"]).exits(0);
    Deployment::install(&shop, &site, Old).assert_runs("1.0.0", &["first", "second"]);
}
