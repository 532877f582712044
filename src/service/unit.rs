//! The syntax of systemd's unit files.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::path::Path;

use anyhow::{Result, ensure};

use super::ServiceSpec;
use super::spec::path_text;

/// A unit file being written.
pub struct Unit(pub String);

impl Unit {
    /// A unit with its `[Unit]` section.
    pub fn new(spec: &ServiceSpec) -> Self {
        let mut unit = Self("# Written by Knarr, which replaces it on every install.\n".to_owned());
        unit.section("Unit");
        unit.set("Description", spec.title().replace('%', "%%"));
        unit.set("After", "network.target");
        for other in &spec.after {
            // Not `Requires`, which would stop this service whenever the other is stopped.
            unit.set("Wants", format_args!("{other}.service"));
            unit.set("After", format_args!("{other}.service"));
        }
        unit.set("StartLimitIntervalSec", 0);
        unit
    }

    /// Restarts the service whenever it exits by itself.
    pub fn supervise(&mut self, spec: &ServiceSpec) -> Result<()> {
        self.set("Restart", "always");
        self.set("RestartSec", 2);
        // Shells and Java answer a signal with this status, which would list a stopped service as failed.
        self.set("SuccessExitStatus", 128 + super::spec::signal(&spec.stop.signal)?.as_raw());
        Ok(())
    }

    pub fn section(&mut self, name: &str) {
        let _ = writeln!(self.0, "\n[{name}]");
    }

    pub fn set(&mut self, key: &str, value: impl Display) {
        let _ = writeln!(self.0, "{key}={value}");
    }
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
pub fn bare_path(path: &Path) -> Result<String> {
    let text = path_text(path)?;
    ensure!(!text.ends_with([' ', '\\']), "systemd cannot use the path {text:?}: it ends with a space or a backslash");
    Ok(text.replace('%', "%%"))
}

/// The value of `EnvironmentFile`, which is a glob pattern.
pub fn glob_path(path: &Path) -> Result<String> {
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
