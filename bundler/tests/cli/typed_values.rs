//! Values that take only some answers, and files that a site may leave out.

use crate::support::{Project, Site};

const VALUES: &str = r#""port": Port(default: 443), "workers": Number(default: 4, min: -1, max: 64),
    "mode": Choice(of: ["small", "large"], help: "The size"), "host": Text(pattern: "[a-z.]+", default: "korp"),
    "pin": Secret(pattern: "[0-9]{4}", default: "0000"), "ca": File(optional: true),"#;

fn release(project: &Project, version: &str, values: &str) -> std::path::PathBuf {
    let files = r#"files: {"conf": Template("conf.in"), "ca.pem": Value("ca")}"#;
    let app = format!(r#"App(exec: "/bin/sleep", args: [1000], {files})"#);
    project.write("conf.in", "${{ port }}|${{ workers }}|${{ mode }}|${{ host }}|${{ ca }}");
    project.manifest(version, &format!(r#"apps: {{"web": {app}}}, values: {{{values}}}"#));
    project.flow(r#"[InstallApp(spec: "web")]"#).build()
}

#[test]
fn a_wrong_answer_is_refused_with_what_was_expected() {
    let (project, site) = (Project::new(), Site::new());
    let file = release(&project, "1.0.0", VALUES);
    for (set, says) in [
        ("port=70000", r#"port must be a port from 1 to 65535, not "70000""#),
        ("port=0443", "with no leading zero"),
        ("workers=65", "workers must be a whole number from -1 to 64"),
        ("mode=huge", r#"mode must be one of "small", "large", not "huge""#),
        ("host=korp!", "host must be text that matches `[a-z.]+`"),
        ("pin=hush", "pin must be text that matches `[0-9]{4}`"),
    ] {
        site.install(&file, &project, &["--set", "mode=small", "--set", set]).exits(2).says(says).lacks("hush");
    }
    site.install(&file, &project, &[])
        .exits(2)
        .says(r#"--set mode=VALUE  The size; one of "small", "large""#)
        .lacks("ca=");
    assert!(!site.root.exists());
    site.run(&file, &["inspect"]).exits(0).says("workers: a whole number from -1 to 64").says("ca: optional file");
}

#[test]
fn an_earlier_answer_that_a_release_no_longer_takes_must_be_given_anew() {
    let (project, site) = (Project::new(), Site::new());
    site.install(&release(&project, "1.0.0", VALUES), &project, &["--set", "mode=large", "--set", "pin=7391"]).exits(0);
    // What was a secret is not shown, even by a release to which it is none.
    let narrower = VALUES.replace("large", "medium").replace("Secret(pattern: \"[0-9]", "Text(pattern: \"[0-1]");
    let (next, before) = (release(&project, "2.0.0", &narrower), site.read("var/lib/knarr/products/site/state.json"));
    let refusal = site.install(&next, &project, &[]).exits(2).says(r#"one of "small", "medium", not "large""#);
    refusal.says("earlier answers").says("pin must be").lacks("7391");
    assert_eq!(site.read("var/lib/knarr/products/site/state.json"), before);
    site.install(&next, &project, &["--set", "mode=medium", "--set", "pin=1010"]).exits(0);
    assert_eq!(site.read("etc/web/conf"), "443|4|medium|korp|");
}

#[test]
fn an_optional_file_is_written_only_while_it_is_given() {
    let (project, site) = (Project::new(), Site::new());
    site.install(&release(&project, "1.0.0", VALUES), &project, &["--set", "mode=small"]).exits(0);
    assert!(!site.path("etc/web/ca.pem").exists());
    let given = format!("ca={}", project.write("ca", "PEM").path("ca").display());
    site.ctl(&["configure", "--yes", "--set-file", &given]).exits(0);
    assert_eq!([site.read("etc/web/ca.pem"), site.read("etc/web/conf")], ["PEM", "443|4|small|korp|PEM"]);
    site.ctl(&["configure", "--yes", "--set", "ca="]).exits(0);
    assert!(!site.path("etc/web/ca.pem").exists());
}

#[test]
fn the_prompt_lists_the_choices_and_asks_again() {
    let (project, site) = (Project::new(), Site::new());
    release(&project, "1.0.0", VALUES);
    let seen = |text: &str| format!("until grep -q '{text}' screen; do sleep 0.1; done");
    let [asked, refused, planned, done] = ["The size", "must be", "Go ahead", "healthy[.]"].map(seen);
    let typing = format!("{asked}; echo huge; {refused}; echo 'large '; {planned}; echo y; {done}");
    let command = format!("./site.run --trust key.pub --root {}", site.root.display());
    let screen = project.shell(&format!(": >screen; ({typing}) | script -qefc '{command}' screen")).exits(0).stdout;
    assert_eq!(screen.matches(r#"mode (The size; one of "small", "large"): "#).count(), 2, "{screen}");
    assert_eq!(site.read("etc/web/conf"), "443|4|large|korp|");
}

#[test]
fn the_template_needs_no_site_and_reads_back() {
    let (project, site) = (Project::new(), Site::new());
    let odd = r#""motd": Text(default: " \"a\" #$b\nport=1", help: "First\nmode=large\rport=2"),"#;
    let file = release(&project, "1.0.0", &format!("{VALUES}{odd}"));
    let printed = site.run(&file, &["values", "--template"]).exits(0).lacks("0000");
    let template = printed.says("# The size\n# Type: one of \"small\", \"large\". It is required.\n#mode=\n").stdout;
    assert!(!site.root.exists());

    let install = |text: &str| {
        site.install(&file, &project, &["--values", project.write("site.env", text).path("site.env").to_str().unwrap()])
    };
    install(&template).exits(2).says("--set mode=VALUE");
    let filled = template.replace("#mode=", "mode=large").replace("#port=443", "port=8443").replace("#motd", "motd");
    install(&filled).exits(0);
    assert_eq!(site.read("etc/web/conf"), "8443|4|large|korp|");
    site.ctl(&["values", "--json"]).exits(0).says(r#""value":" \"a\" #$b\nport=1","secret":false,"default":false"#);
    assert_eq!(site.ctl(&["values", "--template"]).exits(0).stdout, template);
}
