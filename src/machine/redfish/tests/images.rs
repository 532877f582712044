//! The media server, and the seed as a CD.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use super::mock::fetch;
use super::support;
use crate::machine::redfish::iso9660;
use crate::process::command;

const FAR: u64 = 5 << 30;

#[test]
fn head_and_ranges_are_served_beyond_4_gib() {
    let media = support::media(FAR, b"0123456789");
    let (url, size) = (media.url(0), FAR + 10);
    let (head, body) = fetch("HEAD", &url, "");
    assert!(head.contains(&format!("Content-Length: {size}\r\n")) && head.contains("Accept-Ranges: bytes"), "{head}");
    assert!(body.is_empty());
    for (range, first, bytes) in [
        (format!("{}-{}", FAR + 1, FAR + 3), FAR + 1, "123"),
        (format!("{}-", FAR + 8), FAR + 8, "89"),
        (format!("{}-{}", FAR + 9, u64::MAX), FAR + 9, "9"),
        ("-4".to_owned(), FAR + 6, "6789"),
    ] {
        let (head, body) = fetch("GET", &url, &format!("range: bytes={range}\r\n"));
        let served = format!("Content-Range: bytes {first}-{}/{size}\r\n", first + bytes.len() as u64 - 1);
        assert!(head.starts_with("HTTP/1.1 206") && head.contains(&served), "{head}");
        assert_eq!(body, bytes.as_bytes());
    }
    assert!(fetch("GET", &url, &format!("Range: bytes={size}-\r\n")).0.starts_with("HTTP/1.1 416"));
}

#[test]
fn nothing_but_the_images_is_served_and_only_while_the_server_lives() {
    let media = support::media(0, b"image");
    let url = media.url(0);
    assert_eq!(fetch("GET", &url, "").1, b"image");
    let (folder, name) = url.rsplit_once('/').unwrap();
    assert!(!support::media(0, b"image").url(0).ends_with(name));
    for (method, url) in [("GET", format!("{folder}/")), ("GET", format!("{url}/..")), ("PUT", url.clone())] {
        assert!(fetch(method, &url, "").0.starts_with("HTTP/1.1 404"), "{method} {url}");
    }

    let mut kept = BufReader::new(TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap());
    for _ in 0..2 {
        kept.get_mut().write_all(format!("HEAD /knarr/{name} HTTP/1.1\r\n\r\n").as_bytes()).unwrap();
        let mut head = String::new();
        while kept.read_line(&mut head).unwrap() > 2 {}
        assert!(head.starts_with("HTTP/1.1 200"), "{head}");
    }
    drop(media);
    assert_eq!(kept.read(&mut [0]).unwrap(), 0);
}

#[test]
fn blkid_and_libarchive_read_the_seed_cd() {
    let (file, long) = (tempfile::NamedTempFile::new().unwrap(), "å".repeat(3000));
    let files = [("user-data", &*long), ("meta-data", "{}"), ("network-config", "version: 1")];
    fs_err::write(file.path(), iso9660::volume(&files.map(|(name, text)| (name, text.as_bytes())))).unwrap();
    let found = command("blkid").args(["-p", "-o", "export"]).arg(file.path()).run().unwrap();
    assert!(found.contains("\nLABEL=CIDATA\n") && found.contains("\nTYPE=iso9660\n"), "{found}");
    for (name, text) in files {
        assert_eq!(command("bsdtar").arg("-xOf").arg(file.path()).arg(name).run().unwrap(), text);
    }
}
