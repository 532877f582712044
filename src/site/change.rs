//! One change, from its first write to its commit.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};

use super::entry::{Deed, Entry};
use super::record::{App, Packages};
use super::{Failed, Intent, Order, Place, Release, Site, State};
use crate::install::Names;
use crate::state::{self, audit};
use crate::{event, fsx};

/// A change under way. Run again over its own journal, it skips what cannot be repeated and so resumes.
pub(crate) struct Change {
    pub site: Site,
    pub(super) release: Release,
    /// The release or the site's choices differ from what is installed. Otherwise this is a repair.
    pub(super) differs: bool,
    /// The state that the commit will write.
    pub(super) next: State,
    /// The machines that this run has brought up.
    pub(super) up: BTreeSet<String>,
    overrides: Vec<String>,
}

impl Change {
    /// `release` comes from [`Site::claim`].
    pub fn new(site: Site, release: Release, overrides: Vec<String>) -> Self {
        let mut next = site.state.clone();
        next.generation += 1;
        next.apps.clear();
        next.machines.clear();
        Self { differs: site.differs_from(&release), site, release, next, up: BTreeSet::new(), overrides }
    }

    /// Opens the journal, unless this resumes one, and keeps what later runs need with the installer gone.
    pub fn begin(&mut self, order: &Order) -> Result<()> {
        let (layout, folder) = (self.site.layout().clone(), self.site.host.folder());
        if self.site.state.pending.is_some() {
            self.site.audit(&self.release, &self.overrides).append(&layout, "resumed", "")?;
            return self.forget_unfinished_module();
        }
        self.site.audit(&self.release, &self.overrides).append(&layout, "started", "")?;
        fsx::make_dir(&folder, 0o700)?;
        self.site.journal.begin()?;
        if let Some(admission) = &order.admission {
            state::save_pins(&layout, &admission.policy)?;
        }
        self.site.save(State { pending: Some(self.release.clone()), ..self.site.state.clone() })?;
        if !layout.control_program(self.site.product()).exists() {
            self.site.write_control_program()?;
        }
        if let Some(archive) = order.payload.archive()
            && !self.site.installer(&self.release).is_ok_and(|copy| copy.verify_digests(&|_| ()).is_ok())
        {
            let events = self.site.events();
            events.transfer("Keeping a copy of the installer", archive.source().size());
            let copy = self.site.installers().join(archive.digest());
            fsx::replace_with(&copy, 0o600, |file| Ok(archive.copy_to(file, &|bytes| events.progress(bytes))?))?;
        }
        if let Intent::Rollback { restore_data, .. } = self.release.intent {
            self.quiesce(order)?;
            self.take_back_modules()?;
            if restore_data {
                self.restore_old_data()?;
            }
        }
        Ok(())
    }

    pub(super) fn record(&mut self, place: &Place, deed: Deed) -> Result<()> {
        event::safe_point()?;
        self.site.journal.push(Entry::On(place.clone(), deed))
    }

    pub(super) fn deeds(&self, place: &Place) -> impl Iterator<Item = &Deed> {
        self.site.entries().filter_map(Entry::deed).filter(move |(at, _)| *at == place).map(|(_, deed)| deed)
    }

    pub(super) fn has_ended(&self, work: &str) -> bool {
        self.site.entries().any(|entry| matches!(entry, Entry::Ended(ended) if ended == work))
    }

    /// Does work that cannot be repeated, unless the journal says that it is done.
    pub(super) fn once(&mut self, work: &str, run: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if !self.has_ended(work) {
            event::safe_point()?;
            self.site.journal.push(Entry::Began(work.to_owned()))?;
            run(self)?;
            self.site.journal.push(Entry::Ended(work.to_owned()))?;
        }
        Ok(())
    }

    /// Whether this change gave the machine a system on which nothing was installed before.
    pub(super) fn is_new_system(&self, place: &Place) -> bool {
        place.as_ref().is_some_and(|name| {
            self.site.entries().filter_map(|entry| entry.machine(name)).any(|change| change.new_system)
        })
    }

    /// The installed app, if the place still has it.
    pub(super) fn installed(&self, place: &Place, app: &str) -> Option<App> {
        self.site.state.app(place, app).filter(|_| !self.is_new_system(place)).cloned()
    }

    /// Installs a part's packages, unless the place has just these.
    pub(super) fn install_packages(&mut self, order: &Order, place: &Place, part: String) -> Result<()> {
        let Some(measure) = order.payload.measure(&part)? else { return Ok(()) };
        let wanted = Packages { place: place.clone(), part: part.clone(), digest: measure.digest };
        if !self.next.packages.contains(&wanted) {
            self.record(place, Deed::Packages(part.clone()))?;
            self.site
                .events()
                .transfer(format!("Installing packages on {}", super::describe(place)), measure.packed_bytes);
            self.site.call_with::<()>(
                place,
                crate::install::Op::Packages { part: part.clone() },
                &[],
                &order.payload,
            )?;
            self.next.packages.retain(|packages| (&packages.place, &packages.part) != (place, &part));
            self.next.packages.push(wanted);
        }
        Ok(())
    }

    /// Does what the end of the flow asks for, and makes the change final.
    pub fn commit(&mut self, order: &Order, names: &Names) -> Result<()> {
        for name in order.blueprint.machines.keys() {
            self.bring_up(order, name, names)?;
            self.check_seed_packages(order, name, names)?;
        }
        self.drop_apps(order)?;
        event::safe_point()?;

        let (was, mut next) = (&self.site.state, self.next.clone());
        let new_release = was.current.as_ref().is_none_or(|current| current.payload != self.release.payload);
        if new_release {
            next.previous = was.current.clone().filter(|_| self.release.intent == Intent::Install);
            for data in &mut next.data {
                let taken =
                    self.deeds(&data.place).any(|deed| matches!(deed, Deed::Snapshot { app, .. } if *app == data.app));
                data.snapshot = (taken && next.previous.is_some()).then_some(next.generation);
            }
        }
        next.key_changes = self.site.arrives(&self.release).then(|| order.product.keys.clone());
        (next.current, next.pending, next.removed) = (Some(self.release.clone()), None, None);
        self.site.save(next)
    }

    /// Tidies up after the commit, or undoes all after a failure.
    pub fn end(&mut self, result: Result<()>) -> Result<()> {
        let record = self.site.audit(&self.release, &self.overrides);
        let Err(error) = result else {
            let tidied = record.append(self.site.layout(), "ok", "").and_then(|()| self.site.tidy());
            return tidied.map_err(|error| {
                Failed(format!("the change is made, but tidying up failed: {error:#}\nRun the command again.")).into()
            });
        };
        let cause = self.site.events().redact(&format!("{error:#}"));
        let saved = fsx::write(&self.site.host.folder().join(super::support::LAST_FAILURE), 0o600, &cause);
        let headline = cause.lines().next().unwrap_or_default();
        self.site.events().task(format!("Undoing, because {headline}"));
        let product = self.site.product().to_owned();
        let outcome = match (self.site.undo_all(false), self.site.current()) {
            (Ok(()), _) if !self.site.shortfalls.is_empty() => {
                format!("The change is undone, except that: {}", self.site.shortfalls.join("; "))
            }
            (Ok(()), Some(current)) => {
                format!("All is undone: {product} {} is in place, with its data.", current.version)
            }
            (Ok(()), None) => format!("All is undone: {product} is not installed."),
            (Err(error), _) => {
                format!("Undoing stopped too: {error:#}\nMend that and run the command again; it goes on undoing.")
            }
        };
        let message = self.site.events().redact(&format!("{cause}\n{outcome}"));
        let noted = record.append(self.site.layout(), "failed", headline).and(saved);
        if let Err(error) = noted {
            self.site.events().warn(format!("the failure could not be recorded: {error:#}"));
        }
        bail!(Failed(message))
    }
}

impl Site {
    /// Takes the lock for a change, and gives the release that it leads to.
    pub(crate) fn claim(&mut self, order: &Order) -> Result<Release> {
        self.lock()?;
        self.state.pending.clone().map_or_else(|| order.release(self), Ok)
    }

    /// Whether installing `release` means more than repairing what is there.
    pub(super) fn differs_from(&self, release: &Release) -> bool {
        let Some(current) = self.current() else { return true };
        let accel = |machine: &crate::machine::Machine| machine.changes_with(release.accel);
        (&current.payload, &current.answers, current.manager) != (&release.payload, &release.answers, release.manager)
            || (release.accel != current.accel && self.state.machines.values().any(accel))
    }

    /// Whether `release` is installed over another one or none, and so migrates the data that it finds.
    pub(super) fn arrives(&self, release: &Release) -> bool {
        release.intent == Intent::Install && self.current().is_none_or(|current| current.payload != release.payload)
    }

    pub(super) fn audit(&self, release: &Release, overrides: &[String]) -> audit::Record {
        audit::Record {
            action: release.intent.name().to_owned(),
            product: Some(self.product().to_owned()),
            version: Some(release.version.to_string()),
            digest: release.installer.clone(),
            signers: release.signers.clone(),
            overrides: overrides.to_vec(),
            ..audit::Record::default()
        }
    }

    /// Whether `NAME-ctl` is missing, for an installer that has a stub to put there.
    pub(super) fn lacks_control_program(&self) -> bool {
        self.host.stub.is_some() && !crate::process::is_executable(&self.layout().control_program(self.product()))
    }

    pub(super) fn write_control_program(&self) -> Result<()> {
        let path = self.layout().control_program(self.product());
        match &self.host.stub {
            Some(stub) if self.lacks_control_program() || fs_err::read(&path)? != stub.bytes() => {
                fsx::write(&path, 0o755, stub.bytes()).context("cannot install the control program")
            }
            _ => Ok(()),
        }
    }

    /// Pins the keys that came with an install that has nothing else to do.
    pub fn pin(&mut self, order: &Order) -> Result<bool> {
        let pins = state::pins(self.layout())?;
        let Some(admission) = order.admission.as_ref().filter(|admission| admission.policy != pins) else {
            return Ok(false);
        };
        self.lock()?;
        state::save_pins(self.layout(), &admission.policy)?;
        let record =
            audit::Record { action: "trust".to_owned(), ..self.audit(&order.release(self)?, &admission.overrides) };
        record.append(self.layout(), "ok", "pinned the keys given to `install`")?;
        Ok(true)
    }
}
