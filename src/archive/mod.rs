//! The installer file: pack, open, verify, pluck and unfold.
