//! Getting a request to its node: straight to the host, or to a machine over its link.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;

use super::app::Node;
use crate::event::{self, Events};
use crate::install::{Boot, Op, Parts, Payload, Stream, Target};
use crate::link::{Link, LinkLost};
use crate::machine::{Host, Machine, Purpose};
use crate::service::kubernetes::Cluster;
use crate::watch::guest::WATCH_GUESTS;

/// The open links to a product's machines.
pub struct Links {
    open: BTreeMap<String, Link>,
    purpose: Purpose,
}

impl Links {
    /// None is open yet. With [`Purpose::Change`], a request powers its machine on if need be.
    pub fn new(purpose: Purpose) -> Self {
        Self { open: BTreeMap::new(), purpose }
    }

    pub fn is_open(&self, machine: &str) -> bool {
        self.open.contains_key(machine)
    }

    pub fn close(&mut self, machine: &str) {
        self.open.remove(machine);
    }

    pub fn close_all(&mut self) {
        self.open.clear();
    }
}

/// Carries out requests on one node.
pub struct Executor<'a> {
    pub host: &'a Host,
    pub node: &'a Node,
    /// The node's machine, if it is one that the site has.
    pub machine: Option<&'a Machine>,
    /// The cluster that runs the node's apps, if one does.
    pub cluster: Option<&'a Arc<Cluster>>,
    /// The release that is being planned or installed, if one is.
    pub incoming: &'a Payload,
    pub links: &'a mut Links,
}

impl<'a> Executor<'a> {
    pub fn call<T: DeserializeOwned>(&mut self, op: Op) -> Result<T> {
        self.call_with(op, &[], &Payload::default())
    }

    /// For a request that has bytes `attached`, or that reads a part of `payload`.
    pub fn call_with<T: DeserializeOwned>(&mut self, op: Op, attached: &[u8], payload: &Payload) -> Result<T> {
        self.perform(op, attached, payload, Stream::None)
    }

    pub fn call_streaming<T: DeserializeOwned>(&mut self, op: Op, stream: Stream) -> Result<T> {
        self.perform(op, &[], &Payload::default(), stream)
    }

    fn perform<T: DeserializeOwned>(
        &mut self,
        op: Op,
        attached: &[u8],
        payload: &Payload,
        stream: Stream,
    ) -> Result<T> {
        let events = &self.host.events;
        let Some(name) = self.node.machine() else {
            let answer = op.perform(
                &Target::host(&self.host.layout),
                attached,
                &LocalParts { payload, events, stream: Mutex::new(stream) },
            )?;
            return Ok(serde_json::from_value(answer)?);
        };
        let archive =
            Some(op.parts()).filter(|parts| !parts.is_empty()).map(|it| payload.packed_all(&it)).transpose()?;
        if !self.links.is_open(name) {
            self.connect()?;
            if self.links.purpose == Purpose::Change {
                self.mount_data(false, false)?;
                self.await_boot()?;
            }
        }
        let link = self.links.open.get_mut(name).context("the link is gone")?;
        match link.perform(op, attached, archive.as_deref(), stream, events) {
            Err(error) if error.is::<LinkLost>() => {
                self.links.close(name);
                Err(self.with_console(error))
            }
            answer => Ok(serde_json::from_value(answer?)?),
        }
    }

    fn machine(&self) -> Result<&'a Machine> {
        self.machine.with_context(|| format!("{} is not installed", self.node))
    }

    /// Opens the link that later requests take.
    pub fn connect(&mut self) -> Result<()> {
        let link = self.new_link()?;
        self.links.open.insert(self.machine()?.name().to_owned(), link);
        let is_guest = self.machine()?.is_owned() && self.machine()?.info().runs_cloud_init;
        let is_watched = is_guest && self.links.purpose == Purpose::Change && std::env::var_os(WATCH_GUESTS).is_some();
        if is_watched { self.call(Op::Watch) } else { Ok(()) }
    }

    /// A link of the caller's own.
    pub fn new_link(&self) -> Result<Link> {
        let (host, node, machine) = (self.host, self.node, self.machine()?);
        let is_down = || anyhow::Ok(machine.is_owned() && !machine.is_running(host)?);
        let reach = |boots: bool| {
            if boots {
                host.events.task(format!("Booting {node}"));
            }
            machine.power().start(host).and_then(|()| machine.connect(host, Purpose::Change))
        };
        let link = if self.links.purpose == Purpose::Change {
            let was_down = is_down()?;
            match reach(was_down) {
                // It had lost power, and its manager had not noticed yet.
                Err(_) if !was_down && is_down()? => reach(true),
                link => link,
            }
        } else {
            ensure!(machine.is_running(host)?, "{node} is stopped");
            machine.connect(host, Purpose::Observe)
        };
        link.map_err(|error| self.with_console(error))
    }

    pub fn mount_data(&mut self, format: bool, grow: bool) -> Result<()> {
        if self.machine()?.info().has_data_disk { self.call(Op::MountData { format, grow }) } else { Ok(()) }
    }

    /// Waits for the end of cloud-init, and gives its errors.
    pub fn await_boot(&mut self) -> Result<Option<String>> {
        let machine = self.machine()?;
        if !machine.info().runs_cloud_init {
            return Ok(None);
        }
        let (started, limit) = (Instant::now(), machine.info().boot_timeout());
        while started.elapsed() < limit {
            match self.call(Op::AwaitBoot)? {
                Boot::Busy => event::safe_point()?,
                Boot::Done => return Ok(None),
                Boot::Failed(errors) => return Ok(Some(errors)),
            }
        }
        bail!(self.with_console(anyhow!(
            "cloud-init did not finish within {} s; if it is only slow, give --set {}.boot_timeout_secs=SECONDS",
            limit.as_secs(),
            machine.name()
        )))
    }

    /// Adds to an error in reaching the machine what its console says.
    pub fn with_console(&self, error: anyhow::Error) -> anyhow::Error {
        match self.machine.filter(|_| self.links.purpose == Purpose::Change) {
            Some(_) if error.is::<event::Stopped>() => error,
            Some(machine) => match machine.diagnose(self.host, &error) {
                Some(console) => anyhow!("{}: {error:#}\n{console}", self.node),
                None => error,
            },
            None => error.context(self.node.to_string()),
        }
    }
}

struct LocalParts<'a, 'b> {
    stream: Mutex<Stream<'b>>,
    payload: &'a Payload,
    events: &'a Events,
}

impl Parts for LocalParts<'_, '_> {
    fn exchange(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        self.stream.lock().expect("no panic under this lock").exchange(bytes)
    }

    fn payload(&self) -> Result<Payload> {
        Ok(self.payload.clone())
    }

    fn progress(&self, bytes: u64) {
        self.events.progress(bytes);
    }
}
