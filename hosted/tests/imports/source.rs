//! Reads a crate's source for what each module names, apart from its unit tests.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The segments of a path. That of a module starts at its crate's root.
pub(crate) type Segments = Vec<String>;

/// A call of a method or an associated function.
pub(crate) struct Call {
    pub(crate) name: String,
    /// For a call on `self` or `Self`: the type of the `impl` block.
    pub(crate) own_type: Option<Segments>,
}

/// A function in an `impl` block that has no trait.
pub(crate) struct Method {
    pub(crate) name: String,
    pub(crate) own_type: Segments,
}

/// What one file names and defines.
#[derive(Default)]
pub(crate) struct Module {
    /// The names that `use` and `pub use` bind.
    pub(crate) bindings: BTreeMap<String, Segments>,
    /// The paths in its code and its `use` lines. A re-export alone is no use.
    pub(crate) paths: Vec<Segments>,
    pub(crate) functions: Vec<String>,
    pub(crate) methods: Vec<Method>,
    pub(crate) calls: Vec<Call>,
}

/// The modules of a crate.
pub(crate) type Crate = BTreeMap<Segments, Module>;

/// Reads the crate whose root file is in `folder`.
pub(crate) fn read(folder: &Path) -> Crate {
    let mut modules = Crate::new();
    read_folder(folder, &[], &mut modules);
    modules
}

fn read_folder(folder: &Path, parent: &[String], modules: &mut Crate) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module = match name {
            "tests" | "bin" => continue,
            "mod" | "lib" | "main" => parent.to_vec(),
            _ => [parent, &[name.to_owned()]].concat(),
        };
        if path.is_dir() {
            read_folder(&path, &module, modules);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            modules.insert(module, Module::parse(&fs::read_to_string(&path).unwrap()));
        }
    }
}

/// Where in a file some tokens are.
#[derive(Clone, Default)]
struct Scope {
    /// How many inline modules enclose them.
    depth: usize,
    own_type: Option<Segments>,
    is_inherent: bool,
}

impl Module {
    pub(crate) fn parse(text: &str) -> Self {
        let mut module = Self::default();
        module.scan(text.parse().unwrap(), &Scope::default());
        module
    }

    fn scan(&mut self, stream: TokenStream, scope: &Scope) {
        let tokens: Vec<TokenTree> = stream.into_iter().collect();
        let words: Vec<String> = tokens.iter().map(word).collect();
        let word_at = |index: usize| words.get(index).map_or("", String::as_str);
        let item_end = |from: usize| {
            (from..words.len()).find(|&at| matches!(word_at(at), ";" | "{}")).unwrap_or(words.len())
        };
        // The scope of the next block.
        let mut inner = scope.clone();
        let mut at = 0;
        while at < tokens.len() {
            let before = |count: usize| at.checked_sub(count).map_or("", word_at);
            let starts_item = matches!(before(1), "" | ";" | "{}" | "[]" | "unsafe");
            match (&tokens[at], word_at(at)) {
                (TokenTree::Group(group), "[]") if group.stream().to_string() == "cfg (test)" => {
                    at = item_end(at);
                }
                (TokenTree::Group(group), "{}") => {
                    self.scan(group.stream(), &inner);
                    inner = scope.clone();
                }
                (TokenTree::Group(group), _) if before(1) != "pub" => {
                    self.scan(group.stream(), scope);
                }
                (_, "use") if word_at(at + 1) != "<" => {
                    let end = (at..words.len()).find(|&at| word_at(at) == ";").unwrap();
                    let is_public = before(1) == "pub" || before(2) == "pub";
                    self.scan_use(&tokens[at + 1..end], Vec::new(), is_public, scope);
                    at = end;
                }
                (_, "mod") if word_at(at + 2) == "{}" => inner.depth += 1,
                (_, "impl") if starts_item => {
                    let (own_type, has_trait) = implemented_type(&words[at + 1..item_end(at)]);
                    inner.own_type = Some(own_type);
                    inner.is_inherent = !has_trait;
                }
                (TokenTree::Ident(_), name) if before(1) == "fn" => {
                    self.functions.push(name.into());
                    if let Some(own_type) = scope.own_type.clone().filter(|_| scope.is_inherent) {
                        self.methods.push(Method { name: name.into(), own_type });
                    }
                }
                (TokenTree::Ident(_), name) if before(1) == "." && word_at(at + 1) == "()" => {
                    let own_type = scope.own_type.clone().filter(|_| before(2) == "self");
                    self.calls.push(Call { name: name.into(), own_type });
                }
                (TokenTree::Ident(_), name) if word_at(at + 1) == ":" && word_at(at + 2) == ":" => {
                    let mut path = vec![name.to_owned()];
                    while word_at(at + 1) == ":" && word_at(at + 2) == ":" {
                        at += 3;
                        path.push(word_at(at).into());
                    }
                    let own_type = scope.own_type.clone().filter(|_| name == "Self");
                    self.calls.push(Call { name: word_at(at).into(), own_type });
                    self.paths.push(from_file(path, scope));
                }
                _ => {}
            }
            at += 1;
        }
    }

    /// Reads one branch of a `use` line, after the segments in `path`.
    fn scan_use(&mut self, tree: &[TokenTree], mut path: Segments, is_public: bool, scope: &Scope) {
        let mut alias = None;
        for (index, token) in tree.iter().enumerate() {
            match token {
                TokenTree::Group(group) => {
                    let branches: Vec<TokenTree> = group.stream().into_iter().collect();
                    for branch in branches.split(|token| word(token) == ",") {
                        if !branch.is_empty() {
                            self.scan_use(branch, path.clone(), is_public, scope);
                        }
                    }
                    return;
                }
                TokenTree::Ident(name) if name == "as" => {
                    alias = Some(word(&tree[index + 1]));
                    break;
                }
                TokenTree::Ident(name) if name == "self" && !path.is_empty() => {}
                _ if word(token) == ":" => {}
                _ => path.push(word(token)),
            }
        }
        let name = alias.unwrap_or_else(|| path.last().unwrap().clone());
        let path = from_file(path, scope);
        if !is_public {
            self.paths.push(path.clone());
        }
        self.bindings.insert(name, path);
    }
}

/// A token as text, with nothing between the brackets of a group.
fn word(token: &TokenTree) -> String {
    match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => "{}".into(),
        TokenTree::Group(group) if group.delimiter() == Delimiter::Bracket => "[]".into(),
        TokenTree::Group(_) => "()".into(),
        other => other.to_string(),
    }
}

/// Rewrites a path in an inline module as its file would write it.
fn from_file(mut path: Segments, scope: &Scope) -> Segments {
    let supers = path.iter().take_while(|segment| *segment == "super").count();
    path.drain(..supers.min(scope.depth));
    path
}

/// The path of the type in the header of an `impl` block, and whether the block has a trait.
fn implemented_type(header: &[String]) -> (Segments, bool) {
    let mut path = Vec::new();
    let mut has_trait = false;
    let mut depth = 0;
    for (index, word) in header.iter().enumerate() {
        match word.as_str() {
            "<" => depth += 1,
            ">" if header[index - 1] != "-" => depth -= 1,
            _ if depth > 0 => {}
            "where" => break,
            "for" => {
                has_trait = true;
                path.clear();
            }
            ":" => {}
            _ => path.push(word.clone()),
        }
    }
    (path, has_trait)
}
