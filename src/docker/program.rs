//! Finding Compose on this machine.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::process::{self, Command};

/// The oldest that reads all which the later ones print, as far as projects use it.
const OLDEST: (u32, u32) = (2, 20);
/// Where Docker looks for its plug-ins. Each also runs by itself.
const PLUGINS: [&str; 4] =
    ["/usr/local/lib/docker", "/usr/local/libexec/docker", "/usr/lib/docker", "/usr/libexec/docker"];

/// The first `docker-compose` that is new enough: on the `PATH`, or else among Docker's plug-ins.
pub fn find() -> Result<PathBuf> {
    let own =
        std::env::var_os("DOCKER_CONFIG").map(PathBuf::from).or(std::env::home_dir().map(|it| it.join(".docker")));
    let plugins = own.into_iter().chain(PLUGINS.map(PathBuf::from)).map(|it| it.join("cli-plugins/docker-compose"));
    let mut verdict = Err(anyhow::anyhow!("Docker Compose is not installed"));
    for program in process::find("docker-compose").into_iter().chain(plugins).filter(|it| process::is_executable(it)) {
        verdict = check_version(&program).map(|()| program);
        if verdict.is_ok() {
            break;
        }
    }
    verdict.map_err(|error| anyhow::anyhow!("{error:#}: install version {}.{} or later", OLDEST.0, OLDEST.1))
}

/// A build that knows no version of its own passes.
pub fn check_version(program: &Path) -> Result<()> {
    let printed = Command::new(program).args(["version", "--short"]).run()?;
    let mut numbers = printed.trim().trim_start_matches('v').split('.').map_while(|it| it.parse::<u32>().ok());
    let version = numbers.next().zip(numbers.next());
    ensure!(version.is_none_or(|it| it >= OLDEST), "{} is Compose {}", program.display(), printed.trim());
    Ok(())
}
