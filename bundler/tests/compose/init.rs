//! `knarr init --compose`, on projects of the kinds that vendors ship.

use crate::support::Project;

impl Project {
    fn manifest_text(&self) -> String {
        fs_err::read_to_string(self.path("knarr.ron")).unwrap()
    }

    /// All that an installer of it holds, with one file standing in for each of these images.
    pub fn carried(&self, images: &[&str]) -> String {
        self.runnable("image", "1");
        let files = String::from_iter(images.iter().map(|image| format!("{image:?}: \"image\", ")));
        self.edit("knarr.ron", r#"flow: "flow.ron","#, &format!(r#"flow: "flow.ron", images: {{{files}}},"#)).build();
        let all = "./site.run extract --to out >/dev/null; rm -r out/images out/layers out/apps/*/.knarr/docker-compose 2>/dev/null || :
            find out -type f | sort | xargs tail -n +1";
        self.shell(all).exits(0).stdout
    }
}

#[test]
fn variables_become_values_and_no_secret_is_carried() {
    let project = Project::new();
    let compose = r#"
name: chat
services:
  db:
    image: postgres:${DB_TAG:?}
    environment: [POSTGRES_PASSWORD, "ROOT_PASSWORD=${DBROOT}", TZ]
    volumes: ["${DB_PATH}:/var/lib/postgresql/data"]
  app:
    image: example.test/chat:1
    environment:
      DSN: ${DSN}
      SITE: ${SITE:?}
      ADMIN: ${ADMIN:?}
      SMTP_PASSWORD: ${SMTP_PASSWORD}
      SECRET_KEY: ${SECRET_KEY:-insecure}
    ports: ["${HTTP_PORT:-80}:8000", "5140:5140/udp"]
    volumes: ["./conf:/etc/chat:ro", "./logs:/logs"]
    secrets: [api]
    depends_on: [db]
secrets: {api: {file: ./secrets/session.txt}}
"#;
    let variables = "\u{feff}# OLD_PASSWORD=canary-0\r\nDB_TAG=16\r\nTZ=UTC\r\nDB_PATH=./volumes/db\r\nPOSTGRES_PASSWORD=changeme\r\n\
        DBROOT='canary-1-Qz8'\r\nDSN=pg://chat:${POSTGRES_PASSWORD}@db/\r\nSITE=chat.example.com\r\nSMTP_PASSWORD=canary-2-Qz8\r\nUNUSED=canary-3\r\n";
    project.write("compose.yaml", compose).write(".env", variables).write("conf/chat.toml", "x = 1\n");
    project
        .write("volumes/db/PG_VERSION", "canary-4")
        .write("secrets/session.txt", "canary-5")
        .write("notes.txt", "canary-6");
    project.knarr(&["init", ".", "--compose", "compose.yaml"]).exits(0).says("for the services app, db");
    let manifest = project.manifest_text();
    for line in [
        r#"data: ["logs", "volumes/db"]"#,
        r#""ADMIN": Text(),"#,
        r#""SITE": Text(default: "chat.example.com"),"#,
        r#""HTTP_PORT": Port(default: 80),"#,
        r#""POSTGRES_PASSWORD": Secret(generate: true),"#,
        r#""SECRET_KEY": Secret(generate: true, length: 64),"#,
        r#""DBROOT": Secret(),"#,
        r#""SMTP_PASSWORD": Secret(),"#,
        r#""secrets/session.txt": Value("session"),"#,
        r#"// "app": (writes: ["db"]),"#,
    ] {
        assert!(manifest.contains(line), "{line} is not in {manifest}");
    }
    assert!(!manifest.contains("DB_TAG") && !manifest.contains("canary"), "{manifest}");
    let checked = project.check().exits(0).says("docker.io/library/postgres:16 is not pulled yet");
    checked.says("carried: compose.yaml, conf").says("the site's data, in folders: logs, volumes/db");
    let carried = project.carried(&["postgres:16", "example.test/chat:1"]);
    assert!(carried.contains("DSN=pg://chat:${POSTGRES_PASSWORD}@db/") && !carried.contains("canary"), "{carried}");
    project.shell("./site.run inspect").says("ports: ${{ HTTP_PORT }}, 5140/udp");
    assert_eq!(fs_err::read_to_string(project.path(".env")).unwrap(), variables);
}

#[test]
fn a_password_in_the_services_env_files_becomes_one_secret() {
    let project = Project::new();
    let service = |name: &str| format!("  {name}: {{image: example.test/a:1, env_file: env/{name}.env}}\n");
    project.write(
        "app/docker-compose.yml",
        format!("services:\n{}", ["web", "db", "queue", "cache"].map(service).concat()),
    );
    project.write(
        "app/env/web.env",
        "DB_PASSWORD=canary-db-1\nURL=redis://:canary-queue@queue\nCACHE_PASSWORD=canary-cache\nBASE=replace-me\n",
    );
    project.write("app/env/db.env", "POSTGRES_PASSWORD=canary-db-1\nPOSTGRES_DB=shop\n");
    project
        .write("app/env/queue.env", "REDIS_PASSWORD=canary-queue\n")
        .write("app/env/cache.env", "REDIS_PASSWORD=canary-cache\n");
    project.knarr(&["init", ".", "--compose", "app/docker-compose.yml"]).exits(0);
    let manifest = project.manifest_text();
    for (line, count) in [
        (r#"": "${{ POSTGRES_PASSWORD }}","#, 2),
        (r#"": "${{ CACHE_PASSWORD }}","#, 2),
        (r#""URL": "redis://:${{ REDIS_PASSWORD | url }}@queue","#, 1),
        ("Secret(generate: true)", 3),
        (r#""BASE": Text(),"#, 1),
    ] {
        assert_eq!(manifest.matches(line).count(), count, "{line} in {manifest}");
    }
    let carried = project.carried(&["example.test/a:1"]);
    assert!(carried.contains("POSTGRES_DB=shop") && !carried.contains("canary"), "{carried}");
}

#[test]
fn nothing_is_written_for_a_project_that_cannot_be_read_or_over_a_manifest() {
    let project = Project::new();
    project.knarr(&["init", "--compose"]).exits(2).says("there is no ./compose.yaml");
    project
        .write("compose.yaml", "services: {web: {image: a, portz: []}}")
        .knarr(&["init", "--compose"])
        .exits(2)
        .says("portz");
    assert!(!project.path("knarr.ron").exists());
    project
        .write("compose.yaml", "services: {web: {image: a}}")
        .write("compose.override.yml", "services: {db: {image: b}}");
    project.knarr(&["init", "--compose"]).exits(0).says("db, web");
    project.knarr(&["init", "--compose"]).exits(2).says("nothing was written");
}
