//! What release 1 makes of a file whose images share a layer.

use crate::build::Build::{New, Old};
use crate::deployment::Deployment;
use crate::product::Product;
use crate::support::Site;

#[test]
fn release_1_verifies_and_installs_it() {
    let (product, site) = (Product::on_host("shop"), Site::new());
    let shop = Deployment::install(&product, &site, Old);
    let project = product.write("2.0.0");
    let manifest = fs_err::read_to_string(project.path("knarr.ron"))
        .unwrap()
        .replace("flow: ", &format!("{} flow: ", project.images_that_share(&[0; 1024])))
        .replace(r#"bundle: "worker","#, r#"bundle: "worker", container: Base("one"),"#)
        .replace(r#"bundle: "web","#, r#"bundle: "web", container: Base("two"),"#);
    let next = New.installer(project.write("knarr.ron", manifest), "next");
    New.run(project, &["inspect", "--json", &next]).says("shared.json");
    shop.ctl(&["verify", &next]).exits(0);
    shop.ctl(&["install", &next, "--yes"]).exits(0);
    shop.assert_runs("2.0.0", &["first", "second", "from 1.0.0 to 2.0.0"]);
}
