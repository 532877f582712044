//! YAML that every reader takes the same way. Kubernetes reads YAML 1.1, where a bare `no` or `1_000` is no string.

use serde_json::Value;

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

fn scalar(text: &str) -> String {
    let keywords = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "/_-.".contains(c))
        && !keywords.contains(&text.to_lowercase().as_str());
    if plain {
        return text.to_owned();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => format!("\\u{:04x}", c as u32),
        _ if c.is_control() => format!("\\u{:04x}", c as u32),
        _ => c.to_string(),
    };
    format!("\"{}\"", String::from_iter(text.chars().map(escape)))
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
  - "\"\\\n\u000d\u0085\u2028å"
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
}
