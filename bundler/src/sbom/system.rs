//! The packages of a system, from its own records.

use std::collections::BTreeSet;

use anyhow::Result;
use packageurl::PackageUrl;
use serde_json::{Value, json};

pub const OS_RELEASE: [&str; 2] = ["etc/os-release", "usr/lib/os-release"];
pub const DPKG_STATUS: &str = "var/lib/dpkg/status";
pub const APK_INSTALLED: [&str; 2] = ["lib/apk/db/installed", "usr/lib/apk/db/installed"];

/// `ID` and `VERSION_ID`, of which the second may be empty.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Distribution(pub String, pub String);

#[derive(Default)]
pub struct Package {
    /// The type of its package URL.
    pub kind: &'static str,
    pub name: String,
    pub version: String,
    pub arch: String,
    /// The name and the version of what it was built from, under which advisories list it.
    pub source: Option<(String, String)>,
    pub licences: BTreeSet<String>,
}

pub type ReadFile<'a> = &'a dyn Fn(&str) -> Option<String>;

fn field<'a>(paragraph: &'a str, name: &str) -> Option<&'a str> {
    paragraph.lines().find_map(|line| line.strip_prefix(name)).map(str::trim)
}

impl Distribution {
    pub fn of(read: ReadFile) -> Option<Self> {
        let release = OS_RELEASE.into_iter().find_map(read)?;
        let value = |name| field(&release, name).map(|value| value.trim_matches(['"', '\'']).to_owned());
        Some(Self(value("ID=")?, value("VERSION_ID=").unwrap_or_default()))
    }

    /// From an entry of `requires.os`, such as `debian-12`.
    pub fn named(name: &str) -> Self {
        let split = name.rsplit_once('-').filter(|(_, version)| version.starts_with(|c: char| c.is_ascii_digit()));
        let (id, version) = split.unwrap_or((name, ""));
        Self(id.to_owned(), version.to_owned())
    }
}

/// All that dpkg and apk have installed.
pub fn installed(read: ReadFile) -> Vec<Package> {
    let (status, database) =
        (read(DPKG_STATUS).unwrap_or_default(), APK_INSTALLED.into_iter().find_map(read).unwrap_or_default());
    let is_there = |paragraph: &&str| field(paragraph, "Status:").is_none_or(|status| status.ends_with(" installed"));
    let debian = status.split("\n\n").filter(is_there).filter_map(|paragraph| Package::of_control(paragraph, read));
    debian.chain(database.split("\n\n").filter_map(Package::of_apk)).collect()
}

impl Package {
    /// Only a copyright file in Debian's machine-readable form names its licences.
    pub fn of_control(control: &str, read: ReadFile) -> Option<Self> {
        let [name, version, arch] =
            ["Package:", "Version:", "Architecture:"].map(|name| field(control, name).map(str::to_owned));
        let (name, version) = name.zip(version)?;
        let source = field(control, "Source:").unwrap_or(&name);
        let (source, built_from) =
            source.split_once(" (").map_or((source, &*version), |(name, rest)| (name, rest.trim_end_matches(')')));
        let copyright = read(&format!("usr/share/doc/{name}/copyright")).unwrap_or_default();
        let licences = copyright
            .lines()
            .filter_map(|line| line.strip_prefix("License:"))
            .map(str::trim)
            .filter(|it| !it.is_empty());
        let (source, licences) =
            (Some((source.to_owned(), built_from.to_owned())), licences.map(str::to_owned).collect());
        Some(Self { kind: "deb", name, version, arch: arch.unwrap_or_default(), source, licences })
    }

    fn of_apk(record: &str) -> Option<Self> {
        let [name, version, arch, origin, licence] =
            ["P:", "V:", "A:", "o:", "L:"].map(|name| field(record, name).map(str::to_owned));
        let (source, licences) = (origin.zip(version.clone()), licence.into_iter().collect());
        Some(Self { kind: "apk", name: name?, version: version?, arch: arch.unwrap_or_default(), source, licences })
    }

    /// Syft and Grype take the source from the package URL, and Trivy takes it from properties of its own.
    pub fn component(&self, part: &str, distribution: Option<&Distribution>) -> Result<Value> {
        let mut purl = PackageUrl::new(self.kind, &self.name)?;
        let (epoch, version) =
            self.version.split_once(':').filter(|_| self.kind == "rpm").unwrap_or(("", &self.version));
        purl.with_version(version)?;
        let mut qualifiers = vec![("arch", self.arch.clone()), ("epoch", epoch.to_owned())];
        if let Some(Distribution(id, release)) = distribution {
            purl.with_namespace(id.as_str())?;
            qualifiers.push(("distro", if release.is_empty() { String::new() } else { format!("{id}-{release}") }));
        }
        let mut properties = Vec::new();
        if let Some((name, version)) = &self.source {
            qualifiers.extend((*name != self.name).then(|| ("upstream", format!("{name}@{version}"))));
            let property =
                |key: &str, value: &str| json!({"name": format!("aquasecurity:trivy:{key}"), "value": value});
            properties = vec![property("SrcName", name), property("SrcVersion", version)];
        }
        for (key, value) in qualifiers.into_iter().filter(|(_, value)| !value.is_empty()) {
            purl.add_qualifier(key, value)?;
        }
        let licences = Vec::from_iter(self.licences.iter().map(|name| json!({"license": {"name": name}})));
        Ok(json!({
            "type": "library", "bom-ref": format!("{part}#{purl}"), "name": self.name, "version": self.version,
            "purl": purl.to_string(), "licenses": licences, "properties": properties,
        }))
    }
}
