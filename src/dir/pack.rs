//! A tree as the entries of a tar.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::fs::{self as sys, FileType, OFlags};
use tar::{EntryType, Header};

use super::attributes::xattrs;
use super::copy::open;
use super::handle::{Dir, Stat};
use super::walk::{Step, walk};

/// The PAX key of an extended attribute, as libarchive has it. Unlike GNU tar's, its value is text.
pub(super) const XATTR_KEY: &str = "LIBARCHIVE.xattr.";

/// Gives the name of a user's or a group's number, from the database `passwd` or `group`.
pub type NameOf<'a> = &'a mut dyn FnMut(&'static str, u32) -> Result<Option<String>>;

/// Writes entries, but not the end of the tar.
pub struct Packer<'a> {
    tar: tar::Builder<Gate<'a>>,
    name_of: NameOf<'a>,
    first_names: HashMap<(u64, u64), PathBuf>,
    /// The devices that it has passed over.
    pub devices: Vec<PathBuf>,
}

/// A builder ends its tar as it is dropped, and by then this is shut.
struct Gate<'a>(Option<&'a mut dyn Write>);

impl Write for Gate<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.as_mut().map_or(Ok(bytes.len()), |out| out.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Packer<'_> {
    fn drop(&mut self) {
        self.tar.get_mut().0 = None;
    }
}

impl<'a> Packer<'a> {
    pub fn new(out: &'a mut dyn Write, name_of: NameOf<'a>) -> Self {
        Self { tar: tar::Builder::new(Gate(Some(out))), name_of, first_names: HashMap::new(), devices: Vec::new() }
    }

    /// Adds a tree that is at rest as the folder `name`. Each of the `grafts` stands in for what has its name.
    pub fn add_tree(&mut self, root: &Dir, name: &Path, grafts: &HashMap<PathBuf, Dir>) -> Result<()> {
        self.add_folder(root, name)?;
        walk(root, |step| {
            let name = name.join(step.path);
            let added = match grafts.get(&name) {
                _ if step.left.is_some() => return Ok(false),
                Some(graft) => return self.add_tree(graft, &name, grafts).map(|()| false),
                None => self.add(&step, &name),
            };
            added.map(|()| true).with_context(|| step.parent.failed("back up", &step.entry.name))
        })
    }

    fn add_folder(&mut self, folder: &Dir, name: &Path) -> Result<()> {
        self.add_records(folder, &[])?;
        let mut header = self.header(&folder.stat, EntryType::Directory)?;
        Ok(self.tar.append_data(&mut header, name, io::empty())?)
    }

    fn add(&mut self, &Step { parent, entry, .. }: &Step, name: &Path) -> Result<()> {
        let stat = &entry.stat;
        match stat.kind() {
            FileType::Directory => self.add_folder(&parent.enter(entry)?, name)?,
            FileType::RegularFile => match self.first_names.get(&stat.id).cloned() {
                Some(first) => self.add_link(stat, EntryType::Link, name, first.as_os_str().as_bytes())?,
                None => {
                    self.first_names.extend((stat.links > 1).then(|| (stat.id, name.to_owned())));
                    self.add_file(open(parent, entry, OFlags::RDONLY)?.0, stat, name)?;
                }
            },
            FileType::Symlink => {
                let target = sys::readlinkat(parent, &entry.name, Vec::new())?;
                self.add_link(stat, EntryType::Symlink, name, target.as_bytes())?;
            }
            FileType::Fifo => {
                let mut header = self.header(stat, EntryType::Fifo)?;
                self.tar.append_data(&mut header, name, io::empty())?;
            }
            // It means nothing without its process.
            FileType::Socket => {}
            _ => self.devices.push(name.to_owned()),
        }
        Ok(())
    }

    fn add_file(&mut self, mut file: std::fs::File, stat: &Stat, name: &Path) -> Result<()> {
        let mut header = self.header(stat, EntryType::Regular)?;
        if stat.disk_bytes + (1 << 20) < stat.size {
            // Only the builder's own header can list holes, and it has no names.
            let names = [("uname", header.username_bytes()), ("gname", header.groupname_bytes())];
            self.add_records(&file, &names.map(|(key, name)| (key, name.unwrap_or_default())))?;
            return Ok(self.tar.append_file(name, &mut file)?);
        }
        self.add_records(&file, &[])?;
        header.set_size(stat.size);
        let content = io::BufReader::with_capacity(stat.size.min(1 << 20) as usize, file.take(stat.size));
        Ok(self.tar.append_data(&mut header, name, content)?)
    }

    fn add_link(&mut self, stat: &Stat, kind: EntryType, name: &Path, target: &[u8]) -> Result<()> {
        let mut header = self.header(stat, kind)?;
        // The builder would tidy a short target, and keeps a long one as it is.
        Ok(match header.set_link_name_literal(target) {
            Ok(()) => self.tar.append_data(&mut header, name, io::empty()),
            Err(_) => self.tar.append_link(&mut header, name, std::ffi::OsStr::from_bytes(target)),
        }?)
    }

    /// Adds a PAX header with a file's extended attributes and `more`. SELinux's label and Knarr's marker are the host's own.
    fn add_records(&mut self, file: impl AsFd, more: &[(&str, &[u8])]) -> Result<()> {
        let mut all = xattrs(file)?;
        all.retain(|(name, _)| name != b"security.selinux" && !name.ends_with(b".knarr.app"));
        let key =
            |name| format!("{XATTR_KEY}{}", percent_encoding::percent_encode(name, percent_encoding::NON_ALPHANUMERIC));
        let records = Vec::from_iter(all.iter().map(|(name, value)| (key(name), BASE64_STANDARD.encode(value))));
        let records = records.iter().map(|(key, value)| (key.as_str(), value.as_bytes()));
        Ok(self
            .tar
            .append_pax_extensions(records.chain(more.iter().copied().filter(|(_, value)| !value.is_empty())))?)
    }

    fn header(&mut self, stat: &Stat, kind: EntryType) -> Result<Header> {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(0);
        header.set_mode(stat.mode & 0o7777);
        header.set_mtime(stat.modified.tv_sec.max(0).unsigned_abs());
        header.set_uid(stat.owner.0.into());
        header.set_gid(stat.owner.1.into());
        // A name that is too long for its field goes by its number.
        (self.name_of)("passwd", stat.owner.0)?.map(|name| header.set_username(&name));
        (self.name_of)("group", stat.owner.1)?.map(|name| header.set_groupname(&name));
        Ok(header)
    }
}
