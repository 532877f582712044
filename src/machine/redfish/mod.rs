//! A physical server, installed from an ISO image through its BMC and then reached over SSH.

mod client;
mod drive;
mod install;
mod installation;
mod iso9660;
mod media;
mod preflight;
mod server;
#[cfg(test)]
mod tests;
mod tls;

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::kind::{Findings, Kind};
use super::ssh::Ssh;
use super::{Host, Purpose, Request, Transition};
use crate::fsx;
use crate::link::Link;
use crate::product::{RedfishSpec, Settings, part, redfish};
use crate::sha256::Sha256;
use client::{Access, Client};
use installation::{Installation, Stage};
use server::Server;

/// In the machine's folder: the ISO, for as long as it is served.
const MEDIA: &str = "media";
/// How long a change waits for a server that is installed, and may just be rebooting.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Redfish {
    name: String,
    /// Follows from the ISO and the `Seed`, and from nothing else.
    system: String,
    settings: Settings,
}

impl Redfish {
    pub(super) fn resolve(spec: &RedfishSpec, request: &Request) -> Self {
        let system = Sha256::digest(json!([spec.iso_sha256, request.config]).to_string());
        Self { name: request.name.clone(), system: hex::encode(&system[..8]), settings: request.settings.clone() }
    }

    fn address(&self) -> String {
        self.settings.lan_address().map(|address| address.to_string()).unwrap_or_default()
    }

    fn ssh(&self, host: &Host) -> Result<Ssh> {
        Ssh::new(&host.machine_folder(&self.name), &self.address(), 22)
    }

    fn required(&self, key: &str, form: &str) -> Result<&str> {
        self.settings.own(key).with_context(|| format!("`{key}` is not set: give --set {}.{key}={form}", self.name))
    }

    /// Logs in to the BMC and finds the server. Changes nothing.
    fn server(&self, host: &Host, request: &Request) -> Result<Server> {
        let (name, given) = (&self.name, |key| self.settings.own(key));
        let (origin, username) = (self.required("url", "https://BMC")?, self.required("username", "ACCOUNT")?);
        let password = request.secrets.get("password");
        let password =
            password.with_context(|| format!("`password` is not set: give --set-file {name}.password=FILE"))?;
        host.events.hide(password);
        let authorities = given("ca").map(redfish::authorities).transpose()?;
        let client = Client::log_in(Access {
            machine: name.clone(),
            origin: redfish::origin(origin)?,
            username: username.to_owned(),
            password: password.clone(),
            tls: tls::Tls::new(authorities, given("fingerprint").map(redfish::fingerprint).transpose()?)?,
            pause: Duration::from_secs(1),
        })?;
        let server = Server::find(client, given("system"))?;
        ensure!(
            given("serial").is_none_or(|serial| server.serial().is_some_and(|its| its.eq_ignore_ascii_case(serial))),
            "{} manages {}, which is not the one that {name}.serial names: check that and {name}.url",
            server.client,
            server.identity()
        );
        Ok(server)
    }

    fn listen(&self) -> Result<TcpListener> {
        let address = redfish::listening_address(self.required("serve", "ADDRESS_OF_THIS_HOST[:PORT]")?)?;
        TcpListener::bind(address).with_context(|| {
            format!(
                "cannot serve the ISO on {address}; {}.serve needs an address of this host, and a free port",
                self.name
            )
        })
    }

    fn installation(&self, host: &Host) -> Result<Option<Installation>> {
        Installation::load(&host.machine_folder(&self.name))
    }

    /// How far this very system has come.
    fn stage(&self, host: &Host) -> Option<Stage> {
        self.installation(host).ok()?.filter(|it| it.system == self.system).map(|it| it.stage)
    }

    /// Data is at stake only with the operator's word, which names the installation and so serves only once.
    fn check_consent(&self, host: &Host) -> Result<()> {
        let Some(old) = self.installation(host)?.filter(|old| old.stage == Stage::InUse) else { return Ok(()) };
        ensure!(
            self.settings.own("reinstall") == Some(&old.id),
            "its ISO or Seed has changed, so the server would be reinstalled and its apps' data lost. Copy off what \
             you need, then install this release with --set {}.reinstall={}",
            self.name,
            old.id
        );
        Ok(())
    }
}

impl Kind for Redfish {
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
        let bmc = self.settings.own("url").map(|url| format!(", BMC at {url}"));
        format!("server at {}{}", self.address(), bmc.unwrap_or_default())
    }

    fn words(&self, transition: Transition) -> &'static str {
        match transition {
            Transition::Create | Transition::CreateOnKeptData => "take it into use",
            Transition::NewSystem | Transition::Recreate => "a new system, without the data of the old",
            Transition::NewSettings | Transition::Redefine => "note its new settings",
            Transition::Start => "it does not answer",
            Transition::Remove => "leave it running, with its data",
        }
    }

    fn is_lasting(&self) -> bool {
        true
    }

    fn is_blank(&self, host: &Host) -> bool {
        self.stage(host) == Some(Stage::Installed)
    }

    /// Its first boot is over before the seed is ejected.
    fn runs_cloud_init(&self) -> bool {
        false
    }

    fn system_bytes(&self, host: &Host, request: &Request) -> Result<u64> {
        let iso = request.payload.measure(&part::machine(&self.name))?.unwrap_or_default();
        Ok(if self.exists(host) { 0 } else { iso.disk_bytes })
    }

    fn preflight(&self, host: &Host, request: &Request, _had_data: bool) -> Result<Findings> {
        preflight::examine(self, host, request)
    }

    fn exists(&self, host: &Host) -> bool {
        self.stage(host).is_some_and(|stage| stage != Stage::Begun)
    }

    fn has_data(&self, host: &Host) -> bool {
        self.exists(host)
    }

    /// Whether Knarr can log in. If not, the reason is given once, however often a command asks.
    fn is_running(&self, host: &Host) -> Result<bool> {
        static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        if !self.exists(host) {
            return Ok(false);
        }
        let Err(error) = self.ssh(host)?.run("true", &[]) else { return Ok(true) };
        let warning = format!("machine {}: {error:#}", self.name);
        if SAID.lock().expect("no panic under this lock").insert(warning.clone()) {
            host.events.warn(warning);
        }
        if error.is::<crate::event::Stopped>() { Err(error) } else { Ok(false) }
    }

    /// The ISO is unfolded only once it is sure to be needed.
    fn create(&self, _host: &Host, _request: &Request) -> Result<()> {
        Ok(())
    }

    fn provision(&self, host: &Host, request: &Request) -> Result<()> {
        if self.exists(host) {
            return Ok(());
        }
        install::run(self, host, request).with_context(|| format!("machine {}", self.name))
    }

    fn connect(&self, host: &Host, purpose: Purpose) -> Result<Link> {
        ensure!(self.exists(host), "the server no longer has this release's system: run the installer");
        self.ssh(host)?.connect(host.stub()?, if purpose == Purpose::Change { PATIENCE } else { Duration::ZERO })
    }

    /// The keys and the record of the installation last as long as the server's system does.
    fn tidy(&self, host: &Host, in_use: Option<&str>, _keep_data: bool) -> Result<()> {
        let folder = host.machine_folder(&self.name);
        fsx::remove(&folder.join(MEDIA))?;
        match self.installation(host)? {
            Some(it) if it.stage == Stage::Installed && in_use == Some(&it.system) => it.save(&folder, Stage::InUse),
            Some(_) => Ok(()),
            None => super::keep_only(host, &self.name, |_| false),
        }
    }

    /// The server keeps its system and stays on, but Knarr's key no longer opens it.
    fn purge(&self, host: &Host) -> Result<()> {
        if self.is_running(host)? { self.ssh(host)?.leave() } else { Ok(()) }
    }

    fn last_words(&self, _host: &Host, _error: &anyhow::Error) -> Option<String> {
        Some("The BMC shows the server's power and console.".to_owned())
    }
}
