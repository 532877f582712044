//! A server's record, and the ways to its BMC and its system that follow from its settings.

use std::net::TcpListener;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::client::{Access, Client};
use super::installation::{Installation, Stage};
use super::server::Server;
use crate::https::{Tls, Verifier};
use crate::machine::config::{MachineConfig, short_hash};
use crate::machine::host::Host;
use crate::machine::provider::Resolve;
use crate::machine::ssh::SshClient;
use crate::product::{RedfishSpec, Settings, redfish};
use crate::state::schema::{stored_struct, v1};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Redfish {
    pub name: String,
    /// Follows from the ISO and the `Seed`, and from nothing else.
    pub system: String,
    pub settings: Settings,
}

stored_struct!(Redfish => v1::Redfish { name, system, settings });

impl Resolve for Redfish {
    type Spec = RedfishSpec;

    fn resolve(spec: &RedfishSpec, _: &Host, config: &MachineConfig, _: Option<&Self>) -> Result<Self> {
        let system = short_hash(json!([spec.iso_sha256, config.cloud_config]).to_string(), 8);
        Ok(Self { name: config.name.clone(), system, settings: config.settings.clone() })
    }
}

impl Redfish {
    pub(super) fn address(&self) -> String {
        self.settings.lan_address().map(|address| address.to_string()).unwrap_or_default()
    }

    pub(super) fn ssh(&self, host: &Host) -> Result<SshClient> {
        SshClient::new(&host.machine_folder(&self.name), &self.address(), 22)
    }

    fn required(&self, key: &str, form: &str) -> Result<&str> {
        self.settings.own(key).with_context(|| format!("`{key}` is not set: give --set {}.{key}={form}", self.name))
    }

    /// Logs in to the BMC and finds the server. Changes nothing.
    pub(super) fn server(&self, host: &Host, config: &MachineConfig) -> Result<Server> {
        let (name, given) = (&self.name, |key| self.settings.own(key));
        let (origin, username) = (self.required("url", "https://BMC")?, self.required("username", "ACCOUNT")?);
        let password = config.secrets.get("password");
        let password =
            password.with_context(|| format!("`password` is not set: give --set-file {name}.password=FILE"))?;
        host.events.hide(password);
        let authorities = given("ca").map(redfish::authorities).transpose()?;
        let fingerprint = given("fingerprint").map(redfish::fingerprint).transpose()?;
        let client = Client::log_in(Access {
            machine: name.clone(),
            origin: redfish::origin(origin)?,
            username: username.to_owned(),
            password: password.as_str().into(),
            tls: Tls::new(Verifier::new(authorities.unwrap_or_default()).or_pinned(fingerprint), None)?,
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

    pub(super) fn listen(&self) -> Result<TcpListener> {
        let address = redfish::listening_address(self.required("serve", "ADDRESS_OF_THIS_HOST[:PORT]")?)?;
        TcpListener::bind(address).with_context(|| {
            format!(
                "cannot serve the ISO on {address}; {}.serve needs an address of this host, and a free port",
                self.name
            )
        })
    }

    pub(super) fn installation(&self, host: &Host) -> Result<Option<Installation>> {
        Installation::load(&host.machine_folder(&self.name))
    }

    /// How far this very system has come.
    pub(super) fn stage(&self, host: &Host) -> Option<Stage> {
        self.installation(host).ok()?.filter(|it| it.system == self.system).map(|it| it.stage)
    }

    pub(super) fn is_installed(&self, host: &Host) -> bool {
        self.stage(host).is_some_and(|stage| stage != Stage::Begun)
    }

    /// Data is at stake only with the operator's word, which names the installation and so serves only once.
    pub(super) fn check_consent(&self, host: &Host) -> Result<()> {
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
