//! Debian's `docker-registry`, on a free port of 127.0.0.1.

#![allow(dead_code)]

use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use crate::support::{Project, free_port, wait_until};

pub const PASSWORD: &str = "canary $'\":pass";
pub const TLS: &str = "tls: {certificate: server.crt, key: server.key}";
pub const BASIC: &str = "auth: {htpasswd: {realm: test, path: htpasswd}}";

pub struct Registry {
    pub port: u16,
    /// Its folder: `ca.crt`, `password`, `storage/` and `log`.
    pub files: Project,
    process: Child,
}

impl Registry {
    /// With TLS, and the user `pusher`.
    pub fn guarded() -> Self {
        Self::start(TLS, BASIC)
    }

    /// `http` is more of that section of its configuration, and `more` is the lines after `storage`.
    pub fn start(http: &str, more: &str) -> Self {
        let (files, port) = (Project::new(), free_port());
        // As an editor on Windows saves it.
        files.write("password", format!("\u{feff}{PASSWORD}\r\n")).write("exact", PASSWORD);
        let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc";
        let lines = format!(
            "{new} -keyout ca.key -out ca.crt -subj /CN=ca
             {new} -keyout server.key -out server.crt -subj /CN=registry -CA ca.crt -CAkey ca.key \
                -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
             htpasswd -ciB -C 4 htpasswd pusher <exact"
        );
        files.shell(&lines).exits(0);
        let storage = "storage:\n  filesystem: {rootdirectory: storage}";
        files.write("config", format!("version: 0.1\n{storage}\n{more}\nhttp: {{addr: '127.0.0.1:{port}', {http}}}\n"));
        let mut command = Command::new("docker-registry");
        command.args(["serve", "config"]).current_dir(files.path("")).stderr(Stdio::null());
        let process = command.stdout(std::fs::File::create(files.path("log")).unwrap()).spawn().unwrap();
        let registry = Self { port, files, process };
        wait_until("the registry listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        registry
    }

    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// The options that give a site its CA, then those that give its credentials.
    pub fn options(&self) -> [String; 3] {
        let file = |key: &str, name: &str| format!("--set-file=registry.{key}={}", self.files.path(name).display());
        [file("ca", "ca.crt"), "--set=registry.username=pusher".to_owned(), file("password", "password")]
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
