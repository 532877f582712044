//! The life of a project on a real engine.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::images::USER;
use crate::shop::{Shop, WRITES, engine};
use crate::support::{free_port, get};

const DATA: &str = "var/lib/shop";

#[test]
fn a_project_is_installed_operated_and_removed() {
    let shop = Shop::new();
    let (installer, password) = (shop.build("1", ""), "a $b \"c' ${D} #e\\n");
    let plan = shop.site.run(&installer, &["plan", "--trust", &shop.project.public_key()]).exits(0);
    plan.says(&format!("app shop runs as containers, which root starts, and listens on port {}", shop.port));
    assert_eq!(shop.traces(), [""; 0]);

    shop.install("1", &["--set", &format!("PASSWORD={password}")]).exits(0).lacks(password);
    assert_eq!(shop.page().as_deref(), Some("one"));
    assert_eq!(shop.exec("db", r#"printf %s "$PASSWORD""#), password);
    assert_eq!(shop.exec("web", "wget -qO- http://db:8000/migrations"), "1", "the migration ran once");
    let rows = shop.site.path(&format!("{DATA}/volumes/rows"));
    assert_eq!(std::os::unix::fs::MetadataExt::uid(&rows.metadata().unwrap()), USER as u32);
    assert_eq!(shop.site.read(&format!("{DATA}/volumes/rows/seed")), "from the image");
    shop.install("1", &[]).exits(0).says("already installed");

    let status = shop.site.ctl(&["status"]).exits(0).says("service db: healthy").says("service migrate: completed");
    status.says(&format!("service web: healthy, port {}/tcp", shop.port));
    shop.site.ctl(&["status", "--json"]).says(r#"{"name":"migrate","state":"completed","ports":[]}"#);
    shop.site.ctl(&["logs"]).exits(0).says("shop/web").says("serving").says("shop/db");
    shop.site.ctl(&["logs", "shop/web"]).exits(0).says("serving").lacks("shop/db");
    shop.site.ctl(&["logs", "shop/wbe"]).exits(2).says("did you mean `shop/web`?");
    let mut follow = shop.site.command(shop.site.path("usr/local/sbin/site-ctl"), &["logs", "-f", "-n0", "db"]);
    let mut follow = follow.stdout(Stdio::piped()).spawn().unwrap();
    assert!(BufReader::new(follow.stdout.take().unwrap()).lines().next().unwrap().unwrap().contains("response:200"));
    follow.kill().and_then(|()| follow.wait()).unwrap();

    assert_eq!(shop.changed_by(|| drop(shop.site.ctl(&["restart", "web"]).exits(0))), ["", "web"]);
    shop.site.ctl(&["stop", "shop/web"]).exits(0);
    shop.site.ctl(&["status"]).exits(1).says("service web: stopped").says("service db: healthy");
    shop.site.ctl(&["stop"]).exits(0);
    shop.site.ctl(&["status"]).exits(1).says("app shop: stopped");
    shop.site.ctl(&["start"]).exits(0);
    assert_eq!(shop.page().as_deref(), Some("one"));

    // Someone else's container on one of the app's images, and their network and volume.
    let image = shop.traces().into_iter().find(|it| it.contains("knarr/db")).unwrap();
    let theirs = format!("theirs-{}", shop.port);
    engine(&["tag", &image, &format!("localhost/{theirs}")]).exits(0);
    engine(&["network", "create", &theirs]).exits(0);
    engine(&[
        "run",
        "-d",
        "--name",
        &theirs,
        "--network",
        &theirs,
        "-v",
        &format!("{theirs}:/data"),
        &format!("localhost/{theirs}"),
    ])
    .exits(0);
    shop.exec("db", "echo kept >/data/row");
    shop.site.ctl(&["uninstall", "--yes"]).exits(0);
    assert_eq!(shop.traces(), [""; 0]);
    engine(&["exec", &theirs, "cat", "/data/seed"]).exits(0);
    engine(&["image", "inspect", &format!("localhost/{theirs}")]).exits(0);

    shop.install("1", &[]).exits(0);
    assert_eq!(shop.exec("db", r#"cat /data/row; printf %s "$PASSWORD""#), format!("kept\n{password}"));
    shop.site.ctl(&["uninstall", "--purge", "--yes"]).exits(0);
    assert!(
        shop.traces().is_empty() && !shop.site.path(DATA).exists() && !shop.site.path("var/lib/knarr/compose").exists()
    );
}

#[test]
fn an_upgrade_recreates_what_changed_and_a_failed_one_brings_all_back() {
    let shop = Shop::installed("");
    let files = || {
        shop.exec("web", "cat /version /uploads/file /scratch/file /www/written; wget -qO- http://db:8000/migrations")
    };
    shop.exec("web", "for file in /uploads/file /scratch/file /www/written; do printf ' mine ' >$file; done");
    let (before, traces) = (files(), shop.traces());

    shop.project.write("www/index.html", "bad").write("www/new", "").runnable("web", "bad");
    shop.build("2", "");
    let failed = shop.install("2", &[]).exits(1).says("service web is down (it exited with status 3)");
    failed.says("web | giving up").says("All is undone");
    // Compose runs the old migration again, as it does at every start.
    assert_eq!(files(), format!("{before}1"));
    assert_eq!(shop.page().as_deref(), Some("one"));
    assert!(!shop.site.path(&format!("{DATA}/project/www/new")).exists());
    assert_eq!(shop.traces().len(), traces.len());

    shop.project.write("www/index.html", "two").runnable("web", "2");
    shop.build("3", "");
    let upgrade = || drop(shop.install("3", &[]).exits(0).says("recreate migrate, web; restart cache, db"));
    assert_eq!(shop.changed_by(upgrade), ["migrate web", "cache db"]);
    assert_eq!((shop.page().unwrap(), files()), ("two".to_owned(), "2 mine  mine  mine 112".to_owned()));
    assert_eq!(shop.traces().len(), traces.len(), "the old image is gone");

    shop.site.ctl(&["rollback", "--yes"]).exits(2).says("--restore-data");
    shop.site.ctl(&["rollback", "--yes", "--restore-data"]).exits(0);
    assert_eq!((shop.page().unwrap(), files()), ("one".to_owned(), "1 mine  mine  mine 111".to_owned()));
}

#[test]
fn what_a_change_cannot_reach_keeps_running_and_keeps_its_data() {
    let shop = Shop::installed(WRITES);
    let configure = || drop(shop.site.ctl(&["configure", "--yes", "--set=GREETING=it's $5"]).exits(0));
    assert_eq!(shop.changed_by(configure), ["web", ""]);
    assert_eq!(shop.exec("web", r#"printf %s "$GREETING""#), "it's $5");

    shop.project.write("www/index.html", "two");
    shop.build("2", WRITES);
    let upgrade = || {
        let upgraded = shop.install("2", &[]).exits(0).says("stop shop/web and snapshot its data");
        upgraded.says("recreate web; leave running cache, db, migrate");
    };
    assert_eq!(shop.changed_by(upgrade), ["web", ""]);

    // The new `web` writes to the live `db`'s folder from outside, as a client would, and then fails.
    let rows = shop.site.path(&format!("{DATA}/volumes/rows"));
    shop.project.edit("compose.yaml", "echo serving;", "echo lost >/uploads/file; exit 1;");
    shop.project.program("note", format!("#!/bin/sh\necho during >{}/row\n", rows.display()));
    shop.build("3", &format!(r#"{WRITES} hooks: (check: ["note"]),"#));
    let [_, restarted] = shop.changed_by(|| drop(shop.install("3", &[]).exits(1).says("All is undone")));
    assert!(!restarted.contains("db") && !restarted.contains("cache"), "{restarted}");
    assert_eq!(shop.exec("db", "cat /data/row /data/seed"), "during\nfrom the image");
    assert_eq!(shop.exec("web", "ls /uploads; cat /www/index.html"), "two");

    let rollback = shop.site.ctl(&["rollback", "--yes", "--restore-data"]).exits(0);
    rollback.says("volumes/rows as it is, since that was in use and has no snapshot");
    assert_eq!((shop.page().unwrap(), shop.exec("db", "cat /data/row")), ("one".to_owned(), "during\n".to_owned()));
}

#[test]
fn an_edit_of_a_carried_file_is_never_lost() {
    let shop = Shop::new();
    shop.project.write("www/kept", "release").write("www/dropped", "release").write("www/sub/file", "release");
    shop.build("1", "");
    shop.install("1", &[]).exits(0);
    let outside = shop.project.path("outside");
    shop.project.write("outside/file", "not the app's");
    let edit = format!(
        "echo mine >/www/index.html; echo mine >/www/kept; rm -r /www/sub; busybox ln -s {} /www/sub",
        outside.display()
    );
    shop.exec("web", &edit);
    shop.site.ctl(&["status"]).says("www/index.html is edited");

    fs_err::remove_file(shop.project.path("www/dropped")).unwrap();
    shop.project.write("www/index.html", "two").write("www/sub/file", "new");
    shop.build("2", "");
    shop.install("2", &[]).exits(0).says("www/index.html is saved as");
    assert_eq!(
        shop.exec("web", "cd /www; cat index.html index.html.knarr-save kept sub/file; [ ! -e dropped ]"),
        "twomine\nmine\nnew"
    );
    assert_eq!(fs_err::read_to_string(outside.join("file")).unwrap(), "not the app's");
}

#[test]
fn a_site_has_an_override_of_its_own() {
    let (shop, port) = (Shop::installed(""), free_port());
    let with = |text: &str| {
        shop.project.write("override.yaml", text);
        shop.site.ctl(&[
            "configure",
            "--yes",
            &format!("--set-file=shop.override={}", shop.project.path("override.yaml").display()),
        ])
    };
    let refused = || {
        with("services: {web: {ports: 80}}").exits(1).says("with the site's override").says("services.web.ports");
        with("services: {more: {image: example.test/absent}}").exits(1).says("which the engine lacks");
    };
    assert_eq!(shop.changed_by(refused), ["", ""]);

    let moved = format!("\u{feff}services:\r\n  web:\r\n    ports: !override ['{port}:80']\r\n");
    assert_eq!(shop.changed_by(|| drop(with(&moved).exits(0)))[0], "web");
    shop.project.write("www/index.html", "two");
    shop.build("2", "");
    shop.install("2", &[]).exits(0);
    assert_eq!((get(port, "/").as_deref(), shop.page()), (Some("two"), None));
    shop.site.ctl(&["configure", "--yes", "--set=shop.override="]).exits(0);
    assert_eq!(shop.page().as_deref(), Some("two"));
}

#[test]
fn external_volumes_are_snapshotted_and_never_purged() {
    let shop = Shop::new();
    let [given, made] = ["given", "made"].map(|which| format!("{which}-{}", shop.port));
    engine(&["volume", "create", &given]).exits(0);
    let declared = format!(
        "volumes:\n  given: {{external: true, name: {given}}}\n  made: {{external: true, name: {made}}}\n  rows"
    );
    shop.project.edit(
        "compose.yaml",
        r#""./uploads:/uploads""#,
        r#""given:/uploads", "made:/data", "./uploads:/more""#,
    );
    shop.project.edit("compose.yaml", "volumes:\n  rows", &declared);
    shop.build("1", "");
    shop.install("1", &[])
        .exits(0)
        .says(&format!("create the external volume {made}"))
        .lacks(&format!("create the external volume {given}"));
    shop.exec("web", "echo mine >/uploads/file; echo mine >/data/file");

    shop.project.runnable("web", "bad");
    shop.build("2", "");
    shop.install("2", &[]).exits(1).says("All is undone");
    assert_eq!(shop.exec("web", "cat /uploads/file"), "mine\n");

    shop.site.ctl(&["uninstall", "--purge", "--yes"]).exits(0).says(&given);
    let folder = engine(&["volume", "inspect", "--format={{.Mountpoint}}", &given]).exits(0).stdout;
    assert_eq!(fs_err::read_to_string(format!("{}/file", folder.trim())).unwrap(), "mine\n");
    assert_eq!(shop.site.read(&format!("var/lib/knarr/external-volumes/{made}/file")), "mine\n");
}

#[test]
fn secrets_templates_and_hooks_reach_the_services() {
    let shop = Shop::new();
    let more = "    secrets: [from_variable, from_file]\n    env_file: env/cache.env\n    restart: unless-stopped";
    shop.project.edit("compose.yaml", "    restart: unless-stopped", more);
    let secrets = "secrets: {from_variable: {environment: PASSWORD}, from_file: {file: key.txt}}\nvolumes:\n  rows";
    shop.project.edit("compose.yaml", "volumes:\n  rows", secrets).write("key.txt", "the vendor's own");
    shop.project.write("env/cache.env", "CACHE_PASSWORD=the-vendors-own\nSIZE=3\n").write("page.in", "${{ GREETING }}");
    shop.project.program("bin/init", "#!/bin/sh\n\"$KNARR_COMPOSE\" run --rm --no-deps db touch /data/from-init\n");
    let fields = r#"templates: {"key.txt": Value("PASSWORD"), "www/index.html": Template("page.in")},
        services: {"cache": (env: {"CACHE_PASSWORD": "${{ PASSWORD }}"})}, hooks: (init: ["bin/init"]),"#;
    shop.build("1", fields);
    shop.install("1", &["--set=PASSWORD=first$x"]).exits(0);
    let seen = || shop.exec("cache", r#"cat /run/secrets/*; echo "$CACHE_PASSWORD" $SIZE"#);
    assert_eq!((seen(), shop.page().unwrap()), ("first$x".repeat(3) + " 3\n", "hello".to_owned()));
    shop.exec("db", "ls /data/from-init");

    shop.site.ctl(&["configure", "--yes", "--set=PASSWORD=canary-2", "--set=GREETING=hi"]).exits(0);
    assert_eq!((seen(), shop.page().unwrap()), ("canary-2".repeat(3) + " 3\n", "hi".to_owned()));
    let readable = format!(
        "cd {}; setpriv --reuid=1000 --regid=1000 --clear-groups grep -rsl canary-2 . || :",
        shop.site.root.display()
    );
    assert_eq!(shop.project.shell(&readable).exits(0).stdout, "");
}

#[test]
fn a_first_install_that_fails_leaves_nothing() {
    let shop = Shop::new();
    shop.project.edit("compose.yaml", ">>/data/migrations'", ">>/data/migrations; echo no such table; exit 7'");
    shop.build("1", "");
    shop.install("1", &[]).exits(1).says("migrate | no such table").says("All is undone");
    assert!(shop.traces().is_empty() && !shop.site.path(DATA).exists());
}
