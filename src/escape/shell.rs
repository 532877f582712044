//! The POSIX shell.

/// One word.
pub fn quote(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "/_-.,:=+@".contains(c)) {
        return word.to_owned();
    }
    format!("'{}'", quoted_content(word))
}

/// `text` as it stands between single quotes.
pub(super) fn quoted_content(text: &str) -> String {
    text.replace('\'', r"'\''")
}

/// A command line.
pub fn join(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_shell_reads_back_every_word() {
        let mut words = Vec::from_iter((1..128u8).flat_map(|c| [format!("{}", c as char), format!("a{}b", c as char)]));
        words.extend(["", "å", "$(id) `id` ${X}", "'\\''", "~root", "{a,b}"].map(String::from));
        let script = format!(r"printf '%s\0' {}", super::join(&words));
        let printed = crate::process::command("sh").args(["-c", &script]).run().unwrap();
        assert_eq!(Vec::from_iter(printed.split_terminator('\0')), words);
    }
}
