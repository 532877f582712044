//! A cloud-config that starts with `## template: jinja`, and so is YAML only once cloud-init has rendered it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use super::template;
use super::yaml::Node;
use crate::escape::yaml::quote;

/// What stands for a `{{ }}` in a skeleton.
const EXPRESSION: &str = "knarr-jinja-expression";
/// A skeleton has `MARK`, a number and `ESCAPE` for each `${{ }}`. Only double quotes decode the escape.
const MARK: &str = "knarr-value-";
const ESCAPE: &str = r"\x2e";

/// What follows the header, if the text has one.
pub fn body(config: &str) -> Option<&str> {
    let (header, body) = config.trim_start().split_once('\n')?;
    let header = header.to_lowercase();
    (header.strip_prefix("##")?.trim_start().strip_prefix("template:")?.trim() == "jinja").then_some(body)
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    /// `${{ name }}`
    Value,
    /// The `$$` of `$${{`.
    Dollar,
    Expression,
    /// `{% %}` or `{# #}`
    Statement,
}

/// Cuts a template into pieces, which add up to all of it.
fn pieces(mut text: &str) -> Vec<(Kind, &str)> {
    const TAGS: [(&str, &str, Kind); 4] = [
        ("${{", "}}", Kind::Value),
        ("{{", "}}", Kind::Expression),
        ("{%", "%}", Kind::Statement),
        ("{#", "#}", Kind::Statement),
    ];
    let (mut pieces, mut raw) = (Vec::new(), false);
    while let Some(first) = text.chars().next() {
        let is_active = |(open, _, kind): &&(&str, &str, Kind)| {
            text.starts_with(open) && (!raw || *kind == Kind::Value || *open == "{%" && keyword(text) == "endraw")
        };
        let (kind, length) = match TAGS.iter().find(is_active) {
            _ if text.starts_with("$${{") => (Kind::Dollar, 2),
            Some((_, close, kind)) => (*kind, text[2..].find(close).map_or(text.len(), |at| at + 4)),
            None => {
                let skip = first.len_utf8();
                (Kind::Text, text[skip..].find(['$', '{']).map_or(text.len(), |at| skip + at))
            }
        };
        let (piece, rest) = text.split_at(length);
        if kind == Kind::Statement {
            raw = keyword(piece) == "raw";
        }
        pieces.push((kind, piece));
        text = rest;
    }
    pieces
}

/// The first word of the `{% %}` that `text` starts with.
fn keyword(text: &str) -> &str {
    let inside = text.strip_prefix("{%").unwrap_or_default().trim_start_matches(['-', '+']).trim_start();
    inside.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default()
}

/// The template without its Jinja, line for line. With `conditional`, it keeps the text of every branch and loop.
pub fn skeleton(body: &str, conditional: bool) -> String {
    let (mut out, mut depth) = (String::new(), 0_usize);
    for (number, (kind, piece)) in pieces(body).into_iter().enumerate() {
        match (kind, keyword(piece)) {
            (Kind::Statement, "if" | "for") => depth += 1,
            (Kind::Statement, "endif" | "endfor") => depth = depth.saturating_sub(1),
            _ => {}
        }
        match kind {
            _ if kind == Kind::Statement || depth > 0 && !conditional => out.extend(piece.matches('\n')),
            Kind::Value => out += &format!("{MARK}{number}{ESCAPE}"),
            Kind::Expression => out += EXPRESSION,
            _ => out += piece,
        }
    }
    out
}

/// Whether a scalar of a skeleton is known only on site, or in the machine.
pub fn is_unknown(scalar: &str) -> bool {
    scalar.contains(EXPRESSION) || scalar.contains(MARK)
}

/// Substitutes in place, so that Jinja's tags stay as they are. Neither YAML nor Jinja finds syntax in a value.
pub fn expand(config: &str, what: &str, lookup: &mut dyn FnMut(&str) -> Result<String>) -> Result<String> {
    // cloud-init looks for the header in the very first line.
    let config = config.trim_start();
    if !config.contains("${{") {
        return Ok(config.to_owned());
    }
    let pieces = pieces(config);
    let has_values = pieces.iter().any(|(kind, _)| *kind == Kind::Value);
    let places = if has_values { places(config, what)? } else { BTreeMap::new() };
    let mut out = String::new();
    for (number, (kind, piece)) in pieces.into_iter().enumerate() {
        match (kind, places.get(&number)) {
            (Kind::Value, Some(Place::Other)) => {
                bail!("in a Jinja template, `{piece}` must be a whole value, or stand in a string with double quotes")
            }
            (Kind::Value, Some(place)) => {
                let quoted = quote(&template::expand(piece, &mut *lookup)?);
                let quoted = quoted.replace('{', r"\x7b").replace('%', r"\x25").replace('#', r"\x23");
                out += if *place == Place::Whole { &quoted } else { &quoted[1..quoted.len() - 1] };
            }
            // It is in a comment, where Jinja would still take it for an expression.
            (Kind::Value, None) => {}
            (Kind::Dollar, _) => out.push('$'),
            _ => {
                let is_code = kind == Kind::Expression || kind == Kind::Statement && piece.starts_with("{%");
                ensure!(
                    !is_code || !piece.contains("${{"),
                    "`${{{{ }}}}` cannot stand inside a Jinja tag; move it out"
                );
                out += piece;
            }
        }
    }
    Ok(out)
}

/// Where in its scalar a `${{ }}` stands.
#[derive(PartialEq)]
enum Place {
    Whole,
    InDoubleQuotes,
    Other,
}

/// By the number of its piece. One in a comment has none.
fn places(config: &str, what: &str) -> Result<BTreeMap<usize, Place>> {
    let root = Node::parse(&skeleton(config, true), what)
        .context("to take `${{ }}`, a Jinja template must be YAML once its tags are left out")?;
    let mut places = BTreeMap::new();
    for (text, plain) in root.scalars() {
        for after in text.split(MARK).skip(1) {
            let (digits, rest) = after.split_at(after.find(|c: char| !c.is_ascii_digit()).unwrap_or(after.len()));
            let place = match rest {
                ESCAPE if plain && text.len() == MARK.len() + after.len() => Place::Whole,
                _ if rest.starts_with('.') => Place::InDoubleQuotes,
                _ => Place::Other,
            };
            places.extend(digits.parse().ok().map(|number| (number, place)));
        }
    }
    Ok(places)
}
