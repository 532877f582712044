//! Whether a site's answer could add structure to a template.

use std::collections::BTreeSet;
use std::path::Path;

use knarr::internal::escape::Filter;
use knarr::internal::product::template::{self, Reference};

use super::checker::Checker;
use super::document::Document;

/// Each language with its files' extensions, and the filter that quotes for it.
const LANGUAGES: [(&str, &[&str], Filter); 5] = [
    ("YAML", &["yaml", "yml"], Filter::Json),
    ("JSON", &["json"], Filter::Json),
    ("TOML", &["toml"], Filter::Json),
    ("XML", &["xml"], Filter::Xml),
    ("shell", SHELLS, Filter::Shell),
];
const SHELLS: &[&str] = &["sh", "bash", "dash", "ash", "ksh", "zsh"];

/// Warns once for each value. `file` is the name of the file that `document` makes.
pub fn check(checker: &Checker, file: &str, document: &Document) {
    let (text, mut warned) = (&document.text, BTreeSet::new());
    let Some((language, wanted)) = language(file, text) else { return };
    for (span, inside) in template::placeholders(text) {
        let Ok(Reference { name, filter }) = Reference::parse(inside) else { continue };
        let free_text = checker.manifest.values.get(name).is_some_and(|value| value.0.constraint.is_none());
        let is_pem = checker.certificate_part(name).is_some();
        let in_quotes =
            ['"', '\''].iter().any(|&it| text[..span.start].ends_with(it) && text[span.end..].starts_with(it));
        let message = match filter {
            None if free_text || is_pem => format!(
                "`{name}` {}, which could add structure to this {language} file; write `${{{{ {name} | {} }}}}`{}",
                if is_pem { "has several lines" } else { "can be any text" },
                wanted.name(),
                if wanted == Filter::Xml { "" } else { ", with no quotes around it" }
            ),
            Some(filter @ (Filter::Json | Filter::Shell)) if filter == wanted && in_quotes => {
                format!("`| {}` adds the quotes that are needed; remove those around it", filter.name())
            }
            _ => continue,
        };
        if warned.insert(name) {
            document.location(None).within(|_| Some(span)).warn(message);
        }
    }
}

/// Goes by the file's extension, or else by its first line.
fn language(file: &str, text: &str) -> Option<(&'static str, Filter)> {
    let find = |word: &str| LANGUAGES.iter().find(|(_, extensions, _)| extensions.contains(&word));
    let by_name = Path::new(file).extension().and_then(|extension| find(&extension.to_string_lossy().to_lowercase()));
    let first = text.lines().next().unwrap_or_default();
    let by_content = match first.strip_prefix("#!") {
        Some(program) => program.split(['/', ' ']).find(|word| SHELLS.contains(word)),
        None => first.starts_with("<?xml").then_some("xml"),
    };
    by_name.or(by_content.and_then(find)).map(|&(name, _, filter)| (name, filter))
}
