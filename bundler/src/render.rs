//! `knarr render`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use knarr::internal::install::{AppPlan, Loose, Payload};
use knarr::internal::product::part;
use knarr::internal::site::Answers;
use knarr::layout::Layout;
use knarr::orchestration::Step;
use knarr::service::{Backend, renderer_for};

use crate::check;

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  knarr render knarr.ron --app korp --service-manager openrc

Values have their defaults; one without shows as <name>. Secrets are never shown. The `release` in an image's tag
stands for a digest that an installer fills in.")]
pub struct Render {
    /// The manifest, or its folder
    #[arg(default_value = check::MANIFEST)]
    manifest: PathBuf,
    /// The app; needed where the manifest has several
    #[arg(long, value_name = "NAME")]
    app: Option<String>,
    /// systemd, systemd-user, openrc, runit, s6-rc, dinit, sysv, oci, quadlet, windows, kubernetes or detached
    #[arg(long, value_name = "M", default_value = "systemd")]
    service_manager: Backend,
    /// The root folder that the definition's paths start from
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// Print one JSON object, with `files`, `verbs` and `notes`
    #[arg(long)]
    json: bool,
}

impl Render {
    pub fn run(&self) -> Result<()> {
        let project = check::load(&self.manifest, &check::Options::default())?;
        let apps = &project.catalogue;
        let only = apps.keys().next().filter(|_| apps.len() == 1);
        let known = || apps.keys().cloned().collect::<Vec<_>>().join(", ");
        let name =
            self.app.as_ref().or(only).with_context(|| format!("name one of the apps with --app: {}", known()))?;
        let unknown =
            || format!("the manifest has no app `{name}`; {}", knarr::internal::text::suggest(name, apps.keys()));
        let (mut spec, bundle) = apps.get(name).cloned().with_context(unknown)?;
        let is_project = knarr::internal::product::compose::of(&spec).is_some();
        anyhow::ensure!(!is_project, "{name} is a Compose project, whose service is made on site");
        let has_objects = knarr::internal::product::cluster::of(&spec).is_some();
        anyhow::ensure!(!has_objects, "{name} has its own Kubernetes objects; on site, `plan` lists them");
        for step in &project.flow.steps {
            match step {
                Step::Configure { target, params } if target == name => spec.env.extend(params.clone()),
                _ => {}
            }
        }

        let mut payload = Payload::default();
        if let Some(bundle) = bundle {
            payload.add(part::app(name), Loose::Path(bundle));
        }
        let mut names = Answers::default().names(&project.product);
        names.lenient = true;
        names.secret.extend(project.product.values.iter().filter(|value| value.1.secret).map(|value| value.0.clone()));
        let layout = Layout::new(&self.root);
        let mut plan = AppPlan::resolve(&spec, &names, &layout, self.service_manager, &payload)?;
        anyhow::ensure!(
            plan.manager == self.service_manager,
            "{name} is a container image: use --service-manager oci, quadlet or kubernetes"
        );
        plan.service.image =
            plan.service.image.map(|image| format!("{}release", image.trim_end_matches(&plan.release)));

        let mut rendered = renderer_for(plan.manager).render(&plan.service, &layout)?;
        rendered.files.iter_mut().filter(|file| file.secret).for_each(|file| file.content.clear());
        let text = if self.json { serde_json::to_string_pretty(&rendered)? + "\n" } else { rendered.to_string() };
        knarr_stub::output::print(text)
    }
}
