//! What QEMU may do on the host: the account that it runs as, and its system call filter.
//!
//! QEMU starts as the user who installed it. It opens `/dev/kvm`, its disks, its ports and its bridge, and only then
//! changes to its account. So that account owns no file, and needs no group or capability.

use anyhow::Result;

use super::definition::Kvm;
use crate::install::account;
use crate::machine::config::short_hash;
use crate::machine::host::Host;
use crate::machine::provider::Findings;
use crate::service::Account;
use crate::system;

/// The variable of the service that names the account. A control program that does not know it still starts QEMU.
pub(super) const USER_VARIABLE: &str = "KNARR_VM_USER";
/// Stands in where Knarr makes no accounts.
const SHARED_USER: &str = "nobody";
const LONGEST_NAME: usize = 32;

impl Kvm {
    /// Has its service confine QEMU as far as this host allows.
    pub(super) fn confine(&mut self, host: &Host) -> Result<()> {
        let is_root = system::is_root();
        // The root of a user's namespace has no other account to change to.
        let can_switch = is_root && !std::fs::read("/proc/self/setgroups").is_ok_and(|rule| rule.starts_with(b"deny"));
        let user = match can_switch {
            true if host.layout.is_system() => Some(account_name(&self.service.name)),
            true => Account::lookup(SHARED_USER)?.map(|account| account.name),
            false => None,
        };
        if let Some(filter) = sandbox(is_root, user.is_some(), self.settings.bridge.is_some()) {
            self.service.args.extend(["-sandbox".to_owned(), filter]);
        }
        self.service.env.extend(user.map(|user| (USER_VARIABLE.to_owned(), user)));
        Ok(())
    }

    fn user(&self) -> Option<&str> {
        self.service.env.get(USER_VARIABLE).map(String::as_str)
    }

    /// The account that comes and goes with its service.
    fn own_user(&self) -> Option<&str> {
        self.user().filter(|user| *user != SHARED_USER)
    }

    fn is_sandboxed(&self) -> bool {
        self.service.args.iter().any(|argument| argument == "-sandbox")
    }

    /// For the plan and for `status`.
    pub(super) fn describe_confinement(&self) -> String {
        let user = self.user().map_or("the user who installed it".to_owned(), |user| format!("the account {user}"));
        format!("QEMU {} as {user}", if self.is_sandboxed() { "sandboxed" } else { "unconfined" })
    }

    pub(super) fn check_confinement(&self, host: &Host, found: &mut Findings) -> Result<()> {
        let name = &self.name;
        if let Some(account) = self.account()?.filter(|account| !self.has_made(host, account)) {
            found.problems.push(format!(
                "machine {name} needs the account {}, which exists and was not made for it: remove or rename it",
                account.name
            ));
        }
        if !self.is_sandboxed() {
            found.warnings.push(format!(
                "QEMU runs machine {name} without its sandbox, in which only root can join a bridge: install as root \
                 to have both"
            ));
        }
        Ok(())
    }

    fn account(&self) -> Result<Option<Account>> {
        self.own_user().map_or(Ok(None), Account::lookup)
    }

    /// An account's home is the record that it was made for this machine.
    fn has_made(&self, host: &Host, account: &Account) -> bool {
        account.home == host.machine_folder(&self.name)
    }

    pub(super) fn lacks_account(&self) -> bool {
        self.own_user().is_some() && matches!(self.account(), Ok(None))
    }

    pub(super) fn add_account(&self, host: &Host) -> Result<()> {
        self.own_user().map_or(Ok(()), |user| account::create(user, &host.machine_folder(&self.name)))
    }

    pub(super) fn remove_account(&self, host: &Host) -> Result<()> {
        self.account()?.filter(|account| self.has_made(host, account)).map_or(Ok(()), |it| account::remove(&it.name))
    }
}

/// The account for a machine's service. A hash keeps apart the names that no account could have.
fn account_name(service: &str) -> String {
    let name = format!("_qemu-{service}");
    let plain = name.to_lowercase().replace('.', "-");
    if plain == name && name.len() <= LONGEST_NAME {
        return name;
    }
    format!("{plain:.width$}-{}", short_hash(service, 4), width = LONGEST_NAME - 9)
}

/// The value of `-sandbox`. The filter is in force before QEMU changes its user or runs its bridge helper.
fn sandbox(is_root: bool, switches_user: bool, has_bridge: bool) -> Option<String> {
    let allow_if = |needed| if needed { "allow" } else { "deny" };
    let (privileges, spawn) = (allow_if(switches_user || has_bridge), allow_if(has_bridge));
    // Under any filter the kernel ignores the helper's set-user-ID bit, which all but root depend on.
    (is_root || !has_bridge)
        .then(|| format!("on,obsolete=deny,elevateprivileges={privileges},spawn={spawn},resourcecontrol=deny"))
}

/// The arguments by which the QEMU that prints this `-help` changes to an account. Version 9.1 brought the second form,
/// and 10 dropped the first. The host's QEMU can be upgraded at any time, so no service has them in its definition.
pub(super) fn switch_user_arguments(help: &str, uid: u32, gid: u32) -> [String; 2] {
    if help.lines().any(|line| line.starts_with("-runas ")) {
        ["-runas".to_owned(), format!("{uid}:{gid}")]
    } else {
        ["-run-with".to_owned(), format!("user={uid}:{gid}")]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_service_gets_a_valid_account_name_of_its_own() {
        assert_eq!(account_name("shop-vm"), "_qemu-shop-vm");
        let long = "a".repeat(64);
        let services = ["shop-v-m", "shop-v.m", "Shop-v-m", &format!("{long}-1"), &format!("{long}-2")];
        let names = std::collections::BTreeSet::from(services.map(account_name));
        assert_eq!(names.len(), services.len());
        for name in names {
            let is_plain = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "_-".contains(c));
            assert!(is_plain && name.len() <= LONGEST_NAME, "{name}");
        }
    }

    #[test]
    fn the_sandbox_allows_only_what_the_start_needs() {
        for (is_root, switches_user, has_bridge, expected) in [
            (true, true, false, Some("elevateprivileges=allow,spawn=deny")),
            (true, true, true, Some("elevateprivileges=allow,spawn=allow")),
            (false, false, false, Some("elevateprivileges=deny,spawn=deny")),
            (false, false, true, None),
        ] {
            let expected = expected.map(|rules| format!("on,obsolete=deny,{rules},resourcecontrol=deny"));
            assert_eq!(sandbox(is_root, switches_user, has_bridge), expected);
        }
    }

    #[test]
    fn each_qemu_is_told_its_user_in_a_form_that_it_knows() {
        // From 8.1 to 9.0, `-run-with` exists but takes no user.
        let older = "-runas user     change to user id\n-run-with [async-teardown=on|off][,chroot=dir]\n";
        assert_eq!(switch_user_arguments(older, 7, 8), ["-runas", "7:8"]);
        assert_eq!(switch_user_arguments("-run-with [user=username|uid:gid]\n", 7, 8), ["-run-with", "user=7:8"]);
    }
}
