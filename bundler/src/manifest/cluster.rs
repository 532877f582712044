//! The fields of `Helm(...)` and `Manifests(...)`.

use knarr::internal::flow::Fields;

pub struct Cluster {
    pub objects: Objects,
    /// The references of the images that no pod of its own has.
    pub images: Vec<String>,
    pub timeout_secs: Option<u32>,
}

/// Where its objects come from. Paths start at the manifest's folder.
pub enum Objects {
    Helm(Helm),
    Manifests { path: Option<String> },
}

pub struct Helm {
    /// A path, or `oci://` and a reference.
    pub chart: Option<String>,
    pub values: Vec<String>,
    pub program: Option<String>,
}

impl Cluster {
    pub(super) fn helm(fields: &mut Fields) -> Self {
        let (chart, values, program) =
            (fields.required("chart"), fields.or_default("values"), fields.optional("program"));
        Self::read(Objects::Helm(Helm { chart, values, program }), fields)
    }

    pub(super) fn manifests(fields: &mut Fields) -> Self {
        Self::read(Objects::Manifests { path: fields.required("path") }, fields)
    }

    fn read(objects: Objects, fields: &mut Fields) -> Self {
        Self { objects, images: fields.or_default("images"), timeout_secs: fields.optional("timeout_secs") }
    }
}
