//! The few words that stand for a turn in a list.

use alloc::{format, string::String, vec::Vec};

use crate::{
    content::secrets::Scanner,
    engine::{limits::LABEL_CHARACTERS, task::Context},
};

/// A secret that begins within a label is known for one within this much of the text.
const SCANNED_BYTES: usize = 8192;
/// In the label of a prompt such as "yes", what it answers follows this.
const ANSWERS: &str = " ← ";

/// A prompt that has only these words and numbers says nothing by itself.
const ASSENT: &str = "y yes yeah yep yup ok okay k sure fine good great perfect agreed approved lgtm please pls thanks \
    thank you do it that this so go ahead on for with continue proceed keep going carry resume retry try sounds looks \
    let's lets both all of them the one option and now no nope";
/// With these too, it does so after a question.
const CHOICE: &str = "a b c d first second third last latter former right correct again";
/// A question that has only these words besides does not say what it is about.
const VAGUE: &str = "shall should can may i we me would like want to is does look sound make sense ready which prefer \
    what think anything else there need help";
/// In any language, a prompt that is no longer and follows a question is taken for its answer.
const SHORT_ANSWER_CHARACTERS: usize = 12;

pub fn of(cx: &Context, text: &str) -> String {
    let text = text.trim();
    if text.is_empty() {
        return String::new();
    }
    cut(&Scanner::shared(cx).mask(&text[..text.floor_char_boundary(SCANNED_BYTES)]))
}

fn cut(text: &str) -> String {
    text.chars().take(LABEL_CHARACTERS).collect()
}

fn has_only(text: &str, vocabularies: &[&str]) -> bool {
    let is_known = |word: &str| {
        word.chars().all(char::is_numeric)
            || vocabularies
                .iter()
                .flat_map(|words| words.split(' '))
                .any(|known| known.eq_ignore_ascii_case(word))
    };
    text.replace('’', "'").split(|letter: char| !letter.is_alphanumeric() && letter != '\'').all(is_known)
}

/// Whether a prompt may make sense only beside the reply before it.
pub fn may_answer(prompt: &str) -> bool {
    !prompt.is_empty()
        && (prompt.chars().count() <= SHORT_ANSWER_CHARACTERS || has_only(prompt, &[ASSENT, CHOICE]))
}

/// The questions near the end of a reply, the last one first.
fn questions(reply: &str) -> impl Iterator<Item = &str> {
    const LAST_LINES: usize = 8;
    let lines = reply.lines().rev().filter(|line| !line.trim().is_empty()).take(LAST_LINES);
    let sentences = lines.flat_map(|line| {
        let sentences = line.split(". ").flat_map(|part| part.split_inclusive(['?', '？', '!', '。']));
        Vec::from_iter(sentences).into_iter().rev()
    });
    let bare = sentences.map(|sentence| sentence.trim_start_matches([' ', '*', '_', '#', '>', '-']));
    bare.filter(|sentence| sentence.ends_with(['?', '？']))
}

/// The label of a prompt that [`may_answer`]. The others are the label and the reply of the turn before.
pub fn of_answer(prompt: &str, earlier_label: &str, reply: &str) -> String {
    let is_answer = has_only(prompt, &[ASSENT]) || questions(reply).next().is_some();
    let question = questions(reply).find(|question| !has_only(question, &[ASSENT, CHOICE, VAGUE]));
    match question.unwrap_or_else(|| subject(earlier_label)) {
        subject if is_answer && !subject.is_empty() => cut(&format!("{prompt}{ANSWERS}{subject}")),
        _ => prompt.into(),
    }
}

fn subject(label: &str) -> &str {
    label.split_once(ANSWERS).map_or(label, |(_, subject)| subject)
}

/// A label less what it quotes of an earlier turn.
pub fn own_words(label: &str) -> &str {
    label.split_once(ANSWERS).map_or(label, |(own, _)| own)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_that_says_nothing_by_itself_is_labelled_by_what_it_answers() {
        let offer = "It is slow. **Shall I cache `a.b()` in Redis?** Want me to go ahead?";
        for (prompt, earlier, reply, expected) in [
            ("Yes, do it.", "Why so slow", offer, "Yes, do it. ← Shall I cache `a.b()` in Redis?"),
            ("option 2", "Plan", "Which cache?\n1. A map\n2. Redis", "option 2 ← Which cache?"),
            ("好的", "慢", "很慢。要加缓存吗？", "好的 ← 要加缓存吗？"),
            ("let’s do it", "Add a cache", "Here is a plan.\nShall I proceed?", "let’s do it ← Add a cache"),
            ("continue", "ok ← Add a cache", "", "continue ← Add a cache"),
            ("add tests", "Add a cache", "Done.", "add tests"),
            ("the second one", "Plan", "A map, or Redis?", "the second one ← A map, or Redis?"),
            ("yes", "", "", "yes"),
        ] {
            assert!(may_answer(prompt));
            assert_eq!(of_answer(prompt, earlier, reply), expected);
        }
        assert!(!may_answer("yes, but use a map"));
    }
}
