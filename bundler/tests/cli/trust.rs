//! Whose files a site accepts: keys, thresholds, pins, versions and the audit log.

use std::fs;

use serde_json::Value;

use crate::signing::{altered, key, marking_project, release, resealed};
use crate::support::{KNARR, Outcome, Project, Site, run};

const READERS: [&str; 5] = ["verify", "inspect", "extract --to out", "plan", "install --yes"];

/// Runs `knarr` with these words in the project's folder, aimed at `site`.
fn knarr(project: &Project, site: &Site, words: &str) -> Outcome {
    run(site.command(KNARR, &words.split(' ').collect::<Vec<_>>()).current_dir(project.path("")))
}

fn install(project: &Project, site: &Site, more: &str) -> Outcome {
    knarr(project, site, format!("install site.run --yes {more}").trim())
}

/// Asserts that every command, by the file itself and by `knarr`, refuses `file` and does nothing.
#[track_caller]
fn all_refuse(project: &Project, site: &Site, file: &str, options: &str, reason: &str) {
    knarr::internal::fsx::remove(&project.path("ran")).unwrap();
    let before = audit(site);
    for command in READERS {
        let words = format!("{command} {options}");
        let words: Vec<&str> = words.split_whitespace().collect();
        run(site.command(project.path(file), &words).current_dir(project.path(""))).exits(3).says(reason);
        knarr(project, site, &format!("{} {file}", words.join(" "))).exits(3).says(reason);
    }
    assert!(!project.path("ran").exists() && !project.path("out").exists());
    assert_eq!(audit(site), before);
}

fn audit(site: &Site) -> Vec<Value> {
    let log = fs::read_to_string(site.path("var/lib/knarr/audit.log")).unwrap_or_default();
    log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn last_overrides(site: &Site) -> String {
    audit(site).pop().unwrap()["overrides"].to_string()
}

#[test]
fn every_command_refuses_what_the_given_keys_did_not_sign() {
    let (project, site) = (marking_project(), Site::new());
    key(&project, "other");
    resealed(&project, "unsigned.run", |seal| seal.signatures.clear());
    resealed(&project, "twice.run", |seal| seal.signatures.push(seal.signatures[0].clone()));
    all_refuse(&project, &site, "site.run", "--trust other.pub", "the signer is not trusted");
    all_refuse(&project, &site, "unsigned.run", "--trust key.pub", "not signed");
    all_refuse(&project, &site, "twice.run", "--trust key.pub --trust other.pub --threshold 2", "only 1 signed");
    all_refuse(&project, &site, "twice.run", "--trust key.pub --trust key.pub --threshold 2", "only 1 signed");
    assert!(!site.root.exists());
}

#[test]
fn the_commands_for_an_installed_site_refuse_an_untrusted_file_too() {
    let (project, site) = (marking_project(), Site::new());
    install(&project, &site, "--trust key.pub").exits(0);
    key(&project, "other");
    resealed(&project, "unsigned.run", |seal| seal.signatures.clear());
    resealed(&project, "twice.run", |seal| seal.signatures.push(seal.signatures[0].clone()));
    let before = audit(&site);
    for command in ["status", "rollback --yes", "uninstall --yes"] {
        for file in
            ["site.run --trust other.pub", "unsigned.run", "twice.run --trust other.pub --trust key.pub --threshold 2"]
        {
            knarr(&project, &site, &format!("{command} {file}")).exits(3);
        }
    }
    assert_eq!(audit(&site), before);
}

#[test]
fn a_truncated_file_is_refused_with_nothing_changed() {
    let (project, site) = (marking_project(), Site::new());
    altered(&project, "cut.run", |bytes| bytes.truncate(bytes.len() - 20_000));
    all_refuse(&project, &site, "cut.run", "--trust key.pub", "truncated");
    assert!(!site.root.exists());
}

#[test]
fn every_command_refuses_a_changed_byte() {
    let (project, site) = (marking_project(), Site::new());
    let length = fs::metadata(project.path("site.run")).unwrap().len() as usize;
    let stub = fs::metadata(crate::support::STUB).unwrap().len() as usize;
    let signature =
        knarr::archive::Archive::open(&project.path("site.run")).unwrap().seal().statement.text().len() + 300;
    let seal = length - knarr::archive::SEAL_BYTES;
    for offset in [stub - 1, stub + 20, seal - 1, seal + signature, length - 1] {
        altered(&project, "bad.run", |bytes| bytes[offset] ^= 1);
        all_refuse(&project, &site, "bad.run", "--trust key.pub", "damaged");
    }
}

#[test]
fn every_command_reads_a_file_that_cannot_be_run_or_written() {
    let (project, site) = (marking_project(), Site::new());
    project.shell("chmod 0444 site.run").exits(0);
    for command in READERS {
        knarr(&project, &site, &format!("{command} site.run --trust key.pub")).exits(0);
    }
    assert!(project.path("out/modules/Mark").exists());
    site.ctl(&["status"]).exits(0).says("1.0.0");
}

#[test]
fn the_clock_makes_no_difference() {
    let project = marking_project();
    key(&project, "other");
    project.shell(r#"echo "korp valid-after=\"20200101\",valid-before=\"20300101\" $(cat key.pub)" >dated"#).exits(0);
    for year in [1970, 2099] {
        let (site, clock) = (Site::new(), format!("faketime '{year}-06-01'"));
        project.shell(&format!("rm -rf out; {clock} date")).exits(0).says(&year.to_string());
        for command in READERS {
            let line = format!("{clock} knarr {command} site.run --root '{}' --trust", site.root.display());
            project.shell(&format!("{line} other.pub")).exits(3);
            project.shell(&format!("{line} dated")).exits(0);
        }
    }
}

#[test]
fn trust_takes_each_way_of_naming_a_key() {
    let (project, site) = (marking_project(), Site::new());
    let line = fs::read_to_string(project.path("key.pub")).unwrap();
    project.write("mailed.pub", format!("\u{feff}{}\r\n\r\n", line.trim()));
    project.write("allowed", format!("# vendors\nkorp namespaces=\"knarr\" {line}"));
    project.write("for-git", format!("korp namespaces=\"git\" {line}"));
    let fingerprint = key(&project, "key");
    for named in ["key.pub", "mailed.pub", "allowed", &fingerprint] {
        knarr(&project, &site, &format!("verify site.run --trust {named}")).exits(0).says(&fingerprint);
    }
    for (named, reason) in [("for-git", "namespaces"), ("key", "private key"), ("none.pub", "none.pub")] {
        install(&project, &site, &format!("--trust {named}")).exits(2).says(reason);
    }
}

#[test]
fn with_no_key_only_a_person_at_a_terminal_can_accept_the_signer() {
    let (project, site) = (marking_project(), Site::new());
    let fingerprint = key(&project, "key");
    for command in ["inspect site.run", "extract site.run --to out"] {
        knarr(&project, &site, command).exits(0).says("unconfirmed");
    }
    for command in ["verify site.run", "plan site.run", "install site.run", "install site.run --yes"] {
        knarr(&project, &site, command).exits(3).says(&fingerprint);
    }
    let line = format!("./site.run install --root '{}'", site.root.display());
    project.at_terminal(&format!("{line} --yes"), "no").exits(3);
    project.at_terminal(&line, "no").exits(3).says(&fingerprint);
    assert!(!project.path("ran").exists());
    project.at_terminal(&line, "yes").exits(0);
    site.ctl(&["trust", "list"]).exits(0).says(&fingerprint);
}

#[test]
fn pins_belong_to_the_site_and_not_to_a_product() {
    let (project, site) = (marking_project(), Site::new());
    install(&project, &site, "--trust key.pub").exits(0);
    release(&project, "1.1.0", "");
    project.shell("chmod 0444 site.run").exits(0);
    let next = project.path("site.run").display().to_string();
    site.ctl(&["verify", &next]).exits(0);
    site.ctl(&["install", &next, "--yes"]).exits(0);

    let stranger = marking_project();
    let manifest = fs::read_to_string(stranger.path("knarr.ron")).unwrap();
    stranger.write("knarr.ron", manifest.replace("\"site\"", "\"other\"")).build();
    all_refuse(&stranger, &site, "site.run", "", "the signer is not trusted");
    install(&stranger, &site, "--trust key.pub").exits(0);
    assert!(last_overrides(&site).contains(&key(&stranger, "key")));
}

#[test]
fn the_threshold_is_remembered() {
    let (project, site) = (marking_project(), Site::new());
    key(&project, "second");
    project.shell("knarr sign site.run --key second").exits(0);
    install(&project, &site, "--trust key.pub --trust second.pub --threshold 2").exits(0);
    release(&project, "1.1.0", "");
    for options in ["", "--trust key.pub"] {
        all_refuse(&project, &site, "site.run", options, "the threshold is 2");
    }
    install(&project, &site, "--threshold 1").exits(0);
    assert!(last_overrides(&site).contains("lowered from 2 to 1"));
}

#[test]
fn a_site_lists_adds_and_revokes_keys() {
    let (project, site) = (marking_project(), Site::new());
    let (first, second) = (key(&project, "key"), key(&project, "second"));
    install(&project, &site, "--trust key.pub").exits(0);
    site.ctl(&["trust", "revoke", &first]).exits(2).says("Add a key");
    site.ctl(&["trust", "threshold", "2"]).exits(2);
    site.ctl(&["trust", "add", project.path("second.pub").to_str().unwrap()]).exits(0);
    site.ctl(&["trust", "revoke", &first]).exits(0);
    site.ctl(&["trust", "list"]).exits(0).says(&second).says(&format!("Revoked: {first}"));
    site.ctl(&["history"]).exits(0).says(&first).says(&second);

    release(&project, "1.1.0", "");
    all_refuse(&project, &site, "site.run", "--trust key.pub", "revoked");
    project.shell("knarr sign site.run --key second").exits(0);
    install(&project, &site, "").exits(0);
}

#[test]
fn a_release_hands_over_to_a_new_key() {
    let (project, site) = (marking_project(), Site::new());
    let successor = key(&project, "next");
    install(&project, &site, "--trust key.pub").exits(0);
    let handover = r#"keys: (introduce: ["next.pub"], retire: ["key.pub"])"#;
    project.write("mark", "#!/bin/sh\n! grep -q '\"apply\"'\n");
    release(&project, "1.1.0", handover);
    install(&project, &site, "").exits(1);
    site.ctl(&["trust", "list"]).exits(0).lacks(&successor);

    project.write("mark", "#!/bin/sh\n");
    release(&project, "1.2.0", handover);
    knarr(&project, &site, "inspect site.run").exits(0).says(&successor);
    knarr(&project, &site, "plan site.run").exits(0).says(&successor);
    install(&project, &site, "").exits(0);
    site.ctl(&["history"]).exits(0).says(&successor);
    let pins = site.read("var/lib/knarr/trust.json");
    install(&project, &site, "--trust key.pub").exits(0).says("nothing to do");
    assert_eq!(site.read("var/lib/knarr/trust.json"), pins);
    release(&project, "1.2.1", handover);
    install(&project, &site, "").exits(3).says("revoked");
    project.shell("knarr build knarr.ron --key next -o site.run").exits(0);
    install(&project, &site, "").exits(0);
}

#[test]
fn going_back_or_sideways_needs_a_flag_and_is_logged() {
    let (project, site) = (marking_project(), Site::new());
    release(&project, "1.10.0", "");
    install(&project, &site, "--trust key.pub").exits(0);
    for version in ["1.9.0", "1.9.0"] {
        project.flow(&format!("[Mark(run: {})]", audit(&site).len()));
        release(&project, version, "");
        knarr(&project, &site, "plan site.run").exits(4);
        install(&project, &site, "").exits(4).says("--allow-downgrade");
        install(&project, &site, "--allow-downgrade").exits(0);
        assert!(last_overrides(&site).contains("--allow-downgrade"));
    }
    install(&project, &site, "").exits(0);
}

#[test]
fn the_audit_log_only_grows() {
    let (project, site) = (marking_project(), Site::new());
    let mut earlier = Vec::new();
    let mut logged = |action: &str, result: &str| {
        let log = audit(&site);
        assert!(log.len() > earlier.len() && log.starts_with(&earlier));
        earlier = log;
        let last = earlier.last().unwrap().clone();
        assert_eq!((last["action"].as_str(), last["result"].as_str()), (Some(action), Some(result)), "{last}");
        assert!(last["time"].as_str().unwrap().ends_with('Z') && last["user"].as_str().unwrap().contains("uid"));
        last
    };
    install(&project, &site, "--trust key.pub").exits(0);
    let record = logged("install", "ok");
    let digest = project.shell("head -c -16384 site.run | sha256sum").stdout;
    assert_eq!((&record["digest"], &record["signers"][0]), (&digest[..64].into(), &key(&project, "key").into()));

    release(&project, "1.1.0", "");
    install(&project, &site, "").exits(0);
    logged("install", "ok");
    site.ctl(&["rollback", "--yes"]).exits(0);
    logged("rollback", "ok");
    project.write("mark", "#!/bin/sh\n! grep -q '\"apply\"'\n");
    release(&project, "1.2.0", "");
    install(&project, &site, "").exits(1);
    logged("install", "failed");
    site.ctl(&["uninstall", "--purge", "--yes"]).exits(0);
    logged("uninstall", "ok");
}

#[test]
fn inspect_shows_what_is_inside_to_people_and_to_programs() {
    let (project, site) = (Project::new(), Site::new());
    let fields = r#"machines: {"vm": Kvm(disk: "disk", kernel: "disk")}, values: {"pin": Secret(help: "On the card")},
        apps: {"web": App(bundle: "web", exec: "busybox", ports: [8080], container: Scratch)}"#;
    project
        .program("web/busybox", fs::read(knarr::internal::process::find("busybox").unwrap()).unwrap())
        .write("disk", [0; 4096]);
    project.manifest("1.0.0", fields).flow(r#"[BootOS(backend: Kvm, os: "vm"), InstallApp(spec: "web")]"#).build();

    let report = knarr(&project, &site, "inspect site.run --json --trust key.pub").exits(0).stdout;
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!(report["flow"][1]["InstallApp"]["spec"], "web");
    assert_eq!(report["bytes"], fs::metadata(project.path("site.run")).unwrap().len());
    assert_eq!(report["signers"][0]["fingerprint"], key(&project, "key"));
    assert!(report["machines"]["vm"].is_object() && report["apps"]["web"]["ports"][0] == 8080);

    let shown =
        knarr(&project, &site, "inspect site.run").exits(0).says("BootOS").says("vm: virtual machine").says("8080");
    let facts = ["/digest", "/signers/0/fingerprint", "/images/web/digest", "/parts/0/digest", "/values/pin/help"];
    facts.into_iter().fold(shown, |shown, fact| shown.says(report.pointer(fact).and_then(Value::as_str).expect(fact)));
}
