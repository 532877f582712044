//! What a command shows: bars on a terminal, plain lines elsewhere, or JSON events.
//!
//! Results go to standard output and progress to standard error. A closed stream never stops a change.

use std::io::{IsTerminal, Write, stderr, stdout};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use knarr::event::{Event, Events};
use serde::Serialize;
use serde_json::{Value, json};

/// The version of the JSON events.
const VERSION: u32 = 1;
const JSON_PROGRESS_EVERY: Duration = Duration::from_millis(500);

pub struct Display {
    pub events: Events,
    screen: Arc<Mutex<Screen>>,
}

struct Screen {
    json: bool,
    /// The command changes the site, so it says all that it does.
    verbose: bool,
    bar: Option<ProgressBar>,
    /// The bytes of the task so far, their total, and when they were last reported.
    progress: (u64, Option<u64>, Instant),
}

impl Display {
    pub fn new(json: bool, verbose: bool) -> Self {
        let screen = Arc::new(Mutex::new(Screen { json, verbose, bar: None, progress: (0, None, Instant::now()) }));
        let shared = screen.clone();
        Self { events: Events::new(move |event| shared.lock().expect("no panic under this lock").show(event)), screen }
    }

    /// Ends the task that is shown, before a result or a question.
    pub fn pause(&self) {
        self.screen.lock().expect("no panic under this lock").end_task();
    }

    /// Prints a result: `text` for people, or `fields` as the event `name`.
    pub fn report(&self, name: &str, fields: impl Serialize, text: impl AsRef<str>) {
        self.pause();
        if self.screen.lock().expect("no panic under this lock").json {
            print_json(name, json!(fields));
        } else if !text.as_ref().is_empty() {
            let _ = writeln!(stdout(), "{}", text.as_ref().trim_end());
        }
    }

    /// The last word of a command that changes the site.
    pub fn success(&self, changed: bool, message: &str) -> u8 {
        self.report("result", json!({"ok": true, "exit_code": 0, "changed": changed, "message": message}), message);
        0
    }

    pub fn failure(&self, code: u8, error: &anyhow::Error) {
        let message = self.events.redact(&format!("{error:#}"));
        self.report("result", json!({"ok": false, "exit_code": code, "message": message}), "");
        let _ = writeln!(stderr(), "{} {message}", style("error:").for_stderr().red().bold());
    }
}

fn print_json(name: &str, fields: Value) {
    let mut event = serde_json::Map::from_iter([("v".to_owned(), VERSION.into()), ("event".to_owned(), name.into())]);
    if let Value::Object(fields) = fields {
        event.extend(fields);
    }
    let _ = writeln!(stdout(), "{}", Value::Object(event));
}

impl Screen {
    fn show(&mut self, event: Event) {
        match event {
            Event::Task { .. } | Event::Progress { .. } if self.json && !self.verbose => {}
            Event::Progress { bytes } if self.json => {
                let (done, total, told) = &mut self.progress;
                *done += bytes;
                if told.elapsed() >= JSON_PROGRESS_EVERY {
                    *told = Instant::now();
                    print_json("progress", json!({"done": done, "bytes": total}));
                }
            }
            event if self.json => {
                if let Event::Task { bytes, .. } = event {
                    self.progress = (0, bytes, Instant::now());
                }
                print_json("", json!(event));
            }
            Event::Task { title, bytes } => self.start_task(title, bytes),
            Event::Progress { bytes } => self.bar.iter().for_each(|bar| bar.inc(bytes)),
            Event::Step { index, kind, summary } => {
                self.end_task();
                let _ = writeln!(stdout(), "{} {summary}", style(format!("step {index} {kind}:")).green());
            }
            Event::Warning { message } => {
                self.note(format!("{} {message}", style("warning:").for_stderr().yellow().bold()))
            }
            Event::Log { source, line } if self.verbose => self.note(format!("    {source}: {line}")),
            Event::Log { source, line } => {
                // Whoever followed the log has gone.
                if writeln!(stdout(), "{source}: {line}").is_err() {
                    std::process::exit(0);
                }
            }
        }
    }

    fn note(&self, line: String) {
        let write = || drop(writeln!(stderr(), "{line}"));
        self.bar.as_ref().map_or_else(write, |bar| bar.suspend(write));
    }

    fn start_task(&mut self, title: String, bytes: Option<u64>) {
        self.end_task();
        if !stderr().is_terminal() || std::env::var_os("TERM").is_none_or(|kind| kind == "dumb") {
            if self.verbose {
                self.note(format!("  {title}"));
            }
            return;
        }
        let (bar, template) = match bytes.filter(|bytes| *bytes > 0) {
            Some(bytes) => (ProgressBar::new(bytes), "  {wide_msg} {bar:20} {percent:>3}% {binary_total_bytes:>10}"),
            None => (ProgressBar::new_spinner(), "{spinner} {wide_msg} {elapsed:>4}"),
        };
        let bar = bar.with_style(ProgressStyle::with_template(template).expect("a valid template")).with_message(title);
        bar.enable_steady_tick(Duration::from_millis(200));
        self.bar = Some(bar);
    }

    fn end_task(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
            if self.verbose {
                self.note(format!(
                    "  {} {}",
                    bar.message(),
                    style(format!("({:.1} s)", bar.elapsed().as_secs_f32())).for_stderr().dim()
                ));
            }
        }
    }
}
