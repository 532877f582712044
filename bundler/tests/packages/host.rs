//! A throwaway host, and the packages and installers that are made for it.

use knarr::internal::packages::Format;

use crate::support::overlay::Overlay;
use crate::support::{Outcome, Project};

pub struct Host {
    /// First, so that it ends before the project's folder is deleted.
    pub overlay: Overlay,
    pub project: Project,
    pub format: Format,
}

/// A package with one file, `/usr/share/NAME/version`.
#[derive(Clone, Copy, Default)]
pub struct Package<'a> {
    pub name: &'a str,
    pub version: &'a str,
    /// Each a field as dpkg calls it, and `NAME` or `NAME RELATION VERSION`.
    pub relations: &'a [(&'a str, &'a str)],
    /// The script that can fail an install: dpkg's `postinst`, and rpm's `%pre`.
    pub script: &'a str,
}

pub fn package<'a>(name: &'a str, version: &'a str) -> Package<'a> {
    Package { name, version, ..Package::default() }
}

impl Host {
    pub fn new(format: Format) -> Self {
        let project = Project::new();
        project.flow(r#"[InstallApp(spec: "web")]"#);
        let host = Self { overlay: Overlay::new(&project), project, format };
        if format == Format::Rpm {
            host.site_installs(&[Package { relations: &[("Provides", "/bin/sh")], ..package("shell", "1-1") }]);
        }
        host
    }

    /// Runs shell lines on the host, in `/project`.
    pub fn shell(&self, lines: &str) -> Outcome {
        self.overlay.shell(lines)
    }

    /// Makes `folder` hold just these packages.
    pub fn make(&self, folder: &str, packages: &[Package]) {
        self.project.shell(&format!("rm -rf {folder}; mkdir {folder}")).exits(0);
        for package in packages {
            let build = if self.format == Format::Deb { self.deb(package) } else { self.rpm(package) };
            self.project.shell(&format!("{build} {folder}/; rm -rf tree")).exits(0);
        }
    }

    fn deb(&self, Package { name, version, relations, script }: &Package) -> &str {
        let mut control =
            format!("Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: none\nDescription: a test\n");
        for (field, relation) in *relations {
            let relation =
                relation.split_once(' ').map_or(relation.to_string(), |(name, bound)| format!("{name} ({bound})"));
            control += &format!("{field}: {relation}\n");
        }
        self.project
            .write("tree/DEBIAN/control", control)
            .program("tree/DEBIAN/postinst", format!("#!/bin/sh\n{script}\n"));
        self.project.write(&format!("tree/usr/share/{name}/version"), version);
        "dpkg-deb -Zgzip --build tree"
    }

    fn rpm(&self, Package { name, version: whole, relations, script }: &Package) -> &str {
        let (version, release) = whole.split_once('-').unwrap();
        let mut spec = format!(
            "Name: {name}\nVersion: {version}\nRelease: {release}\nSummary: a test\nLicense: MIT\nBuildArch: noarch\n"
        );
        for (field, relation) in *relations {
            spec += &format!("{}: {relation}\n", field.replace("Depends", "Requires").replace("Replaces", "Obsoletes"));
        }
        let file = format!("/usr/share/{name}/version");
        spec += &format!(
            "%description\n%install\nmkdir -p %buildroot/usr/share/{name}\nprintf {whole} >%buildroot{file}\n"
        );
        self.project.write("tree/spec", format!("{spec}%pre\n:\n{script}\n%files\n{file}\n"));
        r#"HOME=$PWD/tree rpmbuild -D "_dbpath $PWD/tree/db" -D "__os_install_post %nil" -bb tree/spec; mv tree/rpmbuild/RPMS/noarch/*"#
    }

    /// The site installs these with its own hands.
    pub fn site_installs(&self, packages: &[Package]) {
        self.make("own", packages);
        self.shell(if self.format == Format::Deb { "dpkg -i own/*" } else { "rpm -U own/*" }).exits(0);
    }

    /// Writes the project of version `number`, whose app `web` carries these packages, and whose `init` and `migrate`
    /// hooks fail unless it `works`.
    pub fn write_release(&self, number: u32, works: bool, packages: &[Package]) {
        self.make("carried", packages);
        let hooks = if works { "" } else { r#"hooks: (init: ["/bin/false"], migrate: ["/bin/false"])"# };
        let app = format!(r#"apps: {{"web": App(exec: "/bin/sleep", args: ["999"], packages: "carried", {hooks})}}"#);
        self.project.manifest(&format!("{number}.0.0"), &app);
    }

    /// Builds that as `NUMBER.run`.
    pub fn release(&self, number: u32, works: bool, packages: &[Package]) {
        self.write_release(number, works, packages);
        self.project.build_as(&format!("{number}.run"));
    }

    pub fn install(&self, number: u32) -> Outcome {
        self.shell(&format!("./{number}.run install --yes --trust key.pub --service-manager detached"))
    }

    pub fn ctl(&self, arguments: &str) -> Outcome {
        self.shell(&format!("/usr/local/sbin/site-ctl {arguments}"))
    }

    /// Asserts that the database is in order, and that it and the files show these versions. An empty one is none.
    #[track_caller]
    pub fn has(&self, versions: &[(&str, &str)]) {
        let (audit, list) = match self.format {
            Format::Deb => (
                "dpkg --audit; apt-get -qq -o Dir::Etc::sourcelist=- -o Dir::Etc::sourceparts=- -o Dir::Cache=/tmp check",
                r"dpkg-query -W -f '${db:Status-Status} ${Package} ${Version}\n'",
            ),
            Format::Rpm => ("rpm -Va --nofiles", r"rpm -qa --qf 'installed %{NAME} %{EVR}\n'"),
        };
        assert_eq!(self.shell(audit).exits(0).stdout, "");
        let listed = self.shell(list).exits(0).stdout;
        for (name, version) in versions {
            let found: String =
                listed.lines().filter_map(|line| line.strip_prefix(&format!("installed {name} "))).collect();
            assert_eq!(found, *version, "the version of {name}");
            assert_eq!(self.shell(&format!("cat /usr/share/{name}/version")).stdout, *version, "the file of {name}");
        }
        self.shell("! grep -s Knarr /usr/sbin/policy-rc.d && test ! -e /var/lib/knarr/packages").exits(0);
    }
}
