//! Unified diffs in git's dialect.

use alloc::{format, string::String, vec::Vec};
use core::{fmt::Write, hash::Hash, ops::Range};

use bytes::Bytes;
use gix_imara_diff::InternedInput;
use gix_index::validate::path::component;
use serde::Serialize;

use super::{
    binary_patch::binary_patch,
    changes::{Replacement, replacements},
};
use crate::{
    content::detect::Verdict,
    engine::{effect::Kind, path::RelPath},
};

/// What git knows of a file's kind and permissions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GitMode {
    Plain = 100_644,
    Executable = 100_755,
    Symlink = 120_000,
}

impl GitMode {
    pub fn of(kind: &Kind, permissions: u16) -> Self {
        match kind {
            Kind::Symlink(_) => Self::Symlink,
            _ if permissions & 0o100 == 0 => Self::Plain,
            _ => Self::Executable,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    pub mode: GitMode,
    pub bytes: Bytes,
}

#[derive(Clone, Debug)]
pub struct Rename {
    pub from: RelPath,
    /// In percent.
    pub similarity: u64,
}

/// Why a patch says nothing of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Omission {
    #[serde(rename = "binary; `cairn diff --patch` into a file or pipe has its data")]
    Binary,
    #[serde(rename = "over the limit of 16 MiB for a diff")]
    TooLarge,
    #[serde(rename = "git applies no patch to this path")]
    ForbiddenPath,
    #[serde(rename = "git has no way to write this change of mode or kind")]
    Inexpressible,
    #[serde(rename = "it cannot be read")]
    Unreadable,
    #[serde(rename = "the save skipped it")]
    Skipped,
    #[serde(rename = "another repository, whose files git does not list")]
    Repository,
    #[serde(rename = "a file that the patch cannot delete is in its way")]
    Blocked,
    #[serde(rename = "git ignores it, so it is kept only to be put back")]
    Ignored,
}

/// The first part of `path` that `git apply` refuses, such as a `.git`.
pub fn forbidden_part(path: &RelPath, is_symlink: bool) -> Option<RelPath> {
    let options = component::Options { protect_windows: false, protect_hfs: true, protect_ntfs: true };
    let is_forbidden = |(part, name): &(&[u8], &[u8])| {
        let mode = (is_symlink && *part == path.as_bytes()).then_some(component::Mode::Symlink);
        // Git on Unix takes a backslash for a separator only where it looks for `.git`.
        name.split(|byte| *byte == b'\\')
            .filter(|piece| !matches!(*piece, b"" | b"." | b".."))
            .any(|piece| component(piece.into(), mode, options).is_err())
    };
    let (part, _) = path.ancestors_and_self().zip(path.names()).find(is_forbidden)?;
    Some(RelPath::default().child(part))
}

/// What became of one path, and how much of that its patch shows.
pub struct PatchInput {
    pub path: RelPath,
    pub rename: Option<Rename>,
    pub old: Option<Version>,
    pub new: Option<Version>,
    pub context: u32,
    /// The largest binary content that it holds.
    pub binary_bytes: usize,
}

#[derive(Debug, Default)]
pub struct Patch {
    pub text: String,
    pub added: u64,
    pub removed: u64,
    /// Whether it has the data of a binary file, and no lines.
    pub is_binary: bool,
}

pub fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|_| Verdict::of(bytes) == Verdict::Text)
}

pub fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

pub fn intern<T: Copy + Default + Eq + Hash>(old: &[T], new: &[T]) -> InternedInput<T> {
    let mut input = InternedInput::default();
    input.update_before(old.iter().copied());
    input.update_after(new.iter().copied());
    input
}

pub fn slice<'a, 'b>(lines: &'a [&'b str], range: Range<u32>) -> &'a [&'b str] {
    &lines[range.start as usize..range.end as usize]
}

impl PatchInput {
    pub fn patch(&self) -> Result<Patch, Omission> {
        let mut patch = Patch::default();
        match (&self.old, &self.new) {
            // git cannot turn a file into a link in one step.
            (Some(old), Some(new)) if (old.mode == GitMode::Symlink) != (new.mode == GitMode::Symlink) => {
                self.section(&mut patch, Some(old), None)?;
                self.section(&mut patch, None, Some(new))?;
            }
            (old, new) => self.section(&mut patch, old.as_ref(), new.as_ref())?,
        }
        Ok(patch)
    }

    fn section(
        &self,
        patch: &mut Patch,
        old: Option<&Version>,
        new: Option<&Version>,
    ) -> Result<(), Omission> {
        let old_path = self.rename.as_ref().map_or(&self.path, |rename| &rename.from);
        let (a, b) = (quoted("a/", old_path), quoted("b/", &self.path));
        let [old_bytes, new_bytes] = [old, new].map(|side| side.map(|side| &side.bytes[..]));
        let [before, after] = [old_bytes, new_bytes].map(Option::unwrap_or_default);
        let mut header = match (old.map(|old| old.mode as u32), new.map(|new| new.mode as u32)) {
            (None, Some(new)) => format!("new file mode {new}\n"),
            (Some(old), None) => format!("deleted file mode {old}\n"),
            (Some(old), Some(new)) if old != new => format!("old mode {old}\nnew mode {new}\n"),
            _ => String::new(),
        };
        if let Some(Rename { from, similarity }) = &self.rename {
            let (from, to) = (quoted("", from), quoted("", &self.path));
            header += &format!("similarity index {similarity}%\nrename from {from}\nrename to {to}\n");
        }
        if before == after && header.is_empty() {
            return Err(Omission::Inexpressible);
        }
        patch.text += &format!("diff --git {a} {b}\n{header}");
        if before == after {
            return Ok(());
        }
        if let Some((before, after)) = as_text(before).zip(as_text(after)) {
            let (from, to) = (old.map_or("/dev/null", |_| &a), new.map_or("/dev/null", |_| &b));
            let tab = |name: &str| if name.contains(' ') { "\t" } else { "" };
            patch.text += &format!("--- {from}{}\n+++ {to}{}\n", tab(from), tab(to));
            patch.write_hunks(&lines(before), &lines(after), self.context);
        } else if after.len() < self.binary_bytes {
            patch.is_binary = true;
            let is_reversible = before.len() < self.binary_bytes;
            patch.text += &binary_patch(old_bytes, new_bytes, is_reversible).ok_or(Omission::Binary)?;
        } else {
            return Err(Omission::Binary);
        }
        Ok(())
    }
}

/// The changes of each hunk. They are near enough to share unchanged lines.
pub fn groups(changes: &[Replacement], context: usize) -> impl Iterator<Item = &[Replacement]> {
    changes.chunk_by(move |a, b| b.old.start - a.old.end <= context.saturating_mul(2))
}

/// The hunks between two texts, with no header.
pub fn unified_diff(old: &str, new: &str) -> String {
    let mut patch = Patch::default();
    patch.write_hunks(&lines(old), &lines(new), 3);
    patch.text
}

impl Patch {
    pub(super) fn write_hunks(&mut self, old: &[&str], new: &[&str], context: u32) {
        for group in groups(&replacements(old, new), context as usize) {
            self.write_hunk([old, new], group, [context as usize; 2]);
        }
    }

    /// It has at most so many unchanged lines before and after.
    pub fn write_hunk(&mut self, [old, new]: [&[&str]; 2], group: &[Replacement], [lead, trail]: [usize; 2]) {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let (lead, trail) = (lead.min(first.old.start), trail.min(old.len() - last.old.end));
        let span = |start: usize, end: usize| match end + trail - (start - lead) {
            0 => format!("{start},0"),
            length => format!("{},{length}", start - lead + 1),
        };
        let _ = writeln!(
            self.text,
            "@@ -{} +{} @@",
            span(first.old.start, last.old.end),
            span(first.new.start, last.new.end)
        );
        let mut at = first.old.start - lead;
        for change in group {
            self.write_lines(' ', &old[at..change.old.start]);
            self.write_lines('-', &old[change.old.clone()]);
            self.write_lines('+', &new[change.new.clone()]);
            self.removed += change.old.len() as u64;
            self.added += change.new.len() as u64;
            at = change.old.end;
        }
        self.write_lines(' ', &old[at..at + trail]);
    }

    fn write_lines(&mut self, sign: char, lines: &[&str]) {
        for line in lines {
            self.text.push(sign);
            self.text += line;
            if !line.ends_with('\n') {
                self.text += "\n\\ No newline at end of file\n";
            }
        }
    }
}

/// git's C-style quoting, where a name needs it.
fn quoted(prefix: &str, path: &RelPath) -> String {
    let is_special = |character: char| character.is_control() || matches!(character, '"' | '\\');
    if let Some(plain) = str::from_utf8(path.as_bytes()).ok().filter(|name| !name.contains(is_special)) {
        return format!("{prefix}{plain}");
    }
    let escape = |byte: &u8| match char::from(*byte) {
        plain if plain.is_ascii() && !is_special(plain) => plain.into(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{prefix}{}\"", path.as_bytes().iter().map(escape).collect::<String>())
}
