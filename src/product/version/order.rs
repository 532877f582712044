//! The place of a version among others. `docs/manifest.md` gives these rules for users.

use std::sync::LazyLock;

use regex_lite::Regex;

/// Words that lead up to a release, each with the word that it sorts as.
const PRE_RELEASE_WORDS: [(&str, &str); 11] = [
    ("dev", ""),
    ("nightly", ""),
    ("snapshot", ""),
    ("alpha", "alpha"),
    ("beta", "beta"),
    ("ea", "ea"),
    ("milestone", "milestone"),
    ("pre", "pre"),
    ("preview", "preview"),
    ("cr", "rc"),
    ("rc", "rc"),
];
/// These are such words only before a number: `3.12a1` is an alpha, but `1.1.1a` follows `1.1.1`.
const PRE_RELEASE_LETTERS: [(&str, &str); 3] = [("a", "alpha"), ("b", "beta"), ("m", "milestone")];

/// An epoch, a prefix such as `v`, a date or else dotted numbers, and the suffix.
static SHAPE: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?:(\d+):)?\D*(\d{4}-\d\d-\d\d|\d+(?:[._]\d+)*)?(.*)"));
/// A suffix that follows its release, though a semantic version would have it lead up to it. The second form is that of
/// `git describe`.
static POST_RELEASE: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"^-(?:(?:final|fix|ga|hf|hotfix|lts|p|patch|pl|post|r|release|rev|sp|stable|u|update)(?:[^a-z]|$)",
        r"|\d+-g[0-9a-f]{7})"
    ))
});
/// A whole word that may be a commit, or else the next number, word or sign.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| regex(r"\bg?[0-9a-f]{7,64}\b|\d+|[a-z]+|[~+]"));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Sorts as the releases do.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    epoch: Number,
    /// Without zeros at the end.
    numbers: Vec<Number>,
    suffix: Vec<Token>,
}

/// A number of any size: how many digits it has after its leading zeros, and those digits.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Number(usize, String);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Token {
    /// What follows leads up to the version so far.
    PreRelease,
    End,
    /// What follows tells builds of the version so far apart.
    Build,
    Number(Number),
    Word(String),
}

impl Number {
    fn of(digits: &str) -> Self {
        let digits = digits.trim_start_matches('0');
        Self(digits.len(), digits.to_owned())
    }
}

impl Key {
    pub fn of(version: &str) -> Self {
        let version = version.to_ascii_lowercase();
        let shape = SHAPE.captures(&version);
        let [epoch, dotted, suffix] =
            [1, 2, 3].map(|group| shape.as_ref().and_then(|shape| shape.get(group)).map_or("", |it| it.as_str()));
        let mut numbers: Vec<Number> = dotted.split(['.', '_', '-']).map(Number::of).collect();
        while numbers.pop_if(|number| *number == Number::default()).is_some() {}
        let is_semantic = dotted.split('.').count() == 3 && suffix.starts_with('-');
        Self {
            epoch: Number::of(epoch),
            numbers,
            suffix: tokens(suffix, is_semantic && !POST_RELEASE.is_match(suffix)),
        }
    }
}

fn tokens(suffix: &str, is_pre_release: bool) -> Vec<Token> {
    let mut tokens = Vec::from_iter(is_pre_release.then_some(Token::PreRelease));
    for found in TOKEN.find_iter(suffix) {
        let (text, after) = (found.as_str(), &suffix[found.end()..]);
        match text {
            "~" => tokens.push(Token::PreRelease),
            "+" => tokens.push(Token::Build),
            _ if is_commit(text) => {}
            _ if text.bytes().all(|byte| byte.is_ascii_digit()) => tokens.push(Token::Number(Number::of(text))),
            _ => {
                let stage = pre_release_word(text, after).filter(|_| !tokens.contains(&Token::Build));
                if stage.is_some() && !tokens.contains(&Token::PreRelease) {
                    tokens.push(Token::PreRelease);
                }
                tokens.push(Token::Word(stage.unwrap_or(text).to_owned()));
            }
        }
    }
    tokens.pop_if(|last| *last == Token::Build);
    tokens.push(Token::End);
    tokens
}

fn pre_release_word(word: &str, after: &str) -> Option<&'static str> {
    let letters = PRE_RELEASE_LETTERS.iter().filter(|_| after.starts_with(|c: char| c.is_ascii_digit()));
    PRE_RELEASE_WORDS.iter().chain(letters).find(|(written, _)| *written == word).map(|(_, sorted)| *sorted)
}

/// Whether this is the hash of a commit, perhaps after the `g` of `git describe`. Digits alone are a number.
pub(super) fn is_commit(word: &str) -> bool {
    let hash = word.strip_prefix('g').unwrap_or(word);
    hash.len() >= 7
        && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
        && !word.bytes().all(|byte| byte.is_ascii_digit())
}
