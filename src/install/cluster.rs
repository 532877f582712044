//! The requests about an app that runs in a cluster. Nothing of such an app lies on the host.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, to_value};

use super::{AppPlan, Condition, Op, identity};
use crate::layout::Layout;
use crate::service::Manager;
use crate::service::kubernetes::{Cluster, Rollout};

/// Gives a plan's configuration files and identity to its pods.
pub(super) fn furnish(plan: &mut AppPlan, layout: &Layout) {
    let (config, identity) = (layout.config_dir(plan.name()), layout.identity_dir(plan.name()));
    let files = plan.files.iter().map(|(name, file)| (config.join(name), file.content.clone()));
    plan.service.pod.files = files.collect();
    plan.service.pod.identity_dir = Some(identity);
}

/// Carries out a request; `None` for one that is about the host itself.
pub(crate) fn perform(cluster: &Cluster, manager: &Manager, op: &Op) -> Result<Option<Value>> {
    let answer = match op {
        Op::Prepare(plan) => to_value(cluster.keep_identity(plan.name(), || identity::generate(plan.name()))?),
        Op::Hook { plan, argv, env } => {
            to_value(cluster.run_hook(&plan.service, argv, env, plan.hooks.timeout_secs)?)
        }
        Op::Activate(plan) | Op::Start(plan) => to_value(manager.start(&plan.service)?),
        Op::Deactivate(plan) | Op::Stop(plan) => to_value(manager.stop(&plan.service)?),
        Op::Remove(plan) => to_value(manager.remove(&plan.service)?),
        Op::Damage(plan) => to_value(cluster.drift(&plan.service)?),
        Op::Probe { plan, patient } => to_value(probe(cluster, plan, *patient)?),
        Op::Logs { plan, lines } => to_value(manager.logs(&plan.service, *lines)?),
        Op::Purge(app) => to_value(cluster.purge(app)?),
        Op::Tidy { .. } => to_value(()),
        _ => return Ok(None),
    };
    Ok(Some(answer?))
}

/// The kubelets make the health checks.
fn probe(cluster: &Cluster, plan: &AppPlan, patient: bool) -> Result<Condition> {
    Ok(match cluster.rollout(plan.name())? {
        Rollout::Complete => Condition::Healthy,
        Rollout::Failed(why) => Condition::Failed(why),
        Rollout::Stopped => Condition::Stopped,
        Rollout::Waiting(why) => {
            if patient {
                std::thread::sleep(Duration::from_millis(500));
            }
            Condition::Unhealthy(why)
        }
    })
}
