//! A `Certificate` value.

use knarr::internal::product::{CertificateName, CertificateSpec, template};

use super::checker::Checker;

pub fn check(checker: &Checker, name: &str, certificate: &CertificateSpec) {
    let (values, location) = (checker.root.get("values"), checker.entry("values", name));
    let has_settings = checker.declares("machines", name) || ["registry", "kubernetes"].contains(&name);
    values.key(name).require(!has_settings, format!("`{name}.KEY` is a setting already; rename the certificate"));
    for input in CertificateSpec::INPUTS.map(|input| format!("{name}.{input}")) {
        if checker.declares("values", &input) {
            values.key(&input).error(format!("`{input}` belongs to the certificate `{name}`; rename either"));
        }
    }
    if !location.has("names") {
        return;
    }
    let location = location.get("names");
    location.require(!certificate.names.is_empty(), "list at least one host name or IP address");
    for text in &certificate.names {
        let location = location.item(text);
        let Some(used) = location.ok(template::names(text)) else { continue };
        if used.is_empty() {
            location.ok(CertificateName::list(text));
        }
        // It is issued before any step runs, so it cannot use a var.
        for value in used.iter().filter(|value| checker.find("values", value, &location)) {
            let unfit = checker.manifest.values.get(value).is_some_and(|it| it.0.secret || it.0.certificate.is_some());
            location.require(!unfit, format!("every client sees a certificate's names, so `{value}` cannot be in one"));
        }
    }
}
