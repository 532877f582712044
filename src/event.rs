//! The one stream of events behind the progress display and `--json`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, RwLock};
use std::time::SystemTime;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::log::{Line, time};
use crate::redact::Redactor;
use crate::text;

/// Something that happened. `docs/json.md` describes the serialised form, which is promised.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// A piece of work starts, and the one before it is over. With `bytes`, it reports `Progress`.
    Task {
        title: String,
        bytes: Option<u64>,
    },
    /// So many more bytes of the task are done.
    Progress {
        bytes: u64,
    },
    /// A step of the flow is done.
    Step {
        index: usize,
        kind: String,
        summary: String,
    },
    /// An app is about to be stopped, or has started and is healthy.
    Availability {
        app: String,
        available: bool,
    },
    Warning {
        message: String,
    },
    Log {
        source: String,
        line: String,
        /// When it was written, for a line that `logs` shows and whose time is known.
        #[serde(skip_serializing_if = "Option::is_none")]
        time: Option<String>,
    },
}

type Sink = dyn Fn(Event) + Send + Sync;

/// Where events go. Secrets that it has been told of are taken out of them.
#[derive(Clone, Default)]
pub struct Events {
    sink: Option<Arc<Sink>>,
    secrets: Arc<RwLock<Redactor>>,
}

impl Events {
    pub fn new(sink: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self { sink: Some(Arc::new(sink)), secrets: Arc::default() }
    }

    /// Keeps `secret` out of all that follows.
    pub fn hide(&self, secret: &str) {
        self.secrets.write().expect("no panic under this lock").add(secret);
    }

    pub fn redact(&self, text: &str) -> String {
        self.secrets.read().expect("no panic under this lock").redact(text)
    }

    pub fn task(&self, title: impl Into<String>) {
        self.emit(Event::Task { title: title.into(), bytes: None });
    }

    /// Starts a task of `bytes` bytes, which reports its [`Self::progress`].
    pub fn transfer(&self, title: impl Into<String>, bytes: u64) {
        self.emit(Event::Task { title: title.into(), bytes: Some(bytes) });
    }

    pub fn progress(&self, bytes: u64) {
        self.emit(Event::Progress { bytes });
    }

    pub fn step(&self, index: usize, kind: &str, summary: &str) {
        self.emit(Event::Step { index, kind: kind.to_owned(), summary: self.redact(summary) });
    }

    pub(crate) fn availability(&self, app: &str, available: bool) {
        self.emit(Event::Availability { app: app.to_owned(), available });
    }

    pub fn warn(&self, message: impl AsRef<str>) {
        self.emit(Event::Warning { message: self.redact(message.as_ref()) });
    }

    pub fn log(&self, source: &str, text: &str) {
        for line in text.lines() {
            self.emit(Event::Log { source: source.to_owned(), line: self.redact(line), time: None });
        }
    }

    /// A line that `logs` shows. Neither it nor a file's name in `source` can drive the operator's terminal.
    pub fn log_line(&self, source: &str, line: &Line) {
        let time = line.time.map(time::print);
        self.emit(Event::Log { source: self.redact(source), line: self.printable(&line.text), time });
    }

    /// The same for a line that has just been written. An empty one is dropped.
    pub(crate) fn followed(&self, source: &str, text: &str) {
        if !text.is_empty() {
            self.log_line(source, &Line { time: Some(SystemTime::now()), text: text.to_owned() });
        }
    }

    /// `text` without secrets and control characters. A secret may hold those, or be broken up by them.
    pub(crate) fn printable(&self, text: &str) -> String {
        let text = self.redact(text);
        if text.contains(char::is_control) { self.redact(&text::printable(&text)) } else { text }
    }

    /// Passes on an event that has no secret in it.
    pub(crate) fn emit(&self, event: Event) {
        if let Some(sink) = &self.sink {
            sink(event);
        }
    }
}

/// Set by the command's signal handler, to ask for a stop at the next safe point.
pub static STOP_ASKED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

#[derive(Debug, thiserror::Error)]
#[error("stopped as you asked; run the same command again to go on")]
pub struct Stopped;

/// Fails if a stop has been asked for. The request is used up, so that undoing can go on.
pub(crate) fn safe_point() -> Result<()> {
    ensure!(!STOP_ASKED.swap(false, Ordering::SeqCst), Stopped);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_by_the_line_and_when_quoted() {
        let events = Events::default();
        events.hide("first line\r\npass\"word\n");
        assert_eq!(events.redact("a first line, pass\"word, pass\\\"word"), "a [secret], [secret], [secret]");
    }
}
