//! The report for a CI server: each stage is a test case.

use anyhow::Result;
use knarr::internal::escape::xml;
use knarr::internal::text::printable;
use knarr::internal::trust::SEAL_MARK;

use super::model::{Report, Stage};
use super::text;

pub fn render(report: &Report) -> Result<String> {
    let (stages, name) = (&report.stages, escape(&format!("{} {}", report.product, report.version))?);
    let (failures, seconds) =
        (stages.iter().filter(|it| !it.ok).count(), stages.iter().map(|it| it.seconds).sum::<f64>());
    let cases: String = stages.iter().map(|stage| case(&report.product, stage)).collect::<Result<_>>()?;
    let site = escape(&report.site.as_ref().map(|site| text::site(site, None)).unwrap_or_default())?;
    Ok(format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="{name}" tests="{}" failures="{failures}" errors="0" time="{seconds:.3}" timestamp="{}">
    <properties><property name="body-sha256" value="{}"/></properties>
{cases}    <system-out>{site}</system-out>
  </testsuite>
</testsuites>
<!-- {SEAL_MARK} -->
"#,
        stages.len(),
        report.time.trim_end_matches('Z'),
        report.digest
    ))
}

fn case(product: &str, stage: &Stage) -> Result<String> {
    let class = escape(&stage.from.as_ref().map_or(product.to_owned(), |from| format!("{product} from {from}")))?;
    let failures = text::failures(stage).join("\n");
    let failure = match failures.lines().next() {
        Some(first) => format!("      <failure message=\"{}\">{}</failure>\n", escape(first)?, escape(&failures)?),
        None => String::new(),
    };
    let facts = [format!("peak disk: {} bytes", stage.peak_bytes)].into_iter().chain(text::pauses(stage));
    let facts = escape(&Vec::from_iter(facts.chain(text::remarks(stage))).join("\n"))?;
    Ok(format!(
        "    <testcase classname=\"{class}\" name=\"{}\" time=\"{:.3}\">\n{failure}      <system-out>{facts}</system-out>\n    </testcase>\n",
        stage.name, stage.seconds
    ))
}

/// An app's log may hold what XML cannot.
fn escape(text: &str) -> Result<String> {
    xml::escape(&printable(text).replace(['\u{fffe}', '\u{ffff}'], ""))
}
