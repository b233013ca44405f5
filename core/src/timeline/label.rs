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
const MARKUP: [char; 6] = [' ', '*', '_', '#', '>', '-'];

/// A prompt that has only these words and numbers says nothing by itself.
const ASSENT: &str = "y yes yeah yep yup ok okay k sure fine agreed approved lgtm please pls do it that this so ahead \
    on for with keep retry try sounds looks let's lets both all of them the one option and now no nope ja oui si sim";
/// Nor with these, which alone answer nothing.
const THANKS: &str = "thanks thank you good great perfect";
/// With one of these it takes up the last work, also in a new conversation.
const RESUMING: &str = "go going continue proceed carry resume finish";
const WORK: &str = "previous last unfinished task work where we you were left off from up";
/// With these too, it says nothing after a question.
const CHOICE: &str = "a b c d first second third last latter former right correct again";
/// A question that has only these words besides does not say what it is about.
const VAGUE: &str = "shall should can may i we me would like want to is does look sound make sense ready which prefer \
    what think anything else there need help";
/// In another script, a prompt that is no longer and follows a question is taken for its answer.
const SHORT_ANSWER_CHARACTERS: usize = 6;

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

/// Whether a prompt asks only to go on with the last work.
pub fn is_resuming(prompt: &str) -> bool {
    has_only(prompt, &[ASSENT, THANKS, WORK, RESUMING]) && !has_only(prompt, &[ASSENT, THANKS, WORK])
}

/// Whether a prompt may make sense only beside the reply before it.
pub fn may_answer(prompt: &str) -> bool {
    let is_short = !prompt.is_ascii() && prompt.chars().count() <= SHORT_ANSWER_CHARACTERS;
    let is_thanks = prompt.to_lowercase().contains("thank") && has_only(prompt, &[THANKS]);
    let says_nothing = has_only(prompt, &[ASSENT, THANKS, CHOICE, RESUMING]) || is_resuming(prompt);
    !prompt.is_empty() && !is_thanks && (is_short || says_nothing)
}

/// The line of a numbered list that a prompt such as "option 2" picks.
fn chosen<'a>(prompt: &str, reply: &'a str) -> Option<&'a str> {
    let number = prompt.trim_matches(|letter: char| !letter.is_ascii_digit());
    let item = |line: &'a str| line.trim_start_matches(MARKUP).strip_prefix(number)?.strip_prefix(['.', ')']);
    let line = reply.lines().rev().find_map(item).filter(|_| !number.is_empty())?;
    Some(line.trim_start_matches(MARKUP))
}

/// The questions near the end of a reply, the last one first.
fn questions(reply: &str) -> impl Iterator<Item = &str> {
    const LAST_LINES: usize = 8;
    let lines = reply.lines().rev().filter(|line| !line.trim().is_empty()).take(LAST_LINES);
    let sentences = lines.flat_map(|line| {
        let sentences = line.split(". ").flat_map(|part| part.split_inclusive(['?', '？', '!', '。']));
        Vec::from_iter(sentences).into_iter().rev()
    });
    let bare = sentences.map(|sentence| sentence.trim_start_matches(MARKUP));
    bare.filter(|sentence| sentence.ends_with(['?', '？']))
}

/// The label of a prompt that [`may_answer`], unless it does not. The others are the label and the reply of the turn before.
pub fn of_answer(prompt: &str, earlier_label: &str, reply: &str) -> Option<String> {
    let is_answer = has_only(prompt, &[ASSENT, THANKS, WORK, RESUMING]) || questions(reply).next().is_some();
    let question = questions(reply).find(|it| !has_only(it, &[ASSENT, THANKS, CHOICE, RESUMING, VAGUE]));
    let subject = chosen(prompt, reply).or(question).or(split(earlier_label).1).unwrap_or(earlier_label);
    (is_answer && !subject.is_empty()).then(|| cut(&format!("{prompt}{ANSWERS}{subject}")))
}

/// A label's own words, and what it quotes of an earlier turn.
pub fn split(label: &str) -> (&str, Option<&str>) {
    label.split_once(ANSWERS).map_or((label, None), |(own, subject)| (own, Some(subject)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_that_says_nothing_by_itself_is_labelled_by_what_it_answers() {
        let offer = "It is slow. **Shall I cache `a.b()` in Redis?** Want me to go ahead?";
        for (prompt, earlier, reply, expected) in [
            ("Yes, do it.", "Why so slow", offer, "Yes, do it. ← Shall I cache `a.b()` in Redis?"),
            ("option 2", "Plan", "Which cache?\n1. A map\n2. Redis", "option 2 ← Redis"),
            ("好的", "慢", "很慢。要加缓存吗？", "好的 ← 要加缓存吗？"),
            ("let’s do it", "Add a cache", "Here is a plan.\nShall I proceed?", "let’s do it ← Add a cache"),
            ("continue", "ok ← Add a cache", "", "continue ← Add a cache"),
            ("go on where we left off", "Add a cache", "", "go on where we left off ← Add a cache"),
            ("the second one", "Plan", "A map, or Redis?", "the second one ← A map, or Redis?"),
            ("yes", "", "", "yes"),
        ] {
            assert!(may_answer(prompt));
            assert_eq!(of_answer(prompt, earlier, reply).unwrap_or(prompt.into()), expected);
        }
        assert_eq!(["yes, but use a map", "add tests", "Great, thanks!"].map(may_answer), [false; 3]);
    }
}
