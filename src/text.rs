//! Text that users type.

use std::path::Path;

use anyhow::Result;

/// Reads a UTF-8 file and [`clean`]s it.
pub fn read(path: &Path) -> Result<String> {
    Ok(clean(&fs_err::read_to_string(path)?))
}

/// Drops a leading BOM and turns CRLF into LF.
pub fn clean(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// Says what was probably meant by `name`: the nearest of `known`, or else all of them.
pub fn suggest<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<String> = known.into_iter().map(|k| k.as_ref().to_owned()).collect();
    let likeness = |k: &str| strsim::jaro_winkler(&name.to_lowercase(), &k.to_lowercase());
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        None => "there are none".to_owned(),
        Some(nearest) if likeness(nearest) > 0.75 => format!("did you mean `{nearest}`?"),
        Some(_) => format!("known: {}", known.join(", ")),
    }
}

/// The last `count` lines of `bytes`.
pub fn last_lines(bytes: &[u8], count: usize) -> String {
    let text = String::from_utf8_lossy(bytes);
    let lines: Vec<&str> = text.trim_end().lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}
