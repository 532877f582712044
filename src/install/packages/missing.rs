//! Whether a node has the packages that a cloud-config names.

use anyhow::Result;

use crate::process::{self, command};

/// Those of these names that no installed package has or provides.
pub(crate) fn missing(names: &[String]) -> Result<Vec<String>> {
    let installed = if process::find("dpkg-query").is_some() {
        let all = command("dpkg-query")
            .args(["--show", "--showformat=${db:Status-Status} ${Package} ${Provides}\n"])
            .run()?;
        all.lines().filter_map(|line| line.strip_prefix("installed ")).collect::<Vec<_>>().join(" ")
    } else if process::find("rpm").is_some() {
        command("rpm").args(["--query", "--all", "--queryformat", "[%{PROVIDENAME} ]"]).run()?
    } else {
        command("apk").arg("info").run()?
    };
    let installed: Vec<&str> = installed.split([' ', ',', '\n']).collect();
    Ok(names.iter().filter(|name| !installed.contains(&name.as_str())).cloned().collect())
}
