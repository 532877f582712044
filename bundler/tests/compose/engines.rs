//! What a site's engine lacks, and the build machine's engine as a source of images.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;
use std::process::Command;

use serde_json::{Value, json};

use crate::shop::{Shop, engine};
use crate::support::{Outcome, run};

impl Shop {
    /// What the probe says to a site whose engine is at `socket`.
    fn probe_at(&self, socket: &str) -> Outcome {
        let mut probe =
            self.site.command(self.project.path("probe.run"), &["install", "--trust", &self.project.public_key()]);
        run(probe.env("DOCKER_HOST", format!("unix://{socket}")))
    }

    /// No registry has an engine that is too old, and a rootless one cannot start in these namespaces.
    fn pretend_engine(&self, name: &str, answer: Value) -> String {
        let listener = UnixListener::bind(self.project.path(name)).unwrap();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).count();
                let _ = write!(stream, "HTTP/1.0 200 OK\r\n\r\n{answer}");
            }
        });
        self.project.path(name).display().to_string()
    }
}

#[test]
fn a_site_without_a_fit_engine_is_told_ahead() {
    let shop = Shop::new();
    shop.build("1", "");
    shop.project.knarr(&["build", "--probe", "--key=key", "-o", "probe.run"]).exits(0);
    shop.site
        .run(shop.project.path("probe.run"), &["install", "--trust", &shop.project.public_key()])
        .exits(0)
        .says(": READY");

    shop.probe_at("/nowhere").exits(4).says("NOT READY").says("no container engine listens at /nowhere");
    let old = shop.pretend_engine("old", json!({"Version": "19.03.15", "ApiVersion": "1.40"}));
    shop.probe_at(&old).exits(4).says("Docker 19.03.15 is too old");
    let podman =
        json!({"Version": "5.4.2", "Components": [{"Name": "Podman Engine"}], "SecurityOptions": ["name=rootless"]});
    shop.install("1", &[&format!("--set=shop.engine={}", shop.pretend_engine("own", podman))])
        .exits(4)
        .says("rootless podman 5.4.2");

    let hidden = "mount -t tmpfs none /run; for it in /usr/sbin/dockerd /usr/bin/podman; do mount --bind /dev/null $it; done; exec \"$@\"";
    let install = shop.install_command("1", &[]);
    let mut bare = Command::new("unshare");
    run(bare.args(["--mount", "sh", "-ec", hidden, "sh"]).arg(install.get_program()).args(install.get_args()))
        .exits(4)
        .says("there is no container engine");
    let plan = "chmod -R a+rX .; setpriv --reuid=1000 --regid=1000 --clear-groups ./1.run plan --trust key.pub --root /tmp/theirs";
    shop.project.shell(plan).exits(4).says("A rootless podman or Docker is not supported");
    assert!(!shop.site.root.exists());
}

#[test]
fn the_sites_compose_serves_where_none_is_carried() {
    let shop = Shop::new();
    shop.build("1", "");
    // Debian's own is linked dynamically.
    let with_debians = |line: &str| shop.project.shell(&format!("PATH=/usr/bin:/usr/sbin; {line}"));
    let built = with_debians("/usr/local/bin/knarr build --key key -o 1.run").exits(0);
    built.says("the site needs a Compose of its own");
    let options = format!("--yes --trust key.pub --service-manager detached --root {}", shop.site.root.display());
    with_debians(&format!("./1.run install {options}")).exits(0);
    assert!(!shop.site.path("opt/shop/current/.knarr/docker-compose").exists());
    assert_eq!(shop.exec("web", "wget -qO- http://db:8000/migrations"), "1");
}

#[test]
fn images_come_from_the_engine_and_from_build() {
    let (lender, shop) = (Shop::installed(""), Shop::new());
    let base = lender.traces().into_iter().find(|it| it.contains("knarr/web")).unwrap();
    let (db, name) = (format!("localhost/{}-db:1", shop.name), &shop.name);
    engine(&["tag", &base, &db]).exits(0);
    shop.project
        .write("source/Dockerfile", format!("FROM {db}\nCOPY version /version\n"))
        .write("source/version", "built");
    shop.project.edit(
        "compose.yaml",
        "image: example.test/web:1",
        &format!("image: localhost/{name}-web\n    build: source"),
    );
    let fields = format!(
        r#"apps: {{"shop": Compose(data: ["uploads"])}}, images: {{"example.test/db:1": Engine({db:?})}},
        values: {{"PASSWORD": Secret(generate: true), "PORT": Port(default: {})}},"#,
        shop.port
    );
    shop.project.manifest("1", &fields);
    let socket = if std::env::var("KNARR_MANAGER").unwrap() == "podman" { "podman/podman" } else { "docker" };
    // This system has no buildx.
    let build = format!(
        "DOCKER_HOST=unix:///run/{socket}.sock DOCKER_BUILDKIT=0 /usr/local/bin/knarr build --offline --key key -o 1.run"
    );
    shop.project.shell(&build).exits(0).says("Building the image of migrate");
    engine(&["rmi", &db, &format!("localhost/{name}-web")]).exits(0);
    shop.install("1", &[]).exits(0);
    assert_eq!(shop.exec("web", "wget -qO- http://db:8000/migrations"), "built");
}
