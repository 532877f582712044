//! The life of plain manifests.

use serde_json::{Value, json};

use crate::chart::{Rig, definition};
use crate::cluster::request;
use crate::support::Site;

const APP: [(&str, &str); 1] = [("shop", r#"Manifests(path: "k8s")"#)];

fn write(rig: &Rig, argument: &str, more: &str) {
    let (group, pod) = (
        format!("{}.example.test", rig.cluster.name),
        format!("containers: [{{name: a, image: 'example.test/web:1', args: [{argument}]}}]"),
    );
    let first = format!(
        "{{apiVersion: {group}/v1, kind: Basket, metadata: {{name: first}}, spec: {{script: '${{{{ other.tool }}}}'}}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: shop-web}}
spec: {{replicas: ${{{{ replicas }}}}, selector: {{matchLabels: {{a: b}}}}, template: {{metadata: {{labels: {{a: b}}}}, spec: {{{pod}}}}}}}
---
{{apiVersion: batch/v1, kind: Job, metadata: {{name: setup}}, spec: {{template: {{spec: {{restartPolicy: Never, {pod}}}}}}}}}
---
{{apiVersion: v1, kind: Secret, metadata: {{name: login}}, stringData: {{password: ${{{{ password }}}}}}}}
---
{more}"
    );
    rig.project.write("k8s/a.yaml", first).write("k8s/z/definition.json", definition(&rig.cluster.name).to_string());
}

#[test]
fn definitions_come_first_and_only_what_an_earlier_release_made_is_removed() {
    let (rig, site) = (Rig::empty("plain"), Site::new());
    let more = "{apiVersion: v1, kind: List, items: [
        {apiVersion: v1, kind: ConfigMap, metadata: {name: old}}, {apiVersion: v1, kind: ConfigMap, metadata: {name: taken}},
        {apiVersion: v1, kind: ConfigMap, metadata: {name: inner, namespace: plain-more}},
        {apiVersion: v1, kind: Namespace, metadata: {name: plain-more}},
        {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}";
    write(&rig, "old", more);
    let (first, cluster) = (rig.build_apps("1.0.0", &APP), &rig.cluster);
    cluster.send("POST", "configmaps", json!({"metadata": {"name": "old"}}));
    rig.install(&site, &first, &[]).exits(4).says("no record of making ConfigMap old");
    rig.install(&site, &first, &["--adopt=shop", "--set=password=canary"])
        .exits(0)
        .says("apply Basket first")
        .lacks("canary");
    let basket = || request("GET", "/apis/plain.example.test/v1/namespaces/plain/baskets/first", &Value::Null);
    assert_eq!(basket()["spec"]["script"], "${{ other.tool }}");
    assert_eq!(cluster.get("deployments/shop-web")["status"]["availableReplicas"], 2);

    // Someone has put an object of their own in the place of one.
    cluster.send("DELETE", "configmaps/taken", Value::Null);
    cluster.send("POST", "configmaps", json!({"metadata": {"name": "taken"}}));
    write(&rig, "new", "");
    rig.install(&site, &rig.build_apps("2.0.0", &APP), &[])
        .exits(0)
        .says("delete ConfigMap old")
        .says("replace Job setup");
    let has = |path: &str| cluster.get(path).is_object();
    assert_eq!(["configmaps/old", "configmaps/taken", "persistentvolumeclaims/data"].map(has), [false, true, true]);

    write(&rig, "unpullable", "{apiVersion: v1, kind: ConfigMap, metadata: {name: newer}}");
    rig.install(&site, &rig.build_apps("3.0.0", &APP), &[]).exits(1).says("2.0.0 is in place");
    assert!(!has("configmaps/newer") && rig.web()["containers"][0]["args"][0] == "new");

    site.ctl(&["uninstall", "--yes"]).exits(0);
    assert_eq!((basket(), rig.web(), has("persistentvolumeclaims/data")), (Value::Null, Value::Null, true));
    rig.run(&site, &first, &["uninstall", "--purge", "--yes"]).exits(0).says("Namespace plain-more stays");
    assert_eq!(cluster.objects(), [""; 0]);
}

#[test]
fn a_kustomization_is_built_and_mistakes_are_found() {
    let rig = Rig::empty("kustomized");
    write(&rig, "old", "");
    rig.build_apps("1.0.0", &APP);
    for (more, words) in [
        ("a: b", "needs an `apiVersion`"),
        ("{apiVersion: v1, kind: Secret, metadata: {name: login}}", "Secret login is there twice"),
        ("{apiVersion: v1, kind: Secret, metadata: {name: a, labels: {on: yes}}}", "no text to Kubernetes"),
        ("a: b\n c: [", "a.yaml is not YAML"),
    ] {
        write(&rig, "old", more);
        rig.project.check().exits(2).says(words);
    }
    rig.project.write(
        "k8s/a.yaml",
        "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {hostPID: true, containers: [{name: a, image: web}]}}",
    );
    rig.project.write(
        "k8s/kustomization.yaml",
        "{resources: [a.yaml], namePrefix: my-, images: [{name: web, newName: example.test/db, newTag: '1'}]}",
    );
    rig.project.check().exits(0).says("image example.test/db:1").says("Pod my-a has privileges: hostPID");
}
