//! Writes flows.

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::definition::Flow;
use super::step::{BUILT_IN_STEPS, CUSTOM, Step};

impl Flow {
    /// The flow as a bare list, one step a line, which [`from_ron`](Self::from_ron) reads back.
    pub fn to_ron(&self) -> String {
        let lines: String = self.steps.iter().map(|step| format!("    {},\n", line(step))).collect();
        format!("[\n{lines}]\n")
    }
}

impl Serialize for Step {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([(tag(self), self.fields())])
    }
}

fn tag(step: &Step) -> String {
    let taken = BUILT_IN_STEPS.contains(&step.name()) || step.name().starts_with(CUSTOM);
    let prefix = if taken && matches!(step, Step::Custom { .. }) { CUSTOM } else { "" };
    format!("{prefix}{}", step.name())
}

fn line(step: &Step) -> String {
    let (tag, fields) = (tag(step), step.fields());
    let entries = || fields.as_object().into_iter().flatten();
    if let Step::BootOS { backend, .. } = step {
        format!("BootOS(backend: {backend:?}, os: {})", value(&fields["os"]))
    } else if is_identifier(&tag) && entries().all(|(name, _)| is_identifier(name)) {
        format!("{tag}({})", join(entries().map(|(name, field)| format!("{name}: {}", value(field)))))
    } else {
        value(&Value::from_iter([(tag, fields)]))
    }
}

fn is_identifier(name: &str) -> bool {
    crate::product::check_variable(name).is_ok() && !["true", "false", "None", "Some", "inf", "NaN"].contains(&name)
}

fn join(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

/// JSON as RON. Rust's escapes in strings are RON's too.
pub(super) fn value(json: &Value) -> String {
    match json {
        Value::Null => "None".to_owned(),
        Value::String(text) => format!("{text:?}"),
        Value::Array(items) => format!("[{}]", join(items.iter().map(value))),
        Value::Object(map) => {
            format!("{{{}}}", join(map.iter().map(|(key, item)| format!("{key:?}: {}", value(item)))))
        }
        Value::Bool(_) | Value::Number(_) => json.to_string(),
    }
}
