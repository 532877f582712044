//! `knarr init --helm`: a manifest for a chart as it is.

use std::path::Path;

use anyhow::{Result, ensure};
use knarr::internal::fsx;
use regex_lite::Regex;

use super::project::{self, product_name, relative};
use crate::check::MANIFEST;

pub fn write(folder: &Path, chart: &str) -> Result<()> {
    let path = Some(Path::new(chart).to_owned()).filter(|path| path.exists()).unwrap_or_else(|| folder.join(chart));
    let is_pulled = chart.starts_with("oci://");
    let is_chart = is_pulled || path.is_file() || path.join("Chart.yaml").is_file();
    ensure!(is_chart, "{chart} is no chart: name a folder with a Chart.yaml, a .tgz, or oci://REGISTRY/NAME:VERSION");
    let path = if is_pulled { path } else { fs_err::canonicalize(path)? };
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let name = product_name(Path::new(&*Regex::new(r"(-v?\d.*)?\.tgz$|[:@].*$")?.replace(&file, "")));
    let name =
        if knarr::internal::cluster::check_release_name(&name).is_ok() { name } else { format!("app-{name:.27}") };

    fsx::make_dir(folder, 0o755)?;
    let chart = if is_pulled { chart.to_owned() } else { relative(folder, &path)? };
    let manifest = include_str!("helm.ron").replace("NAME_HERE", &name).replace("CHART_HERE", &format!("{chart:?}"));
    fsx::write(&folder.join("flow.ron"), 0o644, include_str!("helm_flow.ron").replace("NAME_HERE", &name))?;
    fsx::write(&folder.join(MANIFEST), 0o644, manifest)?;
    project::print_next_steps(folder, &name, &format!("for the chart {chart}.\nAdd your own `values`, if it needs any"))
}
