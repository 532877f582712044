//! Finds one path, and reads one file into memory.

use super::entry::{names, within};
use super::frame::Reader;
use super::walk::Walker;
use super::{Archive, Error, Kind, Result, limits};

impl Archive {
    /// The content of one file, checked. It reads only frames of the file's part, and none past the file.
    pub fn pluck(&self, path: &str) -> Result<Vec<u8>> {
        let wanted = tidy(path);
        let mut parts = self.parts().iter().enumerate();
        let found = parts.find_map(|(number, part)| Some((number, within(&wanted, part.name.as_bytes())?)));
        let (number, inside) = found.ok_or_else(|| self.not_found(path))?;
        self.pluck_from(number, inside, path)
    }

    fn pluck_from(&self, number: usize, inside: &[u8], asked: &str) -> Result<Vec<u8>> {
        let part = &self.parts()[number];
        let refuse = |what| Err(Error::CannotPluck { path: asked.to_owned(), what });
        let (mut reader, mut walker) = (Reader::new(self), Walker::default());
        let (mut content, mut unwanted_until) = (Vec::new(), 0);
        for frame in self.index.frames_of(number) {
            if frame.tar.end < unwanted_until {
                walker.skip(part, frame)?;
                continue;
            }
            let spans = walker.read(part, reader.load(frame)?.expand()?)?;
            let Some(span) = spans.iter().find(|span| span.entry.path == inside) else {
                unwanted_until = walker.end_of_data(frame);
                continue;
            };
            match &span.entry.kind {
                Kind::Folder => return refuse("a folder"),
                Kind::Symlink(_) => return refuse("a symbolic link"),
                Kind::HardLink(to) => return self.pluck_from(number, to, asked),
                Kind::File { size, .. } if *size > limits::PLUCK_BYTES => return refuse("too large to hold in memory"),
                Kind::File { size, .. } if span.first() => content = vec![0; *size as usize],
                Kind::File { .. } => {}
            }
            for (offset, data) in span.runs() {
                content[offset as usize..][..data.len()].copy_from_slice(data);
            }
            if span.last {
                return Ok(content);
            }
        }
        Err(self.not_found(asked))
    }

    pub(super) fn not_found(&self, path: &str) -> Error {
        let wanted = tidy(path);
        let hint = match self.parts().iter().find(|part| within(&wanted, part.name.as_bytes()).is_some()) {
            Some(part) if part.name.as_bytes() != wanted => format!("the nearest part is `{}`", part.name),
            _ => crate::text::suggest(path, self.parts().iter().map(|part| &part.name)),
        };
        Error::NotFound { path: path.to_owned(), hint }
    }
}

/// A path as someone typed it, without `./` and spare slashes.
pub(super) fn tidy(path: &str) -> Vec<u8> {
    names(path.as_bytes()).filter(|name| !matches!(*name, b"" | b".")).collect::<Vec<_>>().join(&b'/')
}
