//! The `WWW-Authenticate` header.

/// One of a challenge's `name=value` pairs. A quoted value may hold commas.
pub fn parameter<'a>(mut challenge: &'a str, wanted: &str) -> Option<&'a str> {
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
