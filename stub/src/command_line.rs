//! A command line as its options and operands, so that it can be passed on with some of them changed.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use clap::Subcommand;

use crate::args::{FileCommand, NamedFile};

/// It counts as an option, and all after it are operands.
pub const END_OF_OPTIONS: &str = "--";

/// An operand, or an option with its value.
pub struct Argument {
    pub option: Option<String>,
    /// It is empty for an option that takes none.
    pub value: OsString,
    /// As they were typed.
    pub words: Vec<OsString>,
}

impl Argument {
    pub fn is_operand(&self, text: impl AsRef<OsStr>) -> bool {
        self.option.is_none() && self.value == text.as_ref()
    }
}

/// This process's own, which are those of a command that names an installer.
pub fn own() -> Vec<Argument> {
    split(&FileCommand::<NamedFile>::augment_subcommands(clap::Command::new("")), std::env::args_os().skip(1))
}

/// The `parser` says which options take a value.
pub fn split(parser: &clap::Command, words: impl IntoIterator<Item = OsString>) -> Vec<Argument> {
    let with_value = || {
        let all = parser.get_subcommands().flat_map(clap::Command::get_arguments);
        all.filter(|option| option.get_action().takes_values())
    };
    let lacks_value = |option: &str| match option.strip_prefix("--") {
        Some(long) => with_value().any(|it| it.get_long() == Some(long)),
        // Of several letters, the first that takes a value takes the rest.
        None => option.find(|letter| with_value().any(|it| it.get_short() == Some(letter))) == Some(option.len() - 1),
    };
    let (mut words, mut arguments) = (words.into_iter(), Vec::new());
    let mut has_ended = false;
    while let Some(word) = words.next() {
        if has_ended || !word.as_bytes().starts_with(b"-") || word == "-" {
            arguments.push(Argument { option: None, value: word.clone(), words: vec![word] });
            continue;
        }
        has_ended = word == END_OF_OPTIONS;
        let mut halves = word.as_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
        let (option, joined) = (halves.next().unwrap_or_default().to_string_lossy().into_owned(), halves.next());
        let next = (joined.is_none() && lacks_value(&option)).then(|| words.next()).flatten();
        let value = joined.or(next.as_deref()).unwrap_or_default().to_owned();
        arguments.push(Argument { option: Some(option), value, words: [word].into_iter().chain(next).collect() });
    }
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_keeps_its_value() {
        let parser = FileCommand::<NamedFile>::augment_subcommands(clap::Command::new(""));
        let line = "--set a=b export -y file -o file --root=a=b --trial - -yo a -oy b -- --root -c";
        let arguments = split(&parser, line.split(' ').map(OsString::from));
        let shown = arguments.iter().map(|it| format!("{}:{}", it.option.as_deref().unwrap_or(""), it.value.display()));
        let expected = "--set:a=b :export -y: :file -o:file --root:a=b --trial: :- -yo:a -oy: :b --: :--root :-c";
        assert_eq!(Vec::from_iter(shown).join(" "), expected);
        assert_eq!(Vec::from_iter(arguments.into_iter().flat_map(|it| it.words)).join(" ".as_ref()), line);
    }
}
