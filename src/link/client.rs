//! The host's end of a link.

use std::any::Any;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::event::{PollFd, PollFlags, Timespec};
use serde_json::Value;

use super::message::{Offer, ToAgent, ToHost};
use super::stub::Stub;
use super::wire::{self, Received};
use crate::archive::Archive;
use crate::event::Events;
use crate::install::{AppPlan, Op, Stream};

/// A working agent speaks every few seconds; one that is silent this long is gone.
const SILENCE: Duration = Duration::from_secs(120);
const LARGEST_READ: usize = 256 << 20;

/// The stream broke: the machine may have lost power.
#[derive(Debug, thiserror::Error)]
#[error("the link to the machine broke")]
pub(crate) struct LinkLost(#[from] io::Error);

pub(crate) struct Link {
    reader: BufReader<Incoming>,
    pub(super) writer: Arc<Mutex<File>>,
    /// What must live as long as the link: a lock, a child process.
    _held: Box<dyn Any + Send + Sync>,
}

/// A stream whose reads time out.
struct Incoming {
    file: File,
    patience: Duration,
}

impl Read for Incoming {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let timeout = Timespec::try_from(self.patience).map_err(io::Error::other)?;
        match rustix::event::poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&timeout))? {
            0 => Err(io::ErrorKind::TimedOut.into()),
            _ => self.file.read(buffer),
        }
    }
}

impl Link {
    /// Greets the agent, which may not run yet, and waits for as long as `go_on` allows.
    pub fn open(
        (from_agent, to_agent): (OwnedFd, OwnedFd),
        held: Box<dyn Any + Send + Sync>,
        stub: &Stub,
        go_on: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Self> {
        let mut reader = BufReader::with_capacity(
            1 << 16,
            Incoming { file: from_agent.into(), patience: Duration::from_millis(500) },
        );
        let mut writer = File::from(to_agent);
        let nonce = hex::encode(rand::random::<[u8; 16]>());
        writer.write_all(&wire::hello(&nonce, stub.digest())).map_err(LinkLost)?;
        let mut line = Vec::new();
        let mut asked = Instant::now();
        while !line.ends_with(format!("{nonce} ready\n").as_bytes()) {
            if line.ends_with(format!("{nonce} send\n").as_bytes()) {
                wire::write(&mut writer, stub.bytes()).map_err(LinkLost)?;
            }
            if line.ends_with(b"\n") {
                line.clear();
            }
            if asked.elapsed() >= reader.get_ref().patience {
                go_on()?;
                asked = Instant::now();
            }
            match reader.read_until(b'\n', &mut line) {
                Ok(0) => return Err(LinkLost(io::ErrorKind::UnexpectedEof.into()).into()),
                Err(error) if error.kind() != io::ErrorKind::TimedOut => return Err(LinkLost(error).into()),
                _ => {}
            }
        }
        reader.get_mut().patience = SILENCE;
        Ok(Self { reader, writer: Arc::new(Mutex::new(writer)), _held: held })
    }

    /// Has the agent carry out a request, and serves it the bytes of `archive` that it asks for.
    pub fn perform(
        &mut self,
        op: Op,
        attached: &[u8],
        archive: Option<&Archive>,
        mut stream: Stream,
        events: &Events,
    ) -> Result<Value> {
        let offer = archive.map(|archive| Offer {
            size: archive.source().size(),
            statement: archive.seal().statement.text().to_owned(),
        });
        self.send(&ToAgent::Perform { op: Box::new(op), offer }, attached)?;
        self.until_done(&mut |message, attached| match message {
            ToHost::Exchange => stream.exchange(attached).map(Some),
            ToHost::Read { offset, length } => {
                ensure!(length <= LARGEST_READ, "the agent asks for {length} bytes at once");
                let mut bytes = vec![0; length];
                let source = archive.context("the agent asks for bytes that were not offered")?.source();
                source.read_exact_at(&mut bytes, offset).context("cannot read the installer")?;
                Ok(Some(bytes))
            }
            ToHost::Progress(bytes) => {
                events.progress(bytes);
                Ok(None)
            }
            _ => Ok(None),
        })
    }

    /// Hands `each` each new line of these apps' logs, for as long as the link lasts.
    pub fn follow(mut self, plans: Vec<AppPlan>, each: &dyn Fn(&str, &str)) -> Result<()> {
        self.send(&ToAgent::Follow(plans), &[])?;
        self.until_done(&mut |message, _| {
            if let ToHost::Log { app, line } = message {
                each(&app, &line);
            }
            Ok(None)
        })?;
        Ok(())
    }

    pub(super) fn send(&self, message: &ToAgent, attached: &[u8]) -> Result<()> {
        Ok(wire::send(&mut *self.writer.lock().expect("no panic under this lock"), message, attached)
            .map_err(LinkLost)?)
    }

    /// Hands messages to `handle`, and sends back the bytes that it returns, until the agent is done.
    pub(super) fn until_done(&mut self, handle: &mut Handler<'_>) -> Result<Value> {
        let mut failure = None;
        loop {
            let Received::Message(message) = wire::read(&mut self.reader).map_err(LinkLost)? else {
                bail!("the agent sent a greeting");
            };
            match wire::parse(&message)? {
                (ToHost::Done(result), _) => return failure.map_or(result.map_err(|error| anyhow!(error)), Err),
                (message, attached) => {
                    let asks = matches!(message, ToHost::Read { .. } | ToHost::Exchange);
                    match handle(message, attached) {
                        Ok(None) => {}
                        Ok(Some(bytes)) => self.send(&ToAgent::Bytes, &bytes)?,
                        // No bytes make the request fail, and the link stays in step for undoing.
                        Err(error) if asks => {
                            failure.get_or_insert(error);
                            self.send(&ToAgent::Bytes, &[])?;
                        }
                        Err(error) => return Err(error),
                    }
                }
            }
        }
    }
}

type Handler<'a> = dyn FnMut(ToHost, &[u8]) -> Result<Option<Vec<u8>>> + 'a;
