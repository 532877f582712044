//! Questions to an operator at a terminal.

use std::io::{IsTerminal, stderr, stdin};

use anyhow::{Result, ensure};
use console::Term;
use knarr::internal::product::{Product, ValueSpec};
use knarr::internal::site::Answers;

pub fn at_terminal() -> bool {
    stdin().is_terminal() && stderr().is_terminal()
}

pub(crate) fn line(question: &str) -> Result<String> {
    Term::stderr().write_str(question)?;
    let mut answer = String::new();
    ensure!(stdin().read_line(&mut answer)? > 0, "no answer came; nothing is changed");
    Ok(answer.trim_end_matches(['\r', '\n']).to_owned())
}

/// Asks for a line that is not shown.
pub fn secret(question: &str) -> Result<String> {
    crate::signal::restore_terminal_on_stop()?;
    Term::stderr().write_str(question)?;
    Ok(Term::stderr().read_secure_line()?)
}

pub(crate) fn confirm(question: &str) -> Result<bool> {
    Ok(["y", "yes"].contains(&line(&format!("{question} [y/N] "))?.trim().to_lowercase().as_str()))
}

/// A value's help, and what its answer must be.
pub(crate) fn hint(spec: &ValueSpec) -> String {
    match &spec.constraint {
        Some(constraint) if spec.help.is_empty() => constraint.to_string(),
        Some(constraint) => format!("{}; {constraint}", spec.help),
        None => spec.help.clone(),
    }
}

/// Asks for a value until it has a usable answer.
pub(crate) fn value(answers: &mut Answers, product: &Product, name: &str, spec: &ValueSpec) -> Result<()> {
    let hint = hint(spec);
    let help = if hint.is_empty() { hint } else { format!(" ({hint})") };
    loop {
        let taken = if spec.file {
            answers.set_file(product, name, line(&format!("Path of the file for {name}{help}: "))?.trim().as_ref())
        } else if spec.secret {
            let secret = secret(&format!("{name}{help}, not shown: "))?;
            ensure!(!secret.is_empty(), "{name} got no answer; nothing is changed");
            answers.set_text(product, name, &secret)
        } else {
            let typed = line(&format!("{name}{help}: "))?;
            // A stray space cannot be seen, so it is no reason to ask again.
            answers.set_text(product, name, &typed).or_else(|_| answers.set_text(product, name, typed.trim()))
        };
        match taken {
            Ok(()) => return Ok(()),
            Err(error) => Term::stderr().write_line(&format!("{error:#}"))?,
        }
    }
}
