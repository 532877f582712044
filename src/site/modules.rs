//! Bundled modules within a change. The site keeps each one's code and `data` until it is undone.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::entry::{Deed, Entry};
use super::record::Applied;
use super::{Answers, Change, Order, Place, Site};
use crate::fsx;
use crate::install::{Op, Payload};
use crate::module::{Action, Reply, Request};
use crate::product::{ModuleSpec, part};
use crate::sha256::Sha256;

impl Applied {
    fn same_as(&self, other: &Self) -> bool {
        let key = |Self { place, code, spec, call, .. }: &Self| {
            (place.clone(), code.clone(), spec.clone(), call.step.clone(), call.vars.clone())
        };
        self.call.kind == other.call.kind && key(self) == key(other)
    }

    fn concealed(&self, answers: &Answers) -> Result<Box<Self>> {
        let Request { step, vars, data, .. } = &self.call;
        let (step, vars, data) = answers.conceal(&(step.clone(), vars.clone(), data.clone()))?;
        Ok(Box::new(Self { call: Request { step, vars, data, ..self.call.clone() }, ..self.clone() }))
    }

    pub(super) fn revealed(&self, answers: &Answers) -> Result<Self> {
        Ok(Self { call: answers.reveal(&self.call)?, ..self.clone() })
    }
}

impl Change {
    pub fn apply_module(
        &mut self,
        order: &Order,
        place: &Place,
        step: usize,
        spec: &ModuleSpec,
        call: Request,
    ) -> Result<Reply> {
        let code = order.payload.read(&part::module(&call.kind))?;
        let generation = self.next.generation;
        let digest = hex::encode(Sha256::digest(&code));
        let mut record = Applied {
            place: place.clone(),
            code: digest,
            spec: spec.clone(),
            call,
            first: generation,
            last: generation,
        };
        let answers = self.release.answers.clone();

        let done = self.deeds(place).find_map(|deed| match deed {
            Deed::Applied { step: at, record, vars } if *at == step => Some((record.clone(), vars.clone())),
            _ => None,
        });
        if let Some((record, vars)) = done {
            self.next.modules.push(record.revealed(&answers)?);
            let vars: BTreeMap<String, String> = answers.reveal(&vars)?;
            return Ok(Reply { summary: Some("applied before the interruption".to_owned()), vars, ..Reply::default() });
        }

        let path = self.site.module_file(&record);
        if !std::fs::read(&path).is_ok_and(|kept| kept == code) {
            fsx::write(&path, 0o600, &code)?;
        }
        // The same again needs no undoing, and its first `data` alone knows what was there before it.
        if let Some(same) =
            self.next.modules.iter_mut().rfind(|applied| applied.last < generation && applied.same_as(&record))
        {
            same.last = generation;
            return self.site.run_module(&record, Action::Apply);
        }
        let live = |applied: &Applied| {
            applied.last + 1 == generation && applied.place == *place && applied.call.kind == record.call.kind
        };
        let displaced: Vec<usize> =
            (0..self.site.state.modules.len()).filter(|&at| live(&self.site.state.modules[at])).collect();
        displaced.into_iter().rev().try_for_each(|at| self.record(place, Deed::Displace(at)))?;

        self.record(place, Deed::Applying(record.concealed(&answers)?))?;
        let reply = self
            .site
            .run_module(&record, Action::Apply)
            .or_else(|error| self.forget_unfinished_module().and(Err(error)))?;
        record.call.data = reply.data.clone();
        let deed = Deed::Applied { step, record: record.concealed(&answers)?, vars: answers.conceal(&reply.vars)? };
        self.site.journal.push(Entry::On(place.clone(), deed))?;
        self.next.modules.push(record);
        Ok(reply)
    }

    /// An `apply` that failed has nothing to undo, and one that was cut short is about to be repeated.
    pub(super) fn forget_unfinished_module(&mut self) -> Result<()> {
        match self.site.journal.entries() {
            [before @ .., Entry::On(_, Deed::Applying(_))] => self.site.journal.truncate(before.len()),
            _ => Ok(()),
        }
    }

    /// Undoes what the installed release applied, last first.
    pub(super) fn take_back_modules(&mut self) -> Result<()> {
        let since = self.site.current().context("nothing is installed")?.since;
        self.next.modules.retain(|applied| applied.first < since);
        self.once("take back modules", |change| {
            for (at, applied) in change.site.state.modules.clone().iter().enumerate().rev() {
                let reachable = applied.place.as_ref().is_none_or(|name| change.site.machine(name).is_some());
                if applied.first >= since && reachable {
                    change.record(&applied.place, Deed::Displace(at))?;
                    change.site.run_module(applied, Action::Undo)?;
                }
            }
            Ok(())
        })
    }
}

impl Site {
    pub(super) fn module_file(&self, applied: &Applied) -> std::path::PathBuf {
        self.host.folder().join("modules").join(&applied.code)
    }

    pub(super) fn run_module(&mut self, applied: &Applied, action: Action) -> Result<Reply> {
        let kind = &applied.call.kind;
        let undoing = matches!(action, Action::Undo);
        self.events().task(format!("{} module {kind}", if undoing { "Undoing" } else { "Running" }));
        let code = fs_err::read(self.module_file(applied))?;
        anyhow::ensure!(
            hex::encode(Sha256::digest(&code)) == applied.code,
            "the site's copy of module {kind} is damaged"
        );
        let data = if undoing { applied.call.data.clone() } else { serde_json::Value::Null };
        let op = Op::Module { spec: applied.spec.clone(), call: Request { action, data, ..applied.call.clone() } };
        let reply: Reply = self.call_with(&applied.place, op, &code, &Payload::default())?;
        self.events().log(kind, &reply.log);
        Ok(reply)
    }
}
