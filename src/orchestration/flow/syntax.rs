//! RON as a tree that remembers where each value was written, and keeps the names that serde would drop.

use std::fmt;
use std::ops::Range;

use ron::value::RawValue;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// The largest text that is read.
pub(super) const MAX_BYTES: usize = 4 << 20;
/// How deep values can nest.
const MAX_DEPTH: usize = 32;

/// A value and the bytes that it takes in the text.
#[derive(Clone, Debug)]
pub struct Node {
    pub span: Range<usize>,
    /// The identifier that it starts with: `App` in `App(...)`, or all of `Kvm`.
    pub name: Option<String>,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub enum Body {
    /// Nothing follows the name.
    Bare,
    /// A string, number, boolean or `None`.
    Scalar(Value),
    List(Vec<Node>),
    Tuple(Vec<Node>),
    Map(Vec<(Node, Node)>),
    Struct(Vec<(Node, Node)>),
}

/// Something wrong with a stretch of a text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    pub span: Range<usize>,
    pub message: String,
}

impl Node {
    /// Parses a text that has been [`clean`](crate::text::clean)ed.
    pub fn parse(text: &str) -> Result<Self, Mistake> {
        if text.len() > MAX_BYTES {
            return Err(Mistake { span: 0..0, message: format!("the file is over {} MiB long", MAX_BYTES >> 20) });
        }
        // The newline closes a comment on the last line.
        let closed = format!("{text}\n");
        let raw: &RawValue = ron::from_str(&closed).map_err(|error| syntax_error(text, &error))?;
        Tree { text: &closed }.node(raw, 0)
    }

    /// The string, or the bare identifier.
    pub fn text(&self) -> Option<&str> {
        match &self.body {
            Body::Bare => self.name.as_deref(),
            Body::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    /// The fields of a struct or the entries of a map.
    pub fn entries(&self) -> &[(Node, Node)] {
        match &self.body {
            Body::Map(entries) | Body::Struct(entries) => entries,
            _ => &[],
        }
    }

    /// The items of a list or tuple.
    pub fn items(&self) -> &[Node] {
        match &self.body {
            Body::List(items) | Body::Tuple(items) => items,
            _ => &[],
        }
    }

    pub fn mistake(&self, message: impl Into<String>) -> Mistake {
        let named = self.name.as_ref().map(|name| self.span.start..self.span.start + name.len());
        Mistake { span: named.unwrap_or(self.span.clone()), message: message.into() }
    }
}

fn too_deep() -> String {
    format!("values are nested more than {MAX_DEPTH} deep")
}

fn syntax_error(text: &str, error: &ron::error::SpannedError) -> Mistake {
    use ron::Error::*;
    let place = error.span.end;
    let line_start: usize = text.split_inclusive('\n').take(place.line - 1).map(str::len).sum();
    let within: usize = text[line_start..].chars().take(place.col - 1).map(char::len_utf8).sum();
    let at = (line_start + within).min(text.trim_end().len());
    let remedy = match error.code {
        _ if text.trim().is_empty() => "the file is empty",
        _ if text.contains('\r') && !text.contains('\n') => "its lines end in CR alone; save it with LF or CRLF",
        ExceededRecursionLimit => return Mistake { span: at..at, message: too_deep() },
        ExpectedComma | ExpectedStructLikeEnd | ExpectedArrayEnd | ExpectedMapEnd | Eof => {
            "look for a missing comma, quote or bracket here or just before"
        }
        InvalidEscape(_) => "write `\\\\` for a backslash, or use a raw string: r#\"...\"#",
        ExpectedAttribute | UnexpectedChar('#') => "a comment starts with `//`",
        ExpectedChar | UnexpectedChar('“' | '”' | '‘' | '’') => "a string stands between plain double quotes",
        _ => "this is not RON, which looks like Name(field: \"text\", list: [1, 2], map: {\"key\": true})",
    };
    Mistake { span: at..at, message: format!("{}; {remedy}", error.code) }
}

/// Takes valid RON apart, one level at a time. Each piece is a slice of `text`, which gives its place.
struct Tree<'a> {
    text: &'a str,
}

impl Tree<'_> {
    fn span(&self, piece: &str) -> Range<usize> {
        let start = piece.as_ptr().addr() - self.text.as_ptr().addr();
        start..start + piece.len()
    }

    fn node(&self, raw: &RawValue, depth: usize) -> Result<Node, Mistake> {
        let source = raw.trim().get_ron();
        let span = self.span(source);
        let mistake = |message: String| Mistake { span: span.clone(), message };
        if depth > MAX_DEPTH {
            return Err(mistake(too_deep()));
        }
        let (name, rest) = split_name(source);
        let node = |body| Node { span: span.clone(), name: name.map(str::to_owned), body };
        let scalar = |value| Node { span: span.clone(), name: None, body: Body::Scalar(value) };
        match (name, rest) {
            (Some("None"), "") => return Ok(scalar(Value::Null)),
            (Some(word @ ("true" | "false")), "") => return Ok(scalar(Value::Bool(word == "true"))),
            (Some(_), "") => return Ok(node(Body::Bare)),
            (None, _) if !rest.starts_with(['(', '[', '{']) => {
                let value = ron::from_str(rest).ok().filter(|value: &Value| value.is_string() || value.is_number());
                return value
                    .map(scalar)
                    .ok_or_else(|| mistake("this is no string or number; put it in quotes".into()));
            }
            _ => {}
        }
        let mut reader = ron::Deserializer::from_str(rest).map_err(|error| mistake(error.code.to_string()))?;
        let pieces = reader.deserialize_any(Pieces { map: rest.starts_with('{') });
        let (keys, values) = pieces.map_err(|error| mistake(error.to_string()))?;
        let mut values = values.into_iter().map(|raw| self.node(raw, depth + 1)).collect::<Result<Vec<_>, _>>()?;
        let keys = keys.into_iter().map(|key| match key {
            Key::Field(name) => Ok(Node { span: self.span(name), name: Some(name.to_owned()), body: Body::Bare }),
            Key::Value(raw) => self.node(raw, depth + 1),
        });
        let keys = keys.collect::<Result<Vec<_>, _>>()?;
        Ok(match rest.as_bytes()[0] {
            b'[' => node(Body::List(values)),
            b'{' => node(Body::Map(keys.into_iter().zip(values).collect())),
            _ if name == Some("Some") && values.len() == 1 => values.remove(0),
            _ if keys.is_empty() && !values.is_empty() => node(Body::Tuple(values)),
            _ => node(Body::Struct(keys.into_iter().zip(values).collect())),
        })
    }
}

/// Splits off a leading identifier. The `r` of a raw string and the `b` of a byte string are none.
fn split_name(source: &str) -> (Option<&str>, &str) {
    let word = source.strip_prefix("r#").unwrap_or(source);
    let raw = word.len() < source.len();
    let within = |c: char| c.is_alphanumeric() || c == '_' || (raw && ".+-".contains(c));
    let (name, rest) = word.split_at(word.find(|c| !within(c)).unwrap_or(word.len()));
    let number = !raw && name.starts_with(|c: char| c.is_ascii_digit());
    if name.is_empty() || number || rest.starts_with(['"', '\'', '#']) { (None, source) } else { (Some(name), rest) }
}

enum Key<'a> {
    Field(&'a str),
    Value(&'a RawValue),
}

/// Collects the keys and values between one pair of brackets, unparsed.
struct Pieces {
    map: bool,
}

impl<'a> Visitor<'a> for Pieces {
    type Value = (Vec<Key<'a>>, Vec<&'a RawValue>);

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("brackets")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Default::default())
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        Ok((Vec::new(), std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>()?))
    }

    fn visit_map<A: MapAccess<'a>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let next = || match self.map {
            true => entries.next_entry().map(|entry| entry.map(|(key, value)| (Key::Value(key), value))).transpose(),
            false => entries.next_entry().map(|entry| entry.map(|(key, value)| (Key::Field(key), value))).transpose(),
        };
        std::iter::from_fn(next).collect::<Result<Vec<(Key, &RawValue)>, _>>().map(|all| all.into_iter().unzip())
    }
}
