//! An app as the vendor's own objects in the product's cluster: a Helm chart, or manifests.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::executor::Executor;
use super::interface::{LogFollower, Preflight, Runtime, RuntimeClass, Strategy};
use crate::cluster::{self, ClusterApp, Source};
use crate::install::{AppPlan, Condition, Owned, ValueChange};
use crate::log::{Excerpt, Query};
use crate::machine::Findings;
use crate::service::kubernetes::Pod;

pub const CLASS: RuntimeClass = RuntimeClass {
    strategy: Strategy::Rolling,
    uses_node: false,
    open: |plan, executor| Box::new(Objects { plan, installers: executor.host.installers_folder(), executor }),
};

struct Objects<'a> {
    plan: &'a AppPlan,
    installers: std::path::PathBuf,
    executor: Executor<'a>,
}

impl Objects<'_> {
    fn app(&self) -> Result<ClusterApp<'_>> {
        let Executor { host, cluster, incoming, .. } = &self.executor;
        Ok(ClusterApp {
            cluster: cluster.context("the product is in no cluster: give --service-manager kubernetes")?,
            product: &host.product,
            app: self.plan,
            plan: self.plan.cluster.as_ref().context("the app has no objects of its own")?,
            source: Source { incoming, installers: &self.installers, stub: host.stub.as_ref() },
        })
    }
}

impl Runtime for Objects<'_> {
    fn plan(&self) -> &AppPlan {
        self.plan
    }

    fn preflight(&mut self, known: &Preflight) -> Result<Findings> {
        let (name, pod) = (self.plan.name(), &self.plan.service.pod);
        let mut found = match known.owned.as_ref().is_none_or(|owned| owned.adopts) {
            _ if known.keeps_running => Findings::default(),
            _ if self.executor.incoming.is_probe() => {
                let warning =
                    format!("a probe does not have the objects of {name}, so the cluster is not asked about them");
                Findings { warnings: vec![warning], ..Findings::default() }
            }
            may_take => {
                let previewed = self.app()?.preview(known.coming.clone(), may_take);
                previewed
                    .unwrap_or_else(|error| Findings { problems: vec![format!("{error:#}")], ..Findings::default() })
            }
        };
        found.problems.iter_mut().for_each(|problem| *problem = format!("app {name}: {problem}"));
        if !(Pod { rollout_timeout_secs: None, pull_secret: None, ..pod.clone() }).is_default() {
            found
                .warnings
                .push(format!("{name} has its own objects, so settings such as kubernetes.replicas do not change it"));
        }
        Ok(found)
    }

    /// It never runs in a machine, and preflight has looked at the cluster.
    fn conflicts(&mut self, _: &Owned) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn is_run_by_hand(&mut self) -> Result<bool> {
        Ok(!self.executor.incoming.is_probe() && self.app()?.is_run_by_hand()?)
    }

    fn take_over(&mut self) -> Result<()> {
        self.app()?.take_over()
    }

    fn hand_back(&mut self) -> Result<Option<String>> {
        self.app()?.hand_back()
    }

    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    fn run_hook(&mut self, _: &[String], _: &[(String, String)]) -> Result<String> {
        bail!("{} has no hooks but those of its chart", self.plan.name())
    }

    fn run_configure_hook(&mut self, _: &ValueChange) -> Result<String> {
        self.run_hook(&[], &[])
    }

    fn activate(&mut self) -> Result<()> {
        self.app()?.apply(false)
    }

    fn roll_back(&mut self) -> Result<()> {
        self.app()?.apply(true)
    }

    /// It runs until it is removed, since its hooks and its operators may have to see to that.
    fn deactivate(&mut self) -> Result<()> {
        Ok(())
    }

    fn remove(&mut self) -> Result<()> {
        self.app()?.remove()
    }

    fn withdraw(&mut self) -> Result<Option<String>> {
        self.app()?.withdraw()
    }

    fn start(&mut self) -> Result<()> {
        self.app()?.start()
    }

    fn stop(&mut self) -> Result<()> {
        self.app()?.stop()
    }

    fn drift(&mut self) -> Result<Option<String>> {
        self.app()?.drift()
    }

    fn probe(&mut self, patient: bool) -> Result<Condition> {
        let condition = self.app()?.condition()?;
        if patient && matches!(condition, Condition::Unhealthy(_)) {
            std::thread::sleep(Duration::from_millis(500));
        }
        Ok(condition)
    }

    fn start_timeout_secs(&self, health_secs: u32) -> u32 {
        self.app().map_or(health_secs, |app| app.timeout_secs())
    }

    fn addresses(&self) -> Vec<String> {
        self.app().and_then(|app| app.addresses()).unwrap_or_default()
    }

    fn logs(&mut self, query: &Query) -> Result<Vec<Excerpt>> {
        let app = self.app()?;
        Ok(vec![query.select(|lines| app.logs(lines))?])
    }

    fn last_words(&mut self) -> Result<String> {
        self.app()?.last_words()
    }

    fn follow_logs(&self) -> Result<Vec<LogFollower>> {
        let (name, objects) = (self.plan.name().to_owned(), self.app()?.objects()?);
        let cluster = self.executor.cluster.context("the product is in no cluster")?.clone();
        Ok(vec![Box::new(move |events| {
            cluster::follow_logs(&cluster, &objects, &mut |line| {
                events.followed(&name, line);
                true
            })
        })])
    }
}
