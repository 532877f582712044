//! The archive, through its public interface.

mod round_trip;
mod support;
