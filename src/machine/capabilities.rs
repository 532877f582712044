//! What only some kinds of machine can do.

use std::collections::BTreeMap;

use anyhow::Result;

use super::config::MachineConfig;
use super::host::Host;

/// The optional traits of a machine. One that its kind lacks does nothing, so callers need not ask first.
pub(crate) struct Capabilities<'a> {
    pub power: &'a dyn Power,
    pub provisioning: &'a dyn Provisioning,
    pub outputs: &'a dyn Outputs,
    pub teardown: &'a dyn Teardown,
}

impl Capabilities<'_> {
    pub(super) const NONE: Self = Self { power: &Absent, provisioning: &Absent, outputs: &Absent, teardown: &Absent };
}

/// A machine that Knarr switches on and off.
pub(crate) trait Power {
    /// Defines it on the host and powers it on or resumes it, as far as that is not so already.
    fn start(&self, host: &Host) -> Result<()>;

    /// Why it is on but paused, with the remedy.
    fn pause_cause(&self, _host: &Host) -> Option<String> {
        None
    }

    /// Shuts it down cleanly.
    fn stop(&self, host: &Host) -> Result<()>;

    /// Stops it, so that the host does not start it again. With `force`, its system gets no time to shut down.
    fn disable(&self, host: &Host, force: bool) -> Result<()>;
}

/// A machine whose provisioning can go stale while its record stays the same, or wipes its disks.
pub(crate) trait Provisioning {
    /// Whether what its record says is in effect.
    fn is_applied(&self, _host: &Host) -> bool {
        true
    }

    /// Whether it is as configured in all that its record cannot show. If not, it is provisioned again.
    fn is_up_to_date(&self, _host: &Host, _config: &MachineConfig) -> bool {
        true
    }

    /// Whether its disks were wiped after the last commit, which no undoing takes back.
    fn is_wiped(&self, _host: &Host) -> bool {
        false
    }
}

/// A machine of which some things are known only once it is provisioned.
pub(crate) trait Outputs {
    /// What later steps get as `MACHINE.KEY`. The one named `address` is where its apps are reached.
    fn values(&self, host: &Host) -> Result<BTreeMap<String, String>>;

    /// Whether steps can run on it.
    fn has_agent(&self, host: &Host) -> bool;
}

/// A machine that leaves something outside its folder on the host.
pub(crate) trait Teardown {
    /// Removes that, for `uninstall --purge`. The folder is deleted next.
    fn destroy(&self, host: &Host) -> Result<()>;

    /// What the operator should know to be still there, once a change of it is undone or it is uninstalled.
    fn leftovers(&self, _host: &Host) -> Option<String> {
        None
    }
}

struct Absent;

impl Power for Absent {
    fn start(&self, _: &Host) -> Result<()> {
        Ok(())
    }

    fn stop(&self, _: &Host) -> Result<()> {
        Ok(())
    }

    fn disable(&self, _: &Host, _: bool) -> Result<()> {
        Ok(())
    }
}

impl Provisioning for Absent {}

impl Outputs for Absent {
    fn values(&self, _: &Host) -> Result<BTreeMap<String, String>> {
        Ok(BTreeMap::new())
    }

    fn has_agent(&self, _: &Host) -> bool {
        true
    }
}

impl Teardown for Absent {
    fn destroy(&self, _: &Host) -> Result<()> {
        Ok(())
    }
}
