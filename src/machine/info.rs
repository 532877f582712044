//! The plain facts about a machine.

use super::transition::Wording;
use crate::net::Endpoint;
use crate::product::{Forward, Settings};
use crate::service::{Backend, ServiceSpec};

/// How much of a machine is Knarr's.
///
/// Knarr never discards or switches off a machine that is not `Owned`. A failed change is undone inside it, step by
/// step; `stop` and `uninstall` stop and remove its apps; and a later install takes it as it is, if it exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ownership {
    /// It lives on the host, and Knarr may switch it off or discard its system.
    Owned,
    /// Knarr has had it made elsewhere, and only `uninstall --purge` destroys it, with all that is in it.
    Provisioned,
    /// Knarr only uses it. It outlasts `uninstall --purge`.
    External,
}

/// What follows from a machine's record alone.
pub(crate) struct Info<'a> {
    pub name: &'a str,
    /// Changes when the machine needs a new system, on which nothing is installed.
    pub system_id: &'a str,
    pub settings: &'a Settings,
    pub ownership: Ownership,
    pub wording: Wording,
    /// What it is, for people, without its forwards.
    pub description: String,
    /// The host's addresses that lead to it.
    pub forwards: &'a [Forward],
    /// Its own service on the host, with that service's manager.
    pub service: Option<(Backend, &'a ServiceSpec)>,
    /// What it takes of the host's memory.
    pub memory_mib: u32,
    /// Whether the agent must mount a data disk at each boot.
    pub has_data_disk: bool,
    /// Whether it is ready only once cloud-init has ended.
    pub runs_cloud_init: bool,
    /// Whether its loopback address is the host's.
    pub shares_host_network: bool,
}

impl<'a> Info<'a> {
    /// A machine that takes nothing of the host, and is ready as soon as its agent answers.
    pub(super) fn new(
        name: &'a str,
        system_id: &'a str,
        settings: &'a Settings,
        ownership: Ownership,
        wording: Wording,
    ) -> Self {
        Self {
            name,
            system_id,
            settings,
            ownership,
            wording,
            description: String::new(),
            forwards: &[],
            service: None,
            memory_mib: 0,
            has_data_disk: false,
            runs_cloud_init: false,
            shares_host_network: false,
        }
    }

    /// Its size and its ways in, for people.
    pub fn summary(&self) -> String {
        // On the host's network the apps' own ports count as forwards, but nothing is published.
        let published = self.forwards.iter().filter(|_| !self.shares_host_network);
        published.fold(self.description.clone(), |text, it| format!("{text}, port {} at {}", it.guest_port(), it.host))
    }

    /// What it may listen on at the host.
    pub fn host_endpoints(&self) -> Vec<Endpoint> {
        let published = self.forwards.iter().map(Forward::endpoint);
        match self.shares_host_network {
            true => published.flat_map(|endpoint| Endpoint::everywhere(endpoint.port)).collect(),
            false => published.collect(),
        }
    }

    pub fn boot_timeout(&self) -> std::time::Duration {
        std::time::Duration::from_secs(self.settings.boot_timeout_secs.into())
    }
}
