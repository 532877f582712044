//! What release 1 makes of ports that it does not know.

use crate::build::Build::{New, Old};
use crate::product::Product;
use crate::support::{Site, free_port};
use crate::values::assert_need_a_later_knarr;

#[test]
fn udp_reaches_and_the_host_of_a_health_check_need_a_later_knarr() {
    let (health, udp) = (r#"health: Exec(argv: ["/bin/true"])"#, format!(r#"ports: ["{}/udp", "#, free_port()));
    assert_need_a_later_knarr(&[
        ("knarr.ron", health, r#"health: Http(port: 1, host: "localhost")"#),
        ("knarr.ron", "ports: [", &udp),
        ("knarr.ron", "ports: [", r#"reaches: ["ldap.site.test:636"], ports: ["#),
    ]);
}

#[test]
fn release_1_sees_a_port_that_the_site_chose() {
    let (shop, site) = (Product::on_host("shop"), Site::new());
    let (project, chosen) = (shop.write("1.0.0"), free_port());
    let manifest = fs_err::read_to_string(project.path("knarr.ron")).unwrap();
    let manifest = manifest.replace("ports: [", r#"ports: ["${{ more }}", "${{ more }}/udp", "#);
    let file = New
        .installer(project.write("knarr.ron", manifest.replace("values: {", r#"values: {"more": Text(), "#)), "shop");
    site.install(file.as_ref(), project, &["--set", &format!("more={chosen}")]).exits(0);

    let wiki = Product { port: chosen, ..Product::on_host("wiki") };
    site.install(wiki.release(Old, "1.0.0").as_ref(), &wiki.project, &[])
        .exits(4)
        .says(&format!("needs port {chosen}, but it belongs to shop"));
}
