//! What a service has in a cluster alone.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::text::{self, Bytes};

/// The `kubernetes.KEY` settings that lead to the namespace, and are no pod's own.
pub(super) const ACCESS_KEYS: [&str; 3] = ["kubeconfig", "context", "namespace"];

/// The `user` that the cluster chooses.
pub(super) const ASSIGNED: &str = "assigned";

/// It has no `Debug`, which would show its secrets.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub replicas: u32,
    /// The size of its claim; `None` for folders that go with each pod.
    pub storage: Option<String>,
    pub storage_class: Option<String>,
    pub access_mode: String,
    pub service_type: String,
    pub rollout_timeout_secs: Option<u32>,
    /// Its configuration files, by their paths in the container.
    pub files: BTreeMap<PathBuf, Bytes>,
    /// Where its key and certificate appear.
    pub identity_dir: Option<PathBuf>,
    /// The credentials for its image's registry, in the form of Docker's `config.json`.
    pub pull_secret: Option<String>,
    /// Quantities, by the keys of their settings, such as `cpu_request`.
    pub resources: BTreeMap<String, String>,
    /// A number, or [`ASSIGNED`].
    pub user: Option<String>,
}

impl Default for Pod {
    fn default() -> Self {
        Self {
            replicas: 1,
            storage: Some("1Gi".to_owned()),
            storage_class: None,
            access_mode: "ReadWriteOnce".to_owned(),
            service_type: "ClusterIP".to_owned(),
            rollout_timeout_secs: None,
            files: BTreeMap::new(),
            identity_dir: None,
            pull_secret: None,
            resources: BTreeMap::new(),
            user: None,
        }
    }
}

impl Pod {
    /// What the site can set, for all apps or for one.
    pub const KEYS: [&str; 11] = [
        "replicas",
        "storage",
        "storage_class",
        "access_mode",
        "service_type",
        "rollout_timeout_secs",
        "cpu_request",
        "cpu_limit",
        "memory_request",
        "memory_limit",
        "user",
    ];

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let count = || {
            let number = value.parse().ok().filter(|number| (1..=100_000).contains(number));
            number.with_context(|| format!("{key} is a whole number from 1 to 100000"))
        };
        let one_of = |known: &[&str]| {
            ensure!(known.contains(&value), "{key} is one of {}", known.join(", "));
            Ok(value.to_owned())
        };
        match key {
            "replicas" => self.replicas = count()?,
            "rollout_timeout_secs" => self.rollout_timeout_secs = Some(count()?),
            "storage" if value == "none" => self.storage = None,
            "storage" => {
                let number = ["Mi", "Gi", "Ti"].iter().find_map(|unit| value.strip_suffix(unit)?.parse::<u32>().ok());
                ensure!(number > Some(0), "storage is a size such as 500Mi, 20Gi or 1Ti, or `none`");
                self.storage = Some(value.to_owned());
            }
            "storage_class" => self.storage_class = Some(value.to_owned()).filter(|class| !class.is_empty()),
            "access_mode" => self.access_mode = one_of(&["ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany"])?,
            "service_type" => self.service_type = one_of(&["ClusterIP", "NodePort", "LoadBalancer"])?,
            "cpu_request" | "cpu_limit" | "memory_request" | "memory_limit" if value.is_empty() => {
                drop(self.resources.remove(key))
            }
            "cpu_request" | "cpu_limit" | "memory_request" | "memory_limit" => {
                let (units, example) = if key.starts_with("cpu") {
                    (&["m", ""][..], "250m or 2")
                } else {
                    (&["Mi", "Gi", "M", "G"][..], "512Mi or 2Gi")
                };
                let number = units.iter().find_map(|unit| value.strip_suffix(unit)?.parse::<f64>().ok());
                ensure!(number.is_some_and(|it| it.is_finite() && it > 0.0), "{key} is an amount such as {example}");
                self.resources.insert(key.to_owned(), value.to_owned());
            }
            "user" => {
                let fits = ["", ASSIGNED].contains(&value) || value.parse::<i32>().is_ok_and(|id| id > 0);
                ensure!(fits, "user is a number above 0, or `{ASSIGNED}` for the one that the cluster gives");
                self.user = Some(value.to_owned()).filter(|user| !user.is_empty());
            }
            _ => bail!("there is no setting `{key}`; {}", text::suggest(key, Self::KEYS.iter().chain(&ACCESS_KEYS))),
        }
        Ok(())
    }

    /// How long a rollout may take. By default, pods have five minutes to be scheduled and to pull their image.
    pub fn patience(&self, health_secs: u32) -> u32 {
        self.rollout_timeout_secs.unwrap_or(health_secs.saturating_add(300))
    }
}
