//! URLs.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

/// `url` with one more field in its query.
pub fn with_query(url: &str, name: &str, value: &str) -> String {
    let joint = if url.contains('?') { '&' } else { '?' };
    format!("{url}{joint}{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))
}
