//! A chart or a set of manifests with the site's answers.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::variables::Variables;
use crate::product::cluster::ClusterSpec;
use crate::product::{template, yaml_data};
use crate::service::kubernetes::check_release_name;
use crate::state::schema::{stored_struct, v1};

/// It holds secrets.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterPlan {
    pub spec: ClusterSpec,
    /// What each of its variables stands for.
    pub values: BTreeMap<String, String>,
    /// Where the site's registry has each of the product's images, by name.
    pub places: BTreeMap<String, String>,
    /// The site's own values file, which is laid over the vendor's.
    pub site_override: Option<String>,
    /// The name of its Helm release, in place of the app's.
    pub release: Option<String>,
}

stored_struct!(ClusterPlan => v1::ClusterPlan { spec, values, places, site_override, release });

impl ClusterPlan {
    /// The site's `APP.KEY` settings for a chart.
    pub const KEYS: [&str; 2] = ["override", "release"];

    pub(crate) fn resolve(spec: &ClusterSpec, names: &Variables) -> Result<Self> {
        let values = spec.variables.iter().map(|name| Ok((name.clone(), names.text(name)?))).collect::<Result<_>>()?;
        Ok(Self { spec: spec.clone(), values, ..Self::default() })
    }

    /// An empty value unsets.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let given = Some(value.to_owned()).filter(|value| !value.trim().is_empty());
        match key {
            "override" => {
                let read = |document| yaml_data::read(document, "it", &mut yaml_data::as_written);
                let documents = yaml_data::documents(value).into_iter().map(read).collect::<Result<Vec<_>>>()?;
                let is_map = documents.iter().all(|it| it.is_object() || it.is_null());
                ensure!(is_map, "it takes the content of a values file; give the file with --set-file");
                self.site_override = given;
            }
            "release" => {
                given.iter().try_for_each(|name| check_release_name(name))?;
                self.release = given;
            }
            _ => {}
        }
        Ok(())
    }

    /// What a scalar of the vendor's stands for. Whatever a value holds, it stays within that scalar.
    pub fn substitute(&self, scalar: &str, is_plain: bool) -> Result<Option<Value>> {
        if !scalar.contains("${{") {
            return Ok(None);
        }
        let lookup = |name: &str| self.values.get(name).cloned().with_context(|| format!("`{name}` has no value"));
        let text = template::expand(scalar, lookup)?;
        let alone = scalar.strip_prefix("${{").and_then(|rest| rest.strip_suffix("}}")).map(str::trim);
        let is_typed = is_plain && alone.is_some_and(|name| self.spec.typed.contains(name));
        Ok(Some(if is_typed { yaml_data::plain(&text) } else { text.into() }))
    }

    /// The objects of a stream of the vendor's.
    pub fn objects(&self, stream: &str) -> Result<Vec<Value>> {
        yaml_data::objects(stream, "the app's YAML", &mut |scalar, is_plain| self.substitute(scalar, is_plain))
    }

    /// Where the site's registry has each image, by every reference that may stand for it.
    pub fn references(&self) -> BTreeMap<String, String> {
        let named = self.spec.images.iter().filter_map(|(reference, name)| Some((reference, self.places.get(name)?)));
        let all = named.chain(self.places.values().map(|place| (place, place)));
        all.map(|(reference, place)| (reference.clone(), place.clone())).collect()
    }

    pub(crate) fn clear_secrets(&mut self) {
        (self.values, self.site_override) = Default::default();
    }
}

impl std::fmt::Debug for ClusterPlan {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("ClusterPlan").field("spec", &self.spec).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_text_unless_its_type_and_its_place_both_say_otherwise() {
        let values = [("n", "3"), ("text", "no\"\n- {{ x }}: ${{ n }}"), ("digits", "0644")];
        let mut plan =
            ClusterPlan { values: values.map(|(a, b)| (a.to_owned(), b.to_owned())).into(), ..Default::default() };
        plan.spec.typed.insert("n".to_owned());
        let read = plan.objects("a: [${{ n }}, '${{ n }}', x${{ n }}, ${{ digits }}, ${{ text }}, $${{ n }}]").unwrap();
        assert_eq!(read, [json!({"a": [3, "3", "x3", "0644", values[1].1, "${{ n }}"]})]);
    }
}
