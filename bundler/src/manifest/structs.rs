//! Reading RON's named structs.

use std::collections::BTreeMap;

use knarr::internal::flow::{Fields, Mistake, Node, Plain, choose, expect};

/// RON lets a struct's name be left out, but it must not be another one.
pub(super) fn named(name: &str, node: &Node, mistakes: &mut Vec<Mistake>) -> Option<()> {
    let fits = node.name.as_ref().is_none_or(|found| found == name);
    expect(fits.then_some(()), &format!("{name}(...)"), node, mistakes)
}

/// Takes the fields of one kind of struct.
pub(super) type ReadFields<T> = fn(&mut Fields) -> T;

/// Reads one of several kinds of struct, each with its own function.
pub(super) fn one_of<T>(
    kinds: &[(&str, ReadFields<T>)],
    what: &str,
    node: &Node,
    mistakes: &mut Vec<Mistake>,
) -> Option<T> {
    let read = choose(kinds, &format!("kind of {what}"), node, mistakes)?;
    Fields::read(node.name.as_deref().unwrap_or(what), node, mistakes, read)
}

/// A map whose values may be written as numbers too.
pub(super) fn texts(map: BTreeMap<String, Plain>) -> BTreeMap<String, String> {
    map.into_iter().map(|(name, value)| (name, value.0)).collect()
}
