//! A site's own certificate in the forms that openssl writes and that people save.

use tempfile::TempDir;

use crate::certificate::{Chain, Name, Pool, signing_request};
use crate::process::Command;

struct Pki(TempDir);

impl Pki {
    fn new(script: &str) -> Self {
        let pki = Self(TempDir::new().unwrap());
        pki.run(&format!("{}{script}", include_str!("pki.sh")));
        pki
    }

    fn run(&self, script: &str) {
        let folder = self.0.path().to_str().unwrap();
        Command::new("sh").args(["-ec", &format!("cd \"$0\"\n{script}"), folder]).run().unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs_err::read_to_string(self.0.path().join(file)).unwrap()
    }

    fn assemble(&self, files: &str, password: &str) -> Result<Chain, String> {
        let mut pool = Pool::default();
        let mut add = |file| pool.add(&fs_err::read(self.0.path().join(file))?, password, "tls.password");
        let chain =
            files.split(' ').try_for_each(&mut add).and_then(|()| Chain::assemble("tls", &pool, &Pool::default()));
        chain.map_err(|error| format!("{error:#}"))
    }

    /// Asserts that `files` give the certificate and key of `server`, and these issuers.
    fn gives(&self, files: &str, server: &str, intermediate: &[&str], root: &str) -> Chain {
        let chain = self.assemble(files, "s3 crét").unwrap_or_else(|error| panic!("{files}: {error}"));
        let cert = |name: &&str| self.read(&format!("{name}.crt"));
        assert_eq!(chain.cert, [server].iter().chain(intermediate).map(cert).collect::<String>(), "{files}");
        assert_eq!(chain.ca, cert(&root), "{files}");
        assert!(chain.key.starts_with("-----BEGIN PRIVATE KEY-----\n"));
        fs_err::write(self.0.path().join("out.key"), &chain.key).unwrap();
        self.run(&format!("openssl pkey -in out.key -pubout -out a; openssl pkey -in {server}.key -pubout | cmp - a"));
        chain
    }
}

#[test]
fn every_form_and_order_gives_the_same_chain() {
    let pki = Pki::new(
        r#"export P='s3 crét'
        cat mid.crt root.crt >chain; cat root.crt web.key web.crt mid.crt web.crt >mixed
        p12() { openssl pkcs12 -export -inkey web.key -in web.crt -certfile chain -passout env:P -out "$@"; }
        p12 new.p12; p12 legacy.p12 -legacy; p12 plain.p12 -keypbe NONE -certpbe NONE -nomac
        openssl pkcs12 -in new.p12 -passin env:P -noenc -out bags
        openssl pkcs12 -in new.p12 -passin env:P -passout env:P -out locked-bags
        (printf '\357\273\277'; sed 's/$/\r/' bags) >windows; iconv -t utf-16 bags >powershell
        sed 's/.*/  & \n/' mixed >pasted; tr -d '\n' <mixed >one-line
        openssl x509 -in web.crt -text -addtrust serverAuth -trustout -out trusted
        openssl x509 -in web.crt -outform der -out web.cer; openssl pkey -in web.key -outform der -out key.der
        openssl pkcs8 -topk8 -in web.key -v2 des3 -v2prf hmacWithSHA1 -passout env:P -out des.key
        openssl ec -in web.key -no_public -out java.key
        openssl crl2pkcs7 -nocrl -certfile web.crt -certfile chain -outform der -out der.p7b
        openssl pkcs7 -inform der -in der.p7b | sed s/PKCS7/CERTIFICATE/ >windows.p7b
        ec_key twin; root twin root; cat twin.crt root.key web.csr mixed >more"#,
    );
    let singles = "mixed new.p12 legacy.p12 plain.p12 bags locked-bags windows powershell pasted one-line more";
    let several = ["chain web.key trusted", "web.cer key.der chain", "der.p7b des.key", "java.key windows.p7b"];
    for files in singles.split(' ').chain(several) {
        pki.gives(files, "web", &["mid"], "root");
    }
}

#[test]
fn every_kind_of_key_and_chain_is_taken() {
    let pki = Pki::new(
        r#"openssl genrsa -traditional -out rsa.key 2048; server rsa; openssl pkey -in rsa.key -out rsa8.key
        ec_key p384 secp384r1; server p384; ec_key p521 secp521r1; server p521
        openssl genpkey -algorithm ed25519 -out ed.key; server ed
        cp p521.key big.key; root big; ec_key below; server below big -sha512
        cp rsa.key self.key; root self; ec_key pss; server pss self '-sigopt rsa_padding_mode:pss'
        ec_key twin secp521r1; root twin big
        openssl pkcs12 -export -inkey web.key -in web.crt -certfile mid.crt -passout pass: -out open.p12"#,
    );
    let names = Name::list("a.korp.test").unwrap();
    for (server, key) in [("rsa", "rsa"), ("rsa", "rsa8"), ("p384", "p384"), ("ed", "ed"), ("p521", "p521")] {
        let chain = pki.gives(&format!("{server}.crt {key}.key mid.crt root.crt"), server, &["mid"], "root");
        assert_eq!(signing_request(&names, &chain.key).is_ok(), server != "p521");
    }
    pki.gives("below.crt below.key twin.crt big.crt", "below", &[], "big");
    assert!(pki.assemble("below.crt below.key twin.crt", "").is_err());
    pki.gives("pss.crt pss.key self.crt", "pss", &[], "self");
    pki.gives("self.crt self.key", "self", &[], "self");
    assert_eq!(pki.assemble("open.p12 root.crt", "").unwrap().ca, pki.read("root.crt"));
}

#[test]
fn what_is_wrong_is_named() {
    let pki = Pki::new(
        r#"ec_key twin; root twin root; ec_key client; sign client mid extendedKeyUsage=clientAuth
        ec_key under; server under web; cat web.crt mid.crt | head -n -1 >short; sed 3d web.crt >holed; echo hi >text
        openssl pkcs12 -export -inkey web.key -in web.crt -passout pass:right -out web.p12
        openssl pkey -in web.key -aes256 -passout pass:right -out locked.key
        openssl ec -in web.key -aes256 -passout pass:right -out old.key"#,
    );
    for (files, password, says) in [
        ("web.crt twin.key mid.crt root.crt", "", r#"the key does not match the certificate of "O=Korp, CN=web""#),
        ("root.crt web.crt", "", r#""O=Korp, CN=web" has no key; add --set-file tls.key=PATH"#),
        ("web.key", "", "no certificate was given"),
        ("web.crt web.key root.crt", "", r#"lacks the certificate of the authority "O=Korp, CN=mid""#),
        ("web.crt web.key mid.crt twin.crt", "", r#"lacks the certificate of the authority "O=Korp, CN=root""#),
        ("under.crt under.key web.crt mid.crt root.crt", "", "the chain is incomplete"),
        ("client.crt client.key mid.crt root.crt", "", "not for a server"),
        ("short", "", "damaged or cut short"),
        ("holed", "", r#"its "CERTIFICATE" block cannot be read"#),
        ("text", "", "no certificate or key"),
        ("web.csr", "", r#"it holds a "CERTIFICATE REQUEST""#),
        ("web.p12", "", "it needs a password; give that with --set-file tls.password=PATH"),
        ("web.p12", "wrong", "tls.password is not its password"),
        ("locked.key", "wrong", "tls.password is not its password"),
        ("old.key", "right", "openssl pkcs8 -topk8"),
    ] {
        let error = pki.assemble(files, password).err().unwrap_or_default();
        assert!(error.contains(says), "{files}: {error}");
    }
}
