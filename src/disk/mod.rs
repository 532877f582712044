//! The files that hold a virtual disk: reading qcow2, and writing qcow2, VHDX and VMDK.

mod convert;
#[allow(missing_docs)]
pub(crate) mod qcow2;
mod qcow2_writer;
#[cfg(test)]
mod tests;
mod vhdx;
mod vmdk;
mod writer;

pub use convert::{Content, Stream, copy};
pub use qcow2_writer::Qcow2Writer;
pub use vhdx::VhdxWriter;
pub use vmdk::VmdkWriter;
pub use writer::{SECTOR, Writer};
