//! dinit's service descriptions.

/// One word of a command.
pub fn quote(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"").replace('$', "$$"))
}
