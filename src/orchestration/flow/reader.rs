//! Reads typed values out of a syntax tree, going on after a mistake so that all of them are found at once.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::syntax::{Body, Mistake, Node};
use crate::text::suggest;

/// A type that is written in a manifest or flow.
pub trait Read: Sized {
    /// Gives `None` only after adding a mistake.
    fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self>;
}

impl Read for Node {
    fn read(node: &Node, _: &mut Vec<Mistake>) -> Option<Self> {
        Some(node.clone())
    }
}

/// Passes `value` on, or says what was expected in its place.
pub fn expect<T>(value: Option<T>, what: &str, node: &Node, mistakes: &mut Vec<Mistake>) -> Option<T> {
    if value.is_none() {
        mistakes.push(node.mistake(format!("expected {what}")));
    }
    value
}

/// Picks the choice that the node's name stands for.
pub fn choose<T: Copy>(choices: &[(&str, T)], what: &str, node: &Node, mistakes: &mut Vec<Mistake>) -> Option<T> {
    let name = node.name.as_deref().or(node.text());
    let chosen = choices.iter().find(|(choice, _)| Some(*choice) == name);
    if chosen.is_none() {
        let remedy = suggest(name.unwrap_or_default(), choices.iter().map(|(choice, _)| choice));
        mistakes.push(node.mistake(match name {
            Some(name) => format!("`{name}` is no {what}; {remedy}"),
            None => format!("the {what} is missing here; {remedy}"),
        }));
    }
    chosen.map(|(_, value)| *value)
}

fn scalar(node: &Node) -> &Value {
    match &node.body {
        Body::Scalar(value) => value,
        _ => &Value::Null,
    }
}

impl Read for String {
    fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
        let text = expect(scalar(node).as_str(), "a string in double quotes", node, mistakes)?;
        expect((!text.contains('\0')).then(|| text.to_owned()), "a string without a NUL byte", node, mistakes)
    }
}

impl Read for bool {
    fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
        expect(scalar(node).as_bool(), "`true` or `false`, without quotes", node, mistakes)
    }
}

macro_rules! read_numbers {
    ($($type:ty),*) => {$(
        impl Read for $type {
            fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
                let number = scalar(node).as_u64().and_then(|number| number.try_into().ok());
                expect(number, &format!("a whole number up to {}, without quotes", Self::MAX), node, mistakes)
            }
        }
    )*};
}
read_numbers!(u16, u32, u64);

impl Read for i64 {
    fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
        expect(scalar(node).as_i64(), "a whole number, without quotes", node, mistakes)
    }
}

impl<T: Read> Read for Vec<T> {
    fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
        let items = matches!(node.body, Body::List(_)).then(|| node.items());
        let items = expect(items, "a list in square brackets: [...]", node, mistakes)?;
        Some(items.iter().filter_map(|item| T::read(item, mistakes)).collect())
    }
}

impl<T: Read> Read for BTreeMap<String, T> {
    fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
        expect(matches!(node.body, Body::Map(_)).then_some(()), "a map in braces: {\"name\": ...}", node, mistakes)?;
        let entries = distinct(node, mistakes).into_iter();
        Some(entries.filter_map(|(name, _, value)| Some((name, T::read(value, mistakes)?))).collect())
    }
}

/// A string, or a number or boolean that stands for its own text.
pub struct Plain(pub String);

impl Read for Plain {
    fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
        match scalar(node) {
            Value::Bool(value) => Some(Self(value.to_string())),
            Value::Number(value) if !value.is_f64() => Some(Self(value.to_string())),
            _ => String::read(node, mistakes).map(Self),
        }
    }
}

/// Anything. A bare identifier is a string, and `Name(...)` is `{"Name": ...}`, as serde writes an enum.
impl Read for Value {
    fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
        let value = match &node.body {
            Body::Bare => return Some(node.name.clone().into()),
            Body::Scalar(value) => value.clone(),
            Body::Struct(fields) if fields.is_empty() && node.name.is_none() => Value::Null,
            Body::Tuple(items) if items.len() == 1 && node.name.is_some() => Self::read(&items[0], mistakes)?,
            Body::List(items) | Body::Tuple(items) => items.iter().filter_map(|i| Self::read(i, mistakes)).collect(),
            Body::Map(_) | Body::Struct(_) => object(node, mistakes).into(),
        };
        Some(match &node.name {
            Some(name) => Value::from_iter([(name, value)]),
            None => value,
        })
    }
}

/// The entries of a struct or map as JSON, in the order in which they were written.
pub fn object(node: &Node, mistakes: &mut Vec<Mistake>) -> serde_json::Map<String, Value> {
    let entries = distinct(node, mistakes).into_iter();
    entries.filter_map(|(name, _, value)| Some((name, Value::read(value, mistakes)?))).collect()
}

/// Each entry's name, key and value. A name that comes again is a mistake.
fn distinct<'a>(node: &'a Node, mistakes: &mut Vec<Mistake>) -> Vec<(String, &'a Node, &'a Node)> {
    let (mut seen, mut entries) = (BTreeSet::new(), Vec::new());
    for (key, value) in node.entries() {
        let bare = key.name.clone().filter(|_| matches!(key.body, Body::Bare));
        let Some(name) = bare.or_else(|| Some(Plain::read(key, mistakes)?.0)) else { continue };
        if seen.insert(name.clone()) {
            entries.push((name, key, value));
        } else {
            mistakes.push(key.mistake(format!("`{name}` is given twice; remove or rename one")));
        }
    }
    entries
}

/// The fields of one struct, to be asked for one by one.
pub struct Fields<'a> {
    node: &'a Node,
    entries: Vec<(String, &'a Node, &'a Node)>,
    known: Vec<&'static str>,
    missing: Vec<&'static str>,
    mistakes: &'a mut Vec<Mistake>,
}

impl Fields<'_> {
    /// Lets `ask` take the fields of `node`, then reports those that are missing and those that it did not ask for.
    pub fn read<T>(
        what: &str,
        node: &Node,
        mistakes: &mut Vec<Mistake>,
        ask: impl FnOnce(&mut Fields) -> T,
    ) -> Option<T> {
        let fits = matches!(node.body, Body::Bare | Body::Struct(_) | Body::Map(_)).then_some(());
        expect(fits, &format!("the fields of {what}, each with its name: (name: value, ...)"), node, mistakes)?;
        let entries = distinct(node, mistakes);
        let mut fields = Fields { node, entries, known: Vec::new(), missing: Vec::new(), mistakes };
        let value = ask(&mut fields);
        fields.finish(what);
        Some(value)
    }

    /// Reads a field with `read`, if it is there and is not `None`.
    pub fn with<T>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&Node, &mut Vec<Mistake>) -> Option<T>,
    ) -> Option<T> {
        self.known.push(name);
        let (.., value) = self.entries.iter().find(|(found, ..)| found == name)?;
        if matches!(value.body, Body::Scalar(Value::Null)) { None } else { read(value, self.mistakes) }
    }

    /// Reads a field that has fields of its own.
    pub fn nested<T>(&mut self, name: &'static str, ask: impl FnOnce(&mut Fields) -> T) -> Option<T> {
        self.with(name, |node, mistakes| Fields::read(&format!("`{name}`"), node, mistakes, ask))
    }

    pub fn optional<T: Read>(&mut self, name: &'static str) -> Option<T> {
        self.with(name, T::read)
    }

    /// Overwrites `value` if the field is there.
    pub fn update<T: Read>(&mut self, name: &'static str, value: &mut T) {
        if let Some(given) = self.optional(name) {
            *value = given;
        }
    }

    pub fn or_default<T: Read + Default>(&mut self, name: &'static str) -> T {
        self.optional(name).unwrap_or_default()
    }

    pub fn required<T: Read>(&mut self, name: &'static str) -> Option<T> {
        let before = self.mistakes.len();
        let value = self.optional(name);
        if value.is_none() && self.mistakes.len() == before {
            self.missing.push(name);
        }
        value
    }

    fn finish(mut self, what: &str) {
        for (name, key, _) in self.entries.iter().filter(|(name, ..)| !self.known.contains(&name.as_str())) {
            let remedy = suggest(name, &self.known);
            // A misspelt field is one mistake, not two.
            self.missing.retain(|missing| !remedy.contains(&format!("`{missing}`")));
            self.mistakes.push(key.mistake(format!("{what} has no field `{name}`; {remedy}")));
        }
        for name in self.missing {
            self.mistakes.push(self.node.mistake(format!("{what} needs the field `{name}`; add it")));
        }
    }
}
