//! One try of a health check.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};

use super::hook;
use crate::net::{self, Port};
use crate::product::{Health, Probe};
use crate::service::{Manager, ServiceSpec};

const WANTS_NAME: &str = "; if the server answers only to its name, give that as the health check's `host`";

pub(super) fn try_once(manager: &Manager, service: &ServiceSpec, health: &Health, timeout_secs: u32) -> Result<()> {
    match &health.probe {
        Probe::Exec { argv } => hook::check(manager, service, argv, timeout_secs),
        _ => over_network(health, timeout_secs),
    }
}

/// One try of a check that runs no program, and so needs no rights.
pub(crate) fn over_network(health: &Health, timeout_secs: u32) -> Result<()> {
    let timeout = Duration::from_secs(timeout_secs.into());
    match &health.probe {
        Probe::Tcp { port } => first_to_accept(health, *port, |address| {
            TcpStream::connect_timeout(&address, timeout).map(drop).with_context(|| format!("connect to {address}"))
        }),
        Probe::Http { port, path, tls } => {
            let name = health.host.as_deref().filter(|host| host.parse::<IpAddr>().is_err());
            first_to_accept(health, *port, |address| get(address, name, path, *tls, timeout))
        }
        Probe::Exec { .. } => bail!("its health check is a program"),
    }
}

/// Whether a try has failed because nothing listens where it went.
pub(super) fn found_nobody(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| {
        // The others are the ways in which a machine has no IPv6.
        matches!(
            error.kind(),
            ErrorKind::ConnectionRefused | ErrorKind::AddrNotAvailable | ErrorKind::NetworkUnreachable
        ) || error.raw_os_error() == Some(libc::EAFNOSUPPORT)
    })
}

/// Tries the check's own address, or else the loopback address of each family until one takes the connection.
fn first_to_accept(health: &Health, port: u16, attempt: impl Fn(SocketAddr) -> Result<()>) -> Result<()> {
    if let Some(ip) = health.host.as_ref().and_then(|host| host.parse().ok()) {
        // Another machine must not answer for the app.
        UdpSocket::bind((ip, 0)).with_context(|| format!("its health check names {ip}, which its machine lacks"))?;
        return attempt((net::loopback_for(ip), port).into());
    }
    match attempt((Ipv4Addr::LOCALHOST, port).into()) {
        Err(first) if found_nobody(&first) => attempt((Ipv6Addr::LOCALHOST, port).into())
            .map_err(|second| if found_nobody(&second) { first } else { second }),
        answer => answer,
    }
}

fn get(address: SocketAddr, name: Option<&str>, path: &str, tls: bool, timeout: Duration) -> Result<()> {
    let authority = name.map_or(address.to_string(), |name| Port::tcp(address.port()).at(name));
    let url = format!("{}://{authority}{path}", if tls { "https" } else { "http" });
    let request = if name.is_some() { format!("GET {url} at {address}") } else { format!("GET {url}") };
    // The certificate names the site, not this address, and nothing secret is sent.
    let any_certificate = ureq::tls::TlsConfig::builder().disable_verification(true);
    let config = crate::https::client(any_certificate).timeout_global(Some(timeout)).build();
    let hint = |fits: bool| if fits && name.is_none() { WANTS_NAME } else { "" };
    match ureq::Agent::with_parts(config, DefaultConnector::new(), Fixed(address)).get(&url).call() {
        Ok(response) => {
            let status = response.status();
            ensure!(status.as_u16() < 400, "{request} answers {status}{}", hint([400, 421].contains(&status.as_u16())));
            Ok(())
        }
        Err(ureq::Error::Timeout(_)) => bail!("{request} gets no answer within {} s", timeout.as_secs()),
        Err(error) if error.to_string().contains("fatal alert") => bail!("{request}: {error}{}", hint(true)),
        Err(error) => Err(error.into_io()).context(request),
    }
}

/// Leads every name to one address, so that a check needs no name server and never leaves the machine.
#[derive(Debug)]
struct Fixed(SocketAddr);

impl Resolver for Fixed {
    fn resolve(
        &self,
        _: &ureq::http::Uri,
        _: &ureq::config::Config,
        _: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let mut addresses = self.empty();
        addresses.push(self.0);
        Ok(addresses)
    }
}
