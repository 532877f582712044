//! What machines need of the host.

use std::path::PathBuf;

use anyhow::Result;

use super::logins::Logins;
use crate::event::Events;
use crate::layout::Layout;
use crate::link::Stub;

/// The host, as one product's machines see it.
#[derive(Clone)]
pub(crate) struct Host {
    pub layout: Layout,
    pub product: String,
    pub stub: Option<Stub>,
    pub events: Events,
    pub logins: Logins,
}

impl Host {
    pub fn new(layout: Layout, product: &str, stub: Option<Stub>, events: Events) -> Self {
        Self { layout, product: product.to_owned(), stub, events, logins: Logins::default() }
    }

    /// Where the product's state lies.
    pub fn folder(&self) -> PathBuf {
        self.layout.products_dir().join(&self.product)
    }

    /// Where the site's copies of its installers lie.
    pub fn installers_folder(&self) -> PathBuf {
        self.layout.installers_dir(&self.product)
    }

    pub fn machine_folder(&self, machine: &str) -> PathBuf {
        self.folder().join("machines").join(machine)
    }

    pub fn stub(&self) -> Result<&Stub> {
        self.stub.as_ref().ok_or_else(|| anyhow::anyhow!("a machine needs knarr-stub as its agent, and none was given"))
    }
}
