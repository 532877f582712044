//! firewalld. A port must be in both its running and its permanent configuration, and a reload would drop the site's
//! other running rules.

use std::collections::BTreeMap;

use anyhow::Result;

use super::rule::{self, Firewall, Passage, Rule};
use crate::net::Port;
use crate::process::{self, command};

pub const NAME: &str = "firewalld";
const TOOL: &str = "firewall-cmd";
/// The zones of this host's own containers and guests.
const INNER_ZONES: [&str; 4] = ["docker", "libvirt", "libvirt-routed", "nm-shared"];

/// The ports that are open, by a zone and whether it is the permanent one. `None` stands for all.
pub struct Firewalld(BTreeMap<(String, bool), Option<Vec<String>>>);

fn is_running() -> bool {
    process::find(TOOL).is_some() && command(TOOL).arg("--state").succeeds()
}

pub fn find() -> Result<Option<Box<dyn Firewall>>> {
    if !is_running() {
        return Ok(None);
    }
    let mut zones = outer_zones(&command(TOOL).arg("--get-active-zones").run()?);
    if zones.is_empty() {
        zones.push(command(TOOL).arg("--get-default-zone").run()?.trim().to_owned());
    }
    let (mut open, mut services) = (BTreeMap::new(), BTreeMap::new());
    for (zone, permanent) in zones.into_iter().flat_map(|zone| [(zone.clone(), false), (zone, true)]) {
        let listing = in_zone(TOOL, &zone, permanent).arg("--list-all").run()?;
        let mut ports = field(&listing, "ports");
        for service in field(&listing, "services") {
            if !services.contains_key(&service) {
                let details = command(TOOL).arg(format!("--info-service={service}")).run()?;
                services.insert(service.clone(), field(&details, "ports"));
            }
            ports.extend(services[&service].clone());
        }
        ports.extend(rich_ports(&listing));
        open.insert((zone, permanent), (field(&listing, "target") != ["ACCEPT"]).then_some(ports));
    }
    Ok(Some(Box::new(Firewalld(open))))
}

fn in_zone(tool: &str, zone: &str, permanent: bool) -> process::Command {
    let mut command = command(tool);
    command.arg(format!("--zone={zone}")).args(permanent.then_some("--permanent"));
    command
}

/// The zones that have a network card.
fn outer_zones(active: &str) -> Vec<String> {
    let (mut zone, mut zones) = ("", Vec::new());
    for line in active.lines() {
        if !line.starts_with(' ') {
            zone = line.split(' ').next().unwrap_or_default();
        } else if line.trim_start().starts_with("interfaces:") && !INNER_ZONES.contains(&zone) {
            zones.push(zone.to_owned());
        }
    }
    zones
}

fn field(listing: &str, name: &str) -> Vec<String> {
    let line = listing.lines().find_map(|line| line.trim_start().strip_prefix(name)?.strip_prefix(':'));
    line.unwrap_or_default().split_whitespace().map(str::to_owned).collect()
}

/// A site that has opened a port to some addresses only must not have it opened to all.
fn rich_ports(listing: &str) -> impl Iterator<Item = String> {
    listing.lines().filter(|line| line.trim_start().starts_with("rule ") && line.contains(" accept")).filter_map(
        |line| {
            let value = |key| Some(line.split_once(key)?.1.split_once('"')?.0);
            Some(format!("{}/{}", value(" port port=\"")?, value(" protocol=\"")?))
        },
    )
}

impl Firewall for Firewalld {
    fn name(&self) -> &'static str {
        NAME
    }

    fn passage(&self, port: Port) -> Passage {
        let lacks =
            |open: &Option<Vec<String>>| open.as_ref().is_some_and(|it| !it.iter().any(|it| rule::lists(it, port)));
        let rule = |(zone, permanent): (String, bool)| Rule {
            firewall: NAME.into(),
            port: rule::written(port),
            zone,
            permanent,
        };
        let rules = Vec::from_iter(self.0.iter().filter(|(_, open)| lacks(open)).map(|(place, _)| rule(place.clone())));
        if rules.is_empty() { Passage::Open } else { Passage::Closed(rules) }
    }

    fn add(&self, Rule { port, zone, permanent, .. }: &Rule) -> Result<()> {
        in_zone(TOOL, zone, *permanent).arg(format!("--add-port={port}")).run().map(drop)
    }
}

pub fn remove(Rule { port, zone, permanent, .. }: &Rule) -> Result<()> {
    let mut command = match is_running() {
        true => in_zone(TOOL, zone, *permanent),
        false if *permanent && process::find(TOOL).is_some() => in_zone("firewall-offline-cmd", zone, false),
        false => return Ok(()),
    };
    command.arg(format!("--remove-port={port}")).run().map(drop)
}
