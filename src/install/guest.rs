//! The inside of a virtual machine as it boots: its data disk, and the end of cloud-init.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::layout::Layout;
use crate::process::command;
use crate::{fsx, log_tail, poll};

/// The data disk's serial number, and its file system's label.
pub(crate) const DATA_SERIAL: &str = "knarr-data";
/// The boothook holds cloud-init back until this exists, where packages must be installed first.
const GO_ON: &str = "/run/knarr-go-on";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Boot {
    Busy,
    Done,
    /// cloud-init's errors, and the end of its output.
    Failed(String),
}

/// Mounts the data disk as the state folder, now and at every boot. Only the host knows whether the disk is new.
pub(super) fn mount_data(layout: &Layout, format: bool, grow: bool) -> Result<()> {
    let has_serial =
        |disk: &PathBuf| std::fs::read_to_string(disk.join("serial")).is_ok_and(|serial| serial.trim() == DATA_SERIAL);
    let disk =
        fsx::entries("/sys/block".as_ref())?.into_iter().find(has_serial).context("the guest sees no data disk")?;
    let device = Path::new("/dev").join(disk.file_name().unwrap_or_default());
    let folder = layout.state_dir();
    fsx::make_dir(&folder, 0o755)?;
    if fs_err::metadata(&folder)?.dev() != fs_err::metadata(&device)?.rdev() {
        if format {
            // The disk is a sparse file: it reads as zeros already.
            let options =
                ["-q", "-F", "-L", DATA_SERIAL, "-m", "1", "-E", "nodiscard,lazy_itable_init=1,lazy_journal_init=1"];
            command("mkfs.ext4")
                .args(options)
                .arg(&device)
                .run()
                .context("the image needs e2fsprogs for the data disk")?;
        }
        command("mount").args(["-t", "ext4", "-o", "noinit_itable"]).arg(&device).arg(&folder).run()?;
    }
    // A new file system has no labels, and an earlier system may have given it none.
    crate::hardening::selinux::label_if_wrong(layout, &folder)?;
    if grow {
        command("resize2fs").arg(&device).run()?;
    }
    let fstab = std::fs::read_to_string("/etc/fstab").unwrap_or_default();
    if !fstab.contains(DATA_SERIAL) {
        let line = format!("LABEL={DATA_SERIAL} {} ext4 noinit_itable 0 2", folder.display());
        fsx::write("/etc/fstab".as_ref(), 0o644, format!("{}\n{line}\n", fstab.trim_end()))?;
    }
    Ok(())
}

pub(super) fn await_boot() -> Result<Boot> {
    #[derive(Deserialize)]
    struct Outcome {
        errors: Vec<String>,
    }
    #[derive(Deserialize)]
    struct Report {
        v1: Outcome,
    }

    fs_err::write(GO_ON, "")?;
    // `cloud-init status` would start Python at every try, beside a boot that needs the processor.
    let mut report = None;
    poll::until(Duration::from_secs(1), || {
        report = std::fs::read("/run/cloud-init/result.json").ok();
        report.is_some()
    });
    let Some(report) = report else { return Ok(Boot::Busy) };
    let errors = serde_json::from_slice::<Report>(&report).context("cannot read cloud-init's result")?.v1.errors;
    rustix::fs::sync();
    if errors.is_empty() {
        return Ok(Boot::Done);
    }
    let output = log_tail::read("/var/log/cloud-init-output.log".as_ref(), 15)?;
    Ok(Boot::Failed(format!("{}\nThe end of its output:\n{output}", errors.join("\n"))))
}
