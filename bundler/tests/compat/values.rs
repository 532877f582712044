//! What release 1 makes of values and templates that it does not know.

use crate::build::Build::{New, Old};
use crate::deployment::Deployment;
use crate::product::Product;
use crate::support::Site;

/// Each change replaces a text in one file of the project. The last one is also installed.
pub fn assert_need_a_later_knarr(changes: &[(&str, &str, &str)]) {
    let (product, site) = (Product::on_host("shop"), Site::new());
    let shop = Deployment::install(&product, &site, Old);
    let mut next = String::new();
    for (file, old, new) in changes {
        let project = product.write("2.0.0");
        let text = fs_err::read_to_string(project.path(file)).unwrap();
        assert!(text.contains(old), "{text}");
        next = New.installer(project.write(file, text.replace(old, new)), "next");
        project.write(file, text);
        shop.ctl(&["plan", &next]).exits(2).says("needs a later Knarr");
    }
    shop.ctl(&["verify", &next]).exits(0);
    shop.ctl(&["install", &next, "--yes"]).exits(0);
    shop.assert_runs("2.0.0", &["first", "second", "from 1.0.0 to 2.0.0"]);
}

#[test]
fn a_typed_value_needs_a_later_knarr() {
    let kinds = [
        "Port(default: 80)",
        "Number(default: 1)",
        r#"Text(pattern: "h.*", default: "home")"#,
        "File(optional: true)",
        r#"Choice(of: ["home"], default: "home")"#,
    ];
    assert_need_a_later_knarr(&kinds.map(|kind| ("knarr.ron", r#"Text(default: "home")"#, kind)));
}

#[test]
fn a_certificate_needs_a_later_knarr() {
    assert_need_a_later_knarr(&[(
        "knarr.ron",
        r#""place": "#,
        r#""tls": Certificate(names: ["shop.test"]), "place": "#,
    )]);
}

#[test]
fn a_filter_anywhere_needs_a_later_knarr() {
    assert_need_a_later_knarr(&[
        ("web.conf.in", "${{ password }}", "${{ password | json }}"),
        ("flow.ron", "Stamp(", r#"Stamp(note: "${{ place | shell }}", "#),
        ("knarr.ron", r#"exec: "serve","#, r#"exec: "serve", env: {"PLACE": "${{ place | url }}"},"#),
    ]);
}

#[test]
fn an_unpack_hook_needs_a_later_knarr() {
    assert_need_a_later_knarr(&[("knarr.ron", "hooks: (", r#"hooks: (unpack: ["/bin/true"], "#)]);
}

#[test]
fn limits_need_a_later_knarr() {
    assert_need_a_later_knarr(&[("knarr.ron", "hooks: (", "limits: (open_files: 512, memory_mib: 64), hooks: (")]);
}

#[test]
fn a_configure_hook_needs_a_later_knarr() {
    assert_need_a_later_knarr(&[("knarr.ron", "hooks: (", r#"hooks: (configure: ["/bin/true"], "#)]);
}

#[test]
fn a_kernel_setting_and_a_secrets_length_need_a_later_knarr() {
    assert_need_a_later_knarr(&[
        ("knarr.ron", "Secret(generate: true", "Secret(generate: true, length: 50"),
        ("knarr.ron", "flow: ", r#"requires: (sysctls: {"vm.max_map_count": 1}), flow: "#),
    ]);
}
