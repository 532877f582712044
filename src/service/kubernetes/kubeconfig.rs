//! Which cluster the site means, and how to prove who is asking.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use ureq::tls::TlsConfig;

use super::name::is_label;
use crate::product::yaml::{Body, Node};
use crate::service::pod::ACCESS_KEYS;
use crate::{https, process, text};

/// The way to a namespace. What is empty is chosen as kubectl would.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Access {
    /// Paths, separated as in `KUBECONFIG`.
    pub kubeconfig: String,
    pub context: String,
    pub namespace: String,
}

/// A server, with credentials that may expire.
pub struct Session {
    pub server: String,
    pub agent: ureq::Agent,
    pub token: Option<SecretString>,
}

/// A part of one kubeconfig file.
#[derive(Clone)]
struct Section {
    node: Rc<Node>,
    /// What its relative paths start from.
    folder: PathBuf,
}

impl Access {
    pub const KEYS: [&str; 3] = ACCESS_KEYS;

    /// Fills in what was left open, so that a later change of directory or of current context changes nothing.
    pub fn settle(&self) -> Result<Self> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let listed = Some(self.kubeconfig.clone()).filter(|paths| !paths.is_empty()).or_else(|| variable("KUBECONFIG"));
        let listed = listed.or_else(|| Some(format!("{}/.kube/config", variable("HOME")?))).unwrap_or_default();
        let paths = std::env::split_paths(&listed).filter(|path| path.exists()).map(std::path::absolute);
        let paths = paths.map(|path| Ok(path?.display().to_string())).collect::<Result<Vec<_>>>()?;
        ensure!(!paths.is_empty(), "there is no kubeconfig at {listed:?}: give --set kubernetes.kubeconfig=PATH");

        let mut settled = Self { kubeconfig: paths.join(":"), ..self.clone() };
        let files = settled.files()?;
        if settled.context.is_empty() {
            settled.context = (files.iter().find_map(|file| file.text("current-context")))
                .context("the kubeconfig has no current context: give --set kubernetes.context=NAME")?;
        }
        if settled.namespace.is_empty() {
            settled.namespace =
                named(&files, "context", &settled.context)?.text("namespace").unwrap_or_else(|| "default".to_owned());
        }
        let namespace = &settled.namespace;
        ensure!(is_label(namespace), "{namespace:?} cannot be a namespace: use small letters, digits and `-`");
        Ok(settled)
    }

    fn files(&self) -> Result<Vec<Section>> {
        let read = |path: PathBuf| {
            let node = Node::parse(&text::read(&path)?, &path.display().to_string())?;
            Ok(Section { node, folder: path.parent().unwrap_or(Path::new("/")).to_owned() })
        };
        std::env::split_paths(&self.kubeconfig).map(read).collect()
    }

    /// Reads the credentials afresh. It opens no connection, but runs the user's exec plugin.
    pub(super) fn session(&self) -> Result<Session> {
        let files = self.files()?;
        let context = named(&files, "context", &self.context)?;
        let cluster = named(&files, "cluster", &context.text("cluster").unwrap_or_default())?;
        let user = context.text("user").map(|name| named(&files, "user", &name)).transpose()?;
        let user = user.unwrap_or_else(|| Section { node: Rc::default(), ..context });
        for (section, key) in
            [(&cluster, "tls-server-name"), (&user, "auth-provider"), (&user, "username"), (&user, "as")]
        {
            ensure!(
                section.get(key).is_none(),
                "Knarr does not support the kubeconfig's `{key}`: choose a context without it"
            );
        }
        let server = cluster.text("server").context("the kubeconfig's cluster has no `server`")?;
        let server = server.trim_end_matches('/').to_owned();
        let authority = cluster.content("certificate-authority")?;

        let from_file = user.text("tokenFile").map(|path| text::read(&user.folder.join(path))).transpose()?;
        let mut token = from_file.map(|token| token.trim().to_owned()).or_else(|| user.text("token"));
        let mut pair = (user.content("client-certificate")?, user.content("client-key")?);
        if let Some(plugin) = user.get("exec").filter(|_| token.is_none() && pair.0.is_none()) {
            let about = json!({"server": server, "certificate-authority-data": authority.as_ref().map(|pem| BASE64_STANDARD.encode(pem))});
            let status = plugin.run(about).context("the kubeconfig's exec plugin gave no credentials")?;
            let field = |name| status.get(name).and_then(Value::as_str).map(str::to_owned);
            token = field("token");
            pair = (field("clientCertificateData").map(Vec::from), field("clientKeyData").map(Vec::from));
        }
        let identity = pair.0.map(|certificate| https::identity(&certificate, &pair.1.unwrap_or_default()));
        let tls = TlsConfig::builder()
            .root_certs(https::roots(authority.as_deref()).context("the kubeconfig's certificate authority")?)
            .client_cert(identity.transpose().context("the kubeconfig's client certificate")?)
            .disable_verification(cluster.is_true("insecure-skip-tls-verify"));
        let proxy = cluster.text("proxy-url").map(|url| ureq::Proxy::new(&url)).transpose();
        let client = https::client(tls).proxy(proxy.context("the kubeconfig's `proxy-url`")?);
        // As with kubectl, a token never travels in the clear.
        let token = token.filter(|_| server.starts_with("https://")).map(SecretString::from);
        let agent = https::agent(client.timeout_global(Some(std::time::Duration::from_secs(70))).build())?;
        Ok(Session { server, agent, token })
    }
}

/// The context, cluster or user of this name. The first file that has it wins.
fn named(files: &[Section], kind: &str, name: &str) -> Result<Section> {
    let entries: Vec<Section> = files.iter().flat_map(|file| file.list(&format!("{kind}s"))).collect();
    match entries.iter().find(|entry| entry.text("name").as_deref() == Some(name)) {
        Some(entry) => Ok(entry.get(kind).unwrap_or_else(|| entry.clone())),
        None => {
            let known = entries.iter().filter_map(|entry| entry.text("name"));
            bail!("the kubeconfig has no {kind} `{name}`; {}", text::suggest(name, known))
        }
    }
}

impl Section {
    fn child(&self, node: &Rc<Node>) -> Self {
        Self { node: node.clone(), folder: self.folder.clone() }
    }

    /// A field, unless it is empty or null.
    fn get(&self, key: &str) -> Option<Self> {
        let Body::Map(entries) = self.node.body() else { return None };
        let (_, node) = entries.iter().find(|(name, _)| name.text() == Some(key))?;
        match node.body() {
            Body::Empty => None,
            Body::Scalar { text, plain } if text.is_empty() || (*plain && ["null", "~"].contains(&&**text)) => None,
            _ => Some(self.child(node)),
        }
    }

    fn text(&self, key: &str) -> Option<String> {
        self.get(key)?.node.text().map(str::to_owned)
    }

    fn is_true(&self, key: &str) -> bool {
        self.text(key).is_some_and(|text| text == "true")
    }

    fn list(&self, key: &str) -> Vec<Self> {
        match self.get(key).as_ref().map(|field| field.node.body()) {
            Some(Body::List(items)) => items.iter().map(|item| self.child(item)).collect(),
            _ => Vec::new(),
        }
    }

    /// The bytes of `KEY-data`, or else of the file that `KEY` names.
    fn content(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let Some(data) = self.text(&format!("{key}-data")) else {
            return Ok(self.text(key).map(|path| fs_err::read(self.folder.join(path))).transpose()?);
        };
        let decoded = BASE64_STANDARD.decode(data.split_whitespace().collect::<String>());
        decoded.ok().with_context(|| format!("the kubeconfig's {key}-data is not base64")).map(Some)
    }

    /// Runs an exec plugin, and gives the `status` of its `ExecCredential`.
    fn run(&self, cluster: Value) -> Result<Value> {
        let program = self.text("command").context("it has no `command`")?;
        ensure!(
            self.text("interactiveMode").as_deref() != Some("Always"),
            "it needs a terminal: use a context with a token or a client certificate"
        );
        let program = if program.contains('/') { self.folder.join(program).display().to_string() } else { program };
        let hint = self.text("installHint").unwrap_or_else(|| "install it".to_owned());
        ensure!(process::find(&program).is_some(), "{program} is missing: {hint}");

        let mut info =
            json!({"apiVersion": self.text("apiVersion"), "kind": "ExecCredential", "spec": {"interactive": false}});
        if self.is_true("provideClusterInfo") {
            info["spec"]["cluster"] = cluster;
        }
        let variable = |entry: &Self| Some((entry.text("name")?, entry.text("value").unwrap_or_default()));
        let mut command = process::command(&program);
        command.args(self.list("args").iter().filter_map(|word| word.node.text()));
        command.envs(self.list("env").iter().filter_map(variable)).env("KUBERNETES_EXEC_INFO", info.to_string());
        let mut credential: Value = serde_json::from_str(&command.run()?).unwrap_or_default();
        credential.get_mut("status").map(Value::take).with_context(|| format!("{program} printed no ExecCredential"))
    }
}
