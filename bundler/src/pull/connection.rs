//! How a registry is reached from the build machine: as Docker would reach it.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use knarr::internal::docker::items;
use knarr::internal::fsx;
use knarr::internal::registry::{https_agent, tls_provider, tls_roots};
use ureq::tls::{RootCerts, TlsConfig};

/// Whether Docker would do without a trusted certificate, or without TLS: on this machine, or if it is told to.
pub fn is_insecure(registry: &str) -> bool {
    let settings = std::fs::read("/etc/docker/daemon.json").unwrap_or_default();
    let settings: serde_json::Value = serde_json::from_slice(&settings).unwrap_or_default();
    is_local(registry) || items(&settings["insecure-registries"]).iter().any(|listed| listed == registry)
}

fn is_local(registry: &str) -> bool {
    let host = registry.rsplit_once(':').filter(|_| !registry.ends_with(']')).map_or(registry, |(host, _)| host);
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

/// A client that takes its proxy from the environment, and follows redirects without the credentials.
pub fn agent(registry: &str) -> Result<ureq::Agent> {
    let tls = TlsConfig::builder().root_certs(roots(registry)?).disable_verification(is_insecure(registry));
    let silence = Some(Duration::from_secs(60));
    let config = ureq::Agent::config_builder()
        .tls_config(tls.unversioned_rustls_crypto_provider(tls_provider()).build())
        .proxy(ureq::Proxy::try_from_env().filter(|_| !is_local(registry)))
        .http_status_as_error(false)
        .user_agent("knarr")
        .timeout_resolve(silence)
        .timeout_connect(silence)
        .timeout_per_read(silence);
    https_agent(config.build())
}

/// The machine's authorities, and those that Docker or podman has for this registry.
fn roots(registry: &str) -> Result<RootCerts> {
    let own = std::env::home_dir().map(|home| home.join(".docker"));
    let folders = ["/etc/docker", "/etc/containers"].map(PathBuf::from).into_iter().chain(own);
    let files = folders.flat_map(|folder| fsx::entries(&folder.join("certs.d").join(registry)).unwrap_or_default());
    let mut sets = vec![tls_roots(None)?];
    for file in files.filter(|file| file.extension() == Some("crt".as_ref())) {
        sets.push(tls_roots(Some(&fs_err::read(&file)?)).with_context(|| file.display().to_string())?);
    }
    let certificates = sets.iter().flat_map(|set| if let RootCerts::Specific(all) = set { &all[..] } else { &[] });
    Ok(RootCerts::new_with_certs(&Vec::from_iter(certificates.cloned())))
}
