//! The life of Knarr's own Deployments.

use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;

use crate::cluster::{Namespace, file};
use crate::registry;
use crate::support::{self, Outcome, Project, Site, wait_until};
use serde_json::{Value, json};

const KUBERNETES: &str = "--service-manager=kubernetes";
const HOOKS: &str = r#"hooks: (init: ["/hook", "init"], migrate: ["/hook", "migrate"]),"#;

struct Rig {
    project: Project,
    cluster: Namespace,
}

impl Rig {
    fn new(namespace: &'static str) -> Self {
        let project = Project::new();
        project.image(&[support::image::ARCH], b"layer");
        project.write("conf", "${{ token }}").flow(r#"[InstallApp(spec: "web")]"#);
        Self { project, cluster: Namespace::new(namespace) }
    }

    fn build(&self, version: &str, argument: &str, more: &str) -> PathBuf {
        let fields = format!(
            r#"images: {{"web": "image"}}, values: {{"token": Secret(generate: true)}},
               apps: {{"web": App(image: "web", args: ["{argument}"], ports: [80, "80/udp"],
                   health: Http(port: 80, path: "/up", host: "web.test"),
                   env: {{"TOKEN": "${{{{ token }}}}"}}, files: {{"a/web.conf": Template("conf")}}, {more})}}"#
        );
        self.project.manifest(version, &fields).build_as(&format!("{version}.run"))
    }

    fn install(&self, site: &Site, installer: &std::path::Path, more: &[&str]) -> Outcome {
        let namespace = format!("--set=kubernetes.namespace={}", self.cluster.name);
        site.install(installer, &self.project, &[&[KUBERNETES, &namespace], more].concat())
    }

    fn pod(&self) -> Value {
        self.cluster.get("deployments/web")["spec"]["template"]["spec"].take()
    }

    /// What must never change while the product has data.
    fn minted(&self) -> [Value; 3] {
        let data = |name: &str| self.cluster.get(name)["data"].take();
        let claim = self.cluster.get("persistentvolumeclaims/web")["metadata"]["uid"].take();
        let minted = [data("secrets/web"), data("secrets/web.identity"), claim];
        assert!(!minted.contains(&Value::Null));
        minted
    }
}

#[test]
fn two_workstations_share_one_install() {
    let (rig, first, second) = (Rig::new("life"), Site::new(), Site::new());
    let (old, cluster) = (rig.build("1.0.0", "old", HOOKS), &rig.cluster);
    rig.install(&first, &old, &["--set=kubernetes.replicas=2"]).exits(0).says("web.life.svc:80");
    assert_eq!(cluster.get("deployments/web")["status"]["availableReplicas"], 2);
    assert_eq!(rig.pod()["containers"][0]["readinessProbe"]["httpGet"]["path"], "/up");
    assert_eq!(rig.pod()["containers"][0]["readinessProbe"]["httpGet"]["httpHeaders"][0]["value"], "web.test:80");
    assert_eq!(cluster.get("services/web")["spec"]["ports"][1]["protocol"], "UDP");
    assert_eq!(rig.pod()["containers"][0]["volumeMounts"][2]["mountPath"], "/etc/web/a/web.conf");
    assert!(!first.path("opt").exists() && !first.path("var/lib/knarr/products/site/state.json").exists());
    let (minted, address) = (rig.minted(), cluster.get("services/web")["spec"]["clusterIP"].take());
    first.install(&old, &rig.project, &[]).exits(0).says("nothing to do");
    first.ctl(&["status", "--service-manager=detached"]).exits(4).says("in namespace life");

    second.run(&old, &["status", KUBERNETES, "--set=kubernetes.namespace=life"]).exits(0).says("1.0.0 is healthy");
    let new = rig.build("2.0.0", "new", HOOKS);
    rig.install(&second, &new, &[]).exits(0).says("upgrade site from 1.0.0");
    first.ctl(&["status"]).exits(0).says("2.0.0 is healthy");
    assert_eq!(cluster.get("deployments/web")["spec"]["replicas"], 2);
    assert_eq!(cluster.get("services/web")["spec"]["clusterIP"], address);
    assert_eq!(*cluster.hooks.lock().unwrap(), [json!(["/hook", "init"]), json!(["/hook", "migrate"])]);
    first.ctl(&["rollback", "--yes", "--restore-data"]).exits(4).says("no snapshot");
    first.ctl(&["rollback", "--yes", "--keep-data"]).exits(0);
    assert_eq!(rig.pod()["containers"][0]["args"][0], "old");

    first.ctl(&["uninstall", "--yes"]).exits(0).says("persistentvolumeclaims/web");
    assert_eq!(cluster.objects(), ["persistentvolumeclaims/web", "secrets/knarr.site", "secrets/web.identity"]);
    rig.install(&second, &new, &[]).exits(0);
    assert_eq!(rig.minted(), minted);
    second.ctl(&["uninstall", "--purge", "--yes"]).exits(0);
    assert_eq!(cluster.objects(), [""; 0]);
}

#[test]
fn a_failed_rollout_is_rolled_back_and_drift_is_repaired() {
    let (rig, site) = (Rig::new("failure"), Site::new());
    let (good, bad) = (rig.build("1.0.0", "good", ""), rig.build("2.0.0", "crash", ""));
    rig.install(&site, &bad, &[]).exits(1).says("exited with status 7").says("site is not installed");
    assert_eq!(rig.cluster.objects(), [""; 0]);

    rig.install(&site, &good, &[]).exits(0);
    let (pod, minted) = (rig.pod(), rig.minted());
    rig.install(&site, &bad, &["--set=token=canary"]).exits(1).says("1.0.0 is in place").lacks("canary");
    let hook = rig.build("3.0.0", "good", r#"hooks: (migrate: ["/hook", "crash"])"#);
    rig.install(&site, &hook, &[]).exits(1).says("/hook failed (status 7)").says("as its `migrate` hook left it");
    assert_eq!((rig.pod(), rig.minted()), (pod, minted));

    site.ctl(&["stop"]).exits(0);
    site.ctl(&["status"]).exits(1).says("stopped");
    site.ctl(&["start"]).exits(0);
    rig.cluster.send("DELETE", "services/web", Value::Null);
    rig.install(&site, &good, &[]).exits(0).says("its Service web is changed or missing");
    site.ctl(&["configure", "--yes", "--set=kubernetes.web.storage=none"]).exits(0);
    assert_eq!(rig.cluster.get("deployments/web")["spec"]["strategy"]["type"], "RollingUpdate");
    site.ctl(&["configure", "--yes", "--set=kubernetes.web.storage=1Gi"]).exits(0);
}

#[test]
fn the_configure_hook_runs_in_a_pod_and_memory_is_limited() {
    let (rig, site) = (Rig::new("rotation"), Site::new());
    let more = r#"hooks: (configure: ["/hook", "configure"]), limits: (open_files: 4096, memory_mib: 2048)"#;
    let installer = rig.build("1.0.0", "good", more);
    rig.install(&site, &installer, &[]).exits(0).says("kubernetes cannot enforce `open_files: 4096`");
    assert_eq!(rig.pod()["containers"][0]["resources"]["limits"]["memory"], "2Gi");
    rig.install(&site, &installer, &[]).exits(0).says("nothing to do");

    let (pod, calls) = (rig.pod(), || rig.cluster.hooks.lock().unwrap().len());
    site.ctl(&["configure", "--yes", "--set=token=canary"]).exits(0).lacks("canary");
    // Only the hook's pod has had the values.
    let files = || rig.cluster.get("secrets/web.files")["data"].take();
    assert_eq!((calls(), rig.pod(), files()), (1, pod.clone(), json!({"0": "Y2FuYXJ5"})));
    rig.install(&site, &rig.build("2.0.0", "crash", more), &["--set=token=other"]).exits(1).says("1.0.0 is in place");
    assert_eq!((calls(), rig.pod(), files()), (3, pod, json!({"0": "Y2FuYXJ5"})));
}

#[test]
fn an_unfinished_change_belongs_to_its_workstation() {
    let (rig, first, second) = (Rig::new("unfinished"), Site::new(), Site::new());
    let (old, new) = (rig.build("1.0.0", "old", ""), rig.build("2.0.0", "new", ""));
    rig.cluster.stalled.store(true, SeqCst);
    rig.install(&first, &old, &["--set=kubernetes.rollout_timeout_secs=1"]).exits(1).says("not healthy after 1 s");

    let interrupt = |installer: &PathBuf, argument: &str| {
        rig.cluster.stalled.store(true, SeqCst);
        let options =
            [KUBERNETES, "--set=kubernetes.namespace=unfinished", "--yes", "--trust", &rig.project.public_key()];
        let mut child = first.command(installer, &[&["install"], &options[..]].concat()).spawn().unwrap();
        wait_until("the Deployment is applied", || rig.pod()["containers"][0]["args"][0] == argument);
        child.kill().unwrap();
        child.wait().unwrap();
        rig.cluster.stalled.store(false, SeqCst);
        rig.install(&second, installer, &[]).exits(4).says("has not finished its install");
    };
    interrupt(&old, "old");
    first.install(&old, &rig.project, &[]).exits(0).says("Resuming");
    interrupt(&new, "new");
    rig.install(&second, &new, &["--set=kubernetes.take_over=true"]).exits(0);
    first.install(&new, &rig.project, &[]).exits(0);
    first.ctl(&["status"]).exits(0).says("2.0.0 is healthy");
}

#[test]
fn preflight_asks_the_cluster() {
    let (rig, site) = (Rig::new("preflight"), Site::new());
    let installer = rig.build("1.0.0", "good", "");
    rig.install(&site, &installer, &["--set=kubernetes.namespace=absent"]).exits(4).says("\"absent\" not found");
    rig.install(&site, &installer, &["--set=kubernetes.context=tset"]).exits(4).says("did you mean `test`");
    rig.install(&site, &installer, &["--set=kubernetes.replicas=0"]).exits(2).says("whole number");
    rig.install(&site, &installer, &["--set=kubernetes.wbe.replicas=1"]).exits(2).says("no app `wbe`");
    site.install(&installer, &rig.project, &["--set=kubernetes.namespace=x"]).exits(2).says("needs --service-manager");
    rig.cluster.send("POST", "secrets", json!({"metadata": {"name": "web"}}));
    rig.install(&site, &installer, &[]).exits(4).says("does not own Secret web");
    assert!(!site.root.exists());
    assert_eq!(rig.cluster.objects(), ["secrets/web"]);
}

#[test]
fn every_kind_of_kubeconfig_gets_in_or_is_told_why_not() {
    let (rig, site) = (Rig::new("users"), Site::new());
    let (installer, project) = (rig.build("1.0.0", "good", ""), &rig.project);
    let encoded = |name: &str| project.shell(&format!("base64 -w0 '{}'", file(name).display())).stdout;
    let pair = |key| format!("client-certificate-data: {}, client-key-data: {}", encoded("admin.crt"), encoded(key));
    let plugin =
        r#"case $KUBERNETES_EXEC_INFO in *ExecCredential*) echo "{\"status\": {\"token\": \"$1-$KIND\"}}"; esac"#;
    project.write("token", "admin-token\n").program("plugin", format!("#!/bin/sh\n{plugin}\n"));
    let trusting = format!("server: 'https://127.0.0.1:6443', certificate-authority-data: {}", encoded("ca.crt"));
    let exec = "exec: {command: ./plugin, args: [admin], env: [{name: KIND, value: token}]}";
    let cases: [(&str, &str, i32, &str); 11] = [
        (&trusting, &pair("admin.key"), 0, "namespace users"),
        (&trusting, "token: admin-token", 0, "namespace users"),
        (&trusting, "tokenFile: token", 0, "namespace users"),
        (&trusting, exec, 0, "namespace users"),
        (&trusting, &pair("server.key"), 4, "cannot be used with its key"),
        (&trusting, "token: canary", 4, "does not accept the credentials"),
        (&trusting, "token: guest-token", 4, "forbidden"),
        (&trusting, "exec: {command: ./absent, installHint: ask for it}", 4, "ask for it"),
        (&trusting, "as: someone", 4, "does not support"),
        ("server: 'https://127.0.0.1:6443'", "token: canary", 4, "is not trusted"),
        ("server: 'https://127.0.0.1:1'", "token: canary", 4, "cannot reach"),
    ];
    let kubeconfig = format!("--set=kubernetes.kubeconfig={}", project.path("config").display());
    for (cluster, user, code, words) in cases {
        let contexts = "contexts: [{name: c, context: {cluster: c, user: u, namespace: users}}]";
        let rest = format!("clusters: [{{name: c, cluster: {{{cluster}}}}}]\r\nusers: [{{name: u, user: {{{user}}}}}]");
        project.write("config", format!("\u{feff}current-context: c\r\n\r\n{contexts}\r\n{rest}\r\n"));
        let plan = site.run(&installer, &["plan", KUBERNETES, &kubeconfig, "--trust", &project.public_key()]);
        plan.exits(code).says(words).lacks("canary");
    }
}

#[test]
fn pods_pull_from_the_registry_with_a_secret() {
    let (rig, site, registry) = (Rig::new("federated"), Site::new(), registry::Registry::guarded());
    let [_, index] = rig.project.image(&[support::image::ARCH, "s390x"], b"layer");
    rig.project.flow(&format!(r#"[Federate(registry: "{}"), InstallApp(spec: "web")]"#, registry.host()));
    let [ca, user, password] = registry.options();
    let pull = ["--set=registry.pull_username=node", "--set=registry.pull_password=canary"];
    rig.install(&site, &rig.build("1.0.0", "good", ""), &[&ca, &user, &password, pull[0], pull[1]])
        .exits(0)
        .lacks("canary");
    assert_eq!(rig.pod()["containers"][0]["image"], format!("{}/web@{index}", registry.host()));
    assert_eq!(rig.pod()["imagePullSecrets"], json!([{"name": "web.pull"}]));
    let secret = rig.cluster.get("secrets/web.pull")["data"][".dockerconfigjson"].take();
    let login = json!({"auths": {registry.host(): {"auth": "bm9kZTpjYW5hcnk="}}});
    rig.project.shell(&format!("echo {secret} | base64 -d")).says(&login.to_string());
}
