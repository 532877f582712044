//! A Terraform module and its providers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hcl_edit::expr::Expression;
use hcl_edit::structure::Body;
use knarr::internal::fsx;
use knarr::internal::product::{MachineSpec, TerraformSpec, part};
use knarr::internal::text::suggest;
use serde_json::{Map, Value, json};

use super::checked::Checked;
use crate::check::checker::Checker;
use crate::check::document::Location;
use crate::manifest::Terraform;
use crate::project::Source;
use crate::stub::Arch;

pub fn check(
    checker: &Checker,
    name: &str,
    location: &Location,
    written: &Terraform,
    settings: &BTreeMap<String, String>,
) -> Checked {
    let folder = |field: &str, written: &Option<String>| {
        let path = checker.path(&location.get(field), written.as_ref()?)?;
        location.get(field).require(path.is_dir(), format!("{} is not a folder; name one", path.display()));
        path.is_dir().then_some(path)
    };
    let (module, providers) = (folder("module", &written.module), folder("providers", &written.providers));
    let program = written.executable.as_ref().and_then(|path| checker.file(&location.get("executable"), path));

    let mut spec = TerraformSpec { variables: written.variables.clone(), settings: settings.clone(), ..<_>::default() };
    let mut outputs = BTreeSet::new();
    let at_module = location.get("module");
    if let Some(module) = &module
        && let Some(files) = at_module.ok(read_module(module))
    {
        at_module.require(!files.is_empty(), format!("{} has no .tf file; name the module's folder", module.display()));
        for local in [".terraform", "terraform.tfstate", "terraform.tfstate.backup"] {
            let path = module.join(local);
            at_module.require(!path.exists(), format!("{} would travel with the module; move it away", path.display()));
        }
        let variables: BTreeSet<&str> = blocks(&files, "variable").map(|(name, _)| name).collect();
        for variable in written.variables.keys().filter(|name| !variables.contains(name.as_str())) {
            let remedy = suggest(variable, &variables);
            location.get("variables").key(variable).error(format!("the module has no variable `{variable}`; {remedy}"));
        }
        for variable in variables.into_iter().filter(|name| !written.variables.contains_key(*name)) {
            if checker.manifest.values.contains_key(variable) {
                spec.variables.insert(variable.to_owned(), format!("${{{{ {variable} }}}}"));
            } else if TerraformSpec::BUILT_IN.contains(&variable) {
                spec.built_in.insert(variable.to_owned());
            } else if !has_own_values(module) {
                let has_default = |(name, body): (&str, &Value)| name == variable && body.get("default").is_some();
                let remedy = "add it to `values` or to the machine's `variables`";
                let rule = format!("nothing sets the module's variable `{variable}`; {remedy}");
                at_module.require(blocks(&files, "variable").any(has_default), rule);
            }
        }
        outputs = blocks(&files, "output").map(|(name, _)| name.to_owned()).collect();
        spec.ssh = outputs.contains("ssh_host");
        check_sources(module, module, providers.as_deref(), &at_module, &mut BTreeSet::new());
    }

    providers.iter().for_each(|mirror| check_platform(mirror, checker.arch, &location.get("providers")));
    let program = program.map(|path| Source::Files([(part::TERRAFORM_FILE.to_owned(), path)].into()));
    let parts = [
        (part::machine(name), module.map(|path| Source::Bundle(path.into()))),
        (part::providers(name), providers.map(|path| Source::Bundle(path.into()))),
        (part::terraform(name), program),
    ];
    let parts = parts.into_iter().filter_map(|(part, source)| Some((part, source?))).collect();
    Checked { parts, outputs, ..Checked::of(MachineSpec::Terraform(spec)) }
}

/// A provider lies at `HOST/NAMESPACE/TYPE`, as zip files or as folders that are named for their platforms.
fn check_platform(mirror: &Path, arch: Arch, location: &Location) {
    let (platform, walk) =
        (format!("linux_{}", arch.debian_name()), |folder: &Path| walkdir::WalkDir::new(folder).follow_links(true));
    for provider in walk(mirror).min_depth(3).max_depth(3).into_iter().flatten().filter(|it| it.file_type().is_dir()) {
        let fits = |entry: walkdir::DirEntry| {
            entry.file_name().to_string_lossy().trim_end_matches(".zip").ends_with(&platform)
        };
        let name = provider.path().strip_prefix(mirror).unwrap_or(mirror).display();
        let rule =
            format!("the provider `{name}` is not there for {platform}; run `providers mirror -platform={platform}`");
        location.require(walk(provider.path()).max_depth(2).into_iter().flatten().any(fits), rule);
    }
}

/// Whether the module has files of values that Terraform loads by itself.
fn has_own_values(module: &Path) -> bool {
    fsx::entries(module).unwrap_or_default().iter().any(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        (name.starts_with("terraform.tfvars") || name.contains(".auto.tfvars")) && !name.starts_with("._")
    })
}

/// Checks that the modules and providers which `module` names are all carried, since the site can fetch none.
fn check_sources(top: &Path, module: &Path, mirror: Option<&Path>, location: &Location, seen: &mut BTreeSet<PathBuf>) {
    let Some(files) = location.ok(read_module(module)) else { return };
    for (name, body) in blocks(&files, "module") {
        let source = body["source"].as_str().unwrap_or_default();
        let inside = |path: &PathBuf| top.canonicalize().is_ok_and(|top| path.starts_with(top));
        match module.join(source).canonicalize().ok().filter(|path| source.starts_with('.') && inside(path)) {
            Some(child) if seen.insert(child.clone()) => check_sources(top, &child, mirror, location, seen),
            Some(_) => {}
            None => location.error(format!(
                "the module `{name}` comes from {source:?}, which is not carried; copy it into {} and name it as \"./...\"",
                top.display()
            )),
        }
    }
    let required = blocks(&files, "terraform").filter(|(name, _)| *name == "required_providers");
    let sources = required.flat_map(|(_, providers)| fields(providers)).filter_map(|(_, it)| it["source"].as_str());
    for source in sources.map(str::to_lowercase).filter(|source| !source.contains("/builtin/")) {
        let hosts = mirror.and_then(|mirror| fsx::entries(mirror).ok()).unwrap_or_default();
        let holders = hosts.iter().filter(|host| host.join(&source).is_dir()).count();
        if holders == 1 {
            location.warn(format!(
                "OpenTofu and Terraform look for `{source}` under different hosts; write its source with the host that it has in `providers`"
            ));
        }
        let carried = holders > 0 || mirror.is_some_and(|mirror| mirror.join(&source).is_dir());
        location.require(
            carried,
            format!("the provider `{source}` is not in `providers`; fill that with `providers mirror`"),
        );
    }
}

/// A module's files, each in the shape of Terraform's JSON syntax.
fn read_module(folder: &Path) -> Result<Vec<Value>> {
    let mut files = Vec::new();
    for path in fsx::entries(folder)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let parsed = match name.rsplit('.').collect::<Vec<_>>()[..] {
            _ if name.starts_with('.') => continue,
            ["tf" | "tofu", _, ..] => {
                knarr::internal::text::read(&path)?.parse().map(|body| outline(&body)).map_err(Into::into)
            }
            ["json", "tf" | "tofu", _, ..] => {
                serde_json::from_str(&knarr::internal::text::read(&path)?).map_err(anyhow::Error::new)
            }
            _ => continue,
        };
        files.push(parsed.with_context(|| format!("{} cannot be read", path.display()))?);
    }
    Ok(files)
}

/// Keeps the blocks, the attributes' names, and those values that are plain strings or objects.
fn outline(body: &Body) -> Value {
    let mut fields: Map<_, _> = body.attributes().map(|it| (it.key.as_str().to_owned(), literal(&it.value))).collect();
    for block in body.blocks() {
        let nested =
            block.labels.iter().rev().fold(outline(&block.body), |inner, label| json!({label.as_str(): inner}));
        if let Value::Array(list) = fields.entry(block.ident.as_str()).or_insert_with(|| json!([])) {
            list.push(nested);
        }
    }
    fields.into()
}

fn literal(expression: &Expression) -> Value {
    match expression {
        Expression::String(text) => text.as_str().into(),
        Expression::Object(object) => Value::from_iter(
            object.iter().filter_map(|(key, value)| Some((key.as_ident()?.as_str(), literal(value.expr())))),
        ),
        _ => Value::Null,
    }
}

/// The fields of an object, or of each object in a list.
fn fields(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let objects = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    objects.iter().filter_map(Value::as_object).flatten().map(|(name, value)| (name.as_str(), value))
}

/// The blocks of one type, each with its label.
fn blocks<'a>(files: &'a [Value], kind: &'a str) -> impl Iterator<Item = (&'a str, &'a Value)> {
    files.iter().flat_map(move |file| fields(&file[kind]))
}
