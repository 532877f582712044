//! Bringing a node's firewall into line with a product's ports.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::rule::{self, Firewall, Passage};
use super::{firewalld, ufw};
use crate::fsx;
use crate::layout::Layout;
use crate::net::Port;
use crate::state::document;
use crate::state::schema::v2::OpenedPorts;
use crate::system;

/// The setting by which the operator lets Knarr open ports.
pub const CONSENT: &str = "firewall.open";

pub fn parse_consent(text: &str) -> Result<bool> {
    match text {
        "true" | "yes" => Ok(true),
        "false" | "no" => Ok(false),
        _ => bail!("{CONSENT} must be true or false, not {text:?}"),
    }
}

/// The firewalls that are running. Only root can ask them.
pub fn running() -> Result<Vec<Box<dyn Firewall>>> {
    let finders = [firewalld::find, ufw::find].into_iter().filter(|_| system::is_root());
    finders.filter_map(|find| find().transpose()).collect()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub product: String,
    /// Those that clients must reach.
    pub ports: Vec<Port>,
    pub may_open: bool,
}

impl Request {
    /// Opens what is needed, and closes what Knarr has opened and is not. Gives a sentence for each port that stays closed.
    pub fn perform(&self, layout: &Layout) -> Result<Vec<String>> {
        let path = layout.state_dir().join("firewall").join(format!("{}.json", self.product));
        let mut opened: OpenedPorts = document::load(&path)?;
        let is_needed = |port: &String| self.may_open && self.ports.iter().any(|it| rule::written(*it) == *port);
        while let Some(at) = opened.rules.iter().position(|rule| !is_needed(&rule.port)) {
            let rule = opened.rules.remove(at);
            if rule.firewall == ufw::NAME { ufw::remove(&rule) } else { firewalld::remove(&rule) }?;
            document::save(&path, 0o600, &opened)?;
        }
        let mut closed = Vec::new();
        for firewall in if self.ports.is_empty() { Vec::new() } else { running()? } {
            for port in &self.ports {
                match firewall.passage(*port) {
                    Passage::Open => {}
                    Passage::Closed(rules) if self.may_open => {
                        // The record comes first, so that a kill leaves no port open for good.
                        opened
                            .rules
                            .extend(Vec::from_iter(rules.iter().filter(|it| !opened.rules.contains(it)).cloned()));
                        document::save(&path, 0o600, &opened)?;
                        rules.iter().try_for_each(|rule| firewall.add(rule))?;
                    }
                    passage => closed.extend(passage.warning(firewall.name(), *port)),
                }
            }
        }
        if opened.rules.is_empty() && path.exists() {
            fsx::remove(&path)?;
            path.parent().into_iter().for_each(fsx::remove_if_empty);
        }
        Ok(closed)
    }
}

impl Passage {
    /// For a port that Knarr leaves as it is.
    pub fn warning(&self, firewall: &str, port: Port) -> Option<String> {
        let remedy = match self {
            Self::Open => return None,
            Self::Closed(_) => format!("give --set {CONSENT}=true to have Knarr open it, or open it yourself"),
            Self::Forbidden => "a rule of the site's own refuses it, and Knarr leaves that alone".to_owned(),
        };
        Some(format!("{firewall} keeps port {port} closed to other machines: {remedy}"))
    }
}
