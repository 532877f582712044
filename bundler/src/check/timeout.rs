//! The field `timeout_secs`, which every kind of app has.

use super::document::Location;

/// `location` is that of what has the field.
pub(super) fn check_timeout(location: &Location, seconds: Option<u32>) {
    location.get("timeout_secs").require(seconds != Some(0), "nothing can finish in no time; give 1 or more");
}
