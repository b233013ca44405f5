//! Which files a command's text and output name, and whether they say that the file was written.

use alloc::{borrow::ToOwned, collections::BTreeSet, string::String, vec::Vec};

use super::{super::text::strip_colours, arguments::is_in};

/// A longer line is data, such as minified code. Only its start is read, and nothing in it counts as written.
const LINE_BYTES: usize = 4096;
/// Roughly the memory for each kind of mention. Paths that come after it is full are dropped.
const SET_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mention {
    InPassing,
    AsWritten,
}

/// What git's lists of files in a command's output are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GitLists {
    /// Of a diff, a status or a commit, which have everyone's changes.
    #[default]
    OfChanges,
    /// Of the files that a merge wrote.
    OfMerge,
}

#[derive(Debug, Default)]
pub struct Mentions {
    git_lists: GitLists,
    in_passing: Paths,
    as_written: Paths,
}

impl Mentions {
    pub fn of(texts: &[&str], git_lists: GitLists) -> Self {
        let mut mentions = Self { git_lists, ..Self::default() };
        for text in texts {
            let mut heading = Mention::InPassing;
            for line in text.lines().flat_map(|line| line.split('\r')) {
                let start = &line[..line.floor_char_boundary(LINE_BYTES)];
                let plain = strip_colours(start.as_bytes());
                heading = mentions.read(&String::from_utf8_lossy(&plain), line.len() <= LINE_BYTES, heading);
            }
        }
        mentions
    }

    /// A relative path counts as written only if it leads to the file from one of the `directories`.
    pub fn find(&self, absolute_path: &str, directories: &[String]) -> Option<Mention> {
        let relative =
            directories.iter().filter_map(|from| absolute_path.strip_prefix(from)?.strip_prefix('/'));
        if relative.chain([absolute_path]).any(|path| self.as_written.paths.contains(path)) {
            return Some(Mention::AsWritten);
        }
        (self.as_written.has_end_of(absolute_path) || self.in_passing.has_end_of(absolute_path))
            .then_some(Mention::InPassing)
    }

    /// Reads a line below a heading such as "Created:". Returns the heading that the next line is below.
    fn read(&mut self, line: &str, is_whole: bool, heading: Mention) -> Mention {
        let tokens: Vec<&str> = tokens(line).collect();
        let (paths, mut words): (Vec<&str>, Vec<&str>) = tokens.iter().partition(|token| is_path(token));
        words.retain(|word| word.starts_with(char::is_alphabetic));
        let is_prose = is_whole && !points_at_line(line, &paths);
        let says_written = is_prose && says_written(&words);
        let is_list_item = is_prose && paths.len() == 1 && words.is_empty();
        let is_listed = is_list_item && heading == Mention::AsWritten;

        let is_written = match is_in_git_list(line) {
            true => self.git_lists == GitLists::OfMerge,
            false => says_written || is_listed || (is_whole && is_prettiers_report(line)),
        };
        let mut is_source = false;
        for token in tokens {
            // In "generated a from b" only `a` is written, and in "created from a to b" only `b`.
            match token {
                "from" | "using" | "by" | "for" => is_source = true,
                "to" | "into" | "in" | "at" => is_source = false,
                _ if is_path(token) => self.add(token, is_written && !is_source),
                _ => {}
            }
        }
        // A path with brackets in it, as in `app/(shop)/[id].tsx`, was cut up above.
        let is_only_written = is_written && !is_source;
        for chunk in line.split_whitespace().filter(|chunk| chunk.contains(['(', '[']) && chunk.contains('/'))
        {
            self.add(chunk.trim_end_matches([',', '.', ':']), is_only_written);
        }
        for (before, quoted, after) in quotations(line).filter(|(_, quoted, _)| is_path(quoted)) {
            self.add(quoted, is_only_written || (is_whole && is_written_by_code(before, after)));
        }

        // make prints each command of a recipe, as in `gen > a`.
        for words in Vec::from_iter(line.split_whitespace()).windows(3) {
            if is_whole && matches!(words[1], ">" | ">>") && is_path(words[2]) {
                self.add(words[2], true);
            }
        }

        let is_heading = says_written && paths.is_empty() && line.trim_end().ends_with(':');
        if is_heading || is_listed { Mention::AsWritten } else { Mention::InPassing }
    }

    fn add(&mut self, path: &str, is_written: bool) {
        let paths = if is_written { &mut self.as_written } else { &mut self.in_passing };
        paths.insert(path.trim_start_matches("./").trim_end_matches('/'));
        // As a diff names it.
        if let Some(path) = path.strip_prefix("a/").or(path.strip_prefix("b/")) {
            paths.insert(path);
        }
    }
}

#[derive(Debug, Default)]
struct Paths {
    paths: BTreeSet<String>,
    bytes: usize,
}

impl Paths {
    fn insert(&mut self, path: &str) {
        if self.bytes < SET_BYTES && self.paths.insert(path.to_owned()) {
            self.bytes += path.len() + 2 * size_of::<String>();
        }
    }

    fn has_end_of(&self, path: &str) -> bool {
        self.paths.contains(path)
            || path.match_indices('/').any(|(at, _)| self.paths.contains(&path[at + 1..]))
    }
}

fn tokens(line: &str) -> impl Iterator<Item = &str> {
    let separates = |c: char| c.is_whitespace() || "\"'`‘’“”()[]{}<>,;:=|*!?".contains(c);
    line.split(separates).map(|token| token.trim_end_matches('.')).filter(|token| !token.is_empty())
}

fn is_path(token: &str) -> bool {
    let is_usual_name = token.len() > 4 && token.ends_with("file") && token.starts_with(char::is_uppercase);
    let has_extension = token.rsplit_once('.').is_some_and(|(_, end)| end.starts_with(char::is_alphabetic));
    token.contains('/') || has_extension || is_usual_name || matches!(token, "LICENSE" | "README" | "VERSION")
}

/// Whether a word says that something was written, and none takes that back.
fn says_written(words: &[&str]) -> bool {
    let mut is_said = false;
    for word in words {
        match word.to_ascii_lowercase().as_str() {
            "wrote" | "written" | "writing" | "rewrote" | "rewriting" | "overwrote" | "create"
            | "created" | "creating" | "generated" | "generating" | "regenerated" | "reformatted"
            | "formatted" | "fixed" | "fixing" | "updated" | "updating" | "patched" | "patching"
            | "saved" | "saving" | "removed" | "removing" | "deleted" | "deleting" | "renamed"
            | "emitted" | "inflating" => is_said = true,
            // It did not happen.
            "would" | "will" | "should" | "must" | "not" | "no" | "never" | "nothing" | "cannot" | "t"
            | "unable" | "unchanged" | "already" | "skipped" | "skipping" | "dry" | "dry-run" | "needs" => {
                return false;
            }
            // A test or a compiler names the file.
            "error" | "warning" | "fail" | "failed" | "failure" | "pass" | "passed" | "assert"
            | "expected" | "assertionerror" | "panicked" | "traceback" => return false,
            // A watcher saw someone else's save.
            "changed" | "change" | "detected" | "watch" | "watcher" | "watching" | "hmr" | "reload"
            | "reloading" | "restarting" | "rebuilding" | "nodemon" => return false,
            // The word is part of a command's own message or pattern.
            "commit" | "grep" | "rg" => return false,
            _ => {}
        }
    }
    is_said
}

/// Whether the first path is followed by a line number, as from a compiler or grep.
fn points_at_line(line: &str, paths: &[&str]) -> bool {
    let after = paths.first().and_then(|path| line.split_once(path)).map_or("", |(_, after)| after);
    after
        .strip_prefix([':', '('])
        .is_some_and(|rest| rest.starts_with(|c: char| c == ':' || c.is_ascii_digit()))
}

fn is_number(text: &str) -> bool {
    text.parse::<u32>().is_ok()
}

/// As in `a | 3 ++-`, `create mode 100644 a` or a status's `deleted: a`.
fn is_in_git_list(line: &str) -> bool {
    match Vec::from_iter(line.split_whitespace().take(5))[..] {
        [_, "|", "Bin", ..] | ["create" | "delete", "mode", ..] => true,
        [_, "|", count, bar] => is_number(count) && bar.chars().all(|c| c == '+' || c == '-'),
        ["deleted:" | "renamed:", ..] => line.starts_with('\t'),
        _ => false,
    }
}

/// As in `a.js 12ms`.
fn is_prettiers_report(line: &str) -> bool {
    matches!(Vec::from_iter(line.split_whitespace().take(3))[..], [_, time] if time.strip_suffix("ms").is_some_and(is_number))
}

/// The text between each two quotation marks, with what comes before and after them.
fn quotations(line: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    let marks = line.match_indices(['\'', '"']);
    let pairs = marks.clone().zip(marks.skip(1)).filter(|((_, open), (_, close))| open == close);
    pairs.map(|((open, _), (close, _))| (&line[..open], &line[open + 1..close], &line[close + 1..]))
}

/// Whether the code around a quoted path writes it: `open('a', 'w')`, `Path('a').write_text(`, `writeFile('a'`.
fn is_written_by_code(before: &str, after: &str) -> bool {
    const CALLS: &str = ".write( writeFile( writeFileSync( appendFileSync( WriteFile( file_put_contents( .to_csv( \
        .save( .savefig( .remove( unlink( unlinkSync( rmSync(";
    let mode = after.strip_prefix(',').map(|rest| rest.trim_start().trim_start_matches("mode="));
    let mode = mode.and_then(|mode| mode.strip_prefix(['\'', '"'])?.split(['\'', '"']).next());
    mode.is_some_and(|mode| is_in("w wb wt w+ a ab a+ x xb r+", mode))
        || after.starts_with(").write")
        || after.starts_with(").unlink")
        || CALLS.split(' ').any(|call| before.ends_with(call))
}
