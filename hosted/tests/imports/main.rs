//! No two modules of a folder import each other, directly or through others.
//!
//! A folder's `mod.rs` counts as one of its modules. An item counts for the file that defines it,
//! however it is re-exported, and a method for the file that has its `impl` block.

mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use source::{Crate, Module, Segments};

const CRATES: [&str; 5] =
    ["core/src", "core/capi/src", "hosted/src", "hosted/src/bin/lapwing", "hosted/provider/src"];

/// Follows `path` from `module`. Returns the module that defines its item, and the item's name.
fn resolve(modules: &Crate, module: &[String], path: &[String]) -> Option<(Segments, String)> {
    let mut at = module.to_vec();
    for (index, segment) in path.iter().enumerate() {
        let child = [&at[..], std::slice::from_ref(segment)].concat();
        match segment.as_str() {
            "crate" => at.clear(),
            "super" => _ = at.pop(),
            "self" => {}
            _ if modules.contains_key(&child) => at = child,
            _ => {
                return match modules[&at].bindings.get(segment) {
                    // Another crate has the name that is bound.
                    Some(bound) if bound[0] == *segment => None,
                    Some(bound) => resolve(modules, &at, &[bound, &path[index + 1..]].concat()),
                    None if index == 0 && path.len() > 1 => None,
                    None => Some((at, segment.clone())),
                };
            }
        }
    }
    // Naming a module uses nothing of it yet.
    None
}

/// The modules whose items or methods `user` uses.
fn imports(modules: &Crate, user: &Segments) -> BTreeSet<Segments> {
    let module = &modules[user];
    let items = module.paths.iter().filter_map(|path| resolve(modules, user, path));
    let mut imports: BTreeSet<Segments> = items.map(|(owner, _)| owner).collect();
    for (owner, other) in modules {
        for method in &other.methods {
            let own_type = resolve(modules, owner, &method.own_type);
            let Some((home, _)) = own_type.as_ref().filter(|(home, _)| home != owner) else {
                continue;
            };
            // Without types, a call on another value is known only by a name that is unique.
            let functions = modules.values().flat_map(|module| &module.functions);
            let is_unique = functions.filter(|&name| *name == method.name).count() == 1;
            let can_reach = home == user || imports.contains(home);
            let mut calls = module.calls.iter().filter(|call| call.name == method.name);
            if calls.any(|call| match &call.own_type {
                Some(path) => resolve(modules, user, path) == own_type,
                None => is_unique && can_reach,
            }) {
                imports.insert(owner.clone());
            }
        }
    }
    imports.remove(user);
    imports
}

/// The imports among the modules of one folder.
type Graph = BTreeMap<String, BTreeSet<String>>;

/// The shortest circle through `start`.
fn circle_through(graph: &Graph, start: &str) -> Option<Vec<String>> {
    let mut seen = BTreeSet::new();
    let mut paths = std::collections::VecDeque::from([vec![start.to_owned()]]);
    while let Some(path) = paths.pop_front() {
        for next in graph.get(path.last()?).into_iter().flatten() {
            if next == start {
                return Some(path);
            }
            if seen.insert(next) {
                paths.push_back([&path[..], std::slice::from_ref(next)].concat());
            }
        }
    }
    None
}

/// Describes the circles of a crate, each as `folder: a -> b -> a`.
fn circles(modules: &Crate) -> BTreeSet<String> {
    let mut folders: BTreeMap<String, Graph> = BTreeMap::new();
    for user in modules.keys() {
        for used in imports(modules, user) {
            let shared = user.iter().zip(&used).take_while(|(a, b)| a == b).count();
            let name = |module: &Segments| module.get(shared).map_or("mod", |name| name).to_owned();
            let graph = folders.entry(user[..shared].join("/")).or_default();
            graph.entry(name(user)).or_default().insert(name(&used));
        }
    }
    let mut circles = BTreeSet::new();
    for (folder, graph) in &folders {
        for mut circle in graph.keys().filter_map(|start| circle_through(graph, start)) {
            let first = (0..circle.len()).min_by_key(|&index| &circle[index]).unwrap();
            circle.rotate_left(first);
            circles.insert(format!("{folder}: {} -> {}", circle.join(" -> "), circle[0]));
        }
    }
    circles
}

#[test]
fn no_folder_has_an_import_circle() {
    let mut found = Vec::new();
    for folder in CRATES {
        let modules = source::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder));
        assert!(modules.len() > 1, "{folder} has no modules");
        found.extend(circles(&modules).iter().map(|circle| format!("{folder}/{circle}")));
    }
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

/// The circles of a folder `x` with a `mod.rs`, an `a.rs` and a `b.rs`.
fn circles_of(parent: &str, a: &str, b: &str) -> Vec<String> {
    let files = [(&[][..], ""), (&["x"], parent), (&["x", "a"], a), (&["x", "b"], b)];
    let modules = files.map(|(path, text)| {
        (path.iter().map(|&name| name.to_owned()).collect(), Module::parse(text))
    });
    circles(&modules.into()).into_iter().collect()
}

#[test]
fn each_way_to_make_a_circle_is_found() {
    let uses_a = "use super::a::A;";
    for (parent, a, b) in [
        ("", "use super::b::{self, B};", uses_a),
        ("", "fn f() { crate::x::b::g() }", uses_a),
        ("", "use super::b as c; fn f() { c::g() }", uses_a),
        ("", "mod inner { use super::super::b::B; }", uses_a),
        ("pub use b::B; pub use self::a::A;", "use super::B;", "use super::A;"),
        ("", "impl<T> A<T> { fn f(&self) { self.g() } }", "use super::a::A; impl A { fn g() {} }"),
        ("", "fn f(a: A) { a.g() }", "impl super::a::A { fn g(self) {} }"),
    ] {
        assert_eq!(circles_of(parent, a, b), ["x: a -> b -> a"], "{a}");
    }
    assert_eq!(circles_of("use a::A; struct X;", "use super::X;", ""), ["x: a -> mod -> a"]);
}

#[test]
fn re_exports_comments_and_unit_tests_make_no_circle() {
    let a = "/// [`super::b::B`]\nuse super::X; #[cfg(test)] mod tests { use crate::x::b::B; }";
    assert_eq!(circles_of("pub use a::A; struct X;", a, "use super::A;"), [""; 0]);
}
