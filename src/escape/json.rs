//! JSON, where `serde_json` cannot write the whole document.

/// `text` as it stands between the quotes of a JSON string.
pub fn string_content(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// The same for a string that YAML and TOML read too. They refuse some more characters, or take them for line breaks.
pub fn portable_string_content(text: &str) -> String {
    let escape = |c: char| match c {
        '\x7f'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => c.to_string(),
    };
    string_content(text).chars().map(escape).collect()
}
