//! What a command shows: bars on a terminal, plain lines elsewhere, or JSON events.
//!
//! Results go to standard output and progress to standard error. A closed stream never stops a change.

use std::io::{self, IsTerminal, stderr};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::Result;
use console::{Term, style};
use indicatif::{ProgressBar, ProgressStyle};
use knarr::internal::event::{Event, Events};
use serde::Serialize;
use serde_json::{Value, json};

use crate::reminder::Reminder;
use crate::{exit, output};

/// The version of the JSON events.
const VERSION: u32 = 1;
const JSON_PROGRESS_EVERY: Duration = Duration::from_millis(500);
/// In a narrower terminal, a bar would leave no room for its title.
const COLUMNS_FOR_BAR: u16 = 64;

#[derive(Clone)]
pub struct Display {
    pub events: Events,
    screen: Arc<Mutex<Screen>>,
}

struct Screen {
    json: bool,
    /// The command changes the site, so it says all that it does.
    verbose: bool,
    bar: Option<ProgressBar>,
    /// In the bar's place, where there is no terminal.
    reminder: Option<Reminder>,
    /// The bytes of the task so far, their total, and when they were last reported.
    progress: (u64, Option<u64>, Instant),
    /// The command has no end of its own, so it ends when its reader does.
    endless: bool,
    /// Each line of a log comes after its time.
    times: bool,
    /// The first failure of standard output.
    fault: Option<io::Error>,
}

impl Display {
    pub fn new(json: bool, verbose: bool) -> Self {
        let progress = (0, None, Instant::now());
        let screen = Arc::new(Mutex::new(Screen {
            json,
            verbose,
            bar: None,
            reminder: None,
            progress,
            endless: false,
            times: false,
            fault: None,
        }));
        let shared = screen.clone();
        Self { events: Events::new(move |event| shared.lock().expect("no panic under this lock").show(event)), screen }
    }

    fn screen(&self) -> MutexGuard<'_, Screen> {
        self.screen.lock().expect("no panic under this lock")
    }

    /// Ends the task that is shown, before a result or a question.
    pub fn pause(&self) {
        self.screen().end_task();
    }

    /// From now on, the process ends once standard output takes no more.
    pub fn end_with_reader(&self) {
        self.screen().endless = true;
    }

    /// From now on, each line of a log is printed after its time.
    pub fn show_times(&self) {
        self.screen().times = true;
    }

    /// Fails if a command that only looks could not deliver its report, as to a full disk.
    pub fn delivered(&self) -> Result<()> {
        let mut screen = self.screen();
        output::judge(screen.fault.take().filter(|_| !screen.verbose).map_or(Ok(()), Err))
    }

    /// Prints a result: `text` for people, or `fields` as the event `name`.
    pub fn report(&self, name: &str, fields: impl Serialize, text: impl AsRef<str>) {
        let mut screen = self.screen();
        screen.end_task();
        if screen.json {
            screen.print_json(name, json!(fields));
        } else if !text.as_ref().is_empty() {
            screen.print(text.as_ref().trim_end());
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
        output::error(message);
    }
}

impl Screen {
    fn print(&mut self, line: impl std::fmt::Display) {
        match output::write(format!("{line}\n").as_bytes()) {
            Ok(()) => {}
            Err(fault) if self.endless => {
                let failed = output::judge(Err(fault)).map_err(output::error).is_err();
                std::process::exit(if failed { exit::BAD_INPUT.into() } else { 0 });
            }
            Err(fault) => _ = self.fault.get_or_insert(fault),
        }
    }

    fn print_json(&mut self, name: &str, fields: Value) {
        let mut event =
            serde_json::Map::from_iter([("v".to_owned(), VERSION.into()), ("event".to_owned(), name.into())]);
        if let Value::Object(fields) = fields {
            event.extend(fields);
        }
        self.print(Value::Object(event));
    }

    fn show(&mut self, event: Event) {
        match event {
            Event::Task { .. } | Event::Progress { .. } | Event::Availability { .. } if self.json && !self.verbose => {}
            Event::Progress { bytes } if self.json => {
                let (done, total, told) = &mut self.progress;
                *done += bytes;
                if told.elapsed() >= JSON_PROGRESS_EVERY {
                    *told = Instant::now();
                    let fields = json!({"done": done, "bytes": total});
                    self.print_json("progress", fields);
                }
            }
            event if self.json => {
                if let Event::Task { bytes, .. } = event {
                    self.progress = (0, bytes, Instant::now());
                }
                self.print_json("", json!(event));
            }
            Event::Task { title, bytes } => self.start_task(title, bytes),
            Event::Progress { bytes } => self.bar.iter().for_each(|bar| bar.inc(bytes)),
            Event::Step { kind, summary, .. } => {
                self.end_task();
                self.print(format!("{} {summary}", style(format!("{kind}:")).green()));
            }
            Event::Availability { .. } => {}
            Event::Warning { message } => self.above_bar(|| output::warning(message)),
            Event::Log { source, line, .. } if self.verbose => {
                self.above_bar(|| output::note(format!("    {source}: {line}")))
            }
            Event::Log { source, line, time } if self.times => {
                self.print(format!("{:27} {source}: {line}", time.as_deref().unwrap_or("-")))
            }
            Event::Log { source, line, .. } => self.print(format!("{source}: {line}")),
        }
    }

    fn above_bar(&self, write: impl FnOnce()) {
        match &self.bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    fn start_task(&mut self, title: String, bytes: Option<u64>) {
        self.end_task();
        if !stderr().is_terminal() || std::env::var_os("TERM").is_none_or(|kind| kind == "dumb") {
            if self.verbose {
                output::note(format!("  {title}"));
            }
            self.reminder = Some(Reminder::of(title));
            return;
        }
        let (bar, template) = match bytes.filter(|bytes| *bytes > 0) {
            Some(bytes) if Term::stderr().size().1 < COLUMNS_FOR_BAR => {
                (ProgressBar::new(bytes), "  {wide_msg} {percent:>3}%")
            }
            Some(bytes) => (ProgressBar::new(bytes), "  {wide_msg} {bar:20} {percent:>3}% {binary_total_bytes:>10}"),
            None => (ProgressBar::new_spinner(), "{spinner} {wide_msg} {elapsed:>4}"),
        };
        let bar = bar.with_style(ProgressStyle::with_template(template).expect("a valid template")).with_message(title);
        bar.enable_steady_tick(Duration::from_millis(200));
        self.bar = Some(bar);
    }

    fn end_task(&mut self) {
        self.reminder = None;
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
            if self.verbose {
                output::note(format!(
                    "  {} {}",
                    bar.message(),
                    style(format!("({:.1} s)", bar.elapsed().as_secs_f32())).for_stderr().dim()
                ));
            }
        }
    }
}
