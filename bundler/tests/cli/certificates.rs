//! `Certificate` values and `configure --regenerate`. The forms of a site's files are in `src/certificate/tests`.

use std::path::PathBuf;

use crate::support::{Outcome, Project, Site, free_port, run};

const PKI: &str = include_str!("../../../src/certificate/tests/pki.sh");
const CERTIFICATE: &str = r#""tls": Certificate(names: ["${{ host }}", "127.0.0.1", "${{ aliases }}"]),"#;

/// One app, which is openssl's own server.
struct Shop {
    site: Site,
    project: Project,
    port: u16,
}

impl Shop {
    fn new() -> Self {
        Self { site: Site::new(), project: Project::new(), port: free_port() }
    }

    fn release(&self, version: &str, tls: &str) -> PathBuf {
        let port = self.port;
        let serve = "openssl s_server -www -quiet -accept 127.0.0.1:$2 -cert $1/cert -cert_chain $1/cert -key $1/key";
        let fields = format!(
            r#"apps: {{"web": App(bundle: "web", exec: "serve", args: ["${{{{ config_dir }}}}", "{port}"],
                health: Http(port: {port}, tls: true),
                files: {{"cert": Value("tls.cert"), "key": Value("tls.key"), "ca": Value("tls.ca"), "pin": Value("pin")}})}},
            values: {{{tls} "host": Text(), "aliases": Text(default: ""), "pin": Secret(generate: true, length: 50)}}"#
        );
        self.project.program("web/serve", format!("#!/bin/sh\n# {version}\ncat $1/key\nexec {serve}\n"));
        self.project.manifest(version, &fields).flow(r#"[InstallApp(spec: "web")]"#).build_as(version)
    }

    /// Runs a program in the project's folder, with arguments that are split at spaces.
    fn run(&self, program: PathBuf, args: &str) -> Outcome {
        run(self.site.command(program, &Vec::from_iter(args.split(' '))).current_dir(self.project.path("")))
    }

    fn install(&self, version: &str, args: &str) -> Outcome {
        self.run(self.project.path(version), format!("install --yes --trust key.pub {args}").trim())
    }

    fn ctl(&self, args: &str) -> Outcome {
        self.run(self.site.path("usr/local/sbin/site-ctl"), args)
    }

    fn files(&self) -> [String; 3] {
        ["cert", "key", "ca"].map(|file| self.site.read(&format!("etc/web/{file}")))
    }

    fn curl(&self, host: &str, ca: &str) -> Outcome {
        let port = self.port;
        let options = format!("-sS --noproxy '*' --cacert {ca} --resolve {host}:{port}:127.0.0.1");
        self.project.shell(&format!("curl {options} https://{host}:{port}/"))
    }
}

#[test]
fn knarr_issues_a_certificate_that_follows_the_names_and_outlasts_upgrades() {
    let shop = Shop::new();
    let (project, first) = (&shop.project, shop.release("1.0.0", CERTIFICATE));
    shop.run(first, "plan --trust key.pub").exits(0).says("will ask for these values, unless --set gives them: host");
    shop.install("1.0.0", "--set host=https://a").exits(2).says("certificate tls").says("no scheme, port or path");
    shop.install("1.0.0", "--set host=A.korp.test")
        .exits(0)
        .says("certificate tls: use one for a.korp.test, 127.0.0.1");
    let [cert, key, ca] = shop.files();
    project.write("ca.pem", shop.ctl("certificate ca").exits(0).stdout).write("cert.pem", &cert);
    shop.curl("a.korp.test", "ca.pem").exits(0);
    shop.curl("b.korp.test", "ca.pem").exits(60);
    let verify =
        "openssl verify -x509_strict -auth_level 3 -purpose sslserver -CAfile ca.pem -verify_ip 127.0.0.1 cert.pem
        openssl x509 -in cert.pem -noout -text -checkend $((800 * 86400))
        ! openssl x509 -in cert.pem -checkend $((824 * 86400))";
    project.shell(verify).exits(0).says("NIST CURVE: P-256").says("TLS Web Server Authentication").says("CA:FALSE");

    let state = shop.site.read("var/lib/knarr/products/site/state.json");
    let keys = Vec::from_iter(state.split("BEGIN PRIVATE KEY-----\\n").skip(1).map(|key| &key[..64]));
    assert!(keys.iter().any(|line| !key.contains(line)), "the authority's key is among them");
    for command in ["values --reveal", "values --reveal --json", "support", "logs", "history"] {
        keys.iter().fold(shop.ctl(command).exits(0), |outcome, line| outcome.lacks(line)).lacks("/authority");
    }
    project.shell(&format!("stat -c %a {}", shop.site.path("etc/web/key").display())).says("600");

    shop.release("2.0.0", CERTIFICATE);
    shop.install("2.0.0", "").exits(0).lacks("certificate tls");
    assert_eq!(shop.files(), [&*cert, &key, &ca]);
    shop.ctl("configure --yes --set host=b.korp.test --set aliases=*.c.test,::1").exits(0).says("*.c.test, ::1");
    shop.curl("b.korp.test", "ca.pem").exits(0);
    assert_eq!(shop.files()[1..], [&*key, &ca]);

    let pin = shop.site.read("etc/web/pin");
    shop.ctl("configure --yes --regenerate host").exits(2).says("not among the generated secrets and certificates");
    shop.ctl("configure --yes --regenerate pin --set pin=1").exits(2).says("both given and to be regenerated");
    shop.ctl("configure --yes --regenerate tls --regenerate pin").exits(0).says("value pin: change it");
    let ([_, new_key, same_ca], new_pin) = (shop.files(), shop.site.read("etc/web/pin"));
    assert!(new_key != key && same_ca == ca && new_pin != pin && new_pin.len() == 50);

    // The name goes back, and the newer key stays.
    shop.ctl("rollback --yes").exits(0);
    shop.curl("a.korp.test", "ca.pem").exits(0);
    assert_eq!(shop.files()[1], new_key);
}

#[test]
fn the_sites_authority_signs_a_request_and_the_answer_needs_no_key() {
    let shop = Shop::new();
    shop.release("1.0.0", CERTIFICATE);
    shop.install("1.0.0", "--set host=a.korp.test").exits(0);
    let [_, key, knarr_ca] = shop.files();
    shop.project.write("request", shop.ctl("certificate request --set host=b.korp.test").exits(0).stdout);
    let sign =
        "sign() { openssl x509 -req -in request -copy_extensions copy -CA mid.crt -CAkey mid.key -days $1 -out $2; }
        sign 29 short; sign 60 long";
    shop.project.shell(&format!("{PKI}{sign}")).exits(0);

    shop.ctl("configure --yes --set-file tls=web.crt").exits(2).says("not for the key that Knarr holds");
    shop.ctl("configure --yes --set-file tls=short").exits(2).says("the chain is incomplete");
    let signed = "configure --yes --set-file tls=short --set-file tls.ca=root.crt --set-file tls.ca=mid.crt";
    shop.ctl(signed).exits(2).says("does not cover a.korp.test: it is for b.korp.test, 127.0.0.1");
    shop.ctl(&format!("{signed} --set host=b.korp.test")).exits(0);
    shop.curl("b.korp.test", "root.crt").exits(0);
    shop.ctl("status").exits(0).says("issued by \"O=Korp, CN=mid\"").says("within 30 days");

    // A renewal needs no chain either.
    shop.ctl("configure --yes --set-file tls.cert=long").exits(0);
    shop.ctl("status --json").exits(0).says(r#""name":"tls","own":true,"names":["b.korp.test","#).lacks("30 days");
    assert_eq!(shop.files()[1..], [key, shop.ctl("certificate ca tls").exits(0).stdout]);
    shop.ctl("configure --yes --regenerate tls").exits(0).says("in place of the site's own");
    assert_eq!(shop.files()[2], knarr_ca);
}

#[test]
fn the_sites_own_is_installed_whatever_its_dates() {
    let shop = Shop::new();
    let make = "CLOCK='faketime -f -400d' server web; cat mid.crt root.crt >chain; echo 'hush hush' >password
        openssl pkcs12 -export -inkey web.key -in web.crt -certfile chain -passout file:password -out web.pfx
        ec_key next; CLOCK='faketime -f +9d' server next";
    shop.project.shell(&format!("{PKI}{make}")).exits(0);
    shop.release("1.0.0", CERTIFICATE);
    let own = "--set host=a.korp.test --set-file tls=web.pfx --set-file tls.password=password";
    shop.install("1.0.0", "--set tls=web.pfx").exits(2).says("use --set-file tls=web.pfx");
    shop.install("1.0.0", &format!("{own} --set aliases=korp.test")).exits(2).says("does not cover korp.test");
    assert!(!shop.site.root.exists());
    shop.install("1.0.0", own).exits(0).says("the certificate tls expired on");
    assert!(!shop.site.read("var/lib/knarr/products/site/state.json").contains("hush"));
    shop.install("1.0.0", own).exits(0).says("nothing to do");
    let first = shop.files();

    shop.release("2.0.0", CERTIFICATE);
    shop.install("2.0.0", "--set-file tls.cert=next.crt --set-file tls.key=next.key").exits(0).says("not valid until");
    shop.ctl("rollback --yes --restore-data").exits(0).says("value tls.cert: return to the older answer");
    assert_eq!(shop.files(), first);
}

#[test]
fn files_that_an_earlier_release_took_become_the_certificate() {
    let shop = Shop::new();
    shop.project.shell(&format!("{PKI}cat web.crt mid.crt >full")).exits(0);
    shop.release("1.0.0", r#""tls.cert": File(), "tls.key": File(secret: true), "tls.ca": File(default: ""),"#);
    shop.install("1.0.0", "--set host=a.korp.test --set-file tls.cert=full --set-file tls.key=web.key").exits(0);
    let next = shop.release("2.0.0", CERTIFICATE);
    shop.install("2.0.0", "").exits(2).says("from the earlier answers: the chain is incomplete");
    // A root that the host trusts need not be given.
    let mut install = shop.site.command(next, &["install", "--yes"]);
    run(install.env("SSL_CERT_FILE", shop.project.path("root.crt"))).exits(0);
    shop.curl("a.korp.test", &shop.site.path("etc/web/ca").display().to_string()).exits(0);
}
