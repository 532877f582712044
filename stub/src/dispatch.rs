//! From parsed arguments to the function that runs the command.

use std::process::ExitCode;

use anyhow::Result;
use knarr::internal::lifecycle::KeyChange;
use knarr::internal::site::Switch;
use knarr::internal::trust::TrustedKey;

use crate::args::{
    CertificateAction, FileCommand, Key, On, OperateCommand, ProductCommand, Selected, Shared, TrustAction,
    TrustCommand, Which,
};
use crate::invocation::Invocation;
use crate::program::Program;
use crate::{backup, change, examine, export, inspect, operate, sequence, trust, values_template};
use knarr::internal::backup::Backup;

impl<F: Which> On<F> {
    fn run(&self, program: &Program, changes: bool, body: impl FnOnce(&Invocation) -> Result<u8>) -> ExitCode {
        Invocation::run(program, self.installer.file(), &self.shared, changes, body)
    }
}

impl<F: Which> FileCommand<F> {
    pub(crate) fn run(self, program: &Program) -> ExitCode {
        match self {
            Self::Install { options, more, trial } => options.on.run(program, true, |cli| match trial {
                true => change::trial(cli, &options.consent()),
                false if more.is_empty() => change::install(cli, &options.consent()),
                false => sequence::install(cli, &more),
            }),
            Self::Plan(options) => options.on.run(program, false, |cli| change::plan(cli, &options.consent())),
            Self::Verify { identity, rehearsal, on } => on.run(program, false, |cli| match cli.named_file {
                Some(file) if rehearsal.is_none() && Backup::is_one(file) => backup::verify(cli, file, &identity),
                _ => examine::verify(cli, rehearsal.as_deref()),
            }),
            Self::Inspect { sbom, on } => on.run(program, false, if sbom { examine::sbom } else { inspect::inspect }),
            Self::Export { format, output, on } => on.run(program, false, |cli| export::export(cli, format, &output)),
            Self::Extract { installer, to, paths, shared } => {
                On { installer, shared }.run(program, false, |cli| examine::extract(cli, &paths, &to))
            }
        }
    }
}

impl<F: Which> ProductCommand<F> {
    pub(crate) fn run(self, program: &Program) -> ExitCode {
        match self {
            Self::Status(on) => on.run(program, false, operate::status),
            Self::Rollback { restore_data, keep_data, on } => {
                on.run(program, true, |cli| change::rollback(cli, (restore_data || keep_data).then_some(restore_data)))
            }
            Self::Uninstall { purge, on } => on.run(program, true, |cli| change::uninstall(cli, purge)),
        }
    }
}

type Body<'a> = &'a dyn Fn(&Invocation) -> Result<u8>;

impl OperateCommand {
    pub(crate) fn run(self, program: &Program) -> ExitCode {
        let look = |shared: &Shared, body: Body| Invocation::run(program, None, shared, false, body);
        let switch = |Selected { name, shared }, switch| {
            Invocation::run(program, None, &shared, true, |cli| operate::switch(cli, name.as_deref(), switch))
        };
        match self {
            Self::Logs(options) => look(&options.selected.shared, &|cli| operate::logs(cli, &options)),
            Self::Start(selected) => switch(selected, Switch::Start),
            Self::Stop(selected) => switch(selected, Switch::Stop),
            Self::Restart(selected) => switch(selected, Switch::Restart),
            Self::Configure { regenerate, shared } => {
                Invocation::run(program, None, &shared, true, |cli| change::configure(cli, &regenerate))
            }
            Self::Certificate(CertificateAction::Ca(of)) => {
                look(&of.shared, &|cli| operate::certificate_authority(cli, of.name.as_deref()))
            }
            Self::Certificate(CertificateAction::Request(of)) => {
                look(&of.shared, &|cli| operate::certificate_request(cli, of.name.as_deref()))
            }
            Self::Values { template: true, shared, .. } => look(&shared, &values_template::print),
            Self::Values { reveal, shared, .. } => look(&shared, &|cli| operate::values(cli, reveal)),
            Self::Shell { machine, command, shared } => {
                look(&shared, &|cli| operate::shell(cli, machine.as_deref(), &command))
            }
            Self::Compose { app, args, shared } => look(&shared, &|cli| operate::compose(cli, &app, &args)),
            Self::Backup { output, to, shared } => {
                Invocation::run(program, None, &shared, true, |cli| backup::backup(cli, &output, &to))
            }
            Self::Restore { backup: file, identity, options } => options.on.run(program, true, |cli| {
                change::restore(cli, &file, &backup::identities(&identity), &options.consent())
            }),
            Self::History(shared) => look(&shared, &operate::history),
            Self::Support(shared) => look(&shared, &operate::support),
        }
    }
}

impl TrustCommand {
    pub(crate) fn run(self, program: &Program) -> ExitCode {
        let with_keys = |Key { key, shared }, change: fn(Vec<TrustedKey>) -> KeyChange| {
            Invocation::run(program, None, &shared, true, |cli| trust::change(cli, &change(TrustedKey::load(&key)?)))
        };
        let Self::Trust(action) = self;
        match action {
            TrustAction::List(shared) => Invocation::run(program, None, &shared, false, trust::list),
            TrustAction::Add(key) => with_keys(key, KeyChange::Add),
            TrustAction::Revoke(key) => with_keys(key, KeyChange::Revoke),
            TrustAction::Threshold { count, shared } => {
                Invocation::run(program, None, &shared, true, |cli| trust::change(cli, &KeyChange::Threshold(count)))
            }
        }
    }
}
