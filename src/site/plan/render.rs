//! A plan as people and scripts read it.

use std::fmt;

use serde::Serialize;

use super::decision::{AppAction, Decision, Reason};
use super::model::{Account, Action, Change, EditFate, Plan};
use crate::event::Events;
use crate::install::SAVED_SUFFIX;
use crate::install::compose::ServiceScope;
use crate::product::Version;
use crate::runtime::{AppId, Node};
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
    pub apps: Vec<AppReport>,
    pub warnings: Vec<String>,
    pub problems: Vec<String>,
    pub hardening: Vec<String>,
    pub overrides: Vec<String>,
    pub notes: Option<ReleaseNotes>,
}

/// What happens to one app, and why.
#[derive(Clone, Debug, Serialize)]
pub struct AppReport {
    name: String,
    machine: Node,
    action: AppAction,
    reason: String,
    stops: bool,
    snapshot: bool,
}

impl Plan {
    pub(crate) fn report(&self, events: &Events) -> PlanReport {
        let redacted = |lines: &[String]| lines.iter().map(|line| events.redact(line)).collect();
        let app = |((node, name), decision): (&AppId, &Decision)| AppReport {
            name: name.clone(),
            machine: node.clone(),
            action: decision.action,
            reason: events.redact(&decision.reason.to_string()),
            stops: decision.stops,
            snapshot: decision.snapshot,
        };
        PlanReport {
            apps: self.scope.decisions().map(app).collect(),
            product: self.product.clone(),
            version: self.version.clone(),
            installed: self.installed.clone(),
            action: self.action,
            changes: self.changes.iter().map(|change| events.redact(&change.to_string())).collect(),
            warnings: redacted(&self.warnings),
            problems: redacted(&self.problems),
            hardening: self.hardening.clone(),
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
            Action::Restore => write!(out, "restore {product} {version} from a backup"),
            Action::Repair => write!(out, "repair {product} {version}"),
            Action::Nothing => write!(out, "nothing to do; {product} {version} is already installed and healthy"),
        }?;
        self.changes.iter().try_for_each(|change| write!(out, "\n  - {change}"))?;
        self.overrides.iter().try_for_each(|flag| write!(out, "\n  - override {flag}"))?;
        self.hardening.iter().try_for_each(|fact| write!(out, "\nOn this host, {fact}."))?;
        self.notes.iter().try_for_each(|notes| write!(out, "\n{notes}"))
    }
}

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::UseNamespace { context, namespace } => {
                write!(out, "use namespace {namespace} of the Kubernetes context `{context}`")
            }
            Self::StandIn { machine, skipped } => {
                write!(out, "machine {machine}: this host takes its place, and nothing is booted")?;
                if skipped.is_empty() { Ok(()) } else { write!(out, "; skipped: {}", skipped.join(", ")) }
            }
            Self::Recover(interrupted) => write!(out, "finish or undo the interrupted {interrupted}"),
            Self::PushImage(PendingPush { name, bytes, reference }) => {
                write!(out, "image {name}: push {} as {reference}", bytesize::ByteSize(*bytes))
            }
            Self::SetValue { name, value: Some(text) } => write!(out, "value {name}: set to {text:?}"),
            Self::SetValue { name, value: None } => write!(out, "value {name}: change it (the new value is not shown)"),
            Self::Certificate { new, replaces_own } => {
                write!(out, "certificate {}: use one {}", new.name, new.summary)?;
                if *replaces_own { write!(out, ", in place of the site's own and its key") } else { Ok(()) }
            }
            Self::KeepNewerValue(name) => write!(out, "value {name}: keep the newer answer"),
            Self::RevertValue(name) => write!(out, "value {name}: return to the older answer, as the data does"),
            Self::StopAndSnapshot(apps) => {
                let whose = if apps.as_ref().is_some_and(|apps| apps.len() == 1) { "its" } else { "their" };
                let apps = apps.as_ref().map_or("all apps".to_owned(), |apps| apps.join(", "));
                write!(out, "stop {apps} and snapshot {whose} data; a failure restores both")
            }
            Self::IncludeInSnapshot { app, path } => write!(out, "app {app}: snapshot {path} too, which it owns"),
            Self::LeaveOutOfSnapshot { app, path } => {
                write!(out, "app {app}: leave {path} out of the snapshot, since it is transient")
            }
            Self::KeepSpared { app, paths } => {
                write!(out, "app {app}: leave {} as it is, since that was in use and has no snapshot", paths.join(", "))
            }
            Self::AdoptData { app, node } => {
                write!(out, "app {app} on {node}: adopt the data that is there, and run no init on it")
            }
            Self::AdoptDisk { machine, path } => write!(out, "machine {machine}: adopt {}", path.display()),
            Self::StartAfresh { app, node } => {
                write!(out, "app {app} on {node}: start afresh on its empty data folder, with init in place of migrate")
            }
            Self::RestoreData { before, restored, .. } if restored.is_empty() => {
                write!(out, "leave the data as it is, since no app has a snapshot from before {before}")
            }
            Self::RestoreData { before, restored, kept } => {
                let whose = if kept.is_empty() { String::new() } else { format!(" of {}", restored.join(", ")) };
                write!(out, "put the data{whose} back as it was before {before}: all that was written since is lost")?;
                let stays = || format!(". The data of {} stays, as it has no snapshot from then", kept.join(", "));
                if kept.is_empty() { Ok(()) } else { out.write_str(&stays()) }
            }
            Self::RestoreBackup { version, time, apps, replaces } => {
                let data =
                    if apps.is_empty() { String::new() } else { format!(" and the data of {}", apps.join(", ")) };
                write!(out, "restore the answers{data} as {version} had them at {time}")?;
                if *replaces { write!(out, ": the data that is there now is lost") } else { Ok(()) }
            }
            Self::Machine { name, meaning, summary, .. } => {
                write!(out, "machine {name}: {meaning}")?;
                summary.iter().try_for_each(|summary| write!(out, " ({summary})"))
            }
            Self::Provision(text) => write!(out, "{text}"),
            Self::Module(module) => write!(out, "{module}"),
            Self::App { name, node, manager, decision, packages, init } => {
                let under = manager.map(|manager| format!(" ({manager})")).unwrap_or_default();
                write!(out, "app {name} on {node}{under}: {decision}")?;
                let Decision { check, migrate, .. } = decision;
                let more = [
                    (packages, "install its system packages"),
                    (check, "run check"),
                    (init, "run init"),
                    (migrate, "run migrate"),
                ];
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
            Self::Services { app, scope } => write!(out, "app {app}: {scope}"),
            Self::Exposure { app, what } => write!(out, "app {app}: {what}"),
            Self::UnpackHook { app, account } => {
                write!(out, "app {app}: its unpack hook runs as {account} whenever its software is unpacked")
            }
            Self::ConfigureHook { app, values, from_snapshot } => {
                let (old, new) = if *from_snapshot { ("snapshot's", "kept") } else { ("old", "new") };
                write!(out, "app {app}: run its configure hook from the {old} to the {new} {}", values.join(", "))?;
                write!(out, "; a failure runs it again with the two swapped")
            }
            Self::Package { node, change } => write!(out, "package {} on {node}: {}", change.name, change.transition),
            Self::PackageScripts => write!(out, "the packages' own scripts run as root"),
            Self::RemoveApp { name, node } => write!(out, "app {name} on {node}: remove; its data stays"),
            Self::RepairApp { name, cause, .. } => write!(out, "app {name}: repair and start, since {cause}"),
            Self::Edit { node, path, fate } => {
                write!(out, "file {} on {node}: ", path.display())?;
                match fate {
                    EditFate::Kept => write!(out, "edited on site, and kept; delete it to get the release's own"),
                    EditFate::Saved => write!(out, "edited on site; save the edit beside it ({SAVED_SUFFIX})"),
                    EditFate::KeptOrSaved => {
                        write!(
                            out,
                            "edited on site; if the release changes it, save the edit beside it ({SAVED_SUFFIX})"
                        )
                    }
                    EditFate::Rewritten => write!(out, "deleted on site; write it again"),
                }
            }
            Self::OpenPort { firewall, port } => {
                write!(out, "open port {port} in {firewall}, unless it is bound to localhost alone")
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
            Self::Containers => write!(out, "containers, which root starts"),
        }
    }
}

impl fmt::Display for ServiceScope {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let fates = [("recreate", &self.recreated), ("restart", &self.restarted), ("remove", &self.removed)];
        let fates = fates.into_iter().chain([("leave running", &self.spared)]).filter(|(_, names)| !names.is_empty());
        let fates = fates.map(|(verb, names)| format!("{verb} {}", Vec::from_iter(names.iter().cloned()).join(", ")));
        let more = self.may_recreate_more.then(|| "recreate any that the site's override changes".to_owned());
        out.write_str(&Vec::from_iter(fates.chain(more)).join("; "))
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let verb = match self.action {
            AppAction::Install if self.reason == Reason::New => return out.write_str("install"),
            AppAction::Install if self.reason == Reason::RestoreBackup => {
                return out.write_str("install on the backup's data");
            }
            AppAction::Install => return out.write_str("install on the data that was kept"),
            AppAction::Nothing => "keep as it is",
            AppAction::Reload => "reload",
            AppAction::Restart => "restart",
            AppAction::Replace => "replace",
            AppAction::Remove => "remove",
        };
        write!(out, "{verb}, since {}", self.reason)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unchanged => write!(out, "nothing that it sees changes"),
            Self::New => write!(out, "it is not installed"),
            Self::KeptData => write!(out, "only its data was kept"),
            Self::Dropped => write!(out, "the release does not have it"),
            Self::Software => write!(out, "it has new software"),
            Self::NewSystem => write!(out, "its machine gets a new system"),
            Self::Migration => write!(out, "another release wrote its data"),
            Self::Adoption => write!(out, "its data folder is taken as it is found"),
            Self::RestoreData => write!(out, "its data is put back"),
            Self::RestoreBackup => write!(out, "a backup is restored"),
            Self::Configuration => write!(out, "it has new configuration"),
            Self::Files(names) => write!(out, "only its files change ({})", names.join(", ")),
            Self::MachineRestart => write!(out, "its machine changes"),
            Self::Module(kind) => write!(out, "the work of module {kind} changes, which may touch any app"),
            Self::ModuleValues(kind) => write!(out, "module {kind} comes before it, and gets other values"),
            Self::WrittenBy(app) => write!(out, "{app} writes to its data"),
            Self::Undeclared(app) => write!(out, "{app} has no `writes`, and so may change any app's data"),
            Self::WritesTo(app) => write!(out, "it writes to the data of {app}"),
            Self::MayWriteTo(app) => write!(out, "it has no `writes`, and so may write to the data of {app}"),
            Self::After(app) => write!(out, "its service manager stops it together with {app}"),
            Self::Trouble(cause) => write!(out, "{cause}"),
        }
    }
}
