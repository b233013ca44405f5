//! What a save leaves out, by git's rules.

use alloc::{collections::BTreeMap, string::String, vec::Vec};

use gix_glob::{Pattern, pattern::Case, wildmatch::Mode};
use serde::{Deserialize, Serialize};

use super::{FileError, Located, within_grant};
use crate::engine::{
    effect::IoError,
    limits::MIB,
    path::{RelPath, spell, unspell},
    task::Context,
};

pub const GITIGNORE: &[u8] = b".gitignore";
pub const GITIGNORE_BYTES: usize = MIB;

/// What a stash remembers, so that diff and restore leave out the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    pub gitignore: bool,
    pub exclude: Vec<String>,
    /// The `.gitignore` files above the source in its repository, nearest first: the way from each
    /// down to the source, and its text.
    pub inherited: Vec<(RelPath, String)>,
}

impl Rules {
    pub async fn new(
        cx: &Context,
        source: &Located,
        gitignore: bool,
        exclude: Vec<String>,
    ) -> Result<Self, FileError> {
        let inherited = if gitignore { inherited(cx, source).await? } else { Vec::new() };
        Ok(Self { gitignore, exclude, inherited })
    }
}

async fn inherited(cx: &Context, source: &Located) -> Result<Vec<(RelPath, String)>, IoError> {
    let (mut files, mut at) = (Vec::new(), source.real.clone());
    while let Some(place) = within_grant(cx, &at) {
        if let Some(below) = source.real.strip_prefix(&at).filter(|below| !below.is_empty())
            && let Ok(Some(text)) = cx.read_file(&place.child(GITIGNORE), GITIGNORE_BYTES).await
        {
            files.push((below, spell(&text)));
        }
        match cx.inspect(&place.child(".git")).await {
            Ok(Some(_)) => return Ok(files),
            Err(IoError::Cancelled) => return Err(IoError::Cancelled),
            _ if at.is_empty() => break,
            _ => at = at.parent(),
        }
    }
    // Outside a repository, the files above are someone else's.
    Ok(Vec::new())
}

pub fn is_in_git(path: &RelPath) -> bool {
    path.names().any(|name| name.eq_ignore_ascii_case(b".git"))
}

#[derive(Clone, Debug)]
struct Patterns(Vec<Pattern>);

impl Patterns {
    fn parse(text: &[u8]) -> Self {
        Self(gix_ignore::parse(text, false).map(|(pattern, ..)| pattern).collect())
    }

    /// The last pattern that matches decides.
    fn verdict(&self, path: &[u8], is_directory: bool) -> Option<bool> {
        let name_at = memchr::memrchr(b'/', path).map(|slash| slash + 1);
        let matches = |pattern: &&Pattern| {
            pattern.matches_repo_relative_path(
                path.into(),
                name_at,
                Some(is_directory),
                Case::Sensitive,
                Mode::NO_MATCH_SLASH_LITERAL,
            )
        };
        self.0.iter().rev().find(matches).map(|pattern| !pattern.is_negative())
    }
}

/// Rules, with the `.gitignore` files of one particular tree.
#[derive(Clone, Debug)]
pub struct Ignore {
    pub honours_gitignore: bool,
    exclude: Patterns,
    inherited: Vec<(RelPath, Patterns)>,
    /// By directory.
    files: BTreeMap<RelPath, Patterns>,
}

impl Ignore {
    pub fn new(rules: &Rules) -> Self {
        Self {
            honours_gitignore: rules.gitignore,
            exclude: Patterns::parse(rules.exclude.join("\n").as_bytes()),
            inherited: rules
                .inherited
                .iter()
                .map(|(below, text)| (below.clone(), Patterns::parse(&unspell(text))))
                .collect(),
            files: BTreeMap::new(),
        }
    }

    /// The same, below the `.gitignore` files that `rules` inherit.
    pub fn inheriting(&self, rules: &Rules) -> Self {
        Self { inherited: Self::new(rules).inherited, ..self.clone() }
    }

    pub fn set_file(&mut self, directory: RelPath, text: &[u8]) {
        self.files.insert(directory, Patterns::parse(text));
    }

    pub fn remove_file(&mut self, directory: &RelPath) {
        self.files.remove(directory);
    }

    /// Whether a rule names `path` itself.
    pub fn names(&self, path: &RelPath, is_directory: bool) -> bool {
        if !self.honours_gitignore {
            return !self.exclude.0.is_empty()
                && self.exclude.verdict(path.as_bytes(), is_directory) == Some(true);
        }
        let bytes = path.as_bytes();
        let own = path
            .ancestors()
            .rev()
            .map(|directory| (directory, &bytes[directory.len() + 1..]))
            .chain([(&[][..], bytes)]);
        let own = own.filter_map(|(directory, rest)| self.files.get(directory)?.verdict(rest, is_directory));
        let above = self
            .inherited
            .iter()
            .filter_map(|(below, patterns)| patterns.verdict(below.join(path).as_bytes(), is_directory));
        path.name() == b".git"
            || self.exclude.verdict(bytes, is_directory).into_iter().chain(own).chain(above).next()
                == Some(true)
    }

    /// Whether a rule names `path` or a directory above it.
    pub fn leaves_out(&self, path: &RelPath, is_directory: bool) -> bool {
        self.names(path, is_directory)
            || path.ancestors().any(|above| self.names(&RelPath::default().child(above), true))
    }
}
