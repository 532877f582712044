//! `backup` and `restore`, on a host.

use std::io::Write;

use knarr::internal::backup::{Backup, Identities, Writer};
use tar::{EntryType, Header};

use crate::support::ledger::{Ledger, fingerprint};
use crate::support::rotation::Rotation;
use crate::support::{Outcome, Site};

/// Runs shell lines in the data folder of `db`.
fn in_data(ledger: &Ledger, site: &Site, lines: &str) -> Outcome {
    ledger.project.shell(&format!("cd '{}'; {lines}", site.path("var/lib/db").display())).exits(0)
}

#[test]
fn a_backup_makes_the_site_again_on_an_empty_host() {
    let ledger = Ledger::new();
    let (old, new) = (ledger.installed(), Site::new());
    old.ctl(&["configure", "--yes", "--set=place=north"]).exits(0);
    let long = "n".repeat(200);
    let odd = format!(
        "echo second >>rows; mkdir -p cache {long}/{long}; echo x >cache/x; head -c 5000000 /dev/urandom >{long}/big
        ln {long}/big twin; ln -s a//./b near; ln -s {long}/{long}/. far; mkfifo pipe; printf x >\"$(printf 'a\\nb\\377')\"
        truncate -s 1G holes; echo end >>holes; chmod 2750 {long}; chmod 400 twin; touch -d 2001-02-03 rows
        python3 -c 'import os; os.setxattr(\"holes\", \"user.a=b\", b\"\\n\\0\")'"
    );
    in_data(&ledger, &old, &odd);
    let before = fingerprint(&old);
    ledger.back_up(&old, "backup").says("with the data of db, client").lacks("Not in it");
    old.ctl(&["status"]).exits(0);
    assert!(!old.path("var/lib/knarr/snapshots/db").join(u64::MAX.to_string()).exists());
    old.ctl(&["verify", &ledger.file("backup")]).exits(0).says("The backup of site 1 at 2");
    old.ctl(&["backup", "-o", &ledger.file("backup")]).exits(2).says("overwrites nothing");
    let stock = "stat -c %a backup; mkdir out; tar -xf backup -C out; cat out/data/db/rows; ls out out/data/db/cache";
    assert_eq!(
        ledger.project.shell(stock).exits(0).stdout,
        "600\nfirst\nsecond\nout:\nbackup.json\ndata\n\nout/data/db/cache:\n"
    );
    old.ctl(&["stop"]).exits(0);

    // The backup's keys vouch for the installer.
    ledger.restore(&new, "1", "backup", &[]).exits(0).says("install on the backup's data").lacks("run init");
    assert_eq!((fingerprint(&new), ledger.rows()), (before, "first\nsecond\n".to_owned()));
    let look = "du -k holes; python3 -c 'import os; print(os.getxattr(\"holes\", \"user.a=b\"))'";
    assert!(in_data(&ledger, &new, look).says(r"b'\n\x00'").stdout.find('\t') < Some(4));
    new.ctl(&["install", "--yes"]).exits(0).says("nothing to do");
    new.ctl(&["history"]).says("restore");
}

#[test]
fn a_newer_installer_restores_and_then_migrates() {
    let ledger = Ledger::new();
    ledger.back_up(&ledger.installed(), "backup");
    let site = Site::new();
    ledger.release_with("3", r#"upgrades_from: "2","#, "");
    ledger.restore(&site, "3", "backup", &[]).exits(4).says("restore it with 2 first");
    ledger.release_with("2.1", "", "exit 1");
    ledger.restore(&site, "2.1", "backup", &[]).exits(1).says("All is undone: site is not installed");
    assert!(!site.path("var/lib/db").exists() && !site.path("var/lib/knarr/snapshots").exists());
    ledger.release("2");
    ledger.restore(&site, "2", "backup", &[]).exits(0).says("run migrate");
    assert_eq!(ledger.rows(), "first\n1 to 2\n");

    // The control program does the same, and the migration again meets the backup's rows.
    site.ctl(&["restore", "--yes", &ledger.file("backup")]).exits(0);
    assert_eq!(ledger.rows(), "first\n1 to 2\n");
    ledger.back_up(&site, "newer");
    drop(site);
    ledger.restore(&Site::new(), "1", "newer", &[]).exits(4).says("the backup is of 2, which is newer than 1");
}

#[test]
fn a_live_site_asks_and_is_as_it_was_after_a_failure() {
    let ledger = Ledger::new();
    let other = ledger.installed();
    ledger.back_up(&other, "good");
    let good = fingerprint(&other);
    other.ctl(&["stop"]).exits(0);
    in_data(&ledger, &other, "touch broken");
    ledger.back_up(&other, "bad").lacks("Starting");

    let site = ledger.installed();
    site.ctl(&["configure", "--yes", "--set=place=south"]).exits(0);
    in_data(&ledger, &site, "echo mine >>rows");
    let before = fingerprint(&site);
    site.ctl(&["restore", &ledger.file("good")]).exits(2).says("the data that is there now is lost").says("add --yes");
    site.ctl(&["restore", "--yes", &ledger.file("bad")]).exits(1).says("All is undone");
    assert_eq!((fingerprint(&site), ledger.rows()), (before, "first\nmine\n".to_owned()));
    site.ctl(&["restore", "--yes", &ledger.file("good")]).exits(0);
    assert_eq!((fingerprint(&site), ledger.rows()), (good, "first\n".to_owned()));
    assert!(!site.path("var/lib/knarr/snapshots").exists());
}

#[test]
fn a_password_returns_with_its_data_and_a_given_one_goes_through_the_hook() {
    let (product, site) = (Rotation::new(), Site::new());
    site.install(&product.release("1"), &product.project, &["--set=password=alpha"]).exits(0);
    let backup = product.project.path("backup").display().to_string();
    site.ctl(&["backup", "-o", &backup]).exits(0);
    site.ctl(&["configure", "--yes", "--set=password=bravo"]).exits(0);
    site.ctl(&["restore", "--yes", &backup]).exits(0).lacks("configure hook").lacks("alpha");
    assert_eq!(product.password(&site), "alpha");
    site.ctl(&["restore", "--yes", &backup, "--set=password=charlie"]).exits(0).says("configure hook");
    assert_eq!(product.password(&site), "charlie");
}

#[test]
fn a_damaged_or_foreign_backup_changes_nothing() {
    let ledger = Ledger::new();
    let site = ledger.installed();
    ledger.back_up(&site, "backup");
    let (whole, before) = (fs_err::read(ledger.file("backup")).unwrap(), site.ctl(&["history"]).stdout);
    let open = |bytes: &[u8]| {
        let file = std::fs::File::open(ledger.project.write("bad", bytes).path("bad")).unwrap();
        Backup::open(file, &Identities::default(), &<_>::default())
    };
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1;
        assert!(open(&flipped).is_err() && open(&whole[..at]).is_err(), "at {at}");
    }
    for bad in [&whole[..whole.len() - 60], &[&whole[..], b"x"].concat(), b""] {
        ledger.project.write("bad", bad);
        site.ctl(&["restore", "--yes", &ledger.file("bad")]).exits(3).says("the backup is");
    }
    craft(&ledger, "theirs", "other", &[]);
    site.ctl(&["restore", "--yes", &ledger.file("theirs")]).exits(4).says("the backup is of other, and not of site");
    assert_eq!(site.ctl(&["history"]).stdout, before);
}

/// Writes a backup with the contents of `backup`, for this product, and with these entries in the data of `db`.
fn craft(ledger: &Ledger, name: &str, product: &str, entries: &[(EntryType, &str, &str)]) {
    let model = std::fs::File::open(ledger.file("backup")).unwrap();
    let mut contents = Backup::open(model, &Identities::default(), &<_>::default()).unwrap().contents;
    contents.product = product.to_owned();
    contents.apps.truncate(1);
    let mut file = std::fs::File::create(ledger.file(name)).unwrap();
    let mut writer = Writer::new(&mut file, &contents).unwrap();
    writer.next_app().unwrap();
    for (kind, path, target) in [(EntryType::Directory, "data/db", "")].iter().chain(entries) {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(*kind);
        header.set_mode(0o755);
        header.set_size(0);
        header.set_uid(rustix::process::geteuid().as_raw().into());
        header.set_gid(rustix::process::getegid().as_raw().into());
        header.set_cksum();
        writer.write_all(header.as_bytes()).unwrap();
    }
    writer.finish().unwrap();
}

#[test]
fn a_crafted_backup_writes_nothing_outside_the_data() {
    use EntryType::{Char, Directory, Link, Regular, Symlink};
    let ledger = Ledger::new();
    let (site, outside) = (ledger.installed(), ledger.file("outside"));
    ledger.back_up(&site, "backup");
    ledger.project.write("outside/file", "theirs");
    let (planted, file) = (format!("{outside}/planted"), format!("{outside}/file"));
    let cases: [&[_]; 8] = [
        &[(Regular, "data/db/../../../planted", "")],
        &[(Regular, &planted, "")],
        &[(Regular, "data/client/planted", "")],
        &[(Symlink, "data/db/link", &outside), (Regular, "data/db/link/planted", "")],
        &[(Symlink, "data/db/link", &file), (Regular, "data/db/link", "")],
        &[(Symlink, "data/db/link", &outside), (Directory, "data/db/link", "")],
        &[(Symlink, "data/db/link", &outside), (Link, "data/db/twin", "data/db/link/file")],
        &[(Char, "data/db/device", "")],
    ];
    for entries in cases {
        craft(&ledger, "crafted", "site", entries);
        site.ctl(&["restore", "--yes", &ledger.file("crafted")]).exits(1).says("All is undone").lacks("Stopping");
    }
    craft(&ledger, "crafted", "site", &[(Symlink, "data/db/wal", &outside)]);
    site.ctl(&["restore", "--yes", &ledger.file("crafted")]).exits(0).says("db/wal is not restored");
    site.ctl(&["uninstall", "--purge", "--yes"]).exits(0);
    assert_eq!(ledger.project.shell("ls outside; cat outside/file").stdout, "file\ntheirs");
}

#[test]
fn owned_links_are_followed_and_others_are_named() {
    let ledger = Ledger::new();
    let site = ledger.installed();
    ledger.project.write("wal/log", "one").write("theirs/file", "");
    in_data(&ledger, &site, &format!("ln -s {} wal; ln -s {} theirs", ledger.file("wal"), ledger.file("theirs")));
    fs_err::write(site.path("etc/client/place"), "edited").unwrap();
    ledger
        .back_up(&site, "backup")
        .says("Not in it: what lies behind")
        .says("db/theirs")
        .says("the edit of")
        .lacks("db/wal");
    ledger.project.write("wal/log", "two");
    site.ctl(&["restore", "--yes", &ledger.file("backup")]).exits(0).says("not in the backup");
    assert!(site.path("var/lib/db/wal").is_symlink() && site.read("var/lib/db/wal/log") == "one");
    site.ctl(&["stop"]).exits(0);

    let new = Site::new();
    ledger.restore(&new, "1", "backup", &[]).exits(0);
    assert!(!new.path("var/lib/db/wal").is_symlink() && new.read("var/lib/db/wal/log") == "one");
}

#[test]
fn it_is_encrypted_for_age_and_ssh_keys_and_goes_through_pipes() {
    let ledger = Ledger::new();
    let site = ledger.installed();
    let lines = format!(
        r#"ctl={}; age-keygen -o age 2>/dev/null; ssh-keygen -qt ed25519 -N secret -f ed; ssh-keygen -qt rsa -N '' -f rsa
        $ctl backup -o - --to "$(age-keygen -y age)" --to ed.pub --to "$(cat rsa.pub)" | cat >backup
        age -d -i age backup | tar --zstd -xO data/db/rows
        $ctl verify backup --identity rsa; KNARR_PASSPHRASE=secret $ctl verify backup --identity ed
        echo more >>{}; cat backup | $ctl restore - --identity age --yes
        head -c -1 backup >short; ssh-keygen -qt ecdsa -N '' -f ec"#,
        site.path("usr/local/sbin/site-ctl").display(),
        site.path("var/lib/db/rows").display()
    );
    assert!(ledger.project.shell(&lines).exits(0).stdout.starts_with("first\n"));
    assert_eq!(ledger.rows(), "first\n");
    let verify = |name, key| site.ctl(&["verify", &ledger.file(name), "--identity", &ledger.file(key)]);
    verify("backup", "key").exits(2).says("for another key");
    verify("backup", "ed").exits(2).says("passphrase");
    verify("short", "age").exits(3);
    site.ctl(&["verify", &ledger.file("backup")]).exits(2).says("--identity");
    site.ctl(&["backup", "-o", &ledger.file("x"), "--to", &ledger.file("ec.pub")]).exits(2).says("Ed25519 or RSA");
    site.ctl(&["backup", "-o", "/dev/full"]).exits(1).says("No space left");
    site.ctl(&["status"]).exits(0);
}

#[test]
fn a_plain_copy_of_the_folders_is_restored_from_anywhere_or_repaired_in_its_place() {
    let ledger = Ledger::new();
    let site = ledger.installed();
    site.ctl(&["stop"]).exits(0);
    let (before, root) = (fingerprint(&site), site.root.display());
    ledger.project.shell(&format!("mkdir -p copy/var; cp -R --preserve '{root}/var/lib' copy/var")).exits(0);
    let elsewhere = Site::new();
    ledger.restore(&elsewhere, "1", "copy", &[]).exits(0);
    assert_eq!(fingerprint(&elsewhere), before);
    drop(elsewhere);

    ledger.project.shell(&format!("rm -r '{root}'; cp -a copy '{root}'")).exits(0);
    site.install(&ledger.project.path("1"), &ledger.project, &[]).exits(0);
    assert_eq!((fingerprint(&site), ledger.rows()), (before, "first\n".to_owned()));
}
