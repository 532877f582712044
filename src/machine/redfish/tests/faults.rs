//! Booting a server through a BMC that has faults.

use std::time::Duration;

use anyhow::Result;

use super::mock::Fault::*;
use super::mock::{Bmc, PASSWORD};
use super::support;
use crate::https::{Tls, Verifier};
use crate::machine::redfish::client::{Access, Client};
use crate::machine::redfish::install::{self, Boot, judge};
use crate::machine::redfish::server::Server;

/// Boots the server and leaves the BMC, as an install does. Gives the images' addresses.
fn boot(bmc: &Bmc) -> Result<[Option<String>; 2]> {
    let client = Client::log_in(Access {
        machine: "rack".to_owned(),
        origin: bmc.url.clone(),
        username: "admin".to_owned(),
        password: PASSWORD.into(),
        tls: Tls::new(Verifier::new(Vec::new()).or_pinned(Some(bmc.fingerprint)), None)?,
        pause: Duration::ZERO,
    })?;
    let (server, media, root) = (Server::find(client, None)?, support::media(0, b"image"), tempfile::tempdir()?);
    assert_eq!(server.seed.link, "/drive/1");
    let host = support::host(root.path());
    let booted = install::boot(&server, &media, &host, "rack", &mut || Ok(()));
    install::release(&server, &host);
    booted.map(|()| [0, 1].map(|image| Some(media.url(image))))
}

#[test]
fn the_server_boots_once_from_both_images_whatever_the_fault() {
    for faults in [
        &[][..],
        &[Etag("\"#\"", "\"#\"")],
        &[Etag("W/\"#\"", "W/\"#\"")],
        &[Etag("W/\"#\"", "\"#\"")],
        &[Etag("\"#\"", "#")],
        &[Etag("#", "\"#\"")],
        &[Etag("\"\"#\"\"", "\"#\"")],
        &[Etag("\"#-gzip\"", "*")],
        &[MediaUnderManager],
        &[MediaByPatch, Etag("W/\"#\"", "\"#\"")],
        &[StaleMedia],
        &[EmptyInserts(2)],
        &[NeedsProtocol],
        &[ResetsOmittedMode],
        &[ResetsOmittedMode, OnceIsContinuous],
        &[RefusesMode],
        &[ForgetsBootAtPowerOff],
        &[IgnoresShutdown],
        &[NoSessions],
        &[ShortSessions],
        &[Busy],
        &[Tasks],
        &[OnlyCds],
        &[NeedsProtocol, NeedsMethod],
        &[DeadDrive],
        &[Supermicro],
        &[Dell],
        &[SettingsApart],
    ] {
        let bmc = Bmc::start(faults);
        let images = boot(&bmc).unwrap_or_else(|error| panic!("{faults:?}: {error:#}"));
        let state = bmc.state();
        let [(boot, inserted)] = &state.boots[..] else { panic!("{faults:?}: {:?}", state.boots) };
        assert_eq!(*inserted, images, "{faults:?}");
        assert_eq!(boot["BootSourceOverrideTarget"], if faults == [Supermicro] { "UsbCd" } else { "Cd" }, "{faults:?}");
        assert_ne!(state.first_device, "VCD-DVD");
        assert_ne!(boot["BootSourceOverrideEnabled"], "Disabled", "{faults:?}");
        for boot in [boot, &state.boot] {
            assert_eq!(boot["BootSourceOverrideMode"], "UEFI", "{faults:?}");
        }
        assert_eq!(state.boot["BootSourceOverrideEnabled"], "Disabled", "{faults:?}");
        assert!(state.images == [None, None] && state.sessions.is_empty() && !state.off, "{faults:?}");
    }
}

#[test]
fn a_fault_that_stays_ends_the_tries_before_the_power_is_touched() {
    for (fault, message) in [
        (EmptyInserts(u32::MAX), "stays without it. The BMC has read nothing from this host: check rack.serve"),
        (IgnoresBoot, "does not keep it"),
        (Etag("\"#\"", "never"), "HTTP 412 The ETag does not match."),
        (OneDrive, "lacks the two virtual drives"),
    ] {
        let bmc = Bmc::start(&[fault]);
        let error = format!("{:#}", boot(&bmc).unwrap_err());
        assert!(error.contains(message), "{error}");
        let state = bmc.state();
        assert!(state.changes.len() < 10 && !state.changes.contains(&"POST /power".to_owned()), "{:?}", state.changes);
        assert!(state.images == [None, None] && state.sessions.is_empty(), "{fault:?}");
    }
}

#[test]
fn only_this_installation_on_a_disk_counts_as_booted() {
    let done = r#"{"v1": {"errors": []}}"#;
    assert_eq!(judge(&format!("Welcome\nknarr-1\nxfs\n{done}"), "knarr-1"), Boot::Done);
    assert_eq!(judge("knarr-1\nxfs\n{\"v1\": {\"errors\": [\"runcmd\"]}}", "knarr-1"), Boot::Failed("runcmd".into()));
    for printed in [format!("knarr-2\nxfs\n{done}"), format!("knarr-1\noverlayfs\n{done}"), "knarr-1\nxfs\n".into()] {
        assert!(matches!(judge(&printed, "knarr-1"), Boot::Pending(_)), "{printed}");
    }
}
