//! A shell or a command in the machine, over the link.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions, Winsize};

use super::channel::Request;
use super::client::Link;
use super::message::{Terminal, ToAgent, ToHost};
use super::wire;
use crate::process::{self, Command};

const TICK: Duration = Duration::from_millis(100);

impl Link {
    /// Joins this process's standard streams to `argv` in the machine, or to a login shell. Gives its exit code.
    pub fn shell(mut self, argv: &[String]) -> Result<u8> {
        let size = || termios::tcgetwinsize(io::stdout()).map_or((24, 80), |size| (size.ws_row, size.ws_col));
        let (rows, columns) = size();
        let kind = std::env::var("TERM").unwrap_or_else(|_| "vt100".to_owned());
        let terminal =
            (io::stdin().is_terminal() && io::stdout().is_terminal()).then_some(Terminal { kind, rows, columns });
        let cooked = terminal.as_ref().map(|_| termios::tcgetattr(io::stdin())).transpose()?;
        self.send(&ToAgent::Shell { argv: argv.to_vec(), terminal }, &[])?;
        if let Some(mut raw) = cooked.clone() {
            raw.make_raw();
            termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        }

        let writer = self.writer.clone();
        std::thread::spawn(move || -> io::Result<()> {
            let (mut buffer, mut known) = (vec![0; 1 << 16], (rows, columns));
            loop {
                let count = io::stdin().read(&mut buffer)?;
                let mut writer = writer.lock().expect("no panic under this lock");
                if std::mem::replace(&mut known, size()) != known {
                    wire::send(&mut *writer, &ToAgent::Resize { rows: known.0, columns: known.1 }, &[])?;
                }
                wire::send(&mut *writer, &ToAgent::Input, &buffer[..count])?;
                if count == 0 {
                    return Ok(());
                }
            }
        });
        let code = self.until_done(&mut |message, bytes| {
            match message {
                ToHost::Output { error: true } => io::stderr().write_all(bytes)?,
                ToHost::Output { error: false } => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush())?,
                _ => {}
            }
            Ok(None)
        });
        if let Some(cooked) = cooked {
            termios::tcsetattr(io::stdin(), OptionalActions::Now, &cooked)?;
        }
        Ok(serde_json::from_value(code?)?)
    }
}

/// The agent's half.
pub(super) fn serve(request: &Request, argv: &[String], terminal: Option<&Terminal>) -> Result<u8> {
    let login = [process::find("bash").map_or("sh", |_| "bash").to_owned(), "-l".to_owned()];
    let argv = if argv.is_empty() { &login } else { argv };
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]).env("PATH", process::SYSTEM_PATH).env("HOME", "/root");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let master = terminal.map(|terminal| attach_terminal(&mut command, terminal)).transpose()?;
    command.new_session();
    if master.is_some() {
        // SAFETY: one system call that touches no memory of the parent.
        unsafe { command.pre_exec(|| Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)) };
    }
    let mut child = command.spawn()?;
    drop(command);

    let [stdin, stdout, stderr] = child.take_stdio();
    let or_master = |pipe: Option<File>| pipe.or_else(|| master.as_ref()?.try_clone().ok());
    let outputs = [(or_master(stdout), false), (stderr, true)];
    let mut input = or_master(stdin);
    let (typed, to_child) = mpsc::channel::<Vec<u8>>();
    std::thread::spawn(move || {
        // The child is free to stop reading.
        let _ = to_child
            .iter()
            .take_while(|bytes| !bytes.is_empty())
            .try_for_each(|bytes| input.as_mut()?.write_all(&bytes).ok());
    });
    let mut pumps = Vec::new();
    for (mut output, error) in outputs.into_iter().filter_map(|(output, error)| Some((output?, error))) {
        let channel = request.channel.clone();
        pumps.push(std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(count @ 1..) = output.read(&mut buffer)
                && !channel.host_has_left()
                && channel.send(&ToHost::Output { error }, &buffer[..count]).is_ok()
            {}
        }));
    }

    while child.try_wait()?.is_none() || !pumps.iter().all(std::thread::JoinHandle::is_finished) {
        let Ok(message) = request.receive(TICK) else {
            child.kill()?;
            break;
        };
        match (message.as_deref().map(wire::parse).transpose()?, &master) {
            (Some((ToAgent::Input, bytes)), _) => drop(typed.send(bytes.to_vec())),
            (Some((ToAgent::Resize { rows, columns }, _)), Some(master)) => resize(master, rows, columns)?,
            _ => {}
        }
    }
    let status = child.wait()?;
    Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

/// Gives the command a new terminal, and returns its master side.
fn attach_terminal(command: &mut Command, terminal: &Terminal) -> Result<File> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = File::from(pty::openpt(flags)?);
    pty::unlockpt(&master)?;
    resize(&master, terminal.rows, terminal.columns)?;
    let slave = pty::ioctl_tiocgptpeer(&master, flags)?;
    command.env("TERM", &terminal.kind).stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave);
    Ok(master)
}

fn resize(master: &File, rows: u16, columns: u16) -> Result<()> {
    Ok(termios::tcsetwinsize(master, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })?)
}
