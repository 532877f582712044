//! What release 1 makes of `writes`, `reload` and the `check` hook.

use crate::values::assert_need_a_later_knarr;

#[test]
fn writes_reload_and_check_need_a_later_knarr() {
    assert_need_a_later_knarr(&[
        ("knarr.ron", "after: [", "writes: [], after: ["),
        ("knarr.ron", "after: [", r#"reload: (signal: "HUP"), after: ["#),
        ("knarr.ron", "hooks: (", r#"hooks: (check: ["/bin/true"], "#),
    ]);
}
