//! Getting a request to its place: the host, the cluster, or a machine over its link.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;

use super::{Place, Site};
use crate::event::{self, Events};
use crate::install::{Boot, Op, Parts, Payload, Target};
use crate::link::LinkLost;
use crate::machine::Purpose;

impl Site {
    pub(super) fn call<T: DeserializeOwned>(&mut self, place: &Place, op: Op) -> Result<T> {
        self.call_with(place, op, &[], &Payload::default())
    }

    /// Has a machine carry out a request. A run that may change the site powers the machine on if need be.
    pub(super) fn call_with<T: DeserializeOwned>(
        &mut self,
        place: &Place,
        op: Op,
        attached: &[u8],
        payload: &Payload,
    ) -> Result<T> {
        if let Some(answer) = self.ask_cluster(place, &op)? {
            return Ok(serde_json::from_value(answer)?);
        }
        let events = self.events().clone();
        let answer = match place {
            None => Target::host(self.layout()).perform(&op, attached, &LocalParts { payload, events: &events })?,
            Some(name) => {
                let archive = op.part().map(|part| payload.packed(&part)).transpose()?;
                if !self.links.contains_key(name) {
                    self.connect(name)?;
                    if self.purpose == Purpose::Change {
                        self.mount_data(name, false, false)?;
                        self.await_boot(name)?;
                    }
                }
                let link = self.links.get_mut(name).context("the link is gone")?;
                match link.perform(op, attached, archive.as_deref(), &events) {
                    Err(error) if error.is::<LinkLost>() => {
                        self.links.remove(name);
                        return Err(self.with_console(name, error));
                    }
                    answer => answer?,
                }
            }
        };
        Ok(serde_json::from_value(answer)?)
    }

    pub(super) fn connect(&mut self, name: &str) -> Result<()> {
        let machine = self.machine(name).with_context(|| format!("machine {name} is not installed"))?;
        let (host, changing) = (&self.host, self.purpose == Purpose::Change);
        let is_down = || anyhow::Ok(machine.is_owned() && !machine.is_running(host)?);
        let reach = |boots: bool| {
            if boots {
                host.events.task(format!("Booting machine {name}"));
            }
            machine.power().start(host).and_then(|()| machine.connect(host, Purpose::Change))
        };
        let link = if changing {
            let was_down = is_down()?;
            match reach(was_down) {
                // It had lost power, and its manager had not noticed yet.
                Err(_) if !was_down && is_down()? => reach(true),
                link => link,
            }
        } else {
            ensure!(machine.is_running(host)?, "machine {name} is stopped");
            machine.connect(host, Purpose::Observe)
        };
        let link = link.map_err(|error| self.with_console(name, error))?;
        self.links.insert(name.to_owned(), link);
        Ok(())
    }

    pub(super) fn mount_data(&mut self, name: &str, format: bool, grow: bool) -> Result<()> {
        if self.machine(name).is_some_and(|machine| machine.info().has_data_disk) {
            self.call::<()>(&Some(name.to_owned()), Op::MountData { format, grow })?;
        }
        Ok(())
    }

    /// Waits for the end of cloud-init, and gives its errors.
    pub(super) fn await_boot(&mut self, name: &str) -> Result<Option<String>> {
        let Some(limit) = self.machine(name).filter(|it| it.info().runs_cloud_init).map(|it| it.info().boot_timeout())
        else {
            return Ok(None);
        };
        let started = Instant::now();
        while started.elapsed() < limit {
            match self.call(&Some(name.to_owned()), Op::AwaitBoot)? {
                Boot::Busy => event::safe_point()?,
                Boot::Done => return Ok(None),
                Boot::Failed(errors) => return Ok(Some(errors)),
            }
        }
        let error = anyhow!(
            "cloud-init did not finish within {} s; if it is only slow, give --set {name}.boot_timeout_secs=SECONDS",
            limit.as_secs()
        );
        bail!(self.with_console(name, error))
    }

    pub(super) fn with_console(&self, name: &str, error: anyhow::Error) -> anyhow::Error {
        match self.machine(name).filter(|_| self.purpose == Purpose::Change) {
            Some(_) if error.is::<event::Stopped>() => error,
            Some(machine) => match machine.diagnose(&self.host, &error) {
                Some(words) => anyhow!("machine {name}: {error:#}\n{words}"),
                None => error,
            },
            None => error.context(format!("machine {name}")),
        }
    }
}

struct LocalParts<'a> {
    payload: &'a Payload,
    events: &'a Events,
}

impl Parts for LocalParts<'_> {
    fn unfold(&self, part: &str, to: &Path) -> Result<()> {
        self.payload.unfold(part, to, &|bytes| self.events.progress(bytes))
    }
}
