//! Loads a project, and finds every mistake in it that can be seen before the trip.
//!
//! The top-level fields are checked in `installer`, and each entry by itself in `app`, `machine`, `module` or `value`.
//! Then `flow` walks the steps as an install would, for all that depends on their order.

mod app;
mod catalogue;
mod certificate;
mod checker;
mod cluster;
mod compose;
mod docs;
mod document;
mod flow;
mod image;
mod image_sources;
mod installer;
mod keys;
mod machine;
mod module;
mod names;
mod needs;
mod packages;
mod ports;
mod program;
mod quoting;
mod sensitive;
mod timeout;
mod tool;
mod value;

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use knarr::internal::flow::{Node, Read, written_steps};
use knarr::internal::product::{part, template};
use knarr::orchestration::{Flow, Step};
use knarr_stub::output;

use crate::manifest::{Manifest, as_ron};
use crate::project::{Project, Source};
use crate::pull::{Fetch, Puller};
use crate::stub::{Arch, Stub};
use catalogue::Catalogue;
use checker::Checker;
use document::{Document, Severity};
pub use packages::deb_tar;

pub use crate::project::MANIFEST;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  knarr check knarr.ron\n\nThe exit code is 2 if there is a mistake; warnings leave it 0."
)]
pub struct Check {
    /// The manifest, or its folder
    #[arg(default_value = MANIFEST)]
    manifest: PathBuf,
    /// Check for the architecture of this knarr-stub instead of this machine's
    #[arg(long, value_name = "FILE")]
    stub: Option<PathBuf>,
}

impl Check {
    pub fn run(&self) -> Result<()> {
        let options = Options { arch: Stub::arch_of(self.stub.as_deref())?, describes: true, ..Options::default() };
        let Project { product, needs, .. } = load(&self.manifest, &options)?;
        let needs = knarr::internal::needs::describe(&needs).join("\n  ");
        let needs = if needs.is_empty() { needs } else { format!("From the site:\n  {needs}\n") };
        output::print(format!("{needs}{} {}: no mistakes found\n", product.name, product.version))
    }
}

/// How a project is loaded.
#[derive(Default)]
pub struct Options<'a> {
    /// The architecture of the site.
    pub arch: Arch,
    /// A flow to take instead of the one that the manifest names.
    pub flow: Option<&'a Path>,
    pub fetch: Fetch,
    /// Whether to print what each Compose project and chart carries and reaches, even if there is a mistake.
    pub describes: bool,
}

/// Loads a manifest and all that it names. Prints every mistake and warning, and fails if there is a mistake.
pub fn load(path: &Path, options: &Options) -> Result<Project> {
    let path = if path.is_dir() { &path.join(MANIFEST) } else { path };
    ensure!(path.exists(), "there is no manifest at {}; `knarr init` writes one", path.display());
    let document = Document::read(path)?;
    let mut mistakes = Vec::new();
    let root = Node::parse(&as_ron(&document.text)).map_err(|mistake| mistakes.push(mistake)).ok();
    let manifest = root.as_ref().and_then(|root| Manifest::read(root, &mut mistakes));
    mistakes.iter().for_each(|mistake| document.add(Severity::Error, mistake));

    let (mut project, mut flow) = (Project::default(), None);
    if let Some(manifest) = &manifest {
        let folder = path.parent().unwrap_or(Path::new(""));
        let inputs = RefCell::new(vec![path.to_owned()]);
        let root = document.location(root.as_ref());
        let checker = Checker { manifest, root, folder, arch: options.arch, inputs, suggestions: Cell::new(0) };
        flow = match options.flow {
            Some(path) => Some(Document::read(path)?),
            None => checker.flow_document(),
        };
        let mut puller = Puller::new(folder, options.arch, options.fetch)?;
        project = checker.project(flow.as_ref(), &mut puller);
        puller.save_lock(!document.location(None).has_mistakes())?;
    }

    let mut errors = 0;
    for finding in [Some(document), flow].iter().flatten().flat_map(Document::take_findings) {
        match finding.severity {
            Severity::Error => output::error(finding.text + "\n"),
            Severity::Warning => output::warning(finding.text + "\n"),
        }
        errors += usize::from(finding.severity == Severity::Error);
    }
    if options.describes {
        output::print(&project.notes)?;
    }
    ensure!(errors == 0, "found {errors} mistake{}", if errors == 1 { "" } else { "s" });
    Ok(project)
}

impl Checker<'_> {
    fn flow_document(&self) -> Option<Document> {
        let location = self.root.get("flow");
        location.ok(Document::read(&self.file(&location, self.manifest.flow.as_ref()?)?))
    }

    fn project(self, flow: Option<&Document>, puller: &mut Puller) -> Project {
        let Self { manifest, root, .. } = &self;
        let mut project = Project::default();
        installer::check(&self, &mut project.product);
        let mut catalogue = Catalogue::check(&self, puller);
        let mut mistakes = Vec::new();
        let steps = flow.map(|flow| written_steps(&flow.text, &self.declared("modules"), &mut mistakes));
        let federated = steps.iter().flatten().any(|written| matches!(written.step, Some(Step::Federate { .. })));
        let images = image::check(&self, &mut catalogue.apps, federated, puller);
        let Some((flow, steps)) = flow.zip(steps) else { return project };
        mistakes.iter().for_each(|mistake| flow.add(Severity::Error, mistake));
        flow.location(None).require(!steps.is_empty() || !mistakes.is_empty(), "the flow has no steps; add one");
        let used = flow::check(&self, &catalogue, flow, &steps);
        project.flow = Flow::new(steps.into_iter().filter_map(|written| written.step));
        project.flow_text = flow.text.clone();
        needs::carry(&mut project, &catalogue);

        // A step that could not be read may be the one that uses it.
        let keep = |section: &str, name: &str| {
            let keep = used.contains(&(section, name.to_owned()));
            if !keep && mistakes.is_empty() {
                root.get(section).key(name).warn(format!("no step of the flow uses `{name}`, so it is left out"));
            }
            keep
        };
        for (name, machine) in catalogue.machines.into_iter().filter(|(name, _)| keep("machines", name)) {
            project.parts.extend(machine.parts);
            root.ok(packages::carry(&mut project, part::machine_packages(name), &machine.packages, false));
            project.product.machines.insert(name.to_owned(), machine.spec);
        }
        for (name, app) in catalogue.apps {
            project.catalogue.insert(name.to_owned(), (app.spec.clone(), app.bundle.clone().map(|it| it.path)));
            if keep("apps", name) {
                project.parts.extend(app.bundle.map(|bundle| (part::app(name), Source::Bundle(bundle))));
                project.packed_keys.extend(app.packed_keys);
                if let Some(compose) = app.compose {
                    project.notes += &compose.description;
                    project.gathered.push(compose.gathered);
                    project.copied.extend(compose.copied);
                }
                if let Some(objects) = app.cluster {
                    project.notes += &objects.description(name);
                    project.parts.extend(objects.program.map(|helm| (part::HELM.to_owned(), Source::Large(helm))));
                    project.gathered.push(objects.gathered);
                    project.copied.extend(objects.copied.filter(|chart| chart.is_dir()));
                }
                let on_host =
                    project.host_steps().any(|step| matches!(step, Step::InstallApp { spec } if spec == name));
                root.ok(packages::carry(&mut project, part::app_packages(name), &app.packages, on_host));
                project.product.apps.insert(name.to_owned(), app.spec);
            }
        }
        root.ok(packages::add_listing(&mut project));
        image::carry(manifest, images, &mut project, &used, |name| keep("images", name));
        for (kind, source) in catalogue.modules.into_iter().filter(|(kind, _)| keep("modules", kind)) {
            project.parts.extend(source.map(|source| (part::module(kind), source)));
            project.product.modules.insert(kind.to_owned(), manifest.modules[kind].spec.clone());
        }
        if let Some(text) = &manifest.description {
            let file = self.root.get("description").ok(project.generate(text.as_bytes()));
            project.parts.extend(file.map(|file| (part::DESCRIPTION.to_owned(), Source::File(file, 0o644))));
        }
        project.parts.extend(docs::check(&self).map(|source| (part::DOCS.to_owned(), source)));
        let expanded = serde_json::json!([project.product.apps, project.product.machines, project.flow.steps]);
        project.product.uses_filters = template::has_filter(&expanded);
        project.inputs = self.inputs.take();
        project
    }
}
