//! The file that `-o` names.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use knarr::internal::fsx;
use knarr::internal::trust::{Rehearsed, SEAL_MARK};

use super::model::Report;
use super::{junit, text};
use crate::signer::Key;

pub struct Destination {
    path: PathBuf,
    render: fn(&Report) -> Result<String>,
}

impl Destination {
    /// Refuses now what would fail after the rehearsal.
    pub fn new(path: &Path) -> Result<Self> {
        let (extension, shown) = (path.extension().unwrap_or_default().to_ascii_lowercase(), path.display());
        let render: fn(&Report) -> Result<String> = match extension.to_str() {
            Some("json") => |report| Ok(serde_json::to_string_pretty(report)? + "\n"),
            Some("xml") => junit::render,
            Some("txt") => |report| Ok(format!("{}\n{SEAL_MARK}\n", text::whole(report))),
            _ => bail!("the name {shown} does not tell the report's form: end it in .json, .xml or .txt"),
        };
        let is_report = || std::fs::read_to_string(path).is_ok_and(|it| it.is_empty() || it.contains(SEAL_MARK));
        ensure!(
            !fsx::exists(path) || is_report(),
            "{shown} exists and is not a rehearsal's report: choose another name"
        );
        let folder = std::path::absolute(path)?.with_file_name("");
        rustix::fs::access(&folder, rustix::fs::Access::WRITE_OK)
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        Ok(Self { path: path.to_owned(), render })
    }

    pub fn write(&self, report: &Report, key: Option<&Key>) -> Result<()> {
        let (text, rehearsed) =
            ((self.render)(report)?, Rehearsed { digest: report.digest.clone(), passed: report.ok });
        let sealed = key.map(|key| rehearsed.seal(&text, |statement| key.sign(statement))).transpose()?;
        fsx::write(&self.path, 0o644, sealed.unwrap_or(text))
    }
}
