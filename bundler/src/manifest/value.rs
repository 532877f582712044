//! The entries of `values`.

use knarr::internal::flow::{Fields, Mistake, Node, Plain, Read};
use knarr::internal::product::ValueSpec;

use super::structs::one_of;

/// A question for the site.
pub struct Value(pub ValueSpec);

impl Read for Value {
    fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
        fn any(fields: &mut Fields) -> ValueSpec {
            let default = fields.optional("default").map(|Plain(text)| text);
            ValueSpec { help: fields.or_default("help"), default, ..ValueSpec::default() }
        }
        let secret = |f: &mut Fields| ValueSpec { secret: true, generate: f.or_default("generate"), ..any(f) };
        let file = |f: &mut Fields| ValueSpec { file: true, secret: f.or_default("secret"), ..any(f) };
        one_of(&[("Text", any), ("Secret", secret), ("File", file)], "value", node, mistakes).map(Self)
    }
}
