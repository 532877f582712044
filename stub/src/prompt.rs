//! Questions to an operator at a terminal.

use std::io::{IsTerminal, stderr, stdin};

use anyhow::{Result, ensure};
use console::Term;
use knarr::product::{Product, ValueSpec};
use knarr::site::Answers;

pub fn at_terminal() -> bool {
    stdin().is_terminal() && stderr().is_terminal()
}

pub fn line(question: &str) -> Result<String> {
    Term::stderr().write_str(question)?;
    let mut answer = String::new();
    ensure!(stdin().read_line(&mut answer)? > 0, "no answer came; nothing is changed");
    Ok(answer.trim_end_matches(['\r', '\n']).to_owned())
}

pub fn confirm(question: &str) -> Result<bool> {
    Ok(["y", "yes"].contains(&line(&format!("{question} [y/N] "))?.trim().to_lowercase().as_str()))
}

/// Asks for a value until it has a usable answer.
pub fn value(answers: &mut Answers, product: &Product, name: &str, spec: &ValueSpec) -> Result<()> {
    let terminal = Term::stderr();
    let help = if spec.help.is_empty() { String::new() } else { format!(" ({})", spec.help) };
    loop {
        let taken = if spec.file {
            answers.set_file(product, name, line(&format!("Path of the file for {name}{help}: "))?.trim().as_ref())
        } else if spec.secret {
            terminal.write_str(&format!("{name}{help}, not shown: "))?;
            let secret = terminal.read_secure_line()?;
            ensure!(!secret.is_empty(), "{name} got no answer; nothing is changed");
            answers.set_text(product, name, &secret)
        } else {
            answers.set_text(product, name, &line(&format!("{name}{help}: "))?)
        };
        match taken {
            Ok(()) => return Ok(()),
            Err(error) => terminal.write_line(&format!("{error:#}"))?,
        }
    }
}
