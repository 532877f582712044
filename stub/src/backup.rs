//! `backup`, and `verify` of a backup.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use knarr::internal::backup::{Backup, Contents, Identities, Recipients};
use knarr::internal::lifecycle;
use serde_json::{Value, json};

use crate::invocation::Invocation;
use crate::{output, prompt, signal};

pub fn backup(cli: &Invocation, to_file: &Path, recipients: &[String]) -> Result<u8> {
    let is_piped = to_file == Path::new("-");
    ensure!(!(is_piped && cli.shared.json), "standard output cannot take both the backup and --json");
    ensure!(
        !(is_piped && std::io::stdout().is_terminal()),
        "standard output is a terminal: redirect it, or name a file"
    );
    let (product, recipients) = (cli.product()?, Recipients::parse(recipients)?);
    signal::stop_at_safe_point()?;
    let contents = lifecycle::backup(cli, &product, to_file, &recipients)?;
    let place = if is_piped { "standard output".into() } else { to_file.to_string_lossy() };
    let message = format!("The backup of {} is written to {place}.{}", describe(&contents), left_out(&contents));
    if is_piped {
        cli.display.pause();
        output::note(message);
        return Ok(0);
    }
    cli.display.report("backup", fields(&contents), "");
    Ok(cli.display.success(false, &message))
}

pub fn verify(cli: &Invocation, file: &Path, keys: &[PathBuf]) -> Result<u8> {
    let Backup { contents, .. } =
        Backup::open(fs_err::File::open(file)?.into(), &identities(keys), &cli.display.events)?;
    let text = format!("The backup of {} is intact.{}", describe(&contents), left_out(&contents));
    cli.display.report("backup", fields(&contents), text);
    Ok(0)
}

pub fn identities(files: &[PathBuf]) -> Identities {
    let passphrase = |question: &str| {
        let asked = || prompt::at_terminal().then(|| prompt::secret(&format!("{question}: ")).ok()).flatten();
        std::env::var("KNARR_PASSPHRASE").ok().or_else(asked)
    };
    Identities { files: files.to_vec(), passphrase }
}

fn apps(contents: &Contents) -> Vec<&str> {
    contents.apps.iter().map(|app| app.name.as_str()).collect()
}

fn describe(contents @ Contents { product, version, time, .. }: &Contents) -> String {
    let data = if contents.apps.is_empty() { "no app".to_owned() } else { apps(contents).join(", ") };
    format!("{product} {version} at {time}, with the data of {data},")
}

fn left_out(contents: &Contents) -> String {
    contents.left_out.iter().map(|what| format!("\n  Not in it: {what}")).collect()
}

fn fields(contents @ Contents { product, version, time, left_out, .. }: &Contents) -> Value {
    json!({"product": product, "version": version, "time": time, "apps": apps(contents), "left_out": left_out})
}
