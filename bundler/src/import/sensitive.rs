//! What is seldom meant to be shipped: version control folders, env files and private keys.

use std::collections::BTreeMap;

use knarr::internal::trust::private_key_fingerprint;

/// A larger file is not searched for a key. An RSA key of 8,192 bits and a long chain of certificates fit.
pub(super) const KEY_FILE_BYTES: u64 = 32 << 10;

const VERSION_CONTROL: [&str; 7] = [".git", ".hg", ".svn", ".bzr", ".jj", "_darcs", "CVS"];
/// The words that mark an env file as a blank form.
const SAMPLE_WORDS: [&str; 6] = ["example", "sample", "template", "dist", "defaults", "in"];
const KEY_EXTENSIONS: [&str; 10] = ["pem", "p8", "pk8", "ppk", "asc", "crt", "txt", "bak", "old", "orig"];
const KEY_WORDS: [&str; 5] = ["key", "priv", "secret", "sign", "id_"];

/// The paths of such things in one bundle.
#[derive(Default)]
pub struct Sensitive {
    pub version_control: Vec<String>,
    pub env_files: Vec<String>,
    /// Each with its fingerprint, if it could sign an installer.
    pub private_keys: BTreeMap<String, Option<String>>,
}

impl Sensitive {
    pub(super) fn note_folder(&mut self, path: &[u8]) {
        let path = String::from_utf8_lossy(path);
        if VERSION_CONTROL.contains(&file_name(&path)) && !in_version_control(&path) {
            self.version_control.push(path.into_owned());
        }
    }

    /// Says whether [`note_content`](Self::note_content) should see the file. Opening all would slow every build.
    pub(super) fn note_file(&mut self, path: &[u8]) -> bool {
        let path = String::from_utf8_lossy(path);
        if in_version_control(&path) {
            return false;
        }
        let name = file_name(&path).to_lowercase();
        let extension = name.trim_start_matches('.').rsplit_once('.').map(|(_, extension)| extension);
        let is_env = [".env", ".envrc"].contains(&&*name) || name.starts_with(".env.") || extension == Some("env");
        if is_env && !name.split(['.', '-', '_']).any(|word| SAMPLE_WORDS.contains(&word)) {
            self.env_files.push(path.to_string());
        }
        if matches!(extension, Some("p12" | "pfx")) && !name.contains("trust") {
            self.private_keys.insert(path.into_owned(), None);
            return false;
        }
        extension.is_none_or(|it| KEY_EXTENSIONS.contains(&it)) || KEY_WORDS.iter().any(|word| name.contains(word))
    }

    pub(super) fn note_content(&mut self, path: &[u8], content: &[u8]) {
        let text = knarr::internal::text::clean(&String::from_utf8_lossy(content));
        // A program that reads keys has these words too, but within a line of code.
        let opens_key = |line: &str| {
            line.starts_with("PuTTY-User-Key-File-") || line.starts_with("-----BEGIN ") && line.contains(" PRIVATE KEY")
        };
        if text.lines().any(opens_key) {
            self.private_keys.insert(String::from_utf8_lossy(path).into_owned(), private_key_fingerprint(&text));
        }
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn in_version_control(path: &str) -> bool {
    path.rsplit('/').skip(1).any(|folder| VERSION_CONTROL.contains(&folder))
}
