//! Writes the first inputs of the `seal` and `entries` targets. Arguments: a folder to pack, and that of the corpora.

use std::path::PathBuf;
use std::sync::Arc;

use knarr::archive::{Archive, PackOptions, Packer};
use knarr::internal::archive::ArchiveExt;
// The instrumented library calls into it.
use libfuzzer_sys as _;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [folder, corpora]: [PathBuf; 2] =
        Vec::from_iter(std::env::args_os().skip(1).map(PathBuf::from)).try_into().unwrap();
    let mut file = tempfile::tempfile()?;
    let mut packer = Packer::new(&mut file, b"", PackOptions::default())?;
    packer.add_path("p", &folder)?;
    let signature = "-----BEGIN SSH SIGNATURE-----\nU1NIU0lHAAAAAQ==\n-----END SSH SIGNATURE-----\n";
    let seal = packer.finish("fuzz", "1.0.0", "any", |_| Ok(vec![signature.to_owned()]))?;
    let text = [seal.statement.text(), "-----END KNARR STATEMENT-----\n", signature].concat();
    std::fs::write(corpora.join("seal/sound"), text)?;
    let archive = Archive::from_source(Arc::new(file))?;
    let tar = archive.read_frame(&archive.frames()[0])?;
    for cut in 0..tar.len() / 512 {
        std::fs::write(corpora.join(format!("entries/cut-{cut}")), [&tar[..], &[cut as u8]].concat())?;
    }
    Ok(())
}
