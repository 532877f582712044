//! Telling a secret from a setting, by its name and its value.

/// How the name of a secret ends.
const ENDINGS: [&str; 12] = [
    "PASSWORD",
    "PASSWD",
    "PASS",
    "PASSPHRASE",
    "_PWD",
    "_PW",
    "SECRET",
    "TOKEN",
    "KEY",
    "SALT",
    "PEPPER",
    "CREDENTIALS",
];
const HARMLESS_ENDINGS: [&str; 6] = ["AWS_ACCESS_KEY", "BYPASS", "PUBLIC_KEY", "PUBKEY", "SITE_KEY", "SORT_KEY"];
/// What may follow such an ending.
const SUFFIXES: [&str; 6] = ["_BASE", "_HASH", "_SHA2", "_SHA256", "_1", "_2"];
/// The words of a secret that something outside the project has issued, or that has a form of its own.
const EXTERNAL_WORDS: [&str; 19] = [
    "SMTP", "MAIL", "EMAIL", "LDAP", "OAUTH", "OIDC", "SSO", "SAML", "AWS", "SES", "API", "APIKEY", "TOKEN", "LICENSE",
    "CLIENT", "PRIVATE", "HASH", "SHA2", "SHA256",
];
const PLACEHOLDERS: [&str; 14] = [
    "change", "replace", "example", "password", "passwd", "secret", "test", "dummy", "sample", "your", "xxx", "todo",
    "insecure", "default",
];

/// Whether a variable of this name is a secret, going by its value too if it has one.
pub fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_uppercase();
    let name = SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name);
    let is_named = ENDINGS.iter().any(|it| name.ends_with(it)) && !HARMLESS_ENDINGS.iter().any(|it| name.ends_with(it));
    let is_switch = ["true", "false", "yes", "no", "y", "n", "on", "off", "0", "1"].contains(&&*value.to_lowercase());
    let is_path =
        value.starts_with("./") || (value.starts_with('/') && value[1..].contains('/') && !value.ends_with('='));
    (is_named && !is_switch && !is_path) || url_password(value).is_some() || value.contains("PRIVATE KEY-----")
}

/// The password in a URL such as `postgres://me:PASSWORD@db/`.
pub fn url_password(value: &str) -> Option<&str> {
    let authority = value.split_once("://")?.1.split('/').next()?;
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1).filter(|it| !it.is_empty() && !it.starts_with('$'))
}

/// Whether a random text would not do for the secret of this name.
pub fn is_external(name: &str) -> bool {
    name.to_uppercase().split('_').any(|word| EXTERNAL_WORDS.contains(&word))
}

/// Whether a value only asks to be replaced.
pub fn is_placeholder(value: &str) -> bool {
    let value = value.to_lowercase();
    value.len() < 8 || value.starts_with('<') || PLACEHOLDERS.iter().any(|word| value.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_told_from_settings() {
        for secret in ["DB_PASSWORD=x", "DBPASS=x", "secret_key_base=x", "ROOT_PASSWORD_SHA2=x", "URL=pg://u:p@db/a"] {
            assert!(secret.split_once('=').is_some_and(|(name, value)| is_secret(name, value)), "{secret}");
        }
        let settings = [
            "PASS_SCHEME=x",
            "PASSWORD_FILE=x",
            "ALLOW_EMPTY_PASSWORD=yes",
            "TLS_KEY=/run/tls.key",
            "URL=pg://u:${P}@db",
            "PWD=x",
        ];
        for setting in settings {
            assert!(setting.split_once('=').is_some_and(|(name, value)| !is_secret(name, value)), "{setting}");
        }
    }
}
