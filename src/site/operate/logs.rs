//! The apps' logs and the machines' consoles.

use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use super::selection::{Selection, select};
use crate::runtime::{LogFollower, Node};
use crate::site::handle::Site;
use crate::{log_tail, nofollow, text};

/// A machine's name stands for its console alone.
fn sources(site: &Site, name: Option<&str>) -> Result<Selection> {
    let mut selected = select(site, name)?;
    if name.is_some() && !selected.machines.is_empty() {
        selected.apps.clear();
    }
    Ok(selected)
}

/// The last lines of an app's log or a machine's console, or of all of them, each under its name.
pub fn logs(site: &mut Site, name: Option<&str>, lines: usize) -> Result<Vec<(String, String)>> {
    let (Selection { machines, apps }, mut logs) = (sources(site, name)?, Vec::new());
    for machine in &machines {
        logs.push((
            machine.name().to_owned(),
            text::printable(&log_tail::read(&machine.console_log(&site.host), lines)?),
        ));
    }
    for app in &apps {
        let log = site.runtime(app).logs(lines);
        match log {
            Ok(log) => logs.push((app.name().to_owned(), log)),
            Err(error) if name.is_none() => site.events().warn(format!("no log of {}: {error:#}", app.name())),
            Err(error) => return Err(error),
        }
    }
    Ok(logs)
}

/// Sends each new line of the same logs to the events, until the process is ended.
pub fn follow_logs(mut site: Site, name: Option<&str>) -> Result<()> {
    let Selection { machines, apps } = sources(&site, name)?;
    site.links.close_all();
    let mut followers: Vec<LogFollower> = Vec::new();
    for machine in &machines {
        let (source, console) = (machine.name().to_owned(), machine.console_log(&site.host));
        followers
            .push(Box::new(move |events| follow_file(&console, &|line| events.log(&source, &text::printable(line)))));
    }
    for app in apps.iter().filter(|app| app.node.is_host()) {
        followers.push(site.runtime(app).follow_logs()?);
    }
    for node in site.state().machines.keys().cloned().map(Node::Machine).collect::<Vec<_>>() {
        let plans: Vec<_> = apps.iter().filter(|app| app.node == node).map(|app| app.plan.clone()).collect();
        if !plans.is_empty() {
            let link = site.executor(&node).new_link()?;
            followers.push(Box::new(move |events| link.follow(plans, &|app, line| events.log(app, line))));
        }
    }
    let (sender, ended) = std::sync::mpsc::channel();
    for follower in followers {
        let (sender, events) = (sender.clone(), site.events().clone());
        std::thread::spawn(move || sender.send(follower(&events)));
    }
    drop(sender);
    ended.into_iter().collect()
}

fn follow_file(path: &Path, each: &dyn Fn(&str)) -> Result<()> {
    let file = nofollow::open_log(path)?.with_context(|| format!("{} does not exist", path.display()))?;
    let mut file = BufReader::new(file);
    file.seek(SeekFrom::End(0))?;
    let mut line = Vec::new();
    loop {
        file.read_until(b'\n', &mut line)?;
        if line.ends_with(b"\n") {
            each(&String::from_utf8_lossy(&std::mem::take(&mut line)));
        } else {
            std::thread::sleep(Duration::from_millis(250));
        }
    }
}
