//! A virtual machine's serial ports, with an agent on each.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, epoll};

use crate::fsx;
use crate::process::Command;

/// The ports are named this and a number.
pub(crate) const PORT_PREFIX: &str = "knarr.link.";

/// Keeps an agent on each of Knarr's ports, for as long as the machine runs.
pub fn serve_ports(digest: &str) -> Result<()> {
    let mut served = Vec::new();
    std::thread::scope(|scope| {
        // The driver names its ports some time after it is loaded.
        for _ in 0..60 {
            for port in fsx::entries("/sys/class/virtio-ports".as_ref())? {
                let ours = std::fs::read_to_string(port.join("name")).is_ok_and(|name| name.starts_with(PORT_PREFIX));
                if ours && !served.contains(&port) {
                    let device = Path::new("/dev").join(port.file_name().unwrap_or_default());
                    scope.spawn(move || keep_agent_on(&device, digest));
                    served.push(port);
                }
            }
            std::thread::sleep(Duration::from_secs(1));
        }
        anyhow::ensure!(!served.is_empty(), "this machine has no virtio port named {PORT_PREFIX}0");
        Ok(())
    })
}

fn keep_agent_on(device: &Path, digest: &str) {
    let run = || -> Result<()> {
        let port = File::options().read(true).write(true).open(device)?;
        let mut agent = Command::new("/proc/self/exe");
        agent.args(["agent", "--digest", digest, "--port", "--separate-data"]);
        agent.stdin(port.try_clone()?).stdout(port).share_process_group().spawn()?.wait()?;
        Ok(())
    };
    loop {
        if let Err(error) = run() {
            eprintln!("knarr: no agent on {}: {error:#}", device.display());
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}

/// With no host, a port reads as ended and polls as hung up, without blocking. Only its changes can be waited for.
pub(super) fn wait_for_host(port: &File) -> Result<()> {
    let changes = epoll::create(epoll::CreateFlags::CLOEXEC)?;
    epoll::add(&changes, port, epoll::EventData::new_u64(0), epoll::EventFlags::IN | epoll::EventFlags::ET)?;
    loop {
        let mut state = [PollFd::new(port, PollFlags::IN)];
        rustix::event::poll(&mut state, Some(&Timespec::default()))?;
        if !state[0].revents().contains(PollFlags::HUP) {
            return Ok(());
        }
        let mut events = Vec::with_capacity(1);
        let at_most = Timespec { tv_sec: 5, tv_nsec: 0 };
        rustix::io::retry_on_intr(|| {
            epoll::wait(&changes, rustix::buffer::spare_capacity(&mut events), Some(&at_most))
        })?;
    }
}
