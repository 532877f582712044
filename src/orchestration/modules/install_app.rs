//! `InstallApp(spec: ...)`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use crate::install::{self, Loose};
use crate::orchestration::context::{RunContext, StepOutcome};
use crate::orchestration::flow::Step;
use crate::orchestration::steering::{SteeringModule, not_mine};
use crate::product::{ComponentSpec, part};
use crate::service::{Backend, Rendered, renderer_for};
use crate::site::transaction;

/// Installs, starts and health-checks an app on the current machine.
///
/// Its outcome's `data` has `mode`, `backend`, `files` (the service definition, secrets aside), `unit` (the text of
/// the first) and `verbs` (the commands that enable and start it, in order). The mode is `installed`; or, with `boot`
/// off, `tree_built` where there is a bundle and a `work_dir`, and else `render_only`.
#[derive(Clone, Debug, Default)]
pub struct InstallAppModule {
    /// The service manager. `None` is the one that runs on the machine, or systemd while `boot` is off.
    pub backend: Option<Backend>,
    specs: BTreeMap<String, ComponentSpec>,
    bundles: BTreeMap<String, PathBuf>,
}

impl InstallAppModule {
    /// Adds an app to its catalogue.
    #[must_use]
    pub fn with_spec(mut self, spec: ComponentSpec) -> Self {
        self.specs.insert(spec.name.clone(), spec);
        self
    }

    /// Gives the app `name` its bundle: a folder.
    #[must_use]
    pub fn with_bundle(mut self, name: impl Into<String>, folder: impl AsRef<Path>) -> Self {
        self.bundles.insert(name.into(), folder.as_ref().to_owned());
        self
    }

    /// Chooses the service manager.
    #[must_use]
    pub fn with_backend(mut self, backend: Backend) -> Self {
        self.backend = Some(backend);
        self
    }

    /// Gives the app's name, and whether it is in the catalogue.
    fn declare<'a>(&self, step: &'a Step, context: &mut RunContext) -> Result<(&'a str, bool)> {
        let Step::InstallApp { spec: name } = step else { return Err(not_mine(self, step)) };
        let session = &mut context.session;
        let Some(spec) = self.specs.get(name).or(session.desired.product.apps.get(name)).cloned() else {
            return Ok((name, false));
        };
        if let Some(bundle) = self.bundles.get(name) {
            anyhow::ensure!(bundle.is_dir(), "the bundle of {name}, {}, is not a folder", bundle.display());
            session.desired.payload.add(part::app(name), Loose::Path(bundle.clone()));
        }
        if session.lacks.is_empty() || !context.boot {
            session.desired.declared.add_step(session.step, &session.node, &spec, self.backend);
        }
        Ok((name, true))
    }
}

impl SteeringModule for InstallAppModule {
    fn kind(&self) -> &str {
        "InstallApp"
    }

    fn plan(&self, step: &Step, context: &mut RunContext) -> Result<()> {
        self.declare(step, context).map(drop)
    }

    fn run(&self, step: &Step, context: &mut RunContext) -> Result<StepOutcome> {
        let (name, known) = self.declare(step, context)?;
        let (node, mut needs) = (context.session.node.clone(), context.lacks());
        needs.extend((!known).then(|| format!("the app {name}, from a manifest or from `with_spec`")));
        let Some(declared) = context.session.desired.declared.app(&node, name).cloned() else {
            return Ok(StepOutcome::lacking(format!("{name} is not installed"), needs));
        };
        if let Some(machine) = node.machine().filter(|_| context.boot) {
            context.bring_up(machine)?;
        }
        let names = context.names();
        if context.boot {
            let (tx, desired) = context.transaction()?;
            let plan = transaction::install_app(tx, desired, &declared, &names)?.plan;
            let rendered = renderer_for(plan.manager).render(&plan.service, &node.layout(tx.site.layout()))?;
            let outcome = StepOutcome::done(format!("{name} is healthy on {node}"));
            return Ok(outcome.with_data(data("installed", name, plan.manager, &rendered)));
        }

        let (layout, desired) = (context.layout()?, &context.session.desired);
        let plan =
            desired.resolve_app(&declared, &names, &layout, desired.manager.unwrap_or(Backend::SystemdSystem))?.plan;
        let bundled = desired.payload.has(&part::app(name));
        if bundled && context.work_dir.is_some() {
            let rendered = install::build_tree(&plan, &declared.spec.hooks, &layout, &desired.payload)?;
            let outcome = StepOutcome::lacking(format!("the tree of {name} is built; it is not started"), needs);
            return Ok(outcome.with_data(data("tree_built", name, plan.manager, &rendered)));
        }
        needs.extend(
            (!bundled && !Path::new(&declared.spec.exec).is_absolute()).then(|| format!("a bundle for {name}")),
        );
        // The unit is for a machine of the app's own, where it runs under its account.
        let mut service = plan.service;
        service.user = Some(declared.spec.account()).filter(|_| plan.manager != Backend::SystemdUser);
        let rendered = renderer_for(plan.manager).render(&service, &layout)?;
        let outcome = StepOutcome::lacking(format!("the service of {name} is rendered; nothing is installed"), needs);
        Ok(outcome.with_data(data("render_only", name, plan.manager, &rendered)))
    }
}

fn data(mode: &str, app: &str, backend: Backend, rendered: &Rendered) -> serde_json::Value {
    let public: Vec<_> = rendered.files.iter().filter(|file| !file.secret).collect();
    let files: Vec<_> = public.iter().map(|file| json!({"path": file.path, "content": file.content})).collect();
    let unit = public.first().map(|file| &file.content);
    json!({"mode": mode, "app": app, "backend": backend.to_string(), "unit": unit, "files": files, "verbs": rendered.verbs})
}
