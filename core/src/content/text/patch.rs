//! Unified diffs in git's dialect.

use alloc::{format, string::String, vec::Vec};
use core::{fmt::Write, ops::Range};

use bytes::Bytes;
use imara_diff::{Algorithm, Diff, Hunk, InternedInput};

use crate::{
    content::detect::Verdict,
    engine::{
        effect::{Compute, IoResult, Piece},
        limits::DIFF_BYTES,
        path::RelPath,
    },
};

/// What git knows of a file's kind and permissions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GitMode {
    Plain = 100_644,
    Executable = 100_755,
    Symlink = 120_000,
}

#[derive(Clone, Debug)]
pub struct Version {
    pub mode: GitMode,
    /// `None` if it is over the limit.
    pub bytes: Option<Bytes>,
}

/// Makes the patch for one path.
#[derive(Debug)]
pub struct MakePatch {
    pub path: RelPath,
    pub old: Option<Version>,
    pub new: Option<Version>,
    pub context: u32,
}

#[derive(Debug, Default)]
pub struct Patch {
    pub text: String,
    pub added: u64,
    pub removed: u64,
}

pub fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|_| Verdict::of(bytes) == Verdict::Text)
}

pub fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

pub fn intern<'a>(old: &[&'a str], new: &[&'a str]) -> InternedInput<&'a str> {
    let mut input = InternedInput::default();
    input.update_before(old.iter().copied());
    input.update_after(new.iter().copied());
    input
}

pub fn slice<'a, 'b>(lines: &'a [&'b str], range: Range<u32>) -> &'a [&'b str] {
    &lines[range.start as usize..range.end as usize]
}

impl Compute for MakePatch {
    type Output = Patch;

    fn run(self, _: Vec<IoResult<Piece>>) -> Patch {
        let mut patch = Patch::default();
        match (&self.old, &self.new) {
            // git cannot turn a file into a link in one step.
            (Some(old), Some(new)) if (old.mode == GitMode::Symlink) != (new.mode == GitMode::Symlink) => {
                self.section(&mut patch, Some(old), None);
                self.section(&mut patch, None, Some(new));
            }
            (old, new) => self.section(&mut patch, old.as_ref(), new.as_ref()),
        }
        patch
    }
}

impl MakePatch {
    fn section(&self, patch: &mut Patch, old: Option<&Version>, new: Option<&Version>) {
        let (a, b) = (quoted("a/", &self.path), quoted("b/", &self.path));
        let (from, to) = (old.map_or("/dev/null", |_| &a), new.map_or("/dev/null", |_| &b));
        let [before, after] = [old, new].map(|side| side.map_or(Some(&[][..]), |side| side.bytes.as_deref()));
        // Without a header of git's these lines are comments, so the rest of the patch still applies.
        let Some((before, after)) = before.zip(after) else {
            return patch.text += &format!(
                "Files {from} and {to} differ, and are over the limit of {DIFF_BYTES} bytes for a diff\n"
            );
        };
        let Some((before, after)) = as_text(before).zip(as_text(after)) else {
            return patch.text += &format!("Binary files {from} and {to} differ\n");
        };
        let modes = match (old.map(|old| old.mode as u32), new.map(|new| new.mode as u32)) {
            (None, Some(new)) => format!("new file mode {new}\n"),
            (Some(old), None) => format!("deleted file mode {old}\n"),
            (Some(old), Some(new)) if old != new => format!("old mode {old}\nnew mode {new}\n"),
            _ if before == after => return,
            _ => String::new(),
        };
        patch.text += &format!("diff --git {a} {b}\n{modes}");
        if before == after {
            // This keeps git from reading a following comment as part of the header.
            return patch.text.push('\n');
        }
        let tab = |name: &str| if name.contains(' ') { "\t" } else { "" };
        patch.text += &format!("--- {from}{}\n+++ {to}{}\n", tab(from), tab(to));
        patch.write_hunks(&lines(before), &lines(after), self.context);
    }
}

/// The hunks between two texts, with no header.
pub fn unified_diff(old: &str, new: &str) -> String {
    let mut patch = Patch::default();
    patch.write_hunks(&lines(old), &lines(new), 3);
    patch.text
}

impl Patch {
    fn write_hunks(&mut self, old: &[&str], new: &[&str], context: u32) {
        let input = intern(old, new);
        let mut diff = Diff::compute(Algorithm::Myers, &input);
        diff.postprocess_lines(&input);
        self.added += u64::from(diff.count_additions());
        self.removed += u64::from(diff.count_removals());
        let hunks: Vec<Hunk> = diff.hunks().collect();
        for group in hunks.chunk_by(|a, b| b.before.start - a.before.end <= context.saturating_mul(2)) {
            let (first, last) = (&group[0], &group[group.len() - 1]);
            let (lead, trail) =
                (context.min(first.before.start), context.min(old.len() as u32 - last.before.end));
            let span = |start: u32, end: u32| match end + trail - (start - lead) {
                0 => format!("{start},0"),
                length => format!("{},{length}", start - lead + 1),
            };
            let _ = writeln!(
                self.text,
                "@@ -{} +{} @@",
                span(first.before.start, last.before.end),
                span(first.after.start, last.after.end)
            );
            let mut at = first.before.start - lead;
            for Hunk { before, after } in group {
                self.write_lines(' ', slice(old, at..before.start));
                self.write_lines('-', slice(old, before.clone()));
                self.write_lines('+', slice(new, after.clone()));
                at = before.end;
            }
            self.write_lines(' ', slice(old, at..at + trail));
        }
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
