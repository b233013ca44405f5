//! The few settings of git's that decide what it lists.

use alloc::vec::Vec;

use gix_config::{
    Boolean, File,
    file::{Metadata, SectionRef},
};
use gix_glob::wildmatch::Mode;

use super::{
    Checkout, GitError, Result,
    files::{expand_home, follow, read_rules},
    pointer,
};
use crate::engine::{path::RelPath, task::Context};

/// Files that are included, directly or not. Git gives up at a depth of ten.
const MOST_INCLUDES: usize = 100;

#[derive(Default)]
pub struct Config {
    pub excludes_file: Option<Vec<u8>>,
    pub ignores_case: bool,
    pub is_sha256: bool,
    has_worktree_config: bool,
}

enum Setting {
    ExcludesFile(Vec<u8>),
    IgnoresCase(bool),
    IsSha256(bool),
    HasWorktreeConfig(bool),
    /// `from` is the directory of the file that says so.
    Include {
        from: RelPath,
        path: Vec<u8>,
        condition: Option<Vec<u8>>,
    },
}

impl Config {
    pub async fn load(cx: &Context, Checkout { own, common }: &Checkout) -> Result<Self> {
        let (mut config, shared) = (Self::default(), cx.tuning().machine.git_configs.iter());
        for file in shared.chain([&common.child("config")]) {
            config.add(cx, own, file).await?;
        }
        if config.has_worktree_config {
            config.add(cx, own, &own.child("config.worktree")).await?;
        }
        Ok(config)
    }

    async fn add(&mut self, cx: &Context, own: &RelPath, file: &RelPath) -> Result<()> {
        let (mut pending, mut includes) = (settings_last_first(cx, file).await?, 0);
        while let Some(setting) = pending.pop() {
            match setting {
                Setting::ExcludesFile(path) => self.excludes_file = Some(path),
                Setting::IgnoresCase(value) => self.ignores_case = value,
                Setting::IsSha256(value) => self.is_sha256 = value,
                Setting::HasWorktreeConfig(value) => self.has_worktree_config = value,
                Setting::Include { .. } if includes == MOST_INCLUDES => {
                    return Err(GitError::MalformedConfig);
                }
                Setting::Include { from, path, condition } => {
                    if holds(cx, condition.as_deref(), &from, own).await?
                        && let Some(file) = follow(cx, &from, &expand_home(cx, &path)).await?
                    {
                        includes += 1;
                        pending.extend(settings_last_first(cx, &file).await?);
                    }
                }
            }
        }
        Ok(())
    }
}

async fn settings_last_first(cx: &Context, file: &RelPath) -> Result<Vec<Setting>> {
    let Some(text) = read_rules(cx, file).await? else { return Ok(Vec::new()) };
    let parsed = File::from_bytes_no_includes(&text, Metadata::api(), Default::default())
        .map_err(|_| GitError::MalformedConfig)?;
    let mut settings = Vec::from_iter(parsed.sections().flat_map(|section| settings_of(&section, file)));
    settings.reverse();
    Ok(settings)
}

fn settings_of(section: &SectionRef, file: &RelPath) -> Vec<Setting> {
    let is_true = |text| Boolean::try_from(text).is_ok_and(bool::from);
    let flag = |key| section.value_implicit(key).map(|value| value.is_none_or(is_true));
    let (name, subsection) =
        (section.header().name().to_ascii_lowercase(), section.header().subsection_name());
    let settings = match (name.as_slice(), subsection) {
        (b"core", None) => [
            section.value("excludesFile").map(|path| Setting::ExcludesFile(path.into())),
            flag("ignoreCase").map(Setting::IgnoresCase),
        ],
        (b"extensions", None) => [
            section.value("objectFormat").map(|format| Setting::IsSha256(format == "sha256")),
            flag("worktreeConfig").map(Setting::HasWorktreeConfig),
        ],
        (b"include", None) | (b"includeif", Some(_)) => {
            let condition = subsection.map(|condition| condition.to_vec());
            let include = |path| Setting::Include { from: file.parent(), path, condition: condition.clone() };
            return section.values("path").into_iter().map(Vec::from).map(include).collect();
        }
        _ => [None, None],
    };
    settings.into_iter().flatten().collect()
}

/// As in git, a condition that is not understood does not hold.
async fn holds(cx: &Context, condition: Option<&[u8]>, from: &RelPath, own: &RelPath) -> Result<bool> {
    let Some(condition) = condition else { return Ok(true) };
    let matches = |pattern: &[u8], text: &[u8], mode| {
        let pattern = [pattern, if pattern.ends_with(b"/") { b"**" } else { b"" }].concat();
        gix_glob::wildmatch(pattern.as_slice().into(), text.into(), mode | Mode::NO_MATCH_SLASH_LITERAL)
    };
    let own_directory = [b"/", own.as_bytes()].concat();
    Ok(if let Some(pattern) = condition.strip_prefix(b"gitdir:") {
        matches(&directory_pattern(cx, pattern, from).await?, &own_directory, Mode::empty())
    } else if let Some(pattern) = condition.strip_prefix(b"gitdir/i:") {
        matches(&directory_pattern(cx, pattern, from).await?, &own_directory, Mode::IGNORE_CASE)
    } else if let Some(pattern) = condition.strip_prefix(b"onbranch:") {
        let head = pointer(cx, &own.child("HEAD")).await?.unwrap_or_default();
        head.strip_prefix(b"ref: refs/heads/").is_some_and(|branch| matches(pattern, branch, Mode::empty()))
    } else {
        false
    })
}

/// Git also tries the path as the user typed it. Only the resolved one is known here, so the pattern is resolved too.
async fn directory_pattern(cx: &Context, pattern: &[u8], from: &RelPath) -> Result<Vec<u8>> {
    let pattern = expand_home(cx, pattern);
    if !pattern.starts_with(b"/") && !pattern.starts_with(b"./") {
        return Ok([b"**/", &pattern[..]].concat());
    }
    let literal = pattern.split(|byte| b"*?[\\".contains(byte)).next().unwrap_or_default();
    let (start, rest) = pattern.split_at(memchr::memrchr(b'/', literal).unwrap_or(0));
    Ok(match follow(cx, from, start).await?.filter(|real| !real.is_empty()) {
        Some(real) => [b"/", real.as_bytes(), rest].concat(),
        None => pattern.clone(),
    })
}
