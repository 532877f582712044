//! The apps' logs and the machines' consoles.

use anyhow::Result;

use super::selection::{Selection, select};
use crate::log::{Excerpt, Query, kept};
use crate::runtime::{LogFollower, Node};
use crate::service::logs::follow_file;
use crate::site::handle::Site;

/// A machine's name stands for its console alone.
fn sources(site: &Site, name: Option<&str>) -> Result<Selection> {
    let mut selected = select(site, name)?;
    if name.is_some() && !selected.machines.is_empty() {
        selected.apps.clear();
    }
    Ok(selected)
}

/// The wanted lines of an app's logs or a machine's console, or of all of them, each log under its name.
pub(super) fn excerpts(site: &mut Site, name: Option<&str>, query: &Query) -> Result<Vec<(String, Excerpt)>> {
    let (Selection { machines, apps }, mut logs) = (sources(site, name)?, Vec::new());
    for machine in &machines {
        let console = machine.console_log(&site.host);
        logs.push((machine.name().to_owned(), query.select(|lines| kept::tail(&console, lines))?));
    }
    for app in &apps {
        let source =
            |file: &Option<String>| file.as_ref().map_or(app.name().to_owned(), |it| format!("{}/{it}", app.name()));
        let found = site.runtime(app).logs(query);
        match found {
            Ok(found) => logs.extend(found.into_iter().map(|excerpt| (source(&excerpt.file), excerpt))),
            Err(error) if name.is_none() => site.events().warn(format!("no log of {}: {error:#}", app.name())),
            Err(error) => return Err(error),
        }
    }
    Ok(logs)
}

/// Sends those lines to the events, merged by time.
pub fn logs(site: &mut Site, name: Option<&str>, query: &Query) -> Result<()> {
    let (sources, excerpts): (Vec<_>, Vec<_>) = excerpts(site, name, query)?.into_iter().unzip();
    let mut lines = Vec::new();
    for (source, excerpt) in sources.iter().zip(excerpts) {
        excerpt.notes.iter().for_each(|note| site.events().warn(format!("{source}: {note}")));
        lines.extend(excerpt.into_placed().map(|(place, line)| (place, source, line)));
    }
    lines.sort_by_key(|(place, ..)| *place);
    lines.iter().for_each(|(_, source, line)| site.events().log_line(source, line));
    Ok(())
}

/// Sends each new line of the same logs to the events, until the process is ended.
pub fn follow_logs(mut site: Site, name: Option<&str>) -> Result<()> {
    let Selection { machines, apps } = sources(&site, name)?;
    site.links.close_all();
    let mut followers: Vec<LogFollower> = Vec::new();
    for machine in &machines {
        let (source, console) = (machine.name().to_owned(), machine.console_log(&site.host));
        followers.push(Box::new(move |events| {
            follow_file(&console, &mut |line| {
                events.followed(&source, line);
                true
            })
        }));
    }
    for app in apps.iter().filter(|app| app.node.is_host()) {
        followers.extend(site.runtime(app).follow_logs()?);
    }
    for node in site.state().machines.keys().cloned().map(Node::Machine).collect::<Vec<_>>() {
        let plans: Vec<_> = apps.iter().filter(|app| app.node == node).map(|app| app.plan.clone()).collect();
        if !plans.is_empty() {
            let link = site.executor(&node).new_link()?;
            followers.push(Box::new(move |events| link.follow(plans, &|source, line| events.followed(source, line))));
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
