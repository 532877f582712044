//! The entries of `images`.

use knarr::internal::flow::{Body, Mistake, Node, Read, expect};

/// Where an image comes from.
pub enum ImageSource {
    /// A layout or an archive, by its path.
    File(String),
    Pull {
        reference: String,
        /// Its layers stay packed as they are, so that its manifest keeps its digest.
        exact: bool,
    },
    /// The container engine of the build machine.
    Engine(String),
}

/// RON has no form for `Pull("NAME", exact: true)`, so that is read as three items. Every byte keeps its place.
pub fn as_ron(manifest: &str) -> String {
    let option = regex_lite::Regex::new(r#"(\bPull\s*\(\s*"[^"\n]*"\s*,\s*\w+\s*):"#).expect("it is valid");
    option.replace_all(manifest, "$1,").into_owned()
}

impl Read for ImageSource {
    fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
        match (node.name.as_deref(), node.items(), &node.body) {
            (None, _, Body::Scalar(_)) => String::read(node, mistakes).map(Self::File),
            (Some("Engine"), [reference], _) => String::read(reference, mistakes).map(Self::Engine),
            (Some("Pull"), [reference], _) => {
                String::read(reference, mistakes).map(|reference| Self::Pull { reference, exact: false })
            }
            (Some("Pull"), [reference, option, exact], _) if option.text() == Some("exact") => {
                let (reference, exact) = (String::read(reference, mistakes), bool::read(exact, mistakes));
                Some(Self::Pull { reference: reference?, exact: exact? })
            }
            _ => expect(
                None,
                "a path, Pull(\"NAME:TAG\"), Pull(\"NAME:TAG\", exact: true) or Engine(\"NAME:TAG\")",
                node,
                mistakes,
            ),
        }
    }
}
