//! A copy of a project's folder, from which Compose works out the project's model.
//!
//! The copy lies a few folders deep, so that `../conf` has a place. Anywhere else, such a path is within the project's
//! folder, as `.knarr-parent/conf`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::escape::{dotenv, json};
use crate::process::{self, Command};
use crate::{fsx, text};

/// Stands for `..` in the path of a carried file.
pub const PARENT: &str = ".knarr-parent";
/// Compose names a project after its folder, unless the project has a name.
pub const UNNAMED: &str = "knarr-unnamed-project";
/// How far above its folder a project can reach.
pub const MOST_PARENTS: usize = 3;

pub struct Draft {
    top: PathBuf,
    program: PathBuf,
}

/// What Compose is asked to read.
pub struct Inputs<'a> {
    /// By their carried paths, or by absolute ones.
    pub files: &'a [String],
    pub profiles: &'a [String],
    /// In place of the project's own name.
    pub name: Option<&'a str>,
    /// The text of an env file.
    pub variables: &'a str,
}

impl Draft {
    /// A draft in the empty folder `top`, which no other user can enter, for the Compose at `program`.
    pub fn new(top: &Path, program: &Path) -> Result<Self> {
        let draft = Self { top: fs_err::canonicalize(top)?, program: std::path::absolute(program)? };
        fsx::make_dir(&draft.folder(), 0o755).map(|()| draft)
    }

    fn folder(&self) -> PathBuf {
        self.top.join("level/".repeat(MOST_PARENTS)).join(UNNAMED)
    }

    /// Where a carried path lies in the draft.
    pub fn path(&self, carried: &str) -> PathBuf {
        let mut path = self.folder();
        Path::new(carried).iter().for_each(|name| if name == PARENT { _ = path.pop() } else { path.push(name) });
        path
    }

    pub fn write(&self, carried: &str, content: &[u8]) -> Result<()> {
        Ok(fs_err::write(self.vacate(carried)?, content)?)
    }

    pub fn link(&self, carried: &str, target: &Path) -> Result<()> {
        Ok(fs_err::os::unix::fs::symlink(std::path::absolute(target)?, self.vacate(carried)?)?)
    }

    fn vacate(&self, carried: &str) -> Result<PathBuf> {
        let path = self.path(carried);
        path.parent().into_iter().try_for_each(|parent| fsx::make_dir(parent, 0o755))?;
        fsx::remove(&path).map(|()| path)
    }

    /// The project's model, as if its folder were `folder`. Its strings are plain: a `$` is not doubled.
    pub fn model(&self, inputs: &Inputs, folder: &Path) -> Result<Value> {
        let variables = self.top.join("variables.env");
        fs_err::write(&variables, inputs.variables)?;
        let mut command = Command::new(&self.program);
        // Whoever runs Knarr must not change the project by their environment.
        command.env_clear().env("PATH", process::SYSTEM_PATH).env("HOME", "/root").env("PWD", self.folder());
        command.env("DOCKER_CONFIG", &self.top).current_dir(self.folder());
        command.arg("--project-directory").arg(self.folder()).arg("--env-file").arg(variables);
        command.args(inputs.name.map(|name| format!("--project-name={name}")));
        command.args(inputs.profiles.iter().map(|profile| format!("--profile={profile}")));
        for file in inputs.files {
            command.arg("--file").arg(self.path(file));
        }
        let output = command.args(["config", "--format=json"]).output()?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr).replace(&format!("{}/", self.folder().display()), "");
            let said = Vec::from_iter(said.lines().filter(|line| !line.contains("level=warning"))).join("\n");
            bail!("Compose cannot read the project: {}", text::printable(said.trim()));
        }
        let mut model = String::from_utf8(output.stdout)?.replace("$$", "$");
        // Parsed and printed first, since Go escapes more characters than the paths below have escaped.
        model = serde_json::from_str::<Value>(&model).context("Compose prints no model")?.to_string();
        let quoted = |path: &Path| json::string_content(&path.to_string_lossy());
        for (level, from) in self.folder().ancestors().take(MOST_PARENTS + 1).enumerate() {
            let to = (0..level).fold(folder.to_owned(), |to, _| to.join(PARENT));
            model = model.replace(&quoted(from), &quoted(&to));
        }
        Ok(serde_json::from_str(&model)?)
    }
}

/// The text of an env file with these values, and after them the lines that may use them.
pub fn variables(values: &BTreeMap<String, String>, rest: &str) -> String {
    values.iter().map(|(name, value)| format!("{name}={}\n", dotenv::quote(value))).collect::<String>() + rest
}
