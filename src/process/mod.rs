//! Running other programs. A [`Command`] says how, and a [`Child`] is one that runs. Nothing else starts a process.

mod child;
mod command;
mod program;
mod reaper;
#[cfg(test)]
mod tests;

pub(crate) use child::is_abandoned;
pub use child::{Child, Stream, set_abandoned};
pub use command::{Capture, Command, command, memory_file_with};
pub use program::{SYSTEM_PATH, find, in_memory, is_executable};
pub use reaper::Orphans;
