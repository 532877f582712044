//! Mistakes in values and in their use.

use super::{finds, project};

#[test]
fn a_default_must_be_an_answer_and_some_answer_must_fit() {
    let fields = r#"apps: {"a": App(bundle: "app", exec: "run")}, values: {
        "a": Port(default: 0),
        "b": Number(default: 65, max: 64),
        "c": Number(min: 2, max: 1),
        "d": Number(min: "1"),
        "e": Choice(of: ["small", 2], default: "large"),
        "f": Choice(of: []),
        "g": Choice(),
        "h": Text(pattern: "[a-z"),
        "i": Text(pattern: "[a-z]+", default: "A"),
        "j": Secret(pattern: "[a-z]+", generate: true),
    }"#;
    let expected = [
        "0 => the default must be a port from 1 to 65535",
        "65 => the default must be a whole number of at most 64",
        "Number => `min` is above `max`",
        "1 => expected a whole number",
        r#"large => the default must be one of "small", "2""#,
        "[] => at least one choice",
        "Choice => needs the field `of`",
        "[a-z => is not a regular expression",
        "A => the default must be text that matches",
        "Secret => give `pattern` or `generate`, not both",
    ];
    finds(&project(fields, r#"[InstallApp(spec: "a")]"#), &expected);
}

#[test]
fn free_text_in_a_structured_template_wants_a_filter() {
    let files =
        ["a.yml", "b.json", "c.toml", "d", "e", "f.txt"].map(|it| format!("{it:?}: Template({it:?}),")).concat();
    let values =
        r#"values: {"pin": Secret(generate: true), "site": Text(), "port": Port(), "host": Text(pattern: "a+")}"#;
    let fields = format!(r#"apps: {{"a": App(bundle: "app", exec: "run", files: {{{files}}})}}, {values}"#);
    let project = project(&fields, r#"[InstallApp(spec: "a")]"#);
    project
        .write("a.yml", "a: ${{ site | json }}\nb: ${{ host }}:${{ port }}${{ data_dir }}\nc: ${{ pin }}${{ pin }}")
        .write("b.json", r#"["${{ site | json }}", "db://${{ pin | url }}@host", "$${{ pin }}"]"#)
        .write("c.toml", r#"a = "${{ site }}""#)
        .write("d", "#!/usr/bin/env bash\necho ${{ site }}")
        .write("e", "<?xml version='1.0'?>\n<a b='${{ pin | xml }}'>${{ site }}</a>")
        .write("f.txt", "${{ site }} ${{ site | yaml }}");
    let expected = [
        "?${{ pin }} => this YAML file; write `${{ pin | json }}`",
        "?${{ site | json }} => remove those around it",
        "?${{ site }} => this TOML file; write `${{ site | json }}`",
        "?${{ site }} => this shell file; write `${{ site | shell }}`",
        "?${{ site }} => this XML file; write `${{ site | xml }}`",
        "${{ site | yaml }} => is no filter; use one of json, shell, xml, url",
    ];
    finds(&project, &expected);
}

#[test]
fn a_certificate_has_public_names_and_is_used_by_its_parts() {
    let fields = r#"apps: {"a": App(bundle: "app", exec: "run", args: ["${{ tls.key }}", "${{ tls.cert }}"],
        env: {"A": "${{ tls.crt }}", "B": "${{ tls.key }}"}, files: {"whole": Value("tls"), "ca": Value("tls.ca")})},
        values: {"pin": Secret(), "host": Text(),
        "tls": Certificate(names: ["${{ host }}", "${{ hots }}", "${{ pin }}", "a.test:443", "*.a.test", "::1"]),
        "tls.chain": File(),
        "registry": Certificate(names: []),
    }"#;
    let expected = [
        "${{ tls.key }} => `tls.key` is a secret",
        "${{ tls.crt }} => use `tls.cert`, `tls.key` or `tls.ca`",
        "tls => `tls` is a certificate",
        "${{ hots }} => did you mean `host`?",
        "${{ pin }} => every client sees",
        "a.test:443 => is no host name or IP address",
        "tls.chain => belongs to the certificate `tls`",
        "registry => is a setting already",
        "[] => at least one host name",
    ];
    finds(&project(fields, r#"[InstallApp(spec: "a")]"#), &expected);
}
