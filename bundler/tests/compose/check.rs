//! What `check` says of a project, and what is carried of it.

use crate::support::Project;

fn project(compose: &str, fields: &str, values: &str) -> Project {
    let project = Project::new();
    project.write("compose.yaml", compose).flow(r#"[InstallApp(spec: "shop")]"#);
    project.manifest("1", &format!(r#"apps: {{"shop": Compose({fields})}}, values: {{{values}}},"#));
    project
}

fn with_service(settings: &str, fields: &str, values: &str) -> Project {
    project(&format!("services:\n  web: {{image: 'example.test/web:${{TAG:-1}}', {settings}}}\n"), fields, values)
}

#[test]
fn it_names_what_the_vendor_must_decide_or_supply() {
    for (settings, fields, values, message) in [
        ("volumes: ['./db:/db', './a.conf:/a:ro']", "", "", "the project's folder lacks: a.conf, db"),
        ("volumes: ['./db:/db']", r#"data: ["dbs"]"#, "", "no service mounts this; did you mean `db`?"),
        ("environment: {A: '${A:?}', B: '${B?}'}", "", "", "the project requires the variables A, B"),
        (
            "environment: [DB_PASSWORD]",
            "",
            "",
            r#"DB_PASSWORD in .env looks secret, and so is not carried; add "DB_PASSWORD": Secret"#,
        ),
        ("env_file: web.env", "", "", "API_TOKEN in web.env looks secret, and so is not carried; give it to web"),
        ("volumes: ['./.env:/app/.env'], environment: [DB_PASSWORD]", "", "", "a service mounts that file"),
        (
            "volumes: ['./conf:/conf'], environment: [DB_PASSWORD]",
            "",
            r#""DB_PASSWORD": Secret()"#,
            "your DB_PASSWORD is written in conf/app.ini too",
        ),
        ("init: true", "", r#""TAG": Text(default: "1")"#, "which the build fixes"),
        ("init: true", r#"services: {"webs": (writes: [])}"#, "", "no service `webs`; did you mean `web`?"),
        ("init: true", r#"services: {"web": (env: {"A": "${{ a }}"})}"#, "", "`a` is not among the `values`"),
        ("init: true", r#"hooks: (init: ["bin/init"])"#, "", "has no file `bin/init`"),
        ("init: true", r#"program: "compose.yaml""#, "", "this is no static program"),
        ("init: true", r#"files: ["compose.yml"]"#, "", "did you mean `compose.yaml`?"),
        ("init: true", r#"exec: "run""#, "", "Compose has no field `exec`"),
        ("env_file: absent.env", "", "", "absent.env"),
        ("profiles: [extra]", "", "", "the project has no service"),
    ] {
        let project = with_service(settings, fields, values);
        project.write(".env", "DB_PASSWORD=canary-Qz8w\n").write("web.env", "API_TOKEN=canary\n");
        project.write("conf/app.ini", "password = canary-Qz8w\n").check().exits(2).says(message).lacks("canary");
    }
    let secret = project("services: {web: {image: a, secrets: [key]}}\nsecrets: {key: {file: key.txt}}", "", "");
    secret.write("key.txt", "").check().exits(2).says("the project's secrets in key.txt are not carried");
    secret.edit("knarr.ron", "Compose(", r#"Compose(public: ["key.txt"]"#).check().exits(0);
    let literal = with_service("environment: {DB_PASSWORD: hunter2, A: '${UNSET}'}", "", "").check().exits(0);
    literal.says("DB_PASSWORD of web is written in a Compose file").says("nothing sets the variables UNSET");
}

#[test]
fn the_vendor_and_the_officer_see_all_that_reaches_beyond_the_containers() {
    let compose = "
services:
  web:
    image: example.test/web:1
    privileged: true
    network_mode: host
    cap_add: [NET_ADMIN]
    volumes: ['/etc/localtime:/etc/localtime:ro', '/srv/share:/share', '/var/run/docker.sock:/d.sock', 'big:/big']
volumes: {big: {external: true, name: theirs}}";
    let project = project(compose, "", "");
    let checked = project.check().exits(0).lacks("no static program").lacks("env files").text();
    project.carried(&["example.test/web:1"]);
    let shown =
        ["inspect", "plan --trust key.pub --root root"].map(|it| project.shell(&format!("./site.run {it}")).text());
    for text in shown.iter().chain([&checked]) {
        for fact in [
            "service web has privileges: privileged, network_mode host, cap_add NET_ADMIN",
            "service web can read the host path /etc/localtime",
            "service web can write the host path /srv/share, which is in no snapshot",
            "service web mounts the engine's socket /var/run/docker.sock",
            "the external volume theirs is used, and is never deleted",
        ] {
            assert!(text.contains(fact), "{fact} is not in {text}");
        }
    }
}

#[test]
fn what_other_files_name_is_carried_too_and_builds_are_reproducible() {
    let project = project("", r#"files: ["deploy/compose.yaml"], profiles: ["extra"]"#, "");
    let compose = "include: [more/compose.yaml]
services:
  web: {extends: {file: base.yaml, service: base}, volumes: ['../shared:/shared:ro'], profiles: [extra]}";
    project
        .write("deploy/compose.yaml", compose)
        .write("deploy/.env", "FOLDER=./env\n")
        .write("shared/file", "from above");
    project.write(
        "deploy/base.yaml",
        "services: {base: {image: example.test/a:1, env_file: [{path: '${FOLDER}/a.env'}]}}",
    );
    project.write("deploy/more/compose.yaml", "services: {db: {image: example.test/a:1, env_file: db.env}}");
    project.write("deploy/env/a.env", "A=extended\n").write("deploy/more/db.env", "B=included\n");
    let carried = project.carried(&["example.test/a:1"]);
    assert!(["from above", "A=extended", "B=included"].iter().all(|text| carried.contains(text)), "{carried}");
    project.shell("mkdir copy; cp -R deploy shared image *.ron copy/; chmod -R go-rwx copy").exits(0);
    project.knarr(&["build", "copy", "--key=key", "-o", "again.run"]).exits(0);
    project.shell("cmp site.run again.run").exits(0);
}

#[test]
fn the_signing_key_is_not_carried_with_a_mounted_folder() {
    let project = with_service("volumes: ['.:/app']", "", "");
    project.runnable("image", "1");
    project.edit("knarr.ron", "values:", r#"images: {"example.test/web:1": "image"}, values:"#);
    project.knarr(&["build", "--key=key", "-o", "/tmp/never.run"]).exits(2).says("would be packed");
}
