//! The logs that Knarr keeps, `logs` and `support`.

use std::process::Stdio;

use crate::support::{Project, Site, wait_until};

const SECRET: &str = "hush-hush-canary";

/// Each app runs the commands that are put into its data folder.
fn installed(apps: &[&str]) -> (Project, Site) {
    let (project, site) = (Project::new(), Site::new());
    let obey = "#!/bin/sh\ncd \"$KNARR_LOG_DIR\"; order=$KNARR_DATA_DIR/order\ntrap 'echo last words; exit' TERM\n\
                while sleep 0.02; do if [ -e \"$order\" ]; then . \"$order\"; rm \"$order\"; fi; done\n";
    project.program("app/obey", obey).write("app.conf.in", "port = 7\npassword = ${{ password }}\n");
    let fields = r#"bundle: "app", exec: "obey", env: {"PASSWORD": "${{ password }}"},
        files: {"app.conf": Template("app.conf.in"), "licence": Value("licence")}"#;
    let each = |form: &dyn Fn(&str) -> String| apps.iter().map(|app| form(app)).collect::<String>();
    let declared = each(&|app| format!("{app:?}: App({fields}),"));
    project.manifest("1.0.0", &format!(r#"apps: {{{declared}}}, values: {{"password": Secret(), "licence": File()}}"#));
    project.flow(&format!("[{}]", each(&|app| format!("InstallApp(spec: {app:?}),"))));
    project.write("licence", "for this\nsite alone\n");
    let given =
        [format!("--set=password={SECRET}"), format!("--set-file=licence={}", project.path("licence").display())];
    site.install(&project.build(), &project, &[&given[0], &given[1]]).exits(0);
    (project, site)
}

fn order(site: &Site, app: &str, script: &str) {
    let order = site.path(&format!("var/lib/{app}/order"));
    knarr::internal::fsx::write(&order, 0o644, script).unwrap();
    wait_until("the app has obeyed", || !order.exists());
}

fn say(site: &Site, app: &str, text: &str) {
    order(site, app, &format!("echo {text} >/dev/stdout"));
    wait_until("it is in the log", || site.read(&format!("var/log/{app}/service.log")).ends_with(&format!("{text}\n")));
}

#[test]
fn a_log_stays_within_its_size_while_no_command_runs_and_keeps_the_last_words() {
    let (_project, site) = installed(&["web"]);
    order(&site, "web", "seq -f %01000g 20000");
    site.ctl(&["stop"]).exits(0);
    let files = knarr::internal::fsx::entries(&site.path("var/log/web")).unwrap();
    let sizes = Vec::from_iter(files.iter().map(|file| file.metadata().unwrap().len()));
    assert!(sizes.len() == 2 && sizes.iter().all(|size| *size <= 8 << 20), "{files:?} {sizes:?}");
    let shown = site.ctl(&["logs", "-n", "6001"]).exits(0).stdout;
    let expected: String = (14_001..=20_000).map(|number| format!("web: {number:01000}\n")).collect();
    assert!(shown == expected + "web: last words\n", "{} lines", shown.lines().count());

    site.ctl(&["uninstall", "--purge", "--yes"]).exits(0);
    assert!(!site.path("opt/knarr").exists() && !site.path("var/log/web").exists());
}

#[test]
fn logs_are_merged_by_time_with_the_apps_own_files() {
    let (_project, site) = installed(&["db", "web"]);
    order(&site, "db", "mkdir old; printf '2020-01-01 09:00:00 ancient\\n  its trace\\n' >old/db.log");
    order(&site, "db", "echo timeless >plain; touch -d '2021-01-01 00:00Z' plain old/db.log");
    say(&site, "web", "one");
    say(&site, "db", "two");
    order(&site, "web", r#"printf '%s three %s\033[2J\n' "$(date +%FT%T.%N%:z)" "$PASSWORD" >access.log"#);
    say(&site, "web", "four");

    let shown = site.ctl(&["logs"]).exits(0).stdout;
    let lines: Vec<&str> = shown.lines().collect();
    let old = ["db/old/db.log: 2020-01-01 09:00:00 ancient", "db/old/db.log:   its trace", "db/plain: timeless"];
    assert_eq!([&lines[..3], &lines[3..5], &lines[6..]], [&old[..], &["web: one", "db: two"], &["web: four"]]);
    assert!(lines[5].starts_with("web/access.log: 20") && lines[5].ends_with(" three [secret]"), "{shown}");

    let json = site.ctl(&["logs", "--json"]).exits(0).stdout;
    let events: Vec<serde_json::Value> = json.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(events[2].to_string(), r#"{"v":1,"event":"log","source":"db/plain","line":"timeless"}"#);
    let two = events[4]["time"].as_str().unwrap();
    site.ctl(&["logs", "-t", "db"]).says(&format!("{two} db: two\n")).says(&format!("{:27} db/plain: timeless", "-"));
    assert_eq!(site.ctl(&["logs", "--since", two]).exits(0).text().lines().collect::<Vec<_>>(), lines[4..]);
    assert_eq!(site.ctl(&["logs", "--since", "2h"]).exits(0).text().lines().collect::<Vec<_>>(), lines[3..]);
    site.ctl(&["logs", "--since", "2020-06-01"]).lacks("ancient").says("timeless").says("may be older than --since");
    site.ctl(&["logs", "--since", "soon"]).exits(2).says("give an age such as 10m");

    // A time with no zone is in the machine's own.
    let mut in_tokyo =
        site.command(site.path("usr/local/sbin/site-ctl"), &["logs", "-t", "--since", "2020-01-01 8:59"]);
    crate::support::run(in_tokyo.env("TZ", "JST-9")).says("2020-01-01T00:00:00.000000Z db/old/db.log: 2020");

    site.append("etc/web/app.conf", "typed = unknown-to-knarr");
    (site.ctl(&["support"]).exits(0).lacks(SECRET).lacks("site alone").lacks("unknown-to-knarr"))
        .says("== Configuration of db: app.conf\nport = 7\npassword = [secret]\n")
        .says("== Configuration of web: app.conf, without the edit on site\n")
        .says("(20 bytes: the value licence)")
        .says("PASSWORD=[secret]")
        .says(&format!("== Log of db\n{two} two\n"))
        .says("== Log of db/plain\ntimeless\n");
    site.ctl(&["configure", "--yes", "--set", "password=q7z"]).exits(0);
    site.ctl(&["support"]).exits(0).lacks("q7z").says("too short to be taken out");
}

#[test]
fn only_plain_text_files_of_the_log_folder_are_read_and_followed() {
    let (project, site) = installed(&["web"]);
    project.write("private/file", "for root alone\n");
    let private = project.path("private").display().to_string();
    order(&site, "web", &format!("ln -s {private} folder; ln -s {private}/file link; ln {private}/file twin"));
    order(&site, "web", "mkfifo pipe; echo packed | gzip >a.log.2.gz; head -c 99 /dev/zero >core; echo old >a.log");
    for command in ["logs", "support"] {
        let shown = site.ctl(&[command]).exits(0).lacks("for root alone").says("links, mounts and special files: ");
        ["folder", "link", "twin", "pipe", "a.log.2.gz", "core"]
            .into_iter()
            .fold(shown, |shown, name| shown.says(name));
    }

    let mut follow = site.command(site.path("usr/local/sbin/site-ctl"), &["logs", "-f", "-n0"]);
    let output = std::fs::File::create(project.path("followed")).unwrap();
    let mut follower = follow.stdout(output).stderr(Stdio::null()).spawn().unwrap();
    let followed = || std::fs::read_to_string(project.path("followed")).unwrap();
    wait_until("both are followed", || {
        order(&site, "web", "echo ping; echo ping >>a.log");
        followed().contains("web: ping") && followed().contains("web/a.log: ping")
    });
    order(&site, "web", &format!("echo more >>{private}/file; mv a.log a.log.1; echo new $PASSWORD >a.log"));
    order(&site, "web", "echo before; sleep 0.1; mv service.log service.log.old; echo after");
    wait_until("the new files are followed", || {
        followed().contains("a.log: new [secret]\n") && followed().contains("web: after\n")
    });
    follower.kill().and_then(|()| follower.wait()).unwrap();
    assert!(followed().contains("web: before\n") && !followed().contains("more") && !followed().contains(": old"));
}

#[test]
fn a_child_that_has_left_no_other_trace_is_known_by_its_output() {
    let (project, site) = installed(&["web"]);
    let main = site.read("var/lib/knarr/services/detached/web/pid").lines().nth(1).unwrap().to_owned();
    order(&site, "web", "env -i sleep 600 &");
    let main = main.split(' ').next().unwrap();
    project.shell(&format!("kill -KILL {main}")).exits(0);
    wait_until("the crash is noticed", || site.ctl(&["status"]).code == Some(1));
    site.ctl(&["stop"]).exits(0);
    assert_eq!(site.processes(), [""; 0]);
}
