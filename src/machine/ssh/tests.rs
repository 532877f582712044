use std::net::TcpListener;
use std::time::Duration;

use super::client::SshClient;
use super::keys::{self, Keys};
use super::login::{Login, NoLogin};
use crate::link::Stub;
use crate::process;

#[test]
fn keys_are_minted_once_and_openssh_reads_them() {
    let folder = tempfile::Builder::new().prefix("a %h $x å").tempdir().unwrap();
    assert!(Keys::load(folder.path()).unwrap().is_none());
    let seed = || Keys::mint(folder.path()).unwrap().user_data(Some("#cloud-config\n"), &[]);
    assert_eq!(seed(), seed());

    let keys = folder.path().join(keys::FOLDER);
    let public = |name| process::command("ssh-keygen").args(["-y", "-f", name]).current_dir(&keys).run();
    assert!(seed().contains(&format!("restrict {}", public("client").unwrap().trim())));
    let pinned = fs_err::read_to_string(keys.join(keys::KNOWN_HOSTS)).unwrap();
    assert_eq!(pinned.trim(), format!("{} {}", keys::ALIAS, public("host").unwrap().trim()));
}

#[test]
fn ssh_takes_only_the_machines_keys() {
    let folder = tempfile::tempdir().unwrap();
    Keys::mint(folder.path()).unwrap();
    let ssh = SshClient::new(folder.path(), "127.0.0.1", 22).unwrap();
    let config = ssh.command().args(["-G", "127.0.0.1"]).run().unwrap();
    for (key, value) in [
        ("identityfile ", "client"),
        ("identityagent ", "none"),
        ("userknownhostsfile ", "known_hosts"),
        ("globalknownhostsfile ", "/dev/null"),
        ("stricthostkeychecking ", "true"),
        ("hostkeyalgorithms ", "ecdsa-sha2-nistp256"),
    ] {
        assert_eq!(config.lines().filter_map(|line| line.strip_prefix(key)).collect::<Vec<_>>(), [value]);
    }
}

#[test]
fn the_ed25519_keys_of_an_earlier_release_stay() {
    let folder = tempfile::tempdir().unwrap();
    let keys = folder.path().join(keys::FOLDER);
    fs_err::create_dir(&keys).unwrap();
    let make = "ssh-keygen -qt ed25519 -N '' -f client; ssh-keygen -qt ed25519 -N '' -f host; echo knarr-machine $(cat host.pub) >known_hosts";
    process::command("sh").args(["-ec", make]).current_dir(&keys).run().unwrap();
    assert!(Keys::mint(folder.path()).unwrap().user_data(None, &[]).contains("ed25519_private"));
    let ssh = SshClient::new(folder.path(), "127.0.0.1", 22).unwrap();
    assert!(ssh.command().args(["-G", "127.0.0.1"]).run().unwrap().contains("\nhostkeyalgorithms ssh-ed25519\n"));
}

#[test]
fn an_address_cannot_be_an_option_or_name_a_user() {
    for address in ["-oProxyCommand=x", "admin@host", "a b", ""] {
        assert!(SshClient::new("/".as_ref(), address, 22).is_err(), "{address}");
    }
}

#[test]
fn a_server_that_hangs_up_is_no_login() {
    let folder = tempfile::tempdir().unwrap();
    Keys::mint(folder.path()).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let ssh = SshClient::new(folder.path(), "127.0.0.1", listener.local_addr().unwrap().port()).unwrap();
    std::thread::spawn(move || drop(listener.accept()));
    let error = ssh.connect(&Stub::new(Vec::new()), Duration::ZERO, None).err().unwrap();
    assert!(error.is::<NoLogin>() && error.to_string().starts_with("cannot log in to 127.0.0.1"), "{error:#}");
}
