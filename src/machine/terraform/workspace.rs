//! A folder in which OpenTofu or Terraform runs: the module, its providers, its variables and its state.

use std::collections::BTreeMap;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::log::kept;
use crate::machine::config::MachineConfig;
use crate::machine::folder::CONSOLE;
use crate::machine::host::Host;
use crate::process::{self, Command};
use crate::product::part;
use crate::{event, fsx, text};

/// The working folder. It stays, with all that the module has written there.
pub(super) const MODULE: &str = "module";
pub(super) const STATE: &str = "terraform.tfstate";
pub(super) const PROVIDERS: &str = "providers";
const PROGRAM: &str = "program";
const VARIABLES: &str = "variables.tfvars.json";
/// Lists the files in the working folder that came from the installer.
pub(super) const CARRIED: &str = "carried.json";
const OUTPUTS: &str = "outputs.json";
/// A module that is being unpacked.
const INCOMING: &str = "incoming";

/// The names that Knarr and the program use in a workspace.
pub(super) fn files() -> impl Iterator<Item = String> {
    let own = [MODULE, STATE, PROVIDERS, PROGRAM, VARIABLES, CARRIED, OUTPUTS, INCOMING].map(String::from);
    own.into_iter().chain([format!("{STATE}.backup"), format!(".{STATE}.lock.info")])
}

pub(super) struct Workspace(pub PathBuf);

#[derive(Deserialize)]
pub(super) struct Output {
    pub value: Value,
    pub sensitive: bool,
}

/// The site's own program.
pub(super) fn site_program() -> Option<PathBuf> {
    ["tofu", "terraform"].into_iter().find_map(process::find)
}

impl Workspace {
    /// Puts a release's module, providers and program in the place of those before.
    pub fn unpack_module(&self, host: &Host, config: &MachineConfig) -> Result<()> {
        let (module, incoming, name) = (self.0.join(MODULE), self.0.join(INCOMING), &config.name);
        config.unpack(host, &part::machine(name), &incoming)?;
        let mut files = Vec::new();
        for entry in walkdir::WalkDir::new(&incoming) {
            let entry = entry?;
            files.extend((!entry.file_type().is_dir()).then_some(entry.path().strip_prefix(&incoming)?.to_owned()));
        }
        let before: Vec<PathBuf> = self.read(CARRIED)?.unwrap_or_default();
        // A lock file that `init` wrote would hold the next release to this one's providers.
        for file in before.iter().map(PathBuf::as_path).chain([".terraform.lock.hcl", ".terraform"].map(Path::new)) {
            fsx::remove(&module.join(file))?;
        }
        fsx::write(&self.0.join(CARRIED), 0o600, serde_json::to_vec(&files)?)?;
        for file in &files {
            fsx::make_dir(module.join(file).parent().unwrap_or(&module), 0o755)?;
            fs_err::rename(incoming.join(file), module.join(file))?;
        }
        fsx::remove(&incoming)?;

        if config.payload.has(&part::providers(name)) {
            config.unpack(host, &part::providers(name), &incoming)?;
            self.take_providers(&incoming)?;
        }
        fsx::remove(&self.0.join(PROGRAM))?;
        if config.payload.has(&part::terraform(name)) {
            config.unpack(host, &part::terraform(name), &self.0.join(PROGRAM))?;
        }
        if let Some(program) = self.carried_program() {
            fs_err::set_permissions(program, std::fs::Permissions::from_mode(0o755))?;
        }
        fsx::make_dir(&self.0.join(PROVIDERS), 0o755)?;
        // What an `apply` makes before a power cut can be destroyed only with these files.
        fsx::sync_all_of(&self.0)
    }

    /// Each provider of a mirror, which lies at `HOST/NAMESPACE/TYPE`, takes the place of its earlier versions. One that the
    /// release has dropped stays, since nothing else can destroy what it has made.
    fn take_providers(&self, mirror: &Path) -> Result<()> {
        let providers =
            walkdir::WalkDir::new(mirror).min_depth(3).max_depth(3).into_iter().collect::<Result<Vec<_>, _>>()?;
        for provider in providers {
            let to = self.0.join(PROVIDERS).join(provider.path().strip_prefix(mirror)?);
            fsx::remove(&to)?;
            fsx::make_dir(to.parent().unwrap_or(&self.0), 0o755)?;
            fs_err::rename(provider.path(), to)?;
        }
        fsx::remove(mirror)
    }

    fn carried_program(&self) -> Option<PathBuf> {
        Some(self.0.join(PROGRAM).join(part::TERRAFORM_FILE)).filter(|program| program.exists())
    }

    /// Writes the variables, marks the `secret` ones as sensitive, and keeps the state here whatever the module says.
    pub fn configure(&self, variables: &BTreeMap<String, String>, secret: impl Fn(&str, &str) -> bool) -> Result<()> {
        let sensitive = variables.iter().filter(|(name, value)| secret(name, value));
        let sensitive: Vec<Value> = sensitive.map(|(name, _)| json!({name: {"sensitive": true}})).collect();
        let backend = json!({"backend": {"local": {"path": format!("../{STATE}")}}});
        let mut overrides = json!({"terraform": backend});
        if !sensitive.is_empty() {
            overrides["variable"] = sensitive.into();
        }
        // Overrides apply in the order of their names.
        fsx::write(&self.0.join(MODULE).join("zz_knarr_override.tf.json"), 0o600, overrides.to_string())?;
        fsx::write(&self.0.join(VARIABLES), 0o600, serde_json::to_vec(variables)?)
    }

    pub fn variables(&self) -> Result<Option<BTreeMap<String, String>>> {
        self.read(VARIABLES)
    }

    /// Those of the last apply that succeeded.
    pub fn outputs(&self) -> Result<Option<BTreeMap<String, Output>>> {
        self.read(OUTPUTS)
    }

    /// Whether the state may stand for something that exists. One that cannot be read may.
    pub fn holds_resources(&self) -> bool {
        let empty = |state: Value| state["resources"].as_array().is_some_and(Vec::is_empty);
        !self.read(STATE).is_ok_and(|state| state.is_none_or(empty))
    }

    fn read<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.0.join(name);
        let parse = || serde_json::from_slice(&fs_err::read(&path)?).context(format!("{} is damaged", path.display()));
        path.exists().then(parse).transpose()
    }

    pub fn plan(&self) -> Result<String> {
        self.act(&["plan"])
    }

    pub fn apply(&self) -> Result<()> {
        let applied = self.act(&["apply", "-auto-approve"]);
        fsx::sync_all_of(&self.0)?;
        applied?;
        fsx::write(&self.0.join(OUTPUTS), 0o600, self.command()?.args(["output", "-json"]).run()?)
    }

    pub fn destroy(&self) -> Result<()> {
        self.act(&["destroy", "-auto-approve"]).map(drop)
    }

    fn act(&self, verb: &[&str]) -> Result<String> {
        // With a folder of plugins, `init` asks no registry.
        self.run(&["init", &format!("-plugin-dir=../{PROVIDERS}")])?;
        // The program of a run that was killed may still be at work.
        self.run(&[verb, &[&format!("-var-file=../{VARIABLES}"), "-lock-timeout=10m"]].concat())
    }

    fn command(&self) -> Result<Command> {
        let program = self.carried_program().or_else(site_program);
        let program = program.context("neither tofu nor terraform is on PATH: install one")?;
        let mut command = process::command(program.to_str().context("the path of its program is not UTF-8")?);
        // Providers may need the operator's variables, but these would redirect state, plugins or logs.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"TF_")) {
            command.env_remove(name);
        }
        command.envs([("CHECKPOINT_DISABLE", "1"), ("TF_IN_AUTOMATION", "1"), ("TF_CLI_CONFIG_FILE", "/dev/null")]);
        command.current_dir(self.0.join(MODULE));
        Ok(command)
    }

    /// Gives what the program printed. It prints to a file, so that it can save its state even if Knarr is killed.
    fn run(&self, args: &[&str]) -> Result<String> {
        let log = kept::open_under(&self.0.join(CONSOLE), &format!("Running {}", args[0]))?.into_file();
        let start = log.metadata()?.len();
        let mut command = self.command()?;
        let mut child = command.args(args).args(["-no-color", "-input=false"]).output_to(log)?.spawn()?;
        let mut go_on = Ok(());
        let status = child.wait_with(Duration::from_millis(50), |child| {
            if go_on.is_ok() {
                go_on = event::safe_point();
                // One interrupt lets it end cleanly. A second could cost the state.
                if go_on.is_err() {
                    child.signal(Signal::INT)?;
                }
            }
            Ok(())
        })?;
        go_on?;
        let (mut log, mut printed) = (fs_err::File::open(self.0.join(CONSOLE))?, Vec::new());
        log.seek(SeekFrom::Start(start))?;
        log.read_to_end(&mut printed)?;
        let printed = text::printable(&String::from_utf8_lossy(&printed));
        let errors = printed.find("\nError: ").map_or(&*printed, |first| &printed[first..]);
        ensure!(
            status.success(),
            "Terraform's {} failed:\n{}",
            args[0],
            text::last_lines(errors.trim().as_bytes(), 40)
        );
        Ok(printed)
    }
}
