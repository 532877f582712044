//! What a Terraform module creates. If its outputs name an SSH host, that is the machine which later steps act on.

mod definition;
mod inputs;
mod outputs;
mod preflight;
mod provider;
mod workspace;

pub(crate) use definition::Terraform;
