//! One text that tells the vendor about a site, with no secret in it.

use std::fmt::Write;

use anyhow::Result;

use super::logs::logs;
use super::status::status;
use crate::log_tail;
use crate::site::answers::Answers;
use crate::site::handle::Site;
use crate::state::{audit, pins};

pub fn support_report(site: &mut Site) -> Result<String> {
    let mut report = String::new();
    let mut section = |title: &str, text: Result<String>| {
        writeln!(report, "== {title}\n{}\n", text.unwrap_or_else(|error| format!("unavailable: {error:#}")).trim_end())
    };
    let system = rustix::system::uname();
    let (kernel, processor) = (system.release().to_string_lossy(), system.machine().to_string_lossy());
    let os = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    let os = os.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")).unwrap_or_default();
    let free =
        rustix::fs::statvfs(site.layout().state_dir()).map(|disk| bytesize::ByteSize(disk.f_bavail * disk.f_frsize))?;
    let version = env!("CARGO_PKG_VERSION");
    section(
        "Host",
        Ok(format!(
            "Knarr {version}\nLinux {kernel} on {processor}, {os}\n{free} free in {}",
            site.layout().state_dir().display()
        )),
    )?;
    section("Status", status(site).and_then(|status| Ok(serde_json::to_string_pretty(&status)?)))?;

    let answers = site.state().latest().map(|release| release.answers.clone()).unwrap_or_default();
    let shown =
        answers.given.iter().filter(|(name, _)| !Answers::is_record(name)).map(|(name, value)| match value.text() {
            _ if answers.secret.contains(name) => format!("{name} = [secret]\n"),
            Some(text) if !text.contains('\n') => format!("{name} = {text}\n"),
            _ => format!("{name} = ({} bytes)\n", value.as_ref().len()),
        });
    section("Values", Ok(shown.collect()))?;
    section("Trust", pins::load(site.layout()).and_then(|pins| Ok(serde_json::to_string_pretty(&pins)?)))?;
    let history = audit::read(site.layout())
        .map(|records| records.iter().rev().take(50).rev().map(|record| format!("{record}\n")).collect());
    section("History", history)?;
    section("Last failure", log_tail::read(&site.last_failure_path(), 200))?;
    match logs(site, None, 200) {
        Ok(logs) => logs.into_iter().try_for_each(|(source, log)| section(&format!("Log of {source}"), Ok(log)))?,
        Err(error) => section("Logs", Err(error))?,
    }
    Ok(site.events().redact(&report))
}
