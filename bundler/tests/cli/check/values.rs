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
