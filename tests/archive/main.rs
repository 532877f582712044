//! The archive, through its public interface.

mod damage;
mod forge;
mod malformed;
mod packing;
mod round_trip;
mod support;
mod unfolding;
