//! YAML as Kubernetes and Helm read it: version 1.1, turned into JSON.

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value};

use super::yaml::{Body, Node};

/// Aliases may multiply a text, and this is far more than an object that a cluster takes.
const MOST_NODES: usize = 2_000_000;

/// Gives what stands for a scalar, if that is not the scalar itself. It is told whether the scalar has no quotes.
pub type Substitute<'a> = &'a mut dyn FnMut(&str, bool) -> Result<Option<Value>>;

/// The documents of a stream, each with the line that starts it. Joined, they are the stream.
pub fn documents(stream: &str) -> Vec<&str> {
    let is_marker =
        |rest: &str| rest.strip_prefix("---").is_some_and(|it| it.chars().next().is_none_or(char::is_whitespace));
    let starts = stream.match_indices('\n').map(|(at, _)| at + 1).filter(|at| is_marker(&stream[*at..]));
    let cuts = Vec::from_iter([0].into_iter().chain(starts).chain([stream.len()]));
    cuts.windows(2).map(|cut| &stream[cut[0]..cut[1]]).collect()
}

/// Reads one document. `what` names it in an error.
pub fn read(document: &str, what: &str, substitute: Substitute) -> Result<Value> {
    Reader { what, substitute, room: MOST_NODES }.value(&*Node::parse(document, what)?)
}

/// The objects of a stream, with the items of a list in its place.
pub fn objects(stream: &str, what: &str, substitute: Substitute) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for document in documents(stream) {
        match read(document, what, substitute)? {
            Value::Null => {}
            Value::Object(mut list) if list.get("items").is_some_and(Value::is_array) && is_list(&list) => {
                objects.extend(list["items"].as_array_mut().map(std::mem::take).unwrap_or_default());
            }
            object => objects.push(object),
        }
    }
    Ok(objects)
}

fn is_list(object: &Map<String, Value>) -> bool {
    object.get("kind").and_then(Value::as_str).is_some_and(|kind| kind.ends_with("List"))
}

/// A `Substitute` that changes nothing.
pub fn as_written(_: &str, _: bool) -> Result<Option<Value>> {
    Ok(None)
}

/// What a scalar with no quotes means.
pub fn plain(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        _ => number(text).unwrap_or_else(|| text.into()),
    }
}

fn number(text: &str) -> Option<Value> {
    text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)).then_some(())?;
    let text = text.replace('_', "");
    let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    let prefixes = [("0x", 16), ("0X", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let (digits, radix) = prefixes.iter().find_map(|(prefix, radix)| Some((digits.strip_prefix(prefix)?, *radix)))?;
    let whole = i64::from_str_radix(&format!("{sign}0{digits}"), radix).ok();
    let whole = whole.filter(|_| !digits.is_empty() || text.ends_with('0'));
    whole.map(Value::from).or_else(|| text.parse().ok().and_then(serde_json::Number::from_f64).map(Value::Number))
}

struct Reader<'a, 'b> {
    what: &'a str,
    substitute: Substitute<'b>,
    room: usize,
}

impl Reader<'_, '_> {
    fn value(&mut self, node: &Node) -> Result<Value> {
        ensure!(self.room > 0, "{} has more than {MOST_NODES} entries, with its aliases counted", self.what);
        self.room -= 1;
        Ok(match node.body() {
            Body::Empty | Body::Alias(_) => Value::Null,
            Body::Scalar { text, plain: is_plain } => {
                let is_plain = *is_plain && !node.is_tagged_as_text();
                (self.substitute)(text, is_plain)?
                    .unwrap_or_else(|| if is_plain { plain(text) } else { text.as_str().into() })
            }
            Body::List(items) => items.iter().map(|item| self.value(item)).collect::<Result<_>>()?,
            Body::Map(entries) => {
                let mut map = Map::new();
                entries.iter().try_for_each(|(key, value)| self.insert(&mut map, key, value))?;
                map.into()
            }
        })
    }

    fn insert(&mut self, map: &mut Map<String, Value>, key: &Node, value: &Node) -> Result<()> {
        match (self.value(key)?, self.value(value)?) {
            (Value::String(key), Value::Object(merged)) if key == "<<" => map.extend(merged),
            (Value::String(key), Value::Array(merged)) if key == "<<" => {
                map.extend(
                    merged
                        .iter()
                        .rev()
                        .filter_map(Value::as_object)
                        .flatten()
                        .map(|(key, value)| (key.clone(), value.clone())),
                );
            }
            (Value::String(key), value) => drop(map.insert(key, value)),
            (Value::Array(_) | Value::Object(_), _) => bail!("{} has a list or a map as a key", self.what),
            (key, value) => drop(map.insert(key.to_string(), value)),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_mean_what_they_do_to_kubernetes() {
        let text =
            "[0644, 0, -0x10, 1_000, 1e3, .5, 089, 1.2.3, 10Gi, +, ., 0x, on, 'on', !!str 7, ~, 1:30, 2001-01-01]";
        let expected = json!([
            420,
            0,
            -16,
            1000,
            1000.0,
            0.5,
            89.0,
            "1.2.3",
            "10Gi",
            "+",
            ".",
            "0x",
            true,
            "on",
            "7",
            null,
            "1:30",
            "2001-01-01"
        ]);
        assert_eq!(read(text, "it", &mut as_written).unwrap(), expected);
    }

    #[test]
    fn a_stream_gives_its_objects() {
        let stream = "# first\n---\na: &a {b: 1}\nc: {<<: *a, d: \"x\n  ---\"}\n--- # second\n---\nkind: List\nitems: [{e: 1}]\n";
        assert_eq!(documents(stream).concat(), stream);
        let expected = [json!({"a": {"b": 1}, "c": {"b": 1, "d": "x ---"}}), json!({"e": 1})];
        assert_eq!(objects(stream, "it", &mut as_written).unwrap(), expected);
    }

    #[test]
    fn aliases_cannot_fill_the_memory() {
        let level = |n: usize| format!("a{}: &a{0} [{}]\n", n + 1, vec![format!("*a{n}"); 9].join(", "));
        let text = format!("a0: &a0 x\n{}", String::from_iter((0..12).map(level)));
        assert!(read(&text, "it", &mut as_written).unwrap_err().to_string().contains("aliases"));
    }
}
