//! Bundled modules within a transaction. The site keeps each one's code and `data` until it is undone.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::context::Transaction;
use crate::fsx;
use crate::install::{Op, Payload};
use crate::module::{self, Action, Reply};
use crate::product::{ModuleSpec, part};
use crate::runtime::Node;
use crate::sha256::Sha256;
use crate::site::answers::Answers;
use crate::site::desired::DesiredState;
use crate::site::handle::Site;
use crate::site::journal::{Entry, Operation, Task};
use crate::site::state::AppliedModule;

impl AppliedModule {
    fn same_as(&self, other: &Self) -> bool {
        let key = |Self { node, code, spec, request, .. }: &Self| {
            (node.clone(), code.clone(), spec.clone(), request.step.clone(), request.vars.clone())
        };
        self.request.kind == other.request.kind && key(self) == key(other)
    }

    /// For the journal, which holds no secret.
    fn concealed(&self, answers: &Answers) -> Result<Box<Self>> {
        let module::Request { step, vars, data, .. } = &self.request;
        let (step, vars, data) = answers.conceal(&(step.clone(), vars.clone(), data.clone()))?;
        Ok(Box::new(Self { request: module::Request { step, vars, data, ..self.request.clone() }, ..self.clone() }))
    }

    pub(super) fn revealed(&self, answers: &Answers) -> Result<Self> {
        Ok(Self { request: answers.reveal(&self.request)?, ..self.clone() })
    }
}

/// Applies the module of the flow's step with the index `step`.
pub(crate) fn apply_module(
    tx: &mut Transaction,
    desired: &DesiredState,
    node: &Node,
    step: usize,
    spec: &ModuleSpec,
    request: module::Request,
) -> Result<Reply> {
    let answers = tx.release.answers.clone();
    let done = tx.operations(node).find_map(|done| match done {
        Operation::Applied { step: at, record, vars } if *at == step => Some((record.clone(), vars.clone())),
        _ => None,
    });
    if let Some((record, vars)) = done {
        tx.next.modules.push(record.revealed(&answers)?);
        let vars: BTreeMap<String, String> = answers.reveal(&vars)?;
        return Ok(Reply { summary: Some("applied before the interruption".to_owned()), vars, ..Reply::default() });
    }

    let (bytes, generation) = (desired.payload.read(&part::module(&request.kind))?, tx.next.generation);
    let (code, spec) = (hex::encode(Sha256::digest(&bytes)), spec.clone());
    let mut record = AppliedModule { node: node.clone(), code, spec, request, first: generation, last: generation };
    let path = code_path(&tx.site, &record.code);
    if !std::fs::read(&path).is_ok_and(|kept| kept == bytes) {
        fsx::write(&path, 0o600, &bytes)?;
    }
    // The same again needs no undoing, and its first `data` alone knows what was there before it.
    if let Some(same) =
        tx.next.modules.iter_mut().rfind(|applied| applied.last < generation && applied.same_as(&record))
    {
        same.last = generation;
        return run(&mut tx.site, &record, Action::Apply);
    }
    for (index, applied) in tx.site.state().modules.clone().iter().enumerate().rev() {
        if applied.last + 1 == generation && applied.node == *node && applied.request.kind == record.request.kind {
            tx.record(node, Operation::Displace(index))?;
        }
    }

    tx.record(node, Operation::Applying(record.concealed(&answers)?))?;
    let reply =
        run(&mut tx.site, &record, Action::Apply).or_else(|error| forget_unfinished(&mut tx.site).and(Err(error)))?;
    record.request.data = reply.data.clone();
    let applied = Operation::Applied { step, record: record.concealed(&answers)?, vars: answers.conceal(&reply.vars)? };
    tx.site.journal.push(Entry::On(node.clone(), applied))?;
    tx.next.modules.push(record);
    Ok(reply)
}

/// An `apply` that failed has nothing to undo, and one that was cut short is about to be repeated.
pub(super) fn forget_unfinished(site: &mut Site) -> Result<()> {
    match site.journal.entries() {
        [before @ .., Entry::On(_, Operation::Applying(_))] => site.journal.truncate(before.len()),
        _ => Ok(()),
    }
}

/// For a rollback: undoes what the installed release applied, last first.
pub(super) fn undo_installed(tx: &mut Transaction) -> Result<()> {
    let since = tx.site.state().current.as_ref().context("nothing is installed")?.since;
    tx.next.modules.retain(|applied| applied.first < since);
    tx.once(Task::UndoModules, |tx| {
        for (index, applied) in tx.site.state().modules.clone().iter().enumerate().rev() {
            let reachable = applied.node.is_host() || tx.site.machine_of(&applied.node).is_some();
            if applied.first >= since && reachable {
                tx.record(&applied.node, Operation::Displace(index))?;
                run(&mut tx.site, applied, Action::Undo)?;
            }
        }
        Ok(())
    })
}

/// The site's copy of the module with this digest.
pub(super) fn code_path(site: &Site, digest: &str) -> PathBuf {
    site.host.folder().join("modules").join(digest)
}

pub(super) fn run(site: &mut Site, applied: &AppliedModule, action: Action) -> Result<Reply> {
    let (kind, undoing) = (&applied.request.kind, action == Action::Undo);
    site.events().task(format!("{} module {kind}", if undoing { "Undoing" } else { "Running" }));
    let code = fs_err::read(code_path(site, &applied.code))?;
    ensure!(hex::encode(Sha256::digest(&code)) == applied.code, "the site's copy of module {kind} is damaged");
    let data = if undoing { applied.request.data.clone() } else { serde_json::Value::Null };
    let op =
        Op::Module { spec: applied.spec.clone(), call: module::Request { action, data, ..applied.request.clone() } };
    let reply: Reply = site.executor(&applied.node).call_with(op, &code, &Payload::default())?;
    site.events().log(kind, &reply.log);
    Ok(reply)
}
