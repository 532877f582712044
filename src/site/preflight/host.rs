//! What this host is, and whether that is what a product requires.

use bytesize::ByteSize;

use crate::fsx::{self, nearest};
use crate::machine::Accel;
use crate::process;
use crate::product::Requirements;
use crate::service::Backend;
use crate::site::handle::Site;
use crate::system;

/// What a vendor would ask about the host, in one line.
pub fn host_summary(site: &Site) -> String {
    let free = rustix::fs::statvfs(nearest(&site.host.folder())).map_or(0, |free| fsx::free_bytes(&free));
    format!(
        "{}, {}, {}, {} of memory, {} of disk free, services by {}, {}",
        operating_system(),
        std::env::consts::ARCH,
        crate::text::count(system::cores() as u32, "CPU"),
        ByteSize::mib(memory_mib("MemTotal:").unwrap_or_default()),
        ByteSize(free),
        Backend::detect(site.layout()),
        if Accel::obstacle().is_none() { "KVM" } else { "no KVM" },
    )
}

/// The required commands, settings and system that the host lacks.
pub(super) fn unmet(requires: &Requirements) -> Vec<String> {
    let lacking = requires.commands.iter().filter(|command| process::find(command).is_none());
    let mut problems: Vec<String> =
        lacking.map(|command| format!("the command {command} is required, but is not on PATH: install it")).collect();
    problems.extend(requires.sysctls.iter().filter_map(|(name, least)| low_sysctl(name, *least)));
    let system = operating_system();
    // `rhel-9` accepts 9.4.
    let accepts =
        |os: &String| system.strip_prefix(os).is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '.']));
    if !requires.os.is_empty() && !requires.os.iter().any(accepts) {
        problems.push(format!("this host runs {system}: use one that runs {}", requires.os.join(" or ")));
    }
    problems
}

/// Knarr changes no setting of the host's kernel.
fn low_sysctl(name: &str, least: u64) -> Option<String> {
    let Ok(text) = std::fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))) else {
        return Some(format!(
            "the kernel setting {name} must be at least {least}, but this host has none that can be read"
        ));
    };
    let has = text.trim();
    (!has.parse::<i128>().is_ok_and(|has| has >= least.into())).then(|| {
        format!(
            "the kernel setting {name} is {has}, but must be at least {least}: run `sysctl -w {name}={least}`, and put \
             {name}={least} into a file in /etc/sysctl.d"
        )
    })
}

/// Such as `debian-12`.
fn operating_system() -> String {
    let release = ["/etc/os-release", "/usr/lib/os-release"]
        .iter()
        .find_map(|path| std::fs::read_to_string(path).ok())
        .unwrap_or_default();
    let field =
        |key| release.lines().find_map(|line| line.strip_prefix(key)).unwrap_or("unknown").trim_matches(['"', '\'']);
    format!("{}-{}", field("ID="), field("VERSION_ID="))
}

/// A figure of `/proc/meminfo`.
pub(super) fn memory_mib(key: &str) -> Option<u64> {
    let table = std::fs::read_to_string("/proc/meminfo").ok()?;
    let kib: u64 = table.lines().find_map(|line| line.strip_prefix(key))?.trim_matches([' ', 'k', 'B']).parse().ok()?;
    Some(kib >> 10)
}
