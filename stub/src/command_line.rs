//! A command line as its options and operands, so that it can be passed on with some of them changed.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use clap::Subcommand;

use crate::args::{FileCommand, NamedFile, OperateCommand};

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

/// This process's own.
pub fn own() -> Vec<Argument> {
    let parser = FileCommand::<NamedFile>::augment_subcommands(clap::Command::new(""));
    split(&OperateCommand::augment_subcommands(parser), std::env::args_os().skip(1))
}

/// The `parser` says which options take a value.
pub fn split(parser: &clap::Command, words: impl IntoIterator<Item = OsString>) -> Vec<Argument> {
    let takes_value = |option: &str| {
        let mut all = parser.get_subcommands().flat_map(clap::Command::get_arguments);
        all.any(|it| {
            let names =
                [it.get_long().map(|long| format!("--{long}")), it.get_short().map(|short| format!("-{short}"))];
            it.get_action().takes_values() && names.iter().flatten().any(|name| name == option)
        })
    };
    let (mut words, mut arguments) = (words.into_iter(), Vec::new());
    while let Some(word) = words.next() {
        if !word.as_bytes().starts_with(b"-") || word == "-" {
            arguments.push(Argument { option: None, value: word.clone(), words: vec![word] });
            continue;
        }
        let mut halves = word.as_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
        let (option, joined) = (halves.next().unwrap_or_default().to_string_lossy().into_owned(), halves.next());
        let next = (joined.is_none() && takes_value(&option)).then(|| words.next()).flatten();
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
        let line = "--set a=b export -y file -o file --root=a=b --trial - --trust";
        let arguments = split(&parser, line.split(' ').map(OsString::from));
        let shown = arguments.iter().map(|it| format!("{}:{}", it.option.as_deref().unwrap_or(""), it.value.display()));
        let expected = "--set:a=b :export -y: :file -o:file --root:a=b --trial: :- --trust:";
        assert_eq!(Vec::from_iter(shown).join(" "), expected);
        assert_eq!(Vec::from_iter(arguments.into_iter().flat_map(|it| it.words)).join(" ".as_ref()), line);
    }
}
