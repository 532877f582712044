//! `${{ name }}`, the only substitution.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The names that an app's strings can use besides values and vars.
pub const APP_NAMES: [&str; 5] = ["app_dir", "config_dir", "data_dir", "log_dir", "identity_dir"];

/// Whether `name` can stand between the braces.
pub fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}

/// Replaces each `${{ name }}` by what `lookup` gives, and each `$${{` by `${{`. What is put in is not read again.
pub fn expand(text: &str, mut lookup: impl FnMut(&str) -> Result<String>) -> Result<String> {
    let mut out = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${{") {
        if let Some(before) = before.strip_suffix('$') {
            out.extend([before, "${{"]);
            rest = after;
            continue;
        }
        let (name, after) = after.split_once("}}").context("`${{` is never closed; write `$${{` for a literal one")?;
        let name = name.trim();
        ensure!(is_name(name), "{name:?} in `${{{{ }}}}` is not a name; write `$${{{{` for a literal `${{{{`");
        out.extend([before, &lookup(name)?]);
        rest = after;
    }
    Ok(out + rest)
}

/// The names that `text` uses.
pub fn names(text: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    expand(text, |name| {
        names.push(name.to_owned());
        Ok(String::new())
    })?;
    Ok(names)
}

/// Rewrites every string in `value`, keys aside.
pub fn map_strings(value: &Value, change: &mut dyn FnMut(&str) -> Result<String>) -> Result<Value> {
    Ok(match value {
        Value::String(text) => change(text)?.into(),
        Value::Array(items) => items.iter().map(|item| map_strings(item, change)).collect::<Result<_>>()?,
        Value::Object(fields) => Value::Object(
            fields.iter().map(|(key, item)| Ok((key.clone(), map_strings(item, change)?))).collect::<Result<_>>()?,
        ),
        other => other.clone(),
    })
}

/// The error for a name that nothing defines.
pub fn unknown<V>(name: &str, known: &BTreeMap<String, V>) -> anyhow::Error {
    anyhow::anyhow!("`${{{{ {name} }}}}` is no value or var; {}", crate::text::suggest(name, known.keys()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_braces_are_special() {
        for (text, expected) in [
            ("${{ a }}${{b}}", "<${{ a }}><${{ b }}>"),
            ("$$ ${X} %h {{ a }} \\", "$$ ${X} %h {{ a }} \\"),
            ("$${{ a }}", "${{ a }}"),
            ("", ""),
        ] {
            assert_eq!(expand(text, |name| Ok(format!("<${{{{ {name} }}}}>"))).unwrap(), expected);
        }
    }

    #[test]
    fn broken_braces_are_refused() {
        for text in ["${{ a", "${{ a b }}", "${{}}"] {
            assert!(names(text).unwrap_err().to_string().contains("`$${{`"), "{text}");
        }
    }
}
