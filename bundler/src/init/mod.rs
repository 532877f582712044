//! `knarr init`.

mod compose;
mod compose_values;
mod helm;
mod project;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use knarr::internal::fsx;

use crate::check::MANIFEST;
use crate::import::programs_in;
use project::product_name;

/// The folder of the sample app.
const SAMPLE: &str = "hello";

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  knarr init my-server\n  knarr init . --compose compose.yaml\n  knarr init shop --helm charts/shop"
)]
pub struct Init {
    /// Where to write them; nothing in it is overwritten
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// The files of a Compose project, which stay as they are [with none: those that Compose finds in DIR]
    #[arg(long, value_name = "FILE", num_args = 0..)]
    compose: Option<Vec<PathBuf>>,
    /// That project's variables [default: .env beside its first file]
    #[arg(long, value_name = "FILE", requires = "compose")]
    env_file: Option<PathBuf>,
    /// A profile of that project to include (repeatable)
    #[arg(long, value_name = "NAME", requires = "compose")]
    profile: Vec<String>,
    /// A Helm chart, which stays as it is: its folder, its .tgz, or oci://REGISTRY/NAME:VERSION
    #[arg(long, value_name = "CHART", conflicts_with = "compose")]
    helm: Option<String>,
}

impl Init {
    pub fn run(&self) -> Result<()> {
        let Self { dir, compose, env_file, profile, helm } = self;
        for name in [MANIFEST, "flow.ron"].into_iter().chain((compose.is_none() && helm.is_none()).then_some(SAMPLE)) {
            let path = dir.join(name);
            let rule = "so nothing was written; move it, or name another folder";
            ensure!(!fsx::exists(&path), "{} exists, {rule}", path.display());
        }
        match (compose, helm) {
            (Some(files), _) => compose::write(dir, files, env_file.as_deref(), profile),
            (None, Some(chart)) => helm::write(dir, chart),
            (None, None) => write_sample(dir),
        }
    }
}

/// Writes a project that builds and installs as it is.
fn write_sample(folder: &Path) -> Result<()> {
    let name = product_name(folder);
    let visible = |path: &PathBuf| !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b".");
    let in_use = fsx::entries(folder)?.iter().any(visible);
    let found: Vec<String> = programs_in(folder).iter().map(|program| fields_for(program)).collect();
    let hints: String = found.iter().map(|fields| format!("            //     {fields}\n")).collect();
    let hints = if found.is_empty() { hints } else { format!("            // Programs in this folder:\n{hints}") };
    let manifest = include_str!("knarr.ron").replace("NAME_HERE", &name).replace("            // HINTS_HERE\n", &hints);
    fsx::write(&folder.join(SAMPLE).join("run"), 0o755, include_str!("run"))?;
    fsx::write(&folder.join("flow.ron"), 0o644, include_str!("flow.ron").replace("NAME_HERE", &name))?;
    fsx::write(&folder.join(MANIFEST), 0o644, manifest)?;
    knarr_stub::output::print(next_steps(folder, &name, in_use, &found))
}

fn next_steps(folder: &Path, name: &str, in_use: bool, found: &[String]) -> String {
    // A bundle of "." carries all that is in the folder, so the key and the installer must then stay out of it.
    let (away, call) = if in_use { ("../", "../") } else { ("", "./") };
    let place = project::place(folder);
    let mut text = format!(
        "\
Wrote {MANIFEST}, flow.ron and a sample app, {SAMPLE}/run, in {place}. To try them there:

  knarr keygen {away}release.key
  knarr build {MANIFEST} --key {away}release.key -o {away}{name}.run
  {call}{name}.run install --trust {away}release.key.pub --root {away}trial
  {call}{name}.run uninstall --purge --root {away}trial

To install your own server, change `bundle`, `exec`, `args` and `health` in {MANIFEST}.
"
    );
    if !found.is_empty() {
        text += &format!("For a program that is in the folder already, write one of:\n\n  {}\n", found.join("\n  "));
    } else if in_use {
        text += "For a script in the folder, name its interpreter:\n\n  bundle: \".\", exec: \"/usr/bin/python3\", args: [\"server.py\"],\n";
    }
    text
}

/// The bundle is the program's folder, or the one above if that is `bin`.
fn fields_for(program: &str) -> String {
    let depth = if program.rsplit('/').nth(1) == Some("bin") { 2 } else { 1 };
    let cut = program.rmatch_indices('/').nth(depth - 1);
    let (bundle, exec) = cut.map_or((".", program), |(at, _)| (&program[..at], &program[at + 1..]));
    format!("bundle: {bundle:?}, exec: {exec:?},")
}
