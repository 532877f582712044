//! An `Ssh` machine: a server that the site has made itself.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::login::{AGENT_FOLDER, Login, missing_program};
use super::operator::OperatorLogin;
use crate::escape::shell;
use crate::fsx;
use crate::link::Link;
use crate::machine::capabilities::{Capabilities, Outputs, Teardown};
use crate::machine::config::MachineConfig;
use crate::machine::folder;
use crate::machine::host::Host;
use crate::machine::info::{Info, Ownership};
use crate::machine::provider::{Findings, History, Provider, Purpose, Resolve};
use crate::machine::transition::{Transition, Wording};
use crate::product::{Settings, SshSpec};
use crate::state::schema::{stored_struct, v1};

/// In the machine's folder once Knarr has begun to use the server. It holds a random id.
const IN_USE: &str = "in-use";
/// On the server, a file in this folder has that id as its name. So no other server is taken for it.
const MARKS: &str = "/var/lib/knarr-sites";
/// The `host` of a server that no longer exists.
const GONE: &str = "none";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Server {
    name: String,
    /// Where its apps are reached.
    address: String,
    settings: Settings,
}

stored_struct!(Server => v1::Server { name, address, settings });

impl Resolve for Server {
    type Spec = SshSpec;

    fn resolve(_: &SshSpec, host: &Host, config: &MachineConfig, _: Option<&Self>) -> Result<Self> {
        // The installed machine is reached in the new way too, since the old one may no longer lead there.
        for (key, value) in config.settings.own.iter().chain(&config.secrets) {
            host.logins.set(&config.name, key, value);
        }
        let mut server = Self { name: config.name.clone(), address: String::new(), settings: config.settings.clone() };
        let given = server.settings.own("address").map(str::to_owned);
        server.address = given.or_else(|| server.login(host).host_name()).unwrap_or_default();
        server.settings.own.retain(|key, _| ["host", "port", "user"].contains(&key.as_str()));
        Ok(server)
    }
}

impl Server {
    fn access(&self, host: &Host) -> BTreeMap<String, String> {
        self.settings.own.clone().into_iter().chain(host.logins.of(&self.name)).collect()
    }

    fn login(&self, host: &Host) -> OperatorLogin {
        OperatorLogin::new(&self.name, self.access(host))
    }

    fn is_gone(&self, host: &Host) -> bool {
        self.access(host).get("host").is_some_and(|name| name == GONE)
    }

    fn mark(&self, host: &Host) -> Option<String> {
        let id = std::fs::read_to_string(host.machine_folder(&self.name).join(IN_USE)).ok()?;
        Some(shell::quote(&format!("{MARKS}/{id}")))
    }

    /// Logs in, and sees that this is the server that the site has used.
    fn probe(&self, host: &Host) -> Result<()> {
        let login = self.login(host);
        let Some(mark) = self.mark(host) else { return login.probe() };
        let is_it = login.run(&format!("[ ! -e {mark} ] || echo marked"), &[])?.contains("marked");
        ensure!(is_it, "{login} is another server than the one that this site has used, since it lacks {mark}");
        Ok(())
    }

    /// Takes Knarr's own files off the server. Another product's run copies the agent again.
    fn leave(&self, host: &Host) -> Result<()> {
        let Some(mark) = self.mark(host).filter(|_| !self.is_gone(host)) else { return Ok(()) };
        fsx::remove(&host.machine_folder(&self.name).join(IN_USE))?;
        self.login(host).run(&format!("rm -rf {AGENT_FOLDER} {mark}; rmdir {MARKS} 2>/dev/null; true"), &[]).map(drop)
    }
}

fn describe(transition: Transition) -> &'static str {
    match transition {
        Transition::Create | Transition::CreateOnKeptData | Transition::Recreate | Transition::NewSystem => {
            "take it into use"
        }
        Transition::NewSettings | Transition::Redefine => "note the new way to it",
        Transition::Start => "it does not answer",
        Transition::Remove => "remove its apps, and leave it running with their data",
    }
}

impl Provider for Server {
    fn info(&self) -> Info<'_> {
        Info {
            description: format!("the server {}, over SSH", self.settings.own("host").unwrap_or("that the site names")),
            ..Info::new(&self.name, "ssh", &self.settings, Ownership::External, Wording::Custom(describe))
        }
    }

    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities { outputs: self, teardown: self, ..Capabilities::NONE }
    }

    fn preflight(&self, host: &Host, _: &MachineConfig, _: History) -> Result<Findings> {
        let (name, own) = (&self.name, std::env::consts::ARCH);
        let ask = || self.login(host).run("echo; uname -m; findmnt -no OPTIONS -T /opt 2>/dev/null; true", &[]);
        let problem = missing_program(name).or_else(|| match ask() {
            Err(error) => Some(format!("machine {name}: {error:#}")),
            Ok(facts) if !facts.lines().any(|line| line == own) => {
                Some(format!("machine {name} is no {own} server, as this installer needs"))
            }
            Ok(facts) => facts.contains("noexec").then(|| {
                format!("on machine {name}, /opt is mounted noexec, but programs go there: have it mounted without")
            }),
        });
        Ok(Findings { problems: Vec::from_iter(problem), ..Findings::default() })
    }

    fn obstacle(&self, host: &Host) -> Option<String> {
        let (name, error) = (&self.name, (!self.is_gone(host)).then(|| self.probe(host).err())??);
        Some(format!(
            "machine {name}: {error:#}. If the server is gone for good, `uninstall --set {name}.host={GONE}` goes on without it"
        ))
    }

    fn exists(&self, host: &Host) -> bool {
        host.machine_folder(&self.name).join(IN_USE).exists()
    }

    fn has_data(&self, host: &Host) -> bool {
        self.exists(host)
    }

    fn files(&self) -> Vec<String> {
        vec![IN_USE.to_owned()]
    }

    fn is_running(&self, host: &Host) -> Result<bool> {
        if self.is_gone(host) { Ok(false) } else { host.logins.answers(&self.name, &host.events, self.probe(host)) }
    }

    fn provision(&self, host: &Host, _: &MachineConfig) -> Result<()> {
        if self.exists(host) {
            return Ok(());
        }
        let id = format!("{:032x}", rand::random::<u128>());
        self.login(host).run(&format!("mkdir -p {MARKS} && : >{MARKS}/{id} && sync {MARKS}/{id} {MARKS}"), &[])?;
        fsx::write(&host.machine_folder(&self.name).join(IN_USE), 0o600, id)
    }

    fn connect(&self, host: &Host, purpose: Purpose) -> Result<Link> {
        self.login(host).connect(host.stub()?, Duration::ZERO, purpose.turn(host, &self.name).as_deref())
    }

    fn diagnose(&self, _: &Host, _: &anyhow::Error) -> Option<String> {
        None
    }

    fn prune(&self, host: &Host, in_use: Option<&str>, keep_data: bool) -> Result<()> {
        if in_use.is_some() || keep_data {
            return Ok(());
        }
        self.leave(host)?;
        folder::prune(host, self, None)
    }
}

impl Outputs for Server {
    fn values(&self, _: &Host) -> Result<BTreeMap<String, String>> {
        Ok([("address".to_owned(), self.address.clone())].into())
    }

    fn has_agent(&self, _: &Host) -> bool {
        true
    }
}

impl Teardown for Server {
    fn destroy(&self, host: &Host) -> Result<()> {
        if self.is_running(host)? { self.leave(host) } else { Ok(()) }
    }
}
