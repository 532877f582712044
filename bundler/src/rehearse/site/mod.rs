//! The throwaway site: namespaces with a root of their own, or a virtual machine.

mod base;
mod handle;
mod maker;
mod namespaces;
mod supply;
mod vm;

use std::path::Path;

use anyhow::Result;
use knarr::internal::product::MachineSpec;
use knarr::orchestration::Step;

pub use handle::Site;
pub use maker::{BACKUP, Blueprint, Maker, value_file};

use super::release::Release;

/// Refuses what such a site cannot rehearse.
pub fn check(releases: &[Release], disk: Option<&Path>) -> Result<()> {
    let mut problems = Vec::new();
    for release in releases {
        let outside = release.machines().filter(|it| !matches!(it.1, MachineSpec::Kvm(_) | MachineSpec::Oci(_)));
        problems
            .extend(outside.map(|(name, _)| format!("machine {name} lies outside the site, where nothing answers")));
        let federates = release.flow.steps.iter().any(|step| matches!(step, Step::Federate { .. }));
        problems.extend(federates.then(|| "the step Federate needs a registry outside the site".to_owned()));
        problems.extend(if disk.is_some() { vm::obstacles(release) } else { namespaces::obstacles(release) });
    }
    problems.sort();
    problems.dedup();
    anyhow::ensure!(problems.is_empty(), "this cannot be rehearsed:\n  {}", problems.join("\n  "));
    Ok(())
}

pub fn maker<'a>(blueprint: &'a Blueprint, disk: Option<&'a Path>) -> Result<Box<dyn Maker + 'a>> {
    Ok(match disk {
        Some(disk) => Box::new(vm::Vm { blueprint, disk }),
        None => Box::new(namespaces::Namespaces::prepare(blueprint)?),
    })
}
