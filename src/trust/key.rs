//! Keys as an operator names them: `.pub` files, `allowed_signers` files and fingerprints.

use std::io::Read;

use serde::{Deserialize, Serialize};
use ssh_key::{Fingerprint, PublicKey};

use super::convert::openssh_lines;
use super::policy_error::PolicyError;
use super::signature::{NAMESPACE, Signer, check_algorithm};

const FINGERPRINT: &str = "SHA256:";
const MAX_FILE_BYTES: u64 = 1 << 20;

/// A key that may sign. A signature carries its own key, so the fingerprint is all that is needed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TrustedKey {
    /// `SHA256:...`, as `ssh-keygen -l` prints it.
    pub fingerprint: String,
    /// The key's comment, or the principals of its `allowed_signers` line. For people only.
    #[serde(default)]
    pub comment: String,
}

impl From<&Signer> for TrustedKey {
    fn from(signer: &Signer) -> Self {
        Self { fingerprint: signer.fingerprint.clone(), comment: String::new() }
    }
}

/// One line of a key file.
enum Line {
    Key(TrustedKey),
    /// Well formed, but of no use to Knarr, for this reason.
    Unusable(String),
}

impl TrustedKey {
    /// The keys that `argument` names: a `SHA256:` fingerprint, or a `.pub` or `allowed_signers` file.
    ///
    /// Lines for other namespaces, certificate authorities and other key types are passed over, as long as one usable
    /// key remains. Validity dates are not enforced, since an airgapped site's clock cannot be relied on.
    pub fn load(argument: &str) -> Result<Vec<Self>, PolicyError> {
        if argument.starts_with(FINGERPRINT) {
            return Ok(vec![Self::from_fingerprint(argument)?]);
        }
        let mut bytes = Vec::new();
        std::fs::File::open(argument)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|source| PolicyError::Unreadable { path: argument.to_owned(), source })?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(PolicyError::bad_key(argument, "it is over 1 MiB, so it is not a key file"));
        }
        let text = str::from_utf8(&bytes).map_err(|_| PolicyError::bad_key(argument, "it is not UTF-8 text"))?;
        parse_file(argument, &crate::text::clean(text))
    }

    /// The key of one line of a `.pub` file.
    pub fn from_public_key(line: &str) -> Result<Self, PolicyError> {
        let origin = format!("{:.40}", line.trim().lines().next().unwrap_or_default());
        match public_key(&words(line), None) {
            Some(Line::Key(key)) if !line.trim().contains('\n') => Ok(key),
            Some(Line::Unusable(reason)) => Err(PolicyError::bad_key(origin, reason)),
            _ => Err(PolicyError::bad_key(origin, "this is not a public key: give the one line of a .pub file")),
        }
    }

    /// The key with this `SHA256:` fingerprint.
    pub fn from_fingerprint(text: &str) -> Result<Self, PolicyError> {
        match text.trim().trim_end_matches('=').parse::<Fingerprint>() {
            Ok(parsed) if parsed.is_sha256() && parsed.to_string() == text.trim().trim_end_matches('=') => {
                Ok(Self { fingerprint: parsed.to_string(), comment: String::new() })
            }
            _ => Err(PolicyError::bad_key(
                text,
                "a fingerprint is SHA256: and 43 characters, as `ssh-keygen -l -f KEY.pub` prints it",
            )),
        }
    }
}

fn parse_file(path: &str, text: &str) -> Result<Vec<TrustedKey>, PolicyError> {
    if text.contains("PRIVATE KEY-----") || text.starts_with("PuTTY-User-Key-File-") {
        return Err(PolicyError::bad_key(
            path,
            "this is a private key, which should stay with the signer: give its .pub file",
        ));
    }
    let text = openssh_lines(text).map_err(|error| PolicyError::bad_key(path, error.to_string()))?;
    let (mut keys, mut unusable) = (Vec::<TrustedKey>::new(), None);
    for (number, line) in (1..).zip(text.lines()) {
        let words = words(line);
        if words.first().is_none_or(|word| word.starts_with('#')) {
            continue;
        }
        let origin = format!("{path}, line {number}");
        match parse_line(&words).map_err(|reason| PolicyError::bad_key(&origin, reason))? {
            Line::Key(key) if keys.iter().any(|known| known.fingerprint == key.fingerprint) => {}
            Line::Key(key) => keys.push(key),
            Line::Unusable(reason) => unusable = unusable.or(Some(PolicyError::bad_key(origin, reason))),
        }
    }
    if keys.is_empty() {
        return Err(unusable.unwrap_or_else(|| PolicyError::bad_key(path, "it holds no key")));
    }
    Ok(keys)
}

/// Takes `FINGERPRINT`, `TYPE KEY [COMMENT]` or `PRINCIPALS [OPTIONS] TYPE KEY [COMMENT]`.
fn parse_line(words: &[&str]) -> Result<Line, String> {
    if words[0].starts_with(FINGERPRINT) {
        return TrustedKey::from_fingerprint(words[0]).map(Line::Key).map_err(|error| error.to_string());
    }
    let principals = Some(words[0].trim_matches('"'));
    let after = |count: usize| public_key(words.get(count..)?, principals);
    if let Some(line) = public_key(words, None).or_else(|| after(1)) {
        return Ok(line);
    }
    let mut line = after(2).ok_or("this is neither an OpenSSH public key nor a line of an allowed_signers file")?;
    for option in split_unquoted(words[1], |c| c == ',') {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        match (name.to_ascii_lowercase().as_str(), &mut line) {
            ("namespaces", _) if allows_knarr(value.trim_matches('"')) => {}
            ("namespaces", _) => line = Line::Unusable(format!("its namespaces do not include {NAMESPACE:?}")),
            ("cert-authority", _) => line = Line::Unusable("Knarr takes keys, not certificate authorities".to_owned()),
            ("valid-after" | "valid-before", Line::Key(key)) => key.comment += &format!(" ({name} is not enforced)"),
            ("valid-after" | "valid-before", Line::Unusable(_)) => {}
            _ => return Err(format!("{name:?} is not an option of an allowed_signers file")),
        }
    }
    Ok(line)
}

fn public_key(words: &[&str], principals: Option<&str>) -> Option<Line> {
    let key = PublicKey::from_openssh(&words.get(..2)?.join(" ")).ok()?;
    if let Err(reason) = check_algorithm(&key.algorithm()) {
        return Some(Line::Unusable(reason));
    }
    let comment = principals.map_or_else(|| words[2..].join(" "), str::to_owned).replace(char::is_control, " ");
    Some(Line::Key(TrustedKey { comment, ..TrustedKey::from(&Signer::of(&key)) }))
}

fn words(line: &str) -> Vec<&str> {
    split_unquoted(line, char::is_whitespace)
}

fn split_unquoted(text: &str, separator: impl Fn(char) -> bool) -> Vec<&str> {
    let mut quoted = false;
    let splits = |c: char| {
        quoted ^= c == '"';
        !quoted && separator(c)
    };
    text.split(splits).filter(|piece| !piece.is_empty()).collect()
}

/// OpenSSH's pattern lists: one pattern must match, and none of those marked `!`.
fn allows_knarr(patterns: &str) -> bool {
    let (denied, allowed): (Vec<&str>, Vec<&str>) = patterns.split(',').partition(|pattern| pattern.starts_with('!'));
    allowed.iter().any(|pattern| matches_knarr(pattern)) && !denied.iter().any(|pattern| matches_knarr(&pattern[1..]))
}

fn matches_knarr(pattern: &str) -> bool {
    // Bit n is set if the pattern so far can match the first n letters.
    let step = |reached: u32, symbol: char| match symbol {
        '*' => reached | reached.wrapping_neg(),
        _ => (NAMESPACE.char_indices())
            .filter(|&(at, letter)| reached >> at & 1 == 1 && (symbol == '?' || symbol == letter))
            .fold(0, |next, (at, _)| next | 2 << at),
    };
    pattern.chars().fold(1, step) >> NAMESPACE.len() & 1 == 1
}
