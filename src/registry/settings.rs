//! What the site says about its registry.

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};

use super::address::{Address, check_host};
use crate::{https, text};

/// The site's `registry.KEY` settings.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub(super) push: Login,
    pull: Login,
    pub(super) ca: Option<String>,
    pub plain_http: bool,
    /// Where the registry may send Knarr on to, for a token or an upload.
    pub(super) other_hosts: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Login {
    pub username: String,
    password: SecretString,
}

impl Login {
    /// As basic authentication has it.
    pub fn encoded(&self) -> Option<SecretString> {
        let pair = format!("{}:{}", self.username, self.password.expose_secret());
        (!self.username.is_empty()).then(|| BASE64_STANDARD.encode(pair).into())
    }
}

impl Settings {
    pub const KEYS: [&str; 7] =
        ["username", "password", "pull_username", "pull_password", "ca", "plain_http", "other_hosts"];
    pub const SECRET: [&str; 3] = ["password", "pull_password", "ca"];

    /// An empty value unsets.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let login = if key.starts_with("pull_") { &mut self.pull } else { &mut self.push };
        match key {
            "username" | "pull_username" => {
                ensure!(!value.contains(':'), "a {key} cannot hold `:`; give the password by itself");
                login.username = value.to_owned();
            }
            "password" | "pull_password" => login.password = value.into(),
            "ca" => {
                self.ca = Some(value.to_owned()).filter(|pem| !pem.is_empty());
                if let Some(pem) = &self.ca {
                    https::roots(Some(pem.as_bytes()))
                        .context("give the CA's file with --set-file registry.ca=PATH")?;
                }
            }
            "plain_http" => {
                self.plain_http = !value.is_empty() && value.parse().context("plain_http is true or false")?
            }
            "other_hosts" => {
                self.other_hosts = value.split_terminator(',').map(|host| host.trim().to_owned()).collect();
                self.other_hosts.iter().try_for_each(|host| check_host(host))?;
            }
            _ => bail!("there is no setting `{key}`; {}", text::suggest(key, Self::KEYS)),
        }
        Ok(())
    }

    pub fn check(&self) -> Result<()> {
        for (login, prefix) in [(&self.push, "registry."), (&self.pull, "registry.pull_")] {
            let whole = login.username.is_empty() == login.password.expose_secret().is_empty();
            ensure!(whole, "give both {prefix}username and {prefix}password, or neither");
        }
        Ok(())
    }

    /// The credentials with which others pull, in the form of Docker's `config.json`.
    pub fn pull_secret(&self, address: &Address) -> Option<String> {
        let auth = self.pull.encoded().or_else(|| self.push.encoded())?;
        Some(serde_json::json!({"auths": {&address.host: {"auth": auth.expose_secret()}}}).to_string())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_password_does_not_print() {
        let mut settings = super::Settings::default();
        for (key, value) in [("username", "ci"), ("password", "hush"), ("pull_password", "hush")] {
            settings.set(key, value).unwrap();
        }
        let shown = format!("{settings:?}");
        assert!(shown.contains("\"ci\"") && !shown.contains("hush"), "{shown}");
    }
}
