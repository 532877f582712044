//! What the fuzz targets share. They wrap their input in true digests, since a fuzzer cannot guess one.

#[path = "../tests/archive/forge.rs"]
pub mod forge;

use std::sync::Arc;

use knarr::archive::Archive;

/// Does all that can be done with a file. Whatever it holds, nothing may appear outside the target folder, and a
/// failure may leave nothing at all.
pub fn exercise(file: Vec<u8>) {
    let Ok(archive) = Archive::from_source(Arc::new(file)) else { return };
    let _ = archive.verify(&|_| {});
    let _ = archive.pluck("p/a");
    for paths in [Vec::new(), vec!["p/d".to_owned()]] {
        let temp = tempfile::tempdir().unwrap();
        let to = temp.path().join("outer/to");
        let made = usize::from(archive.unfold(&paths, &to, &|_| {}).is_ok());
        for folder in [temp.path(), &temp.path().join("outer")] {
            assert_eq!(std::fs::read_dir(folder).map_or(0, Iterator::count), made);
        }
    }
}
