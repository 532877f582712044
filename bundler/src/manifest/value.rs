//! The entries of `values`.

use knarr::internal::flow::{Fields, Mistake, Node, Plain, Read};
use knarr::internal::product::{CertificateSpec, Constraint, ValueSpec};

use super::structs::{ReadFields, one_of};

/// A question for the site.
pub struct Value(pub ValueSpec);

impl Read for Value {
    fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
        let kinds: [(_, ReadFields<_>); _] = [
            ("Text", text),
            ("Secret", secret),
            ("File", file),
            ("Port", port),
            ("Number", number),
            ("Choice", choice),
            ("Certificate", certificate),
        ];
        one_of(&kinds, "value", node, mistakes).map(Self)
    }
}

/// The fields that every kind but a certificate has.
fn common(fields: &mut Fields, constraint: Option<Constraint>) -> ValueSpec {
    let default = fields.optional("default").map(|Plain(text)| text);
    ValueSpec { help: fields.or_default("help"), default, constraint, ..ValueSpec::default() }
}

fn text(fields: &mut Fields) -> ValueSpec {
    let pattern = fields.optional("pattern").map(Constraint::Pattern);
    common(fields, pattern)
}

fn secret(fields: &mut Fields) -> ValueSpec {
    let (generate, length) = (fields.or_default("generate"), fields.optional("length"));
    ValueSpec { secret: true, generate, length, ..text(fields) }
}

fn file(fields: &mut Fields) -> ValueSpec {
    let (secret, optional) = (fields.or_default("secret"), fields.or_default("optional"));
    ValueSpec { file: true, secret, optional, ..common(fields, None) }
}

fn port(fields: &mut Fields) -> ValueSpec {
    common(fields, Some(Constraint::Port))
}

fn number(fields: &mut Fields) -> ValueSpec {
    let range = Constraint::Number { min: fields.optional("min"), max: fields.optional("max") };
    common(fields, Some(range))
}

fn choice(fields: &mut Fields) -> ValueSpec {
    let choices = fields.required::<Vec<Plain>>("of");
    common(fields, choices.map(|of| Constraint::Choice { of: of.into_iter().map(|Plain(text)| text).collect() }))
}

fn certificate(fields: &mut Fields) -> ValueSpec {
    let certificate = Some(CertificateSpec { names: fields.required("names").unwrap_or_default() });
    ValueSpec { help: fields.or_default("help"), certificate, ..ValueSpec::default() }
}
