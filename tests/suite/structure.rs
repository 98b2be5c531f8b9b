//! Modules import in one direction, and each type name has one meaning.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// A folder of a crate, and its modules. Each may use only those before it.
const LAYERS: [(&str, &str, &str); 6] = [
    (
        "dual",
        "",
        "list math op ir derive optimize kernel native interpret special trace forward function check",
    ),
    (
        "dual",
        "interpret",
        "memory lazy ties trajectories frame threads scalars block_kernels products whole map loops root executable \
         machine routine stream",
    ),
    (
        "dual",
        "interpret/map",
        "pass select lower tiles parallel compiled",
    ),
    (
        "dual",
        "interpret/loops",
        "operands rows parallel kernel compiled batches run while_loop",
    ),
    (
        "dual",
        "interpret/stream",
        "layers rules terms sweep whole loops",
    ),
    (
        "sam",
        "",
        "error status settings clock processor matmul scalar linalg problem lanczos search forecast stop batch \
         constrained online distributed",
    ),
];

fn source_folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("crates/{name}/src"))
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn files(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        children(path).iter().flat_map(|it| files(it)).collect()
    } else {
        vec![path.to_owned()]
    }
}

fn without_comments(path: &Path) -> String {
    let source = fs::read_to_string(path).unwrap();
    let lines = source.lines().map(|it| it.split("//").next().unwrap());
    lines
        .collect::<Vec<_>>()
        .join("\n")
        .replace("](crate::", "")
}

fn first_word(text: &str) -> &str {
    let mut words = text
        .trim_start()
        .split(|c: char| !c.is_alphanumeric() && c != '_');
    words.next().unwrap()
}

/// The names that some code takes from a folder, when it is `depth` modules below that.
fn names_from(folder: &str, code: &str, depth: usize) -> Vec<String> {
    let modules = ["crate"].into_iter().chain(folder.split_terminator('/'));
    let prefix: String = modules.map(|module| format!("{module}::")).collect();
    let code = code.replace(&"super::".repeat(depth), &prefix);
    let mut names = Vec::new();
    for rest in code.split(&prefix).skip(1) {
        match rest.strip_prefix('{') {
            Some(list) => names.extend(list.split(';').next().unwrap().split(',').map(first_word)),
            None => names.push(first_word(rest)),
        }
    }
    (names
        .into_iter()
        .filter(|it| !it.is_empty())
        .map(String::from))
    .collect()
}

/// The module that a name of the root comes from, if the root only re-exports it.
fn origin<'a>(name: &'a str, root: &'a str) -> &'a str {
    let has_name = |export: &&str| {
        export
            .split([':', '{', '}', ','])
            .any(|it| it.trim() == name)
    };
    let exports = root
        .split("use ")
        .skip(1)
        .map(|it| it.split(';').next().unwrap());
    let is_item = |export: &&str| first_word(export) != name;
    exports
        .filter(is_item)
        .find(has_name)
        .map_or(name, first_word)
}

#[test]
fn modules_import_only_from_those_before_them() {
    for (name, folder, order) in LAYERS {
        let order: Vec<&str> = order.split_whitespace().collect();
        let path = source_folder(name).join(folder);
        let root = path.join(if folder.is_empty() {
            "lib.rs"
        } else {
            "mod.rs"
        });
        let exports = without_comments(&root);
        for module in children(&path).iter().filter(|it| **it != root) {
            let place = order
                .iter()
                .position(|it| module.file_stem().unwrap() == *it);
            let place = place.unwrap_or_else(|| panic!("{module:?} has no place in the order"));
            for file in files(module) {
                let depth = file.strip_prefix(&path).unwrap().iter().count();
                let depth = depth - usize::from(file.ends_with("mod.rs"));
                for used in names_from(folder, &without_comments(&file), depth) {
                    let is_earlier = |name: &str| order[..=place].contains(&name);
                    let is_allowed = if order.contains(&&*used) {
                        is_earlier(&used)
                    } else {
                        is_earlier(origin(&used, &exports))
                    };
                    assert!(is_allowed, "{file:?} uses {used}");
                }
            }
        }
    }
}

#[test]
fn every_spelling_of_an_import_is_seen() {
    let code =
        "use crate::a::b::B; use crate::a::{C, d::D}; super::super::e::f(super::g, crate::h)";
    assert_eq!(names_from("a", code, 2), ["b", "C", "d", "e"]);
    assert_eq!(origin("C", "pub use b::B;\npub use c::{A, C};"), "c");
}

#[test]
fn each_type_name_has_one_meaning() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for folder in ["dual", "nn", "sam"]
        .map(source_folder)
        .into_iter()
        .chain([root])
    {
        let mut homes = BTreeMap::new();
        // A file of this name stands in for another on some platforms.
        for file in files(&folder)
            .into_iter()
            .filter(|it| !it.ends_with("absent.rs"))
        {
            // Associated types and local helpers are indented.
            let code = without_comments(&file);
            for line in code.lines().filter(|it| !it.starts_with(' ')) {
                let mut words = line.split(' ');
                if words.any(|it| ["struct", "enum", "trait", "type"].contains(&it)) {
                    let name = first_word(words.next().unwrap()).to_owned();
                    if let Some(other) = homes.insert(name.clone(), file.clone()) {
                        panic!("{name} is in {other:?} and {file:?}");
                    }
                }
            }
        }
    }
}
