//! The two outcomes of a command that have exit codes of their own.

/// The site refuses, with nothing changed. Each problem comes with its remedy.
#[derive(Debug, thiserror::Error)]
#[error("{}", match .0.as_slice() {
    [problem] => problem.clone(),
    problems => format!("{} problems:\n  - {}", problems.len(), problems.join("\n  - ")),
})]
pub struct Refused(pub Vec<String>);

impl Refused {
    /// A refusal for one problem.
    pub fn because(problem: impl Into<String>) -> Self {
        Self(vec![problem.into()])
    }

    /// Refuses if there is any problem.
    pub fn if_any(problems: &[String]) -> Result<(), Self> {
        if problems.is_empty() { Ok(()) } else { Err(Self(problems.to_vec())) }
    }
}

/// A failure after the first change. Its message says what became of the site.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failed(pub String);
