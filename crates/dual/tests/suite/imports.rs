//! The crate's folders import in one direction.

use std::fs;
use std::path::{Path, PathBuf};

/// Each may use only those before it.
const LAYERS: [&str; 13] = [
    "math",
    "op",
    "ir",
    "derive",
    "optimize",
    "kernel",
    "native",
    "interpret",
    "special",
    "trace",
    "forward",
    "function",
    "check",
];

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
}

/// What the code of a file names at the crate's root, when it is `depth` modules below that.
fn roots(source: &str, depth: usize) -> Vec<String> {
    let lines = source
        .lines()
        .map(|line| line.split("//").next().unwrap_or_default());
    let code = lines
        .collect::<Vec<_>>()
        .join("\n")
        .replace("](crate::", "a link in the docs")
        .replace(&"super::".repeat(depth), "crate::");
    let name = |rest: &str| {
        rest.chars()
            .take_while(|&c| c.is_alphanumeric() || c == '_')
            .collect()
    };
    code.split("crate::").skip(1).map(name).collect()
}

fn assert_imports_only(allowed: &[&str], folder: &Path, depth: usize) {
    for path in entries(folder) {
        if path.is_dir() {
            assert_imports_only(allowed, &path, depth + 1);
            continue;
        }
        let depth = depth + usize::from(!path.ends_with("mod.rs"));
        // A re-export at the root is refused too, since it would hide its folder.
        for root in roots(&fs::read_to_string(&path).unwrap(), depth) {
            assert!(
                allowed.contains(&root.as_str()),
                "{} uses crate::{root}",
                path.display()
            );
        }
    }
}

#[test]
fn folders_import_only_from_those_before_them() {
    for path in entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"))
        .filter(|path| !path.ends_with("lib.rs"))
    {
        let layer = LAYERS.iter().position(|name| path.ends_with(name));
        let layer = layer.unwrap_or_else(|| panic!("{} has no place in the order", path.display()));
        assert_imports_only(&LAYERS[..=layer], &path, 1);
    }
}

#[test]
fn every_way_to_the_root_is_seen() {
    let source =
        "use crate::op::Op; // crate::check\nuse crate::{Var};\nsuper::super::trace::f(super::g)";
    assert_eq!(roots(source, 2), ["op", "", "trace"]);
}
