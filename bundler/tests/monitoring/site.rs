//! The installed example, and the client that watches it.

use std::collections::BTreeSet;

use crate::support::overlay::Overlay;
use crate::support::{Outcome, Project, wait_until};

const APPS: [&str; 7] = ["alertmanager", "cache", "db", "db-exporter", "metrics", "node-exporter", "web"];

pub struct Monitoring {
    host: Overlay,
    project: Project,
}

impl Monitoring {
    pub fn install() -> Self {
        let project = Project::new();
        project.shell(concat!("'", env!("CARGO_MANIFEST_DIR"), "/../examples/monitoring/prepare' .")).exits(0);
        project.write("client.py", include_str!("client.py")).build_as("1.0.0.run");
        let this = Self { host: Overlay::new(&project), project };
        let installed = this.shell("./1.0.0.run install --yes --trust key.pub --service-manager detached").exits(0);
        println!("{}", installed.text());
        this.shell("monitoring-ctl certificate ca >/tmp/ca.pem").exits(0);
        this.shell("setsid -f python3 client.py /tmp/ca.pem >/tmp/requests 2>&1").exits(0);
        this
    }

    /// Builds `VERSION.run`, which has one more file than the release before.
    pub fn build(&self, version: &str, file: &str) {
        let next = format!("version: {version:?}");
        self.project.write(file, version).edit("knarr.ron", r#"version: "1.0.0""#, &next);
        self.project.build_as(&format!("{version}.run"));
    }

    pub fn shell(&self, lines: &str) -> Outcome {
        self.host.shell(&format!("export no_proxy='*' PATH=/usr/local/sbin:$PATH; {lines}"))
    }

    #[track_caller]
    pub fn output(&self, lines: &str) -> String {
        self.shell(lines).exits(0).stdout.trim_end().to_owned()
    }

    /// Runs the control program. Just the apps in `restarted` must get a new process, and no other may drop a request.
    #[track_caller]
    pub fn change(&self, command: &str, restarted: &[&str]) -> Outcome {
        let processes = || APPS.map(|app| self.output(&format!("pgrep --oldest --euid _{app}")));
        let (first, before) = (self.await_answers(), processes());
        let outcome = self.shell(&format!("monitoring-ctl {command} --yes"));
        println!("$ monitoring-ctl {command}\n{}", outcome.text());
        let (last, after) = (self.await_answers(), processes());

        let changed = (0..APPS.len()).filter(|&at| before[at] != after[at]).map(|at| APPS[at]);
        assert_eq!(Vec::from_iter(changed), restarted, "these were restarted");
        let requests = self.output(&format!("sed -n {first},{last}p /tmp/requests"));
        let is_excused = |line: &&str| restarted.iter().any(|app| line.split(' ').next() == Some(app));
        let dropped: Vec<&str> = requests.lines().filter(|line| !line.ends_with(" ok")).collect();
        println!("{} requests, {} dropped\n", last - first, dropped.len());
        assert_eq!(BTreeSet::from_iter(dropped.into_iter().filter(|line| !is_excused(line))), BTreeSet::new());
        outcome
    }

    /// Waits until every app has answered again, and gives the number of requests so far.
    fn await_answers(&self) -> usize {
        let count = || self.output("wc -l </tmp/requests").parse::<usize>().unwrap();
        let (start, mut end) = (count(), 0);
        wait_until("every app answers", || {
            end = count();
            let last_round = || self.output(&format!("head -n {end} /tmp/requests | tail -n {}", APPS.len()));
            end > start + APPS.len() && last_round().lines().all(|line| line.ends_with(" ok"))
        });
        end
    }

    /// The password in the exporter's files, which must be the site's answer and work in the database.
    #[track_caller]
    pub fn password(&self) -> String {
        let password = self.output("cat /etc/db-exporter/password");
        let state = self.output("cat /var/lib/knarr/products/monitoring/state.json");
        let state: serde_json::Value = serde_json::from_str(&state).unwrap();
        assert_eq!(state["current"]["answers"]["given"]["db_password"], password);
        assert!(self.logs_in(&password));
        self.shell("monitoring-ctl status").exits(0);
        password
    }

    pub fn logs_in(&self, password: &str) -> bool {
        self.project.write("tried", password);
        let client = "db-exporter/usr/bin/mariadb --no-defaults --host=127.0.0.1 --user=_db-exporter";
        self.shell(&format!("MYSQL_PWD=$(cat tried) {client} -e 'SELECT 1'")).code == Some(0)
    }
}
