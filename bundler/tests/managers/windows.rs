//! The Windows definition, under Wine.

use std::process::Command;
use std::time::Duration;

use knarr::layout::Layout;
use knarr::service::{Backend, ServiceSpec, renderer_for};

use crate::machine::{self, Process};
use crate::support::{Outcome, run_within, wait_until};

fn wine(words: &[&str]) -> Outcome {
    let settings = [("WINEDLLOVERRIDES", "mscoree,mshtml="), ("WINEDEBUG", "-all"), ("LANG", "C.UTF-8")];
    // Making its drive takes Wine minutes on a busy machine.
    run_within(Duration::from_secs(600), Command::new(words[0]).args(&words[1..]).envs(settings).current_dir("/tmp"))
}

#[test]
fn the_batch_file_makes_a_service_that_starts_stops_and_is_deleted() {
    assert_eq!(machine::manager(), Backend::WindowsService);
    for words in [["wineboot", "-i"], ["wineserver", "-w"], ["wineserver", "-p"]] {
        wine(&words).exits(0);
    }
    // Wine's print spooler is a service program that ignores its arguments.
    let drive = std::path::Path::new("/root/.wine/drive_c");
    let program = std::fs::read(drive.join("windows/system32/spoolsv.exe")).unwrap();
    knarr::internal::fsx::write(&drive.join("opt/a b/spoolsv.exe"), 0o755, program).unwrap();
    let mut spec = ServiceSpec::new("korp", "/opt/a b/spoolsv.exe");
    spec.args = ["$$", "%h", "'a' \"b\"", "end\\", "a b\\", "", "x & y | <z> ^ (!)", "\\\""].map(String::from).into();
    spec.env = [("A", "%PATH% & \"b\""), ("B", "c\\")].map(|(name, value)| (name.into(), value.into())).into();
    spec.user = Some("_korp".into());
    let rendered = renderer_for(Backend::WindowsService).render(&spec, &Layout::new("/")).unwrap();
    std::fs::write("/tmp/install.cmd", &rendered.files[0].content).unwrap();

    let sc = |verb| wine(&["wine", "sc.exe", verb, "korp"]);
    wine(&["wine", "cmd.exe", "/c", "install.cmd"]).exits(0);
    wait_until("it runs", || sc("query").stdout.contains("RUNNING"));
    let argv =
        || Process::all().iter().map(|it| it.list("cmdline")).find(|it| it.concat().contains(r"a b\spoolsv.exe"));
    assert_eq!(argv().unwrap()[1..=spec.args.len()], spec.args);
    let key = r"HKLM\SYSTEM\CurrentControlSet\Services\korp";
    wine(&["wine", "reg.exe", "query", key]).says(r#"A=%PATH% & "b"\0B=c\"#).says(r"NT SERVICE\korp");

    sc("stop").exits(0);
    wait_until("it has stopped", || sc("query").stdout.contains("STOPPED"));
    sc("delete").exits(0);
    wait_until("it is gone", || sc("query").code != Some(0));
}
