//! A question that the site answers, and the answers that it takes.

use std::fmt;

use anyhow::{Context, Result, bail};
use regex_lite::Regex;
use serde::{Deserialize, Serialize};

/// A question that the site answers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ValueSpec {
    pub help: String,
    pub default: Option<String>,
    pub secret: bool,
    /// Minted once, when nobody gives it.
    pub generate: bool,
    /// How many letters and digits it is minted with, if not the usual number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub length: Option<u32>,
    /// The answer is the content of a file.
    pub file: bool,
    /// A file that the site may leave out. It is then empty.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// `None` takes any answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub constraint: Option<Constraint>,
    /// It is a TLS certificate, which is never asked for, and is used by its parts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate: Option<CertificateSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CertificateSpec {
    /// The host names and addresses that it must cover. They may use other values.
    pub names: Vec<String>,
}

impl CertificateSpec {
    /// An app uses `NAME.PART`.
    pub const PARTS: [&str; 3] = ["cert", "key", "ca"];
    /// A site gives `NAME`, or `NAME.INPUT`.
    pub const INPUTS: [&str; 5] = ["cert", "key", "ca", "chain", "password"];
}

impl ValueSpec {
    /// What stands in for an answer, if anything does.
    pub fn fallback(&self) -> Option<&str> {
        self.default.as_deref().or(self.optional.then_some(""))
    }

    /// What kind of answer it takes, such as "secret file" or "a port from 1 to 65535".
    pub fn describe(&self) -> String {
        if let Some(certificate) = &self.certificate {
            return format!("certificate for {}", certificate.names.join(", "));
        }
        let kind = match (&self.constraint, self.secret, self.file) {
            (Some(constraint), true, _) => &format!("secret {constraint}"),
            (Some(constraint), false, _) => &constraint.to_string(),
            (None, true, true) => "secret file",
            (None, true, false) => "secret",
            (None, false, true) => "file",
            (None, false, false) => "text",
        };
        format!("{}{kind}", if self.optional { "optional " } else { "" })
    }
}

/// What an answer must be. It is shown as the end of "NAME must be ...".
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Constraint {
    Port,
    Number {
        min: Option<i64>,
        max: Option<i64>,
    },
    Choice {
        of: Vec<String>,
    },
    /// A regular expression that the whole answer matches.
    Pattern(String),
}

impl Constraint {
    /// Fails if no answer could meet it.
    pub fn validate(&self) -> Result<()> {
        match self {
            Self::Number { min: Some(min), max: Some(max) } if min > max => {
                bail!("`min` is above `max`, so no number fits; swap them")
            }
            Self::Choice { of } if of.is_empty() => bail!("list at least one choice in `of`"),
            Self::Pattern(pattern) => whole_match(pattern).map(drop),
            _ => Ok(()),
        }
    }

    /// Fails with what was expected of the value `name`. A `secret` answer is not shown.
    pub fn check(&self, name: &str, answer: &[u8], secret: bool) -> Result<()> {
        const LONGEST_SHOWN: usize = 80;
        let text = std::str::from_utf8(answer).ok();
        if text.map_or(Ok(false), |text| self.accepts(text))? {
            return Ok(());
        }
        let shown = text.filter(|text| !secret && text.len() <= LONGEST_SHOWN);
        let is_number = matches!(self, Self::Port | Self::Number { .. });
        let misspelt = is_number && text.is_some_and(|text| number(text).is_none() && text.parse::<i64>().is_ok());
        let form = if misspelt { ", with no leading zero or plus sign" } else { "" };
        bail!("{name} must be {self}{form}{}", shown.map(|text| format!(", not {text:?}")).unwrap_or_default())
    }

    fn accepts(&self, text: &str) -> Result<bool> {
        Ok(match self {
            Self::Port => number(text).is_some_and(|port| (1..=u16::MAX.into()).contains(&port)),
            Self::Number { min, max } => {
                number(text).is_some_and(|it| (min.unwrap_or(i64::MIN)..=max.unwrap_or(i64::MAX)).contains(&it))
            }
            Self::Choice { of } => of.iter().any(|choice| choice == text),
            Self::Pattern(pattern) => whole_match(pattern)?.is_match(text),
        })
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Port => write!(f, "a port from 1 to {}", u16::MAX),
            Self::Number { min: Some(min), max: Some(max) } => write!(f, "a whole number from {min} to {max}"),
            Self::Number { min: Some(min), max: None } => write!(f, "a whole number of at least {min}"),
            Self::Number { min: None, max: Some(max) } => write!(f, "a whole number of at most {max}"),
            Self::Number { min: None, max: None } => write!(f, "a whole number"),
            Self::Choice { of } => {
                write!(f, "one of {}", Vec::from_iter(of.iter().map(|it| format!("{it:?}"))).join(", "))
            }
            Self::Pattern(pattern) => write!(f, "text that matches `{pattern}`"),
        }
    }
}

/// Only the plain spelling counts: YAML and the shell would read `010` as eight.
fn number(text: &str) -> Option<i64> {
    text.parse().ok().filter(|number: &i64| number.to_string() == text)
}

fn whole_match(pattern: &str) -> Result<Regex> {
    // Alone first, since `a)|(b` would be valid inside the group.
    let regex = Regex::new(pattern).and_then(|_| Regex::new(&format!(r"\A(?:{pattern})\z")));
    regex.with_context(|| format!("`{pattern}` is not a regular expression"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_constraint_takes_only_its_own_answers() {
        let cases: [(Constraint, &[&str], &[&str]); 5] = [
            (Constraint::Port, &["1", "65535"], &["0", "65536", "-1", "", "http", " 80", "080", "+80", "80/tcp"]),
            (
                Constraint::Number { min: Some(-2), max: Some(64) },
                &["-2", "0", "64"],
                &["-3", "65", "1.0", "1e1", "-0"],
            ),
            (Constraint::Number { min: None, max: None }, &["-9223372036854775808"], &["9223372036854775808"]),
            (Constraint::Choice { of: vec!["small".into(), "".into()] }, &["small", ""], &["Small", "smal"]),
            (Constraint::Pattern("a|ab+".into()), &["a", "abb"], &["", "xa", "ax", "a\n", "x\na"]),
        ];
        for (constraint, good, bad) in cases {
            let takes = |answer: &&str| constraint.check("v", answer.as_bytes(), false).is_ok();
            assert_eq!(Vec::from_iter(good.iter().chain(bad).copied().filter(takes)), good, "{constraint}");
            assert!(constraint.check("v", b"\xff", false).is_err());
        }
    }

    #[test]
    fn a_pattern_cannot_leave_its_anchors() {
        assert!(Constraint::Pattern("a)|(b".into()).validate().is_err());
    }
}
