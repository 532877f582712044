//! Whether the host's ports that the product needs are free.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};

use anyhow::Result;

use crate::fsx;
use crate::machine::Findings;
use crate::site::handle::Site;
use crate::site::plan::Resolved;
use crate::site::store;

/// An address that an app or a machine is to listen on.
struct Listener {
    address: SocketAddrV4,
    user: String,
    /// How the site can choose another, if it can.
    remedy: String,
}

pub(super) fn check(site: &Site, wanted: &Resolved) -> Result<Findings> {
    let mut found = Findings::default();
    let (ours, others) = (site.state().host_ports(), of_other_products(site, &mut found.warnings)?);
    let problem = |Listener { address, user, remedy }| {
        let port = address.port();
        let taken = others.get(&port).map(|product| format!("it belongs to {product}: uninstall that"));
        let trouble = taken.or_else(|| why_unusable(address))?;
        Some(format!("{user} needs port {port}, but {trouble}{remedy}"))
    };
    let new = listeners(wanted).into_iter().filter(|listener| !ours.contains(&listener.address.port()));
    found.problems.extend(new.filter_map(problem));
    Ok(found)
}

fn listeners(wanted: &Resolved) -> Vec<Listener> {
    let mut listeners = Vec::new();
    for app in wanted.host_apps() {
        listeners.extend(app.plan.service.ports.iter().map(|port| Listener {
            address: SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, *port),
            user: format!("app {}", app.name()),
            remedy: String::new(),
        }));
    }
    for (machine, _) in &wanted.machines {
        let name = machine.name();
        listeners.extend(machine.info().forwards.iter().map(|forward| Listener {
            address: forward.host,
            user: format!("machine {name}"),
            remedy: format!(", or choose another with --set {name}.publish=ADDRESS:PORT:{}", forward.guest),
        }));
    }
    listeners
}

/// The ports of the root's other products, which may be stopped now, each with its product.
fn of_other_products(site: &Site, warnings: &mut Vec<String>) -> Result<BTreeMap<u16, String>> {
    let mut ports = BTreeMap::new();
    for folder in
        fsx::entries(&site.layout().products_dir())?.into_iter().filter(|folder| *folder != site.host.folder())
    {
        let product = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        match store::read(&folder) {
            Ok(state) => ports.extend(state.host_ports().into_iter().map(|port| (port, product.clone()))),
            Err(error) => warnings.push(format!(
                "the state of the product {product} cannot be read, so its ports are known only while it runs: {error:#}"
            )),
        }
    }
    Ok(ports)
}

fn why_unusable(address: SocketAddrV4) -> Option<String> {
    let error = TcpListener::bind(address).err()?;
    Some(match error.kind() {
        ErrorKind::AddrInUse => format!("it is in use: stop what `ss -ltnp 'sport = :{}'` shows", address.port()),
        ErrorKind::AddrNotAvailable => format!("this host has no address {}: add it", address.ip()),
        ErrorKind::PermissionDenied => "only root may bind it: run as root".to_owned(),
        _ => format!("{error}: mend that"),
    })
}
