//! The filters of `${{ name | filter }}`.

use anyhow::{Context, Result};

use super::{json, shell, url, xml};

/// A language that a value is quoted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    /// A string with its quotes, which is also one in YAML and TOML.
    Json,
    /// One word, with quotes if it needs them.
    Shell,
    /// The text of an element or an attribute.
    Xml,
    /// One component of a URL.
    Url,
}

impl Filter {
    pub(crate) const ALL: [Self; 4] = [Self::Json, Self::Shell, Self::Xml, Self::Url];

    /// As a template names it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Shell => "shell",
            Self::Xml => "xml",
            Self::Url => "url",
        }
    }

    pub(crate) fn named(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|filter| filter.name() == name);
        found.with_context(|| format!("{name:?} is no filter; use one of {}", Self::ALL.map(Self::name).join(", ")))
    }

    pub(crate) fn apply(self, text: &str) -> Result<String> {
        match self {
            Self::Json => Ok(format!("\"{}\"", self.content(text)?)),
            Self::Shell => Ok(shell::quote(text)),
            Self::Xml | Self::Url => self.content(text),
        }
    }

    /// How `text` shows in the output, when it is a value or any part of one.
    pub(crate) fn content(self, text: &str) -> Result<String> {
        match self {
            Self::Json => Ok(json::portable_string_content(text)),
            Self::Shell => Ok(shell::quoted_content(text)),
            Self::Xml => xml::escape(text),
            Self::Url => Ok(url::component(text)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::Command;

    fn samples() -> Vec<String> {
        let odd = ['\u{2028}', '\u{2029}', '\u{feff}', '\u{fffe}', '\u{ffff}', '😀'];
        let mut samples = Vec::from_iter(('\x01'..='\u{a1}').chain(odd).map(|c| format!("{c} a {c}b{c}")));
        samples.extend(["", "no", "010", "\"\nadmin: true\n#", "]]> &amp; <!--", "%41+", "$(id)'\\"].map(String::from));
        samples
    }

    /// What the Python expression `read` makes of each `text` that the filter wrote.
    fn read_back(filter: Filter, samples: &[String], read: &str) -> Vec<String> {
        let written = Vec::from_iter(samples.iter().map(|sample| filter.apply(sample).unwrap()));
        let imports = "import json, sys, tomllib, yaml, urllib.parse as url, xml.etree.ElementTree as xml";
        let script = format!("{imports}; print(json.dumps([{read} for text in json.load(sys.stdin.buffer)]))");
        let mut python = Command::new("/usr/bin/python3");
        python.args(["-c", &script]).input(&serde_json::to_vec(&written).unwrap()).unwrap();
        serde_json::from_str(&python.run().unwrap()).unwrap()
    }

    #[test]
    fn each_language_reads_back_what_its_filter_wrote() {
        for (filter, read) in [
            (Filter::Json, "json.loads(text)"),
            (Filter::Json, "yaml.safe_load('key: ' + text)['key']"),
            (Filter::Json, "tomllib.loads('key = ' + text)['key']"),
            (Filter::Url, "url.unquote(url.urlsplit(f'db://user:{text}@host/').password)"),
            (Filter::Url, "url.parse_qs(url.urlsplit(f'/?q={text}&r=1').query, True)['q'][0]"),
        ] {
            assert_eq!(read_back(filter, &samples(), read), samples(), "{read}");
        }
    }

    #[test]
    fn xml_reads_back_all_that_it_can_hold() {
        let (held, refused): (Vec<_>, Vec<_>) = samples().into_iter().partition(|it| Filter::Xml.apply(it).is_ok());
        // The 28 controls other than NUL, tab, LF and CR, and the two that are no characters.
        assert_eq!(refused.len(), 30);
        for read in [
            "xml.fromstring(f'<a>{text}</a>').text or ''",
            r#"xml.fromstring(f'<a b="{text}"/>').get('b')"#,
            r#"xml.fromstring(f"<a b='{text}'/>").get('b')"#,
        ] {
            assert_eq!(read_back(Filter::Xml, &held, read), held, "{read}");
        }
    }
}
