//! The projects in `examples/`.

use super::Project;

impl Project {
    /// A copy of an example, after its `prepare` has run with these arguments.
    pub fn example(name: &str, arguments: &str) -> Self {
        let project = Self::new();
        let example = format!("{}/../examples/{name}", env!("CARGO_MANIFEST_DIR"));
        project.shell(&format!("cp -R '{example}/.' . && ./prepare {arguments}")).exits(0);
        project
    }

    /// Changes a text that a file of the project holds.
    #[track_caller]
    pub fn edit(&self, name: &str, from: &str, to: &str) -> &Self {
        let text = fs_err::read_to_string(self.path(name)).unwrap();
        assert!(text.contains(from), "{from:?} is not in {name}");
        fs_err::write(self.path(name), text.replace(from, to)).unwrap();
        self
    }
}
