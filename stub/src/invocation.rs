//! One run of one command: its options, its display, and its questions to the operator.

use std::cell::Cell;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use knarr::archive::Archive;
use knarr::internal::event::Events;
use knarr::internal::lifecycle::{self, Frontend, Installer, Options, Question};
use knarr::internal::link::Stub;
use knarr::internal::product::{Product, ValueSpec};
use knarr::internal::site::{Answers, DesiredState, PlanReport, Site};
use knarr::layout::Layout;
use knarr::service::Backend;
use knarr::trust::Signer;

use crate::args::Shared;
use crate::display::Display;
use crate::input::Input;
use crate::program::Program;
use crate::{exit, prompt, signal, signers};

pub struct Invocation<'a> {
    pub program: &'a Program,
    pub named_file: Option<&'a Path>,
    pub shared: &'a Shared,
    pub display: Display,
    pub input: Input<'a>,
    options: Options,
    /// Whether the installer that was opened can only go into a cluster.
    needs_cluster: Cell<bool>,
}

impl<'a> Invocation<'a> {
    /// Runs `body`, and turns its failure into a message and an exit code. With `changes`, `--json` is a stream.
    pub fn run(
        program: &'a Program,
        named_file: Option<&'a Path>,
        shared: &'a Shared,
        changes: bool,
        body: impl FnOnce(&Self) -> Result<u8>,
    ) -> ExitCode {
        let display = Display::new(shared.json, changes);
        let input = Input::new(program, named_file, shared, display.clone());
        let this = Self {
            program,
            named_file,
            shared,
            display,
            input,
            options: shared.options(),
            needs_cluster: Cell::default(),
        };
        body(&this)
            .and_then(|code| this.display.delivered().map(|()| code))
            .unwrap_or_else(|error| {
                let code = exit::code(&error);
                this.display.failure(code, &this.input.locate_damage(error));
                code
            })
            .into()
    }

    /// Opens the installer. Where a key is given or pinned, its signers must be trusted.
    pub fn open_checked(&self) -> Result<Installer> {
        lifecycle::judge(self, self.input.archive(self)?).inspect(|installer| self.note(installer))
    }

    /// Opens the installer, whose signers must be trusted. With `ask`, an operator may accept them.
    pub fn open_trusted(&self, ask: bool) -> Result<Installer> {
        let accept = |installer: &Installer, signer: &Signer| {
            Ok(ask && self.can_ask() && prompt::confirm(&signers::trust_question(installer, signer))?)
        };
        lifecycle::require_trust(self, self.input.archive(self)?, &accept).inspect(|installer| self.note(installer))
    }

    fn note(&self, installer: &Installer) {
        self.needs_cluster.set(DesiredState::of(installer.archive.clone()).is_ok_and(|it| it.product.needs_cluster()));
    }

    /// The name of the product that the command is about.
    pub fn product(&self) -> Result<String> {
        match (self.input.file, self.program) {
            (Some(_), _) => Ok(self.open_checked()?.product().to_owned()),
            (None, Program::Control { product, .. }) => Ok(product.clone()),
            _ => bail!("this is Knarr's stub alone, with no product; `knarr build` puts it in front of one"),
        }
    }

    /// That product's site, to look at.
    pub fn site(&self) -> Result<Site> {
        lifecycle::observe_site(self, &self.product()?)
    }

    fn can_ask(&self) -> bool {
        !self.shared.yes && prompt::at_terminal()
    }
}

impl Frontend for Invocation<'_> {
    fn options(&self) -> &Options {
        &self.options
    }

    fn manager(&self) -> Option<Backend> {
        self.options.manager.or(self.needs_cluster.get().then_some(Backend::Kubernetes))
    }

    fn events(&self) -> &Events {
        &self.display.events
    }

    fn layout(&self) -> Result<Layout> {
        match (&self.shared.root, self.program) {
            // The same site must have the same paths however it is named, and before it exists too.
            (Some(root), _) => Ok(Layout::new(crate::path::real(root).context("--root")?)),
            (None, Program::Control { layout, .. }) => Ok(layout.clone()),
            (None, _) => Layout::for_current_user(),
        }
    }

    fn stub(&self) -> Result<Option<Stub>> {
        Ok(match self.program {
            Program::Installer { file } if self.named_file.is_some() => Some(Stub::new(Archive::open(file)?.stub()?)),
            Program::Installer { .. } => Some(Stub::new(self.input.archive(self)?.stub()?)),
            Program::Control { file, .. } | Program::Bare { file } => Some(Stub::running(file)?),
            // Only machines need it, and they say so.
            Program::Bundler { stub } => std::fs::read(stub).ok().map(Stub::new),
        })
    }

    fn show_plan(&self, plan: &PlanReport) {
        self.display.report("plan", plan, format!("{} {plan}", console::style("Plan:").bold()));
        if !self.shared.json {
            plan.warnings.iter().for_each(|warning| self.display.events.warn(warning));
        }
    }

    /// From then on a signal stops the work at a safe point.
    fn approve(&self, question: Question) -> Result<()> {
        let question = match question {
            Question::Proceed => "Go ahead?".to_owned(),
            Question::Recover(what) => format!("An earlier {what} was interrupted. Finish or undo it now?"),
            Question::Trial { product, version } => {
                format!("Pause {product} for a snapshot, and try {version} on a copy of its data?")
            }
            Question::Uninstall { product, purge: true } => format!("Remove {product} and delete all its data?"),
            Question::Uninstall { product, purge: false } => format!("Remove {product}, and keep its data?"),
        };
        self.display.pause();
        match (self.shared.yes, prompt::at_terminal()) {
            (true, _) => {}
            (false, true) => ensure!(prompt::confirm(&question)?, "not confirmed; nothing is changed"),
            (false, false) => bail!("there is no terminal to ask \"{question}\" on, so nothing is changed; add --yes"),
        }
        signal::stop_at_safe_point()
    }

    fn ask_values(&self, answers: &mut Answers, product: &Product, missing: &[(&String, &ValueSpec)]) -> Result<()> {
        let flag = |(name, spec): &(&String, &ValueSpec)| {
            let option = if spec.file { format!("--set-file {name}=PATH") } else { format!("--set {name}=VALUE") };
            format!("\n  {option}  {}", prompt::hint(spec)).trim_end().to_owned()
        };
        ensure!(self.can_ask(), "these values have no answer:{}", missing.iter().map(flag).collect::<String>());
        self.display.pause();
        missing.iter().try_for_each(|(name, spec)| prompt::value(answers, product, name, spec))
    }
}
