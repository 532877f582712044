//! Answering a registry's challenge: with a password, or with a token that the password buys.

use anyhow::{Context, Result, anyhow, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Answer, Repository};

impl Repository<'_> {
    /// The `Authorization` header that meets the challenge in a refusal.
    pub(super) fn authorize(&self, refusal: &Answer) -> Result<String> {
        let basic = self.settings.push.encoded().map(|login| format!("Basic {login}"));
        let mut challenges = refusal.headers.get_all("WWW-Authenticate").iter().filter_map(|it| it.to_str().ok());
        let bearer = challenges.find_map(|it| it.split_once(' ').filter(|it| it.0.eq_ignore_ascii_case("Bearer")));
        let Some((_, challenge)) = bearer else { return basic.ok_or_else(|| self.not_admitted()) };

        let realm = parameter(challenge, "realm").context("the registry asks for a token, but not from where")?;
        let fields = [
            ("scope", Some(&*format!("repository:{}:pull,push", self.name))),
            ("service", parameter(challenge, "service")),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .fold(self.permitted(realm)?, |url, (name, value)| with_query(&url, name, value));
        let header = basic.as_deref().map(|basic| ("Authorization", basic));
        let answer = self.exchange("GET", &fields, header.as_slice(), &[])?;
        ensure!(![401, 403].contains(&answer.status), self.not_admitted());
        let reply = answer.success().context("cannot get a token")?.json();
        let token =
            ["token", "access_token"].iter().find_map(|field| reply[field].as_str().filter(|it| !it.is_empty()));
        Ok(format!("Bearer {}", token.with_context(|| format!("{realm} gives no token"))?))
    }

    pub(super) fn not_admitted(&self) -> anyhow::Error {
        match self.settings.push.username.as_str() {
            "" => {
                anyhow!("it asks for credentials: give --set registry.username=NAME --set-file registry.password=PATH")
            }
            user => anyhow!(
                "it refuses the credentials of {user}: check registry.password, and that {user} may push to {}",
                self.name
            ),
        }
    }
}

pub(super) fn with_query(url: &str, name: &str, value: &str) -> String {
    let joint = if url.contains('?') { '&' } else { '?' };
    format!("{url}{joint}{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))
}

/// One of a challenge's `name=value` pairs. A quoted value may hold commas.
fn parameter<'a>(mut challenge: &'a str, wanted: &str) -> Option<&'a str> {
    loop {
        let (name, rest) = challenge.split_once('=')?;
        let (value, rest) = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => rest.split_once(',').unwrap_or((rest, "")),
        };
        if name.trim_matches([' ', ',']).eq_ignore_ascii_case(wanted) {
            return Some(value);
        }
        challenge = rest;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_challenge_is_read_past_quoted_commas() {
        let challenge = r#"scope="a:pull,realm=x", Realm="https://a.b/t?c=d",service=hub"#;
        let found = ["realm", "service", "error"].map(|name| super::parameter(challenge, name));
        assert_eq!(found, [Some("https://a.b/t?c=d"), Some("hub"), None]);
    }
}
