//! A chart with all that makes charts hard, and the rig that installs it.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::cluster::Namespace;
use crate::registry::Registry;
use crate::support::{Outcome, Project, Site};

/// By the names under `example.test/`.
pub const IMAGES: [&str; 6] = ["web", "db", "init", "migrate", "cache", "job"];

const FILES: [(&str, &str); 11] = [
    (
        "shop/Chart.yaml",
        "{apiVersion: v2, name: shop, version: 1.0.0, dependencies: [{name: cache, version: 0.1.0, repository: 'file://../cache'}]}",
    ),
    (
        "shop/values.yaml",
        "{argument: good, migration: good, replicas: 1, password: '', extra: false, uploads: true, image: 'example.test/web:1'}",
    ),
    ("shop/values.schema.json", r#"{"properties": {"replicas": {"type": "integer"}}}"#),
    (
        "shop/templates/web.yaml",
        r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}-web}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      initContainers: [{name: init, image: "example.test/init:1"}]
      containers:
      - name: web
        image: {{ .Values.image }}
        args: [{{ .Values.argument }}]
        env: [{name: JOB_IMAGE, value: "example.test/job:1"}]
        resources: {requests: {cpu: 500m}}
---
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name }}-web}
spec: {selector: {app: web}, ports: [{port: 80}]}
{{- if .Values.uploads }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: uploads}
spec: {accessModes: [ReadWriteOnce], storageClassName: {{ .Values.class | default "~" }}, resources: {requests: {storage: 1Gi}}}
{{- end }}
{{- if .Values.extra }}
---
apiVersion: {{ .Values.extra }}
kind: ConfigMap
metadata: {name: extra}
{{- end }}
"#,
    ),
    (
        "shop/templates/db.yaml",
        r#"
{{- $old := lookup "v1" "Secret" .Release.Namespace "db" }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data:
  generated: {{ dig "data" "generated" (randAlphaNum 16 | b64enc) $old }}
  given: {{ .Values.password | b64enc | quote }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: "example.test/db:1", args: [{{ .Values.argument }}]}]}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
"#,
    ),
    (
        "shop/templates/migrate.yaml",
        r#"
{{- if .Release.IsUpgrade }}
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: pre-upgrade}}
spec:
  backoffLimit: 0
  template:
    spec: {restartPolicy: Never, containers: [{name: migrate, image: "example.test/migrate:1", args: [{{ .Values.migration }}]}]}
{{- end }}
"#,
    ),
    (
        "shop/templates/test.yaml",
        "{apiVersion: v1, kind: Pod, metadata: {name: test, annotations: {helm.sh/hook: test}}, spec: {containers: [{name: t, image: 'example.test/absent:1'}]}}",
    ),
    (
        "shop/templates/basket.yaml",
        "{apiVersion: {{ .Release.Namespace }}.example.test/v1, kind: Basket, metadata: {name: first}}",
    ),
    ("cache/Chart.yaml", "{apiVersion: v2, name: cache, version: 0.1.0}"),
    (
        "cache/templates/cron.yaml",
        "{apiVersion: batch/v1, kind: CronJob, metadata: {name: cache}, spec: {schedule: '0 0 29 2 *', jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: 'example.test/cache:1'}]}}}}}}",
    ),
    ("site.yaml", "\u{feff}# ${{ not a name }}\r\n\r\nreplicas: ${{ replicas }}\r\npassword: ${{ password }}\r\n"),
];

/// A kind of the namespace's own, since the tests share a cluster.
pub fn definition(namespace: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("baskets.{namespace}.example.test")},
        "spec": {
            "group": format!("{namespace}.example.test"), "scope": "Namespaced", "names": {"kind": "Basket", "plural": "baskets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

pub struct Rig {
    pub project: Project,
    pub cluster: Namespace,
    pub registry: Registry,
}

impl Rig {
    pub fn empty(namespace: &str) -> Self {
        let project = Project::new();
        project.image(&[crate::support::image::ARCH], b"layer");
        Self { project, cluster: Namespace::new(namespace), registry: Registry::guarded() }
    }

    pub fn with_chart(namespace: &str) -> Self {
        let rig = Self::empty(namespace);
        FILES.iter().for_each(|(path, text)| _ = rig.project.write(path, text));
        rig.project.write("shop/crds/basket.yaml", definition(namespace).to_string());
        rig
    }

    /// Builds a release of these apps, with a made-up image under each of the names.
    pub fn build_apps(&self, version: &str, apps: &[(&str, &str)]) -> PathBuf {
        let images: String = IMAGES.iter().map(|name| format!("\"example.test/{name}:1\": \"image\", ")).collect();
        let steps: String = apps.iter().map(|(name, _)| format!("InstallApp(spec: {name:?}), ")).collect();
        let apps: String = apps.iter().map(|(name, app)| format!("{name:?}: {app}, ")).collect();
        let values = r#""replicas": Number(default: 2), "password": Secret(generate: true)"#;
        self.project.flow(&format!("[Federate(registry: {:?}), {steps}]", self.registry.host()));
        self.project.manifest(version, &format!("apps: {{{apps}}}, images: {{{images}}}, values: {{{values}}}"));
        self.project.build_as(&format!("{version}.run"))
    }

    /// Builds a release of the chart, with more `values` of the vendor's.
    pub fn build(&self, version: &str, values: &str) -> PathBuf {
        self.project.write("more.yaml", values);
        let app = r#"Helm(chart: "shop", values: ["site.yaml", "more.yaml"], images: ["example.test/job:1"], timeout_secs: 240)"#;
        self.build_apps(version, &[("shop", app)])
    }

    pub fn options(&self) -> Vec<String> {
        let own =
            [format!("--set=kubernetes.namespace={}", self.cluster.name), "--trust".into(), self.project.public_key()];
        [&own[..], &self.registry.options()].concat()
    }

    /// Runs a command of an installer, with what leads it to the cluster and the registry.
    pub fn run(&self, site: &Site, installer: &Path, words: &[&str]) -> Outcome {
        let options = self.options();
        site.run(
            installer,
            &Vec::from_iter(
                words[..1].iter().copied().chain(options.iter().map(String::as_str)).chain(words[1..].iter().copied()),
            ),
        )
    }

    pub fn install(&self, site: &Site, installer: &Path, more: &[&str]) -> Outcome {
        self.run(site, installer, &[&["install", "--yes"], more].concat())
    }

    /// Helm as an operator runs it.
    pub fn helm(&self, words: &str) -> Outcome {
        self.project.shell(&format!("helm --namespace {} {words}", self.cluster.name))
    }

    pub fn web(&self) -> Value {
        self.cluster.get("deployments/shop-web")["spec"]["template"]["spec"].take()
    }

    /// What must never change while the product has data.
    pub fn data(&self) -> [Value; 3] {
        let uid = |claim: &str| self.cluster.get(&format!("persistentvolumeclaims/{claim}"))["metadata"]["uid"].take();
        let data = [uid("uploads"), uid("data-db-0"), self.cluster.get("secrets/db")["data"]["generated"].take()];
        assert!(!data.contains(&Value::Null), "{data:?}");
        data
    }
}
