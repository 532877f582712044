//! `${{ name }}` and `${{ name | filter }}`, the only substitution.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::escape::filter::Filter;

/// The names that an app's strings can use besides values and vars.
pub const APP_NAMES: [&str; 5] = ["app_dir", "config_dir", "data_dir", "log_dir", "identity_dir"];

/// Whether `name` can stand between the braces.
pub fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}

/// What stands between the braces.
pub struct Reference<'a> {
    pub name: &'a str,
    pub filter: Option<Filter>,
}

impl<'a> Reference<'a> {
    pub fn parse(inside: &'a str) -> Result<Self> {
        const LITERAL: &str = "write `$${{` for a literal `${{`";
        let (name, filter) =
            inside.split_once('|').map_or((inside, None), |(name, filter)| (name, Some(filter.trim())));
        let name = name.trim();
        ensure!(is_name(name), "{name:?} in `${{{{ }}}}` is not a name; {LITERAL}");
        let filter = filter.map(Filter::named).transpose().map_err(|error| anyhow::anyhow!("{error}, or {LITERAL}"))?;
        Ok(Self { name, filter })
    }
}

/// Where each `${{ }}` is, and what is inside it, whether that is valid or not. One that is not closed is empty.
pub fn placeholders(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    let pieces = text.match_indices("${{").zip(text.split("${{").skip(1));
    pieces.filter(|((start, _), _)| !text[..*start].ends_with('$')).map(|((start, open), piece)| {
        let inside = piece.split_once("}}").map(|(inside, _)| inside);
        let end = start + open.len() + inside.map_or(0, |inside| inside.len() + "}}".len());
        (start..end, inside.unwrap_or_default())
    })
}

/// Whether any string in `value` uses a filter.
pub fn has_filter(value: &Value) -> bool {
    match value {
        Value::String(text) => {
            placeholders(text).any(|(_, inside)| Reference::parse(inside).is_ok_and(|it| it.filter.is_some()))
        }
        Value::Array(items) => items.iter().any(has_filter),
        Value::Object(fields) => fields.values().any(has_filter),
        _ => false,
    }
}

/// Replaces each `${{ name }}` by what `lookup` gives, after its filter, and each `$${{` by `${{`.
/// What is put in is not read again.
pub fn expand(text: &str, mut lookup: impl FnMut(&str) -> Result<String>) -> Result<String> {
    let mut out = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${{") {
        if let Some(before) = before.strip_suffix('$') {
            out.extend([before, "${{"]);
            rest = after;
            continue;
        }
        let (inside, after) =
            after.split_once("}}").context("`${{` is never closed; write `$${{` for a literal one")?;
        let Reference { name, filter } = Reference::parse(inside)?;
        let mut value = lookup(name)?;
        if let Some(filter) = filter {
            value = filter.apply(&value).with_context(|| format!("`{name} | {}`", filter.name()))?;
        }
        out.extend([before, &value]);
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
        for text in
            ["${{ a", "${{ a b }}", "${{}}", "${{ a | }}", "${{ a | yaml }}", "${{ a | url | json }}", "${{ a || b }}"]
        {
            assert!(names(text).unwrap_err().to_string().contains("`$${{`"), "{text}");
        }
    }
}
