//! The two keys of a machine, and the user data that gives them to it.

use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use ssh_key::rand_core::OsRng;
use ssh_key::{Algorithm, EcdsaCurve, LineEnding, PrivateKey};

use crate::fsx;
use crate::machine::mime;
use crate::product::cloud_config::mime_subtype;
use crate::trust::SigningKey;

/// The folder of the keys, within the machine's.
pub(crate) const FOLDER: &str = "ssh";
pub(super) const CLIENT: &str = "client";
pub(super) const KNOWN_HOSTS: &str = "known_hosts";
/// The machine's name in `known_hosts`, so that the pin holds at any address.
pub(super) const ALIAS: &str = "knarr-machine";
pub(super) const AUTHORIZED: &str = "/root/.ssh/authorized_keys";
const HOST: &str = "host";

/// Lists grow and maps are joined, so all of the user's config holds but for a host key of the same kind.
const MERGE: &str = "dict(no_replace,recurse_list,recurse_str)+list(append)+str()";

/// The key that Knarr logs in with, and the key that the machine proves itself with.
pub(crate) struct Keys {
    client: Pair,
    host: Pair,
}

/// A key as text. Each encoding of a private key differs, and user data must not, so the first is kept.
struct Pair {
    private: String,
    public: String,
}

impl Pair {
    /// In FIPS mode ssh takes no Ed25519 key, which machines of earlier releases have.
    fn generate(comment: &str) -> Result<Self> {
        let mut key = PrivateKey::random(&mut OsRng, Algorithm::Ecdsa { curve: EcdsaCurve::NistP256 })?;
        key.set_comment(comment);
        Ok(Self { private: key.to_openssh(LineEnding::LF)?.to_string(), public: key.public_key().to_string() })
    }

    fn read(path: &Path) -> Result<Self> {
        let private = fs_err::read_to_string(path)?;
        let key = SigningKey::from_openssh(&private, || bail!("it has a passphrase"))
            .with_context(|| format!("cannot use {}; restore it from a backup", path.display()))?;
        Ok(Self { private, public: key.public_line() })
    }
}

impl Keys {
    /// New keys that are kept nowhere, for a plan.
    pub fn generate() -> Result<Self> {
        Ok(Self { client: Pair::generate("knarr")?, host: Pair::generate("")? })
    }

    /// The keys in a machine's folder, if it has any.
    pub fn load(machine_folder: &Path) -> Result<Option<Self>> {
        let folder = machine_folder.join(FOLDER);
        let read = || Ok(Self { client: Pair::read(&folder.join(CLIENT))?, host: Pair::read(&folder.join(HOST))? });
        fsx::exists(&folder).then(read).transpose()
    }

    /// The keys in a machine's folder. The first call makes them.
    pub fn mint(machine_folder: &Path) -> Result<Self> {
        if let Some(keys) = Self::load(machine_folder)? {
            return Ok(keys);
        }
        let (keys, folder) = (Self::generate()?, machine_folder.join(FOLDER));
        let draft = fsx::draft_of(&folder);
        fsx::make_dir(machine_folder, 0o700)?;
        fsx::make_dir(&draft, 0o700)?;
        fsx::write(&draft.join(CLIENT), 0o600, &keys.client.private)?;
        fsx::write(&draft.join(HOST), 0o600, &keys.host.private)?;
        fsx::write(&draft.join(KNOWN_HOSTS), 0o600, format!("{ALIAS} {}\n", keys.host.public))?;
        fsx::rename(&draft, &folder)?;
        Ok(keys)
    }

    /// The private host key, which [`Self::user_data`] holds and no log may.
    pub fn secret(&self) -> &str {
        &self.host.private
    }

    /// Knarr's line among root's authorized keys.
    pub(super) fn login_line(&self) -> String {
        format!("restrict {}", self.client.public)
    }

    /// The user's cloud-config, and after it Knarr's: the keys, and `files` as paths with their content.
    pub fn user_data(&self, config: Option<&str>, files: &[(&str, &str)]) -> String {
        // `ssh_authorized_keys` would bar root, and an entry in `users` would displace the image's default user.
        let login = json!({
            "path": AUTHORIZED,
            "permissions": "0600",
            "append": true,
            "content": format!("\n{}\n", self.login_line()),
        });
        let others = files.iter().map(|(path, content)| json!({"path": path, "content": content}));
        let kind = if self.host.public.starts_with("ecdsa") { "ecdsa" } else { "ed25519" };
        let ours = json!({
            "merge_how": MERGE,
            "ssh_keys": {format!("{kind}_private"): self.secret(), format!("{kind}_public"): self.host.public},
            "write_files": Value::from_iter([login].into_iter().chain(others)),
        });
        // JSON is YAML.
        let ours = format!("#cloud-config\n{ours}\n");
        mime::archive(config.into_iter().chain([&*ours]).map(|part| (mime_subtype(part), part)))
    }
}
