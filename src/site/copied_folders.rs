//! A plain copy of a stopped site's folders, as a backup.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::store;
use crate::backup::{AppBackup, Contents, Writer};
use crate::dir::{Dir, Packer};
use crate::install::identity;
use crate::layout::Layout;
use crate::state::pins;

/// `copy` has `var/lib/knarr` and the apps' data folders, as a root has them.
pub(crate) fn write_backup(copy: &Path, product: &str, out: &mut (dyn Write + Send)) -> Result<()> {
    let (layout, shown) = (Layout::new(copy), copy.display());
    let folder = layout.products_dir().join(product);
    let state = store::read(&folder)?;
    let release = state.latest().with_context(|| {
        format!("{shown} is no copy of a site with {product}: it must have var/lib/knarr/products/{product}/state.json")
    })?;
    let in_place = "copy its folders back to their places, and run `install`";
    ensure!(state.pending.is_none(), "{shown} was copied in the middle of a change; {in_place}");
    ensure!(state.data.iter().all(|data| data.node.is_host()), "{shown} has data inside machines; {in_place}");
    let mut contents = Contents::of(product, release, fs_err::metadata(&folder)?.modified()?);
    (contents.trust, contents.time) = (pins::load(&layout)?, format!("an unknown time after {}", contents.time));
    let installed =
        state.data.iter().filter(|data| state.current.is_none() || state.app(&data.node, &data.app).is_some());
    for data in installed {
        contents.apps.push(AppBackup::of(data, identity::read(&layout.identity_dir(&data.app))?));
    }
    let mut writer = Writer::new(out, &contents)?;
    for AppBackup { name, .. } in &contents.apps {
        let data = layout.data_dir(name);
        ensure!(data.symlink_metadata().is_ok_and(|it| it.is_dir()), "the copy lacks the folder {}", data.display());
        writer.next_app()?;
        Packer::new(&mut |_, _| Ok(None)).add_tree(&mut writer, &Dir::open(&data)?, &AppBackup::folder(name))?;
    }
    Ok(writer.finish()?)
}
