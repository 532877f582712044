//! The bill of materials against CycloneDX's own schema. `scripts/suites/sbom` installs the validator.

mod support;

use std::process::Command;

use knarr::archive::Archive;
use support::{Project, run};

const VALIDATE: &str = "
import sys
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
sys.exit(JsonStrictValidator(SchemaVersion.V1_6).validate_str(open(sys.argv[1], encoding='utf-8').read()))";

#[test]
fn the_bill_validates_against_the_official_schema() {
    let python = std::env::var_os("KNARR_SBOM_PYTHON").expect("run this test through scripts/suites/sbom");
    let project = Project::with_every_kind_of_part();
    let bill = String::from_utf8(Archive::open(&project.build()).unwrap().pluck("sbom.cdx.json").unwrap()).unwrap();
    let validate = |bill: &str| {
        project.write("bill.json", bill);
        run(Command::new(&python).args(["-c", VALIDATE]).arg(project.path("bill.json")))
    };
    validate(&bill).exits(0);
    validate(&bill.replacen("\"library\"", "\"shelf\"", 1)).exits(1).says("shelf");
}
