//! ufw.

use anyhow::Result;

use super::rule::{self, Firewall, Passage, Rule};
use crate::net::Port;
use crate::process::{self, Command};

pub const NAME: &str = "ufw";

/// What `ufw status verbose` says.
pub struct Ufw(String);

fn command() -> Command {
    let mut command = process::command(NAME);
    command.env("LC_ALL", "C").env_remove("LANGUAGE");
    command
}

pub fn find() -> Result<Option<Box<dyn Firewall>>> {
    let is_enabled =
        std::fs::read_to_string("/etc/ufw/ufw.conf").is_ok_and(|it| it.lines().any(|it| it == "ENABLED=yes"));
    let status = (is_enabled && process::find(NAME).is_some()).then(|| command().args(["status", "verbose"]).run());
    Ok(status.transpose()?.filter(|it| it.contains("Status: active")).map(|it| Box::new(Ufw(it)) as _))
}

impl Firewall for Ufw {
    fn name(&self) -> &'static str {
        NAME
    }

    /// A port that is open to some addresses only counts as open. A new rule would take the place of one that refuses.
    fn passage(&self, port: Port) -> Passage {
        let names_it = |to: &str| to.split_whitespace().any(|word| rule::lists(word, port));
        let has = |actions: [&str; 2]| {
            self.0.lines().any(|line| actions.iter().any(|it| line.split_once(it).is_some_and(|(to, _)| names_it(to))))
        };
        if has([" ALLOW IN", " LIMIT IN"]) {
            Passage::Open
        } else if has([" DENY IN", " REJECT IN"]) {
            Passage::Forbidden
        } else if self.0.contains("allow (incoming)") {
            Passage::Open
        } else {
            Passage::Closed(vec![Rule {
                firewall: NAME.into(),
                port: rule::written(port),
                zone: String::new(),
                permanent: true,
            }])
        }
    }

    fn add(&self, rule: &Rule) -> Result<()> {
        command().args(["allow", &rule.port, "comment", "Opened by Knarr"]).run().map(drop)
    }
}

pub fn remove(rule: &Rule) -> Result<()> {
    process::find(NAME).map_or(Ok(()), |_| command().args(["delete", "allow", &rule.port]).run().map(drop))
}
