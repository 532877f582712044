//! Pushing to a container registry, by the OCI distribution API.

mod address;
mod auth;
mod upload;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use ureq::http::{HeaderMap, Request, Uri};
use ureq::tls::TlsConfig;

use crate::{https, text};

pub use address::{Address, Settings, repository};

const LARGEST_ANSWER: u64 = 4 << 20;

/// One repository of a registry.
pub(crate) struct Repository<'a> {
    settings: &'a Settings,
    agent: ureq::Agent,
    host: &'a str,
    name: String,
    /// The `Authorization` header that the last challenge led to.
    authorization: Option<String>,
}

struct Answer {
    status: u16,
    headers: HeaderMap,
    body: Vec<u8>,
}

/// A failure that may not happen again: a broken connection, or a server in trouble.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Passing(String);

impl Answer {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    fn success(self) -> Result<Self> {
        if (200..300).contains(&self.status) {
            return Ok(self);
        }
        let said = self.json()["errors"][0]["message"].as_str().map(|words| format!(" ({})", text::printable(words)));
        let message = format!("the registry answers with status {}{}", self.status, said.unwrap_or_default());
        match self.status {
            403 => bail!("{message}: have the account allowed to push there"),
            408 | 429 | 500.. => bail!(Passing(format!("{message}: see its log"))),
            _ => bail!(message),
        }
    }
}

impl<'a> Repository<'a> {
    /// The repository of the image `image`. This opens no connection.
    pub fn new(address: &'a Address, settings: &'a Settings, image: &str) -> Result<Self> {
        let tls = TlsConfig::builder().root_certs(https::roots(settings.ca.as_deref().map(str::as_bytes))?);
        let (agent, name) = (https::client(tls).build().new_agent(), address.repository(image)?);
        Ok(Self { settings, agent, host: &address.host, name, authorization: None })
    }

    fn origin(&self) -> String {
        format!("{}://{}", if self.settings.plain_http { "http" } else { "https" }, self.host)
    }

    fn url(&self, rest: &str) -> String {
        format!("{}/v2/{}/{rest}", self.origin(), self.name)
    }

    /// A URL that the registry gave, provided that the site has named its host.
    fn permitted(&self, url: &str) -> Result<String> {
        let url = if url.starts_with('/') { self.origin() + url } else { url.to_owned() };
        let parsed: Uri = url.parse().context("the registry gives a malformed URL")?;
        let host = parsed.authority().context("the registry gives a URL with no host")?.as_str();
        ensure!(
            self.is_own(&url) || self.settings.other_hosts.iter().any(|named| address::same_host(named, host)),
            "the registry sends Knarr on to {host}, which nobody has named: if that is right, give --set registry.other_hosts={host}"
        );
        ensure!(
            parsed.scheme_str() == Some("https") || self.settings.plain_http,
            "the registry sends Knarr on to {host} without TLS: have it give https URLs"
        );
        Ok(url)
    }

    fn is_own(&self, url: &str) -> bool {
        url.parse::<Uri>().is_ok_and(|url| url.authority().is_some_and(|it| address::same_host(it.as_str(), self.host)))
    }

    fn exchange(&self, method: &str, url: &str, headers: &[(&str, &str)], body: &[u8]) -> Result<Answer> {
        let request = Request::builder().method(method).uri(url);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let host = request.uri_ref().and_then(Uri::authority).map(ToString::to_string).unwrap_or_default();
        let answer = match method {
            "GET" | "HEAD" | "DELETE" => self.agent.run(request.body(())?),
            _ => self.agent.run(request.body(body)?),
        };
        let read = |answer: ureq::http::Response<ureq::Body>| {
            let (head, body) = answer.into_parts();
            let body = body.into_with_config().limit(LARGEST_ANSWER).read_to_vec()?;
            Ok(Answer { status: head.status.as_u16(), headers: head.headers, body })
        };
        answer.and_then(read).map_err(|error| match error.to_string().contains("InvalidContentType") {
            true => anyhow!("{host} does not speak TLS: if that is meant, give --set registry.plain_http=true"),
            false => Passing(https::unreachable(&error, &host, "give --set-file registry.ca=PATH").to_string()).into(),
        })
    }

    /// Sends a request, and again with credentials if the registry asks for them, or for newer ones.
    fn send(&mut self, method: &str, url: &str, headers: &[(&str, &str)], body: &[u8]) -> Result<Answer> {
        let own = self.is_own(url);
        let attempt = |this: &Self| {
            let authorization = this.authorization.as_deref().filter(|_| own).map(|value| ("Authorization", value));
            this.exchange(method, url, &[headers, authorization.as_slice()].concat(), body)
        };
        let mut answer = attempt(self)?;
        if answer.status == 401 && own {
            self.authorization = Some(self.authorize(&answer)?);
            answer = attempt(self)?;
        }
        ensure!(answer.status != 401, self.not_admitted());
        Ok(answer)
    }

    /// Whether the repository has a blob, or a manifest by tag or digest.
    pub fn has(&mut self, kind: &str, reference: &str, media_type: &str) -> Result<bool> {
        let answer = self.send("HEAD", &self.url(&format!("{kind}/{reference}")), &[("Accept", media_type)], &[])?;
        match answer.status {
            404 => Ok(false),
            // It lies in the registry's storage, where there is no need to follow.
            302 | 307 if kind == "blobs" => Ok(true),
            _ => answer.success().map(|_| true),
        }
    }

    /// Stores a manifest or an index, byte for byte, under a tag or its digest.
    pub fn put_manifest(&mut self, reference: &str, media_type: &str, digest: &str, bytes: &[u8]) -> Result<()> {
        let url = self.url(&format!("manifests/{reference}"));
        let answer = retried(|| self.send("PUT", &url, &[("Content-Type", media_type)], bytes)?.success())?;
        let stored = answer.header("Docker-Content-Digest").unwrap_or(digest);
        ensure!(
            stored == digest,
            "the registry has rewritten the manifest {digest} as {stored}: have it keep manifests"
        );
        Ok(())
    }
}

/// Repeats work that fails for a [`Passing`] reason, a few times.
fn retried<T>(mut work: impl FnMut() -> Result<T>) -> Result<T> {
    for pause in [250, 1000, 4000] {
        match work() {
            Err(error) if error.is::<Passing>() => std::thread::sleep(std::time::Duration::from_millis(pause)),
            result => return result,
        }
    }
    work()
}
