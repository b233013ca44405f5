//! What holds of source code in most languages.

use alloc::{string::String, vec::Vec};

use super::paths::{folded, segments};
use crate::{
    engine::path::RelPath,
    search::words::{parts, words},
};

const DEFINERS: &[&str] = &[
    "class",
    "const",
    "def",
    "define",
    "defmodule",
    "defn",
    "defp",
    "enum",
    "fn",
    "fun",
    "func",
    "function",
    "interface",
    "macro_rules",
    "module",
    "object",
    "proc",
    "protocol",
    "record",
    "struct",
    "sub",
    "trait",
    "type",
    "typedef",
    "union",
];
const STATEMENTS: &[&str] = &[
    "await", "case", "catch", "elif", "else", "for", "foreach", "if", "match", "new", "return", "switch",
    "throw", "when", "while", "with",
];

const TESTS: &[&str] = &[
    "test", "tests", "testing", "testdata", "spec", "specs", "fixture", "fixtures", "mock", "mocks",
    "conftest", "e2e", "stories",
];
const ASIDES: &[&str] = &[
    "doc",
    "docs",
    "documentation",
    "example",
    "examples",
    "sample",
    "samples",
    "bench",
    "benches",
    "benchmarks",
    "changelog",
    "vendor",
    "node_modules",
    "third_party",
    "dist",
    "demo",
    "demos",
    "website",
];
const PROSE: &[&str] =
    &["md", "markdown", "rst", "txt", "adoc", "po", "pot", "lock", "svg", "csv", "log", "map", "snap"];
const SETTINGS: &[&str] =
    &["json", "yaml", "yml", "toml", "ini", "cfg", "xml", "conf", "properties", "html", "ipynb", "pyi"];
const CHORES: &[&str] = &["scripts", "tools", "assets", "build", "ci"];
const LANGUAGES: &str = "c cc cjs clj cpp cs cu cxx dart erl ex go h hh hpp hs java jl js jsx kt lua m mjs ml mm php pl py pyx \
    r rb rs scala svelte swift ts tsx vue zig";
const BUILT: &[&str] = &[".min.js", ".d.ts", ".pb.go", "_pb2.py"];

/// The least prior of the product's own code.
pub const CODE: f32 = 0.5;

/// How likely a file of this kind is to be where a bug is fixed, up to 1.
pub fn prior(path: &RelPath) -> f32 {
    let path = String::from_utf8_lossy(path.as_bytes());
    let (directories, name) = path.rsplit_once('/').unwrap_or(("", &path));
    let is_one_of = |list: &[&str], word: &str| {
        list.iter().any(|listed| listed.eq_ignore_ascii_case(word.trim_matches('_')))
    };
    let extension =
        name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty()).map(|(_, extension)| extension);
    let is_test = directories
        .split('/')
        .chain(parts(name).into_iter().map(|[start, end]| &name[start as usize..end as usize]))
        .any(|word| is_one_of(TESTS, word));
    let is_aside =
        directories.split('/').any(|directory| is_one_of(ASIDES, directory) || directory.starts_with('.'));
    match extension {
        Some(extension) if is_one_of(PROSE, extension) => 0.2,
        _ if is_test || is_aside || BUILT.iter().any(|end| name.ends_with(end)) => 0.3,
        Some(extension) if is_one_of(SETTINGS, extension) => 0.4,
        _ if directories.split('/').next().is_some_and(|top| is_one_of(CHORES, top)) => 0.7,
        Some(extension) if LANGUAGES.split(' ').any(|known| known == extension) => 1.0,
        Some(_) => 0.7,
        None => 0.4,
    }
}

/// The folded names of what a test or a page of documentation may be about.
pub fn topics(path: &RelPath) -> [String; 2] {
    let path = String::from_utf8_lossy(path.as_bytes());
    let (directories, name) = path.rsplit_once('/').unwrap_or(("", &path));
    let without_test_words = |name: &str| {
        let parts = parts(name).into_iter().map(|[start, end]| folded(&name[start as usize..end as usize]));
        String::from_iter(parts.filter(|part| !TESTS.contains(&part.as_str())))
    };
    let directory = directories.rsplit('/').map(without_test_words).find(|name| !name.is_empty());
    [without_test_words(name.split('.').next().unwrap_or(name)), directory.unwrap_or_default()]
}

/// A number for each three words in a row.
pub fn phrases(line: &str) -> impl Iterator<Item = u64> {
    let mix = |sum: u64, part: u64| (sum ^ part).wrapping_mul(0x100_0000_01b3).rotate_left(23);
    let numbers = words(line).map(move |(_, word)| word.bytes().map(u64::from).fold(1, mix));
    let triples = numbers.scan([0; 3], move |last, number| {
        *last = [last[1], last[2], number];
        Some(last.iter().copied().fold(1, mix))
    });
    triples.skip(2)
}

pub fn is_import(line: &str) -> bool {
    const STARTS: [&str; 9] =
        ["import ", "use ", "pub use ", "mod ", "pub mod ", "#include", "using ", "package ", "} from "];
    let line = line.trim();
    // In Go, a line of a block of imports.
    let is_quoted = line.ends_with('"')
        && line.split(' ').count() <= 2
        && line.matches('"').count() == 2
        && !line.contains([':', '=', '('])
        && !line.starts_with("return");
    STARTS.iter().any(|start| line.starts_with(start)) && !line.ends_with('{')
        || line.starts_with("from ") && line.contains(" import ")
        || line.starts_with("export ") && line.contains(" from ")
        || line.contains("= require(")
        || is_quoted
}

/// What the file at `path` imports, each with the directory in front that a relative one starts at.
pub fn imports(path: &RelPath, text: &str) -> Vec<Vec<String>> {
    // The top is a directory with an empty name.
    let directory =
        [Vec::from([String::new()]), segments(&String::from_utf8_lossy(path.parent().as_bytes()))].concat();
    let mut imports = Vec::new();
    for line in text.lines().filter(|line| is_import(line)) {
        let named = line.split(['"', '\'', '<', '>']).nth(1).map(String::from);
        let named = named.unwrap_or_else(|| line.replace(" import ", "."));
        for name in named.split(|sign: char| !sign.is_alphanumeric() && !"_-./:".contains(sign)) {
            let (name, upwards) = (name.trim_start_matches("crate::"), name.matches("..").count());
            let own = segments(name).into_iter().filter(|part| !matches!(part.as_str(), "self" | "super"));
            imports.push(directory.iter().rev().nth(upwards).cloned().into_iter().chain(own).collect());
        }
    }
    imports
}

/// The names of the functions and types around the line at `index`, the innermost first.
pub fn enclosing<'a>(lines: &[&'a str], index: usize) -> Vec<&'a str> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let Some(own) = lines.get(index) else { return Vec::new() };
    let opens_body = own.contains('(') && own.trim_end().ends_with(['{', ':', ')']);
    let (mut names, mut least) = (Vec::from_iter(defined(own).filter(|_| opens_body)), indent(own));
    for line in lines[..index].iter().rev() {
        // A brace, a label or the end of a long signature may stand further left than the code around it.
        let is_code = line.trim_start().starts_with(|first: char| first.is_alphabetic() || first == '_')
            && words(line).nth(1).is_some();
        if matches!(line.trim(), "}" | "};") {
            least = least.min(indent(line));
        } else if is_code && indent(line) < least {
            least = indent(line);
            names.extend(opened_by(line));
        }
    }
    // A closure has only the keyword.
    names.retain(|name| !matches!(*name, "func" | "function"));
    names
}

/// The name in a line that is known to have something indented below it.
fn opened_by(line: &str) -> Option<&str> {
    let head = line.split('(').next().filter(|head| head.len() < line.len() && !head.contains(['=', '.']));
    let head = head
        .filter(|head| !words(head).any(|(_, word)| STATEMENTS.contains(&word) || DEFINERS.contains(&word)));
    let is_value =
        line.trim_start().starts_with("const ") && !line.contains("=>") && !line.contains("function");
    defined(line).filter(|_| !is_value).or_else(|| words(head?).last().map(|(_, name)| name))
}

/// The term that stands for "defines `name`". No word gives a term with this sign.
pub fn definition_term(name: &str) -> String {
    ["="].into_iter().chain(name.split('_')).collect::<String>().to_ascii_lowercase()
}

/// The name that a line defines: after a keyword, or before the parameters of a function with a body.
pub fn defined(line: &str) -> Option<&str> {
    // Go puts the receiver first.
    let line = match line.strip_prefix("func (").and_then(|rest| rest.split_once(')')) {
        Some((_, method)) => return words(method).next().map(|(_, name)| name),
        None => line.trim_end(),
    };
    let head = &line[..line.find(['(', '=', '{', '<', '"', '\'', ';', '/']).unwrap_or(line.len())];
    let mut after_keyword =
        words(head).take(5).map(|(_, word)| word).skip_while(|word| !DEFINERS.contains(word));
    if let Some(name) =
        after_keyword.find(|word| !DEFINERS.contains(word)).filter(|_| words(head).count() <= 5)
    {
        return Some(name);
    }
    let has_body = line.ends_with('{')
        || line.ends_with(')') && !line.starts_with([' ', '\t']) && words(head).count() > 1;
    let is_signature = has_body
        && line[head.len()..].starts_with('(')
        && !head.contains('.')
        && !words(head).any(|(_, word)| STATEMENTS.contains(&word));
    words(head).last().filter(|_| is_signature).map(|(_, name)| name)
}
