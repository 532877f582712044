//! The life of a chart.

use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use crate::chart::Rig;
use crate::support::{Site, wait_until};

const PASSWORD: &str = "canary: \"{{ .x }}\" #,\n- yes";

#[test]
fn a_chart_is_installed_upgraded_rolled_back_and_removed() {
    let (rig, site) = (Rig::with_chart("chart"), Site::new());
    let (first, cluster) = (rig.build("1.0.0", ""), &rig.cluster);
    rig.project
        .check()
        .exits(0)
        .says("image example.test/migrate:1")
        .says("image example.test/cache:1")
        .lacks("absent");
    assert!(!rig.project.path("shop/charts").exists());
    let installed = rig.install(&site, &first, &[&format!("--set=password={PASSWORD}")]).exits(0);
    installed.says("create StatefulSet db").says("shop-web.chart.svc:80").lacks("canary");
    let (pod, data) = (rig.web(), rig.data());
    let is_in_registry = |image: &Value, name: &str| {
        image.as_str().unwrap().starts_with(&format!("{}/{name}@sha256:", rig.registry.host()))
    };
    assert!(
        is_in_registry(&pod["initContainers"][0]["image"], "init")
            && is_in_registry(&pod["containers"][0]["env"][0]["value"], "job")
    );
    assert_eq!(pod["imagePullSecrets"], json!([{"name": "shop.pull"}]));
    rig.helm("list").exits(0).says("deployed").says("shop-1.0.0");
    let values: Value = serde_json::from_str(&rig.helm("get values shop -o json").exits(0).stdout).unwrap();
    assert_eq!(values, json!({"replicas": 2, "password": PASSWORD}));
    rig.install(&site, &first, &[]).exits(0).says("nothing to do");

    let second = rig.build("2.0.0", "{argument: new, uploads: false}");
    let upgraded = rig.install(&site, &second, &["--set=password=canary2"]).exits(0).lacks("canary").lacks("Y2FuYXJ5");
    let upgraded = upgraded
        .says("change Deployment shop-web (spec.template.spec.containers[0].args[0])")
        .says("change Secret db (data.given)");
    upgraded.says("keep PersistentVolumeClaim uploads").says("run the hook Job migrate").says("has no snapshot");
    assert!(is_in_registry(
        &cluster.get("jobs/migrate")["spec"]["template"]["spec"]["containers"][0]["image"],
        "migrate"
    ));
    site.ctl(&["rollback", "--yes", "--keep-data"]).exits(0);
    assert_eq!((rig.web(), rig.data()), (pod, data.clone()));

    site.ctl(&["stop"]).exits(0);
    site.ctl(&["status"]).exits(1).says("stopped");
    assert_eq!(cluster.get("statefulsets/db")["spec"]["replicas"], 0);
    site.ctl(&["start"]).exits(0);
    cluster.send("DELETE", "services/shop-web", Value::Null);
    rig.install(&site, &first, &[]).exits(0).says("its Service shop-web is missing");
    assert!(cluster.get("services/shop-web").is_object());

    // Another workstation has only the installer.
    rig.run(&Site::new(), &first, &["uninstall", "--yes"])
        .exits(0)
        .says("persistentvolumeclaims/data-db-0")
        .says("secrets/db");
    assert_eq!((rig.data(), rig.web()), (data.clone(), Value::Null));
    rig.helm("list").exits(0).lacks("shop");
    rig.install(&site, &second, &[]).exits(0);
    assert_eq!(rig.data(), data);
    site.ctl(&["uninstall", "--purge", "--yes"])
        .exits(0)
        .says("CustomResourceDefinition baskets.chart.example.test stays");
    assert_eq!(cluster.objects(), [""; 0]);
}

#[test]
fn a_failure_is_rolled_back_and_deletes_no_data() {
    let (rig, site) = (Rig::with_chart("chart-failure"), Site::new());
    let (good, bad) = (rig.build("1.0.0", ""), rig.build("2.0.0", "argument: unpullable"));
    rig.install(&site, &bad, &[]).exits(1).says("ImagePullBackOff").says("are not deleted").lacks("All is undone");
    let data = rig.data();
    rig.install(&site, &good, &[]).exits(4).says("--adopt shop");
    rig.install(&site, &good, &["--adopt=shop"]).exits(0);

    let pod = rig.web();
    rig.install(&site, &bad, &[]).exits(1).says("1.0.0 is in place").says("has no snapshot");
    rig.install(&site, &rig.build("3.0.0", "migration: crash"), &[])
        .exits(1)
        .says("pre-upgrade hooks failed")
        .says("1.0.0 is in place");
    assert_eq!((rig.web(), rig.data()), (pod, data));
    rig.helm("history shop").exits(0).says("Rollback to");
    site.ctl(&["status"]).exits(0);
}

#[test]
fn a_release_that_was_made_by_hand_is_refused_or_adopted() {
    let (rig, site) = (Rig::with_chart("by-hand"), Site::new());
    let (good, bad) = (rig.build("1.0.0", "uploads: false"), rig.build("2.0.0", "argument: unpullable"));
    rig.helm("dependency build shop").exits(0);
    rig.helm("install store shop --server-side=false").exits(0);
    wait_until("the StatefulSet has its claim", || rig.cluster.get("persistentvolumeclaims/data-db-0").is_object());
    let (data, named) = (rig.data(), "--set=shop.release=store");
    rig.install(&site, &good, &[]).exits(4).says("Secret db");
    rig.install(&site, &good, &[named]).exits(4).says("the Helm release store").says("--adopt shop");
    rig.install(&site, &bad, &[named, "--adopt=shop"]).exits(1).says("All is undone");
    rig.helm("history store").exits(0).says("Rollback to 1");
    rig.install(&site, &good, &[named]).exits(4).says("the Helm release store");

    rig.install(&site, &good, &[named, "--adopt=shop"]).exits(0);
    site.ctl(&["configure", "--yes", "--set=shop.release=other"]).exits(4).says("cannot become the Helm release other");
    site.ctl(&["uninstall", "--yes"]).exits(0);
    assert_eq!(rig.data(), data);
}

#[test]
fn a_release_that_a_kill_left_pending_is_recovered() {
    let (rig, site) = (Rig::with_chart("pending"), Site::new());
    rig.install(&site, &rig.build("1.0.0", ""), &[]).exits(0);
    let new = rig.build("2.0.0", "argument: new");
    rig.cluster.stalled.store(true, SeqCst);
    let mut child = site.command(&new, &["install", "--yes", "--set=password=canary"]).spawn().unwrap();
    wait_until("the hook has begun", || rig.cluster.get("jobs/migrate").is_object());
    let helm = format!("$(cat /proc/{}/task/*/children | tr -d ' ')", child.id());
    rig.project.shell(&format!("cat /proc/{helm}/cmdline /proc/{helm}/environ")).says("upgrade").lacks("canary");
    rig.project.shell(&format!("kill -STOP {0}; kill -KILL {helm} {0}", child.id())).exits(0);
    child.wait().unwrap();
    rig.helm("history shop").says("pending-upgrade");

    rig.cluster.stalled.store(false, SeqCst);
    rig.install(&site, &new, &[]).exits(0).says("Resuming");
    rig.helm("history shop").says("Interrupted while pending-upgrade");
    assert_eq!(rig.web()["containers"][0]["args"][0], "new");
}

#[test]
fn a_chart_comes_from_an_archive_or_a_registry_and_its_mistakes_are_found() {
    let (rig, open) = (Rig::with_chart("sources"), crate::registry::Registry::start("", ""));
    let project = &rig.project;
    rig.helm(&format!("package cache && helm push cache-0.1.0.tgz oci://{}/charts --plain-http", open.host())).exits(0);
    let knarr =
        |words: &[&str]| crate::support::run(project.command(words).env("XDG_CACHE_HOME", project.path("cache-home")));
    knarr(&["init", "packed", "--helm", "cache-0.1.0.tgz"]).exits(0);
    knarr(&["check", "packed"])
        .exits(0)
        .says("the Helm chart cache 0.1.0")
        .says("example.test/cache:1 is not pulled yet");

    knarr(&["init", "pulled", "--helm", &format!("oci://{}/charts/cache:0.1.0", open.host())]).exits(0);
    project
        .shell(r#"sed -i 's|// images: {.*|images: {"example.test/cache:1": "../image"},|' pulled/knarr.ron"#)
        .exits(0);
    knarr(&["check", "pulled"]).exits(0).says("is not pulled yet, so it is not checked");
    knarr(&["build", "pulled", "--key=key", "-o=a.run", "--offline"]).exits(2).says("knarr pull");
    knarr(&["pull", "pulled"]).exits(0);
    project.shell("cat pulled/knarr.lock").says("charts/cache:0.1.0");
    drop(open);
    ["a.run", "b.run"]
        .iter()
        .for_each(|file| _ = knarr(&["build", "pulled", "--key=key", "-o", file, "--offline"]).exits(0));
    project
        .shell("cmp a.run b.run && ./a.run inspect")
        .exits(0)
        .says("the Helm chart cache 0.1.0")
        .says("programs/helm");

    rig.build("1.0.0", "");
    for (values, words) in [
        ("a: ${{ pasword }}", "did you mean `password`"),
        ("replicas: many", "want integer"),
        ("- a", "no map of values"),
        ("a: 1\n---\nb: [", "is not YAML"),
    ] {
        project.write("more.yaml", values).check().exits(2).says(words);
    }
    project.write("more.yaml", "").flow(r#"[InstallApp(spec: "shop")]"#).check().exits(2).says("put Federate");
}
