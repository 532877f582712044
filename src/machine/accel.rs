//! Whether this host can run a guest under KVM.

use std::str::FromStr;

use anyhow::{Result, bail};

use crate::state::schema::{stored_enum, v1};

/// `--accel`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Accel {
    /// KVM where it works, and else emulation with a warning.
    #[default]
    Auto,
    /// KVM or nothing.
    Kvm,
    /// Emulation.
    Tcg,
}

stored_enum!(Accel => v1::Accel { Auto, Kvm, Tcg });

impl FromStr for Accel {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "auto" => Self::Auto,
            "kvm" => Self::Kvm,
            "tcg" => Self::Tcg,
            _ => bail!("use auto, kvm or tcg"),
        })
    }
}

impl Accel {
    pub(crate) fn emulates(self, kvm_failed: bool) -> bool {
        match self {
            Self::Auto => kvm_failed || Self::obstacle().is_some(),
            chosen => chosen == Self::Tcg,
        }
    }

    /// Why KVM cannot be used, as far as that shows before a guest is tried.
    pub(crate) fn obstacle() -> Option<String> {
        if let Err(error) = std::fs::File::options().read(true).write(true).open("/dev/kvm") {
            return Some(format!("/dev/kvm does not open: {error}"));
        }
        // Some clouds offer a /dev/kvm without the processor's help. An ordinary guest hangs on it.
        let processor = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let helps = processor.split_whitespace().any(|flag| flag == "vmx" || flag == "svm");
        (cfg!(target_arch = "x86_64") && !helps)
            .then(|| "/dev/kvm opens, but the processor shows neither vmx nor svm, so it cannot run a guest".to_owned())
    }
}
