//! Substitution in a cloud-config, judged by PyYAML, the parser that cloud-init uses.

use knarr::internal::process::Command;
use knarr::internal::product::cloud_config::{check, expand, packages, wants_network};

/// What PyYAML makes of a text, as Python prints it.
fn meaning(yaml: &str) -> String {
    let program = "import sys, yaml; print(ascii(yaml.safe_load(sys.argv[1])))";
    let mut python = Command::new("/usr/bin/python3");
    python
        .args(["-X", "utf8", "-c", program, yaml])
        .run()
        .unwrap_or_else(|error| panic!("{error:#}\nThis test needs python3-yaml. The text was:\n{yaml}"))
}

fn with_value(config: &str, value: &str) -> String {
    expand(config, &mut |_| Ok(value.to_owned())).unwrap()
}

#[test]
fn all_that_is_not_substituted_keeps_its_meaning() {
    let config = r#"#cloud-config
# ${{ not closed, in a comment
hostname: NAME
old: [yes, No, on, 0644, "0644", 1_000, 12:30:45, 1e3, 1.5, 2001-01-01, ~, null, '', 0o17, http://a:80/b]
empty:
base: &base {shell: /bin/sh, groups: [], sudo: {}}
users:
- <<: *base
  name: &name "å\tb\u2028"
- [*name, [nested], {*name : 1}]
-
tagged: [!!str 12, !!binary aGk=, !!float 1, !!set {a}, !!str ]
literal: |+
  one "two" \
    three

folded: >-
  a
  b
long: a plain
  scalar, with # a comment
spaced: first

  second
&key key: -x
lists: [
  a, b,
]
1: 'it''s'
"#;
    let expanded = with_value(&config.replace("NAME", "${{ name }}"), "web");
    assert!(expanded.starts_with("#cloud-config\n"));
    assert_eq!(meaning(&expanded), meaning(&config.replace("NAME", "web")));
}

#[test]
fn a_value_stays_one_string() {
    let config = "#cloud-config\na: ${{ x }}\nb: [echo, ${{x}}, $${{ x }}]\nc: |\n  <${{ x }}>\n${{ x }}: '${{ x }}'\n";
    for value in ["yes", "0644", "", "<<", "a\nruncmd: [reboot]", "\"]}, '#\\", "*a &b !c", "å\u{85}\r${{ y }}"] {
        let json = serde_json::json!({"a": value, "b": ["echo", value, "${{ x }}"], "c": format!("<{value}>\n"), value: value});
        let expected = json.to_string().replace('\u{85}', "\\x85");
        assert_eq!(meaning(&with_value(config, value)), meaning(&expected), "{value:?}");
    }
}

#[test]
fn a_config_with_nothing_to_substitute_is_untouched() {
    assert_eq!(with_value("\u{feff}#cloud-config\r\n# why\r\na:   [1]", ""), "#cloud-config\n# why\na:   [1]");
}

#[test]
fn packages_and_network_keys_are_found() {
    let config = "packages: [a, [b, '1.0'], c=2, {apt: [d, [e, 3]]}]\npackage_update: yes\npackage_upgrade: False";
    assert_eq!(packages(config).unwrap(), ["a", "b", "c", "d", "e"]);
    assert_eq!(wants_network(config).unwrap(), ["package_update"]);
    assert!(packages("#cloud-config\npackages:\n").unwrap().is_empty());
}

#[test]
fn what_cloud_init_would_lose_is_refused() {
    check("#cloud-config\n").unwrap();
    for (config, cause) in [
        ("hostname: a", "first line"),
        ("#cloud-config\na: [", "not YAML"),
        ("#cloud-config\n- a", "is a map"),
        ("#cloud-config\na: 1\na: 2", "twice"),
        ("#cloud-config\na: 1\n---\nb: 2", "one YAML document"),
    ] {
        assert!(check(config).unwrap_err().to_string().contains(cause), "{config}");
    }
}

#[test]
fn later_lines_of_lists_and_strings_need_no_indentation() {
    for body in [
        "runcmd: [\n  \"date\",\n  NAME\n]\npackages: [\na,\n[b, '1'],\nc\n]\n",
        "users:\n  - name: NAME\n    groups: [a,\nb]\n    env: {\n\"x\": 1,\n y: [\n2]\n}\nlast: |\n  kept\n   so\n",
        "é: \"one \\\"\ntwo \\\n three\n\nfour\"\nb:\n  c: 'it''s\nso\n'\nd: NAME\n",
    ] {
        let config = format!("#cloud-config\n{body}");
        check(&config).unwrap();
        let expanded = with_value(&config.replace("NAME", "${{ name }}"), "web");
        assert_eq!(meaning(&expanded), meaning(&config.replace("NAME", "web")));
    }
    assert_eq!(packages("packages: [\na,\n[b, '1'],\nc\n]\n").unwrap(), ["a", "b", "c"]);
    assert!(check("#cloud-config\na: [\nb: 1\nc: 2\n").is_err());
}

#[test]
fn the_header_is_matched_as_cloud_init_matches_it() {
    for header in [
        "#Cloud-Config",
        "\n#cloud-config # web",
        "## template: jinja\n#cloud-config",
        "##template:Jinja\n\n#cloud-config",
    ] {
        check(&format!("{header}\na: 1\n")).unwrap();
    }
    for header in ["#cloud-config-archive", "#!/bin/sh", "## template: jinja", "## template: basic\n#cloud-config"] {
        assert!(check(&format!("{header}\na: 1\n")).unwrap_err().to_string().contains("first line"), "{header}");
    }
}

const JINJA: &str = r#"
## template: jinja
#cloud-config
# ${{ in a comment }}
{% set greeting = "up" %}
hostname: ${{ x }}
final_message: "{{ greeting }} {{ v1["id"] }} at ${{ x }}"
packages:
  - curl
  - tools-{{ v1.id }}
{% if v1.id == "i-1" %}
  - apache2
{% else %}
  - httpd
package_update: true
{% endif %}
runcmd:
  - {% raw %}docker ps --format '{{.ID}}' {#{% endraw %} $${{ v1.id }}
"#;

/// Renders a template with the settings of cloud-init.
fn rendered(template: &str) -> String {
    let program = "import sys, jinja2; header, body = sys.argv[1].split('\\n', 1); assert 'jinja' in header
print(jinja2.Template(body, trim_blocks=True).render(v1={'id': 'i-1'}))";
    Command::new("/usr/bin/python3")
        .args(["-X", "utf8", "-c", program, template])
        .run()
        .expect("this needs python3-jinja2")
}

#[test]
fn a_value_in_a_jinja_template_stays_text() {
    check(JINJA).unwrap();
    for value in ["web", "yes", "", "{{ 6 * 7 }} {% endraw %} {# å", "\"\nbootcmd: [reboot]\\"] {
        let expected = serde_json::json!({
            "hostname": value,
            "final_message": format!("up i-1 at {value}"),
            "packages": ["curl", "tools-i-1", "apache2"],
            "runcmd": ["docker ps --format '{{.ID}}' {# $i-1"],
        });
        assert_eq!(meaning(&rendered(&with_value(JINJA, value))), meaning(&expected.to_string()), "{value:?}");
    }
    for (line, words) in [
        ("a: b-${{ x }}", "double quotes"),
        ("a: |\n  ${{ x }}", "double quotes"),
        ("a: {% if ${{ x }} %}", "Jinja tag"),
    ] {
        let config = format!("## template: jinja\n#cloud-config\n{line}\n");
        assert!(expand(&config, &mut |_| Ok(String::new())).unwrap_err().to_string().contains(words), "{line}");
    }
}

#[test]
fn a_jinja_template_is_held_to_what_is_sure() {
    assert_eq!(packages(JINJA).unwrap(), ["curl"]);
    assert_eq!(wants_network(JINJA).unwrap(), ["package_update"]);
}
