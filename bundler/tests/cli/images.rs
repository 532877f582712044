//! `images` and `container`, as far as they go with no container engine.

use std::path::Path;
use std::process::Command;

use knarr::archive::Archive;
use serde_json::{Value, json};

use crate::support::image::{ARCH, config, digest};
use crate::support::{Project, run};

const LAYER: [u8; 1024] = [0; 1024];
const WEB: &str = r#""web": App(image: "web")"#;

fn declare<'a>(project: &'a Project, apps: &str, images: &str) -> &'a Project {
    project.manifest("1.0.0", &format!("apps: {{{apps}}}, images: {{{images}}}")).flow(r#"[InstallApp(spec: "web")]"#)
}

/// The digest and content of the manifest of the image `web`.
fn carried(installer: &Path) -> (String, Value) {
    let archive = Archive::open(installer).unwrap();
    let read = |name: &str| serde_json::from_slice::<Value>(&archive.pluck(name).unwrap()).unwrap();
    let digest = read("images/web/index.json")["manifests"][0]["digest"].as_str().unwrap().to_owned();
    assert_eq!(read("product.json")["images"], json!({"web": {"digest": digest}}));
    let manifest = read(&format!("images/web/blobs/{}", digest.replace(':', "/")));
    (digest, manifest)
}

#[test]
fn a_layout_and_its_archive_keep_the_digest_of_this_architecture() {
    let project = Project::new();
    let [wanted, _] = project.image(&[ARCH, "s390x"], &LAYER);
    run(Command::new("tar").args(["-czf", "image.tgz", "-C", "image", "."]).current_dir(project.path(""))).exits(0);
    for source in ["image", "image.tgz"] {
        assert_eq!(carried(&declare(&project, WEB, &format!(r#""web": "{source}""#)).build()).0, wanted);
    }
}

#[test]
fn docker_save_keeps_the_id_and_the_layers() {
    let project = Project::new();
    project.write("saved/c.json", config(ARCH, &LAYER)).write("saved/a/layer.tar", LAYER);
    project.write("saved/manifest.json", r#"[{"Config": "c.json", "Layers": ["a/layer.tar"]}]"#);
    let manifest = carried(&declare(&project, WEB, r#""web": "saved""#).build()).1;
    assert_eq!(manifest["config"]["digest"], digest(config(ARCH, &LAYER).as_bytes()));
    assert_eq!(manifest["layers"][0]["digest"], digest(&LAYER));

    project.write("saved/a/layer.tar", "other").check().exits(2).says("does not match its digest");
    project
        .write("saved/c.json", config("s390x", &LAYER))
        .write("saved/a/layer.tar", LAYER)
        .check()
        .exits(2)
        .says("s390x");
    project.write("saved/manifest.json", r#"[{"Config": "../key"}]"#).check().exits(2).says("it lacks \"../key\"");
}

#[test]
fn a_bad_image_is_named() {
    let project = Project::new();
    project.write("image/readme", "");
    declare(&project, WEB, r#""web": "image""#).check().exits(2).says("neither index.json nor manifest.json");
    project.image(&["s390x"], &LAYER);
    project.check().exits(2).says("0 images for this architecture");
    project.image(&[ARCH], &LAYER);
    let layer = format!("image/blobs/{}", digest(&LAYER).replace(':', "/"));
    project.write(&layer, "other").check().exits(2).says("does not match its digest");
    std::fs::remove_file(project.path(&layer)).unwrap();
    project.check().exits(2).says("it lacks the blob");
    declare(&project, WEB, r#""webb": "image""#).check().exits(2).says("did you mean `webb`");
}

#[test]
fn a_bundle_becomes_the_same_image_every_time() {
    let project = Project::new();
    project.image(&[ARCH], &LAYER);
    project.program("dist/run", "#!/bin/sh\n");
    let app = |container: &str| format!(r#""web": App(bundle: "dist", exec: "run", container: {container})"#);
    declare(&project, &app("Scratch"), "").check().exits(2).says("no static program");
    declare(&project, &app(r#"Base("web")"#), r#""web": "image""#).check().exits(2).says("has already");

    declare(&project, &app(r#"Base("base")"#), r#""base": "image""#).check().exits(0).lacks("warning");
    let (first, manifest) = carried(&project.build());
    assert_eq!(manifest["layers"][0]["digest"], digest(&LAYER));
    assert_eq!(manifest["layers"].as_array().unwrap().len(), 2);
    assert_eq!(carried(&project.program("dist/run", "#!/bin/sh\n").build()).0, first);
    assert_ne!(carried(&project.program("dist/run", "#!/bin/sh\ntrue\n").build()).0, first);
}

/// Writes a manifest with this configuration and these further fields, and gives its descriptor.
fn manifest(project: &Project, config: Value, mut fields: Value) -> Value {
    fields["schemaVersion"] = 2.into();
    fields["config"] = project.blob("config.v1+json", config.to_string());
    fields["layers"] = json!([project.blob("layer.v1.tar", LAYER)]);
    project.blob("manifest.v1+json", fields.to_string())
}

fn runnable(project: &Project, arch: &str) -> Value {
    let mut config: Value = serde_json::from_str(&config(arch, &LAYER)).unwrap();
    config["config"] = json!({"Cmd": null, "Entrypoint": ["/run"], "Env": null, "Volumes": null, "Labels": null});
    manifest(project, config, json!({}))
}

fn on(mut descriptor: Value, platform: Value) -> Value {
    descriptor["platform"] = platform;
    descriptor
}

#[test]
fn the_image_is_found_among_signatures_and_other_architectures() {
    let project = Project::new();
    let image = runnable(&project, ARCH);
    let newer = manifest(&project, json!({"os": "linux", "architecture": ARCH, "variant": "v9"}), json!({}));
    for other in [
        manifest(&project, json!({}), json!({"artifactType": "application/vnd.example.signature", "subject": image})),
        // As cosign and BuildKit write theirs.
        manifest(&project, json!({"os": "", "architecture": ""}), json!({})),
        manifest(&project, json!({"os": "unknown", "architecture": "unknown"}), json!({})),
        runnable(&project, "s390x"),
        on(newer.clone(), json!({"os": "linux", "architecture": ARCH, "variant": "v9"})),
    ] {
        project.write("image/index.json", json!({"manifests": [other, image]}).to_string());
        assert_eq!(carried(&declare(&project, WEB, r#""web": "image""#).build()).0, image["digest"], "{other}");
    }
    project.bash("touch ._image; tar -cf folder.tar ._image image");
    assert_eq!(carried(&declare(&project, WEB, r#""web": "folder.tar""#).build()).0, image["digest"]);

    project.write("image/index.json", json!({"manifests": [newer, image]}).to_string());
    declare(&project, WEB, r#""web": "image""#).check().exits(2).says("2 images for this architecture");
}

#[test]
fn docker_save_from_the_containerd_store_is_read() {
    let project = Project::new();
    let image = on(runnable(&project, ARCH), json!({"os": "linux", "architecture": ARCH}));
    let other = on(runnable(&project, "s390x"), json!({"os": "linux", "architecture": "s390x"}));
    let unknown = json!({"os": "unknown", "architecture": "unknown"});
    let attestation = manifest(&project, unknown.clone(), json!({}));
    let listed = json!({"manifests": [image, other, on(attestation.clone(), unknown)]});
    let index = project.blob("index.v1+json", listed.to_string());
    project.write("image/index.json", json!({"manifests": [index, attestation]}).to_string());
    project.write("image/manifest.json", "[]");
    let federated = || {
        let flow = r#"[Federate(registry: "127.0.0.1:5000")]"#;
        let archive = Archive::open(&declare(&project, "", r#""web": "image""#).flow(flow).build()).unwrap();
        serde_json::from_slice::<Value>(&archive.pluck("product.json").unwrap()).unwrap()["images"]["web"].take()
    };
    assert_eq!(federated(), json!({"digest": image["digest"], "index": index["digest"]}));

    let blob = other["digest"].as_str().unwrap().replace(':', "/");
    std::fs::remove_file(project.path(&format!("image/blobs/{blob}"))).unwrap();
    assert_eq!(federated(), json!({"digest": image["digest"]}));
    project.check().exits(0).says("pushes only this architecture");
    assert_eq!(carried(&declare(&project, WEB, r#""web": "image""#).build()).0, image["digest"]);
}
