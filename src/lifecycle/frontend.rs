//! What a command needs of the program that runs it.

use anyhow::Result;

use crate::event::Events;
use crate::layout::Layout;
use crate::link::Stub;
use crate::machine::Accel;
use crate::product::{Product, ValueSpec};
use crate::service::Backend;
use crate::site::plan::PlanReport;
use crate::site::{Answers, Given, Interrupted, Site, servers};
use crate::trust::source::KeySource;

/// What the operator has said on the command line.
#[derive(Clone, Default)]
pub struct Options {
    /// Keys that may sign: files or fingerprints.
    pub trust: Vec<KeySource>,
    pub threshold: Option<usize>,
    pub accel: Option<Accel>,
    pub manager: Option<Backend>,
    pub given: Given,
}

/// What the operator must approve before anything is changed.
pub enum Question<'a> {
    /// The plan that was just shown.
    Proceed,
    Recover(&'a Interrupted),
    Trial {
        product: &'a str,
        version: &'a crate::product::Version,
    },
    Uninstall {
        product: &'a str,
        purge: bool,
    },
}

/// The program in front of the operator.
pub trait Frontend {
    fn options(&self) -> &Options;

    /// The service manager that the operator has named, or that the product implies.
    fn manager(&self) -> Option<Backend> {
        self.options().manager
    }

    fn events(&self) -> &Events;

    fn layout(&self) -> Result<Layout>;

    /// This program's own stub, which becomes `NAME-ctl` and the machines' agent.
    fn stub(&self) -> Result<Option<Stub>>;

    fn show_plan(&self, plan: &PlanReport);

    /// Fails unless the operator agrees.
    fn approve(&self, question: Question) -> Result<()>;

    /// Gets an answer for each of the `missing` values, or fails.
    fn ask_values(&self, answers: &mut Answers, product: &Product, missing: &[(&String, &ValueSpec)]) -> Result<()>;
}

/// Opens a product's site to look at it.
pub fn observe_site(frontend: &dyn Frontend, product: &str) -> Result<Site> {
    joined(frontend, Site::observe(&frontend.layout()?, product, frontend.stub()?, frontend.events().clone())?)
}

/// Opens a product's site to change it.
pub(super) fn open_site(frontend: &dyn Frontend, product: &str) -> Result<Site> {
    let site =
        joined(frontend, Site::open(&frontend.layout()?, product, frontend.stub()?, frontend.events().clone())?)?;
    servers::require(&site).map(|()| site)
}

fn joined(frontend: &dyn Frontend, mut site: Site) -> Result<Site> {
    site.join_cluster(frontend.manager(), &frontend.options().given)?;
    servers::recall_logins(&site, &frontend.options().given).map(|()| site)
}
