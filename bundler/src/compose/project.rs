//! The files that Compose reads of a project, and a copy of them without the vendor's secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use knarr::internal::docker::{self, Draft, Inputs, MOST_PARENTS, PARENT, items};
use knarr::internal::text;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::documents::{Scan, Variable};
use super::env_file::{self, Entry};
use super::secrets::is_secret;

/// Where the project's folder is, in a model.
pub const FOLDER: &str = "/knarr-project";
/// The names that Compose looks for, in its order.
const USUAL_NAMES: [&str; 4] = ["compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"];

/// What the vendor has said about the project.
pub struct Choices<'a> {
    pub files: &'a [PathBuf],
    pub env_file: Option<&'a Path>,
    pub profiles: &'a [String],
    /// The names of the entries that are carried though they look secret.
    pub public: &'a [String],
    /// The names of the product's values.
    pub values: &'a BTreeSet<String>,
    pub program: &'a Path,
}

/// An entry of an env file whose value is not carried.
pub struct Withheld {
    /// Its file's carried path, unless it is one of the project's own variables.
    pub file: Option<String>,
    pub name: String,
    pub value: String,
}

impl Withheld {
    /// What it has in place of its value.
    pub fn marker(&self) -> String {
        let place = knarr::internal::sha256::Sha256::digest(format!("{:?} {}", self.file, self.name));
        format!("withheld-by-knarr-{}", hex::encode(&place[..6]))
    }

    /// Whether its value would be in this part of a model.
    pub fn reaches(&self, part: &Value) -> bool {
        part.to_string().contains(&self.marker())
    }
}

pub struct Project {
    /// The vendor's own.
    pub folder: PathBuf,
    /// The Compose files, by their carried paths.
    pub files: Vec<String>,
    /// The carried path of the file with the project's variables, if it has one.
    pub env_file: Option<String>,
    /// The text that each file that Compose reads is carried with, by its carried path.
    pub inputs: BTreeMap<String, String>,
    /// Those of them that are env files.
    pub env_files: BTreeSet<String>,
    pub variables: BTreeMap<String, Variable>,
    /// The project's variables as the vendor has set them, if they are literal.
    pub settings: BTreeMap<String, String>,
    /// What is carried of the project's variables.
    pub carried_variables: String,
    pub withheld: Vec<Withheld>,
    pub draft: Draft,
    profiles: Vec<String>,
    _scratch: TempDir,
}

/// The files that Compose takes in `folder` when it is given none.
pub fn default_files(folder: &Path, env_file: Option<&Path>) -> Result<Vec<PathBuf>> {
    let env_file = env_file.map_or_else(|| folder.join(".env"), Path::to_owned);
    let entries = if env_file.is_file() { env_file::read(&env_file)? } else { Vec::new() };
    if let Some(listed) = entries.iter().rfind(|entry| entry.name == "COMPOSE_FILE") {
        return Ok(listed.value.split(':').map(|file| folder.join(file)).collect());
    }
    let first = |names: [String; 4]| names.map(|name| folder.join(name)).into_iter().find(|file| file.is_file());
    let main = first(USUAL_NAMES.map(str::to_owned));
    let main = main
        .with_context(|| format!("there is no {}; name the project's files", folder.join(USUAL_NAMES[0]).display()))?;
    Ok([main].into_iter().chain(first(USUAL_NAMES.map(|name| name.replace(".y", ".override.y")))).collect())
}

/// An absolute path without `.` and `..`. As with Compose, links are not followed.
fn normal(path: &Path) -> Result<PathBuf> {
    let mut normal = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        if component == Component::ParentDir { _ = normal.pop() } else { normal.push(component) }
    }
    Ok(normal)
}

impl Project {
    pub fn open(choices: &Choices) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        let first = normal(choices.files.first().context("name at least one Compose file")?)?;
        let mut project = Self {
            folder: first.parent().unwrap_or(&first).to_owned(),
            files: Vec::new(),
            env_file: None,
            inputs: BTreeMap::new(),
            env_files: BTreeSet::new(),
            variables: BTreeMap::new(),
            settings: BTreeMap::new(),
            carried_variables: String::new(),
            withheld: Vec::new(),
            draft: Draft::new(scratch.path(), choices.program)?,
            profiles: choices.profiles.to_vec(),
            _scratch: scratch,
        };
        project.files = choices.files.iter().map(|file| project.carried_path(file)).collect::<Result<_>>()?;
        let own = choices.env_file.map(Path::to_owned).or(Some(project.folder.join(".env")).filter(|it| it.is_file()));
        project.env_file = own.as_ref().and_then(|file| project.carried_path(file).ok());
        let entries = own.as_deref().map(env_file::read).transpose()?.unwrap_or_default();

        let mut scan = project.gather(&entries)?;
        let mut env_files = BTreeMap::new();
        for path in &project.env_files {
            env_files.insert(path.clone(), env_file::read(&project.source(path))?);
        }
        for entry in entries.iter().chain(env_files.values().flatten()) {
            if !entry.is_literal {
                scan.add_text(&entry.name, &entry.value);
            }
            scan.passed.extend((!entry.text.contains(['=', ':'])).then(|| entry.name.clone()));
        }
        let is_shared = project.env_file.as_ref().is_some_and(|own| env_files.contains_key(own));
        let is_set = |name: &String| entries.iter().any(|entry| entry.name == *name) || choices.values.contains(name);
        let own_names =
            entries.iter().map(|entry| &entry.name).filter(|name| is_shared || name.starts_with("COMPOSE_"));
        for name in scan.passed.iter().filter(|name| is_set(name)).chain(own_names) {
            scan.variables.entry(name.clone()).or_default();
        }
        project.variables = scan.variables;
        project.withhold(&entries, &env_files, choices);
        project.inputs.iter().try_for_each(|(path, text)| project.draft.write(path, text.as_bytes()))?;
        Ok(project)
    }

    /// Where a file of the vendor's lies in the release.
    pub fn carried_path(&self, path: &Path) -> Result<String> {
        let path = normal(path)?;
        let mut above = self.folder.ancestors().take(MOST_PARENTS + 1).enumerate();
        let found = above.find_map(|(level, folder)| Some((level, path.strip_prefix(folder).ok()?.to_str()?)));
        let far = || {
            format!("{} is too far from the project's folder, {}; move it there", path.display(), self.folder.display())
        };
        let (level, rest) = found.with_context(far)?;
        Ok(format!("{}{rest}", format!("{PARENT}/").repeat(level)).trim_end_matches('/').to_owned())
    }

    /// The vendor's file of a carried path.
    pub fn source(&self, carried: &str) -> PathBuf {
        self.folder.join(carried.replace(PARENT, ".."))
    }

    /// Reads the Compose files and all that they name in turn.
    fn gather(&mut self, entries: &[Entry]) -> Result<Scan> {
        let (mut scan, mut queue) = (Scan::default(), self.files.clone());
        while let Some(file) = queue.pop() {
            let text = text::read(&self.source(&file))?;
            ensure!(text.len() <= 4 << 20, "{file} is over 4 MiB long");
            scan.add_document(&text);
            // The paths of a file that another names start at its own folder.
            let base =
                if self.files.contains(&file) { self.folder.clone() } else { self.source(&file).with_file_name("") };
            self.inputs.insert(file, text);
            let included = self.existing(std::mem::take(&mut scan.compose_files), &base, entries)?;
            let beside = included.iter().map(|file| self.source(file).with_file_name(".env").display().to_string());
            let mut env_files = self.existing(beside.collect(), Path::new(""), entries).unwrap_or_default();
            env_files.retain(|file| file != ".env");
            env_files.extend(self.existing(std::mem::take(&mut scan.env_files), &base, entries)?);
            self.env_files.extend(env_files);
            queue.extend(included.into_iter().filter(|file| !self.inputs.contains_key(file)));
        }
        Ok(scan)
    }

    /// The carried paths of those of these files that exist. Compose reports any other that it needs.
    fn existing(&self, mut written: Vec<String>, base: &Path, entries: &[Entry]) -> Result<Vec<String>> {
        if written.iter().any(|path| path.contains('$')) {
            let file = ["knarr-paths.json".to_owned()];
            self.draft.write(
                &file[0],
                json!({"services": {"a": {"image": "a", "command": written}}}).to_string().as_bytes(),
            )?;
            let variables = &String::from_iter(entries.iter().map(|entry| entry.text.as_str()));
            let model =
                self.draft.model(&Inputs { files: &file, profiles: &[], name: None, variables }, &self.folder)?;
            written =
                items(&model["services"]["a"]["command"]).iter().map(|path| docker::text(path).to_owned()).collect();
        }
        let is_site_path = |path: &String| Path::new(path).is_absolute() && !base.as_os_str().is_empty();
        let paths = written.iter().filter(|path| !is_site_path(path)).map(|path| base.join(path));
        paths.filter(|path| path.is_file()).map(|path| self.carried_path(&path)).collect()
    }

    /// Decides what is carried of each env file.
    fn withhold(&mut self, own: &[Entry], others: &BTreeMap<String, Vec<Entry>>, choices: &Choices) {
        let mut withheld = Vec::new();
        let mut carried = |file: Option<&String>, entry: &Entry, is_marked: bool| {
            let Entry { name, value, .. } = entry;
            let looks_secret = is_secret(name, value) || (is_marked && is_secret("PASSWORD", value));
            let is_own = entry.is_literal || super::url_password(value).is_some();
            if value.is_empty() || !looks_secret || !is_own || choices.public.contains(name) {
                return entry.text.clone();
            }
            withheld.push(Withheld { file: file.cloned(), name: name.clone(), value: value.clone() });
            format!("{name}={}\n", withheld[withheld.len() - 1].marker())
        };
        for entry in own.iter().filter(|entry| entry.name != "COMPOSE_FILE") {
            let Some(variable) = self.variables.get(&entry.name) else { continue };
            self.settings.extend(entry.is_literal.then(|| (entry.name.clone(), entry.value.clone())));
            if !choices.values.contains(&entry.name) {
                self.carried_variables += &carried(None, entry, variable.is_secret);
            }
        }
        for (file, entries) in others {
            // A file that is the project's own too gives its services just what the project has.
            let line = |entry: &Entry| match self.env_file.as_ref() == Some(file) {
                true if entry.name == "COMPOSE_FILE" => entry.text.clone(),
                true => format!("{0}=\"${{{0}}}\"\n", entry.name),
                false => carried(Some(file), entry, false),
            };
            self.inputs.insert(file.clone(), entries.iter().map(line).collect());
        }
        self.withheld = withheld;
    }

    /// Whether the project's env file, as it is carried, sets a variable.
    pub fn sets(&self, name: &str) -> bool {
        let name_of =
            |line: &str| line.trim_start_matches("export ").split(['=', ':']).next().map(|it| it.trim() == name);
        self.carried_variables.lines().any(|line| name_of(line) == Some(true))
    }

    /// The vendor's own secrets that are not carried, each by its name.
    pub fn secrets(&self) -> impl Iterator<Item = (&String, &String)> {
        let answered = self
            .settings
            .iter()
            .filter(|(name, value)| !self.sets(name) && (is_secret(name, value) || self.variables[*name].is_secret));
        answered.chain(self.withheld.iter().map(|it| (&it.name, &it.value)))
    }

    /// The model with these values, as if the project's folder were [`FOLDER`].
    pub fn model(&self, values: &BTreeMap<String, String>) -> Result<Value> {
        // Of two lines that set a name, the later would count.
        let is_open = |line: &&str| {
            !line
                .split_once('=')
                .is_some_and(|(name, _)| values.contains_key(name.trim_start_matches("export ").trim()))
        };
        let variables = &docker::variables(
            values,
            &String::from_iter(self.carried_variables.split_inclusive('\n').filter(is_open)),
        );
        self.draft
            .model(&Inputs { files: &self.files, profiles: &self.profiles, name: None, variables }, FOLDER.as_ref())
    }
}
