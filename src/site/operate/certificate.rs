//! What a site takes to its clients and to its own authority.

use anyhow::{Context, Result, bail};

use super::selection::installed;
use super::values::installed_product;
use crate::certificate::signing_request;
use crate::site::certificates;
use crate::site::given::Given;
use crate::site::handle::Site;
use crate::text;

/// The root that the clients of a certificate must trust, in PEM. Certificates that share one need no `name`.
pub fn certificate_authority(site: &Site, name: Option<&str>) -> Result<String> {
    let answers = &installed(site)?.answers;
    let root = |name| certificates::part(answers, name, "ca");
    let first = certificates::list(answers).next();
    let shared = first.filter(|first| certificates::list(answers).all(|other| root(other) == root(first)));
    Ok(root(select(site, name.or(shared))?).context("the certificate has no root")?.to_owned())
}

/// A signing request for the key that the site has. `given` can change the names in it, and nothing is stored.
pub fn certificate_request(site: &Site, name: Option<&str>, given: &Given) -> Result<String> {
    let (name, product, mut answers) =
        (select(site, name)?, installed_product(site)?, installed(site)?.answers.clone());
    answers.take(&product, given)?;
    let request = || {
        let spec = product.values.get(name).and_then(|it| it.certificate.as_ref()).context("the release lacks it")?;
        let names = certificates::wanted_names(&answers, &product, spec)?.context("its names have no answer")?;
        signing_request(&names, certificates::part(&answers, name, "key").context("its key is missing")?)
    };
    request().with_context(|| format!("certificate {name}"))
}

fn select<'a>(site: &'a Site, name: Option<&'a str>) -> Result<&'a str> {
    let (product, known) = (site.product(), Vec::from_iter(certificates::list(&installed(site)?.answers)));
    match (name, &known[..]) {
        (_, []) => bail!("{product} has no certificate among its values"),
        (None, [only]) => Ok(only),
        (None, _) => bail!("{product} has several certificates; name one of {}", known.join(", ")),
        (Some(name), _) if known.contains(&name) => Ok(name),
        (Some(name), _) => bail!("{product} has no certificate `{name}`; {}", text::suggest(name, &known)),
    }
}
