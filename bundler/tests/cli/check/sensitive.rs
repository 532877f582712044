//! What a bundle would give away.

use super::finds;
use crate::support::Project;

const BUILD: [&str; 5] = ["build", "--key", "key", "-o", "site.run"];

#[test]
fn version_control_env_files_and_private_keys_are_named() {
    let project = Project::new();
    project.program("in/serve", "#!/bin/sh\n").bash(
        "cd in; git init -q .; mkdir -p lib/.hg tls; touch .env .env.production lib/db.env tls/site.p12
         ssh-keygen -q -t ed25519 -N secret -a 1 -f deploy; openssl genpkey -algorithm ed25519 -out tls/server.key
         openssl req -x509 -key tls/server.key -subj /CN=a | cat - tls/server.key | sed 's/$/\\r/' > tls/both.pem
         tar -czf ../in.tgz .",
    );
    for bundle in ["in", "in.tgz"] {
        let expected = [
            r#"?in => env files, which anyone with the installer can read: ".env", ".env.production", "lib/db.env";"#,
            r#"?in => can read: "deploy", "tls/both.pem", "tls/server.key", "tls/site.p12";"#,
            r#"?in => version control data, which anyone with the installer can read: ".git", "lib/.hg";"#,
        ];
        finds(project.with_bundle(bundle), &expected);
        project.knarr(&BUILD).exits(0).says("holds private keys");
    }
}

#[test]
fn what_only_looks_like_a_secret_gets_no_warning() {
    let project = Project::new();
    project.program("in/serve", "#!/bin/sh\n").write("in/keys.py", "START = '-----BEGIN OPENSSH PRIVATE KEY-----'\n");
    project.bash("cd in; cp ../key.pub .; mkdir .env .github; touch .env.example .gitignore env.py truststore.p12");
    finds(project.with_bundle("in"), &[]);
}

#[test]
fn a_copy_of_the_signing_key_stops_the_build() {
    let project = Project::new();
    project.program("in/serve", "#!/bin/sh\n");
    project.bash(
        "mkdir in/ci; cp key in/ci/release; ssh-keygen -q -p -N secret -a 1 -f in/ci/release; tar -cf in.tar -C in .",
    );
    for bundle in ["in", "in.tar"] {
        let refusal = format!("the signing key would be packed with the bundle {bundle}, as \"ci/release\"");
        project.with_bundle(bundle).knarr(&BUILD).exits(2).says(&refusal);
        assert!(!project.path("site.run").exists());
    }
}
