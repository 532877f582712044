//! What a node does for a backup and a restore.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Read, Write};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};

use super::identity;
use super::parts::Parts;
use super::target::Target;
use crate::backup::AppBackup;
use crate::data::{Exclusions, Record, Snapshots};
use crate::service::Account;
use crate::text::Bytes;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub app: String,
    pub record: Record,
    pub verb: Verb,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Verb {
    /// Begins the backup's snapshot, while the app runs. It leaves the room that is `promised` to other apps.
    Draft {
        selection: Selection,
        promised: u64,
    },
    /// Finishes it, and gives the devices that are left out.
    Finish(Selection),
    /// Sends it.
    Export(Selection),
    /// Receives the data, and gives the links that are left out.
    Stage {
        followed: Vec<String>,
    },
    /// Gives what it has not restored.
    PutStaged,
    /// Gives what stays.
    Discard,
    /// Gives the files of the app's identity.
    Identity,
    SetIdentity(BTreeMap<String, Bytes>),
}

/// What a backup takes of an app's data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Selection {
    pub excluded: Exclusions,
    /// Containers have no accounts on the node, so their files go by number alone.
    pub with_names: bool,
}

impl Request {
    pub fn perform(&self, target: &Target, parts: &dyn Parts) -> Result<Value> {
        let (snapshots, top) = (Snapshots::of(target.volume(&self.app), &self.record), AppBackup::folder(&self.app));
        let (identity, mut accounts) = (target.layout.identity_dir(&self.app), Accounts::default());
        let pipe = Pipe { parts, received: io::Cursor::default(), failure: None };
        Ok(match &self.verb {
            Verb::Draft { selection: it, promised } => {
                to_value(snapshots.draft_backup(&it.excluded, &top, *promised, &mut accounts.namer(it))?)
            }
            Verb::Finish(it) => to_value(snapshots.finish_backup(&it.excluded, &top, &mut accounts.namer(it))?),
            Verb::Export(selection) => {
                let mut out = BufWriter::with_capacity(1 << 20, pipe);
                let sent = snapshots.export(&mut out, &mut accounts.namer(selection));
                to_value(out.into_parts().0.outcome(sent)?)
            }
            Verb::Stage { followed } => {
                let mut pipe = pipe;
                let links = snapshots.stage(&top, &mut pipe, followed, &mut |it, name| accounts.number_of(it, name));
                to_value(pipe.outcome(links)?)
            }
            Verb::PutStaged => to_value(snapshots.put_staged()?),
            Verb::Discard => to_value(snapshots.discard_transfers()?),
            Verb::Identity => to_value(identity::read(&identity)?),
            Verb::SetIdentity(files) => to_value(identity::write(&identity, files)?),
        }?)
    }
}

/// The node's end of the host's stream.
struct Pipe<'a> {
    parts: &'a dyn Parts,
    received: io::Cursor<Vec<u8>>,
    /// It says more than whatever has failed because of it.
    failure: Option<anyhow::Error>,
}

impl Pipe<'_> {
    fn exchange(&mut self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        self.parts.exchange(bytes).map_err(|error| {
            self.failure.get_or_insert(error);
            io::ErrorKind::BrokenPipe.into()
        })
    }

    fn outcome<T>(self, result: Result<T>) -> Result<T> {
        self.failure.map_or(result, Err)
    }
}

impl Write for Pipe<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(if self.exchange(bytes)?.is_empty() { 0 } else { bytes.len() })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Pipe<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.received.position() == self.received.get_ref().len() as u64 {
            self.received = io::Cursor::new(self.exchange(&[])?);
        }
        self.received.read(buffer)
    }
}

/// The node's users and groups, each looked up once.
#[derive(Default)]
struct Accounts {
    names: BTreeMap<(&'static str, u32), Option<String>>,
    numbers: BTreeMap<(&'static str, String), Option<u32>>,
}

impl Accounts {
    fn namer(&mut self, selection: &Selection) -> impl FnMut(&'static str, u32) -> Result<Option<String>> {
        |database, number| if selection.with_names { self.name_of(database, number) } else { Ok(None) }
    }

    fn name_of(&mut self, database: &'static str, number: u32) -> Result<Option<String>> {
        if let Some(known) = self.names.get(&(database, number)) {
            return Ok(known.clone());
        }
        let line = Account::entry(database, &number.to_string())?;
        let name = line.and_then(|line| line.split(':').next().map(str::to_owned));
        Ok(self.names.entry((database, number)).or_insert(name).clone())
    }

    fn number_of(&mut self, database: &'static str, name: &str) -> Result<Option<u32>> {
        let key = (database, name.to_owned());
        if let Some(known) = self.numbers.get(&key) {
            return Ok(*known);
        }
        let line = if name.starts_with('-') { None } else { Account::entry(database, name)? };
        Ok(*self.numbers.entry(key).or_insert(line.and_then(|line| line.split(':').nth(2)?.parse().ok())))
    }
}
