//! YAML with no meaning given to its scalars, so that it can be written again for a parser of another YAML version.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use anyhow::{Result, anyhow, bail, ensure};
use saphyr_parser::{Event, Parser, ScalarStyle, ScanError, StrInput};

use crate::escape::yaml::quote;

const MAX_DEPTH: usize = 64;
/// How many lists and strings of one text may lack their indentation. Each costs a pass of the parser.
const MAX_UNINDENTED: usize = 1000;
/// What stands for the braces of `${{ name }}` during parsing: in a flow list they would open a map.
const MASKS: [&str; 2] = ["$<knarr<", ">knarr>"];

#[derive(Default)]
pub struct Node {
    /// 0 for none.
    anchor: usize,
    tag: Option<String>,
    body: Body,
}

#[derive(Default)]
pub enum Body {
    #[default]
    Empty,
    Scalar {
        text: String,
        /// Whether it has no quotes, and so may be a number, a boolean or null.
        plain: bool,
    },
    List(Vec<Rc<Node>>),
    Map(Vec<(Rc<Node>, Rc<Node>)>),
    Alias(Rc<Node>),
}

impl Node {
    /// `what` names the text in an error.
    pub fn parse(text: &str, what: &str) -> Result<Rc<Self>> {
        let masked = indent_continuations(mask(text));
        let mut reader = Reader { what, events: Parser::new_from_str(&masked), anchors: BTreeMap::new() };
        let root = reader.node(0)?.unwrap_or_default();
        ensure!(reader.node(0)?.is_none(), "{what} must be one YAML document; remove the second `---`");
        Ok(root)
    }

    /// What the node is, or is an alias of.
    pub fn body(&self) -> &Body {
        match &self.body {
            Body::Alias(target) => &target.body,
            body => body,
        }
    }

    pub(super) fn is_tagged_as_text(&self) -> bool {
        self.tag.as_ref().is_some_and(|tag| tag.ends_with(":str"))
    }

    pub fn is_alias(&self) -> bool {
        matches!(self.body, Body::Alias(_))
    }

    pub fn text(&self) -> Option<&str> {
        match self.body() {
            Body::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// The text of every scalar that is written in the node, and whether it is plain.
    pub fn scalars(&self) -> Vec<(&str, bool)> {
        match &self.body {
            Body::Scalar { text, plain } => vec![(text, *plain)],
            Body::List(items) => items.iter().flat_map(|item| item.scalars()).collect(),
            Body::Map(entries) => {
                entries.iter().flat_map(|(key, value)| [key.scalars(), value.scalars()].concat()).collect()
            }
            Body::Empty | Body::Alias(_) => Vec::new(),
        }
    }

    /// Writes the node in block style, with each scalar that `change` gives a text for replaced by that string.
    pub fn write(&self, indent: usize, change: &mut dyn FnMut(&str) -> Result<Option<String>>) -> Result<String> {
        let mut words = Vec::new();
        words.extend((self.anchor != 0).then(|| format!("&a{}", self.anchor)));
        words.extend(self.tag.as_ref().map(|tag| format!("!<{tag}>")));
        let mut lines = Vec::new();
        match &self.body {
            Body::Empty => {}
            Body::Alias(target) => words.push(format!("*a{} ", target.anchor)),
            Body::Scalar { text, plain } => words.push(match change(text)? {
                Some(changed) => quote(&changed),
                None if *plain && !text.contains('\n') => text.clone(),
                None => quote(text),
            }),
            Body::List(items) if items.is_empty() => words.push("[]".to_owned()),
            Body::Map(entries) if entries.is_empty() => words.push("{}".to_owned()),
            Body::List(items) => {
                for item in items {
                    lines.push(format!("- {}", item.write(indent + 2, change)?));
                }
            }
            Body::Map(entries) => {
                for (key, value) in entries {
                    let (key, value) = (key.write(indent + 2, change)?, value.write(indent + 2, change)?);
                    if (1..128).contains(&key.len()) && !key.contains('\n') && !key.starts_with(['&', '!']) {
                        lines.push(format!("{key}: {value}"));
                    } else {
                        lines.extend([format!("? {key}"), format!(": {value}")]);
                    }
                }
            }
        }
        Ok(lines.iter().fold(words.join(" "), |out, line| format!("{}\n{:indent$}{line}", out.trim_end(), "")))
    }
}

fn mask(text: &str) -> String {
    let mut pieces = text.split("${{");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |out, piece| match piece.split_once("}}") {
        Some((name, rest)) if super::template::Reference::parse(name).is_ok() => {
            out + MASKS[0] + name + MASKS[1] + rest
        }
        _ => out + "${{" + piece,
    })
}

/// PyYAML and libyaml let the later lines of a `[...]`, a `{...}` or a quoted string start in any column, and the
/// specification does not. Blanks there have no meaning, so lines that the parser refuses for it are indented.
fn indent_continuations(mut text: String) -> String {
    let first_error = |text: &str| Parser::new_from_str(text).find_map(Result::err);
    let depth = |line: &str| line.len() - line.trim_start_matches([' ', '-', '?', ':']).len();
    let margin = " ".repeat(text.lines().map(depth).max().unwrap_or_default() + 2);
    for _ in 0..MAX_UNINDENTED {
        let Some(lines) = first_error(&text).and_then(|error| unindented(&text, &error)) else { break };
        let indent = |line: &str| if line.starts_with(&margin) { line.to_owned() } else { format!("{margin}{line}") };
        let indented: String = text[lines.clone()].split_inclusive('\n').map(indent).collect();
        if indented.len() == lines.len() {
            break;
        }
        text.replace_range(lines, &indented);
    }
    text
}

/// The bytes of those lines, from where `error` is, that are sure to lie within the same list, map or string.
fn unindented(text: &str, error: &ScanError) -> Option<Range<usize>> {
    let line: usize = text.split_inclusive('\n').take(error.marker().line().checked_sub(1)?).map(str::len).sum();
    let at = line + text[line..].char_indices().nth(error.marker().col())?.0;
    match error.info() {
        "invalid indentation" | "invalid indentation in flow construct" => {
            Some(line..at + text[at..].find([']', '}'])? + 1)
        }
        "invalid indentation in quoted scalar" => {
            let mut chars = text[at..].char_indices().peekable();
            let (_, quote) = chars.next()?;
            let end = loop {
                match chars.next()? {
                    (_, '\\') if quote == '"' => _ = chars.next(),
                    (_, '\'') if quote == '\'' && chars.next_if(|(_, next)| *next == '\'').is_some() => {}
                    (offset, c) if c == quote => break at + offset + 1,
                    _ => {}
                }
            };
            Some(at + text[at..end].find('\n')? + 1..end)
        }
        _ => None,
    }
}

struct Reader<'a> {
    what: &'a str,
    events: Parser<'a, StrInput<'a>>,
    anchors: BTreeMap<usize, Rc<Node>>,
}

impl Reader<'_> {
    /// The next node, or `None` at the end of a list, a map or the text.
    fn node(&mut self, depth: usize) -> Result<Option<Rc<Node>>> {
        let what = self.what;
        ensure!(depth <= MAX_DEPTH, "{what} is nested more than {MAX_DEPTH} deep");
        let event =
            self.events.next().transpose().map_err(|error| {
                anyhow!("{what} is not YAML: {}, in its line {}", error.info(), error.marker().line())
            })?;
        let (anchor, tag, body) = match event.map(|(event, _)| event) {
            None | Some(Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd) => return Ok(None),
            Some(Event::Alias(anchor)) => match self.anchors.get(&anchor) {
                Some(target) => (0, None, Body::Alias(target.clone())),
                None => bail!("an alias in {what} stands inside its own anchor; move it out"),
            },
            Some(Event::Scalar(text, ScalarStyle::Plain, anchor, tag)) if text.is_empty() => (anchor, tag, Body::Empty),
            Some(Event::Scalar(text, style, anchor, tag)) => {
                let text = text.replace(MASKS[0], "${{").replace(MASKS[1], "}}");
                (anchor, tag, Body::Scalar { text, plain: style == ScalarStyle::Plain })
            }
            Some(Event::SequenceStart(anchor, tag)) => (anchor, tag, Body::List(self.children(depth)?)),
            Some(Event::MappingStart(anchor, tag)) => {
                let children = self.children(depth)?;
                (anchor, tag, Body::Map(children.chunks_exact(2).map(|p| (p[0].clone(), p[1].clone())).collect()))
            }
            Some(_) => return self.node(depth),
        };
        let node = Rc::new(Node { anchor, tag: tag.map(|tag| format!("{}{}", tag.handle, tag.suffix)), body });
        self.anchors.insert(anchor, node.clone());
        Ok(Some(node))
    }

    fn children(&mut self, depth: usize) -> Result<Vec<Rc<Node>>> {
        std::iter::from_fn(|| self.node(depth + 1).transpose()).collect()
    }
}
