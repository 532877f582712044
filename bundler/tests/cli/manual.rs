//! The manual that an installer carries.

use crate::support::{Project, free_port};

fn project() -> Project {
    let project = Project::web(free_port(), "up");
    project.edit("knarr.ron", "apps:", r#"description: "Sells hats.\u{1b}[2J", apps:"#).build();
    project
}

#[test]
fn the_help_begins_with_the_product_and_lists_only_the_options_that_apply() {
    let project = project();
    let help = project.shell("./site.run --help").exits(0).lacks("\u{1b}").stdout;
    assert!(help.starts_with("site 1.0.0: Sells hats."), "{help}");
    project.shell("./site.run install --help").exits(0).says("--trust <").says("--accel");
    project.shell("./site.run logs --help").exits(0).says("--root").lacks("--trust").lacks("--accel").lacks("--set");
    project.shell("./site.run inspect --accel tcg --yes").exits(0);
}

#[test]
fn every_page_for_the_operator_is_a_topic() {
    let project = project();
    let pages =
        knarr::internal::fsx::entries(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/operator").as_ref()).unwrap();
    for page in pages {
        let (topic, text) = (page.file_stem().unwrap().display(), fs_err::read_to_string(&page).unwrap());
        project.shell("./site.run help").exits(0).says(&format!("\n  {topic} "));
        project.shell(&format!("./site.run help {topic}")).exits(0).says(text.lines().next().unwrap()).lacks("](");
    }
    project.shell("./site.run help trust add").exits(0).says("Usage: ./site.run trust add");
    project.shell("./site.run help hats").exits(2).says("`hats` is no command and no topic");
}

#[test]
fn it_prints_a_man_page_and_completions() {
    let project = project();
    project.shell("./site.run man").exits(0).says(".TH site.run").says("Sells hats").says(".SH \"TRUST ADD\"");
    let complete = r#"eval "$(./site.run completions bash)"; COMP_WORDS=(site.run rollb); COMP_CWORD=1
        $(complete -p site.run | grep -o '_[a-z_.]*') site.run rollb site.run; echo "${COMPREPLY[@]}""#;
    assert_eq!(project.bash(complete).exits(0).stdout, "rollback\n");
}
