//! The installer is killed at each of its durable writes, and while Compose works. The next run must end well.

use std::process::{Command, Stdio};
use std::time::Instant;

use crate::shop::{Shop, WRITES};
use crate::support::kill::{at_each, run_killed_at};
use crate::support::run;

/// Moments at which only the engine writes.
const TIMED_KILLS: u32 = 8;

/// `prepare` gives the command to kill, on a site that is as before. `recover` ends what is left, and judges it.
fn kill_everywhere(prepare: impl Fn() -> Command, recover: impl Fn()) {
    let began = Instant::now();
    run(&mut prepare());
    let took = began.elapsed();
    recover();
    at_each(&["fdatasync", "fsync"], |call, nth| {
        let killed = run_killed_at(&prepare(), call, nth).code.is_none();
        println!("at {call} {nth}");
        recover();
        killed
    });
    for round in 1..=TIMED_KILLS {
        let mut child = prepare().stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(took * round / (TIMED_KILLS + 1));
        child.kill().and_then(|()| child.wait()).unwrap();
        println!("in round {round}");
        recover();
    }
}

impl Shop {
    fn assert_whole(&self, page: &str) {
        self.site.ctl(&["status"]).exits(0);
        assert_eq!(self.page().as_deref(), Some(page));
        let traces = self.traces();
        assert_eq!(traces.len(), 4 + 1 + 5 + 2, "containers, network, volumes and images: {traces:?}");
    }
}

#[test]
fn install_and_uninstall() {
    let shop = Shop::new();
    let installer = shop.build("1", "");
    let purge =
        || shop.site.command(&installer, &["uninstall", "--purge", "--yes", "--trust", &shop.project.public_key()]);
    let round = std::cell::Cell::new(0_usize);
    kill_everywhere(
        || shop.install_command("1", &[]),
        || {
            // Every other time, what was cut short is removed as it is.
            if round.replace(round.get() + 1).is_multiple_of(2) {
                shop.install("1", &[]).exits(0);
                shop.assert_whole("one");
                run_killed_at(&purge(), "fsync", round.get() / 2 % 8 + 1);
            }
            run(&mut purge());
            assert!(shop.traces().is_empty() && !shop.site.path("var/lib/shop").exists(), "{:?}", shop.traces());
        },
    );
}

#[test]
fn an_upgrade_that_fails() {
    let shop = Shop::installed("");
    shop.exec("web", "echo mine >/uploads/file; echo mine >/scratch/file");
    shop.project.runnable("web", "bad");
    shop.build("2", "");
    kill_everywhere(
        || shop.install_command("2", &[]),
        || {
            shop.install("1", &[]);
            shop.assert_whole("one");
            assert_eq!(shop.exec("web", "cat /uploads/file /scratch/file"), "mine\nmine\n");
            assert!(!shop.exec("db", "cat /data/migrations").contains("bad"));
        },
    );
}

/// Each round goes to the other of two releases, and must not disturb `db`.
#[test]
fn an_upgrade_of_one_service() {
    let shop = Shop::installed(WRITES);
    shop.project.write("www/index.html", "two");
    shop.build("2", WRITES);
    let (db, target) = (shop.containers()["db"].clone(), std::cell::Cell::new(("1", "one")));
    let command = || shop.install_command(target.get().0, &["--allow-downgrade"]);
    kill_everywhere(
        || {
            target.set(if target.get().0 == "1" { ("2", "two") } else { ("1", "one") });
            command()
        },
        || {
            run(&mut command()).exits(0);
            shop.assert_whole(target.get().1);
            assert_eq!(shop.containers()["db"], db);
        },
    );
}
