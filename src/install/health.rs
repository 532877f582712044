//! Health checks, made on the app's own machine.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::plan::AppPlan;
use super::probe::{found_nobody, try_once};
use crate::net::{self, Listener, Port};
use crate::product::Health;
use crate::service::status::may_have_ended_well;
use crate::service::{Manager, ServiceSpec, Status, age, sockets_under};

/// How long the try may take that follows a slow failure.
const RETRY_SECS: u32 = 10;
const FOREGROUND: &str = "if it goes into the background, give it the option that keeps it in the foreground";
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
pub(super) fn probe(manager: &Manager, plan: &AppPlan, patient: bool) -> Result<Condition> {
    let service = &plan.service;
    // A stopped app may be in its `migrate` hook, which an `Exec` check must not disturb.
    if !patient && let Some(down) = why_down(manager.status(service)?) {
        return Ok(down);
    }
    let until =
        Instant::now() + if patient { PATIENCE.saturating_sub(head_start(manager, plan)?) } else { Duration::ZERO };
    let answer = loop {
        let answer = service.health.as_ref().map(|health| check(manager, service, health, patient));
        if matches!(answer, Some(Ok(()))) || Instant::now() >= until {
            break answer.unwrap_or(Ok(()));
        }
        std::thread::sleep(Duration::from_millis(50));
    };
    Ok(match (manager.status(service)?, answer) {
        (Status::Failed(why), _) if patient && may_have_ended_well(&why) => {
            Condition::Failed(format!("{why}; {FOREGROUND}"))
        }
        (Status::Running { .. }, Ok(())) => Condition::Healthy,
        (Status::Running { pid }, Err(why)) => {
            let elsewhere = pid.filter(|_| found_nobody(&why)).and_then(where_it_listens);
            Condition::Unhealthy(format!("{why:#}{}", elsewhere.unwrap_or_default()))
        }
        (down, _) => why_down(down).unwrap_or(Condition::Stopped),
    })
}

/// How long an app with no health check has stayed up while others of its group were started and watched.
fn head_start(manager: &Manager, plan: &AppPlan) -> Result<Duration> {
    if plan.group.is_none() || plan.service.health.is_some() {
        return Ok(Duration::ZERO);
    }
    let Status::Running { pid } = manager.status(&plan.service)? else { return Ok(Duration::ZERO) };
    Ok(pid.and_then(age).unwrap_or_default())
}

/// A server that is starting may take a request and never answer it, which uses up all its time. So it gets another.
fn check(manager: &Manager, service: &ServiceSpec, health: &Health, patient: bool) -> Result<()> {
    let began = Instant::now();
    try_once(manager, service, health, health.try_secs()).or_else(|error| {
        let timed_out = began.elapsed().as_secs() >= health.try_secs().into();
        let again = patient && timed_out && health.try_secs() > RETRY_SECS;
        if again { try_once(manager, service, health, RETRY_SECS).map_err(|_| error) } else { Err(error) }
    })
}

fn where_it_listens(pid: u32) -> Option<String> {
    let sockets = sockets_under(pid);
    let own = net::listeners().into_iter().filter(|listener| sockets.contains(&listener.inode));
    let endpoints: BTreeSet<_> = own.map(|listener| listener.endpoint).collect();
    let shown = Vec::from_iter(endpoints.iter().map(ToString::to_string)).join(", ");
    (!shown.is_empty()).then(|| format!("; it listens on {shown}, so compare the health check's `port` and `host`"))
}

fn why_down(status: Status) -> Option<Condition> {
    match status {
        Status::Running { .. } => None,
        Status::Failed(why) => Some(Condition::Failed(why)),
        _ => Some(Condition::Stopped),
    }
}

/// The ports on which something listens, but at loopback addresses only.
pub(crate) fn loopback_only(ports: &[Port]) -> Vec<Port> {
    let listeners = net::listeners();
    let hidden = |port: &Port| {
        let bound: Vec<&Listener> = listeners.iter().filter(|listener| listener.endpoint.port == *port).collect();
        !bound.is_empty() && bound.iter().all(|listener| listener.endpoint.ip.is_loopback())
    };
    ports.iter().copied().filter(hidden).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_loopback_listener_is_told_from_none() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = super::Port::tcp(listener.local_addr().unwrap().port());
        assert_eq!(super::loopback_only(&[port, super::Port::tcp(0)]), [port]);
    }
}
