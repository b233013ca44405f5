//! What a save leaves out, by git's rules.

use alloc::{collections::BTreeMap, string::String, vec::Vec};
use core::ops::Not;

use gix_glob::{Pattern, pattern::Case, wildmatch::Mode};
use serde::{Deserialize, Serialize};

use super::{FileError, Located};
use crate::{
    engine::{
        effect::IoError,
        grants::anywhere,
        limits::GITIGNORE_BYTES,
        path::{RelPath, spell, unspell},
        task::Context,
    },
    git::{GitError, Repository},
};

pub const GITIGNORE: &[u8] = b".gitignore";

/// What a stash remembers, so that diff and restore leave out the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    pub gitignore: bool,
    pub exclude: Vec<String>,
    /// The `.gitignore` files above the source in its repository, nearest first, and then the repository's other
    /// rules: the way from where each applies down to the source, and its text.
    pub inherited: Vec<(RelPath, String)>,
    #[serde(skip_serializing_if = "Not::not")]
    pub ignores_case: bool,
    #[serde(flatten)]
    pub met: MetRules,
}

/// The rules that a save came by below its source, and that its tree does not hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MetRules {
    /// The repositories that it entered, each with its rules outside of `.gitignore` files.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub repositories: BTreeMap<RelPath, String>,
    /// By directory, the `.gitignore` files that are ignored themselves, as a virtual environment's is.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub ignored_files: BTreeMap<RelPath, String>,
}

impl Rules {
    /// Only `exclude`.
    pub fn excluding(exclude: Vec<String>) -> Self {
        Self { exclude, ..Self::default() }
    }

    /// `exclude`, and what git would ignore in `source` now.
    pub async fn of_git(cx: &Context, source: &Located, exclude: Vec<String>) -> Result<Self, FileError> {
        let mut rules = Self { gitignore: true, ..Self::excluding(exclude) };
        let learned = async {
            // Outside a repository, the files above are someone else's.
            if let Some(repository) = Repository::around(cx, &source.real).await? {
                rules.inherited = inherited(cx, &repository, &source.real).await?;
                rules.ignores_case = repository.ignores_case();
            }
            Ok(())
        };
        learned.await.map_err(|error| FileError::Git(source.given.absolute(), error))?;
        Ok(rules)
    }

    /// For a directory that is to be looked into even if git ignores it whole.
    pub fn entering_top(self) -> Self {
        if Ignore::new(&self).leaves_out_top() { Self { inherited: Vec::new(), ..self } } else { self }
    }

    /// The same as [`Self::of_git`], also for those of `saved`'s repositories that are still there.
    pub async fn as_git_has_them_now(
        cx: &Context,
        target: &Located,
        saved: &Self,
    ) -> Result<Self, FileError> {
        let mut rules = Self::of_git(cx, target, Vec::new()).await?;
        for top in saved.met.repositories.keys() {
            let excludes = async {
                let Some(repository) = Repository::at(cx, target.real.join(top)).await? else {
                    return Ok(None);
                };
                repository.excludes(cx).await.map(Some)
            };
            let excludes = excludes.await.map_err(|error| FileError::Git(spell(top.as_bytes()), error))?;
            rules.met.repositories.extend(excludes.map(|excludes| (top.clone(), excludes)));
        }
        Ok(rules)
    }
}

async fn inherited(
    cx: &Context,
    repository: &Repository,
    source: &RelPath,
) -> Result<Vec<(RelPath, String)>, GitError> {
    let (mut files, mut at, mut below) = (Vec::new(), source.clone(), RelPath::default());
    while at != repository.top {
        below = RelPath::default().child(at.name()).join(&below);
        at = at.parent();
        let Some(place) = anywhere(cx, &at.child(GITIGNORE)) else { continue };
        match cx.read_file(&place, GITIGNORE_BYTES + 1).await {
            Ok(Some(text)) if text.len() > GITIGNORE_BYTES => return Err(GitError::TooLarge),
            Ok(Some(text)) => files.push((below.clone(), spell(&text))),
            // Git follows no symlink to a `.gitignore`, and goes on without one that it may not read.
            Ok(None) | Err(IoError::WrongKind | IoError::PermissionDenied) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let excludes = repository.excludes(cx).await?;
    if !excludes.is_empty() {
        files.push((below, excludes));
    }
    Ok(files)
}

pub fn is_git(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b".git")
}

pub fn is_in_git(path: &RelPath) -> bool {
    path.names().any(is_git)
}

#[derive(Clone, Debug)]
struct Patterns(Vec<Pattern>);

impl Patterns {
    fn parse(text: &[u8]) -> Self {
        // As git does, so that a CR at the very end is dropped too.
        let text = [text, b"\n"].concat();
        Self(gix_ignore::parse(&text, false).map(|(pattern, ..)| pattern).collect())
    }

    /// The last pattern that matches decides.
    fn verdict(&self, path: &[u8], is_directory: bool, case: Case) -> Option<bool> {
        let name_at = memchr::memrchr(b'/', path).map(|slash| slash + 1);
        let matches = |pattern: &&Pattern| {
            let mode = Mode::NO_MATCH_SLASH_LITERAL;
            pattern.matches_repo_relative_path(path.into(), name_at, Some(is_directory), case, mode)
        };
        self.0.iter().rev().find(matches).map(|pattern| !pattern.is_negative())
    }
}

/// Rules, with the `.gitignore` files of one particular tree.
#[derive(Clone, Debug)]
pub struct Ignore {
    pub honours_gitignore: bool,
    case: Case,
    exclude: Patterns,
    inherited: Vec<(RelPath, Patterns)>,
    /// By directory.
    files: BTreeMap<RelPath, Patterns>,
    /// By their tops. No rule of git's from above one applies in it.
    repositories: BTreeMap<RelPath, Patterns>,
}

impl Ignore {
    pub fn new(rules: &Rules) -> Self {
        let parsed = |path: &RelPath, text: &str| (path.clone(), Patterns::parse(&unspell(text)));
        Self {
            honours_gitignore: rules.gitignore,
            case: if rules.ignores_case { Case::Fold } else { Case::Sensitive },
            exclude: Patterns::parse(rules.exclude.join("\n").as_bytes()),
            inherited: rules.inherited.iter().map(|(below, text)| parsed(below, text)).collect(),
            files: rules.met.ignored_files.iter().map(|(directory, text)| parsed(directory, text)).collect(),
            repositories: rules.met.repositories.iter().map(|(top, text)| parsed(top, text)).collect(),
        }
    }

    /// The same `exclude` and `.gitignore` files, amid the rest of `rules`.
    pub fn amid(&self, rules: &Rules) -> Self {
        Self { exclude: self.exclude.clone(), files: self.files.clone(), ..Self::new(rules) }
    }

    pub fn set_file(&mut self, directory: RelPath, text: &[u8]) {
        self.files.insert(directory, Patterns::parse(text));
    }

    pub fn remove_file(&mut self, directory: &RelPath) {
        self.files.remove(directory);
    }

    pub(super) fn set_repository(&mut self, top: RelPath, excludes: &str) {
        self.repositories.insert(top, Patterns::parse(&unspell(excludes)));
    }

    pub(super) fn is_repository(&self, path: &RelPath) -> bool {
        self.repositories.contains_key(path)
    }

    /// Whether a pattern of `exclude` names `path` itself, which holds even for a tracked file.
    pub fn excludes(&self, path: &RelPath, is_directory: bool) -> bool {
        !self.exclude.0.is_empty()
            && self.exclude.verdict(path.as_bytes(), is_directory, Case::Sensitive) == Some(true)
    }

    /// Whether a rule names `path` itself.
    pub fn names(&self, path: &RelPath, is_directory: bool) -> bool {
        if !self.honours_gitignore {
            return self.excludes(path, is_directory);
        }
        let excluded = self.exclude.verdict(path.as_bytes(), is_directory, Case::Sensitive);
        path.name() == b".git" || excluded.or_else(|| self.verdict_of_git(path, is_directory)) == Some(true)
    }

    fn verdict_of_git(&self, path: &RelPath, is_directory: bool) -> Option<bool> {
        let bytes = path.as_bytes();
        let below_each = path.ancestors().rev().map(|directory| (directory, &bytes[directory.len() + 1..]));
        for (directory, rest) in below_each.chain([(&[][..], bytes)]) {
            let verdict = |patterns: &Patterns| patterns.verdict(rest, is_directory, self.case);
            if let Some(verdict) = self.files.get(directory).and_then(verdict) {
                return Some(verdict);
            }
            if let Some(excludes) = self.repositories.get(directory) {
                return verdict(excludes);
            }
        }
        let verdict = |(below, patterns): &(RelPath, Patterns)| {
            patterns.verdict(below.join(path).as_bytes(), is_directory, self.case)
        };
        self.inherited.iter().find_map(verdict)
    }

    /// Whether an inherited rule names the top of the tree, or a directory above that.
    pub fn leaves_out_top(&self) -> bool {
        let is_named = |height: usize| {
            let verdict = |(below, patterns): &(RelPath, Patterns)| {
                let upwards = [below.as_bytes()].into_iter().chain(below.ancestors().rev());
                patterns.verdict(upwards.filter(|path| !path.is_empty()).nth(height)?, true, self.case)
            };
            self.inherited.iter().find_map(verdict) == Some(true)
        };
        (0..self.inherited.last().map_or(0, |(below, _)| below.names().count())).any(is_named)
    }

    /// Whether a rule names `path` or a directory above it.
    pub fn leaves_out(&self, path: &RelPath, is_directory: bool) -> bool {
        let mut is_in_repository = false;
        self.names(path, is_directory)
            || path.ancestors().rev().any(|above| {
                is_in_repository |= self.repositories.contains_key(above);
                let above = RelPath::default().child(above);
                if is_in_repository { self.excludes(&above, true) } else { self.names(&above, true) }
            })
            || !is_in_repository && self.leaves_out_top()
    }
}
