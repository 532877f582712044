//! Health checks, made on the app's own machine.

use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::hook;
use crate::product::Probe;
use crate::service::{Manager, ServiceSpec, Status};

const TRY_SECS: u32 = 10;
/// How long a patient probe keeps trying, and how long an app with no health check must stay up.
const PATIENCE: Duration = Duration::from_secs(1);

/// How an app is doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", content = "detail", rename_all = "snake_case")]
pub enum Condition {
    Healthy,
    /// It runs, but fails its health check.
    Unhealthy(String),
    Stopped,
    Failed(String),
    /// Its machine cannot be asked.
    Unknown(String),
}

impl std::fmt::Display for Condition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Healthy => write!(f, "healthy"),
            Self::Unhealthy(why) => write!(f, "unhealthy: {why}"),
            Self::Stopped => write!(f, "stopped"),
            Self::Failed(why) => write!(f, "failed: {why}"),
            Self::Unknown(why) => write!(f, "out of reach: {why}"),
        }
    }
}

/// The manager is asked last, so that another process on the app's port cannot answer for it.
pub(super) fn probe(manager: &Manager, service: &ServiceSpec, patient: bool) -> Result<Condition> {
    // A stopped app may be in its `migrate` hook, which an `Exec` check must not disturb.
    if !patient && let Some(down) = why_down(manager.status(service)?) {
        return Ok(down);
    }
    let until = Instant::now() + if patient { PATIENCE } else { Duration::ZERO };
    let answer = loop {
        let answer = service.health.as_ref().map(|health| try_once(manager, service, &health.probe));
        if matches!(answer, Some(Ok(()))) || Instant::now() >= until {
            break answer.unwrap_or(Ok(()));
        }
        std::thread::sleep(Duration::from_millis(50));
    };
    Ok(match (why_down(manager.status(service)?), answer) {
        (Some(down), _) => down,
        (None, Ok(())) => Condition::Healthy,
        (None, Err(why)) => Condition::Unhealthy(format!("{why:#}")),
    })
}

fn why_down(status: Status) -> Option<Condition> {
    match status {
        Status::Running { .. } => None,
        Status::Failed(why) => Some(Condition::Failed(why)),
        _ => Some(Condition::Stopped),
    }
}

fn try_once(manager: &Manager, service: &ServiceSpec, probe: &Probe) -> Result<()> {
    let timeout = Duration::from_secs(TRY_SECS.into());
    match probe {
        Probe::Tcp { port } => {
            let address = (Ipv4Addr::LOCALHOST, *port).into();
            TcpStream::connect_timeout(&address, timeout).with_context(|| format!("connect to {address}"))?;
        }
        Probe::Http { port, path, tls } => {
            let url = format!("{}://127.0.0.1:{port}{path}", if *tls { "https" } else { "http" });
            // The certificate names the site, not 127.0.0.1, and nothing secret is sent.
            let any_certificate = ureq::tls::TlsConfig::builder().disable_verification(true);
            let config = crate::https::client(any_certificate).timeout_global(Some(timeout)).build();
            let status = config.new_agent().get(&url).call().with_context(|| format!("GET {url}"))?.status();
            ensure!(status.as_u16() < 400, "GET {url} answers {status}");
        }
        Probe::Exec { argv } => hook::check(manager, service, argv, TRY_SECS)?,
    }
    Ok(())
}

/// The ports on which something listens, but at loopback addresses only.
pub(super) fn loopback_only(ports: &[u16]) -> Vec<u16> {
    let tables = ["tcp", "tcp6"].map(|table| std::fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default());
    let rows = tables.iter().flat_map(|table| table.lines()).map(|row| row.split_whitespace().collect::<Vec<_>>());
    // Addresses are in hexadecimal with each 32 bits reversed; state 0A is LISTEN.
    let listeners: Vec<&str> = rows.filter(|row| row.get(3) == Some(&"0A")).map(|row| row[1]).collect();
    let hidden = |port: &u16| {
        let suffix = format!(":{port:04X}");
        let addresses: Vec<&str> = listeners.iter().filter_map(|listener| listener.strip_suffix(&suffix)).collect();
        let loopback = |address: &&str| address.ends_with("7F") || *address == "00000000000000000000000001000000";
        !addresses.is_empty() && addresses.iter().all(loopback)
    };
    ports.iter().copied().filter(hidden).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_loopback_listener_is_told_from_none() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        assert_eq!(super::loopback_only(&[port, 0]), [port]);
    }
}
