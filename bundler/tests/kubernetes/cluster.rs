//! A namespace of the cluster of `scripts/under-kubernetes`, with a stand-in for its kubelet.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::wait_until;

pub fn file(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("KNARR_CLUSTER").expect("run this with scripts/suites/kubernetes")).join(name)
}

/// Gives null for a refusal.
pub fn request(method: &str, path: &str, body: &Value) -> Value {
    let authority = ureq::tls::Certificate::from_pem(&std::fs::read(file("ca.crt")).unwrap()).unwrap();
    let tls = ureq::tls::TlsConfig::builder().root_certs(ureq::tls::RootCerts::new_with_certs(&[authority]));
    #[expect(deprecated, reason = "it is the one that Knarr is built with")]
    let tls = tls.unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into()).build();
    let agent = ureq::Agent::config_builder().proxy(None).tls_config(tls).build().new_agent();
    let request = ureq::http::Request::builder().method(method).uri(format!("https://127.0.0.1:6443{path}"));
    let form = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
    let request = request.header("Authorization", "Bearer admin-token").header("Content-Type", form);
    let answer = match body {
        Value::Null => agent.run(request.body(()).unwrap()),
        body => agent.run(request.body(body.to_string()).unwrap()),
    };
    answer.map_or(Value::Null, |answer| serde_json::from_reader(answer.into_body().into_reader()).unwrap())
}

pub struct Namespace {
    pub name: String,
    /// The program and arguments of each hook that has run.
    pub hooks: Arc<Mutex<Vec<Value>>>,
    /// Whether the kubelet leaves new pods waiting.
    pub stalled: Arc<AtomicBool>,
}

impl Namespace {
    /// Its pods become ready at once, and its hooks succeed, unless their first argument is `crash` or `unpullable`.
    pub fn new(name: &str) -> Self {
        assert!(request("POST", "/api/v1/namespaces", &json!({"metadata": {"name": name}})).is_object());
        let namespace = Self { name: name.to_owned(), hooks: Arc::default(), stalled: Arc::default() };
        wait_until("the controllers run", || namespace.get("serviceaccounts/default").is_object());
        let (hooks, stalled) = (namespace.hooks.clone(), Arc::downgrade(&namespace.stalled));
        let name = name.to_owned();
        std::thread::spawn(move || {
            while let Some(stalled) = stalled.upgrade().map(|stalled| stalled.load(SeqCst)) {
                let pods = format!("/api/v1/namespaces/{name}/pods");
                let waiting = request("GET", &format!("{pods}?fieldSelector=status.phase%3DPending"), &Value::Null);
                for pod in waiting["items"].as_array().into_iter().flatten().filter(|_| !stalled) {
                    let path = format!("{pods}/{}/status", pod["metadata"]["name"].as_str().unwrap());
                    request("PATCH", &path, &json!({"status": fate(pod, &hooks)}));
                }
                std::thread::sleep(Duration::from_millis(250));
            }
        });
        namespace
    }

    pub fn send(&self, method: &str, path: &str, body: Value) -> Value {
        let api = match path.split('/').next() {
            Some("deployments" | "statefulsets") => "apis/apps/v1",
            Some("jobs") => "apis/batch/v1",
            _ => "api/v1",
        };
        request(method, &format!("/{api}/namespaces/{}/{path}", self.name), &body)
    }

    pub fn get(&self, path: &str) -> Value {
        self.send("GET", path, Value::Null)
    }

    /// All that Knarr may have made.
    pub fn objects(&self) -> Vec<String> {
        let of = |kind: &str| {
            let items = self.get(kind)["items"].as_array().unwrap().clone();
            items
                .iter()
                .map(|item| format!("{kind}/{}", item["metadata"]["name"].as_str().unwrap()))
                .collect::<Vec<_>>()
        };
        ["deployments", "statefulsets", "services", "persistentvolumeclaims", "secrets"]
            .into_iter()
            .flat_map(of)
            .collect()
    }
}

fn fate(pod: &Value, hooks: &Mutex<Vec<Value>>) -> Value {
    let container = &pod["spec"]["containers"][0];
    if container["args"][0] == "unpullable" {
        let state = json!({"waiting": {"reason": "ImagePullBackOff"}});
        let status = json!({"name": container["name"], "image": "", "imageID": "", "restartCount": 0, "ready": false, "state": state});
        return json!({"containerStatuses": [status]});
    }
    let (is_hook, well) = (pod["spec"]["restartPolicy"] == "Never", container["args"][0] != "crash");
    let (ready, ended) = (well && !is_hook, json!({"terminated": {"exitCode": if well { 0 } else { 7 }}}));
    if is_hook {
        hooks.lock().unwrap().push(json!([container["command"][0], container["args"][0]]));
    }
    let state = if ready { json!({"running": {}}) } else { ended };
    json!({
        "phase": if !is_hook { "Running" } else if well { "Succeeded" } else { "Failed" },
        "conditions": [{"type": "Ready", "lastTransitionTime": "2020-01-01T00:00:00Z", "status": if ready { "True" } else { "False" }}],
        "containerStatuses": [
            {"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0, "ready": ready, "state": state},
        ],
    })
}
