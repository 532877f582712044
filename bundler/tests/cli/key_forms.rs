//! Keys as other tools write or pass them.

use crate::signing::{key, marking_project, release};
use crate::support::{KNARR, Site};

#[test]
fn a_public_key_may_be_rfc_4716_or_pem() {
    let project = marking_project();
    let (own, other) = (key(&project, "key"), key(&project, "other"));
    project.knarr(&["sign", "site.run", "--key", "other"]).exits(0);
    project.bash(
        r#"ssh-keygen -e -f key.pub > ssh2; ssh-keygen -e -m PKCS8 -f other.pub > pem; cat ssh2 pem > both
           sed '2s/.*/Comment: "the \\\nvendor"/; s/$/\r/' ssh2 > putty; sed 3d ssh2 > cut; tr '\n' '\r' < ssh2 > mac"#,
    );
    for (file, threshold) in [("ssh2", "1"), ("putty", "1"), ("mac", "1"), ("pem", "1"), ("both", "2")] {
        project.knarr(&["verify", "site.run", "--trust", file, "--threshold", threshold]).exits(0);
    }
    project.knarr(&["verify", "site.run", "--trust", "cut"]).exits(2).says("cut short");

    release(&project, "1.1.0", r#"keys: (introduce: ["pem"], retire: ["ssh2"])"#);
    let product = knarr::archive::Archive::open(&project.path("site.run")).unwrap().pluck("product.json").unwrap();
    let product = String::from_utf8(product).unwrap();
    let line = project.bash("cut -d' ' -f1,2 other.pub").stdout;
    assert!(product.contains(line.trim()) && product.contains(&own) && !product.contains(&other), "{product}");
}

#[test]
fn a_private_key_may_be_pem_or_have_other_lines() {
    let project = marking_project();
    let public = "openssl pkey -in made -pubout > made.pub";
    for make in [
        "ssh-keygen -q -t ecdsa -m PEM -N '' -f made".to_owned(),
        "ssh-keygen -q -t ecdsa -m PKCS8 -N '' -f made".to_owned(),
        format!("openssl ecparam -name prime256v1 -genkey > made; {public}"),
        format!("openssl genpkey -algorithm ed25519 > made; {public}"),
        "sed 's/^/  /' key > made; cp key.pub made.pub".to_owned(),
        "xargs -d '\\n' < key > made; cp key.pub made.pub".to_owned(),
    ] {
        project.bash(&format!("rm -f made made.pub; {make}"));
        project.knarr(&["build", "--key", "made", "-o", "site.run"]).exits(0);
        project.knarr(&["verify", "site.run", "--trust", "made.pub"]).exits(0);
    }
    for (make, words) in [
        ("openssl ecparam -name secp256k1 -genkey", "not an Ed25519 or ECDSA P-256 key"),
        ("openssl genpkey -algorithm ed448", "not an Ed25519 or ECDSA P-256 key"),
        ("openssl genpkey -algorithm ed25519 -aes256 -pass pass:word", "openssl pkey -in KEY"),
        ("echo PuTTY-User-Key-File-3: ssh-ed25519", "puttygen"),
    ] {
        project.bash(&format!("{make} > made"));
        project.knarr(&["build", "--key", "made", "-o", "site.run"]).exits(2).says(words);
    }
}

#[test]
fn keys_may_come_through_pipes() {
    let project = marking_project();
    project.program("app/serve", "#!/bin/sh\n");
    project.with_bundle("app").bash(&format!("'{KNARR}' build --key <(cat key) -o app.run"));
    project.knarr(&["verify", "app.run", "--trust", "key.pub"]).exits(0);
    release(project.flow("[Mark]"), "1.0.0", "");
    // `knarr install` hands over to the installer's own stub.
    for command in [
        "./site.run install --trust <(cat key.pub)".to_owned(),
        format!("'{KNARR}' install site.run --trust <(cat key.pub)"),
        format!("cat key.pub | '{KNARR}' install site.run --trust=/dev/stdin"),
    ] {
        let site = Site::new();
        project.bash(&format!("{command} --yes --root '{}'; rm ran", site.root.display()));
        assert!(site.read("var/lib/knarr/trust.json").contains(&key(&project, "key")), "{command}");
    }
}
