mod forms;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::*;

fn at(day: &str) -> SystemTime {
    humantime::parse_rfc3339(&format!("{day}T12:00:00Z")).unwrap()
}

fn issued(now: SystemTime) -> Summary {
    let authority = Authority::new("shop").unwrap();
    let cert = authority.issue(&Name::list("shop.test").unwrap(), &new_key().unwrap(), now).unwrap();
    Summary::of(&(cert + &authority.cert)).unwrap()
}

#[test]
fn a_name_is_covered_as_a_browser_sees_it() {
    let name = |text| Name::list(text).unwrap().remove(0);
    for (has, wanted, covers) in [
        ("a.test", "A.Test.", true),
        ("*.a.test", "b.a.test", true),
        ("*.a.test", "*.a.test", true),
        ("*.a.test", "a.test", false),
        ("*.a.test", "c.b.a.test", false),
        ("b.a.test", "*.a.test", false),
        ("::1", "[0:0::1]", true),
        ("10.0.0.1", "10.0.0.2", false),
    ] {
        assert_eq!(name(has).covers(&name(wanted)), covers, "{has} for {wanted}");
    }
    for wrong in ["https://a.test", "a.test:443", "a..test", "a.*.test", "*", "10.0.0.256", "å.test"] {
        assert!(Name::list(wrong).is_err(), "{wrong}");
    }
}

#[test]
fn the_warning_starts_30_days_before_the_end() {
    let summary = issued(at("2030-01-01"));
    let before = |seconds| summary.concern(summary.not_after - Duration::from_secs(seconds));
    assert_eq!(before(30 * 86_400 + 1), None);
    assert_eq!(before(30 * 86_400).unwrap(), "expires on 2032-03-31, within 30 days");
    assert!(summary.concern(at("2032-04-01")).unwrap().starts_with("expired on 2032-03-31"));
    assert!(summary.concern(at("2029-12-30")).unwrap().starts_with("is not valid until 2029-12-31"));
}

#[test]
fn any_clock_gets_a_certificate_and_an_unset_one_gets_one_that_outlives_it() {
    for unset in [UNIX_EPOCH - Duration::from_secs(9), UNIX_EPOCH, at("2001-01-01")] {
        let summary = issued(unset);
        assert_eq!([summary.concern(unset.max(UNIX_EPOCH)), summary.concern(at("2027-06-01"))], [None, None]);
    }
    assert_eq!(issued(at("2200-01-01")).concern(at("2200-01-01")), None);
}
