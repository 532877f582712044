//! Times as logs write them and as operators type them. One with no zone is in this machine's own.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use regex_lite::Regex;

const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
/// What comes before the time in a line of JSON or of `key=value` pairs.
const KEYS: [&str; 7] = ["\"time\":", "\"ts\":", "\"timestamp\":", "\"@timestamp\":", "time=", "ts=", "timestamp="];
const DAY: Duration = Duration::from_secs(86_400);

static TIME: LazyLock<Regex> = LazyLock::new(|| {
    let date = r"(?:(\d{4})[-/](\d\d)[-/](\d\d)|(\d\d)[-/ ]([A-Z][a-z]{2})[-/ ](\d{4}))";
    let zone = r"( ?(?:Z|UTC|GMT)\b| ?[-+]\d\d:?\d\d\b|[-+]\d\d\b)?";
    Regex::new(&format!(r"^{date}[T: ] ?(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?{zone}")).expect("a valid pattern")
});

/// In UTC, to the microsecond, and always of one length.
pub fn print(time: SystemTime) -> String {
    humantime::format_rfc3339_micros(time.clamp(UNIX_EPOCH, UNIX_EPOCH + 2_900_000 * DAY)).to_string()
}

/// The time that is all of `text`.
pub fn exact(text: &str) -> Option<SystemTime> {
    leading(text).filter(|(_, length)| *length == text.len()).map(|(time, _)| time)
}

/// The time of a line of an app's own file: at its start, after its first word, in its first brackets or under a key.
pub fn of_line(line: &str) -> Option<SystemTime> {
    let after = |mark: &str| Some(line.split_once(mark)?.1.trim_start_matches([' ', '"']));
    let places = [line].into_iter().chain([" ", "["].into_iter().chain(KEYS).filter_map(after));
    places.filter(|text| text.starts_with(|c: char| c.is_ascii_digit())).find_map(leading).map(|(time, _)| time)
}

/// What `--since` was given.
pub fn since(text: &str) -> Result<SystemTime> {
    typed(text.trim(), SystemTime::now()).context(
        "give an age such as 10m, 2h or 3d, or a time such as 14:30, yesterday, 2026-03-01 or \"2026-03-01 14:30\"",
    )
}

fn typed(text: &str, now: SystemTime) -> Option<SystemTime> {
    let on_day = |day: SystemTime, clock: &str| exact(&format!("{} {clock}", local_date(day)?));
    let age = || humantime::parse_duration(text.trim_start_matches('-').trim_end_matches(" ago")).ok();
    match text {
        "now" => Some(now),
        "today" => on_day(now, "00:00"),
        "yesterday" => on_day(on_day(now, "12:00")? - DAY, "00:00"),
        _ => (exact(text).or_else(|| exact(&format!("{text} 00:00"))))
            .or_else(|| on_day(now, text).filter(|time| *time <= now).or_else(|| on_day(now - DAY, text)))
            .or_else(|| Some(now.checked_sub(age()?).unwrap_or(UNIX_EPOCH))),
    }
    .map(|time| time.max(UNIX_EPOCH))
}

/// The time that `text` starts with, and its length.
fn leading(text: &str) -> Option<(SystemTime, usize)> {
    let found = TIME.captures(text)?;
    let field = |index| found.get(index).map(|field| field.as_str());
    let number = |index| field(index)?.parse::<i32>().ok();
    let (year, month, day) = match field(5) {
        Some(name) => (number(6)?, MONTHS.iter().position(|month| *month == name)? as i32 + 1, number(4)?),
        None => (number(1)?, number(2)?, number(3)?),
    };
    let (hour, minute, second) = (number(7)?, number(8)?, number(9).unwrap_or(0));
    let in_utc = format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}Z");
    let in_utc = humantime::parse_rfc3339(&in_utc).ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs() as i64;
    let seconds = match field(11).map(str::trim) {
        Some(zone) if zone.starts_with(['+', '-']) => {
            let digits: i64 = format!("{:0<5}", zone.replace(':', "")).parse().ok()?;
            in_utc - digits / 100 * 3600 - digits % 100 * 60
        }
        Some(_) => in_utc,
        None => in_utc - local(in_utc - local(in_utc)?.tm_gmtoff)?.tm_gmtoff,
    };
    let nanos = format!("{:0<9.9}", field(10).unwrap_or_default()).parse().ok()?;
    Some((UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanos), field(0)?.len()))
}

fn local_date(time: SystemTime) -> Option<String> {
    let day = local(time.duration_since(UNIX_EPOCH).ok()?.as_secs() as i64)?;
    Some(format!("{:04}-{:02}-{:02}", day.tm_year + 1900, day.tm_mon + 1, day.tm_mday))
}

fn local(seconds: i64) -> Option<libc::tm> {
    let mut fields = std::mem::MaybeUninit::uninit();
    // SAFETY: both pointers are valid, and the fields are read only if the call has filled them in.
    unsafe { libc::localtime_r(&seconds, fields.as_mut_ptr()).as_ref().copied() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_forms_of_a_line_have_their_time() {
        let utc = humantime::parse_rfc3339("2026-03-01T04:30:15Z").unwrap();
        let own_zone = exact("2026-03-01 04:30:15").unwrap();
        let quarter = Duration::from_millis(250);
        for (line, time) in [
            ("2026-03-01T04:30:15Z up", Some(utc)),
            ("[2026-03-01T06:00:15.25+01:30] up", Some(utc + quarter)),
            ("2026-03-01 04:30:15.250 UTC [7] LOG: up", Some(utc + quarter)),
            ("::1 - - [28/Feb/2026:23:00:15 -0530] \"GET /\" 200", Some(utc)),
            (r#"{"level": "info", "time": "2026-03-01T04:30:15Z"}"#, Some(utc)),
            ("level=info ts=2026-03-01T05:30:15+01 msg=up", Some(utc)),
            ("2026/03/01 04:30:15 [error] 7#7: down", Some(own_zone)),
            ("2026-03-01  4:30:15 0 [Note] up", Some(own_zone)),
            ("7:M 01 Mar 2026 04:30:15.250 * up", Some(own_zone + quarter)),
            ("INFO 2026-03-01 04:30:15,250 up", Some(own_zone + quarter)),
            ("the key expires at 2026-03-01 04:30:15", None),
            ("2026-02-30 04:30:15 no such day", None),
            ("", None),
        ] {
            assert_eq!(of_line(line), time, "{line}");
        }
    }

    #[test]
    fn since_takes_ages_dates_and_times_of_day() {
        let now = exact("2026-02-10 12:00").unwrap();
        for (text, meant) in [
            ("10m", "2026-02-10 11:50"),
            ("1h30m", "2026-02-10 10:30"),
            ("-2h", "2026-02-10 10:00"),
            ("2 days ago", "2026-02-08 12:00"),
            ("today", "2026-02-10 00:00"),
            ("yesterday", "2026-02-09 00:00"),
            ("9:15", "2026-02-10 09:15"),
            ("23:00:30", "2026-02-09 23:00:30"),
            ("2026-01-05", "2026-01-05 00:00"),
            ("2026-01-05T10:00+02:00", "2026-01-05 08:00 UTC"),
            ("900years", "1970-01-01 00:00 UTC"),
        ] {
            assert_eq!(typed(text, now), Some(exact(meant).unwrap()), "{text}");
        }
        for text in ["", "10", "soon", "25:00", "2026-13-01", "01/02/2026", "2026-01-05 10:00 CET"] {
            assert_eq!(typed(text, now), None, "{text}");
        }
    }
}
