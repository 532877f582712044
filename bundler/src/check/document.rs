//! A file that a user wrote, locations in it, and what was found wrong there.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use knarr::internal::flow::{LineIndex, Mistake, Node, read_source};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    offset: usize,
    pub severity: Severity,
    /// With its location, its line and the carets.
    pub text: String,
}

pub struct Document {
    name: String,
    pub text: String,
    lines: LineIndex,
    /// For each list, map or struct that has been searched, by its span: the first place of each name in it.
    places: RefCell<HashMap<Range<usize>, HashMap<String, usize>>>,
    findings: RefCell<BTreeSet<Finding>>,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_source(path)?;
        let (name, lines) = (path.display().to_string(), LineIndex::new(&text));
        Ok(Self { name, text, lines, places: RefCell::default(), findings: RefCell::default() })
    }

    /// Where `name` is among the items or the keys of `node`.
    fn place(&self, node: &Node, name: &str) -> Option<usize> {
        let index = || {
            let names = node.entries().iter().map(|(key, _)| key).chain(node.items()).map(Node::text);
            let mut places = HashMap::new();
            for (place, name) in names.enumerate().filter_map(|(place, name)| Some((place, name?))) {
                places.entry(name.to_owned()).or_insert(place);
            }
            places
        };
        self.places.borrow_mut().entry(node.span.clone()).or_insert_with(index).get(name).copied()
    }

    /// The whole text, or the value `node` in it.
    pub fn location<'a>(&'a self, node: Option<&'a Node>) -> Location<'a> {
        let span = node.map_or(0..self.text.len(), |node| node.span.clone());
        Location { document: self, node, span, subject: String::new() }
    }

    pub fn add(&self, severity: Severity, mistake: &Mistake) {
        let text = self.lines.show(&self.name, &self.text, mistake);
        self.findings.borrow_mut().insert(Finding { offset: mistake.span.start, severity, text });
    }

    /// In the order of the text.
    pub fn take_findings(&self) -> BTreeSet<Finding> {
        self.findings.take()
    }
}

/// A location in a document. Asking for something that is not written there gives the location itself.
#[derive(Clone)]
pub struct Location<'a> {
    document: &'a Document,
    node: Option<&'a Node>,
    span: Range<usize>,
    subject: String,
}

impl<'a> Location<'a> {
    /// Starts every message from here and below with `subject`.
    pub fn about(self, subject: impl Display) -> Self {
        Self { subject: format!("{subject}: "), ..self }
    }

    fn moved(&self, node: Option<&'a Node>) -> Self {
        node.map_or(self.clone(), |node| Self { node: Some(node), span: node.span.clone(), ..self.clone() })
    }

    fn entry(&self, name: &str) -> Option<&'a (Node, Node)> {
        self.node?.entries().get(self.document.place(self.node?, name)?)
    }

    pub fn has(&self, name: &str) -> bool {
        self.entry(name).is_some()
    }

    /// Whether this string is what is written here, and does not stand in for something that could not be read.
    pub fn is(&self, text: &str) -> bool {
        self.node.and_then(Node::text) == Some(text)
    }

    /// The names of the fields or entries.
    pub fn names(&self) -> Vec<&'a str> {
        self.node.map(Node::entries).unwrap_or_default().iter().filter_map(|(key, _)| key.text()).collect()
    }

    /// The value of a field or entry.
    pub fn get(&self, name: &str) -> Self {
        self.moved(self.entry(name).map(|(_, value)| value))
    }

    /// The name of a field or entry.
    pub fn key(&self, name: &str) -> Self {
        self.moved(self.entry(name).map(|(key, _)| key))
    }

    /// The item of a list that is the string `text`.
    pub fn item(&self, text: &str) -> Self {
        self.moved(self.node.and_then(|node| node.items().get(self.document.place(node, text)?)))
    }

    /// The first time that `word` is written here.
    pub fn word(&self, word: &str) -> Self {
        self.within(|text| text.find(word).map(|start| start..start + word.len()))
    }

    /// The bytes that `find` picks from the text of this location.
    pub fn within(&self, find: impl FnOnce(&str) -> Option<Range<usize>>) -> Self {
        let (start, found) = (self.span.start, find(&self.document.text[self.span.clone()]));
        found.map_or(self.clone(), |found| Self {
            node: None,
            span: start + found.start..start + found.end,
            ..self.clone()
        })
    }

    fn report(&self, severity: Severity, message: impl Display) {
        let message = format!("{}{message:#}", self.subject);
        let mistake = match self.node {
            Some(node) => node.mistake(message),
            None => Mistake { span: self.span.clone(), message },
        };
        self.document.add(severity, &mistake);
    }

    pub fn error(&self, message: impl Display) {
        self.report(Severity::Error, message);
    }

    pub fn warn(&self, message: impl Display) {
        self.report(Severity::Warning, message);
    }

    /// Reports a failure here.
    pub fn ok<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.error(error)).ok()
    }

    /// Reports `message` here unless `holds`.
    pub fn require(&self, holds: bool, message: impl Display) {
        if !holds {
            self.error(message);
        }
    }

    /// Whether anything in its document has been found wrong so far.
    pub fn has_mistakes(&self) -> bool {
        self.document.findings.borrow().iter().any(|finding| finding.severity == Severity::Error)
    }

    /// Takes over the findings of a file that is named here.
    pub fn adopt(&self, other: &Document) {
        let moved = other.take_findings().into_iter().map(|finding| Finding { offset: self.span.start, ..finding });
        self.document.findings.borrow_mut().extend(moved);
    }
}
