//! The names of an installer's parts. Each is a file or a folder at the top of its own run of frames.

pub const PRODUCT: &str = "product.json";
pub const FLOW: &str = "flow.ron";
pub const SBOM: &str = crate::archive::SBOM_PART;
/// Only a probe has it.
pub const PROBE: &str = "probe.json";
/// A folder with the engineer's own documents: `notes/` and `sboms/`.
pub const DOCS: &str = "docs";
/// A file: what the product is, for the help of its installer.
pub const DESCRIPTION: &str = "description.txt";
/// A file: the Helm that runs the product's charts.
pub const HELM: &str = "programs/helm";
/// What the carried packages are.
pub const PACKAGE_LIST: &str = "packages.json";

pub fn app(name: &str) -> String {
    format!("apps/{name}")
}

pub fn app_packages(name: &str) -> String {
    format!("packages/apps/{name}")
}

pub fn machine_packages(name: &str) -> String {
    format!("packages/machines/{name}")
}

/// The files of a part of packages, each cut off before its payload. They are enough for preflight.
pub fn package_headers(packages: &str) -> String {
    format!("headers/{packages}")
}

/// A folder: a Terraform module, or the files `disk` and, for a direct boot, `kernel` and `initrd`.
pub fn machine(name: &str) -> String {
    format!("machines/{name}")
}

/// A Terraform machine's mirror of providers.
pub fn providers(machine: &str) -> String {
    format!("terraform/providers/{machine}")
}

/// A folder with the program that applies a Terraform machine, as [`TERRAFORM_FILE`].
pub fn terraform(machine: &str) -> String {
    format!("terraform/programs/{machine}")
}

pub const TERRAFORM_FILE: &str = "terraform";

/// An OCI layout folder whose index lists one manifest.
pub fn image(name: &str) -> String {
    format!("images/{name}")
}

/// A file: a layer that several images have, by its digest in hexadecimal.
pub fn layer(digest: &str) -> String {
    format!("layers/{digest}")
}

/// A file that the bundles of several apps have, by a digest in hexadecimal.
pub fn shared_file(digest: &str) -> String {
    format!("files/{digest}")
}

pub fn module(kind: &str) -> String {
    format!("modules/{kind}")
}
