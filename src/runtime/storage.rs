//! What the lifecycle asks of the place that has an app's data.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::data::{Claim, Drafted, Exclusions, Inventory, Purged, Record, Survey};
use crate::install::backup::{Selection, Verb};
use crate::install::{Stream, identity};

/// What one app keeps. It is reached by the app's name alone, since it outlives the app's definition.
///
/// Whatever deletes or overwrites data takes the proof that it is Knarr's.
pub trait Storage {
    /// Whether [`snapshot`](Self::snapshot) and [`restore`](Self::restore) work.
    fn has_snapshots(&self) -> bool;

    /// What is there now, from which a claim can be made.
    fn inventory(&mut self) -> Result<Inventory>;

    /// Why what is there is not what the record says, with the remedy.
    fn check(&mut self, record: &Record) -> Result<Option<String>>;

    /// The record, brought up to date.
    fn refresh(&mut self, record: Record) -> Result<Record>;

    /// What a snapshot would take and leave out, if the app owns these links and mounts.
    fn survey(&mut self, owns: &[String], excluded: &Exclusions) -> Result<Survey>;

    /// Does as much of a snapshot as can be done while the app runs. [`prune`](Self::prune) removes what it leaves.
    fn draft_snapshot(&mut self, _record: &Record, _excluded: &Exclusions, _tag: u64) -> Result<()> {
        Ok(())
    }

    /// Takes a snapshot of all but the `excluded` paths. The app is stopped.
    fn snapshot(&mut self, record: &Record, excluded: &Exclusions, tag: u64) -> Result<()>;

    /// The paths that a snapshot has spared.
    fn spared(&mut self, _record: &Record, _tag: u64) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Puts a snapshot in the place of the data, and says what it has not restored. With `keep`, the snapshot stays.
    fn restore(&mut self, record: &Record, tag: u64, keep: bool) -> Result<Vec<String>>;

    /// Removes every release of the app but one, and with a record every snapshot but these. Says what stays of them.
    fn prune(&mut self, release: Option<String>, snapshots: Option<(Record, Vec<u64>)>) -> Result<Vec<String>>;

    /// Deletes what was made since the claim. Gives the links and mounts behind which nothing is undone.
    fn release(&mut self, claim: &Claim) -> Result<Vec<String>>;

    /// Deletes the app's data, logs and identity.
    fn purge(&mut self, record: &Record) -> Result<Purged>;

    /// Carries out a request for a backup or a restore. Only what [has snapshots](Self::has_snapshots) can.
    fn transfer(&mut self, _record: &Record, _verb: Verb, _stream: Stream) -> Result<Value> {
        bail!("{} cannot be backed up or restored", self.location().display())
    }

    /// Where the data lies, for people.
    fn location(&self) -> PathBuf;

    /// Each place that has some of it.
    fn locations(&self) -> Vec<PathBuf> {
        vec![self.location()]
    }
}

/// The requests of [`Storage::transfer`], with their types. [`Verb`] says what each gives.
impl dyn Storage + '_ {
    fn ask<T: DeserializeOwned>(&mut self, record: &Record, verb: Verb, stream: Stream) -> Result<T> {
        Ok(serde_json::from_value(self.transfer(record, verb, stream)?)?)
    }

    pub fn draft_backup(&mut self, record: &Record, selection: Selection, promised: u64) -> Result<Drafted> {
        self.ask(record, Verb::Draft { selection, promised }, Stream::None)
    }

    pub fn finish_backup(&mut self, record: &Record, selection: Selection) -> Result<Vec<String>> {
        self.ask(record, Verb::Finish(selection), Stream::None)
    }

    pub fn export(&mut self, record: &Record, selection: Selection, out: &mut (dyn Write + Send)) -> Result<()> {
        self.ask(record, Verb::Export(selection), Stream::From(out))
    }

    pub fn stage(
        &mut self,
        record: &Record,
        followed: Vec<String>,
        pieces: &mut (dyn Iterator<Item = Result<Vec<u8>>> + Send),
    ) -> Result<Vec<String>> {
        self.ask(record, Verb::Stage { followed }, Stream::To(pieces))
    }

    pub fn put_staged(&mut self, record: &Record) -> Result<Vec<String>> {
        self.ask(record, Verb::PutStaged, Stream::None)
    }

    pub fn discard_transfers(&mut self, record: &Record) -> Result<Vec<String>> {
        self.ask(record, Verb::Discard, Stream::None)
    }

    pub fn identity(&mut self, record: &Record) -> Result<identity::Files> {
        self.ask(record, Verb::Identity, Stream::None)
    }

    pub fn set_identity(&mut self, record: &Record, files: &identity::Files) -> Result<()> {
        self.ask(record, Verb::SetIdentity(files.clone()), Stream::None)
    }
}
