//! Awkward hosts, and preflight.

use std::process::Command;

use crate::support::shop::{Flaw, Shop};
use crate::support::{Outcome, Project, Site, free_port, get, run};

/// Runs shell lines as root, or as root of a user namespace, where mounts are their own.
fn with_mounts(project: &Project, lines: &str) -> Outcome {
    let unshare = if rustix::process::geteuid().is_root() { "--mount" } else { "--map-root-user --mount" };
    project.write("lines", lines).shell(&format!("unshare {unshare} sh -e lines"))
}

#[test]
fn the_umask_a_hostile_tmp_and_read_only_media_make_no_difference() {
    let shop = Shop::new();
    shop.release("1.0.0", Flaw::None);
    let listings = ["077", "000"].map(|umask| {
        let site = Site::named(&format!("a, 100% $ROOT 'å\" {}", "x".repeat(200)));
        std::os::unix::fs::symlink(&site.root, shop.project.path(&format!("root{umask}"))).unwrap();
        let lines = format!(
            r#"mkdir -p media tmp bin; mount -t tmpfs -o ro,noexec,size=4k none tmp
            mount -t tmpfs none media; cp 1.0.0.run 'media/an installer'; mount -o remount,ro media
            ln -sf "$PWD/media/an installer" bin/linked
            umask {umask}; TMPDIR=$PWD/tmp PATH=$PWD/bin:$PATH linked --yes --trust key.pub --root "$(readlink root{umask})""#
        );
        with_mounts(&shop.project, &lines).exits(0);
        assert_eq!(shop.serves().unwrap(), "1.0.0");
        // The module's own file is its own affair.
        site.listing().into_iter().filter(|row| !row.starts_with("stamp")).collect::<Vec<_>>()
    });
    assert_eq!(listings[0], listings[1]);
    assert!(
        listings[0].contains(&"etc/web/token 600".to_owned()) && listings[0].contains(&"var/lib/db 750".to_owned())
    );
}

#[test]
fn preflight_lists_every_problem_at_once() {
    let (project, taken) = (Project::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let port = taken.local_addr().unwrap().port();
    let app = project.web_app("web", port, "up");
    project.write("disk.raw", [&[0; 510][..], &[0x55, 0xaa]].concat()).write("kernel", "");
    let requires = r#"requires: (os: ["plan9"], memory_mib: 16000000, commands: ["no-such-tool"],
        sysctls: {"kernel.pid_max": 999999999, "kernel.threads-max": 1, "vm.no_such_setting": 1})"#;
    let machines = r#"machines: {"vm": Kvm(disk: "disk.raw", kernel: "kernel", memory_mib: 16000000, bridge: "absent0", address: "192.0.2.2/24")}"#;
    project.manifest("1.0.0", &format!(r#"apps: {{"web": App({app})}}, {machines}, {requires}"#));
    project.flow(r#"[InstallApp(spec: "web"), BootOS(backend: Kvm, os: "vm")]"#).build();

    for command in ["plan", "install --yes"] {
        let lines = format!(
            r#"mkdir -p root; mount -t tmpfs -o size=1m,nr_inodes=20,noexec none root; mkdir -p root/etc/web; touch root/etc/web/theirs
            for qemu in $(command -v qemu-system-x86_64 qemu-system-aarch64); do mount --bind key.pub "$qemu"; done
            ./site.run {command} --trust key.pub --root root || echo "exit $?"; find root -type f"#
        );
        let outcome = with_mounts(&project, &lines).exits(0);
        assert!(outcome.stdout.ends_with("exit 4\nroot/etc/web/theirs\n"), "{}", outcome.text());
        let problems = [
            "has 1.0 MiB of disk space free",
            "has 16 inodes free",
            "is mounted noexec",
            "the machines need 16000000 MiB of memory",
            "16000000 MiB is required",
            &format!("needs port {port}, but it is in use"),
            "machine vm needs QEMU",
            "the bridge absent0, which this host lacks",
            "use one that runs plan9",
            "the command no-such-tool is required",
            "run `sysctl -w kernel.pid_max=999999999`",
            "vm.no_such_setting",
            "etc/web, which holds something else",
        ];
        problems.iter().fold(outcome, |outcome, problem| outcome.says(problem)).lacks("threads-max");
    }
}

#[test]
fn two_products_share_no_app_and_no_port() {
    let (site, port) = (Site::new(), free_port());
    let project = Project::web(port, "first");
    site.install(&project.build(), &project, &[]).exits(0);
    site.ctl(&["stop"]).exits(0);
    project.shell(r#"sed -i 's/name: "site"/name: "other"/' knarr.ron"#).exits(0);
    site.install(&project.build(), &project, &[])
        .exits(4)
        .says("opt/web, which holds something else")
        .says("it belongs to site");
}

#[test]
fn a_user_who_is_not_root_installs_into_their_own_folders() {
    let port = free_port();
    let project = Project::web(port, "mine");
    project.build();
    project.shell("chmod 755 .; mkdir -m 777 home").exits(0);
    let as_user = |program: &str, words: &[&str]| {
        let mut command = Command::new("setpriv");
        if rustix::process::geteuid().is_root() {
            command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
        }
        command
            .arg(project.path(program))
            .args(words)
            .env_clear()
            .env("HOME", project.path("home"))
            .env("PATH", "/usr/bin:/bin");
        run(&mut command)
    };
    let installed = as_user("site.run", &["--yes", "--trust", &project.public_key(), "--service-manager", "detached"]);
    let (page, status) = (get(port, "/"), as_user("home/.local/bin/site-ctl", &["status"]));
    let has_data = project.path("home/.local/share/web").is_dir();
    as_user("home/.local/bin/site-ctl", &["uninstall", "--purge", "--yes"]).exits(0);
    installed.exits(0);
    status.exits(0).says("app web: healthy");
    assert!(page.as_deref() == Some("mine") && has_data);
}

#[test]
fn with_no_terminal_nothing_is_installed_without_yes() {
    let (project, site) = (Project::web(free_port(), "up"), Site::new());
    site.run(project.build(), &["--trust", &project.public_key()])
        .exits(2)
        .says("Plan: install site 1.0.0")
        .says("add --yes");
    assert!(!site.root.exists());
}

#[test]
fn every_help_of_an_installer_has_an_example() {
    let project = Project::web(free_port(), "up");
    let installer = project.build();
    let help =
        |words: &[&str]| run(Command::new(&installer).args(words).arg("--help")).exits(0).says("Example:").stdout;
    let all = help(&[]);
    let commands = all.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = commands.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let pages: Vec<_> = names.filter(|name| *name != "help").map(|name| help(&[name])).collect();
    assert!(pages.len() > 10);
    help(&["trust", "add"]);
}

#[test]
fn a_fresh_file_system_may_be_the_software_folder() {
    let (project, site) = (Project::web(free_port(), "up"), Site::new());
    knarr::internal::fsx::make_dir(&site.path("opt/web/lost+found"), 0o700).unwrap();
    site.install(&project.build(), &project, &[]).exits(0);
    site.ctl(&["uninstall", "--yes", "--purge"]).exits(0);
    assert!(site.path("opt/web/lost+found").is_dir() && !site.path("opt/web/releases").exists());
}

#[test]
fn a_data_disk_that_could_outgrow_the_host_is_warned_of() {
    let (project, site) = (Project::new(), Site::new());
    let app = project.web_app("web", free_port(), "up");
    project.write("disk.raw", [&[0; 510][..], &[0x55, 0xaa]].concat()).write("kernel", "");
    let machines = r#"machines: {"vm": Kvm(disk: "disk.raw", kernel: "kernel")}"#;
    project.manifest("1.0.0", &format!(r#"apps: {{"web": App({app})}}, {machines}"#));
    let installer = project.flow(r#"[InstallApp(spec: "web"), BootOS(backend: Kvm, os: "vm")]"#).build();
    site.run(installer, &["plan", "--trust", &project.public_key(), "--set", "vm.data_gib=16000"])
        .says("data disks can grow by 15.6 TiB")
        .says("--set vm.data_gib=GIB")
        .lacks("of disk space free");
}

#[test]
fn an_upgrade_does_not_overwrite_an_operators_file() {
    let (project, site, port) = (Project::new(), Site::new(), free_port());
    project.write("conf", "the vendor's").flow(r#"[InstallApp(spec: "web")]"#);
    let release = |version: &str, file: &str| {
        let app = format!(r#"App({} files: {{"{file}": Template("conf")}})"#, project.web_app("web", port, version));
        project.manifest(version, &format!(r#"apps: {{"web": {app}}}"#)).build()
    };
    site.install(&release("1.0.0", "first.conf"), &project, &[]).exits(0);
    std::fs::write(site.path("etc/web/local.conf"), "the operator's").unwrap();
    site.install(&release("2.0.0", "local.conf"), &project, &[]).exits(4).says("etc/web/local.conf, but Knarr did not");
    assert_eq!(site.read("etc/web/local.conf"), "the operator's");
}

#[test]
fn data_on_a_mount_inside_the_data_folder_is_restored() {
    let (shop, site) = (Shop::new(), Site::new());
    shop.release("2.0.0", Flaw::Migration);
    shop.install(&site, &shop.release("1.0.0", Flaw::None)).exits(0);
    let lines = format!(
        r#"root='{}'; wal=$root/var/lib/db/deep/wal; mkdir -p "$wal"; mount -t tmpfs none "$wal"; echo kept >"$wal/1"
        ./2.0.0.run install --yes --root "$root" --set db.owns=deep/wal || cat "$wal/1"
        ./1.0.0.run install --yes --root "$root" --set db.owns=deep/wal
        ./2.0.0.run uninstall --purge --yes --root "$root"; find "$root/var/lib/db" -type f | wc -l"#,
        site.root.display()
    );
    let outcome = with_mounts(&shop.project, &lines).exits(0).says("All is undone: site 1.0.0 is in place");
    assert!(outcome.stdout.contains("kept\n") && outcome.stdout.ends_with("\n0\n"), "{}", outcome.text());
}

#[test]
fn a_snapshot_needs_room_for_all_but_transient_data() {
    let (project, site) = (Project::new(), Site::new());
    project.program("db/run", "#!/bin/sh\nexec sleep 999\n").flow(r#"[InstallApp(spec: "db")]"#);
    for version in ["1.0.0", "2.0.0"] {
        project.write("db/page", version);
        project
            .manifest(version, r#"apps: {"db": App(bundle: "db", exec: "run", transient: ["cache"])}"#)
            .build_as(version);
    }
    site.install(&project.path("1.0.0"), &project, &[]).exits(0);
    let plan_with = |file: &str| {
        let lines = format!(
            r#"root='{}'; data=$root/var/lib/db; mount -t tmpfs -o size=1g none "$data"; mkdir "$data/cache"
            mount -t tmpfs -o size=200m none state; cp -a "$root/var/lib/knarr/." state; mount --bind state "$root/var/lib/knarr"
            fallocate -l 200M "$data/{file}"; ./2.0.0 plan --root "$root" "#,
            site.root.display()
        );
        with_mounts(project.write("state/.keep", ""), &lines)
    };
    plan_with("rows").exits(4).says("of disk space free");
    plan_with("cache/rows").exits(0);
}

#[test]
fn a_data_disk_with_no_record_is_refused_and_outlasts_a_purge() {
    let (project, site) = (Project::new(), Site::new());
    let app = project.web_app("web", free_port(), "up");
    project.write("disk.raw", [&[0; 510][..], &[0x55, 0xaa]].concat()).write("kernel", "");
    let machines = r#"machines: {"vm": Kvm(disk: "disk.raw", kernel: "kernel")}"#;
    project.manifest("1.0.0", &format!(r#"apps: {{"web": App({app})}}, {machines}"#));
    let installer = project.flow(r#"[BootOS(backend: Kvm, os: "vm"), InstallApp(spec: "web")]"#).build();
    let disk = "var/lib/knarr/products/site/machines/vm/data.raw";
    knarr::internal::fsx::write(&site.path(disk), 0o600, "rows").unwrap();

    site.install(&installer, &project, &[]).exits(4).says("data.raw, which holds data").says("--adopt web");
    let adopting = site.run(&installer, &["plan", "--adopt", "web", "--trust", &project.public_key()]);
    adopting.says("machine vm: adopt").lacks("no record");
    site.run(&installer, &["uninstall", "--purge", "--yes"]).exits(0).says("no data is deleted");
    assert_eq!(site.read(disk), "rows");
}
