//! A small project with all that real ones have, and a site for it. Each has a name and a port of its own.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::support::{Outcome, Project, Site, free_port, get, run};

/// `db` serves its volume, `migrate` notes each of its runs there, `web` serves a carried folder, and `cache` has only
/// the volume that its image declares. A `web` of the version `bad` ruins the data, and ends.
const COMPOSE: &str = r#"
name: NAME
x-service: &service {init: true, stop_grace_period: 2s}
services:
  db:
    <<: *service
    image: example.test/db:1
    user: "70"
    restart: always
    command: [httpd, -f, -v, -p, "8000", -h, /data]
    environment: {PASSWORD: "${PASSWORD:?}"}
    volumes: ["rows:/data"]
    healthcheck: {test: [CMD, wget, -qO-, "http://127.0.0.1:8000/seed"], interval: 1s, retries: 30}
  migrate:
    <<: *service
    image: example.test/web:1
    command: [sh, -c, 'cat /version >>/data/migrations']
    volumes: ["rows:/data"]
    depends_on: {db: {condition: service_healthy}}
  web:
    <<: *service
    image: example.test/web:1
    command:
      - sh
      - -c
      - '[ "$$(cat /version)" != bad ] || { echo ruined >/uploads/file; echo ruined >/scratch/file; echo giving up; exit 3; };
         echo serving; exec httpd -f -p 80 -h /www'
    environment: {GREETING: "${GREETING:-hello}"}
    ports: ["${PORT}:80"]
    volumes: ["./www:/www", "./uploads:/uploads"]
    depends_on: {migrate: {condition: service_completed_successfully}}
    healthcheck: {test: [CMD, wget, -qO-, "http://127.0.0.1/"], interval: 1s, retries: 30}
  cache:
    <<: *service
    image: example.test/db:1
    restart: unless-stopped
    healthcheck: {test: [CMD, "true"], interval: 1s}
volumes:
  rows: {}
"#;
/// What narrows a change.
pub const WRITES: &str =
    r#"services: {"db": (writes: []), "migrate": (writes: ["db"]), "web": (writes: []), "cache": (writes: [])},"#;

pub struct Shop {
    /// Dropped first, since it needs nothing of the project.
    pub site: Site,
    pub project: Project,
    pub name: String,
    pub port: u16,
}

/// Runs a command of the engine under test.
pub fn engine(args: &[&str]) -> Outcome {
    run(Command::new(std::env::var("KNARR_MANAGER").expect("run this through scripts/suites/compose")).args(args))
}

impl Shop {
    pub fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("shop{}x", COUNT.fetch_add(1, Ordering::SeqCst));
        let project = Project::new();
        project.write("compose.yaml", COMPOSE.replace("NAME", &name)).write("www/index.html", "one");
        project.flow(r#"[InstallApp(spec: "shop")]"#).runnable("db", "db");
        project.runnable("web", "1");
        Self { site: Site::new(), project, name, port: free_port() }
    }

    /// Builds `VERSION.run`, with more `fields` of `Compose(...)`.
    pub fn build(&self, version: &str, fields: &str) -> PathBuf {
        let manifest = format!(
            r#"apps: {{"shop": Compose(data: ["uploads"], {fields})}},
            images: {{"example.test/db:1": "db", "example.test/web:1": "web"}},
            values: {{"PASSWORD": Secret(generate: true), "PORT": Port(default: {}), "GREETING": Text(default: "hello")}},"#,
            self.port
        );
        self.project.manifest(version, &manifest).build_as(&format!("{version}.run"))
    }

    pub fn install_command(&self, version: &str, more: &[&str]) -> Command {
        let options = ["install", "--yes", "--trust", &self.project.public_key(), "--service-manager=detached"];
        self.site.command(self.project.path(&format!("{version}.run")), &[&options, more].concat())
    }

    pub fn install(&self, version: &str, more: &[&str]) -> Outcome {
        run(&mut self.install_command(version, more))
    }

    /// A shop at version 1.
    pub fn installed(fields: &str) -> Self {
        let shop = Self::new();
        shop.build("1", fields);
        shop.install("1", &[]).exits(0);
        shop
    }

    pub fn page(&self) -> Option<String> {
        get(self.port, "/")
    }

    /// Runs a line in a service's container, by way of the control program.
    #[track_caller]
    pub fn exec(&self, service: &str, line: &str) -> String {
        let mut command = self.site.command(self.site.path("usr/local/sbin/site-ctl"), &["compose", "shop"]);
        run(command.args(["--", "exec", "-T", service, "sh", "-c", line])).exits(0).stdout
    }

    /// Each container's id and the time of its last start, by its name without the project's.
    pub fn containers(&self) -> BTreeMap<String, (String, String)> {
        let label = format!("label=com.docker.compose.project={}", self.name);
        let ids = engine(&["ps", "--all", "--quiet", "--filter", &label]).exits(0).stdout;
        let describe = |id: &str| {
            let facts = engine(&["inspect", "--format={{.Name}}|{{.State.StartedAt}}", id]).exits(0).stdout;
            let (name, started) = facts.trim().trim_start_matches('/').split_once('|').unwrap();
            (name[self.name.len() + 1..].trim_end_matches("-1").to_owned(), (id.to_owned(), started.to_owned()))
        };
        ids.lines().map(describe).collect()
    }

    /// Does `change`, and gives the services that have new containers, and the others that were started again.
    pub fn changed_by(&self, change: impl FnOnce()) -> [String; 2] {
        let before = self.containers();
        change();
        let after = self.containers();
        let is_new = |name: &&String| before.get(*name).is_none_or(|old| old.0 != after[*name].0);
        let (new, old): (Vec<_>, Vec<_>) = after.keys().partition(is_new);
        let restarted = old.into_iter().filter(|name| before[*name] != after[*name]).collect();
        [new, restarted].map(|names: Vec<&String>| Vec::from_iter(names.into_iter().cloned()).join(" "))
    }

    /// What the engine has of it: containers, networks, volumes and images.
    pub fn traces(&self) -> Vec<String> {
        let home = self.site.path("var/lib/knarr/compose/shop");
        let owner = format!(":{:.8}-", blake3::hash(home.as_os_str().as_encoded_bytes()).to_hex());
        let lists: [&[&str]; 4] = [
            &["ps", "--all", "--format={{.Names}}"],
            &["network", "ls", "--format={{.Name}}"],
            &["volume", "ls", "--format={{.Name}}"],
            &["images", "--format={{.Repository}}:{{.Tag}}"],
        ];
        let all = lists.map(|list| engine(list).exits(0).stdout).concat();
        let own = all.lines().filter(|line| line.contains(&self.name) || line.contains(&owner));
        let mut own = Vec::from_iter(own.map(str::to_owned));
        // An engine lists images of the same age in any order.
        own.sort();
        own
    }
}
