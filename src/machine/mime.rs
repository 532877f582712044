//! User data in several parts, as cloud-init takes it.

use base64::prelude::*;

const BOUNDARY: &str = "knarr-part-boundary";

/// A MIME archive of parts, each with its kind, such as `cloud-config`.
pub(super) fn archive<'a>(parts: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let mut text = format!("Content-Type: multipart/mixed; boundary=\"{BOUNDARY}\"\nMIME-Version: 1.0\n");
    for (kind, body) in parts {
        text += &format!("\n--{BOUNDARY}\nContent-Type: text/{kind}; charset=\"utf-8\"\n");
        // Base64 is the only form in which cloud-init keeps text that is not ASCII.
        text += &if body.is_ascii() && !body.contains(BOUNDARY) {
            format!("\n{body}")
        } else {
            format!("Content-Transfer-Encoding: base64\n\n{}\n", BASE64_STANDARD.encode(body))
        };
    }
    text + &format!("\n--{BOUNDARY}--\n")
}
