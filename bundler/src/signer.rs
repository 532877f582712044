//! What `--key` names: a private key's file, or the `.pub` file of a key that `ssh-agent` holds.

use std::env::{self, VarError};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use knarr::internal::trust::{armor, check_algorithm, openssh_lines, signed_data};
use knarr::trust::{self, Sign, SigningKey};
use knarr_stub::prompt;
use ssh_encoding::{Decode, Encode};
use ssh_key::{HashAlg, PublicKey, Signature};

/// The environment variable that stands in for the passphrase prompt.
const PASSPHRASE: &str = "KNARR_PASSPHRASE";

const MAX_BYTES: u32 = 1 << 20;

// The agent protocol's message numbers.
const REQUEST_IDENTITIES: u8 = 11;
const IDENTITIES_ANSWER: u8 = 12;
const SIGN_REQUEST: u8 = 13;
const SIGN_RESPONSE: u8 = 14;

/// A key that is ready to sign.
pub struct Key {
    pub fingerprint: String,
    holder: Box<dyn Sign>,
}

impl Key {
    pub fn sign(&self, statement: &str) -> Result<String> {
        self.holder.sign(statement)
    }
}

/// Gets a key ready to sign, so that a wrong passphrase or a missing agent shows before any packing.
pub fn load(key: &Path) -> Result<Key> {
    open(key).with_context(|| format!("cannot sign with {}", key.display()))
}

fn open(path: &Path) -> Result<Key> {
    let mut text = String::new();
    fs_err::File::open(path)?.take(MAX_BYTES.into()).read_to_string(&mut text)?;
    if let Ok(public) = PublicKey::from_openssh(openssh_lines(&knarr::internal::text::clean(&text))?.trim()) {
        let fingerprint = public.fingerprint(HashAlg::Sha256).to_string();
        let agent = Agent::holding(public).context("it is a public key, so ssh-agent must hold its other half")?;
        return Ok(Key { fingerprint, holder: Box::new(agent) });
    }
    let key = SigningKey::from_openssh(&text, || passphrase(path))?;
    Ok(Key { fingerprint: key.signer().fingerprint, holder: Box::new(key) })
}

/// The value of [`PASSPHRASE`], if it is set.
pub fn passphrase_from_environment() -> Result<Option<String>> {
    match env::var(PASSPHRASE) {
        Err(VarError::NotUnicode(_)) => bail!("{PASSPHRASE} is not UTF-8"),
        value => Ok(value.ok()),
    }
}

fn passphrase(key: &Path) -> Result<String> {
    if let Some(passphrase) = passphrase_from_environment()? {
        return Ok(passphrase);
    }
    ensure!(
        prompt::at_terminal(),
        "it has a passphrase, and there is no terminal to ask at: set {PASSPHRASE}, or load it with ssh-add and name \
         its .pub file"
    );
    prompt::secret(&format!("Passphrase for {}: ", key.display()))
}

/// One key in the agent at `SSH_AUTH_SOCK`.
struct Agent {
    socket: PathBuf,
    key: PublicKey,
}

impl Agent {
    fn holding(key: PublicKey) -> Result<Self> {
        check_algorithm(&key.algorithm()).map_err(anyhow::Error::msg)?;
        let socket = (env::var_os("SSH_AUTH_SOCK").filter(|socket| !socket.is_empty()))
            .context("SSH_AUTH_SOCK is not set: start ssh-agent, or name the private key instead")?;
        let agent = Self { socket: socket.into(), key };
        let answer =
            agent.ask(&[REQUEST_IDENTITIES], IDENTITIES_ANSWER)?.context("the agent would not list its keys")?;
        let mut listing = answer.as_slice();
        for _ in 0..u32::decode(&mut listing)? {
            let (held, _comment) = (Vec::<u8>::decode(&mut listing)?, Vec::<u8>::decode(&mut listing)?);
            if held == agent.key.to_bytes()? {
                return Ok(agent);
            }
        }
        bail!("the agent does not hold {}: load it with ssh-add", agent.key.fingerprint(HashAlg::Sha256))
    }

    /// The body of the answer, or `None` if the agent declines. A token may wait for a touch, so there is no timeout.
    fn ask(&self, request: &[u8], expected: u8) -> Result<Option<Vec<u8>>> {
        let exchange = || -> Result<Vec<u8>> {
            let mut stream = UnixStream::connect(&self.socket)?;
            stream.write_all(&[&u32::try_from(request.len())?.to_be_bytes(), request].concat())?;
            let mut length = [0; 4];
            stream.read_exact(&mut length)?;
            let length = u32::from_be_bytes(length);
            ensure!(length <= MAX_BYTES, "its answer is too long");
            let mut answer = vec![0; length as usize];
            stream.read_exact(&mut answer)?;
            Ok(answer)
        };
        let answer = exchange().with_context(|| format!("cannot talk to ssh-agent at {}", self.socket.display()))?;
        Ok(answer.strip_prefix(&[expected]).map(<[u8]>::to_vec))
    }
}

impl Sign for Agent {
    fn sign(&self, statement: &str) -> Result<String> {
        let mut request = vec![SIGN_REQUEST];
        self.key.to_bytes()?.encode(&mut request)?;
        signed_data(statement)?.encode(&mut request)?;
        0u32.encode(&mut request)?;
        let answer = (self.ask(&request, SIGN_RESPONSE)?)
            .context("ssh-agent declined to sign: is it locked, or was a touch or confirmation missed?")?;
        let signature = Signature::try_from(Vec::<u8>::decode(&mut answer.as_slice())?.as_slice())?;
        let armored = armor(&self.key, &signature)?;
        trust::signers(statement, std::slice::from_ref(&armored)).ok().context("ssh-agent's signature is not valid")?;
        Ok(armored)
    }
}
