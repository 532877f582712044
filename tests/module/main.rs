//! The module runtime, with a WASM probe compiled from C and with shell scripts as native modules.

mod native;
mod sandbox;

use std::fs;
use std::path::PathBuf;

use knarr::internal::module::{self, Action, Reply, Request};
use knarr::internal::product::ModuleSpec;
use knarr::layout::Layout;
use serde_json::{Value, json};
use tempfile::TempDir;

const SECRET: &str = "can\"ary";

/// A root, with a file named `outside` beside it.
struct Site {
    folder: TempDir,
    spec: ModuleSpec,
    action: Action,
}

impl Site {
    fn new(spec: Value) -> Self {
        let site = Self {
            folder: tempfile::tempdir().unwrap(),
            spec: serde_json::from_value(spec).unwrap(),
            action: Action::Apply,
        };
        fs::create_dir(site.path("")).unwrap();
        site.put("../outside", "theirs");
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("root").join(name)
    }

    fn put(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn run(&self, code: &[u8], step: Value) -> knarr::Result<Reply> {
        let vars = self.spec.secrets.iter().map(|name| (name.clone(), SECRET.to_owned())).collect();
        let data = if self.action == Action::Undo { json!({"was": 1}) } else { Value::Null };
        let call = Request { kind: "Probe".to_owned(), action: self.action, step, vars, data };
        module::run(code, &self.spec, &Layout::new(self.path("")), &call)
    }
}

/// Asserts a failure that names the module and `reason`, and returns its message.
#[track_caller]
fn fails(result: knarr::Result<Reply>, reason: &str) -> String {
    let message = result.expect_err(reason).to_string();
    assert!(message.starts_with("module Probe failed in ") && message.contains(reason), "{message}");
    message
}
