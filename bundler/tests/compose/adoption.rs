//! A site that already runs the project by hand.

use crate::shop::{Shop, engine};
use crate::support::{Outcome, wait_until};

impl Shop {
    /// Compose as the customer runs it, in the project's own folder.
    fn by_hand(&self, arguments: &str) -> Outcome {
        let socket = if std::env::var("KNARR_MANAGER").unwrap() == "podman" { "podman/podman" } else { "docker" };
        let variables = format!("DOCKER_HOST=unix:///run/{socket}.sock PASSWORD=their-password PORT={}", self.port);
        self.project.shell(&format!("{variables} docker-compose {arguments}")).exits(0)
    }

    /// It runs by hand, with data in a volume, in a folder and in a volume that has no name.
    fn run_by_hand(options: &str) -> Self {
        let lender = Shop::installed("");
        let shop = Self::new();
        for image in ["db", "web"] {
            let own = lender.traces().into_iter().find(|it| it.contains(&format!("knarr/{image}"))).unwrap();
            engine(&["tag", &own, &format!("example.test/{image}:1")]).exits(0);
        }
        shop.by_hand(&format!("{options} up --detach"));
        shop.by_hand(&format!("{options} exec -T db sh -c 'echo row >/data/row'"));
        shop.by_hand(&format!("{options} exec -T web sh -c 'echo upload >/uploads/file; echo scratch >/scratch/file'"));
        shop
    }
}

const READ: &str = "wget -qO- http://db:8000/row; cat /uploads/file /scratch/file";
const ALL: &str = "row\nupload\nscratch\n";

#[test]
fn it_is_refused_then_given_back_after_a_failure_and_then_taken_over() {
    let shop = Shop::run_by_hand("");
    shop.build("1", "");
    assert_eq!(shop.changed_by(|| drop(shop.install("1", &[]).exits(4).says("give --adopt shop"))), ["", ""]);

    shop.project.runnable("web", "bad");
    shop.build("2", "");
    shop.install("2", &["--adopt=shop"])
        .exits(1)
        .says("are new ones with the same settings and volumes")
        .lacks("All is undone");
    wait_until("their project serves again", || shop.page().is_some());
    assert_eq!(shop.by_hand(&format!("exec -T web sh -c '{READ}'")).stdout, ALL);

    shop.install("1", &["--adopt=shop"])
        .exits(0)
        .says("adopt the data that is there")
        .says("the original stays as it is");
    assert_eq!(shop.exec("web", READ), ALL);
    assert_eq!(shop.exec("db", "echo $PASSWORD; echo new >/data/row"), "their-password\n");
    shop.site.ctl(&["uninstall", "--purge", "--yes"]).exits(0);
    let theirs =
        engine(&["volume", "inspect", "--format={{.Mountpoint}}", &format!("{}_rows", shop.name)]).exits(0).stdout;
    assert_eq!(fs_err::read_to_string(format!("{}/row", theirs.trim())).unwrap(), "row\n");
    assert_eq!(fs_err::read_to_string(shop.project.path("uploads/file")).unwrap(), "upload\n");
}

#[test]
fn one_that_is_down_or_has_another_name_is_found() {
    let shop = Shop::run_by_hand("--project-name=their-folder");
    shop.build("1", "");
    shop.install("1", &[]).exits(4).says("give --set shop.project=their-folder --adopt shop");
    shop.by_hand("--project-name=their-folder down");
    shop.install("1", &["--set=shop.project=their-folder"])
        .exits(4)
        .says("has volumes of a Compose project their-folder");
    // No container shows the password that the data knows.
    let adopt = ["--set=shop.project=their-folder", "--adopt=shop"];
    shop.install("1", &adopt).exits(2).says("PASSWORD");
    shop.install("1", &[adopt[0], adopt[1], "--set=PASSWORD=their-password"]).exits(0);
    assert_eq!(shop.exec("db", "cat /data/row"), "row\n");
}
