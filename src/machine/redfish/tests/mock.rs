//! A BMC with the faults that real ones are known for, and that the emulator cannot produce.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use base64::prelude::*;
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub const PASSWORD: &str = "canary-pass:word";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// It shows the first ETag, and a PATCH needs the second. `#` is the version.
    Etag(&'static str, &'static str),
    MediaUnderManager,
    /// Drives have no actions, as before the schemas of 2018.
    MediaByPatch,
    /// A drive is loaded, takes nothing while it is, and sits out the first eject.
    StaleMedia,
    /// So many inserts are answered with 200 and do nothing.
    EmptyInserts(u32),
    NeedsProtocol,
    ResetsOmittedMode,
    RefusesMode,
    ForgetsBootAtPowerOff,
    OnceIsContinuous,
    IgnoresBoot,
    IgnoresShutdown,
    NoSessions,
    ShortSessions,
    Busy,
    Tasks,
    OnlyCds,
    OneDrive,
    NeedsMethod,
    /// A first drive, for CDs, takes no image.
    DeadDrive,
    /// The virtual CD is `UsbCd`.
    Supermicro,
    /// The virtual CD is an attribute of the manager.
    Dell,
    /// The boot settings are changed in a resource of their own.
    SettingsApart,
}

#[derive(Default)]
pub struct State {
    faults: Vec<Fault>,
    pub images: [Option<String>; 2],
    pub boot: Value,
    pub off: bool,
    pub first_device: Value,
    pub sessions: Vec<String>,
    /// The method and path of each request but GET.
    pub changes: Vec<String>,
    /// The boot settings and the images at each power-on.
    pub boots: Vec<(Value, [Option<String>; 2])>,
    pub logins: u32,
    requests: u32,
    version: u32,
    inserts: u32,
    ejects: u32,
    task_polls: u32,
}

pub struct Bmc {
    pub url: String,
    pub certificate: String,
    pub fingerprint: [u8; 32],
    state: Arc<Mutex<State>>,
}

impl Bmc {
    pub fn start(faults: &[Fault]) -> Self {
        let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
        let config = rustls::ServerConfig::builder_with_provider(crate::https::provider());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = Arc::new(config.with_single_cert(vec![own.cert.der().clone()], key).unwrap());
        let state = Arc::new(Mutex::new(State {
            faults: faults.to_vec(),
            images: [faults.contains(&Fault::StaleMedia).then(|| "http://127.0.0.1/old.iso".to_owned()), None],
            boot: json!({
                "BootSourceOverrideEnabled": "Disabled", "BootSourceOverrideMode": "UEFI", "BootSourceOverrideTarget": "None",
                "BootSourceOverrideTarget@Redfish.AllowableValues": ["None", "Hdd", "Cd", "UsbCd"],
            }),
            ..State::default()
        }));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (url, shared) = (format!("https://{}", listener.local_addr().unwrap()), state.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().map(Result::unwrap) {
                stream.set_nodelay(true).unwrap();
                let connection = rustls::ServerConnection::new(config.clone()).unwrap();
                // A client that refuses the certificate hangs up.
                let _ = serve(rustls::StreamOwned::new(connection, stream), &shared);
            }
        });
        Self { url, certificate: own.cert.pem(), fingerprint: Sha256::digest(own.cert.der()).into(), state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

fn serve(stream: impl Read + Write, state: &Mutex<State>) -> std::io::Result<()> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head)? > 2 {}
    let header = |name: &str| {
        let mut pairs = head.lines().filter_map(|line| line.split_once(": "));
        pairs.find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value).to_owned()
    };
    let mut body = vec![0; header("content-length").parse().unwrap_or(0)];
    stream.read_exact(&mut body)?;
    let [method, path, ..] = head.split(' ').collect::<Vec<_>>()[..] else { return Ok(()) };
    let body = serde_json::from_slice(&body).unwrap_or_default();
    let (status, headers, body) = state.lock().unwrap().answer(method, path, &header, &body);
    let body = body.to_string();
    let answer = format!("HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
    stream.get_mut().write_all(answer.as_bytes()).and_then(|()| stream.get_mut().flush())
}

type Answer = (u16, String, Value);

fn ok(body: Value) -> Answer {
    (200, String::new(), body)
}

fn refuse(status: u16, message: &str) -> Answer {
    (status, String::new(), json!({"error": {"@Message.ExtendedInfo": [{"Message": message}]}}))
}

fn to(path: &str) -> Value {
    json!({"@odata.id": path})
}

/// Asks the media server as a BMC does, and gives the head and the body of its answer.
pub fn fetch(method: &str, url: &str, headers: &str) -> (String, Vec<u8>) {
    let (address, path) = url.trim_start_matches("http://").split_once('/').unwrap();
    let mut stream = BufReader::new(TcpStream::connect(address).unwrap());
    let request = format!("{method} /{path} HTTP/1.1\r\n{headers}Connection: close\r\n\r\n");
    stream.get_mut().write_all(request.as_bytes()).unwrap();
    let (mut head, mut body) = (String::new(), Vec::new());
    while stream.read_line(&mut head).unwrap() > 2 {}
    stream.read_to_end(&mut body).unwrap();
    (head, body)
}

impl State {
    fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    fn answer(&mut self, method: &str, path: &str, header: &dyn Fn(&str) -> String, body: &Value) -> Answer {
        self.requests += 1;
        if self.has(Fault::Busy) && self.requests.is_multiple_of(7) && method != "DELETE" && path != "/login" {
            return (503, "Retry-After: 1\r\n".to_owned(), Value::Null);
        }
        if self.has(Fault::ShortSessions) && self.requests.is_multiple_of(9) {
            self.sessions.clear();
        }
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("admin:{PASSWORD}")));
        let known = self.sessions.contains(&header("x-auth-token"))
            || (self.has(Fault::NoSessions) && header("authorization") == basic);
        match (method, path) {
            ("GET", "/redfish/v1/") => return ok(json!({"Systems": to("/all"), "Links": {"Sessions": to("/login")}})),
            ("POST", "/login") if self.has(Fault::NoSessions) => return refuse(405, "No."),
            ("POST", "/login") => return self.log_in(body),
            _ if !known => return refuse(401, "Who are you?"),
            ("DELETE", _) => {
                self.sessions.retain(|token| path != format!("/login/{token}"));
                return ok(Value::Null);
            }
            _ => {}
        }
        let tags = self.faults.iter().find_map(|fault| match fault {
            Fault::Etag(shown, wanted) => Some([shown, wanted].map(|tag| tag.replace('#', &self.version.to_string()))),
            _ => None,
        });
        if method == "GET" {
            let (status, headers, body) = self.show(path);
            return (status, tags.map_or(headers, |[shown, _]| format!("ETag: {shown}\r\n")), body);
        }
        if method == "PATCH" && tags.is_some_and(|[_, wanted]| header("if-match") != wanted) {
            return refuse(if header("if-match").is_empty() { 428 } else { 412 }, "The ETag does not match.");
        }
        self.version += 1;
        self.changes.push(format!("{method} {path}"));
        match self.change(path, body) {
            (200, ..) if self.has(Fault::Tasks) => (202, "Location: /task\r\n".to_owned(), Value::Null),
            answer => answer,
        }
    }

    fn log_in(&mut self, body: &Value) -> Answer {
        self.logins += 1;
        if *body != json!({"UserName": "admin", "Password": PASSWORD}) {
            return refuse(401, &format!("{body} is wrong."));
        }
        let token = format!("t{}", self.logins);
        self.sessions.push(token.clone());
        (201, format!("X-Auth-Token: {token}\r\nLocation: https://127.0.0.1/login/{token}\r\n"), Value::Null)
    }

    /// None of its paths is the usual one, so a client must follow links.
    fn show(&mut self, path: &str) -> Answer {
        let media = |here: bool| if here { to("/drives") } else { Value::Null };
        ok(match path {
            "/all" => json!({"Members": [to("/box")]}),
            "/box" => json!({
                "@Redfish.Settings": self.has(Fault::SettingsApart).then(|| json!({"SettingsObject": to("/next")})),
                "Manufacturer": if self.has(Fault::Dell) { "Dell Inc." } else if self.has(Fault::Supermicro) { "Supermicro" } else { "Korp" },
                "Model": "K-200", "SerialNumber": "SN0042",
                "PowerState": if self.off { "Off" } else { "On" },
                "Boot": self.boot,
                "VirtualMedia": media(!self.has(Fault::MediaUnderManager)),
                "Links": {"ManagedBy": [to("/keeper")]},
                "Actions": {"#ComputerSystem.Reset": {"target": "/power"}},
            }),
            "/keeper" => json!({"VirtualMedia": media(self.has(Fault::MediaUnderManager))}),
            "/next" => json!({"Boot": self.boot}),
            "/dead" => json!({"MediaTypes": ["CD"], "Inserted": false}),
            "/drives" if self.has(Fault::DeadDrive) => {
                json!({"Members": [to("/dead"), to("/drive/0"), to("/drive/1")]})
            }
            "/drives" if self.has(Fault::OneDrive) => json!({"Members": [to("/drive/0")]}),
            "/drives" => json!({"Members": [to("/drive/0")], "Members@odata.nextLink": "/drives?skip=1"}),
            "/drives?skip=1" => json!({"Members": [to("/drive/1")]}),
            "/drive/0" | "/drive/1" => {
                let image = &self.images[usize::from(path == "/drive/1")];
                let actions = json!({
                    "#VirtualMedia.InsertMedia": {"target": format!("{path}/in")},
                    "#VirtualMedia.EjectMedia": {"target": format!("{path}/out")},
                });
                json!({
                    "MediaTypes": [if path == "/drive/0" || self.has(Fault::OnlyCds) { "CD" } else { "USBStick" }],
                    "Image": image, "Inserted": image.is_some(),
                    "Actions": (!self.has(Fault::MediaByPatch)).then_some(actions),
                })
            }
            "/task" => {
                self.task_polls += 1;
                return (if self.task_polls.is_multiple_of(3) { 200 } else { 202 }, String::new(), Value::Null);
            }
            _ => return refuse(404, "There is no such resource."),
        })
    }

    fn change(&mut self, path: &str, body: &Value) -> Answer {
        let (drive, mode) = (usize::from(path.starts_with("/drive/1")), "BootSourceOverrideMode");
        match (path, body["ResetType"].as_str(), body["Image"].as_str()) {
            ("/dead", ..) => return refuse(405, "It is for the console."),
            ("/keeper/Attributes", ..) => {
                self.first_device = body["Attributes"]["ServerBoot.1.FirstBootDevice"].clone()
            }
            ("/box", ..) if self.has(Fault::SettingsApart) => return refuse(400, "Use the settings."),
            ("/box", ..) if self.has(Fault::IgnoresBoot) => {}
            ("/box", ..) if self.has(Fault::RefusesMode) && !body["Boot"][mode].is_null() => {
                return refuse(400, "The mode is read-only.");
            }
            ("/box" | "/next", ..) => {
                if self.has(Fault::ResetsOmittedMode) {
                    self.boot[mode] = json!("Legacy");
                }
                for (key, value) in body["Boot"].as_object().unwrap() {
                    let lasting = value == "Once" && self.has(Fault::OnceIsContinuous);
                    self.boot[key] = if lasting { json!("Continuous") } else { value.clone() };
                }
            }
            (_, Some("On"), _) => {
                self.off = false;
                assert_eq!(self.has(Fault::Dell), self.first_device == "VCD-DVD");
                self.boots.push((self.boot.clone(), self.images.clone()));
                if !self.has(Fault::OnceIsContinuous) {
                    self.boot["BootSourceOverrideEnabled"] = json!("Disabled");
                }
            }
            (_, Some("GracefulShutdown"), _) if self.has(Fault::IgnoresShutdown) => {}
            (_, Some(_), _) => {
                self.off = true;
                if self.has(Fault::ForgetsBootAtPowerOff) {
                    self.boot["BootSourceOverrideEnabled"] = json!("Disabled");
                }
            }
            (.., Some(_)) if self.images[drive].is_some() => return refuse(500, "The drive is in use."),
            (.., Some(_)) if self.has(Fault::NeedsProtocol) && body["TransferProtocolType"] != "HTTP" => {
                return refuse(400, "The action requires the parameter TransferProtocolType.");
            }
            (.., Some(_)) if self.has(Fault::NeedsMethod) && body["TransferMethod"] != "Stream" => {
                return refuse(400, "The action requires the parameter TransferMethod.");
            }
            (.., Some(url)) => {
                self.inserts += 1;
                if !self
                    .faults
                    .iter()
                    .any(|fault| matches!(fault, Fault::EmptyInserts(count) if self.inserts <= *count))
                {
                    assert!(fetch("HEAD", url, "").0.starts_with("HTTP/1.1 200"));
                    assert!(fetch("GET", url, "Range: bytes=0-0\r\n").0.starts_with("HTTP/1.1 206"));
                    self.images[drive] = Some(url.to_owned());
                }
            }
            _ => {
                self.ejects += 1;
                if self.ejects > 1 || !self.has(Fault::StaleMedia) {
                    self.images[drive] = None;
                }
            }
        }
        ok(Value::Null)
    }
}
