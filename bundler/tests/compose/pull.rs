//! Images from a real registry.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use rand::RngCore;
use serde_json::{Value, json};

use crate::images::layer;
use crate::proxy::{Fate, Proxy, header};
use crate::registry::{PASSWORD, Registry};
use crate::support::image::ARCH;
use crate::support::{Outcome, Project, run};

fn noise(bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    rand::thread_rng().fill_bytes(&mut noise);
    noise
}

impl Project {
    /// Pushes an image with these layers for two architectures, and gives the id of this machine's.
    fn push(&self, registry: &Registry, name: &str, layers: &[&[u8]]) -> String {
        let id = self.layout("pushed", &[ARCH, "s390x"], layers);
        self.write("password", PASSWORD);
        let options =
            r#"--quiet --all --preserve-digests --dest-tls-verify=false --dest-creds "pusher:$(cat password)""#;
        self.shell(&format!("skopeo copy {options} oci:pushed docker://{}/{name}", registry.host())).exits(0);
        id
    }

    /// `knarr`, with a cache and a home of its own.
    fn isolated(&self, args: &[&str]) -> Outcome {
        let mut command = self.command(args);
        let path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap());
        command.env_clear().env("HOME", self.path("home")).env("PATH", path);
        run(&mut command)
    }

    fn build_isolated(&self, output: &str, more: &[&str]) -> Outcome {
        self.isolated(&[&["build", "--key=key", "-o", output], more].concat())
    }

    /// It has one app for each of these sources of an image.
    fn with_images(&self, sources: &[&str]) -> &Self {
        let each = |form: &dyn Fn(usize, &str) -> String| {
            String::from_iter(sources.iter().enumerate().map(|(at, it)| form(at, it)))
        };
        let (images, apps) =
            (each(&|at, it| format!("\"i{at}\": {it},")), each(&|at, _| format!("\"a{at}\": App(image: \"i{at}\"),")));
        self.flow(&format!("[{}]", each(&|at, _| format!("InstallApp(spec: \"a{at}\"),"))));
        self.manifest("1", &format!("images: {{{images}}}, apps: {{{apps}}},"))
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.shell(line).exits(0).stdout).unwrap()
    }

    fn size(&self, name: &str) -> u64 {
        self.path(name).metadata().unwrap().len()
    }
}

#[test]
fn the_lock_file_keeps_a_build_as_it_was() {
    let (project, registry) = (Project::new(), Registry::start("", ""));
    let (name, first) = (format!("{}/shop/web:1", registry.host()), layer(&[("version", 0, b"1")]));
    let id = project.push(&registry, "shop/web:1", &[&first]);
    project
        .write("compose.yaml", format!("services: {{web: {{image: '{name}'}}}}"))
        .flow(r#"[InstallApp(spec: "shop")]"#);
    project.manifest("1", r#"apps: {"shop": Compose()}"#);
    project.isolated(&["check"]).exits(0).says("is not pulled yet");
    project.build_isolated("1.run", &["--offline"]).exits(2).says("is not in the cache");
    assert!(
        !fs_err::read_to_string(registry.files.path("log")).unwrap().contains("knarr"),
        "neither asks the registry"
    );

    let pinned = project.isolated(&["pull"]).exits(0).stdout;
    assert_eq!(pinned, format!("{name}@{}\n", project.json("cat knarr.lock")["images"][&name].as_str().unwrap()));
    project.isolated(&["check"]).exits(0).lacks("not pulled");
    project.build_isolated("1.run", &["--offline"]).exits(0);
    project.shell("./1.run inspect").says(&format!("pulled as {pinned}"));
    project.shell("./1.run inspect --sbom").says(pinned.trim());
    let manifest = project.json("./1.run extract --to out images/web >&2; skopeo inspect --raw oci:out/images/web");
    assert_eq!(manifest["config"]["digest"], id);
    assert_eq!(manifest["layers"][0]["mediaType"], "application/vnd.oci.image.layer.v1.tar");

    project.push(&registry, "shop/web:1", &[&layer(&[("version", 0, b"2")])]);
    project
        .shell(r"sed -i 's/$/\r/' knarr.lock; for blob in home/.cache/knarr/blobs/sha256/*; do echo >>$blob; done")
        .exits(0);
    project.build_isolated("damaged-cache.run", &[]).exits(0);
    project.shell("rm -r home").exits(0);
    assert_eq!(project.isolated(&["pull"]).exits(0).stdout, pinned);
    project.build_isolated("again.run", &[]).exits(0);
    project.shell("cmp 1.run again.run && cmp 1.run damaged-cache.run").exits(0);
    assert_ne!(project.isolated(&["pull", "--update"]).exits(0).stdout, pinned);
    project.write("knarr.lock", "<<<<<<< HEAD").isolated(&["check"]).exits(2).says("cannot read knarr.lock");
}

#[test]
fn an_exact_image_keeps_its_manifest_and_a_wrong_one_is_named() {
    let (project, registry) = (Project::new(), Registry::start("", ""));
    project.push(&registry, "a:1", &[&layer(&[("version", 0, b"1")])]);
    let index = project.json(&format!("skopeo inspect --raw --tls-verify=false docker://{}/a:1", registry.host()));
    project
        .with_images(&[&format!(r#"Pull("{}/a:1", exact: true)"#, registry.host())])
        .build_isolated("1.run", &[])
        .exits(0);
    assert_eq!(project.json("./1.run inspect --json")["images"]["i0"]["digest"], index["manifests"][0]["digest"]);

    let pull = |name: &str| project.with_images(&[&format!("Pull({name:?})")]).isolated(&["pull"]).exits(2);
    pull(&format!("{}/a:2", registry.host())).says("status 404").says("check the name and the tag");
    pull("https://example.test/a").says("is no image's name");
    project.layout("foreign", &["s390x"], &[&layer(&[])]);
    project
        .shell(&format!("skopeo copy -q --all --dest-tls-verify=false oci:foreign docker://{}/b:1", registry.host()))
        .exits(0);
    pull(&format!("{}/b:1", registry.host())).says("only for s390x");
}

#[test]
fn dockers_credentials_and_helpers_are_used() {
    let (project, registry) = (Project::new(), Registry::guarded());
    project.push(&registry, "a:1", &[&layer(&[])]);
    project.with_images(&[&format!(r#"Pull("{}/a:1")"#, registry.host())]);
    let pull = |config: Value| {
        project.shell("rm -rf home").exits(0);
        project.write("home/.docker/config.json", config.to_string()).isolated(&["pull"]).lacks(PASSWORD)
    };
    pull(json!({})).exits(2).says(&format!("run `docker login {}`", registry.host()));
    let login = |password| json!({"auths": {registry.host(): {"auth": base64::Engine::encode(&base64::prelude::BASE64_STANDARD, format!("pusher:{password}"))}}});
    pull(login("wrong")).exits(2).says("may read it");
    pull(login(PASSWORD)).exits(0);
    project.write("answer", json!({"Username": "pusher", "Secret": PASSWORD}).to_string());
    project.program("bin/docker-credential-test", "#!/bin/sh\ncat >/dev/null; cat answer\n");
    pull(json!({"credHelpers": {registry.host(): "test"}})).exits(0);
    pull(json!({"credsStore": "test"})).exits(0);
}

#[test]
fn a_token_is_fetched_and_a_download_outlasts_faults() {
    let (project, registry) = (Project::new(), Registry::start("", ""));
    project.push(&registry, "a:1", &[&layer(&[("noise", 0, &noise(1 << 20))])]);
    let (count, ranges) = (AtomicU32::new(0), Arc::new(Mutex::new(Vec::new())));
    let seen = ranges.clone();
    let proxy = Proxy::start(registry.port, move |head| {
        let challenge = format!(
            "WWW-Authenticate: Bearer realm=\"http://{}/token\",service=\"test\"",
            header(head, "host").unwrap()
        );
        if head.starts_with("GET /token?scope=repository%3Aa%3Apull&service=test") {
            return Fate::Answer("200 OK".into(), r#"{"token": "t"}"#.into());
        } else if header(head, "authorization") != Some("Bearer t") {
            return Fate::Answer(format!("401 Unauthorized\r\n{challenge}"), String::new());
        }
        seen.lock().unwrap().extend(header(head, "range").map(str::to_owned));
        match count.fetch_add(1, Ordering::SeqCst) {
            0 => Fate::Answer("429 Too Many Requests".into(), String::new()),
            2 => Fate::Answer("503 Service Unavailable".into(), String::new()),
            4 => Fate::Drop,
            _ => Fate::Cut(150_000),
        }
    });
    project.with_images(&[&format!(r#"Pull("{}/a:1")"#, proxy.host())]).build_isolated("1.run", &[]).exits(0);
    assert!(ranges.lock().unwrap().iter().filter(|range| *range != "bytes=0-").count() >= 6, "{ranges:?}");
}

#[test]
fn a_shared_layer_is_carried_once_and_a_small_change_in_a_layer_makes_a_small_patch() {
    let (project, registry, mut content) = (Project::new(), Registry::start("", ""), noise(50 << 20));
    let pulls = ["a", "b"].map(|name| format!(r#"Pull("{}/{name}:1")"#, registry.host()));
    let build = |output: &str, content: &[u8]| {
        let base = layer(&[("noise", 0, content)]);
        for name in ["a", "b"] {
            project.push(&registry, &format!("{name}:1"), &[&base, &layer(&[(name, 0, b"")])]);
        }
        project.with_images(&[&pulls[0], &pulls[1]]).isolated(&["pull", "--update"]).exits(0);
        project.build_isolated(output, &[]).exits(0);
    };
    build("1.run", &content);
    let stub = std::path::Path::new(&std::env::var("KNARR_UNDER_TEST").unwrap()).with_file_name("knarr-stub");
    assert!(project.size("1.run") < stub.metadata().unwrap().len() + (51 << 20));
    project.shell("./1.run extract --to one images/i1 && skopeo copy -q oci:one/images/i1 dir:whole").exits(0);
    project.shell("./1.run extract --to all && skopeo copy -q oci:all/images/i0 dir:whole").exits(0);

    content.splice(20 << 20..20 << 20, noise(1000));
    build("2.run", &content);
    project.knarr(&["diff", "1.run", "2.run", "-o", "patch"]).exits(0);
    assert!(project.size("patch") < 200_000, "{}", project.size("patch"));
}
