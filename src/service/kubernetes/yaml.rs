//! Objects as YAML, for people to read and for kubectl.

use serde_json::Value;

use crate::escape::yaml::scalar;

/// One document.
pub fn document(value: &Value) -> String {
    lines(value).iter().map(|line| format!("{line}\n")).collect()
}

fn lines(value: &Value) -> Vec<String> {
    let indented = |line: &String| format!("  {line}");
    let mut out = Vec::new();
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (key, item) in fields {
                let inner = lines(item);
                if item.as_object().is_some_and(|o| !o.is_empty()) || item.as_array().is_some_and(|a| !a.is_empty()) {
                    out.push(format!("{}:", scalar(key)));
                    out.extend(inner.iter().map(indented));
                } else {
                    out.push(format!("{}: {}", scalar(key), inner[0]));
                }
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for inner in items.iter().map(lines) {
                out.push(format!("- {}", inner[0]));
                out.extend(inner[1..].iter().map(indented));
            }
        }
        Value::String(text) => out.push(scalar(text)),
        other => out.push(other.to_string()),
    }
    out
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_stays_text() {
        let words = ["no", "", "1_000", "a: b", "\"\\\n\r\u{85}\u{2028}å", "plain"];
        let expected = r#""on":
  - "no"
  - ""
  - "1_000"
  - "a: b"
  - "\"\\\n\U0000000d\U00000085\U00002028\U000000e5"
  - plain
nested:
  - a: {}
    b:
      - []
      - - 1
        - true
"#;
        assert_eq!(document(&json!({"on": words, "nested": [{"a": {}, "b": [[], [1, true]]}]})), expected);
    }

    #[test]
    fn a_reader_of_yaml_1_1_gets_the_same_values() {
        let words =
            ["no", "Y", "null", "~", "", "1_000", "0644", "1:30", "a: b", "- a", "/a", "\"\\\n\r\u{85}\u{2028}å😀"];
        let value = json!({"on": words, "<<": {"a": [], "b": [[1, true, null]]}});
        let program = "import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin), sys.stdout)";
        let mut python = crate::process::command("/usr/bin/python3");
        let read = python.args(["-c", program]).input(document(&value).as_bytes()).unwrap().run();
        assert_eq!(serde_json::from_str::<Value>(&read.expect("this test needs python3-yaml")).unwrap(), value);
    }
}
