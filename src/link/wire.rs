//! Packets on a stream that either end may leave at any byte.
//!
//! A packet is a kind byte, a 16-bit little-endian length and that many bytes; a zero byte between packets is
//! padding. A host starts with more padding than a packet can hold, which ends whatever its predecessor left half
//! sent, and then a `HELLO` with `NONCE DIGEST`. It skips all until `NONCE ready\n` or `NONCE send\n`. After `send` it
//! sends its stub as a message, the agent executes that with `agent --digest DIGEST --nonce NONCE` and its own other
//! options, and the new agent says `NONCE ready\n`. Installed agents rely on this, so it must never change.

use std::io::{self, Read, Write};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

const HELLO: u8 = 1;
const MORE: u8 = 2;
const LAST: u8 = 3;
const PACKET: usize = u16::MAX as usize;
const LARGEST_MESSAGE: usize = 512 << 20;

pub(super) enum Received {
    Hello { nonce: String, digest: String },
    Message(Vec<u8>),
}

pub(super) fn hello(nonce: &str, digest: &str) -> Vec<u8> {
    let mut bytes = vec![0; PACKET + 3];
    packet(&mut bytes, HELLO, format!("{nonce} {digest}").as_bytes());
    bytes
}

fn packet(out: &mut Vec<u8>, kind: u8, bytes: &[u8]) {
    out.push(kind);
    out.extend((bytes.len() as u16).to_le_bytes());
    out.extend(bytes);
}

pub(super) fn write(out: &mut impl Write, message: &[u8]) -> io::Result<()> {
    let mut bytes = Vec::with_capacity(message.len() + 1024);
    let (whole, rest) = message.split_at(message.len() - message.len() % PACKET);
    whole.chunks(PACKET).for_each(|chunk| packet(&mut bytes, MORE, chunk));
    packet(&mut bytes, LAST, rest);
    out.write_all(&bytes)
}

pub(super) fn read(input: &mut impl Read) -> io::Result<Received> {
    let mut message = Vec::new();
    loop {
        let (mut kind, mut length) = ([0], [0; 2]);
        input.read_exact(&mut kind)?;
        if !(HELLO..=LAST).contains(&kind[0]) {
            continue;
        }
        input.read_exact(&mut length)?;
        let start = message.len();
        if start > LARGEST_MESSAGE {
            return Err(io::Error::other("a message on the link is too large"));
        }
        message.resize(start + usize::from(u16::from_le_bytes(length)), 0);
        input.read_exact(&mut message[start..])?;
        match kind[0] {
            LAST => return Ok(Received::Message(message)),
            HELLO => match String::from_utf8_lossy(&message[start..]).split_once(' ') {
                Some((nonce, digest)) => return Ok(Received::Hello { nonce: nonce.into(), digest: digest.into() }),
                None => message.clear(),
            },
            _ => {}
        }
    }
}

/// A message is one line of JSON, and then the attached bytes.
pub(super) fn send(out: &mut impl Write, message: &impl Serialize, attached: &[u8]) -> io::Result<()> {
    write(out, &[&serde_json::to_vec(message)?[..], b"\n", attached].concat())
}

pub(super) fn parse<T: DeserializeOwned>(message: &[u8]) -> Result<(T, &[u8])> {
    let end = message.iter().position(|&byte| byte == b'\n').context("a message on the link is cut short")?;
    Ok((serde_json::from_slice(&message[..end]).context("a message on the link is garbled")?, &message[end + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_greeting_is_heard_wherever_the_last_host_stopped() {
        let mut sent = Vec::new();
        write(&mut sent, &vec![HELLO; PACKET + 10]).unwrap();
        for cut in [0, 1, 2, 3, 100, PACKET + 2, PACKET + 3, PACKET + 4, PACKET + 8, sent.len()] {
            let stream = [&sent[..cut], &hello("n", "d")].concat();
            let mut input = &stream[..];
            let greeting = std::iter::repeat_with(|| read(&mut input).unwrap()).find_map(|received| match received {
                Received::Hello { nonce, digest } => Some((nonce, digest)),
                Received::Message(_) => None,
            });
            assert_eq!(greeting, Some(("n".into(), "d".into())), "cut at {cut}");
        }
    }

    #[test]
    fn messages_of_any_length_arrive_whole() {
        for length in [0, 1, PACKET - 1, PACKET, PACKET + 1, 3 * PACKET] {
            let mut sent = Vec::new();
            write(&mut sent, &vec![7; length]).unwrap();
            assert!(matches!(read(&mut &sent[..]).unwrap(), Received::Message(message) if message == vec![7; length]));
        }
    }
}
