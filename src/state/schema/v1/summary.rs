//! `status/PRODUCT.json`, which every account can read. Nothing secret may go into it.

use serde::{Deserialize, Serialize};

use super::app::{Health, Manager};

#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub version: String,
    pub previous: Option<String>,
    pub digest: Option<String>,
    pub machines: Vec<MachineSummary>,
    pub apps: Vec<AppSummary>,
    pub certificates: Vec<CertificateSummary>,
}

#[derive(Serialize, Deserialize)]
pub struct MachineSummary {
    pub name: String,
    pub description: String,
    pub console: String,
    /// The manager and the name of its service on the host.
    pub service: Option<(Manager, String)>,
}

#[derive(Serialize, Deserialize)]
pub struct AppSummary {
    pub name: String,
    pub machine: Option<String>,
    pub manager: Manager,
    pub addresses: Vec<String>,
    pub has_health_check: bool,
    /// That check, as any account of the host can make it.
    pub health: Option<Health>,
    pub has_files: bool,
}

#[derive(Serialize, Deserialize)]
pub struct CertificateSummary {
    pub name: String,
    pub own: bool,
    /// What its server shows to every client, in PEM.
    pub chain: String,
}
