//! Putting an app on one machine: its software, folders, identity, configuration and service.
//!
//! Everything here can be repeated and keeps no record of its own. For an install that is started, checked and undone
//! on failure, use [`run_flow`](crate::orchestration::run_flow) with `boot` on.

pub(crate) mod account;
pub(crate) mod backup;
mod check;
#[allow(missing_docs)]
pub(crate) mod cluster_plan;
pub(crate) mod compose;
mod config;
mod config_stash;
mod conflict;
pub(crate) mod container;
mod exec_limit;
mod file_list;
mod guest;
#[allow(missing_docs)]
pub(crate) mod health;
pub(crate) mod hook;
pub(crate) mod identity;
mod image;
pub(crate) mod image_layout;
mod image_ref;
mod image_volumes;
#[allow(missing_docs)]
pub(crate) mod needs;
mod op;
#[allow(missing_docs)]
pub(crate) mod outline;
#[allow(missing_docs)]
pub(crate) mod packages;
mod parts;
#[allow(missing_docs)]
pub(crate) mod payload;
#[allow(missing_docs)]
pub(crate) mod plan;
pub(crate) mod ports;
pub(crate) mod probe;
mod reload;
mod room;
mod software;
mod target;
mod tree;
mod value_change;
mod variables;

use std::path::Path;

use anyhow::Result;

use crate::layout::Layout;
use crate::product::{ComponentSpec, Hooks, part};
use crate::service::{Backend, Rendered, renderer_for};

pub(crate) use check::Check;
pub(crate) use cluster_plan::ClusterPlan;
pub(crate) use config::{Edit, SAVED_SUFFIX, Save};
pub(crate) use conflict::Owned;
pub(crate) use guest::{Boot, DATA_SERIAL};
pub(crate) use health::Condition;
pub(crate) use image_ref::is_image_only;
pub(crate) use op::Op;
pub(crate) use parts::{Parts, Stream};
pub(crate) use payload::{Loose, Payload};
pub(crate) use plan::{AppPlan, ConfigFile};
pub(crate) use room::Room;
pub(crate) use software::{NewRelease, Staged};
pub(crate) use target::Target;
pub(crate) use value_change::{Invocation, ValueChange};
pub(crate) use variables::Variables;

/// Builds an app's tree in `layout` from the folder `bundle`: software, data, log and configuration folders and
/// identity. It returns the service definition with the verbs that enable and start it. Nothing is started.
pub fn install_product(spec: &ComponentSpec, bundle: &Path, layout: &Layout, backend: Backend) -> Result<Rendered> {
    let mut payload = Payload::default();
    payload.add(part::app(&spec.name), Loose::Path(bundle.to_owned()));
    let plan = AppPlan::resolve(spec, &Variables::default(), layout, backend, &payload)?;
    build_tree(&plan, &spec.hooks, layout, &payload)
}

pub(crate) fn build_tree(plan: &AppPlan, hooks: &Hooks, layout: &Layout, payload: &Payload) -> Result<Rendered> {
    let rendered = renderer_for(plan.manager).render(&plan.service, layout)?;
    let target = Target::host(layout);
    if let Some(account) = &plan.service.user {
        account::create(account, &layout.data_dir(plan.name()))?;
    }
    software::stage(layout, &NewRelease::of(plan, hooks, None), &|to, _| payload.unfold(&plan.part, to, &|_| ()))?;
    // With no record of what was written before, any other content may be an edit.
    config::to_save(layout, None, Some(plan), true)?.iter().try_for_each(config::save)?;
    tree::prepare(&target, plan)?;
    Ok(rendered)
}
