//! XML 1.0.

use anyhow::{Result, bail};

/// Text for an element, or for an attribute in either kind of quotes.
pub fn escape(text: &str) -> Result<String> {
    let escape = |c: char| {
        Ok(match c {
            '&' => "&amp;".to_owned(),
            '<' => "&lt;".to_owned(),
            '>' => "&gt;".to_owned(),
            '"' => "&quot;".to_owned(),
            '\'' => "&apos;".to_owned(),
            // In an attribute, a parser would turn these into spaces.
            '\t' | '\n' | '\r' => format!("&#{};", u32::from(c)),
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => bail!("it holds a control character that XML cannot; remove that"),
            _ => c.to_string(),
        })
    };
    text.chars().map(escape).collect()
}
