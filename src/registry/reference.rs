//! The name of an image, as Docker reads it.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use anyhow::{Context, Error, Result};
use regex_lite::Regex;

const DOCKER_HUB: &str = "docker.io";

static FORM: LazyLock<Regex> = LazyLock::new(|| {
    let word = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
    Regex::new(&format!(r"^({word}(?:/{word})*)(?::(\w[\w.-]{{0,127}}))?(?:@(sha256:[0-9a-f]{{64}}))?$"))
        .expect("it is valid")
});

/// `postgres` is `docker.io/library/postgres:latest`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub registry: String,
    pub repository: String,
    /// Only a reference with a digest may lack one.
    pub tag: Option<String>,
    pub digest: Option<String>,
}

impl Reference {
    pub fn is_on_docker_hub(&self) -> bool {
        self.registry == DOCKER_HUB
    }

    /// The last word of its repository.
    pub fn short_name(&self) -> &str {
        self.repository.rsplit('/').next().unwrap_or_default()
    }
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (first, rest) = text.split_once('/').unwrap_or_default();
        let has_registry = first.contains(['.', ':']) || first == "localhost";
        let (registry, rest) = if has_registry { (first, rest) } else { (DOCKER_HUB, text) };
        let is_host = registry.chars().all(|c| c.is_ascii_alphanumeric() || ".-:[]".contains(c));
        let parts = FORM.captures(rest).filter(|_| is_host).with_context(|| {
            format!("{text:?} is no image's name; write one such as \"registry.example.com/shop/web:1.4\"")
        })?;
        let registry = if registry == "index.docker.io" { DOCKER_HUB } else { registry };
        let library = if registry == DOCKER_HUB && !parts[1].contains('/') { "library/" } else { "" };
        let [tag, digest] = [2, 3].map(|number| parts.get(number).map(|part| part.as_str().to_owned()));
        let tag = tag.or(digest.is_none().then(|| "latest".to_owned()));
        Ok(Self { registry: registry.to_owned(), repository: format!("{library}{}", &parts[1]), tag, digest })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.registry, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(out, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(out, "@{digest}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_completed_as_docker_does_it() {
        let digest = format!("@sha256:{}", "a".repeat(64));
        for (written, whole) in [
            ("postgres", "docker.io/library/postgres:latest"),
            ("index.docker.io/postgres:16", "docker.io/library/postgres:16"),
            ("valkey/valkey:8.0-alpine", "docker.io/valkey/valkey:8.0-alpine"),
            ("localhost/a", "localhost/a:latest"),
            ("[::1]:5000/a/b_c", "[::1]:5000/a/b_c:latest"),
            (&format!("example.test/a{digest}"), &format!("example.test/a{digest}")),
            (&format!("example.test/a:1{digest}"), &format!("example.test/a:1{digest}")),
        ] {
            assert_eq!(written.parse::<Reference>().unwrap().to_string(), whole);
        }
        for wrong in ["", "Web", "a:", "https://example.test/a", "me@example.test/a", "a/../b", "a@sha256:0"] {
            assert!(wrong.parse::<Reference>().is_err(), "{wrong}");
        }
    }
}
