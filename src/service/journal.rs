//! The entries of systemd's journal.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::log::{Excerpt, Line};
use crate::text::Bytes;

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "__REALTIME_TIMESTAMP")]
    microseconds: String,
    #[serde(rename = "MESSAGE", default)]
    message: serde_json::Value,
}

/// Reads what `journalctl --output=json` prints.
pub fn parse(printed: &str) -> Result<Excerpt> {
    let mut lines = Vec::new();
    for entry in serde_json::Deserializer::from_str(printed).into_iter() {
        let Entry { microseconds, message } = entry.context("cannot read what journalctl prints")?;
        let time = Some(UNIX_EPOCH + Duration::from_micros(microseconds.parse()?));
        // A field that an entry has several times is a list.
        let text = Bytes::deserialize(&message).or_else(|_| Bytes::deserialize(&message[0])).unwrap_or_default();
        lines.extend(String::from_utf8_lossy(text.as_ref()).lines().map(|text| Line { time, text: text.to_owned() }));
    }
    Ok(Excerpt::of(lines))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_message_is_text_or_bytes_or_missing() {
        let entries = [r#""two\nlines""#, "[104,255]", r#"["first","second"]"#, "null"]
            .map(|message| format!(r#"{{"__REALTIME_TIMESTAMP":"1500000","MESSAGE":{message},"_PID":"7"}}"#));
        let read = super::parse(&entries.join("\n")).unwrap();
        assert_eq!(read.text(), "two\nlines\nh\u{fffd}\nfirst");
        assert_eq!(crate::log::time::print(read.lines[1].time.unwrap()), "1970-01-01T00:00:01.500000Z");
    }
}
