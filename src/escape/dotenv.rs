//! A `.env` file, as Compose and `--values` read it.

/// A value on one line, with no quotes where that is safe.
pub fn quote(value: &str) -> String {
    if value.chars().all(|c| c.is_ascii_alphanumeric() || "/_-.,:=+@".contains(c)) {
        return value.to_owned();
    }
    let escape = |c: char| match c {
        '"' | '\\' | '$' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        '\t' => "\\t".to_owned(),
        _ if c.is_control() => format!("\\0{:03o}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("\"{}\"", value.chars().map(escape).collect::<String>())
}
