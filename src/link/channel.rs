//! The agent's side of the stream: a thread that reads it, and an inbox.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::message::ToHost;
use super::ports;
use super::wire::{self, Received};

/// What the reading thread passes on.
pub(super) enum Inbound {
    Received(Received),
    /// The host has left.
    Gone,
}

/// The agent's side of the stream, shared by the threads of one request.
pub(super) struct Channel {
    out: Mutex<File>,
    inbox: Mutex<Receiver<Inbound>>,
    /// Greetings and departures in the inbox. Any of them ends the request at hand.
    interruptions: AtomicUsize,
}

impl Channel {
    /// Takes over standard input and output. On a virtual machine's `port`, another host may follow one that left.
    pub fn on_stdio(port: bool) -> io::Result<Arc<Self>> {
        let (sender, inbox) = mpsc::channel();
        let out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let channel =
            Arc::new(Self { out: Mutex::new(out), inbox: Mutex::new(inbox), interruptions: AtomicUsize::new(0) });
        let listener = channel.clone();
        let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        std::thread::spawn(move || -> Result<()> {
            let mut input = BufReader::with_capacity(1 << 16, input);
            loop {
                let inbound = wire::read(&mut input).map_or(Inbound::Gone, Inbound::Received);
                let gone = matches!(inbound, Inbound::Gone);
                if !matches!(inbound, Inbound::Received(Received::Message(_))) {
                    listener.interruptions.fetch_add(1, Ordering::SeqCst);
                }
                ensure!(sender.send(inbound).is_ok() && (port || !gone), "the stream has ended");
                if gone {
                    ports::wait_for_host(input.get_ref())?;
                }
            }
        });
        Ok(channel)
    }

    pub fn send(&self, message: &ToHost, attached: &[u8]) -> io::Result<()> {
        wire::send(&mut *self.out.lock().expect("no panic under this lock"), message, attached)
    }

    pub fn say(&self, nonce: &str, word: &str) -> io::Result<()> {
        self.out.lock().expect("no panic under this lock").write_all(format!("{nonce} {word}\n").as_bytes())
    }

    pub fn host_has_left(&self) -> bool {
        self.interruptions.load(Ordering::SeqCst) > 0
    }

    /// Takes what comes next, whatever it is.
    pub fn next(&self) -> Option<Inbound> {
        let inbound = self.inbox.lock().expect("no panic under this lock").recv().ok()?;
        if !matches!(inbound, Inbound::Received(Received::Message(_))) {
            self.interruptions.fetch_sub(1, Ordering::SeqCst);
        }
        Some(inbound)
    }
}

/// The inbox within one request. A greeting that it meets is kept for the main loop.
pub(super) struct Request {
    pub channel: Arc<Channel>,
    put_back: Mutex<Option<Inbound>>,
}

impl Request {
    pub fn begin(channel: &Arc<Channel>) -> Arc<Self> {
        Arc::new(Self { channel: channel.clone(), put_back: Mutex::new(None) })
    }

    /// Gives what interrupted it, for the main loop to deal with.
    pub fn end(&self) -> Option<Inbound> {
        let inbound = self.put_back.lock().expect("no panic under this lock").take();
        if inbound.is_some() {
            self.channel.interruptions.fetch_sub(1, Ordering::SeqCst);
        }
        inbound
    }

    /// The host's next message; `None` if there is none within `wait`.
    pub fn receive(&self, wait: Duration) -> io::Result<Option<Vec<u8>>> {
        let mut put_back = self.put_back.lock().expect("no panic under this lock");
        if put_back.is_none() {
            match self.channel.inbox.lock().expect("no panic under this lock").recv_timeout(wait) {
                Ok(Inbound::Received(Received::Message(message))) => return Ok(Some(message)),
                Err(RecvTimeoutError::Timeout) => return Ok(None),
                Ok(inbound) => *put_back = Some(inbound),
                Err(RecvTimeoutError::Disconnected) => {}
            }
        }
        Err(io::Error::other("the host has left"))
    }
}
