//! Tests of `knarr` and of the installers that it builds, run as a user runs them.

#[path = "../support/mod.rs"]
mod support;

mod approval;
mod archive;
mod archive_forms;
mod backup;
mod build;
mod certificates;
mod check;
mod children;
mod configure_hook;
mod docs;
mod edits;
mod frozen;
mod groups;
mod health;
mod host;
mod images;
mod init;
mod key_forms;
mod lifecycle;
mod limits;
mod locale;
mod logs;
mod medium;
mod modules;
mod needs;
mod other_account;
mod planted;
mod ports;
mod release_files;
mod reload;
mod render;
mod repair;
mod rollback;
mod scope;
mod sequence;
mod signing;
mod snapshots;
mod terminal;
mod transit;
mod trust;
mod typed_values;
mod values;
mod versions;
