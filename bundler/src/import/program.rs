//! What a script or an ELF file asks of the system that runs it.

use std::fs::File;

use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache, elf};

use crate::stub::Arch;

/// The symbol versions that tell a system that is too old.
const VERSION_FAMILIES: [&str; 2] = ["GLIBC_2.", "GLIBCXX_3."];

#[derive(Clone, Debug, PartialEq)]
pub enum Program {
    /// Its interpreter: a path, or a name that `env` looks for.
    Script(String),
    Elf(Elf),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Elf {
    pub arch: Option<Arch>,
    pub loader: Option<String>,
    /// Each with the latest symbol version that is asked of it.
    pub libraries: Vec<(String, Option<String>)>,
    /// Its `RUNPATH` or `RPATH`.
    pub folders: Vec<String>,
}

impl Program {
    /// Reads a file that starts with `head`. Only an ELF file is opened.
    pub fn read(head: &[u8], open: impl FnOnce() -> anyhow::Result<File>) -> anyhow::Result<Option<Self>> {
        if head.starts_with(b"\x7fELF") {
            return Ok(read_elf(open()?).ok().map(|elf| Self::Elf(Elf { arch: Arch::of_elf(head), ..elf })));
        }
        Ok(head.strip_prefix(b"#!").and_then(|text| interpreter(&String::from_utf8_lossy(text))).map(Self::Script))
    }
}

/// Whether a file is named as a shared library is.
pub fn is_library(path: &[u8]) -> bool {
    let name = file_name(path);
    name.ends_with(b".node") || name.split(|byte| *byte == b'.').skip(1).any(|word| word == b"so")
}

/// Whether a file that is executable is named as a command is: with no extension but a version.
pub(super) fn is_command(path: &[u8]) -> bool {
    file_name(path).split(|byte| *byte == b'.').skip(1).all(|word| word.iter().all(u8::is_ascii_digit))
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| *byte == b'/').next().unwrap_or(path)
}

/// `text` follows the `#!`.
fn interpreter(text: &str) -> Option<String> {
    let mut lines = text.lines();
    let mut words = lines.next()?.split_whitespace();
    let first = words.next()?;
    // How pip names an interpreter whose path is long or has a space.
    if let Some(line) = lines.next().and_then(|line| line.strip_prefix("'''exec' ")) {
        let path = line.split(" \"$0\"").next()?.trim_matches(['"', '\'']);
        return Some(if path.starts_with('/') && !path.contains('$') { path } else { first }.to_owned());
    }
    if !first.ends_with("/env") {
        return first.starts_with('/').then(|| first.to_owned());
    }
    // Any other option or variable may change where `env` looks.
    let plain = |word: &&str| !word.starts_with(['-', '.']) && !word.contains(['=', '$', '"', '\'']);
    Some(words.find(|word| *word != "-S").filter(plain).unwrap_or(first).to_owned())
}

fn read_elf(file: File) -> object::Result<Elf> {
    let (data, mut found) = (&ReadCache::new(file), Elf::default());
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let header = elf::FileHeader64::<Endianness>::parse(data)?;
    let order = header.endian()?;
    for segment in header.program_headers(order, data)? {
        found.loader = found.loader.or(segment.interpreter(order, data)?.map(text));
    }
    let sections = header.sections(order, data)?;
    let table = sections.dynamic_table(order, data)?;
    for entry in table.iter() {
        if entry.tag == elf::DT_NEEDED {
            found.libraries.push((text(table.string(entry)?), None));
        } else if entry.tag == elf::DT_RPATH || entry.tag == elf::DT_RUNPATH {
            found.folders.extend(text(table.string(entry)?).split(':').map(str::to_owned));
        }
    }
    let Some((mut needs, strings)) = sections.gnu_verneed(order, data)? else { return Ok(found) };
    let strings = sections.strings(order, data, strings)?;
    while let Some((need, mut versions)) = needs.next()? {
        let (library, mut names) = (text(need.file(order, strings)?), Vec::new());
        while let Some(version) = versions.next()? {
            // A weak one has a flag.
            if version.vna_flags.get(order) == Default::default() {
                names.push(text(version.name(order, strings)?));
            }
        }
        names.retain(|name| VERSION_FAMILIES.iter().any(|family| name.starts_with(family)));
        if let Some((_, latest)) = found.libraries.iter_mut().find(|(name, _)| *name == library) {
            *latest = names.into_iter().max_by_key(|name| version_order(name));
        }
    }
    Ok(found)
}

/// What symbol versions of one family are ordered by.
pub fn version_order(version: &str) -> Vec<u32> {
    version.split('.').filter_map(|number| number.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::interpreter;

    #[test]
    fn the_interpreter_is_what_would_be_run() {
        for (text, expected) in [
            (" /bin/sh -e\necho", Some("/bin/sh")),
            ("/usr/bin/env node\n", Some("node")),
            ("/usr/bin/env -S deno run\n", Some("deno")),
            ("/usr/bin/env -S PATH=/opt/x ruby\n", Some("/usr/bin/env")),
            ("/bin/sh\n'''exec' \"/my work/bin/python\" \"$0\" \"$@\"\n", Some("/my work/bin/python")),
            ("/bin/sh\n'''exec' \"$(dirname \"$0\")\"/python \"$0\" \"$@\"\n", Some("/bin/sh")),
            ("bin/python\n", None),
            ("\n", None),
        ] {
            assert_eq!(interpreter(text).as_deref(), expected, "{text}");
        }
    }
}
