//! Checks of the whole file.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicUsize;

use super::digest::{Leaf, PartHash};
use super::error::{Error, Result};
use super::frame::{END_OF_TAR, Frame};
use super::open::{Archive, Progress};
use super::seal::Seal;
use super::thread_pool::{self, Sequencer};
use super::walk::{Span, Walker};
use crate::sha256::Sha256;

impl Archive {
    /// Proves every byte against the statement, and that the index tells the truth about the tar.
    /// `progress` adds up to the size of the file.
    pub fn verify(&self, progress: Progress) -> Result<()> {
        self.check(true, None, progress)
    }

    /// Proves every byte against the statement, without decompressing. `progress` adds up to the size of the file.
    pub fn verify_digests(&self, progress: Progress) -> Result<()> {
        self.check(false, None, progress)
    }

    /// The same, and the bytes that were proved go to `copy`. The file is read once, from front to back.
    pub(crate) fn verify_into(&self, copy: &File, progress: Progress) -> Result<()> {
        self.check(false, Some(copy), progress)
    }

    /// Proves the stub alone, without holding it in memory.
    pub fn verify_stub(&self) -> Result<()> {
        let (stub, source) = (&self.index.sections.stub, &*self.source);
        let Some(pinned) = self.index.stub_blake3 else { return stub.scan(source, None, &|_, _| Ok(())).map(drop) };
        stub.scan_blake3(source, pinned)
    }

    /// Writes the whole file, each byte only after it is checked. `progress` adds up to the size of the file.
    pub fn copy_to(&self, out: &mut dyn Write, progress: Progress) -> Result<()> {
        let mut write = |bytes: &[u8]| out.write_all(bytes).map(|()| progress(bytes.len() as u64)).map_err(Error::Copy);
        write(&self.stub()?)?;
        let mut reader = self.reader();
        for frame in self.frames() {
            write(reader.load(frame)?.packed)?;
        }
        write(&self.index.sections.index.read(&*self.source)?)?;
        write(&self.seal.to_bytes()?)
    }

    fn check(&self, deep: bool, copy: Option<&File>, progress: Progress) -> Result<()> {
        let done = |bytes: &[u8], offset: u64| {
            copy.map_or(Ok(()), |copy| copy.write_all_at(bytes, offset)).map_err(Error::Copy)?;
            progress(bytes.len() as u64);
            Ok(())
        };
        let (sections, medium) = (&self.index.sections, Sequencer::new(()));
        let body = Sequencer::new(sections.stub.scan(&*self.source, self.index.stub_blake3, &done)?);
        let (next, walker, content) =
            (AtomicUsize::new(0), Sequencer::new(Walker::default()), Sequencer::new(PartHash::default()));
        let stop = || {
            medium.stop();
            body.stop();
            walker.stop();
            content.stop();
        };
        thread_pool::run(thread_pool::size(self.frames().len()), stop, || {
            let mut reader = self.reader();
            while let Some((number, frame)) = thread_pool::next_item(self.frames(), &next) {
                let Some(()) = medium.turn(number, |()| reader.read(frame))? else { break };
                let checked = reader.check(frame)?;
                let hash = |body: &mut Sha256| {
                    body.update(checked.packed);
                    Ok(())
                };
                let Some(()) = body.turn(number, hash)? else { break };
                done(checked.packed, frame.packed.start)?;
                if deep {
                    if frame.blake3.is_some() && !frame.has_sha256(checked.packed) {
                        return Err(Error::Malformed(format!("the index misstates the SHA-256 of frame {number}")));
                    }
                    let tar = checked.decompress()?;
                    let Some(spans) = walker.turn(number, |walker| self.spans(walker, frame, tar))? else { break };
                    let leaves = Leaf::all_of(spans);
                    content.turn(number, |content| self.fold(content, number, leaves))?;
                }
            }
            Ok(())
        })?;
        let index = sections.index.read(&*self.source)?;
        let mut body = body.into_inner();
        body.update(&index);
        sections.body.check(body.finalize())?;
        if Seal::read(&*self.source)? != self.seal {
            return Err(Error::BadSeal("it changed after the file was opened".to_owned()));
        }
        done(&index, sections.index.range.start)?;
        done(&self.seal.to_bytes()?, sections.index.range.end)
    }

    fn spans<'a>(&self, walker: &mut Walker, frame: &Frame, tar: &'a [u8]) -> Result<Vec<Span<'a>>> {
        match self.parts().get(frame.part) {
            Some(part) => walker.read(part, tar),
            None if tar == END_OF_TAR => Ok(Vec::new()),
            None => Err(Error::Malformed("the last frame holds something other than the end of the tar".to_owned())),
        }
    }

    /// Adds a frame's leaves to its part's digest, and checks the digest at the part's last frame.
    fn fold(&self, content: &mut PartHash, number: usize, leaves: Vec<Leaf>) -> Result<()> {
        content.add(leaves, |_, _| {});
        match &self.frames()[number..] {
            [this, next, ..] if this.part != next.part => {
                let part = &self.parts()[this.part];
                if content.finish() != part.digest {
                    return Err(Error::Malformed(format!("the index misstates the digest of {}", part.name)));
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
