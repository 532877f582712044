//! What a Terraform module creates. If its outputs name an SSH host, that is the machine which later steps act on.

mod workspace;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::fs::StatVfsMountFlags;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::seed::{self, Seed};
use super::ssh::{self, Keys, Ssh};
use super::{Findings, Host, Kind, Purpose, Request, Transition};
use crate::link::Link;
use crate::product::{Settings, TerraformSpec, part, template};
use crate::sha256::Sha256;
use crate::{fsx, process};
use workspace::{MODULE, STATE, Workspace};

/// Holds the `inputs` of the last apply, if that succeeded.
const APPLIED: &str = "applied";
const SEED_IMAGE: &str = "seed.img";
/// The module's own folder for what it makes on the host.
const DATA: &str = "data";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Terraform {
    name: String,
    /// Follows from the seed.
    system: String,
    /// Follows from the module, its providers, its program and its variables, secret ones aside.
    inputs: String,
    spec: TerraformSpec,
    settings: Settings,
}

fn parts(name: &str) -> [String; 3] {
    [part::machine(name), part::providers(name), part::terraform(name)]
}

impl Terraform {
    pub(super) fn resolve(spec: &TerraformSpec, request: &Request) -> Result<Self> {
        let hash = |what: Value| hex::encode(&Sha256::digest(what.to_string())[..8]);
        let mut inputs = vec![json!(request.config)];
        for part in parts(&request.name) {
            inputs.push(request.payload.measure(&part)?.unwrap_or_default().digest.into());
        }
        let names = &request.names;
        let public = |name: &str| if names.secret.contains(name) { Ok(String::new()) } else { names.text(name) };
        for text in spec.variables.values() {
            inputs.push(template::expand(text, public)?.into());
        }
        Ok(Self {
            name: request.name.clone(),
            system: hash(json!(request.config)),
            inputs: hash(inputs.into()),
            spec: spec.clone(),
            settings: request.settings.clone(),
        })
    }

    fn workspace(&self, host: &Host) -> Workspace {
        Workspace(host.machine_folder(&self.name))
    }

    /// The module's variables that Knarr has a value for. The seed's volume is looked for in `seed_folder`.
    fn variables(
        &self,
        host: &Host,
        request: &Request,
        keys: &Keys,
        seed_folder: &Path,
    ) -> Result<BTreeMap<String, String>> {
        let built_in = [
            keys.user_data(request.config.as_deref(), &[]),
            Seed::new(request, &self.system, Vec::new()).meta_data(),
            seed_folder.join(SEED_IMAGE).display().to_string(),
            self.name.clone(),
            host.machine_folder(&self.name).join(DATA).display().to_string(),
        ];
        let built_in = TerraformSpec::BUILT_IN.map(String::from).into_iter().zip(built_in);
        let mut variables: BTreeMap<_, _> = built_in.filter(|(name, _)| self.spec.built_in.contains(name)).collect();
        for (name, text) in &self.spec.variables {
            variables.insert(name.clone(), template::expand(text, |name| request.names.text(name))?);
        }
        Ok(variables)
    }

    fn prepare(&self, host: &Host, request: &Request, keys: &Keys, workspace: &Workspace) -> Result<()> {
        workspace.furnish(host, request)?;
        // A plan sees the volume that the machine has, so that its path shows as no change.
        let own = host.machine_folder(&self.name);
        let seed_folder = if own.join(SEED_IMAGE).exists() { &own } else { &workspace.0 };
        let user_data = keys.user_data(request.config.as_deref(), &[]);
        if self.spec.built_in.contains("seed_image") {
            let meta_data = Seed::new(request, &self.system, Vec::new()).meta_data();
            let volume = seed::fat_volume(&[("meta-data", meta_data.as_bytes()), ("user-data", user_data.as_bytes())])?;
            fsx::write(&workspace.0.join(SEED_IMAGE), 0o600, volume)?;
        }
        let uses_secret = |text: &String| {
            template::names(text).is_ok_and(|names| names.iter().any(|name| request.names.secret.contains(name)))
        };
        workspace.configure(&self.variables(host, request, keys, seed_folder)?, |name, value| {
            value == user_data || self.spec.variables.get(name).is_some_and(uses_secret)
        })
    }

    /// Terraform's plan, made in a copy so that the site stays as it is.
    fn plan(&self, host: &Host, request: &Request) -> Result<String> {
        let own = host.machine_folder(&self.name);
        let needed = self.system_bytes(host, request)?;
        let suits = |folder: &&Path| {
            rustix::fs::statvfs(*folder).is_ok_and(|disk| {
                !disk.f_flag.contains(StatVfsMountFlags::NOEXEC) && disk.f_bavail * disk.f_frsize > needed
            })
        };
        let temporary = std::env::temp_dir();
        let folders = [temporary.as_path()].into_iter().chain(own.ancestors()).filter(suits);
        let mut builder = tempfile::Builder::new();
        builder.prefix(".knarr-plan").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let scratch = { folders }.find_map(|folder| builder.tempdir_in(folder).ok()).with_context(|| {
            format!(
                "planning needs {} in a folder that allows programs: name one in TMPDIR",
                bytesize::ByteSize(needed)
            )
        })?;
        for entry in [MODULE, STATE, workspace::CARRIED].map(|name| own.join(name)).iter().filter(|it| it.exists()) {
            process::run(process::command("cp").arg("-a").arg(entry).arg(scratch.path()))?;
        }
        let workspace = Workspace(scratch.path().to_owned());
        self.prepare(host, request, &Keys::load(&own)?.map_or_else(Keys::generate, Ok)?, &workspace)?;
        host.events.task(format!("Asking Terraform for the plan of machine {}", self.name));
        workspace.plan()
    }

    fn ssh(&self, host: &Host) -> Result<Option<Ssh>> {
        let outputs = self.vars(host)?;
        let Some(address) = outputs.get("ssh_host") else { return Ok(None) };
        let port = outputs.get("ssh_port").map_or(Ok(22), |port| port.parse());
        Ssh::new(&host.machine_folder(&self.name), address, port.context("the output ssh_port is no port")?).map(Some)
    }
}

impl Kind for Terraform {
    fn name(&self) -> &str {
        &self.name
    }

    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn system(&self) -> &str {
        &self.system
    }

    fn summary(&self) -> String {
        "made by a Terraform module".to_owned()
    }

    fn words(&self, transition: Transition) -> &'static str {
        match transition {
            Transition::Create => "apply its module",
            Transition::CreateOnKeptData => "apply its module to the state that was kept",
            Transition::Start => "apply its module again, since it does not answer",
            Transition::Remove => "remove its apps; what Terraform made stays until `uninstall --purge`",
            _ => "apply its module again",
        }
    }

    fn is_lasting(&self) -> bool {
        true
    }

    fn is_destroyed_by_purge(&self) -> bool {
        true
    }

    fn has_agent(&self, host: &Host) -> bool {
        !matches!(self.ssh(host), Ok(None))
    }

    fn addresses(&self, host: &Host, ports: &[u16]) -> Vec<String> {
        let address = self.vars(host).unwrap_or_default().remove("address");
        address.iter().flat_map(|address| ports.iter().map(move |port| format!("{address}:{port}"))).collect()
    }

    fn vars(&self, host: &Host) -> Result<BTreeMap<String, String>> {
        let mut vars = BTreeMap::new();
        for (name, output) in self.workspace(host).outputs()?.unwrap_or_default() {
            let text = output.value.as_str().map_or_else(|| output.value.to_string(), str::to_owned);
            if output.sensitive {
                host.events.hide(&text);
            }
            vars.insert(name, text);
        }
        if let Some(address) = vars.get("ssh_host").cloned() {
            vars.entry("address".to_owned()).or_insert(address);
        }
        Ok(vars)
    }

    fn system_bytes(&self, _: &Host, request: &Request) -> Result<u64> {
        let bytes = |part: &String| Ok(request.payload.measure(part)?.unwrap_or_default().disk_bytes);
        parts(&self.name).iter().map(bytes).sum()
    }

    fn preflight(&self, host: &Host, request: &Request, had_data: bool) -> Result<Findings> {
        let (name, mut found) = (&self.name, Findings::default());
        found.problems.extend(ssh::problem(name).filter(|_| self.spec.ssh));
        let state = host.machine_folder(name).join(STATE);
        if had_data && !state.metadata().is_ok_and(|state| state.len() > 0) {
            let state = state.display();
            found.problems.push(format!("the state of machine {name} is missing: restore {state}, or its .backup"));
        } else if !request.payload.has(&part::terraform(name)) && workspace::site_program().is_none() {
            found.problems.push(format!("machine {name} needs tofu or terraform, and neither is on PATH: install one"));
        } else if request.installed.is_none() || !self.is_as_requested(host, request) {
            let names = self.spec.variables.values().flat_map(|text| template::names(text).unwrap_or_default());
            let complete = { names }.all(|name| request.names.known.contains_key(&name));
            match self.plan(host, request) {
                Ok(plan) => {
                    if plan.lines().any(|line| line.starts_with("Plan: ") && !line.contains(" 0 to destroy")) {
                        found.warnings.push(format!("Terraform will destroy or replace resources of machine {name}"));
                    }
                    let plan: String =
                        plan.lines().filter(|line| !line.is_empty()).map(|line| format!("\n    {line}")).collect();
                    found.changes.push(format!("Terraform's plan for machine {name}:{plan}"));
                }
                Err(error) if complete => found.problems.push(format!("machine {name}: {error:#}")),
                Err(error) => found
                    .warnings
                    .push(format!("machine {name} has no plan yet, as some of its variables are not known: {error:#}")),
            }
        }
        Ok(found)
    }

    fn exists(&self, host: &Host) -> bool {
        matches!(self.workspace(host).outputs(), Ok(Some(_)))
    }

    fn has_data(&self, host: &Host) -> bool {
        self.workspace(host).holds_resources()
    }

    fn is_running(&self, host: &Host) -> Result<bool> {
        Ok(self.ssh(host)?.is_none_or(|ssh| ssh.run("true", &[]).is_ok()))
    }

    fn is_defined(&self, host: &Host) -> bool {
        std::fs::read_to_string(host.machine_folder(&self.name).join(APPLIED)).is_ok_and(|done| done == self.inputs)
    }

    fn is_as_requested(&self, host: &Host, request: &Request) -> bool {
        let folder = host.machine_folder(&self.name);
        let same = || {
            let wanted = Keys::load(&folder)?.map(|keys| self.variables(host, request, &keys, &folder)).transpose()?;
            anyhow::Ok(wanted == self.workspace(host).variables()? && self.is_running(host)?)
        };
        self.is_defined(host) && same().unwrap_or(false)
    }

    fn create(&self, _: &Host, _: &Request) -> Result<()> {
        Ok(())
    }

    fn provision(&self, host: &Host, request: &Request) -> Result<()> {
        let workspace = self.workspace(host);
        fsx::remove(&workspace.0.join(APPLIED))?;
        fsx::make_dir(&workspace.0.join(DATA), 0o700)?;
        self.prepare(host, request, &Keys::mint(&workspace.0)?, &workspace)?;
        host.events.task(format!("Applying the Terraform module of machine {}", self.name));
        workspace.apply()?;
        fsx::write(&workspace.0.join(APPLIED), 0o600, &self.inputs)
    }

    fn left_behind(&self, host: &Host) -> Option<String> {
        let (name, folder) = (&self.name, host.machine_folder(&self.name));
        self.has_data(host).then(|| {
            format!(
                "what Terraform made for machine {name} stays, with its state in {}; `install` goes on from there, and `uninstall --purge` destroys it",
                folder.display()
            )
        })
    }

    fn connect(&self, host: &Host, purpose: Purpose) -> Result<Link> {
        let Some(ssh) = self.ssh(host)? else { bail!("no step can run on it, as its module has no output ssh_host") };
        ssh.connect(host.stub()?, if purpose == Purpose::Change { self.boot_timeout() } else { Duration::ZERO })
    }

    /// All that is here may be needed to destroy what the state holds.
    fn tidy(&self, host: &Host, in_use: Option<&str>, keep_data: bool) -> Result<()> {
        let needed = in_use.is_some() || keep_data || self.has_data(host);
        super::keep_only(host, &self.name, |_| needed)
    }

    fn purge(&self, host: &Host) -> Result<()> {
        if self.has_data(host) {
            host.events.task(format!("Destroying machine {}", self.name));
            let kept = || format!("machine {} is not destroyed, and its state is kept", self.name);
            self.workspace(host).destroy().with_context(kept)?;
        }
        Ok(())
    }

    fn last_words(&self, _: &Host, error: &anyhow::Error) -> Option<String> {
        error.is::<ssh::NoLogin>().then(|| {
            format!(
                "The module must give the machine `user_data` or `seed_image`, and its image needs cloud-init and \
                 sshd. If it is only slow, give --set {}.boot_timeout_secs=SECONDS",
                self.name
            )
        })
    }
}
