//! With a real kubelet and containerd. `scripts/suites/kubernetes node` runs it.

use std::process::Command;

use serde_json::json;

use crate::cluster::request;
use crate::registry::Registry;
use crate::support::{Project, Site, get, run};

const SERVER: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      hostNetwork: true
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      containers:
      - name: web
        image: example.test/web:1
        command: [/busybox, sh, -c, 'echo \"$0\" | /busybox tee /index.html; exec /busybox httpd -f -p 8099 -h /', {{ .Values.page | quote }}]
        readinessProbe: {httpGet: {host: 127.0.0.1, port: 8099}, periodSeconds: 1}
";

#[test]
#[ignore = "it needs a node"]
fn a_pod_pulls_from_the_registry_and_answers() {
    let (project, site, registry) = (Project::new(), Site::new(), Registry::guarded());
    project.shell("cp /bin/busybox . && tar -cf layer busybox").exits(0);
    project.image_with(
        &json!({"Entrypoint": ["/busybox", "sleep", "inf"]}),
        &std::fs::read(project.path("layer")).unwrap(),
    );
    // The node needs an image for its sandboxes, and the registry's authority.
    let node = format!(
        "echo '{{\"imageLayoutVersion\": \"1.0.0\"}}' >image/oci-layout
        tar -C image -c . | ctr -a $KNARR_CLUSTER/containerd.sock -n k8s.io images import --index-name localhost/pause:1 -
        install -D {} $KNARR_CLUSTER/certs.d/{}/ca.crt",
        registry.files.path("ca.crt").display(),
        registry.host()
    );
    run(Command::new("sh").args(["-ec", &node]).current_dir(project.path(""))).exits(0);
    assert!(request("POST", "/api/v1/namespaces", &json!({"metadata": {"name": "real"}})).is_object());

    project
        .write("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}")
        .write("web/templates/web.yaml", SERVER);
    project
        .write("values.yaml", "page: ${{ page }}")
        .flow(&format!(r#"[Federate(registry: {:?}), InstallApp(spec: "web")]"#, registry.host()));
    let fields = r#"apps: {"web": Helm(chart: "web", values: ["values.yaml"])}, images: {"example.test/web:1": "image"}, values: {"page": Text()}"#;
    let (installer, [ca, user, password]) = (project.manifest("1.0.0", fields).build(), registry.options());
    let options = [&*ca, &user, &password, "--set=kubernetes.namespace=real", "--set=page=hello"];
    let wrong = ["--set=registry.pull_username=nobody", "--set=registry.pull_password=wrong"];
    site.install(&installer, &project, &[&options[..], &wrong].concat())
        .exits(1)
        .says("ImagePullBackOff")
        .says("undone");

    site.install(&installer, &project, &options).exits(0);
    assert!(get(8099, "/").unwrap().contains("hello"));
    site.ctl(&["logs"]).exits(0).says("/web: hello");
    site.ctl(&["configure", "--yes", "--set=page=again"]).exits(0);
    assert!(get(8099, "/").unwrap().contains("again"));
    site.ctl(&["stop"]).exits(0);
    assert!(get(8099, "/").is_none());
}
