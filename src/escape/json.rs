//! JSON, where `serde_json` cannot write the whole document.

/// `text` as it stands between the quotes of a JSON string.
pub fn string_content(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}
