//! Other people's charts, which are not in the repository. `KNARR_CHARTS` names a folder of them.

use std::sync::atomic::Ordering::SeqCst;

use crate::chart::Rig;
use crate::support::Site;

#[test]
#[ignore = "it needs KNARR_CHARTS"]
fn each_chart_goes_through_its_life() {
    let folder = std::path::PathBuf::from(std::env::var_os("KNARR_CHARTS").expect("KNARR_CHARTS is set"));
    let charts = Vec::from_iter(knarr::internal::fsx::entries(&folder).unwrap().into_iter().filter(|it| it.is_dir()));
    assert!(!charts.is_empty());
    for chart in charts {
        let name = chart.file_name().unwrap().to_str().unwrap();
        let (rig, site) = (Rig::empty(name), Site::new());
        let (project, registry) = (&rig.project, format!("--set=registry={}", rig.registry.host()));
        project.knarr(&["init", ".", "--helm", chart.to_str().unwrap()]).exits(0);
        let listed = project.check().exits(0).stdout;
        let images = listed.lines().filter_map(|line| line.strip_prefix("  image "));
        let images: String = images.map(|image| format!("{image:?}: \"image\", ")).collect();
        let build = |version: &str| {
            project.image(&[crate::support::image::ARCH], version.as_bytes());
            let chart = format!("{name:?}: Helm(chart: {chart:?})");
            project.manifest(
                version,
                &format!("apps: {{{chart}}}, images: {{{images}}}, values: {{\"registry\": Text()}}"),
            );
            project.build_as(&format!("{version}.run"))
        };
        println!("{}", rig.install(&site, &build("1.0.0"), &[&registry]).exits(0).text());
        println!("{}", rig.install(&site, &build("2.0.0"), &[]).exits(0).text());
        let (broken, objects) = (build("3.0.0"), rig.cluster.objects());
        rig.cluster.stalled.store(true, SeqCst);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                crate::support::wait_until("it is rolled back", || {
                    rig.helm(&format!("history {name}")).stdout.contains("Rollback to 2")
                });
                rig.cluster.stalled.store(false, SeqCst);
            });
            let failed = rig.install(&site, &broken, &["--set=kubernetes.rollout_timeout_secs=3"]);
            println!("{}", failed.exits(1).says("2.0.0 is in place").text());
        });
        rig.helm("list").exits(0).says("deployed");
        rig.helm(&format!("get values {name}")).exits(0);
        site.ctl(&["status"]).exits(0);
        println!("{}", site.ctl(&["uninstall", "--yes"]).exits(0).text());
        let claims =
            |objects: Vec<String>| Vec::from_iter(objects.into_iter().filter(|it| it.starts_with("persistent")));
        assert_eq!(claims(rig.cluster.objects()), claims(objects));
        rig.run(&site, &broken, &["uninstall", "--purge", "--yes"]).exits(0);
        assert_eq!(rig.cluster.objects(), [""; 0]);
    }
}
