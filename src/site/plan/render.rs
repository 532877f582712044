//! A plan as people and scripts read it.

use std::fmt;

use serde::Serialize;

use super::model::{Account, Action, AppChange, Change, EditFate, Plan};
use crate::event::Events;
use crate::install::SAVED_SUFFIX;
use crate::product::Version;
use crate::site::federate::PendingPush;
use crate::site::release_notes::ReleaseNotes;

/// A plan in sentences, with its secrets taken out. Serialised, it is the `plan` event of `docs/json.md`.
#[derive(Clone, Debug, Serialize)]
pub struct PlanReport {
    pub product: String,
    pub version: Version,
    pub installed: Option<Version>,
    pub action: Action,
    pub changes: Vec<String>,
    pub warnings: Vec<String>,
    pub problems: Vec<String>,
    pub overrides: Vec<String>,
    pub notes: Option<ReleaseNotes>,
}

impl Plan {
    pub(crate) fn report(&self, events: &Events) -> PlanReport {
        let redacted = |lines: &[String]| lines.iter().map(|line| events.redact(line)).collect();
        PlanReport {
            product: self.product.clone(),
            version: self.version.clone(),
            installed: self.installed.clone(),
            action: self.action,
            changes: self.changes.iter().map(|change| events.redact(&change.to_string())).collect(),
            warnings: redacted(&self.warnings),
            problems: redacted(&self.problems),
            overrides: self.overrides.clone(),
            notes: self.notes.clone(),
        }
    }
}

/// A headline, a line for each change and override, and the release notes.
impl fmt::Display for PlanReport {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { product, version, .. } = self;
        let from = self.installed.as_ref().map(ToString::to_string).unwrap_or_default();
        match self.action {
            Action::Install => write!(out, "install {product} {version}"),
            Action::Upgrade => write!(out, "upgrade {product} from {from} to {version}"),
            Action::Downgrade => write!(out, "downgrade {product} from {from} to {version}"),
            Action::Replace => write!(out, "replace {product} {from} by other content of the same version"),
            Action::Configure => write!(out, "configure {product} {version}"),
            Action::Rollback => write!(out, "roll {product} back from {from} to {version}"),
            Action::Repair => write!(out, "repair {product} {version}"),
            Action::Nothing => write!(out, "nothing to do; {product} {version} is already installed and healthy"),
        }?;
        self.changes.iter().try_for_each(|change| write!(out, "\n  - {change}"))?;
        self.overrides.iter().try_for_each(|flag| write!(out, "\n  - override {flag}"))?;
        self.notes.iter().try_for_each(|notes| write!(out, "\n{notes}"))
    }
}

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::UseNamespace { context, namespace } => {
                write!(out, "use namespace {namespace} of the Kubernetes context `{context}`")
            }
            Self::Recover(interrupted) => write!(out, "finish or undo the interrupted {interrupted}"),
            Self::PushImage(PendingPush { name, bytes, reference }) => {
                write!(out, "image {name}: push {} as {reference}", bytesize::ByteSize(*bytes))
            }
            Self::SetValue { name, value: Some(text) } => write!(out, "value {name}: set to {text:?}"),
            Self::SetValue { name, value: None } => write!(out, "value {name}: set anew"),
            Self::Certificate { new, replaces_own } => {
                write!(out, "certificate {}: use one {}", new.name, new.summary)?;
                if *replaces_own { write!(out, ", in place of the site's own and its key") } else { Ok(()) }
            }
            Self::KeepNewerValue(name) => write!(out, "value {name}: keep the newer answer"),
            Self::RevertValue(name) => write!(out, "value {name}: return to the older answer, as the data does"),
            Self::StopAndSnapshot => write!(out, "stop all apps and snapshot their data; a failure restores both"),
            Self::IncludeInSnapshot { app, path } => write!(out, "app {app}: snapshot {path} too, which it owns"),
            Self::LeaveOutOfSnapshot { app, path } => {
                write!(out, "app {app}: leave {path} out of the snapshot, since it is transient")
            }
            Self::AdoptData { app, node } => {
                write!(out, "app {app} on {node}: adopt the data that is there, and run no init on it")
            }
            Self::AdoptDisk { machine, path } => write!(out, "machine {machine}: adopt {}", path.display()),
            Self::StartAfresh { app, node } => {
                write!(out, "app {app} on {node}: start afresh on its empty data folder, with init in place of migrate")
            }
            Self::RestoreData { before } => {
                write!(out, "put the data back as it was before {before}: all that was written since is lost")
            }
            Self::Machine { name, meaning, summary, .. } => {
                write!(out, "machine {name}: {meaning}")?;
                summary.iter().try_for_each(|summary| write!(out, " ({summary})"))
            }
            Self::Provision(text) => write!(out, "{text}"),
            Self::Module(module) => write!(out, "{module}"),
            Self::App { name, node, manager, change, packages, init, migrate } => {
                let under = manager.map(|manager| format!(" ({manager})")).unwrap_or_default();
                write!(out, "app {name} on {node}{under}: {change}")?;
                let more = [(packages, "with its packages"), (init, "run init"), (migrate, "run migrate")];
                more.iter().filter(|(applies, _)| **applies).try_for_each(|(_, work)| write!(out, ", {work}"))
            }
            Self::Access { app, account, ports, relaxed } => {
                write!(out, "app {app} runs as {account}")?;
                let ports: Vec<String> = ports.iter().map(ToString::to_string).collect();
                match &ports[..] {
                    [] => Ok(()),
                    [port] => write!(out, ", and listens on port {port}"),
                    ports => write!(out, ", and listens on ports {}", ports.join(", ")),
                }?;
                if relaxed.is_empty() { Ok(()) } else { write!(out, "; hardening relaxed: {}", relaxed.join(", ")) }
            }
            Self::Package { node, change } => write!(out, "package {} on {node}: {}", change.name, change.transition),
            Self::PackageScripts => write!(out, "the packages' own scripts run as root"),
            Self::RemoveApp { name, node } => write!(out, "app {name} on {node}: remove; its data stays"),
            Self::RepairApp { name, cause } => write!(out, "app {name}: repair and start, since {cause}"),
            Self::Edit { node, path, fate } => {
                write!(out, "file {} on {node}: ", path.display())?;
                match fate {
                    EditFate::Kept => write!(out, "edited on site, and kept; delete it to get the release's own"),
                    EditFate::Saved => write!(out, "edited on site; save the edit beside it ({SAVED_SUFFIX})"),
                    EditFate::Rewritten => write!(out, "deleted on site; write it again"),
                }
            }
            Self::RestoreControlProgram(path) => write!(out, "restore {}", path.display()),
            Self::RestoreInstaller => write!(out, "restore the site's copy of the installer"),
            Self::TrustKey(key) => write!(out, "trust: add the key {key}"),
            Self::RevokeKey(key) => write!(out, "trust: revoke the key {key}"),
        }
    }
}

impl fmt::Display for Account {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Root => write!(out, "root"),
            Self::Named(name) => write!(out, "the account {name}"),
            Self::Installer => write!(out, "the user who installs it"),
            Self::Pod => write!(out, "an unprivileged user of its pods"),
        }
    }
}

impl fmt::Display for AppChange {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Install => "install",
            Self::InstallOnKeptData => "install on the data that was kept",
            Self::NewSoftware => "new software",
            Self::NewConfiguration => "new configuration",
            Self::Restart => "restart",
            Self::Keep => "keep as it is",
        })
    }
}
