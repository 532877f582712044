//! Keeping the secret answers out of what is printed and journalled.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::answers::Answers;
use crate::escape::filter::Filter;
use crate::event::Events;
use crate::product::template;

impl Answers {
    fn secrets(&self) -> impl Iterator<Item = (&String, &str)> {
        self.secret
            .iter()
            .filter_map(|name| Some((name, self.given.get(name)?.text().filter(|text| !text.is_empty())?)))
    }

    pub fn hide_in(&self, events: &Events) {
        self.secrets().for_each(|(_, secret)| events.hide(secret));
    }

    /// Each secret under its name, and before that, what a filter changes it to, under `NAME|FILTER`.
    fn spellings(&self) -> Vec<(String, String)> {
        let mut spellings = Vec::new();
        for (name, secret) in self.secrets() {
            for filter in Filter::ALL {
                let changed = filter.content(secret).ok().filter(|filtered| filtered != secret);
                spellings.extend(changed.map(|filtered| (format!("{name}|{}", filter.name()), filtered)));
            }
            spellings.push((name.clone(), secret.to_owned()));
        }
        spellings
    }

    /// Puts each secret's name, between NULs, in the place of the secret.
    pub(super) fn conceal<T: Serialize + DeserializeOwned>(&self, item: &T) -> Result<T> {
        let spellings = self.spellings();
        rewrite(item, |text| {
            let mut pieces = vec![text.to_owned()];
            for (name, secret) in &spellings {
                // The odd pieces are names already.
                let cut = |(at, piece): (usize, &String)| {
                    if at % 2 == 0 { piece.replace(secret, &format!("\0{name}\0")) } else { piece.clone() }
                };
                pieces = pieces
                    .iter()
                    .enumerate()
                    .map(cut)
                    .collect::<Vec<_>>()
                    .join("\0")
                    .split('\0')
                    .map(String::from)
                    .collect();
            }
            pieces.join("\0")
        })
    }

    pub(super) fn reveal<T: Serialize + DeserializeOwned>(&self, item: &T) -> Result<T> {
        let spellings = self.spellings();
        rewrite(item, |text| {
            spellings.iter().fold(text.to_owned(), |text, (name, secret)| text.replace(&format!("\0{name}\0"), secret))
        })
    }
}

fn rewrite<T: Serialize + DeserializeOwned>(item: &T, change: impl Fn(&str) -> String) -> Result<T> {
    Ok(serde_json::from_value(template::map_strings(&serde_json::to_value(item)?, &mut |text| Ok(change(text)))?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_concealed_secret_comes_back_exactly() {
        let given = [("a", "word"), ("password", "s3\"cret")].map(|(name, value)| (name.to_owned(), value.into()));
        let answers = Answers { secret: given.iter().map(|(name, _)| name.clone()).collect(), given: given.into() };
        let item = serde_json::json!({"url": "db://u:s3\"cret@host/word", "n": 1});
        let concealed = answers.conceal(&item).unwrap();
        assert!(!concealed.to_string().contains("cret"));
        assert_eq!(answers.reveal(&concealed).unwrap(), item);
    }

    #[test]
    fn a_filtered_secret_is_concealed_and_redacted() {
        for secret in ["hush'\"<& \u{7f}å", "hush'1\nhush\"2\n", "hu\nsh"] {
            let answers = Answers { given: [("pin".into(), secret.into())].into(), secret: ["pin".into()].into() };
            let events = Events::default();
            answers.hide_in(&events);
            for filter in Filter::ALL {
                let text = filter.apply(secret).unwrap();
                let concealed = answers.conceal(&text).unwrap();
                assert!(!concealed.contains("hu") && !events.redact(&text).contains("hu"), "{text}");
                assert_eq!(answers.reveal(&concealed).unwrap(), text);
            }
        }
    }
}
