//! The questions on an appliance's console.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use knarr::archive::Archive;
use knarr::internal::appliance::{FirstBoot, SETTINGS};
use knarr::internal::site::DesiredState;
use rustix::event::{PollFd, PollFlags, Timespec};

use crate::{output, prompt};

/// How long a first boot that lacks no value waits for someone at its console.
const PATIENCE_SECS: i64 = 30;

/// Completes the answers in `folder` at this terminal. `again` is for an install that has failed with them.
pub fn first_boot(machine: &str, folder: &Path, again: bool) -> Result<()> {
    let product = DesiredState::of(Arc::new(Archive::open("/proc/self/exe".as_ref())?))?.product;
    let (mut answers, mistakes, is_told) = FirstBoot::gather(product, machine, folder)?;
    let (title, missing) = (format!("{} {}", answers.product.name, answers.product.version), answers.missing());
    mistakes.iter().for_each(output::warning);
    if missing.is_empty() && mistakes.is_empty() && !again {
        if is_told {
            return answers.write(folder);
        }
        output::print(format!(
            "\nTo set up {title}, press Enter. Otherwise it installs itself in {PATIENCE_SECS} s.\n"
        ))?;
        let limit = Timespec { tv_sec: PATIENCE_SECS, tv_nsec: 0 };
        if rustix::event::poll(&mut [PollFd::new(&std::io::stdin(), PollFlags::IN)], Some(&limit))? == 0 {
            return answers.write(folder);
        }
        prompt::line("")?;
    }
    output::print(format!("\nSetting up {title}. Enter alone takes what is shown in brackets.\n"))?;
    for (name, spec) in
        answers.product.values.clone().into_iter().filter(|(_, spec)| spec.certificate.is_none() && !spec.generate)
    {
        let is_needed = missing.iter().any(|(other, _)| *other == name);
        ask(&mut answers, &name, &prompt::hint(&spec), (spec.secret, is_needed), spec.default.as_deref())?;
    }
    SETTINGS
        .iter()
        .try_for_each(|it| ask(&mut answers, &format!("{machine}.{}", it.key), it.help, (it.secret, false), None))?;
    answers.write(folder)
}

fn ask(
    answers: &mut FirstBoot,
    name: &str,
    help: &str,
    (secret, is_needed): (bool, bool),
    default: Option<&str>,
) -> Result<()> {
    let known =
        answers.given().get(name).map(String::as_str).or(default).map(|known| if secret { "as it is" } else { known });
    let question = format!("{}\n{name}{}: ", help, known.map(|known| format!(" [{known}]")).unwrap_or_default());
    loop {
        let typed = if secret { prompt::secret(&question)? } else { prompt::line(&question)?.trim().to_owned() };
        if typed.is_empty() && !is_needed {
            return Ok(());
        }
        match (!typed.is_empty()).then(|| answers.set(name, &typed)) {
            Some(Ok(())) => return Ok(()),
            Some(Err(error)) => output::error(error),
            None => {}
        }
    }
}
