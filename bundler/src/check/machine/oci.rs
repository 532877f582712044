//! An `Oci` machine.

use std::collections::BTreeMap;

use knarr::internal::product::{MachineSpec, OciSpec};

use super::checked::Checked;
use crate::check::checker::Checker;
use crate::check::document::Location;

pub fn check(
    checker: &Checker,
    location: &Location,
    image: Option<&str>,
    settings: &BTreeMap<String, String>,
) -> Checked {
    if let Some(image) = image {
        checker.find("images", image, &location.get("image"));
    }
    let spec = OciSpec { image: image.unwrap_or_default().to_owned(), settings: settings.clone() };
    Checked::of(MachineSpec::Oci(spec))
}
