//! Values files, in the syntax of Compose's `.env` without its interpolation.
//!
//! No error shows a value: it may be a secret.

use anyhow::{Context, Result, bail, ensure};

use crate::product::template::is_name;

#[derive(Debug)]
pub(super) struct Entry<'a> {
    /// The number of the line on which it starts.
    pub line: usize,
    pub name: &'a str,
    pub value: String,
}

/// Reads a text whose lines end in LF. `is_known` picks the names whose lines a stray quote must not swallow.
pub(super) fn parse<'a>(text: &'a str, is_known: &dyn Fn(&str) -> bool) -> Result<Vec<Entry<'a>>> {
    let (mut entries, mut rest, mut line) = (Vec::new(), text, 1);
    while !rest.is_empty() {
        let (first, mut after) = split_line(rest);
        if !is_blank(first) {
            let (name, value);
            (name, value, after) = entry(rest, is_known).with_context(|| format!("line {line}"))?;
            entries.push(Entry { line, name, value });
        }
        line += rest[..rest.len() - after.len()].matches('\n').count();
        rest = after;
    }
    Ok(entries)
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

/// Whether there is nothing but space and a comment.
fn is_blank(line: &str) -> bool {
    line.trim_start().chars().next().is_none_or(|first| first == '#')
}

/// The name that `text` starts with, and all that follows its `=` or `:`.
fn split_name(text: &str) -> Option<(&str, &str)> {
    let at = split_line(text).0.find(['=', ':'])?;
    let name = text[..at].trim();
    let exported = name.strip_prefix("export").filter(|name| name.starts_with(char::is_whitespace));
    let name = exported.map_or(name, str::trim_start);
    is_name(name).then(|| (name, &text[at + 1..]))
}

/// The name and the value that `text` starts with, and the lines after them.
pub fn entry<'a>(text: &'a str, is_known: &dyn Fn(&str) -> bool) -> Result<(&'a str, String, &'a str)> {
    let (name, text) = split_name(text).context("write NAME=VALUE, with quotes around a value of several lines")?;
    let (line, next) = split_line(text);
    let bare = line.split_once(" #").map_or(line, |(value, _)| value).trim();
    let Some(mark) = bare.chars().next().filter(|first| ['"', '\''].contains(first)) else {
        return Ok((name, bare.to_owned(), next));
    };
    let inside = &text.trim_start()[1..];
    if let Some(end) = closing_quote(inside, mark)
        && let (trailer, next) = split_line(&inside[end + 1..])
        && is_blank(trailer)
    {
        let mut swallowed = inside[..end].lines().skip(1).filter_map(split_name).map(|(other, _)| other);
        if let Some(other) = swallowed.find(|other| is_known(other)) {
            bail!(
                "the quotes of {name} take in the line that sets {other}. Put each value between quotes of its own, \
                 or, if that line belongs to {name}, use --set-file"
            );
        }
        return Ok((name, unescape(&inside[..end], mark), next));
    }
    // Compose refuses such a line. Release 1 took the quote as part of the value, as in `"Korp" north`.
    ensure!(
        bare == line && !bare[1..].ends_with(mark),
        "the quotes of {name} do not close at the end of a line; write \\{mark} for a quote inside them"
    );
    Ok((name, bare.to_owned(), next))
}

fn closing_quote(inside: &str, mark: char) -> Option<usize> {
    let mut escaped = false;
    inside.find(|c| {
        let closes = c == mark && !escaped;
        escaped = c == '\\' && !escaped;
        closes
    })
}

/// A backslash that starts no escape stands for itself.
fn unescape(inside: &str, mark: char) -> String {
    let (mut value, mut rest) = (String::new(), inside);
    while let Some((before, after)) = rest.split_once('\\') {
        let (meaning, length) = escape(after, mark).unwrap_or(('\\', 0));
        value.push_str(before);
        value.push(meaning);
        rest = &after[length..];
    }
    value + rest
}

/// What the text after a backslash stands for, and how many of its bytes say so.
fn escape(text: &str, mark: char) -> Option<(char, usize)> {
    let meaning = match text.chars().next()? {
        quote if quote == mark => quote,
        _ if mark == '\'' => return None,
        '0' => {
            let digits = text.get(..4)?;
            return Some((u8::from_str_radix(digits, 8).ok()?.into(), digits.len()));
        }
        'a' => '\x07',
        'b' => '\x08',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        itself @ ('\\' | '$') => itself,
        _ => return None,
    };
    Some((meaning, 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Vec<(usize, &str, String)>, String> {
        let entries = parse(text, &|name| name == "port").map_err(|error| format!("{error:#}"))?;
        Ok(entries.into_iter().map(|entry| (entry.line, entry.name, entry.value)).collect())
    }

    #[track_caller]
    fn assert_values(cases: &[(&str, &str)]) {
        for (line, value) in cases {
            let expected = vec![(1, "a", value.to_string())];
            assert_eq!(read(line), Ok(expected.clone()), "{line}");
            assert_eq!(read(&format!("{line}\n\n # the end\n")), Ok(expected), "{line}");
        }
    }

    #[test]
    fn a_line_means_what_it_does_to_compose() {
        assert_values(&[
            ("export a=1", "1"),
            ("\texport\t a = 1 \t", "1"),
            ("a: http://x:1/?b=c", "http://x:1/?b=c"),
            ("a=1 # comment", "1"),
            ("a= # comment", ""),
            ("a=\"\"", ""),
            ("a=\" x # y \" # comment", " x # y "),
            ("a = 'x'#comment", "x"),
            (r"a='Let\'s \t \\'", r"Let's \t \\"),
            (r#"a="{\"k\": \"\t\r\n\\n\$\0101\"}""#, "{\"k\": \"\t\r\n\\n$A\"}"),
            (r#"a="C:\dir\0\å\\""#, r"C:\dir\0\å\"),
            ("a=\"$HOME ${X:-y} $$\"", "$HOME ${X:-y} $$"),
            (
                "a=\"-----BEGIN-----\n# QQ==\n\nQQ==\n-----END-----\n\"",
                "-----BEGIN-----\n# QQ==\n\nQQ==\n-----END-----\n",
            ),
        ]);
    }

    #[test]
    fn a_line_that_release_1_read_keeps_its_meaning() {
        let values =
            ["", "x y", "x#y", "#fff", "b=c", r"x\ty\", "$HOME", "it's", "5\"", "\"", "'open", "\"Korp\" north"];
        for value in values {
            assert_values(&[(&format!("a={value}"), value)]);
        }
        let expected = [(1, "export", "'x"), (2, "exported", "it's")].map(|(at, name, it)| (at, name, it.to_owned()));
        assert_eq!(read("export ='x\nexported=it's"), Ok(expected.into()));
    }

    #[test]
    fn a_quoted_value_reads_back() {
        for c in ('\x01'..='\u{a1}').chain(['\u{2028}']) {
            for value in [format!("{c}"), format!("{c}1 #\\{c}")] {
                assert_values(&[(&format!("a={}", crate::escape::dotenv::quote(&value)), &value)]);
            }
        }
    }

    #[test]
    fn a_mistake_is_named_by_its_line_and_shows_no_value() {
        for (text, says) in [
            ("a='1\n2'\n\nhush", "line 4: write NAME=VALUE"),
            ("a=-----BEGIN-----\nhush/hush==", "line 2: write NAME=VALUE"),
            ("a=\"hush\"hush\"", "line 1: the quotes of a do not close"),
            ("a=\"hush # comment", "line 1: the quotes of a do not close"),
            ("a='hush\nport=hush'", "line 1: the quotes of a take in the line that sets port"),
        ] {
            let error = read(text).unwrap_err();
            assert!(error.starts_with(says) && !error.contains("hush"), "{error}");
        }
    }
}
