//! The JSON that a module reads and prints.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// What a module is asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Plan,
    Apply,
    Undo,
}

impl fmt::Display for Action {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// One request to a module.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub kind: String,
    pub action: Action,
    /// The step's fields.
    pub step: Value,
    /// Of the secrets, the caller puts in only those that the module declares.
    pub vars: BTreeMap<String, String>,
    /// What `apply` returned, for `undo`.
    pub data: Value,
}

impl Request {
    /// The module's standard input: one line.
    pub(super) fn json_line(&self) -> Vec<u8> {
        let mut request =
            json!({"protocol": 1, "action": self.action, "kind": self.kind, "step": self.step, "vars": self.vars});
        if !self.data.is_null() {
            request["data"] = self.data.clone();
        }
        format!("{request}\n").into_bytes()
    }
}

/// A module's answer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub summary: Option<String>,
    /// For later steps. Numbers and booleans become text.
    pub vars: BTreeMap<String, String>,
    pub data: Value,
    /// Its standard error, with its secrets masked.
    pub log: String,
}

impl Reply {
    /// Parses a module's standard output. `shown` prepares text that people will see.
    pub(super) fn parse(output: &[u8], shown: impl Fn(&str) -> String) -> Result<Self> {
        if output.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        let mut fields: Map<String, Value> = serde_json::from_slice(output).map_err(|error| {
            let start = format!("{:.80}", shown(&String::from_utf8_lossy(output)));
            anyhow!("its output is not one JSON object ({error}); a log belongs on standard error. It began {start:?}")
        })?;
        let mut field = |name| fields.remove(name).unwrap_or_default();
        let summary = match field("summary") {
            Value::Null => None,
            Value::String(text) => Some(shown(&text)),
            _ => bail!("the `summary` in its output is not a string"),
        };
        let vars = match field("vars") {
            Value::Null => BTreeMap::new(),
            Value::Object(vars) => vars.into_iter().map(variable).collect::<Result<_>>()?,
            _ => bail!("the `vars` in its output is not an object"),
        };
        Ok(Self { summary, vars, data: field("data"), log: String::new() })
    }
}

fn variable((name, value): (String, Value)) -> Result<(String, String)> {
    match value {
        Value::String(text) => Ok((name, text)),
        Value::Number(_) | Value::Bool(_) => Ok((name, value.to_string())),
        _ => bail!("the variable {name:?} in its output is not a string, number or boolean"),
    }
}
