//! The HTTP server from which a BMC reads its images, for as long as a server is being installed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec};

const MOST_CONNECTIONS: usize = 64;
const LARGEST_HEAD: u64 = 16 << 10;
/// A BMC keeps its connection between reads, however far apart they are, but a stranger gets little time to ask.
const FIRST_REQUEST: Duration = Duration::from_secs(30);

struct Image {
    path: String,
    file: File,
    size: u64,
    sent: AtomicU64,
}

/// It stops listening, and ends its connections, when it is dropped.
pub(super) struct MediaServer {
    address: SocketAddr,
    images: Arc<Vec<Image>>,
    ending: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl MediaServer {
    /// Serves each file under a random name that ends in its extension, by which some BMCs tell its kind.
    pub fn start(listener: TcpListener, files: Vec<(File, &str)>) -> Result<Self> {
        let image = |(file, extension): (File, &str)| {
            let path = format!("/knarr/{}.{extension}", hex::encode(rand::random::<[u8; 16]>()));
            Ok(Image { path, size: file.metadata()?.len(), file, sent: AtomicU64::new(0) })
        };
        let images = Arc::new(files.into_iter().map(image).collect::<Result<Vec<_>>>()?);
        let (address, ending) = (listener.local_addr()?, Arc::new(AtomicBool::new(false)));
        listener.set_nonblocking(true)?;
        let shared = (images.clone(), ending.clone());
        let thread = Some(std::thread::spawn(move || listen(&listener, &shared.0, &shared.1)));
        Ok(Self { address, images, ending, thread })
    }

    pub fn url(&self, image: usize) -> String {
        format!("http://{}{}", self.address, self.images[image].path)
    }

    /// How many bytes of an image have been read.
    pub fn sent(&self, image: usize) -> u64 {
        self.images[image].sent.load(Ordering::Relaxed)
    }
}

impl Drop for MediaServer {
    fn drop(&mut self) {
        self.ending.store(true, Ordering::Relaxed);
        self.thread.take().map(JoinHandle::join);
    }
}

/// A failure of one connection is its client's to notice.
fn listen(listener: &TcpListener, images: &[Image], ending: &AtomicBool) {
    std::thread::scope(|scope| {
        let mut open: Vec<std::sync::Weak<TcpStream>> = Vec::new();
        while !ending.load(Ordering::Relaxed) {
            let tick = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
            let _ = rustix::event::poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&tick));
            open.retain(|stream| stream.strong_count() > 0);
            if let Ok((stream, _)) = listener.accept()
                && open.len() < MOST_CONNECTIONS
            {
                let stream = Arc::new(stream);
                open.push(Arc::downgrade(&stream));
                scope.spawn(move || converse(&stream, images));
            }
        }
        for stream in open.iter().filter_map(std::sync::Weak::upgrade) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    });
}

fn converse(mut stream: &TcpStream, images: &[Image]) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(FIRST_REQUEST))?;
    let mut reader = BufReader::new(stream);
    loop {
        let (mut head, mut input) = (Vec::new(), (&mut reader).take(LARGEST_HEAD));
        while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
            if input.read_until(b'\n', &mut head)? == 0 {
                return Ok(());
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        let parsed = request.parse(&head).is_ok();
        let header = |name: &str| {
            let found = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
            found.and_then(|header| str::from_utf8(header.value).ok()).unwrap_or_default()
        };
        let image = images.iter().find(|image| parsed && Some(&*image.path) == request.path);
        let (Some(image), Some(method @ ("GET" | "HEAD"))) = (image, request.method) else {
            return stream.write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        };
        stream.set_read_timeout(None)?;

        let size = image.size;
        let (status, range) = match wanted(header("range"), size) {
            None => ("200 OK".to_owned(), 0..size),
            Some(range) if range.is_empty() => {
                (format!("416 Range Not Satisfiable\r\nContent-Range: bytes */{size}"), 0..0)
            }
            Some(Range { start, end }) => {
                (format!("206 Partial Content\r\nContent-Range: bytes {start}-{}/{size}", end - 1), start..end)
            }
        };
        let last = request.version == Some(0) || header("connection").eq_ignore_ascii_case("close");
        let answer = format!(
            "HTTP/1.1 {status}\r\nContent-Length: {}\r\nContent-Type: application/octet-stream\r\n\
             Accept-Ranges: bytes\r\nConnection: {}\r\n\r\n",
            range.end - range.start,
            if last { "close" } else { "keep-alive" }
        );
        stream.write_all(answer.as_bytes())?;
        if method == "GET" {
            send(stream, image, range)?;
        }
        if last {
            return Ok(());
        }
    }
}

fn send(mut stream: &TcpStream, image: &Image, range: Range<u64>) -> io::Result<()> {
    const BLOCK: usize = 256 << 10;
    let mut buffer = vec![0; BLOCK];
    for start in range.clone().step_by(BLOCK) {
        let block = &mut buffer[..(range.end - start).min(BLOCK as u64) as usize];
        image.file.read_exact_at(block, start)?;
        image.sent.fetch_add(block.len() as u64, Ordering::Relaxed);
        stream.write_all(block)?;
    }
    Ok(())
}

/// The bytes that a `Range` header asks for. `None` for any but a single range, which RFC 9110 lets a server ignore.
fn wanted(header: &str, size: u64) -> Option<Range<u64>> {
    Some(match header.trim().strip_prefix("bytes=")?.split_once('-')? {
        ("", count) => size.saturating_sub(count.parse().ok()?)..size,
        (first, "") => first.parse().ok()?..size,
        (first, last) => first.parse().ok()?..last.parse::<u64>().ok()?.saturating_add(1).min(size),
    })
}
