//! What the cluster would refuse is found before anything changes.

use serde_json::{Value, json};

use crate::chart::Rig;
use crate::cluster::{file, request};
use crate::support::{Site, wait_until};

fn add_quota(rig: &Rig, hard: Value) {
    rig.cluster.send("POST", "resourcequotas", json!({"metadata": {"name": "small"}, "spec": {"hard": hard}}));
    wait_until("the quota counts", || rig.cluster.get("resourcequotas/small")["status"]["used"].is_object());
}

fn restrict(rig: &Rig) {
    let labels = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    request("PATCH", &format!("/api/v1/namespaces/{}", rig.cluster.name), &labels);
}

#[test]
fn a_chart_is_refused_for_each_reason() {
    let (rig, site) = (Rig::with_chart("refusals"), Site::new());
    let installer = rig.build("1.0.0", "");
    let plan = |values: &str| {
        rig.project.write("override.yaml", values);
        rig.run(
            &site,
            &installer,
            &["plan", &format!("--set-file=shop.override={}", rig.project.path("override.yaml").display())],
        )
    };
    plan("").exits(0).says("the cluster has no default");
    plan("image: example.test/other:2").exits(4).says("Deployment shop-web needs the image example.test/other:2");
    plan("extra: absent.test/v1").exits(4).says("needs the API absent.test/v1");
    plan("class: fast").exits(4).says("the storage class `fast`");
    plan("replicas: -1").exits(4).says("must be greater than or equal to 0");
    plan("replicas: [").exits(2).says("is not YAML");

    let rbac = "/apis/rbac.authorization.k8s.io/v1/namespaces/refusals";
    let rules = json!([{"apiGroups": ["*"], "resources": ["secrets", "services", "deployments"], "verbs": ["*"]}]);
    request("POST", &format!("{rbac}/roles"), &json!({"metadata": {"name": "some"}, "rules": rules}));
    let binding = json!({"metadata": {"name": "some"}, "roleRef": {"kind": "Role", "name": "some"}, "subjects": [{"kind": "User", "name": "guest"}]});
    request("POST", &format!("{rbac}/rolebindings"), &binding);
    let config =
        std::fs::read_to_string(file("config")).unwrap().replace("ca.crt", &file("ca.crt").display().to_string());
    rig.project
        .write("config", config.replace("client-certificate: admin.crt, client-key: admin.key", "token: guest-token"));
    let as_guest = format!("--set=kubernetes.kubeconfig={}", rig.project.path("config").display());
    rig.run(&site, &installer, &["plan", &as_guest])
        .exits(4)
        .says("may not")
        .says("create statefulsets")
        .says("of the whole cluster");

    add_quota(&rig, json!({"pods": "2", "requests.storage": "1500Mi"}));
    plan("").exits(4).says("more of `pods`").says("2.0 GiB more of `requests.storage`");
    restrict(&rig);
    plan("").exits(4).says("the pods of Deployment shop-web would not start").says("PodSecurity");
    assert!(!site.root.exists() && rig.cluster.objects().is_empty());
}

#[test]
fn knarrs_own_pods_take_resources_and_an_assigned_user() {
    let (rig, site) = (Rig::empty("own"), Site::new());
    rig.project.manifest("1.0.0", r#"images: {"web": "image"}, apps: {"shop-web": App(image: "web")}"#);
    let installer = rig.project.flow(r#"[InstallApp(spec: "shop-web")]"#).build();
    let install = |settings: &[&str]| {
        let settings = Vec::from_iter(settings.iter().map(|setting| format!("--set=kubernetes.{setting}")));
        rig.install(
            &site,
            &installer,
            &Vec::from_iter(settings.iter().map(String::as_str).chain(["--service-manager=kubernetes"])),
        )
    };
    restrict(&rig);
    add_quota(&rig, json!({"requests.cpu": "1", "limits.memory": "1Gi"}));
    install(&[]).exits(4).says("must specify limits.memory");
    install(&["cpu_request=2Gi"]).exits(2).says("such as 250m");
    install(&["cpu_request=400m", "memory_limit=64Mi", "replicas=3"]).exits(4).says("1.2 more of `requests.cpu`");
    install(&["cpu_request=1", "memory_limit=64Mi", "storage_class=fast"]).exits(4).says("the storage class `fast`");
    install(&["cpu_request=1", "memory_limit=64Mi", "user=2000"]).exits(0);
    assert_eq!(
        rig.web()["containers"][0]["resources"],
        json!({"requests": {"cpu": "1"}, "limits": {"memory": "64Mi"}})
    );
    assert_eq!(rig.web()["securityContext"]["runAsUser"], 2000);
    install(&["user=assigned"]).exits(0);
    let security = rig.web()["securityContext"].take();
    assert!(
        security["runAsNonRoot"] == true && security["runAsUser"].is_null() && security["fsGroup"].is_null(),
        "{security}"
    );
}
