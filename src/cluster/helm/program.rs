//! Running Helm. It comes out of the installer into memory, and so do its values, which thus reach no disk and no argument.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::post_renderer::POST_RENDER;
use crate::cluster::images::Mirror;
use crate::cluster::source::Source;
use crate::fsx;
use crate::install::{ClusterPlan, Payload};
use crate::process::{self, Command};
use crate::product::cluster::{CHART, VALUES};
use crate::product::{part, yaml_data};
use crate::service::kubernetes::Cluster;

/// Knarr's own fields win over those that someone has changed by hand. Helm would otherwise go on as it began a release,
/// and refuse the second flag for one that Helm 3 has made.
const SERVER_SIDE: [&str; 2] = ["--server-side=true", "--force-conflicts"];

/// A chart with all that it is rendered from.
pub struct Chart<'a> {
    pub payload: Payload,
    pub part: &'a str,
    pub plan: &'a ClusterPlan,
    pub mirror: Mirror,
}

/// Helm, for one run on one release.
pub struct Helm<'a> {
    command: Command,
    release: &'a str,
    source: Source<'a>,
    timeout: String,
    home: TempDir,
    /// The files in memory that the run reads.
    open: Vec<File>,
}

/// A command for Helm that reads none of this user's own settings, and writes only into `home`.
pub fn command(program: &Path, home: &Path) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        if upper.starts_with("HELM_") || upper.ends_with("_PROXY") {
            command.env_remove(name);
        }
    }
    let folders = ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUBECACHEDIR"];
    command.name("helm").envs(folders.map(|name| (name, home)));
    command
}

/// Fails unless `program` is Helm 4 or later. Helm 3 keeps a chart's hooks from its post-renderer.
pub fn check_version(program: &Path) -> Result<()> {
    let version = Command::new(program).args(["version", "--short"]).run()?;
    let major = version.trim_start_matches('v').split('.').next().and_then(|major| major.parse::<u32>().ok());
    ensure!(major >= Some(4), "{} is Helm {}, and Knarr needs Helm 4", program.display(), version.trim());
    Ok(())
}

impl<'a> Helm<'a> {
    pub fn new(cluster: &Cluster, release: &'a str, source: Source<'a>, timeout_secs: u32) -> Result<Self> {
        let (open, program) = match source.find(|payload| payload.has(part::HELM))? {
            Some(payload) => {
                process::in_memory("helm", &payload.read(part::HELM)?).map(|(file, path)| (vec![file], path))?
            }
            None => {
                let program = process::find("helm")
                    .context("this needs Helm 4: run it from an installer that carries Helm, or install that")?;
                check_version(&program).map(|()| (Vec::new(), program))?
            }
        };
        let (home, access) = (tempfile::Builder::new().prefix("knarr-helm.").tempdir()?, &cluster.access);
        let mut command = command(&program, home.path());
        command.env("KUBECONFIG", &access.kubeconfig);
        command.args([format!("--kube-context={}", access.context), format!("--namespace={}", access.namespace)]);
        Ok(Self { command, release, source, timeout: format!("--timeout={timeout_secs}s"), home, open })
    }

    /// The path at which Helm and its children find a file in this process's memory.
    fn share(&mut self, file: File) -> String {
        let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        self.open.push(file);
        path
    }

    /// Adds the release, the chart, its values and the post-renderer to the command.
    fn with_chart(&mut self, chart: &Chart, divert: Option<&str>) -> Result<()> {
        let folder = self.home.path().join("app");
        chart.payload.unfold(chart.part, &folder, &|_| ())?;
        self.command.arg(self.release).arg(folder.join(CHART));
        let vendors = chart.plan.objects(&fs_err::read_to_string(folder.join(VALUES))?)?;
        for values in
            vendors.iter().map(crate::service::kubernetes::yaml::document).chain(chart.plan.site_override.clone())
        {
            let path = self.share(process::memory_file_with(values.as_bytes())?);
            self.command.arg(format!("--values={path}"));
        }

        let stub = self.source.stub.context("a chart needs knarr-stub as its post-renderer, and none was given")?;
        let stub = self.share(process::in_memory("knarr-stub", stub.bytes())?.0);
        let (plugins, settings) = (self.home.path().join("plugins"), self.home.path().join("mirror.json"));
        let args =
            Vec::from_iter([POST_RENDER, settings.to_str().context("TMPDIR is not UTF-8")?].into_iter().chain(divert));
        let plugin = json!({
            "apiVersion": "v1", "name": "knarr", "version": "1.0.0", "type": "postrenderer/v1", "runtime": "subprocess",
            "runtimeConfig": {"platformCommand": [{"command": stub, "args": args}]},
        });
        fsx::make_dir(&plugins.join("knarr"), 0o700)?;
        fs_err::write(plugins.join("knarr/plugin.yaml"), plugin.to_string())?;
        fs_err::write(&settings, serde_json::to_vec(&chart.mirror)?)?;
        self.command.env("HELM_PLUGINS", plugins).arg("--post-renderer=knarr");
        Ok(())
    }

    /// The chart's objects and hooks. They are taken from the post-renderer, since Helm would go on to refuse a kind that
    /// is yet to be defined, and an object that is yet to be adopted.
    pub fn render(mut self, chart: &Chart, is_upgrade: bool) -> Result<Vec<Value>> {
        let output = self.share(process::memory_file_with(b"")?);
        self.command.args(["template", "--dry-run=server", "--skip-crds"]).args(is_upgrade.then_some("--is-upgrade"));
        self.with_chart(chart, Some(&output))?;
        let ran = self.command.run();
        let stream = fs_err::read_to_string(&output)?;
        if stream.is_empty() {
            ran?;
        }
        let mut objects = yaml_data::objects(&stream, "the rendered chart", &mut yaml_data::as_written)?;
        for annotations in
            objects.iter_mut().filter_map(|object| object.pointer_mut("/metadata/annotations")?.as_object_mut())
        {
            annotations.retain(|name, _| !name.starts_with("postrenderer.helm.sh/"));
        }
        Ok(objects)
    }

    /// Installs or upgrades, and waits for the hooks alone. With `takes_over`, objects that exist become the release's.
    pub fn upgrade(mut self, chart: &Chart, takes_over: bool) -> Result<()> {
        self.command.args(["upgrade", "--install", "--reset-values", "--skip-crds", "--hide-notes", &self.timeout]);
        self.command.args(SERVER_SIDE).args(takes_over.then_some("--take-ownership"));
        self.with_chart(chart, None)?;
        self.command.run().map(drop)
    }

    pub fn roll_back(mut self, revision: u64, with_hooks: bool) -> Result<()> {
        self.command.args(["rollback", self.release, &revision.to_string(), &self.timeout]).args(SERVER_SIDE);
        self.command.args((!with_hooks).then_some("--no-hooks")).run().map(drop)
    }

    pub fn uninstall(mut self) -> Result<()> {
        self.command
            .args(["uninstall", self.release, "--ignore-not-found", "--wait=legacy", &self.timeout])
            .run()
            .map(drop)
    }
}
