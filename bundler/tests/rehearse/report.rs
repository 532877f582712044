//! The report's forms, and its signature.

use std::process::Command;

use crate::product::product;
use crate::support::{Project, run};

fn verify(project: &Project, file: &str, report: &str) -> crate::support::Outcome {
    project.knarr(&["verify", file, "--trust=key.pub", "--rehearsal", report])
}

#[test]
fn each_form_tells_a_site_that_this_very_file_has_passed() {
    let project = product("");
    project.release("1.0.0", "", "").release("2.0.0", "", "");
    for name in ["report.json", "report.xml", "report.txt"] {
        project.rehearse(&["2.0.0.run", "--from=1.0.0.run", "-o", name, "--key=key"]).exits(0);
        verify(&project, "2.0.0.run", name).exits(0).says("has passed its rehearsal");
        verify(&project, "1.0.0.run", name).exits(3).says("is of another installer");
        let text = fs_err::read_to_string(project.path(name)).unwrap();
        project.write("mailed", format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")));
        verify(&project, "2.0.0.run", "mailed").exits(0);
        project.write("edited", text.replace("rollback", "roll back")).write("cut", &text[..text.len() / 2]);
        verify(&project, "2.0.0.run", "edited").exits(3).says("was changed after it was signed");
        verify(&project, "2.0.0.run", "cut").exits(3);
    }
    let report = project.report();
    project.knarr(&["verify", "2.0.0.run", "--trust=key.pub"]).says(report["digest"].as_str().unwrap());
    let stages = report["stages"].as_array().unwrap();
    let paused = stages.iter().filter(|stage| stage["pauses"]["web"].as_f64() > Some(0.0));
    assert_eq!(Vec::from_iter(paused.map(|it| it["name"].clone())), ["restart", "backup", "upgrade", "rollback"]);
    assert!(stages.iter().all(|it| it["seconds"].as_f64() > Some(0.0) && it["peak_bytes"].as_u64() > Some(1 << 20)));
}

#[test]
fn a_report_that_is_unsigned_foreign_or_of_a_failure_proves_nothing() {
    let project = product("");
    project.release("1.0.0", "", "").knarr(&["keygen", "other"]).exits(0);
    for (more, code, words) in [
        (&[][..], 0, "is not signed"),
        (&["--key=other"], 0, "which is not among the trusted keys"),
        (&["--key=key", r"--exercise=printf '<a>&\001 knarr-rehearsal-seal:'; false"], 1, "this installer has failed"),
    ] {
        project.rehearse(&[&["1.0.0.run", "-o", "report.xml"], more].concat()).exits(code);
        verify(&project, "1.0.0.run", "report.xml").exits(3).says(words);
    }
    let read = "import sys, xml.etree.ElementTree as tree\n\
                suite = tree.parse(sys.argv[1]).find('testsuite')\n\
                print(suite.get('tests'), suite.get('failures'), suite.find('testcase/failure').text)";
    run(Command::new("python3").args(["-c", read]).arg(project.path("report.xml")))
        .says("2 1 error")
        .says("\n<a>& knarr");
}
