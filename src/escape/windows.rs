//! Windows' command lines, and batch files for `cmd.exe`.

use anyhow::{Result, ensure};

/// One word of a command line, as the C runtime reads it.
pub fn quote(word: &str) -> String {
    if !word.is_empty() && !word.contains([' ', '\t', '"']) {
        return word.to_owned();
    }
    // Backslashes are doubled only before a quote.
    let double_last = |piece: &str| format!("{piece}{}", &piece[piece.trim_end_matches('\\').len()..]);
    format!("\"{}\"", word.split('"').map(double_last).collect::<Vec<_>>().join("\\\""))
}

/// A command in a batch file, which ends if it fails.
pub fn batch_line(words: &[String]) -> Result<String> {
    let line = words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ");
    ensure!(!line.contains(['\r', '\n', '\x1a']), "a Windows service cannot be given a line break: use `files`");
    // With every quote escaped too, cmd.exe never enters its quoted mode, in which `^` would stay.
    let escape = |c| match c {
        '%' => Some('%'),
        _ => "^&|<>()\"".contains(c).then_some('^'),
    };
    let line: String = line.chars().flat_map(|c| escape(c).into_iter().chain([c])).collect();
    ensure!(line.len() < 8000, "cmd.exe takes no line over 8,191 characters: shorten `args` and `env`");
    Ok(format!("{line}\r\nif errorlevel 1 exit /b 1\r\n"))
}
