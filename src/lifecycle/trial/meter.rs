//! The time and the room that each migration takes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::protocol::Migration;
use crate::event::Event;
use crate::fsx;
use crate::product::Product;
use crate::site::transaction::{hook_title, start_title};

/// Follows a transaction by its events.
pub(super) struct Meter {
    folder: PathBuf,
    /// The tasks that are migrations, by title.
    tasks: BTreeMap<String, Migration>,
    readings: Mutex<Readings>,
}

#[derive(Default)]
struct Readings {
    done: Vec<Migration>,
    /// With when it began, and the room that was in use then.
    running: Option<(Migration, Instant, u64)>,
    most_bytes: u64,
}

impl Meter {
    /// It measures the room that `folder` takes, for as long as this process lives.
    pub fn start(folder: PathBuf, product: &Product) -> Arc<Self> {
        let mut tasks = BTreeMap::new();
        for (app, spec) in &product.apps {
            let migration = |services| Migration { app: app.clone(), services, seconds: 0.0, bytes: 0 };
            tasks.insert(hook_title("migrate", app), migration(Vec::new()));
            let services = spec.compose.iter().flat_map(|project| &project.services);
            let one_shots = Vec::from_iter(services.filter(|(_, it)| it.is_one_shot).map(|(name, _)| name.clone()));
            tasks.extend((!one_shots.is_empty()).then(|| (start_title(app), migration(one_shots))));
        }
        let meter = Arc::new(Self { folder, tasks, readings: Mutex::default() });
        let sampling = meter.clone();
        std::thread::spawn(move || {
            loop {
                let began = Instant::now();
                if sampling.readings().running.is_some() {
                    sampling.sample();
                }
                // Looking must not slow the migration much.
                std::thread::sleep((began.elapsed() * 10).max(Duration::from_millis(50)));
            }
        });
        meter
    }

    fn readings(&self) -> MutexGuard<'_, Readings> {
        self.readings.lock().expect("no panic under this lock")
    }

    /// Gives the room that is in use.
    fn sample(&self) -> u64 {
        let bytes = fsx::disk_bytes(&self.folder);
        let mut readings = self.readings();
        readings.most_bytes = readings.most_bytes.max(bytes);
        if let Some((migration, _, before)) = &mut readings.running {
            migration.bytes = migration.bytes.max(bytes.saturating_sub(*before));
        }
        bytes
    }

    pub fn see(&self, event: &Event) {
        if matches!(event, Event::Task { .. } | Event::Step { .. }) {
            self.end_task();
        }
        if let Some(migration) = if let Event::Task { title, .. } = event { self.tasks.get(title) } else { None } {
            let before = self.sample();
            self.readings().running = Some((migration.clone(), Instant::now(), before));
        }
    }

    fn end_task(&self) {
        let Some(took) = self.readings().running.as_ref().map(|(_, began, _)| began.elapsed()) else { return };
        self.sample();
        let mut readings = self.readings();
        let ended =
            readings.running.take().map(|(migration, ..)| Migration { seconds: took.as_secs_f64(), ..migration });
        readings.done.extend(ended);
    }

    /// Gives the migrations, and the most room that was in use.
    pub fn finish(&self) -> (Vec<Migration>, u64) {
        self.end_task();
        self.sample();
        let readings = self.readings();
        (readings.done.clone(), readings.most_bytes)
    }
}
