//! `examples/webshop` through its whole life, with every row kept.

use std::path::PathBuf;
use std::process::Command;

use crate::support::{Project, Site, run};
use crate::{ctl, cut_power, go_offline, install, patiently, prepared};

struct Shop {
    project: Project,
    site: Site,
}

impl Shop {
    fn edit(&self, file: &str, from: &str, to: &str) {
        let text = std::fs::read_to_string(self.project.path(file)).unwrap();
        assert!(text.contains(from), "{from} is not in {file}");
        self.project.write(file, text.replace(from, to));
    }

    fn release(&self, from: &str, to: &str) -> PathBuf {
        self.edit("knarr.ron", &format!("version: \"{from}\""), &format!("version: \"{to}\""));
        self.project.build()
    }

    fn install(&self, installer: &std::path::Path) -> Command {
        install(&self.site, installer, &self.project, &[])
    }

    /// The orders, over TLS with the site's certificate, after adding `item` if there is one.
    #[track_caller]
    fn orders(&self, item: Option<&str>) -> String {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--show-error", "--fail", "--noproxy", "*", "--cacert"])
            .arg(self.project.path("tls.crt"));
        run(curl.args(item.into_iter().flat_map(|item| ["--data-binary", item])).arg("https://127.0.0.2:9443/orders"))
            .exits(0)
            .stdout
    }

    fn inside(&self, script: &str) -> String {
        ctl(&self.site, "webshop", &["shell", "--", "sh", "-c", script]).exits(0).stdout
    }
}

#[test]
fn the_webshop_keeps_every_row() {
    go_offline();
    let shop = Shop { project: Project::new(), site: Site::new() };
    let (project, site) = (&shop.project, &shop.site);
    let ctl = |words: &[&str]| ctl(site, "webshop", words);
    run(Command::new("cp").arg("-a").arg(prepared("webshop/.")).arg(project.path(""))).exits(0);
    project.shell("openssl req -x509 -newkey ed25519 -noenc -subj /CN=shop -addext subjectAltName=IP:127.0.0.2 -keyout tls.key -out tls.crt").exits(0);
    let files = ["tls_cert=tls.crt", "tls_key=tls.key"].map(|pair| ["--set-file", pair]).concat();

    let first = shop.release("1.0.0", "1.0.0");
    let mut command = shop.install(&first);
    command.args(files).args(["--set=vm.publish=127.0.0.2:9443:443", "--set=vm.cpus=1"]).current_dir(project.path(""));
    let mut said =
        patiently(&mut command).exits(0).says("applying schema/001-orders.sql to the data of a new site").text();
    assert_eq!(shop.orders(Some("rope")), "Webshop\n1|rope\n");
    let own_services = "ls /var/lib/postgresql /etc/postgresql; systemctl is-enabled postgresql lighttpd; systemctl is-active lighttpd; true";
    assert_eq!(shop.inside(own_services), "/etc/postgresql:\n\n/var/lib/postgresql:\ndisabled\ndisabled\ninactive\n");
    let identity = shop.inside("cat /var/lib/knarr/identity/shop/cert.pem");

    project.write("shop/schema/002-count.sql", "alter table orders add count int not null default 1;\n");
    said += &patiently(&mut shop.install(&shop.release("1.0.0", "1.1.0")))
        .exits(0)
        .says("002-count.sql to the data of 1.0.0")
        .text();
    let rows = "Webshop\n1|rope|1\n2|tar|1\n";
    assert_eq!(shop.orders(Some("tar")), rows);

    project.write("shop/schema/003-bad.sql", "delete from orders;\nselect no_such_column;\n");
    let failed = patiently(&mut shop.install(&shop.release("1.1.0", "1.2.0"))).exits(1);
    said += &failed.says("\"no_such_column\" does not exist").says("webshop 1.1.0 is in place").text();
    assert_eq!(shop.orders(None), rows);

    project.write("shop/schema/003-bad.sql", "delete from orders;\n");
    shop.edit("lighttpd.conf.in", "\"mod_cgi\"", "\"mod_absent\"");
    let failed = patiently(&mut shop.install(&shop.release("1.2.0", "1.2.1"))).exits(1);
    said += &failed.says("Its last log lines").says("mod_absent").says("webshop 1.1.0 is in place").text();
    assert_eq!(shop.orders(None), rows);
    shop.edit("lighttpd.conf.in", "\"mod_absent\"", "\"mod_cgi\"");

    // The power goes while the rows are deleted.
    project.write("shop/schema/003-bad.sql", "delete from orders;\ncheckpoint;\nselect pg_sleep(600);\n");
    let emptied = |said: &str| {
        said.contains("migrate hook of shop") && shop.inside("journalctl -u db -n 3").contains("checkpoint complete")
    };
    said += &cut_power(site, &mut shop.install(&shop.release("1.2.1", "1.2.2")), false, emptied)
        .exits(1)
        .says("webshop 1.1.0 is in place")
        .text();
    assert_eq!(shop.orders(None), rows);
    std::fs::remove_file(project.path("shop/schema/003-bad.sql")).unwrap();

    // Another image, on which an account takes the number that `postgres` had.
    let uid = shop.inside("touch /root/old-system; id -u postgres");
    project.shell("qemu-img convert -O raw guest/disk.qcow2 disk.raw").exits(0);
    shop.edit("knarr.ron", "guest/disk.qcow2", "disk.raw");
    shop.edit(
        "flow.ron",
        "hostname: webshop\\n",
        &format!("hostname: webshop\\nruncmd: [useradd -r -u {} other]\\n", uid.trim()),
    );
    said += &patiently(&mut shop.install(&shop.release("1.2.2", "2.0.0"))).exits(0).says("a new system disk").text();
    assert_eq!(shop.orders(None), rows);
    assert_ne!(shop.inside("id -u postgres"), uid);
    let facts = shop.inside("ls /root; stat -L -c %U /var/lib/db/cluster; cat /var/lib/knarr/identity/shop/cert.pem");
    assert_eq!(facts, format!("postgres\n{identity}"));
    assert_eq!(site.listing().iter().filter(|row| row.ends_with("/disk 600")).count(), 1);

    let values = ctl(&["values", "--reveal"]).exits(0).stdout;
    let password = values.lines().find_map(|line| line.strip_prefix("db_password=")).unwrap();
    said += &ctl(&["support"]).exits(0).says("Log of db").text();
    said +=
        &shop.inside("cat /etc/systemd/system/*.service /proc/[0-9]*/cmdline /run/knarr-seed/*-data; journalctl; true");
    assert!(!said.contains(password) && !said.contains("PRIVATE KEY"));
}
