//! Trees that someone else can write, reached through folder handles.
//!
//! Nothing here follows a link or opens a special file, and a mount is entered only where the caller asks for it. No
//! whole path goes to the kernel and only so many handles are open at once, so a tree may have any depth.

mod attributes;
mod batch;
mod content;
mod copy;
mod handle;
mod pack;
mod prefetch;
mod read_ahead;
mod remove;
mod stamps;
mod unpack;
mod walk;

pub use attributes::copy_attributes;
pub use content::{Reflinks, has_reflinks, is_out_of_room};
pub use copy::{copy, draft_copy, finish_copy, mirror_file};
pub use handle::{Dir, Entry, Stat, shown};
pub use pack::{NameOf, Packer};
pub use prefetch::Prefetcher;
pub use read_ahead::walk_ahead;
pub use remove::{remove, unlock};
pub use stamps::{Stamp, Stamps};
pub use unpack::{NumberOf, unpack};
pub use walk::{Cursor, Step, walk};
