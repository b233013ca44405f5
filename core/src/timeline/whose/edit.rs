//! How much of a file's change an edit tool's payload describes. The rest is the person's.

use alloc::{borrow::Cow, string::String, vec::Vec};

use bytes::Bytes;

use crate::{content::text::merge::merge_cleanly, engine::limits::HOOK_TEXT_BYTES};

/// What a payload says of one file.
#[derive(Clone, Debug, PartialEq)]
pub enum Description {
    Content(String),
    Replacements(Vec<Replacement>),
    Deletion,
    /// Only that the tool writes it.
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Replacement {
    /// If it is empty, `new` goes at the end.
    pub old: String,
    pub new: String,
    pub is_everywhere: bool,
}

#[derive(Debug, PartialEq)]
pub enum Division {
    AllTheTools,
    /// The file with the person's changes, and not the tool's.
    Over(Bytes),
    Uncertain,
}

/// A file around an edit. One that is absent is empty.
pub struct Versions<'a> {
    pub before: &'a str,
    /// As the tool says that it found it.
    pub original: Option<&'a str>,
    pub after: &'a str,
}

/// Tools report text without a byte order mark and with plain newlines, and keep those of the file.
fn is_alike(a: &str, b: &str) -> bool {
    fn plain(text: &str) -> impl Iterator<Item = u8> {
        text.trim_start_matches('\u{feff}').bytes().filter(|byte| *byte != b'\r')
    }
    plain(a).eq(plain(b))
}

fn with_newlines_of<'a>(file: &str, text: &'a str) -> Cow<'a, str> {
    if file.contains("\r\n") && !text.contains('\r') {
        text.replace('\n', "\r\n").into()
    } else {
        text.into()
    }
}

impl Description {
    /// `None` if it does not say, does not fit the text, or makes it too long to compare.
    pub fn apply(&self, text: &str) -> Option<String> {
        match self {
            Self::Content(content) => Some(content.clone()),
            Self::Replacements(all) => all.iter().try_fold(text.into(), |text, one| one.apply(text)),
            Self::Deletion => Some(String::new()),
            Self::Unknown => None,
        }
    }

    /// `is_brief` says that the call was too short for a person. What else changed is then a formatter's work.
    pub fn divide(&self, Versions { before, original, after }: Versions, is_brief: bool) -> Division {
        let explains = |from: &str| self.apply(from).is_some_and(|result| is_alike(&result, after));
        let saved = original.filter(|original| !original.is_empty() && !is_alike(original, before));
        if let Some(saved) = saved
            && (explains(saved) || matches!(self, Self::Unknown))
        {
            return Division::Over(with_newlines_of(before, saved).into_owned().into());
        }
        if is_brief || matches!(self, Self::Unknown) || explains(before) {
            return Division::AllTheTools;
        }
        let start = saved.map_or(before.into(), |saved| with_newlines_of(before, saved));
        let Some(described) = self.apply(&start) else {
            // Tools forgive small mistakes in the text to replace.
            return if original.is_some() && saved.is_none() {
                Division::AllTheTools
            } else {
                Division::Uncertain
            };
        };
        let without_edit =
            merge_cleanly([described.into(), String::from(after).into(), start.into_owned().into()]);
        match without_edit {
            Some(text) if str::from_utf8(&text).is_ok_and(explains) => Division::Over(text),
            _ => Division::Uncertain,
        }
    }
}

impl Replacement {
    fn apply(&self, text: String) -> Option<String> {
        let (old, new) = (with_newlines_of(&text, &self.old), with_newlines_of(&text, &self.new));
        if old.is_empty() {
            return Some([&text, &*new].concat());
        }
        let count = text.matches(&*old).take(if self.is_everywhere { usize::MAX } else { 1 }).count();
        let size = (text.len() - count * old.len()).saturating_add(count.saturating_mul(new.len()));
        (count > 0 && size <= 2 * HOOK_TEXT_BYTES).then(|| text.replacen(&*old, &new, count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_edit_cannot_make_a_huge_text() {
        let everywhere = Replacement { old: "a".into(), new: "b".repeat(2000), is_everywhere: true };
        assert_eq!(Description::Replacements(Vec::from([everywhere])).apply(&"a".repeat(200_000)), None);
    }

    #[test]
    fn what_an_edit_does_not_describe_is_the_persons() {
        let replace = |old: &str, new: &str| {
            let only = Replacement { old: old.into(), new: new.into(), is_everywhere: false };
            Description::Replacements(Vec::from([only]))
        };
        let (edit, write) = (replace("a\n", "A\n"), Description::Content("new\n".into()));
        let over = |text: &'static str| Division::Over(text.into());
        let table = [
            (&edit, "a\nb\nc\n", None, "A\nb\nc\n", Division::AllTheTools),
            (&edit, "a\r\nb\r\n", Some("a\nb\n"), "A\r\nb\r\n", Division::AllTheTools),
            (&edit, "a\nb\nc\n", None, "A\nb\nmine\n", over("a\nb\nmine\n")),
            (&edit, "a\r\nb\r\n", Some("a\nmine\n"), "A\r\nmine\r\n", over("a\r\nmine\r\n")),
            (&edit, "a\nb\nc\n", None, "A\nmine\nc\n", Division::Uncertain),
            (&edit, "a\nb\nc\n", None, "a\nb\nmine\n", Division::Uncertain),
            (&edit, "x\nb\nx\nc\n", None, "x\nb\nA\nc\n", Division::Uncertain),
            (&edit, " a \n", Some(" a \n"), " A\n", Division::AllTheTools),
            (&replace("x\n", "y\n"), "x\n1\n2\nx\n", None, "x\n1\n2\ny\n", Division::Uncertain),
            (&write, "old\n", Some("mine\n"), "new\n", over("mine\n")),
            (&write, "\u{feff}old\n", Some("\u{feff}old\n"), "\u{feff}new\n", Division::AllTheTools),
            (&write, "old\n", None, "new\nmine\n", Division::Uncertain),
            (&Description::Unknown, "old\n", Some("mine\n"), "new\n", over("mine\n")),
        ];
        for (description, before, original, after, division) in table {
            assert_eq!(
                description.divide(Versions { before, original, after }, false),
                division,
                "{after:?}"
            );
        }
    }
}
