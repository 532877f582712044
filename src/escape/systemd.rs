//! systemd's unit files and environment files.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

/// The value of a setting that takes the rest of its line, which must be one line.
pub fn text(line: &str) -> String {
    line.replace('%', "%%")
}

/// One word of a setting that takes quoted words.
pub fn quote(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "/_-.,:=+@".contains(c)) {
        return word.to_owned();
    }
    let mut quoted = String::from('"');
    for c in word.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '%' => quoted.push_str("%%"),
            '\n' => quoted.push_str("\\n"),
            _ if c.is_ascii_control() => quoted.push_str(&format!("\\x{:02x}", c as u32)),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

/// The words of a command, in which systemd would also expand variables.
pub fn command<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words.into_iter().map(|word| quote(&word.replace('$', "$$"))).collect::<Vec<_>>().join(" ")
}

/// The value of a setting that takes the rest of its line as one path.
pub fn bare_path(path: &str) -> Result<String> {
    ensure!(!path.ends_with([' ', '\\']), "systemd cannot use the path {path:?}: it ends with a space or a backslash");
    Ok(text(path))
}

/// The value of `EnvironmentFile`, which is a glob pattern.
pub fn glob_path(path: &str) -> Result<String> {
    let escape = |c| "\\*?[]{}".contains(c).then_some('\\').into_iter().chain([c]);
    Ok(bare_path(path)?.chars().flat_map(escape).collect())
}

/// The content of an `EnvironmentFile`.
pub fn environment_file(variables: &BTreeMap<String, String>) -> String {
    let escape = |c| "\\\"$`".contains(c).then_some('\\').into_iter().chain([c]);
    let line =
        |(name, value): (_, &String)| format!("{name}=\"{}\"\n", String::from_iter(value.chars().flat_map(escape)));
    variables.iter().map(line).collect()
}

/// One word of a Quadlet file's `Exec`. Quadlet would drop an empty word, and leave a lone `;` for systemd to read as
/// the end of the command, so those are joined to the variable `empty`, which the unit must define as empty.
pub fn quadlet_word(word: &str, empty: &str) -> String {
    match word {
        "" | ";" => format!("{word}${{{empty}}}"),
        word => command([word]),
    }
}
