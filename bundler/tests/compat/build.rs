//! The two builds of Knarr that meet here.

use std::path::PathBuf;
use std::process::Command;

use crate::support::{Outcome, Project, run};

#[derive(Clone, Copy, Debug)]
pub enum Build {
    /// Release 1.
    Old,
    /// The build under test.
    New,
}

impl Build {
    pub fn knarr(self) -> PathBuf {
        from_script(match self {
            Self::Old => "KNARR_RELEASE_1",
            Self::New => "KNARR_UNDER_TEST",
        })
    }

    /// The stub, which is also this build's `NAME-ctl`.
    pub fn stub(self) -> PathBuf {
        self.knarr().with_file_name("knarr-stub")
    }

    /// Runs this build's `knarr` in a project's folder.
    pub fn run(self, project: &Project, args: &[&str]) -> Outcome {
        run(Command::new(self.knarr()).args(args).current_dir(project.path("")).env_remove("SOURCE_DATE_EPOCH"))
    }

    /// Builds and signs a project's installer, and gives its path.
    #[track_caller]
    pub fn installer(self, project: &Project, name: &str) -> String {
        let file = project.path(&format!("{name}-{self:?}.run")).display().to_string();
        self.run(project, &["build", "knarr.ron", "--key", "key", "-o", &file]).exits(0);
        file
    }
}

/// A path that the suite's script has put into the environment.
pub fn from_script(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set: run scripts/suites/compat")).into()
}
