//! One text that tells the vendor about a site, with no secret in it.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::logs::excerpts;
use super::status::status;
use crate::escape::shell;
use crate::event::Events;
use crate::fsx;
use crate::install::ConfigFile;
use crate::log::{Excerpt, Query, time};
use crate::log_tail;
use crate::redact::{self, HIDDEN};
use crate::service::ServiceSpec;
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
    let free = rustix::fs::statvfs(site.layout().state_dir()).map(|disk| bytesize::ByteSize(fsx::free_bytes(&disk)))?;
    let version = env!("CARGO_PKG_VERSION");
    section(
        "Host",
        Ok(format!(
            "Knarr {version}\nLinux {kernel} on {processor}, {os}\n{free} free in {}",
            site.layout().state_dir().display()
        )),
    )?;
    let status = status(site);
    let apps = status.iter().flat_map(|status| &status.apps);
    let edited: Vec<PathBuf> = apps.flat_map(|app| app.edited.iter().chain(&app.deleted)).cloned().collect();
    section("Status", status.and_then(|status| Ok(serde_json::to_string_pretty(&status)?)))?;

    let answers = site.state().latest().map(|release| release.answers.clone()).unwrap_or_default();
    let shown =
        answers.given.iter().filter(|(name, _)| !Answers::is_record(name)).map(|(name, value)| match value.text() {
            _ if answers.secret.contains(name) => format!("{name} = [secret]\n"),
            Some(text) if !text.contains('\n') => format!("{name} = {text}\n"),
            _ => format!("{name} = ({} bytes)\n", value.as_ref().len()),
        });
    section("Values", Ok(shown.collect()))?;
    // A template may take in a key that the manifest does not call secret.
    let texts = answers.given.values().filter_map(|answer| answer.text());
    texts.filter(|text| text.contains("PRIVATE KEY-----")).for_each(|key| site.events().hide(key));
    for app in &site.state().apps {
        section(&format!("Command of {}", app.name()), Ok(command(&app.plan.service)))?;
        let folder = app.node.layout(site.layout()).config_dir(app.name());
        for (name, file) in &app.plan.files {
            // Knarr cannot know the secrets that someone has typed into a file.
            let note = if edited.contains(&folder.join(name)) { ", without the edit on site" } else { "" };
            section(&format!("Configuration of {}: {name}{note}", app.name()), Ok(configuration(file, &answers)))?;
        }
    }
    section("Trust", pins::load(site.layout()).and_then(|pins| Ok(serde_json::to_string_pretty(&pins)?)))?;
    let history = audit::read(site.layout())
        .map(|records| records.iter().rev().take(50).rev().map(|record| format!("{record}\n")).collect());
    section("History", history)?;
    section("Last failure", log_tail::read(&site.last_failure_path(), 200))?;
    match excerpts(site, None, &Query { files: true, ..Query::last(200) }) {
        Ok(logs) => {
            logs.iter().try_for_each(|(source, it)| section(&format!("Log of {source}"), Ok(log(it, site.events()))))?
        }
        Err(error) => section("Logs", Err(error))?,
    }
    Ok(site.events().redact(&report))
}

fn command(service: &ServiceSpec) -> String {
    let plain = service.env.iter().map(|(name, value)| format!("{name}={value}\n"));
    let secret = service.secret_env.keys().map(|name| format!("{name}={HIDDEN}\n"));
    let words: Vec<String> = [&service.exec].into_iter().chain(&service.args).cloned().collect();
    plain.chain(secret).chain([shell::join(&words)]).collect()
}

/// A file as Knarr wrote it, unless it may hold a secret that redacting would miss.
fn configuration(file: &ConfigFile, answers: &Answers) -> String {
    let bytes = file.content.as_ref().len();
    // A file that the site has given may be a key, whether or not the manifest calls it secret.
    if let Some((name, _)) = answers.given.iter().rfind(|(_, answer)| bytes > 0 && **answer == file.content) {
        let source = if Answers::is_record(name) { "made by Knarr" } else { &format!("the value {name}") };
        return format!("({bytes} bytes: {source})");
    }
    let mut secrets = answers.given.iter().filter(|(name, _)| answers.secret.contains(*name));
    let shows_through = file.secret && secrets.any(|(_, secret)| secret.text().is_some_and(redact::is_too_short));
    match file.content.text() {
        Some(text) if !shows_through => text.to_owned(),
        Some(_) => format!("({bytes} bytes, left out since a secret is too short to be taken out of it)"),
        None => format!("({bytes} bytes)"),
    }
}

/// An app's own file has its times in its lines.
fn log(excerpt: &Excerpt, events: &Events) -> String {
    let lines = excerpt.lines.iter().map(|line| {
        let time = line.time.filter(|_| excerpt.file.is_none()).map(|it| time::print(it) + " ");
        format!("{}{}\n", time.unwrap_or_default(), events.printable(&line.text))
    });
    excerpt.notes.iter().map(|note| format!("({note})\n")).chain(lines).collect()
}
