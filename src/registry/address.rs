//! Where a registry is.

use anyhow::{Context, Result, ensure};
use ureq::http::uri::Authority;

/// `HOST[:PORT][/PATH]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub host: String,
    /// What every repository's name starts with: nothing, or a path with a final `/`.
    prefix: String,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let parse = || {
            ensure!(!text.contains("://"), "leave out the scheme");
            let (host, path) = text.split_once('/').unwrap_or((text, ""));
            check_host(host)?;
            // In an image's name, any other word is a user of Docker Hub.
            ensure!(host.contains(['.', ':']) || host == "localhost", "give the host's domain or its port too");
            let parts = path.split_terminator('/');
            ensure!(parts.clone().all(is_component), "write its path in small letters and digits");
            Ok(Self { host: host.to_owned(), prefix: parts.map(|part| format!("{part}/")).collect() })
        };
        parse().context("a registry is written HOST:PORT, or HOST:PORT/PATH")
    }

    pub(super) fn repository(&self, image: &str) -> Result<String> {
        Ok(format!("{}{}", self.prefix, repository(image)?))
    }

    pub fn reference(&self, image: &str, digest: &str) -> Result<String> {
        Ok(format!("{}/{}@{digest}", self.host, self.repository(image)?))
    }
}

/// The last part of the name of an image's repository.
pub fn repository(image: &str) -> Result<String> {
    let name = image.to_lowercase();
    ensure!(
        is_component(&name),
        "a registry has no name for `{image}`: put `-`, `_` and `.` between letters or digits"
    );
    Ok(name)
}

fn is_component(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let joins = |gap: &str| [".", "_", "__"].contains(&gap) || gap.chars().all(|c| c == '-');
    name.starts_with(plain) && name.ends_with(plain) && name.split(plain).all(joins)
}

pub(super) fn check_host(host: &str) -> Result<()> {
    ensure!(!host.contains('@'), "leave out the credentials: the site gives registry.username and registry.password");
    ensure!(host.starts_with('[') || host.matches(':').count() < 2, "put an IPv6 address in square brackets");
    let whole = |it: Authority| !it.host().is_empty() && (it.host() == host || it.port_u16() > Some(0));
    ensure!(host.parse().is_ok_and(whole), "{host:?} is no host, or has no valid port");
    Ok(())
}

pub(super) fn same_host(one: &str, other: &str) -> bool {
    one.trim_end_matches(":443").eq_ignore_ascii_case(other.trim_end_matches(":443"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_host_and_a_path() {
        for (text, expected) in [
            ("host:5000", "host:5000/web@d"),
            ("hub.example/a/b--c/", "hub.example/a/b--c/web@d"),
            ("[::1]:5000/a", "[::1]:5000/a/web@d"),
        ] {
            assert_eq!(Address::parse(text).unwrap().reference("Web", "d").unwrap(), expected);
        }
        for text in
            ["", "host", "https://a.b", "me:hush@a.b", "a.b:x", "a.b:70000", "a.b/A", "a.b//c", "a.b/..", "a b:1"]
        {
            assert!(!format!("{:#}", Address::parse(text).expect_err(text)).contains("hush"));
        }
    }
}
