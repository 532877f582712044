//! The image that each service wants, and how the build machine makes one that has `build:`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use knarr::internal::docker::{entries, text};
use knarr::internal::process::Command;
use serde_json::Value;

use crate::compose::{FOLDER, Project};
use crate::manifest::Compose;
use crate::stub::Arch;

pub struct WantedImage {
    /// As the project writes it, or as Compose calls what it builds.
    pub name: String,
    pub is_named: bool,
    /// The project says that it is never pulled.
    pub is_local: bool,
    pub build: Option<Build>,
}

/// Compose, on the vendor's own folder and with the vendor's own variables.
pub struct Build {
    program: PathBuf,
    options: Vec<OsString>,
    /// For those variables that the vendor has not set, and that Compose would miss.
    stand_ins: BTreeMap<String, String>,
}

impl Build {
    pub fn run(&self, service: &str, arch: Arch) -> Result<()> {
        knarr_stub::output::note(format!("Building the image of {service}"));
        let mut command = Command::new(&self.program);
        command.args(&self.options).args(["build", "--", service]).envs(&self.stand_ins);
        command.envs(
            (arch != Arch::default()).then(|| ("DOCKER_DEFAULT_PLATFORM", format!("linux/{}", arch.debian_name()))),
        );
        command
            .name("Compose")
            .share_process_group()
            .stdout(std::io::stderr())
            .spawn()?
            .finish()
            .context("cannot build its image")
    }
}

/// By service. A service that can be built is, since anyone may own its name on a registry.
pub(super) fn wanted_images(
    project: &Project,
    written: &Compose,
    (program, name): (&Path, &str),
    answers: &BTreeMap<String, String>,
    model: &Value,
) -> BTreeMap<String, WantedImage> {
    let mut options = vec![OsString::from(format!("--project-name={name}"))];
    options.extend(project.files.iter().flat_map(|file| ["--file".into(), project.source(file).into()]));
    options.extend(project.env_file.iter().flat_map(|file| ["--env-file".into(), project.source(file).into()]));
    options.extend(written.profiles.iter().map(|profile| format!("--profile={profile}").into()));
    let mut stand_ins = answers.clone();
    stand_ins
        .retain(|name, _| project.settings.get(name).is_none_or(String::is_empty) && std::env::var_os(name).is_none());
    let wanted = |(service, definition): (&String, &Value)| {
        let (image, build) = (definition["image"].as_str(), &definition["build"]);
        let recipe = text(&build["context"]).strip_prefix(FOLDER).map(|context| {
            project.source(context.trim_start_matches('/')).join(build["dockerfile"].as_str().unwrap_or("Dockerfile"))
        });
        let is_local = ["never", "build"].contains(&text(&definition["pull_policy"]));
        let has_recipe = recipe.is_none_or(|file| file.exists()) || build["dockerfile_inline"].is_string();
        let builds = build.is_object() && (image.is_none() || is_local || has_recipe);
        let wanted = WantedImage {
            name: image.map_or_else(|| format!("{name}-{}", service.to_lowercase()), str::to_owned),
            is_named: image.is_some(),
            is_local,
            build: builds.then(|| Build {
                program: program.to_owned(),
                options: options.clone(),
                stand_ins: stand_ins.clone(),
            }),
        };
        (service.clone(), wanted)
    };
    entries(&model["services"]).map(wanted).collect()
}
