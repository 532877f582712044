//! YAML that every reader takes the same way. cloud-init and Kubernetes read YAML 1.1.

/// A double-quoted string in printable ASCII: YAML 1.1 takes some other characters for line breaks.
pub fn quote(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        ' '..='~' => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// A string, with no quotes where that is safe. In YAML 1.1, a bare `no` or `1_000` is no string.
pub fn scalar(text: &str) -> String {
    let keywords = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "/_-.".contains(c))
        && !keywords.contains(&text.to_lowercase().as_str());
    if plain { text.to_owned() } else { quote(text) }
}
