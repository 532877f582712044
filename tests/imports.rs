//! No files import each other in a circle, and neither do the folders at the top of the library.
//!
//! A file imports whatever it names by a path, in a `use` or anywhere else. A name that is reached through a re-export
//! counts for the file that defines it. Unit tests are left out.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A path such as `crate::archive::Entry`, by its segments.
type Segments = Vec<String>;
/// What each file or folder imports.
type Graph = BTreeMap<String, BTreeSet<String>>;

#[derive(Default)]
struct Module {
    file: String,
    /// What each name that a `use` brings in stands for.
    aliases: BTreeMap<String, Segments>,
    /// Every path that is written in it.
    paths: Vec<Segments>,
}

/// A crate's modules, by their paths from `crate`.
#[derive(Default)]
struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    /// Reads the crate whose `lib.rs` is in `folder`, under `root`.
    fn read(root: &Path, folder: &str) -> Self {
        let mut modules = Self::default();
        modules.read_file(root, folder, &["crate".to_owned()]);
        modules
    }

    fn read_file(&mut self, root: &Path, folder: &str, module: &[String]) {
        let stem = module[1..].iter().fold(folder.to_owned(), |stem, name| format!("{stem}/{name}"));
        let mut files = ["/lib.rs", "/mod.rs", ".rs"].map(|end| format!("{stem}{end}")).into_iter();
        let file = files.find(|file| root.join(file).is_file()).unwrap_or_else(|| panic!("{stem} has no file"));
        let tokens = fs_err::read_to_string(root.join(&file)).unwrap().parse().unwrap();
        let mut declared = Vec::new();
        self.scan(&file, module, tokens, &mut declared);
        declared.iter().for_each(|child| self.read_file(root, folder, child));
    }

    /// Notes the paths in `tokens`. Adds the modules that have files of their own to `declared`.
    fn scan(&mut self, file: &str, module: &[String], tokens: TokenStream, declared: &mut Vec<Segments>) {
        self.0.entry(module.to_vec()).or_default().file = file.to_owned();
        let mut tokens = VecDeque::from_iter(tokens);
        while let Some(token) = tokens.pop_front() {
            match token {
                TokenTree::Group(group) if is_test_only(&group) => {
                    while tokens.pop_front().is_some_and(|token| !ends_item(&token)) {}
                }
                TokenTree::Group(group) => self.scan(file, module, group.stream(), declared),
                TokenTree::Ident(word) if word == "mod" => {
                    let child = [module, &[tokens.pop_front().unwrap().to_string()]].concat();
                    match tokens.pop_front() {
                        Some(TokenTree::Group(body)) => self.scan(file, &child, body.stream(), declared),
                        _ => declared.push(child),
                    }
                }
                TokenTree::Ident(word)
                    if word == "use" && tokens.front().is_some_and(|next| next.to_string() != "<") =>
                {
                    self.0.get_mut(module).unwrap().read_use(Vec::new(), &mut tokens);
                }
                TokenTree::Ident(word) => {
                    let mut path = vec![word.to_string()];
                    while let [TokenTree::Punct(a), TokenTree::Punct(b), TokenTree::Ident(next), ..] =
                        tokens.make_contiguous()
                        && [a.as_char(), b.as_char()] == [':'; 2]
                    {
                        path.push(next.to_string());
                        tokens.drain(..3);
                    }
                    self.0.get_mut(module).unwrap().paths.extend((path.len() > 1).then_some(path));
                }
                _ => {}
            }
        }
    }

    /// The module that defines what `path` names in `module`, and whether the path goes on to an item of it.
    fn resolve(&self, module: &[String], path: &[String]) -> (Segments, bool) {
        let Some((first, rest)) = path.split_first() else { return (module.to_vec(), false) };
        let child = [module, &path[..1]].concat();
        match (first.as_str(), self.0[module].aliases.get(first)) {
            ("crate", _) => self.resolve(&module[..1], rest),
            ("super", _) => self.resolve(&module[..module.len() - 1], rest),
            ("self", _) => self.resolve(module, rest),
            // A function can have the name of a module, as in `use split::split`.
            _ if self.0.contains_key(&child) && !rest.is_empty() => self.resolve(&child, rest),
            (_, Some(alias)) if alias[0] != *first || self.0.contains_key(&child) => {
                self.resolve(module, &[alias, rest].concat())
            }
            _ if self.0.contains_key(&child) => (child, false),
            _ => (module.to_vec(), true),
        }
    }

    fn graph(&self) -> Graph {
        let mut graph = Graph::new();
        for (name, module) in &self.0 {
            let items = module.paths.iter().map(|path| self.resolve(name, path)).filter(|(_, is_item)| *is_item);
            let files = items.map(|(home, _)| self.0[&home].file.clone()).filter(|file| *file != module.file);
            graph.entry(module.file.clone()).or_default().extend(files);
        }
        graph
    }
}

impl Module {
    /// Reads one tree of a `use`, up to its `,` or `;`.
    fn read_use(&mut self, mut path: Segments, tokens: &mut VecDeque<TokenTree>) {
        let mut name = None;
        while let Some(token) = tokens.pop_front() {
            match (token.to_string().as_str(), token) {
                (_, TokenTree::Group(group)) => {
                    let mut trees = VecDeque::from_iter(group.stream());
                    while !trees.is_empty() {
                        self.read_use(path.clone(), &mut trees);
                    }
                    path.clear();
                }
                ("," | ";", _) => break,
                ("as", _) => name = tokens.pop_front().map(|name| name.to_string()),
                (":" | "self", _) => {}
                (segment, _) => path.push(segment.to_owned()),
            }
        }
        self.aliases.extend(name.or(path.last().cloned()).map(|name| (name, path.clone())));
        self.paths.push(path);
    }
}

fn is_test_only(attribute: &proc_macro2::Group) -> bool {
    attribute.to_string().replace(' ', "") == "[cfg(test)]"
}

fn ends_item(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace) || token.to_string() == ";"
}

/// The shortest circle through each node that is in one, written as `a -> b -> a`.
fn circles(graph: &Graph) -> BTreeSet<String> {
    let through = |start: &String| {
        let (mut routes, mut seen) = (VecDeque::from([vec![start.as_str()]]), BTreeSet::new());
        while let Some(mut route) = routes.pop_front() {
            for next in graph.get(route[route.len() - 1]).into_iter().flatten() {
                if next == start {
                    let least = (0..route.len()).min_by_key(|at| route[*at])?;
                    route.rotate_left(least);
                    return Some(format!("{} -> {}", route.join(" -> "), route[0]));
                }
                routes.extend(seen.insert(next).then(|| [&route[..], &[next]].concat()));
            }
        }
        None
    };
    graph.keys().filter_map(through).collect()
}

fn assert_found(least: usize, graph: &Graph) {
    let imports: usize = graph.values().map(BTreeSet::len).sum();
    assert!(imports >= least, "only {imports} imports were found in {graph:?}");
}

fn assert_no_circle(graph: &Graph) {
    let circles = Vec::from_iter(circles(graph));
    assert!(circles.is_empty(), "move what they share into a file of its own:\n{}", circles.join("\n"));
}

fn graph_of(folder: &str) -> Graph {
    Crate::read(Path::new(env!("CARGO_MANIFEST_DIR")), folder).graph()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut files = Graph::new();
    for (folder, least_imports) in [("src", 500), ("stub/src", 20), ("bundler/src", 80)] {
        let graph = graph_of(folder);
        assert_found(least_imports, &graph);
        files.extend(graph);
    }
    assert_no_circle(&files);
}

#[test]
fn no_folders_of_the_library_import_each_other_in_a_circle() {
    let top = |file: &String| file.split('/').take(2).collect::<Vec<_>>().join("/");
    let mut folders = Graph::new();
    for (file, imports) in graph_of("src") {
        let others = imports.iter().map(top).filter(|folder| *folder != top(&file));
        folders.entry(top(&file)).or_default().extend(others);
    }
    assert_found(50, &folders);
    assert_no_circle(&folders);
}

#[test]
fn each_way_to_import_is_seen() {
    let circles_with = |text: &str| {
        let root = tempfile::tempdir().unwrap();
        fs_err::create_dir_all(root.path().join("src/a")).unwrap();
        for (file, text) in [
            ("lib.rs", "mod a; mod b;"),
            ("a/mod.rs", "mod one; mod two; pub use one::One; pub struct Parent;"),
            ("a/one.rs", "use super::two::Two; pub struct One;"),
            ("a/two.rs", text),
            ("b.rs", "pub use crate::a::One as Renamed;"),
        ] {
            fs_err::write(root.path().join("src").join(file), text).unwrap();
        }
        circles(&Crate::read(root.path(), "src").graph())
    };
    for text in [
        "use super::one::One;",
        "use super::{One, one};",
        "use crate::b::Renamed;",
        "use super::one::*;",
        "use crate::a::{self}; fn f() { a::One::new(); }",
        "fn f() { println!(\"{}\", crate::a::One); }",
        "mod inner { use super::super::One; }",
    ] {
        assert_eq!(circles_with(text), ["src/a/one.rs -> src/a/two.rs -> src/a/one.rs".to_owned()].into(), "{text}");
    }
    assert!(circles_with("use super::Parent;").iter().any(|circle| circle.starts_with("src/a/mod.rs")));
    for text in ["use std::fmt::Write; // super::One", "#[cfg(test)] mod tests { use crate::a::One; }"] {
        assert_eq!(circles_with(text), BTreeSet::new(), "{text}");
    }
}
