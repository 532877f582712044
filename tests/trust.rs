//! Signatures and keys against the real `ssh-keygen`, and the rules of a site's policy.

use std::fs;
use std::path::Path;

use knarr::internal::process::Command;
use knarr::internal::trust::{Admission, Policy, PolicyError, TrustedKey, armor, signed_data};
use knarr::trust::{self, Error, Sign, Signer, SigningKey};
use sha2::{Digest, Sha256};
use ssh_encoding::{Decode, Encode};
use ssh_key::private::KeypairData;
use ssh_key::rand_core::OsRng;
use ssh_key::{Algorithm, EcdsaCurve, LineEnding, PrivateKey, PublicKey, Signature};
use tempfile::TempDir;

const STATEMENT: &str = "format: 1\nname: korp\n";

fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("statement"), STATEMENT).unwrap();
    folder
}

fn sh(folder: &TempDir, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).env_remove("SSH_AUTH_SOCK").current_dir(folder).run().unwrap()
}

fn ssh_keygen_accepts(folder: &TempDir, signer: &Signer, signature: &str) {
    fs::write(folder.path().join("allowed"), format!("vendor {}\n", signer.public_key)).unwrap();
    fs::write(folder.path().join("signature"), signature).unwrap();
    sh(folder, "ssh-keygen -Y verify -f allowed -I vendor -n knarr -s signature <statement");
}

fn signer_of(signature: &str) -> trust::Result<Signer> {
    Ok(trust::signers(STATEMENT, &[signature.to_owned()])?.remove(0))
}

fn private_key(folder: &TempDir, passphrase: &str) -> knarr::Result<SigningKey> {
    SigningKey::from_openssh(&sh(folder, "cat key"), || Ok(passphrase.to_owned()))
}

#[test]
fn knarr_and_ssh_keygen_accept_each_others_keys_and_signatures() {
    for (kind, hash) in [("ed25519", "sha512"), ("ecdsa", "sha512"), ("ed25519", "sha256")] {
        let folder = folder();
        sh(&folder, &format!("ssh-keygen -q -t {kind} -N '' -f key"));
        let theirs = sh(&folder, &format!("ssh-keygen -q -Y sign -n knarr -O hashalg={hash} -f key <statement"));
        let signer = signer_of(&theirs).unwrap();
        assert!(sh(&folder, "ssh-keygen -l -f key.pub").contains(&signer.fingerprint));
        ssh_keygen_accepts(&folder, &signer, &private_key(&folder, "").unwrap().sign(STATEMENT).unwrap());
    }
}

#[test]
fn a_passphrase_opens_a_key_under_each_cipher() {
    for cipher in ["aes256-ctr", "aes256-gcm@openssh.com", "chacha20-poly1305@openssh.com"] {
        let folder = folder();
        sh(&folder, &format!("ssh-keygen -q -t ed25519 -a 1 -Z {cipher} -N 'open up' -f key"));
        assert_eq!(private_key(&folder, "open up").unwrap().public_line(), sh(&folder, "cat key.pub").trim());
        for wrong in ["shut", ""] {
            assert_eq!(private_key(&folder, wrong).unwrap_err().to_string(), "the passphrase is wrong");
        }
    }
}

#[test]
fn a_p256_key_with_a_short_secret_number_signs() {
    let public = "044d52950df72afca64c0f71178ecd6f61afbc7b7dc70a0f583478c2484e0dc78e\
                     c3a8267d299a420b79ec382ee2ffe2f75e526b0b2ba4a7374688e270d8e3f886";
    let number = [&[0][..], &[1; 31]].concat();
    let pair = wire(&[b"ecdsa-sha2-nistp256", b"nistp256", &hex::decode(public).unwrap(), &number]);
    let key = PrivateKey::new(KeypairData::decode(&mut pair.as_slice()).unwrap(), "").unwrap();
    let folder = folder();
    key.write_openssh_file(&folder.path().join("key"), LineEnding::LF).unwrap();
    // Whatever ssh-keygen saves has the number in its shortest form.
    sh(&folder, "ssh-keygen -q -c -C short -f key");
    assert!(PrivateKey::from_openssh(sh(&folder, "cat key")).is_err(), "ssh-key now reads it: drop trust::private");
    let key = private_key(&folder, "").unwrap();
    ssh_keygen_accepts(&folder, &key.signer(), &key.sign(STATEMENT).unwrap());
}

fn wire(fields: &[&[u8]]) -> Vec<u8> {
    let mut bytes = Vec::new();
    fields.iter().for_each(|field| field.encode(&mut bytes).unwrap());
    bytes
}

/// What a FIDO token would answer, worked out with a key in memory.
fn token_signature(inner: Algorithm, token: Algorithm) -> String {
    fn raw(key: &impl ssh_key::SigningKey, message: &[u8]) -> Signature {
        key.try_sign(message).unwrap()
    }
    let key = PrivateKey::random(&mut OsRng, inner.clone()).unwrap();
    let point = &key.public_key().to_bytes().unwrap()[4 + inner.as_str().len()..];
    let public = [&wire(&[token.as_str().as_bytes()]), point, &wire(&[b"ssh:"])].concat();
    let touched_and_count = [1, 0, 0, 0, 9];
    let message = Sha256::digest(signed_data(STATEMENT).unwrap());
    let signed = raw(&key, &[&Sha256::digest("ssh:")[..], &touched_and_count, &message].concat());
    let signature = Signature::new(token, [signed.as_bytes(), &touched_and_count].concat()).unwrap();
    armor(&PublicKey::from_bytes(&public).unwrap(), &signature).unwrap()
}

#[test]
fn token_signatures_are_judged_as_ssh_keygen_judges_them() {
    let p256 = Algorithm::Ecdsa { curve: EcdsaCurve::NistP256 };
    for (inner, token) in [(Algorithm::Ed25519, Algorithm::SkEd25519), (p256, Algorithm::SkEcdsaSha2NistP256)] {
        let signature = token_signature(inner, token.clone());
        let signer = signer_of(&signature).unwrap();
        assert_eq!(signer.algorithm, token.as_str());
        ssh_keygen_accepts(&folder(), &signer, &signature);
    }
}

#[test]
fn no_character_of_a_signature_can_change() {
    let good = SigningKey::generate("").unwrap().sign(STATEMENT).unwrap();
    for at in 0..good.len() {
        for replacement in [good.as_bytes()[at] ^ 1, good.as_bytes()[at] ^ 4, b'A', b'\n', b'\r', b' ', b'='] {
            let mut bytes = good.clone().into_bytes();
            bytes[at] = replacement;
            let changed = String::from_utf8(bytes).unwrap();
            assert!(changed == good || matches!(signer_of(&changed), Err(Error::BadSignature { .. })), "{changed}");
        }
    }
}

#[test]
fn one_bad_signature_spoils_the_good_ones() {
    let folder = folder();
    sh(&folder, "ssh-keygen -q -t ed25519 -N '' -f key; ssh-keygen -q -t ecdsa -b 384 -N '' -f p384");
    let good = sh(&folder, "ssh-keygen -q -Y sign -n knarr -f key <statement");
    for (bad, reason) in [
        (sh(&folder, "ssh-keygen -q -Y sign -n file -f key <statement"), "its namespace is \"file\""),
        (sh(&folder, "ssh-keygen -q -Y sign -n knarr -f key <key.pub"), "it does not match the statement"),
        (sh(&folder, "ssh-keygen -q -Y sign -n knarr -f p384 <statement"), "Knarr takes Ed25519 and ECDSA P-256"),
        (good.replace('\n', "\r\n"), "it is not written as"),
    ] {
        let error = trust::signers(STATEMENT, &[good.clone(), bad]).unwrap_err().to_string();
        assert!(error.contains(&format!("signature 2 is bad: {reason}")), "{error}");
    }
    assert_eq!(trust::signers(STATEMENT, &[good.clone(), good]).unwrap().len(), 1);
}

fn load(path: &Path, text: &str) -> Result<Vec<TrustedKey>, PolicyError> {
    fs::write(path, text).unwrap();
    TrustedKey::load(path.to_str().unwrap())
}

#[test]
fn key_files_load_as_people_save_them() {
    let (folder, key) = (folder(), SigningKey::generate("Korp's \"2026 key").unwrap());
    let Signer { fingerprint, public_key, .. } = key.signer();
    for (text, comment) in [
        (key.public_line(), "Korp's \"2026 key"),
        (format!("\u{feff}# vendor\r\n\r\n  {public_key}\tkorp \r\n{public_key}\r\n"), "korp"),
        (format!("a@korp,b@korp {public_key} laptop"), "a@korp,b@korp"),
        (format!("\"Korp Ltd\" namespaces=\"git,knarr\" {public_key}"), "Korp Ltd"),
        (format!("korp valid-before=\"19990101\" {public_key}"), "korp (valid-before is not enforced)"),
        (format!("ca cert-authority {public_key}\nkorp {public_key}"), "korp"),
        (format!("{fingerprint}\n"), ""),
    ] {
        let keys = load(&folder.path().join("keys"), &text).unwrap();
        assert_eq!(keys.iter().map(|k| (&k.fingerprint, &*k.comment)).collect::<Vec<_>>(), [(&fingerprint, comment)]);
    }
    assert_eq!(TrustedKey::load(&fingerprint).unwrap()[0].fingerprint, fingerprint);
}

#[test]
fn namespaces_match_as_in_ssh_keygen() {
    let (folder, key) = (folder(), SigningKey::generate("").unwrap());
    fs::write(folder.path().join("signature"), key.sign(STATEMENT).unwrap()).unwrap();
    for list in ["knarr", "git", "*", "k*r", "kn?rr", "knar", "knarr?", "*a*x", "*,!knarr", "!git", "!g*,**r", "KNARR"]
    {
        let ours = load(&folder.path().join("allowed"), &format!("v namespaces=\"{list}\" {}\n", key.public_line()));
        let theirs = sh(&folder, "ssh-keygen -q -Y verify -f allowed -I v -n knarr -s signature <statement || echo no");
        assert_eq!(ours.is_ok(), theirs.is_empty(), "{list}");
    }
}

#[test]
fn a_bad_key_file_is_a_mistake_and_not_a_refusal() {
    let (folder, key) = (folder(), SigningKey::generate("").unwrap());
    let (path, line) = (folder.path().join("keys"), key.public_line());
    for (result, reason) in [
        (load(&path, &key.to_openssh("").unwrap()), "this is a private key"),
        (load(&path, "# nothing\n"), "it holds no key"),
        (load(&path, &format!("{line}\n{}", &line[..40])), "line 2: this is neither"),
        (load(&path, &format!("korp no-pty {line}")), "\"no-pty\" is not an option"),
        (load(&path, &sh(&folder, "ssh-keygen -q -t rsa -b 1024 -N '' -f rsa; cat rsa.pub")), "not \"ssh-rsa\""),
        (load(&path, &"\n".repeat(2 << 20)), "over 1 MiB"),
        (TrustedKey::load("SHA256:short"), "43 characters"),
        (TrustedKey::load("/no/such.pub"), "cannot read the key file /no/such.pub"),
    ] {
        let error = result.unwrap_err();
        assert!(!error.is_refusal() && error.to_string().contains(reason), "{error}");
    }
}

fn people<const N: usize>() -> [Signer; N] {
    std::array::from_fn(|_| SigningKey::generate("").unwrap().signer())
}

fn admit(pins: &Policy, given: &[&Signer], threshold: Option<usize>, by: &[&Signer]) -> Result<Admission, PolicyError> {
    let given: Vec<TrustedKey> = given.iter().map(|&signer| signer.into()).collect();
    pins.admit(&given, threshold, &by.iter().map(|&signer| signer.clone()).collect::<Vec<_>>())
}

#[test]
fn a_first_install_pins_what_it_was_given() {
    let ([a, b, c], fresh) = (&people(), &Policy::default());
    assert!(matches!(admit(fresh, &[], None, &[a]), Err(PolicyError::NoKeys { .. })));
    assert!(matches!(admit(fresh, &[], None, &[]), Err(PolicyError::Unsigned)));
    assert!(matches!(admit(fresh, &[b], None, &[a]), Err(PolicyError::Untrusted { .. })));
    assert!(matches!(admit(fresh, &[a], Some(0), &[a]), Err(PolicyError::Threshold { .. })));
    assert!(matches!(admit(fresh, &[a, a, b], Some(2), &[a, a, c]), Err(PolicyError::BelowThreshold { found: 1, .. })));

    let first = admit(fresh, &[a, b, c], Some(2), &[a, b]).unwrap();
    assert_eq!((first.trusted.len(), first.overrides.len()), (2, 0));
    let pins: Policy = serde_json::from_value(serde_json::to_value(first.policy).unwrap()).unwrap();
    assert_eq!(admit(&pins, &[], None, &[c, b]).unwrap().policy, pins);
    assert!(matches!(admit(&pins, &[a], None, &[a]), Err(PolicyError::BelowThreshold { needed: 2, .. })));
}

#[test]
fn widening_a_pinned_site_is_an_override() {
    let [a, b, c] = &people();
    let pins = admit(&Policy::default(), &[a, b], Some(2), &[a, b]).unwrap().policy;
    assert!(matches!(admit(&pins, &[c], None, &[a, b]), Err(PolicyError::Untrusted { .. })));
    assert_eq!(
        admit(&pins, &[c], Some(1), &[c]).unwrap().overrides,
        [format!("--trust added the key {}", c.fingerprint), "--threshold lowered from 2 to 1".to_owned()]
    );
}

#[test]
fn a_revoked_key_counts_again_only_when_the_site_adds_it() {
    let [a, b] = &people();
    let mut pins = admit(&Policy::default(), &[a, b], None, &[a]).unwrap().policy;
    pins.revoke(&a.fingerprint).unwrap();
    pins.rotate(std::slice::from_ref(&a.public_key), &[]).unwrap();
    for given in [&[][..], &[a]] {
        assert!(matches!(admit(&pins, given, None, &[a]), Err(PolicyError::Revoked { .. })));
    }
    assert_eq!(admit(&pins, &[a, b], None, &[a, b]).unwrap().policy, pins);
    pins.add(a.into()).unwrap();
    assert!(admit(&pins, &[], None, &[a]).is_ok() && pins.revoked().is_empty());
}

#[test]
fn no_change_leaves_a_threshold_that_cannot_be_met() {
    let [old, new] = &people();
    let mut pins = admit(&Policy::default(), &[old], None, &[old]).unwrap().policy;
    let before = pins.clone();
    for refused in [pins.revoke(&old.fingerprint), pins.set_threshold(2), pins.set_threshold(0)] {
        assert!(matches!(refused, Err(PolicyError::Threshold { .. })));
    }
    assert_eq!(pins, before);
    for _ in 0..2 {
        pins.rotate(std::slice::from_ref(&new.public_key), std::slice::from_ref(&old.fingerprint)).unwrap();
        assert_eq!((pins.keys(), pins.revoked()), (&[new.into()][..], &[old.fingerprint.clone()][..]));
    }
}
