//! The machine's end of a link, on standard input and output.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::wire::{self, Received};
use super::{Offer, ToAgent, ToHost, ports, shell};
use crate::archive::{Archive, Source};
use crate::install::{AppPlan, Parts, Target};
use crate::layout::Layout;

const HEARTBEAT: Duration = Duration::from_secs(5);

/// The options of `agent`. Installed agents pass them to later stubs, so none may change.
#[derive(Clone, Debug, Default)]
pub struct AgentOptions {
    /// The SHA-256 of this executable, as the host gave it.
    pub digest: String,
    /// The greeting that this agent was started to answer.
    pub nonce: Option<String>,
    /// The stream is a virtual machine's port: hosts come and go on it.
    pub port: bool,
    /// The state folder outlives the machine's system, so the apps' data and logs go there.
    pub separate_data: bool,
}

/// What the reading thread passes on.
pub(super) enum Heard {
    Received(Received),
    /// The host has left.
    Gone,
}

/// The agent's side of the stream, shared by the threads of one request.
pub(super) struct Channel {
    out: Mutex<File>,
    inbox: Mutex<Receiver<Heard>>,
    /// Greetings and departures in the inbox. Any of them ends the request at hand.
    interruptions: AtomicUsize,
}

impl Channel {
    pub fn send(&self, message: &ToHost, attached: &[u8]) -> io::Result<()> {
        wire::send(&mut *self.out.lock().expect("no panic under this lock"), message, attached)
    }

    fn say(&self, nonce: &str, word: &str) -> io::Result<()> {
        self.out.lock().expect("no panic under this lock").write_all(format!("{nonce} {word}\n").as_bytes())
    }

    pub fn host_has_left(&self) -> bool {
        self.interruptions.load(Ordering::SeqCst) > 0
    }

    /// Takes what comes next, whatever it is.
    fn next(&self) -> Option<Heard> {
        let heard = self.inbox.lock().expect("no panic under this lock").recv().ok()?;
        if !matches!(heard, Heard::Received(Received::Message(_))) {
            self.interruptions.fetch_sub(1, Ordering::SeqCst);
        }
        Some(heard)
    }
}

/// The inbox within one request. A greeting that it meets is kept for the main loop.
pub(super) struct Request {
    pub channel: Arc<Channel>,
    put_back: Mutex<Option<Heard>>,
}

impl Request {
    /// The host's next message; `None` if there is none within `wait`.
    pub fn receive(&self, wait: Duration) -> io::Result<Option<Vec<u8>>> {
        let mut put_back = self.put_back.lock().expect("no panic under this lock");
        if put_back.is_none() {
            match self.channel.inbox.lock().expect("no panic under this lock").recv_timeout(wait) {
                Ok(Heard::Received(Received::Message(message))) => return Ok(Some(message)),
                Err(RecvTimeoutError::Timeout) => return Ok(None),
                Ok(heard) => *put_back = Some(heard),
                Err(RecvTimeoutError::Disconnected) => {}
            }
        }
        Err(io::Error::other("the host has left"))
    }
}

/// Answers the host until the stream ends.
pub fn serve(options: &AgentOptions) -> Result<()> {
    let (sender, inbox) = mpsc::channel();
    let out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let channel =
        Arc::new(Channel { out: Mutex::new(out), inbox: Mutex::new(inbox), interruptions: AtomicUsize::new(0) });
    let (listener, port) = (channel.clone(), options.port);
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    std::thread::spawn(move || -> Result<()> {
        let mut input = BufReader::with_capacity(1 << 16, input);
        loop {
            let heard = wire::read(&mut input).map_or(Heard::Gone, Heard::Received);
            let gone = matches!(heard, Heard::Gone);
            if !matches!(heard, Heard::Received(Received::Message(_))) {
                listener.interruptions.fetch_add(1, Ordering::SeqCst);
            }
            ensure!(sender.send(heard).is_ok() && (port || !gone), "the stream has ended");
            if gone {
                ports::wait_for_host(input.get_ref())?;
            }
        }
    });

    if let Some(nonce) = &options.nonce {
        channel.say(nonce, "ready")?;
    }
    let target = Target { layout: Layout::new("/"), separate_data: options.separate_data };
    let mut put_back = None;
    while let Some(heard) = put_back.take().or_else(|| channel.next()) {
        match heard {
            Heard::Gone => {}
            Heard::Received(Received::Hello { nonce, digest }) if digest == options.digest => {
                channel.say(&nonce, "ready")?
            }
            Heard::Received(Received::Hello { nonce, digest }) => {
                channel.say(&nonce, "send")?;
                match channel.next() {
                    Some(Heard::Received(Received::Message(stub))) => become_stub(&stub, &digest, &nonce, options)?,
                    other => put_back = other,
                }
            }
            Heard::Received(Received::Message(message)) => {
                let request = Arc::new(Request { channel: channel.clone(), put_back: Mutex::new(None) });
                let result = with_heartbeat(&channel, || answer(&target, &request, &message));
                if !channel.host_has_left() {
                    channel.send(&ToHost::Done(result.map_err(|error| format!("{error:#}"))), &[])?;
                }
                put_back = request.put_back.lock().expect("no panic under this lock").take();
                if put_back.is_some() {
                    channel.interruptions.fetch_sub(1, Ordering::SeqCst);
                }
            }
        }
    }
    Ok(())
}

/// Returns only if the stub was cut short: its host is gone, and the next one will greet again.
fn become_stub(stub: &[u8], digest: &str, nonce: &str, options: &AgentOptions) -> Result<()> {
    if super::Stub::new(stub.to_vec()).digest() != digest {
        return Ok(());
    }
    let (_file, path) = crate::process::in_memory("knarr-agent", stub)?;
    let mut command = std::process::Command::new(path);
    command.args(["agent", "--digest", digest, "--nonce", nonce]);
    command.args(options.port.then_some("--port")).args(options.separate_data.then_some("--separate-data"));
    Err(command.exec()).context("cannot start the host's stub")
}

fn with_heartbeat<T>(channel: &Channel, work: impl FnOnce() -> T) -> T {
    let (working, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout)
                && !channel.host_has_left()
                && channel.send(&ToHost::Alive, &[]).is_ok()
            {}
        });
        let _working = working;
        work()
    })
}

fn answer(target: &Target, request: &Arc<Request>, message: &[u8]) -> Result<Value> {
    let channel = &request.channel;
    match wire::parse(message)? {
        (ToAgent::Perform { op, offer }, attached) => target.perform(&op, attached, &HostParts { request, offer }),
        (ToAgent::Follow(plans), _) => {
            let follow = |plan: &AppPlan| {
                target.manager(plan).follow(&plan.service, &mut |line| {
                    let log = ToHost::Log { app: plan.name().to_owned(), line: line.to_owned() };
                    !channel.host_has_left() && (line.is_empty() || channel.send(&log, &[]).is_ok())
                })
            };
            std::thread::scope(|scope| {
                let followers: Vec<_> = plans.iter().map(|plan| scope.spawn(|| follow(plan))).collect();
                followers.into_iter().try_for_each(|follower| follower.join().expect("following does not panic"))
            })?;
            Ok(Value::Null)
        }
        (ToAgent::Shell { argv, terminal }, _) => shell::serve(request, &argv, terminal.as_ref()).map(Value::from),
        (other, _) => bail!("{other:?} is no request"),
    }
}

/// The host's archive, read and checked frame by frame.
struct HostParts<'a> {
    request: &'a Arc<Request>,
    offer: Option<Offer>,
}

impl Parts for HostParts<'_> {
    fn unfold(&self, part: &str, to: &Path) -> Result<()> {
        let offer = self.offer.as_ref().context("the host offers no archive")?;
        let archive =
            Archive::from_source(Arc::new(HostSource { request: Mutex::new(self.request.clone()), size: offer.size }))?;
        ensure!(archive.seal().statement.text() == offer.statement, "the installer changed after it was verified");
        let channel = &self.request.channel;
        // A broken link fails the next read, so progress need not say so.
        Ok(archive.unfold_part(part, to, &|bytes| drop(channel.send(&ToHost::Progress(bytes), &[])))?)
    }
}

struct HostSource {
    /// Locked from a question to its answer.
    request: Mutex<Arc<Request>>,
    size: u64,
}

impl Source for HostSource {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let request = self.request.lock().expect("no panic under this lock");
        request.channel.send(&ToHost::Read { offset, length: buffer.len() }, &[])?;
        let message = request.receive(Duration::MAX)?.unwrap_or_default();
        match wire::parse(&message) {
            Ok((ToAgent::Bytes, bytes)) if bytes.len() == buffer.len() => buffer.copy_from_slice(bytes),
            _ => return Err(io::Error::other("the host sent no bytes")),
        }
        Ok(())
    }
}
