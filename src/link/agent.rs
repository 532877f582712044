//! The machine's end of a link, on standard input and output.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::channel::{Channel, Inbound, Request};
use super::message::{Offer, ToAgent, ToHost};
use super::shell;
use super::stub::Stub;
use super::wire::{self, Received};
use crate::archive::{Archive, Source};
use crate::install::{AppPlan, Op, Parts, Payload, Target, compose};
use crate::layout::Layout;
use crate::log::writer;
use crate::process::{self, Command};
use crate::service::logs;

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

/// Answers the host until the stream ends.
pub fn serve(options: &AgentOptions) -> Result<()> {
    let channel = Channel::on_stdio(options.port)?;
    if let Some(nonce) = &options.nonce {
        channel.say(nonce, "ready")?;
    }
    let target = Target { layout: Layout::new("/"), separate_data: options.separate_data };
    let mut put_back = None;
    while let Some(inbound) = put_back.take().or_else(|| channel.next()) {
        match inbound {
            Inbound::Gone => {}
            Inbound::Received(Received::Hello { nonce, digest }) if digest == options.digest => {
                channel.say(&nonce, "ready")?
            }
            Inbound::Received(Received::Hello { nonce, digest }) => {
                channel.say(&nonce, "send")?;
                match channel.next() {
                    Some(Inbound::Received(Received::Message(stub))) => become_stub(&stub, &digest, &nonce, options)?,
                    other => put_back = other,
                }
            }
            Inbound::Received(Received::Message(message)) => {
                let request = Request::begin(&channel);
                let result = with_heartbeat(&channel, || answer(&target, &request, &message));
                if !channel.host_has_left() {
                    channel.send(&ToHost::Done(result.map_err(|error| format!("{error:#}"))), &[])?;
                }
                put_back = request.end();
            }
        }
    }
    Ok(())
}

/// Returns only if the stub was cut short: its host is gone, and the next one will greet again.
fn become_stub(stub: &[u8], digest: &str, nonce: &str, options: &AgentOptions) -> Result<()> {
    if Stub::new(stub.to_vec()).digest() != digest {
        return Ok(());
    }
    let (_file, path) = process::in_memory("knarr-agent", stub)?;
    let mut command = Command::new(path);
    command.args(["agent", "--digest", digest, "--nonce", nonce]);
    command.args(options.port.then_some("--port")).args(options.separate_data.then_some("--separate-data"));
    Err(command.exec()).context("cannot start the host's stub")
}

fn with_heartbeat<T>(channel: &Channel, work: impl FnOnce() -> T) -> T {
    let (working, ended) = mpsc::channel::<()>();
    process::set_abandoned(false);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout)
                && !channel.host_has_left()
                && channel.send(&ToHost::Alive, &[]).is_ok()
            {}
            process::set_abandoned(channel.host_has_left());
        });
        let _working = working;
        work()
    })
}

fn answer(target: &Target, request: &Arc<Request>, message: &[u8]) -> Result<Value> {
    let channel = &request.channel;
    match wire::parse(message)? {
        (ToAgent::Perform { op, offer }, attached) => {
            provide_log_writer(target, &op)?;
            op.perform(target, attached, &HostParts { request, offer })
        }
        (ToAgent::Follow(plans), _) => follow(target, channel, &plans).map(|()| Value::Null),
        (ToAgent::Shell { argv, terminal }, _) => shell::serve(request, &argv, terminal.as_ref()).map(Value::from),
        (other, _) => bail!("{other:?} is no request"),
    }
}

/// Keeps the log writer on this machine for as long as a service needs it. On the host, the transaction does that.
fn provide_log_writer(target: &Target, op: &Op) -> Result<()> {
    match op {
        Op::Activate(plan) if plan.manager.logs_to_file() => {
            let installed = writer::install(&target.layout, &fs_err::read("/proc/self/exe")?);
            // On a full disk, the one from an earlier Knarr serves.
            if writer::is_installed(&target.layout) { Ok(()) } else { installed }
        }
        Op::Prune { release: None, .. } => logs::remove_unused_writer(&target.layout),
        _ => Ok(()),
    }
}

/// Sends the apps' new log lines until the host leaves, or one of the logs cannot be followed.
fn follow(target: &Target, channel: &Channel, plans: &[AppPlan]) -> Result<()> {
    let failed = AtomicBool::new(false);
    let send = |source: &str, line: &str| {
        let log = ToHost::Log { app: source.to_owned(), line: line.to_owned() };
        !failed.load(Ordering::SeqCst)
            && !channel.host_has_left()
            && (line.is_empty() || channel.send(&log, &[]).is_ok())
    };
    let follow = |plan: &AppPlan, files: bool| {
        let followed = match (files, &plan.compose) {
            (true, _) => target.manager(plan).follow_files(&plan.service, &mut |source, line| send(source, line)),
            (false, Some(project)) => compose::follow(target.home(plan.name()), project, &send),
            (false, None) => target.manager(plan).follow(&plan.service, &mut |line| send(plan.name(), line)),
        };
        followed.inspect_err(|_| failed.store(true, Ordering::SeqCst))
    };
    std::thread::scope(|scope| {
        let both = |plan| [false, true].map(|files| scope.spawn(move || follow(plan, files)));
        let followers: Vec<_> = plans.iter().flat_map(both).collect();
        followers.into_iter().try_for_each(|follower| follower.join().expect("following does not panic"))
    })
}

/// The host's archive, read and checked frame by frame.
struct HostParts<'a> {
    request: &'a Arc<Request>,
    offer: Option<Offer>,
}

impl Parts for HostParts<'_> {
    fn payload(&self) -> Result<Payload> {
        let offer = self.offer.as_ref().context("the host offers no archive")?;
        let archive =
            Archive::from_source(Arc::new(HostSource { request: Mutex::new(self.request.clone()), size: offer.size }))?;
        ensure!(archive.seal().statement.text() == offer.statement, "the installer changed after it was verified");
        Payload::of(Arc::new(archive))
    }

    fn exchange(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        self.request.channel.send(&ToHost::Exchange, bytes)?;
        match wire::parse(&self.request.receive(Duration::MAX)?.unwrap_or_default())? {
            (ToAgent::Bytes, answer) => Ok(answer.to_vec()),
            (other, _) => bail!("{other:?} is no answer"),
        }
    }

    /// A broken link fails the next read, so this need not say so.
    fn progress(&self, bytes: u64) {
        drop(self.request.channel.send(&ToHost::Progress(bytes), &[]));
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
