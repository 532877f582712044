//! Containers as machines, under the real podman. `scripts/suites/oci` gives it a network and a store of its own.

mod support;

use std::process::Command;

use support::{Outcome, Project, Site, free_port, get, run, wait_until};

fn podman(args: &[&str]) -> Outcome {
    run(Command::new("podman").args(args)).exits(0)
}

fn page(address: &str) -> String {
    run(Command::new("busybox").args(["wget", "-Y", "off", "-qO-", &format!("http://{address}/")])).stdout
}

/// The containers of the machine of this name.
fn containers(machine: &str) -> Vec<String> {
    let names = podman(&["ps", "--all", "--format={{.Names}}"]).stdout;
    names.lines().filter(|name| name.starts_with(&format!("site-{machine}-"))).map(str::to_owned).collect()
}

#[test]
fn one_machine_reaches_another_at_its_address() {
    let (project, site) = (Project::example("containers", ""), Site::new());
    let installer = project.build();
    let plan = site.run(&installer, &["plan", "--trust", &project.public_key()]).exits(0);
    plan.says("machine back: create (container of the image base, 10.89.200.10/24");
    assert!(containers("back").is_empty() && !site.root.exists());

    // The site moves one machine, and the other follows.
    site.install(&installer, &project, &["--set", "back.address=10.89.200.20/24"]).exits(0);
    assert_eq!(page("10.89.200.11:8080"), "edge heard: hello from back\n");
    site.ctl(&["status"]).exits(0).says("10.89.200.20:8080");

    site.ctl(&["uninstall", "--purge", "--yes"]).exits(0);
    assert!(containers("back").is_empty() && containers("edge").is_empty());
    podman(&["network", "ls"]).lacks("10.89.200");
}

/// One machine, whose app counts its starts in its data, and a module that runs in it.
fn counter(machine: &str, port: u16) -> Project {
    let project = Project::example("containers", "");
    let serve = "#!/bin/sh\ncd \"$KNARR_DATA_DIR\"\nprintf x >>index.html\necho $$ >pid\nexec httpd -f -p \"$1\"\n";
    project.program("web/serve", serve);
    project.program("mark", "#!/bin/sh\nhostname >/marked\n");
    let app = format!(r#"bundle: "web", exec: "serve", args: ["{port}"], ports: [{port}], health: Http(port: {port})"#);
    let fields = format!(
        r#"images: {{"base": "base.tar"}}, machines: {{"{machine}": Oci(image: "base")}},
        apps: {{"web": App({app})}}, modules: {{"Mark": Native(path: "mark")}}"#
    );
    project.manifest("1.0.0", &fields);
    project.flow(&format!(r#"[BootOS(backend: Oci, os: "{machine}"), Mark(), InstallApp(spec: "web")]"#));
    project
}

#[test]
fn data_outlives_the_container() {
    let (port, site) = (free_port(), Site::named("a b,%$å"));
    let project = counter("box", port);
    let installer = project.build();
    let starts = || get(port, "/").map_or(0, |page| page.len());
    site.install(&installer, &project, &[]).exits(0);
    assert_eq!(starts(), 1);
    let container = containers("box").remove(0);
    podman(&["exec", &container, "sh", "-c", "cat /marked; stat -c %U /var/lib/web/pid"]).says("box\n").lacks("root");

    // An app that exits comes back, and so do the apps of a container that podman restarts.
    podman(&["exec", &container, "sh", "-c", "kill $(cat /var/lib/web/pid)"]);
    wait_until("the app is restarted", || starts() == 2);
    podman(&["restart", &container]);
    wait_until("the app is started with its container", || starts() == 3);
    site.ctl(&["logs", "box"]).exits(0).says("restarted web").says("stopped web");

    podman(&["rm", "--force", &container]);
    site.ctl(&["status"]).exits(1);
    site.install(&installer, &project, &[]).exits(0).says("make a new container");
    assert_eq!(starts(), 4);

    site.ctl(&["uninstall", "--yes"]).exits(0);
    assert!(containers("box").is_empty() && starts() == 0);
    // Neither a volume that is gone nor an empty mount point is taken for the data.
    let volume = format!(
        "cd {}",
        knarr::internal::escape::shell::quote(site.path("var/lib/knarr/products/site/machines/box").to_str().unwrap())
    );
    for loss in ["mv data data.moved", "mkdir data"] {
        project.shell(&format!("{volume}; {loss}")).exits(0);
        site.install(&installer, &project, &[]).exits(4).says("the volume of machine box is missing");
    }
    project.shell(&format!("{volume}; mv -T data.moved data")).exits(0);
    podman(&["network", "create", "--disable-dns", "--subnet=10.89.201.0/24", "lan"]);
    let publish = format!("box.publish={port}");
    let network = ["--set", "box.network=lan", "--set", "box.address=10.89.201.5/24", "--set", &publish];
    site.install(&installer, &project, &network).exits(0).says("with the volume that was kept");
    assert_eq!(starts(), 5);

    site.ctl(&["uninstall", "--purge", "--yes"]).exits(0);
    assert!(!site.path("var/lib/knarr/products").exists());
    podman(&["network", "exists", "lan"]);
}

#[test]
fn logs_in_a_machine_are_timed_rotated_and_followed_and_no_link_is() {
    let (port, site) = (free_port(), Site::new());
    let project = counter("crate", port);
    let chatter = r#"cd "$KNARR_LOG_DIR"; ln -s /marked link; mkfifo pipe; yes "$(printf %01000d 0)" | head -n 20000
        while sleep 0.2; do echo said; echo written >>own.log; done &
        cd "$KNARR_DATA_DIR"; exec httpd"#;
    site.install(&project.edit("web/serve", "exec httpd", chatter).build(), &project, &[]).exits(0);
    let logs = || site.ctl(&["logs", "-t", "-n9", "--since", "1h"]).exits(0);
    wait_until("the app has written", || logs().stdout.contains("web/own.log: written"));
    logs().says("Z crate: the machine is up").says("Z web: said").says("special files: ").lacks("web/link");
    let folder = site.path("var/lib/knarr/products/site/machines/crate/data/log/web");
    for file in ["service.log", "service.log.old"] {
        assert!(fs_err::metadata(folder.join(file)).unwrap().len() <= 8 << 20);
    }

    let mut follow = site.command(site.path("usr/local/sbin/site-ctl"), &["logs", "-f", "-n0", "web"]);
    let mut follower = follow.stdout(std::fs::File::create(project.path("followed")).unwrap()).spawn().unwrap();
    wait_until("both are followed", || {
        let followed = fs_err::read_to_string(project.path("followed")).unwrap();
        followed.contains("web: said") && followed.contains("web/own.log: written")
    });
    follower.kill().and_then(|()| follower.wait()).unwrap();

    project.shell(&format!("chmod 755 {:?}", site.root.parent().unwrap())).exits(0);
    let mut other = Command::new("setpriv");
    other.args(["--reuid=65534", "--regid=65534", "--clear-groups"]).arg(site.path("usr/local/sbin/site-ctl"));
    run(other.arg("status")).exits(0).says("machine crate: not checked").says("app web: healthy");
}

#[test]
fn a_killed_install_resumes_and_a_failed_upgrade_is_undone() {
    let (port, site) = (free_port(), Site::new());
    let project = counter("cell", port);
    project.edit("web/serve", "printf x", "until [ -e go ]; do touch waiting; sleep 0.1; done; printf x");
    let installer = project.build();
    let data = site.path("var/lib/knarr/products/site/machines/cell/data/data/web");
    let mut first = site.command(&installer, &["install", "--yes", "--trust", &project.public_key()]).spawn().unwrap();
    wait_until("the app waits", || data.join("waiting").exists());
    first.kill().unwrap();
    first.wait().unwrap();
    std::fs::write(data.join("go"), "").unwrap();
    site.install(&installer, &project, &[]).exits(0).says("Resuming");
    let before = (containers("cell"), get(port, "/").unwrap());

    // The new address takes a new container, in which the new release spoils the data.
    project.edit("knarr.ron", "1.0.0", "2.0.0").edit("web/serve", "exec httpd", "echo spoilt >index.html; exit 1 #");
    let upgrade = site.install(&project.build_as("2.run"), &project, &["--set", "cell.address=10.89.202.5/24"]);
    upgrade.exits(1).says("a new container").says("All is undone: site 1.0.0 is in place");
    assert_eq!((containers("cell"), get(port, "/").unwrap()), (before.0, before.1 + "x"));
    podman(&["network", "ls"]).lacks("10.89.202");
}

#[test]
fn preflight_counts_a_snapshot_on_the_volume_and_releases_share_files() {
    let (port, site) = (free_port(), Site::new());
    let project = counter("tin", port);
    project.write("web/same", "in both releases");
    let root = site.root.display();
    project.shell(&format!("mkdir '{root}'; mount -t tmpfs -o size=600m,mode=755 site '{root}'")).exits(0);
    site.install(&project.build(), &project, &[]).exits(0);
    let inside = |lines: &str| podman(&["exec", &containers("tin")[0], "sh", "-ec", lines]).stdout;
    let inode = inside("stat -c %i /opt/web/current/same");
    let next = project.edit("knarr.ron", "1.0.0", "2.0.0").write("web/new", "").build_as("2.run");

    inside("dd if=/dev/zero of=/var/lib/web/rows bs=1M count=300");
    site.install(&next, &project, &[]).exits(4).says("on machine tin, /var/lib/knarr has").says("of disk space free");
    inside("rm /var/lib/web/rows");
    site.install(&next, &project, &[]).exits(0);
    assert_eq!(inside("cat /opt/web/current/new; stat -c %i /opt/web/current/same"), inode);
    site.ctl(&["uninstall", "--purge", "--yes"]).exits(0);
    project.shell(&format!("umount --lazy '{root}'")).exits(0);
}

#[test]
fn preflight_names_a_missing_network_and_a_taken_port() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (project, site) = (counter("pod", taken.local_addr().unwrap().port()), Site::new());
    let installer = project.build();
    site.install(&installer, &project, &[]).exits(4).says("it is in use");
    let network = ["--set", "pod.network=none-such", "--set", "pod.address=10.89.203.5/24"];
    site.install(&installer, &project, &network).exits(4).says("podman network create");
    site.install(&installer, &project, &["--set", "pod.bridge=br0"]).exits(2).says("no setting `bridge`");
    assert!(!site.root.exists());
}

/// The app `name` in an image of BusyBox with the volume `/data`, which starts with the file `seed`.
fn with_volume(name: &str, fields: &str) -> Project {
    let project = Project::new();
    project.write("fs/data/seed", "seed\n");
    let links = "for name in sh sleep cat mv; do ln -s busybox fs/bin/$name; done";
    project.shell(&format!("mkdir fs/bin; cp $(command -v busybox) fs/bin; {links}; tar -C fs -cf layer .")).exits(0);
    let command = ["sh", "-c", "trap exit TERM; while :; do sleep 1 & wait; done"];
    let config = serde_json::json!({"Volumes": {"/data": {}}, "Cmd": command});
    project.image_with(&config, &std::fs::read(project.path("layer")).unwrap());
    let app = format!(r#"App(image: "image", {fields})"#);
    project.manifest("1.0.0", &format!(r#"images: {{"image": "image"}}, apps: {{"{name}": {app}}}"#));
    project.flow(&format!(r#"[InstallApp(spec: "{name}")]"#));
    project
}

#[test]
fn an_images_volume_is_the_apps_data() {
    let spoil = r#"hooks: (migrate: ["/bin/sh", "-c", "echo spoilt >/data/rows; sleep 600"], timeout_secs: 10)"#;
    let fields = format!(r#"health: Exec(argv: ["/bin/cat", "/data/seed"]), {spoil}"#);
    let (project, site) = (with_volume("store", &fields), Site::new());
    let content = || podman(&["exec", "store", "cat", "/data/seed", "/data/rows"]).stdout;
    site.install(&project.build(), &project, &[]).exits(0);
    podman(&["exec", "store", "sh", "-c", "echo rows >/data/rows"]);
    site.ctl(&["restart"]).exits(0);
    assert_eq!((content(), site.read("var/lib/store/volumes/data/rows")), ("seed\nrows\n".into(), "rows\n".into()));

    // The app cannot put a link where podman looks for the volume.
    podman(&["exec", "store", "sh", "-c", "cd $KNARR_DATA_DIR && ! mv volumes x && ! mv volumes/data volumes/x"]);

    let failing = project.edit("knarr.ron", "1.0.0", "2.0.0").build_as("2.run");
    site.install(&failing, &project, &[]).exits(1).says("did not end within").says("All is undone");
    assert_eq!(content(), "seed\nrows\n");
    podman(&["ps", "--all", "--format={{.Names}}"]).lacks("-hook");
    assert_eq!(podman(&["volume", "ls", "--quiet"]).stdout, "");

    // A container as release 1 made it.
    let script = site.path("var/lib/knarr/services/oci/store/create");
    project.shell(&format!("sed -i '/image-volume/d; /store.volumes/d' {script:?}")).exits(0);
    site.ctl(&["restart"]).exits(0);
    let anonymous = podman(&["volume", "ls", "--quiet"]).stdout;
    site.install(&project.path("site.run"), &project, &[]).exits(0).says(&format!("volume {}", anonymous.trim()));
    assert_eq!(content(), "seed\nrows\n");

    site.ctl(&["uninstall", "--purge", "--yes"]).exits(0);
    assert!(!site.path("var/lib/store").exists());
    assert_eq!(podman(&["volume", "ls", "--quiet"]).stdout, anonymous);
}

#[test]
fn an_edit_outlives_a_machines_system() {
    let (port, site) = (free_port(), Site::new());
    let project = counter("crate", port);
    project.write("conf", "theirs\n").edit("knarr.ron", "ports:", r#"files: {"a/conf": Template("conf")}, ports:"#);
    let installer = project.build();
    let inside = |script: &str| podman(&["exec", &containers("crate")[0], "sh", "-c", script]).stdout;
    site.install(&installer, &project, &[]).exits(0);
    inside("echo mine >/etc/web/a/conf");
    site.ctl(&["status"]).exits(0).says("/etc/web/a/conf is edited");

    site.ctl(&["configure", "--yes", "--set", "crate.address=10.89.204.5/24"]).exits(0).says("a new container");
    assert_eq!(inside("cat /etc/web/a/conf"), "mine\n");
    site.ctl(&["stop"]).exits(0);
    site.ctl(&["uninstall", "--yes"]).exits(0);
    site.install(&installer, &project, &[]).exits(0);
    assert_eq!(inside("cat /etc/web/a/conf /etc/web/a/conf.knarr-save"), "theirs\nmine\n");
}

/// Writes `deb NAME VERSION FOLDER [FIELD]`, and the image `base.tar` with BusyBox, dpkg and the package `patched` 2.
const IMAGE_WITH_DPKG: &str = r#"
cat >deb <<'END'
mkdir -p tree/DEBIAN "$3"
printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: none\nDescription: a test\n%s\n' "$1" "$2" "$4" >tree/DEBIAN/control
dpkg-deb -Zgzip --build tree "$3/$1.deb"
END
mkdir -p system/bin system/tmp system/var/log system/var/lib/dpkg/info system/var/lib/dpkg/updates
for program in dpkg dpkg-deb dpkg-split dpkg-query tar diff; do
    cp --parents -L "/usr/bin/$program" $(ldd "/usr/bin/$program" | grep -o '/[^ ]*') system
done
cp "$(command -v busybox)" system/bin
for program in sh rm cp sleep false ldconfig start-stop-daemon; do ln -s busybox "system/bin/$program"; done
touch system/var/lib/dpkg/status
sh deb patched 2 own
dpkg --root="$PWD/system" --log=/dev/null --install own/patched.deb
rm -f base.tar
podman save --quiet --format oci-archive --output base.tar "$(tar -C system -c . | podman import --quiet -)"
"#;

#[test]
fn packages_are_examined_in_the_machine_before_any_is_installed() {
    let (project, site) = (Project::new(), Site::new());
    project.shell(IMAGE_WITH_DPKG).exits(0);
    project.flow(r#"[BootOS(backend: Oci, os: "debian"), InstallApp(spec: "web")]"#);
    let install = |number: u32, depends: &str, fields: &str| {
        let debs = format!(
            "sh deb patched 1 first; sh deb base {number} first; sh deb server {number} second 'Depends: {depends}'"
        );
        project.shell(&debs).exits(0);
        let fields = format!(
            r#"images: {{"base": "base.tar"}}, machines: {{"debian": Oci(image: "base", packages: "first")}},
            apps: {{"web": App(exec: "/bin/sleep", args: ["999"], packages: "second", {fields})}}"#
        );
        site.install(&project.manifest(&format!("{number}.0.0"), &fields).build(), &project, &[])
    };
    let versions = || podman(&["exec", &containers("debian")[0], "dpkg-query", "--show"]).stdout;
    let first = "base\t1\npatched\t2\nserver\t1\n";

    install(1, "base", "").exits(0).says("package server on machine debian: install 1").says("patched: keep 2");
    assert_eq!(versions(), first);
    install(2, "lacking", "").exits(1).says("package server 2 needs lacking").lacks("Installing packages");
    assert_eq!(versions(), first);
    install(3, "base (= 3)", r#"hooks: (migrate: ["/bin/false"])"#).exits(1).says("All is undone");
    assert_eq!(versions(), first);
}

#[test]
fn a_volume_with_no_record_is_neither_used_nor_deleted_until_it_is_adopted() {
    let (port, site) = (free_port(), Site::new());
    let project = counter("ward", port);
    let good = project.build();
    project.edit("web/serve", "exec httpd", "echo spoilt >index.html; exit 1 #");
    let bad = project.build_as("bad.run");
    let page = || site.read("var/lib/knarr/products/site/machines/ward/data/data/web/index.html");
    site.install(&good, &project, &[]).exits(0);
    site.ctl(&["uninstall", "--yes"]).exits(0);
    std::fs::remove_file(site.path("var/lib/knarr/products/site/state.json")).unwrap();

    site.install(&bad, &project, &[]).exits(4).says("give --adopt web");
    site.run(&good, &["uninstall", "--purge", "--yes"]).exits(0).says("no data is deleted");
    site.install(&bad, &project, &["--adopt", "web"]).exits(1).says("All is undone");
    assert_eq!(page(), "x");
    site.install(&good, &project, &["--adopt", "web"]).exits(0);
    assert_eq!(page(), "xx");
    site.ctl(&["uninstall", "--purge", "--yes"]).exits(0).says("with its data");
    assert!(!site.path("var/lib/knarr/products").exists());
}

#[test]
fn a_container_has_an_ipv6_address_and_forwards_of_both_protocols() {
    let (port, outer, site) = (free_port(), free_port(), Site::new());
    let project = counter("six", port);
    project.edit("knarr.ron", "ports: [", r#"ports: ["5140/udp", "#);
    let installer = project.build();
    site.install(&installer, &project, &["--set", "six.address=fd00:89::5/64"])
        .exits(0)
        .says(&format!("web: [fd00:89::5]:{port}, [fd00:89::5]:5140/udp"));
    wait_until("it answers at its address", || page(&format!("[fd00:89::5]:{port}")) == "x");

    podman(&["network", "create", "--disable-dns", "--subnet=fd00:90::/64", "lan6"]);
    run(Command::new("ip").args(["address", "add", "fd00:91::1/128", "dev", "lo"])).exits(0);
    let publish = format!("--set=six.publish=[fd00:91::1]:{outer}:{port},[fd00:91::1]:{outer}:5140/udp");
    site.ctl(&["configure", "--yes", "--set=six.network=lan6", "--set=six.address=fd00:90::5/64", &publish]).exits(0);
    wait_until("it answers through the forward", || page(&format!("[fd00:91::1]:{outer}")) == "xx");
    podman(&["port", &containers("six")[0]]).says("5140/udp -> ");

    site.ctl(&["configure", "--yes", "--set=six.publish=[::1]:80"]).exits(2).says("podman cannot forward [::1]:80");
    site.ctl(&["uninstall", "--purge", "--yes"]).exits(0);
    podman(&["network", "ls"]).lacks("fd00.89");
}
