//! `knarr init --compose`: a manifest for a project as it is.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use knarr::internal::docker::{self, PARENT, UNNAMED, entries, text};
use knarr::internal::fsx;
use serde_json::Value;

use super::compose_values::Proposal;
use super::project::{print_next_steps, product_name, relative};
use crate::check::MANIFEST;
use crate::compose::{Bind, Choices, Project, binds, default_files};

/// The words of a path that holds configuration, and of one that holds data.
const CONFIGURATION: [&str; 13] = [
    "assets",
    "static",
    "web",
    "www",
    "etc",
    "conf",
    "config",
    "conf.d",
    "configuration",
    "hooks",
    "templates",
    "scripts",
    "certs",
];
const DATA: [&str; 12] =
    ["lib", "log", "logs", "data", "db", "uploads", "storage", "media", "backup", "backups", "cache", "volumes"];

pub fn write(folder: &Path, files: &[PathBuf], env_file: Option<&Path>, profiles: &[String]) -> Result<()> {
    let within = |file: &Path| if file.exists() { file.to_owned() } else { folder.join(file) };
    let env_file = env_file.map(within);
    let files = if files.is_empty() {
        default_files(folder, env_file.as_deref())?
    } else {
        files.iter().map(|it| within(it)).collect()
    };
    let env_file = env_file.or_else(|| sample_env_file(&files[0]));
    let (program, values) = (&docker::find_compose()?, &BTreeSet::new());
    let project = Project::open(&Choices {
        files: &files,
        env_file: env_file.as_deref(),
        profiles,
        public: &[],
        values,
        program,
    })?;
    let (proposal, model) = Proposal::make(&project)?;
    let name = product_name(if model["name"] == UNNAMED {
        &project.folder
    } else {
        Path::new(text(&model["name"])).file_name().unwrap_or_default().as_ref()
    });

    fsx::make_dir(folder, 0o755)?;
    let quoted =
        |paths: &mut dyn Iterator<Item = String>| Vec::from_iter(paths.map(|path| format!("{path:?}"))).join(", ");
    let from_here = files.iter().map(|file| relative(folder, file)).collect::<Result<Vec<_>>>()?;
    let mut fields = format!("            files: [{}],\n", quoted(&mut from_here.into_iter()));
    if let Some(file) = &env_file {
        writeln!(fields, "            env_file: {:?},", relative(folder, file)?)?;
    }
    if !profiles.is_empty() {
        writeln!(fields, "            profiles: [{}],", quoted(&mut profiles.iter().cloned()))?;
    }
    let data = data_paths(&project, &model, &proposal);
    writeln!(
        fields,
        "            // The bind mounts that are the site's data. Any other within the project is carried."
    )?;
    writeln!(fields, "            data: [{}],", quoted(&mut data.iter().map(|path| path.replace(PARENT, ".."))))?;
    if !proposal.templates.is_empty() {
        let line = |(path, value): (&String, &String)| format!("                {path:?}: Value({value:?}),\n");
        writeln!(
            fields,
            "            templates: {{\n{}            }},",
            String::from_iter(proposal.templates.iter().map(line))
        )?;
    }
    fields += &services(&model, &proposal.env);
    let values = proposal.values.iter().map(|(name, value)| format!("        {name:?}: {value},\n"));
    let manifest = include_str!("compose.ron").replace("NAME_HERE", &name);
    let (head, rest) = manifest.split_once("            // FIELDS_HERE\n").unwrap_or_default();
    let manifest = format!("{head}{fields}{}", rest.replace("        // VALUES_HERE\n", &String::from_iter(values)));
    fsx::write(&folder.join("flow.ron"), 0o644, include_str!("flow.ron").replace("NAME_HERE", &name))?;
    fsx::write(&folder.join(MANIFEST), 0o644, manifest)?;

    let services = Vec::from_iter(entries(&model["services"]).map(|(name, _)| name.as_str())).join(", ");
    print_next_steps(
        folder,
        &name,
        &format!("for the services {services}.\nRead its `data` and `values`, which are guessed from names"),
    )
}

/// A project with no `.env` often has one to copy.
fn sample_env_file(first: &Path) -> Option<PathBuf> {
    let names = [".env", ".env.example", "example.env", "env.example", ".env.sample"];
    names.map(|name| first.with_file_name(name)).into_iter().find(|file| file.is_file())
}

/// The folders that a service can write, and that are not there yet or are named as data is.
fn data_paths(project: &Project, model: &Value, proposal: &Proposal) -> BTreeSet<String> {
    let is_data = |Bind { source, target, .. }: &Bind| {
        let has_any = |path: &str, words: &[&str]| path.split('/').any(|word| words.contains(&word));
        let last = source.rsplit('/').next().unwrap_or_default();
        let is_named_data = has_any(last, &DATA) || has_any(target, &DATA);
        let is_configuration =
            !has_any(last, &DATA) && [source, target].iter().any(|path| has_any(path, &CONFIGURATION));
        let own = project.source(source);
        match fsx::entries(&own) {
            _ if source.is_empty() || proposal.templates.contains_key(source) => false,
            _ if source.starts_with("volumes/") && Path::new(source).extension().is_none() && !own.exists() => true,
            _ if !own.exists() => Path::new(source).extension().is_none() && !is_configuration,
            Ok(inside) if own.is_dir() => inside.is_empty() || (is_named_data && !is_configuration),
            // A container has made it its own.
            _ => own.is_dir(),
        }
    };
    let mounts = entries(&model["services"]).flat_map(|(_, service)| binds(model, service));
    mounts.filter(|bind| bind.is_writable && !bind.is_of_host() && is_data(bind)).map(|bind| bind.source).collect()
}

/// Each service's `env`, and the `writes` that its `depends_on` suggests.
fn services(model: &Value, env: &BTreeMap<String, BTreeMap<String, String>>) -> String {
    let mut lines = String::from(
        "            // A new release of a service stops and snapshots the whole project. To narrow that, name in `writes` the
            // services whose data it may change. The lists below follow `depends_on`: complete them before you use them.
            services: {\n",
    );
    for (name, _) in entries(&model["services"]) {
        let writes = Vec::from_iter(dependencies(model, name));
        lines += &match env.get(name) {
            None => format!("                // {name:?}: (writes: {writes:?}),\n"),
            Some(env) => {
                let pairs =
                    env.iter().map(|(variable, value)| format!("                        {variable:?}: {value:?},\n"));
                let (indent, pairs) = (" ".repeat(16), String::from_iter(pairs));
                format!(
                    "{indent}{name:?}: (\n{indent}    env: {{\n{pairs}{indent}    }},\n{indent}    // writes: {writes:?},\n{indent}),\n"
                )
            }
        };
    }
    lines + "            },\n"
}

/// What a service depends on. Where that is a one-shot service, such as a migration, what that depends on counts too.
fn dependencies<'a>(model: &'a Value, service: &'a str) -> BTreeSet<&'a str> {
    let (mut found, mut pending) = (BTreeSet::new(), vec![service]);
    while let Some(name) = pending.pop() {
        for (other, how) in entries(&model["services"][name]["depends_on"]) {
            if found.insert(&**other) && how["condition"] == "service_completed_successfully" {
                pending.push(other);
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_service_writes_what_its_migration_does() {
        let after = |other: &str, condition: &str| json!({"depends_on": {other: {"condition": condition}}});
        let model = json!({"services": {
            "migrate": after("db", "service_healthy"),
            "web": after("migrate", "service_completed_successfully"),
            "proxy": after("web", "service_started"),
        }});
        assert_eq!(
            ["web", "proxy"].map(|name| Vec::from_iter(dependencies(&model, name)).join(" ")),
            ["db migrate", "web"]
        );
    }
}
