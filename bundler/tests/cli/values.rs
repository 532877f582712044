//! Values, secrets, and the event stream.

use std::process::Command;

use serde_json::Value;

use crate::support::shop::{Flaw, Shop};
use crate::support::{INSTALLER_PID, Project, Site, free_port, run};

fn project() -> Project {
    let project = Project::new();
    let app = project.web_app("web", free_port(), "up");
    project.write("conf.in", "${{ a }}|${{ b }}|${{ c }}|${{ pin }}|$${{ a }}");
    let values = r#""a": Text(default: "default"), "b": Text(help: "The bee"), "c": Text(default: "sea"), "pin": Secret(), "blob": File()"#;
    let files = r#"files: {"sub/conf": Template("conf.in"), "blob": Value("blob")}"#;
    project.manifest("1.0.0", &format!(r#"apps: {{"web": App({app} {files})}}, values: {{{values}}}"#));
    project.flow(r#"[InstallApp(spec: "web")]"#).write("blob", b"\xff\0\r\n").build();
    project
}

fn install(project: &Project, site: &Site, more: &[&str]) -> crate::support::Outcome {
    let words = [&["install", "--yes", "--trust", "key.pub"], more].concat();
    run(site.command(project.path("site.run"), &words).current_dir(project.path("")))
}

#[test]
fn a_value_comes_from_set_then_the_file_then_the_last_answer_then_the_default() {
    let (project, site) = (project(), Site::new());
    project
        .write("answers", "\u{feff}# saved on Windows\r\n\r\na=file\r\nb=file = $${{ c }}\r\n")
        .write("pin", "1234\r\n");
    install(
        &project,
        &site,
        &["--values", "answers", "--set", "a=set", "--set-file", "pin=pin", "--set-file", "blob=blob"],
    )
    .exits(0);
    assert_eq!(site.read("etc/web/sub/conf"), "set|file = $${{ c }}|sea|1234|${{ a }}");
    assert_eq!(std::fs::read(site.path("etc/web/blob")).unwrap(), b"\xff\0\r\n");
    install(&project, &site, &["--set", "b="]).exits(0).says("value b: set to \"\"");
    assert_eq!(site.read("etc/web/sub/conf"), "set||sea|1234|${{ a }}");
    assert_eq!(site.ctl(&["values"]).exits(0).stdout, "a=set\nb=\nblob=[4 bytes]\nc=sea\npin=[secret]\n");
    site.ctl(&["values", "--reveal"]).exits(0).says("pin=1234");
}

#[test]
fn a_values_file_is_a_dotenv_file_in_utf_8_or_utf_16() {
    let (project, site) = (project(), Site::new());
    let text =
        "\u{feff}export a=å # the first\r\nb = \" x\\ty \"  \r\npin: '$1 #2'\r\nblob=\"-----A-----\r\nQQ==\r\n\"\r\n";
    let utf_16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<u8>>();
    project.write("plain", text).write("little", utf_16(u16::to_le_bytes)).write("big", utf_16(u16::to_be_bytes));
    for file in ["little", "big", "plain"] {
        install(&project, &site, &["--values", file]).exits(0);
        assert_eq!(site.read("etc/web/sub/conf"), "å| x\ty |sea|$1 #2|${{ a }}", "{file}");
        assert_eq!(site.read("etc/web/blob"), "-----A-----\nQQ==\n", "{file}");
    }
}

#[test]
fn bad_answers_are_named_and_change_nothing() {
    let (project, site) = (project(), Site::new());
    project
        .write("twice", "a=1\na=2\n")
        .write("quoted", "\na=\"1\"2\"\n")
        .write("bare", "a\n")
        .write("cr", "# x\ra=1\r")
        .write("latin", b"a=\xe5\n")
        .write("unmarked", b"a\0=\0x\0")
        .write("big", vec![b'x'; (1 << 20) + 1]);
    install(&project, &site, &[])
        .exits(2)
        .says("--set b=VALUE  The bee")
        .says("--set pin=VALUE")
        .says("--set-file blob=PATH");
    for (words, says) in [
        (["--set", "pim=1"], "did you mean `pin`?"),
        (["--set", "blob=blob"], "use --set-file blob=blob"),
        (["--values", "twice"], "line 2: a is given twice"),
        (["--values", "quoted"], "line 2: the quotes of a do not close"),
        (["--values", "cr"], "end in CR alone"),
        (["--values", "latin"], "latin is not UTF-8 text"),
        (["--values", "unmarked"], "unmarked is not UTF-8 text"),
        (["--values", "bare"], "line 1: write NAME=VALUE"),
        (["--set-file", "blob=big"], "larger than 1 MiB"),
    ] {
        install(&project, &site, &words).exits(2).says(says);
    }
    assert!(!site.root.exists());
}

#[test]
fn a_terminal_is_asked_for_what_is_missing_and_sees_bars() {
    let (project, site) = (project(), Site::new());
    // Each answer is typed once its question shows, as a person would.
    let answer = |question: &str, text: &str| {
        format!("until grep -q '{question}' screen; do sleep 0.1; done; sleep 1; echo '{text}'; ")
    };
    let typing = [
        answer("The bee", "buzz"),
        answer("Path of the file", "blob"),
        answer("not shown", "hush-hush"),
        answer("Go ahead", "y"),
    ]
    .concat();
    let command = format!("TERM=xterm ./site.run --trust key.pub --root {}", site.root.display());
    project.shell(&format!(": >screen; ({typing} until grep -q 'healthy[.]' screen; do sleep 0.1; done) | script -qefc '{command}' screen")).exits(0).says("\u{1b}[").lacks("hush-hush");
    assert_eq!(site.read("etc/web/sub/conf"), "default|buzz|sea|hush-hush|${{ a }}");
}

#[test]
fn a_secret_is_only_in_files_that_others_cannot_read() {
    let (shop, site, canary) = (Shop::new(), Site::new(), "canary-5ecret");
    shop.project.write("secret", canary);
    let set = format!("password={}", shop.project.path("secret").display());
    let mut said =
        site.install(&shop.release("1.0.0", Flaw::None), &shop.project, &["--set-file", &set]).exits(0).text();
    // Killed by its own hook, an upgrade leaves its journal behind.
    let second = shop.release("2.0.0", Flaw::None);
    shop.project
        .program("web/hook", format!("#!/bin/sh\necho $PASSWORD; kill -KILL {INSTALLER_PID}\n"))
        .build_as("2.0.0.run");
    said += &site.install(&second, &shop.project, &["--json"]).text();
    assert!(site.read("var/lib/knarr/products/site/journal").contains("Stamp"));
    for words in [&["status", "--json"][..], &["logs"], &["values", "--json"], &["history"], &["support"]] {
        said += &site.ctl(words).text();
    }
    said += &site
        .processes()
        .iter()
        .map(|id| std::fs::read_to_string(format!("/proc/{id}/cmdline")).unwrap_or_default())
        .collect::<String>();
    assert!(!said.contains(canary), "{said}");

    let holders = run(Command::new("grep").args(["-rl", canary, "."]).current_dir(&site.root)).stdout;
    for file in holders.lines().map(|file| file.trim_start_matches("./")) {
        assert!(
            site.listing().contains(&format!("{file} 600")) && !file.contains("journal") && !file.contains(".log"),
            "{file}"
        );
    }
    assert!(holders.contains("state.json"));
}

#[test]
fn json_is_a_stream_of_the_documented_events() {
    let (shop, site) = (Shop::new(), Site::new());
    let parse = |text: String| text.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>();
    let mut events =
        parse(site.install(&shop.release("1.0.0", Flaw::None), &shop.project, &["--json"]).exits(0).stdout);
    let steps: Vec<_> =
        events.iter().filter(|event| event["event"] == "step").map(|event| event["kind"].clone()).collect();
    assert_eq!(steps, ["InstallApp", "Stamp", "InstallApp"]);
    assert_eq!((&events.last().unwrap()["event"], &events.last().unwrap()["ok"]), (&"result".into(), &true.into()));
    events
        .extend(parse(site.install(&shop.release("2.0.0", Flaw::Health), &shop.project, &["--json"]).exits(1).stdout));
    assert_eq!(events.last().unwrap()["exit_code"], 1);
    for command in ["status", "values", "history", "support", "logs"] {
        events.extend(parse(site.ctl(&[command, "--json"]).exits(0).stdout));
    }
    for command in ["verify", "inspect", "plan"] {
        events.extend(parse(site.run(shop.project.path("1.0.0.run"), &[command, "--json"]).exits(0).stdout));
    }

    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/json.md")).unwrap();
    for event in &events {
        assert_eq!(event["v"], 1);
        let name = event["event"].as_str().unwrap();
        assert!(page.contains(&format!("| `{name}`")), "docs/json.md lacks the event {name}");
        let mut fields = event.as_object().unwrap().keys();
        assert_eq!(
            fields.find(|field| !page.contains(&format!("`{field}`"))),
            None,
            "docs/json.md lacks a field of {name}"
        );
    }
}

#[test]
fn a_filter_keeps_a_secret_text_and_out_of_the_logs() {
    let (project, site, secret) = (Project::new(), Site::new(), "hush\"'<&\nhush: $(true)");
    project
        .write("conf.in", "${{ pin | json }} ${{ pin|xml }} ${{ pin | url }}\n")
        .write("script.in", "pin=${{ pin | shell }}\n");
    let script =
        r#"cd $KNARR_CONFIG_DIR; . ./script; printf %s "$pin" >$KNARR_DATA_DIR/pin; cat conf script; echo over"#;
    project.program("web/serve", format!("#!/bin/sh\n{script}; exec sleep 1000\n"));
    let app =
        r#"App(bundle: "web", exec: "serve", files: {"conf": Template("conf.in"), "script": Template("script.in")})"#;
    project.manifest("1.0.0", &format!(r#"apps: {{"web": {app}}}, values: {{"pin": Secret()}}"#));
    project.flow(r#"[InstallApp(spec: "web")]"#).build();

    install(&project, &site, &["--set", "pin=hush\x01"]).exits(2).says("`pin | xml`: it holds a control").lacks("hush");
    assert!(!site.path("etc/web").exists());
    install(&project, &site, &["--set", &format!("pin={secret}")]).exits(0);
    crate::support::wait_until("the app has printed its files", || site.ctl(&["logs"]).text().contains("over"));
    assert_eq!(site.read("var/lib/web/pin"), secret);
    let conf = r#""hush\"'<&\nhush: $(true)" hush&quot;&apos;&lt;&amp;&#10;hush: $(true) hush%22%27%3C%26%0Ahush%3A%20%24%28true%29"#;
    assert_eq!(site.read("etc/web/conf").trim_end(), conf);
    assert!(site.listing().contains("etc/web/conf 600"));
    site.ctl(&["logs"]).exits(0).says(r#""[secret]" [secret] [secret]"#).lacks("hush");
}

#[test]
fn a_value_that_no_program_could_be_given_is_refused_and_the_longest_other_works() {
    let (project, site) = (Project::new(), Site::new());
    project.program("web/serve", "#!/bin/sh\nexec sleep 1000\n").flow(r#"[InstallApp(spec: "web")]"#);
    let app = r#"App(bundle: "web", exec: "serve", args: ["${{ word }}"], env: {"CA": "${{ ca }}"})"#;
    let values = r#""ca": File(secret: true, default: ""), "word": Text(default: "")"#;
    project.manifest("1.0.0", &format!(r#"apps: {{"web": {app}}}, values: {{{values}}}"#)).build();
    let digits = |bytes| (0..).flat_map(|number: u32| number.to_string().into_bytes()).take(bytes).collect::<Vec<_>>();
    project.write("huge", digits(200_000)).write("long", digits(131_069)).write("longest", digits(131_068));
    install(&project, &site, &["--set-file", "ca=long"]).exits(2).says("the variable CA would take 131072 bytes");
    install(&project, &site, &["--set-file", "word=huge"]).exits(2).says("an argument would take 200000 bytes");
    assert!(!site.path("etc/web").exists());
    install(&project, &site, &["--set-file", "ca=longest"]).exits(0);
}

#[test]
fn values_may_come_through_a_pipe() {
    let (project, site) = (Project::web(free_port(), "up"), Site::new());
    project.edit("knarr.ron", "apps:", r#"values: {"place": Text(default: "home")}, apps:"#).build();
    let install = format!("./site.run install --yes --trust key.pub --root '{}'", site.root.display());
    project.shell(&format!("echo place=north | {install} --values /dev/stdin")).exits(0);
    site.ctl(&["values"]).says("north");
}
