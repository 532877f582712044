//! Stands before a registry, for the faults and the challenges that it cannot make itself.
#![allow(dead_code)]

use std::io::{BufRead, BufReader, Read, Result, Write};
use std::net::{TcpListener, TcpStream};

pub enum Fate {
    Pass,
    /// The status, with any further header lines, and the body.
    Answer(String, String),
    /// The connection breaks before the registry has seen anything.
    Drop,
    /// It breaks after the registry has done the work.
    DropAnswer,
    /// It breaks after so many bytes of the answer.
    Cut(usize),
}

pub struct Proxy(u16);

impl Proxy {
    /// `judge` is given the head of each request.
    pub fn start(registry: u16, judge: impl Fn(&str) -> Fate + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|client| drop(serve(client, registry, &judge)))
        });
        Self(port)
    }

    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.0)
    }
}

pub fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines().filter_map(|line| line.split_once(": ")).find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1)
}

fn serve(mut client: TcpStream, registry: u16, judge: &dyn Fn(&str) -> Fate) -> Result<()> {
    let (mut reader, mut head) = (BufReader::new(&client), String::new());
    // A client may try TLS first, whose records start with this byte.
    if reader.fill_buf()?.first() == Some(&0x16) {
        return Ok(());
    }
    while reader.read_line(&mut head)? > 2 {}
    let mut body = vec![0; header(&head, "content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let fate = judge(&head);
    let mut answer = Vec::new();
    match &fate {
        Fate::Drop => {}
        Fate::Answer(status, body) => {
            write!(answer, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
        }
        Fate::Pass | Fate::DropAnswer | Fate::Cut(_) => {
            let mut server = TcpStream::connect(("127.0.0.1", registry))?;
            server.write_all(&[head.replacen("\r\n", "\r\nConnection: close\r\n", 1).into_bytes(), body].concat())?;
            server.read_to_end(&mut answer)?;
        }
    }
    if let Fate::Cut(bytes) = fate {
        answer.truncate(bytes);
    }
    if matches!(fate, Fate::DropAnswer) { Ok(()) } else { client.write_all(&answer) }
}
