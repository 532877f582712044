use super::{noise, read, ruin, size};
use crate::support::{KNARR, Project, Site, free_port, get};

#[test]
fn a_ruined_stub_seal_and_parity_are_repaired() {
    let project = Project::new();
    let file = project.small("1.0.0", 1);
    let original = read(&file);
    project.line("protect site.run --parity 10%").exits(0).says("site.run.parity");
    project.line("repair site.run -o fixed").exits(0).says("needed no repair");
    ruin(&file, 0, 20_000);
    ruin(&file, -16_384, 16_384);
    ruin(project.path("site.run.parity"), 0, 20_000);
    project.line("verify site.run --trust key.pub").exits(3).says("try `repair`");
    project.line("repair site.run -o fixed").exits(0).says("bytes 0 to 20480").says("parity is damaged too");
    assert!(read(project.path("fixed")) == original);

    project.bash("test -x fixed; mv site.run.parity elsewhere");
    project.line("repair site.run -o fixed").exits(3).says("there is no parity");
    project.line("repair site.run --parity elsewhere -o elsewhere").exits(2).says("is an input");
    project.line("repair site.run --parity elsewhere -o site.run").exits(0);
    project.assert_same("site.run", "fixed");
}

#[test]
fn what_cannot_be_repaired_leaves_no_file() {
    let project = Project::new();
    let file = project.small("1.0.0", 1);
    project.line("protect site.run").exits(0);
    project.line("keygen other").exits(0);
    project.line("repair site.run -o fixed --trust other.pub").exits(3);
    ruin(&file, 204_800, 204_800);
    project.line("repair site.run -o fixed").exits(3).says("lost are 200.0 KiB at bytes 204800 to 409600");
    project.line("protect site.run").exits(3).says("damaged");

    // So like the first that the stale parity could turn it into that.
    ruin(project.small("1.0.1", 1), 30_000, 1);
    project.line("repair site.run -o fixed").exits(3).says("another build, of site 1.0.0");
    assert!(!project.path("fixed").exists());
    for percent in ["0%", "101%", "NaN", "much"] {
        project.knarr(&["protect", "site.run", "--parity", percent]).exits(2).says("from 1% to 100%");
    }
}

#[test]
fn install_reads_through_damage_and_reports_it() {
    let port = free_port();
    let (project, site) = (Project::web(port, "hello"), Site::new());
    let file = project.write("web/blob", noise(1, 200_000)).build();
    let original = read(&file);
    project.line("protect site.run --parity 2%").exits(0);
    ruin(&file, -100_000, 100_000);
    site.install(&file, &project, &[]).exits(0).says("repaired from parity").says(&format!("to {}", size(&file)));
    assert_eq!(get(port, "/").as_deref(), Some("hello"));
    site.ctl(&["uninstall", "--purge", "--yes"]).exits(0);

    // With its stub ruined too, the stub that takes over is the repaired one.
    ruin(&file, 0, 4096);
    let (name, fixed) = (file.to_str().unwrap(), project.path("fixed"));
    site.run(KNARR, &["install", name, "--yes"]).exits(0).says("bytes 0 to 4096");
    let folders = site.processes().into_iter().flat_map(|process| std::fs::read_dir(format!("/proc/{process}/fd")));
    let open = folders.flatten().flatten().flat_map(|file| file.path().metadata());
    let sizes: Vec<u64> = open.map(|file| file.len()).collect();
    assert!(!sizes.is_empty(), "the app's open files were not found");
    assert!(!sizes.contains(&(original.len() as u64)), "the app holds the repaired copy open");
    site.ctl(&["repair", name, "-o", fixed.to_str().unwrap()]).exits(0);
    assert!(read(fixed) == original);
}
