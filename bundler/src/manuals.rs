//! Man pages and shell completions, from the same definitions as `--help`.

use std::path::Path;

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;
use knarr::internal::fsx;

/// Where each shell looks under a `share` folder.
const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/knarr"),
    (Shell::Zsh, "zsh/site-functions/_knarr"),
    (Shell::Fish, "fish/vendor_completions.d/knarr.fish"),
];

pub fn write(mut parser: Command, share: &Path) -> Result<()> {
    for (shell, place) in COMPLETIONS {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut parser.clone(), "knarr", &mut script);
        fsx::write(&share.join(place), 0o644, script)?;
    }
    let pages = share.join("man/man1");
    fsx::make_dir(&pages, 0o755)?;
    parser = parser.disable_help_subcommand(true);
    clap_mangen::generate_to(parser, &pages).with_context(|| format!("cannot write to {}", pages.display()))?;
    knarr_stub::output::print(format!(
        "Wrote man pages, and completions for bash, zsh and fish, under {}.\n",
        share.display()
    ))
}
