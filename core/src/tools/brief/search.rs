//! What search and connect have found.

use alloc::{format, string::String, vec::Vec};

use super::{Brief, Tell, Wording, count, one_line, word};
use crate::{
    search::{Hit, Origin, TurnPart, connect::Lead},
    tools::stash::{Analyzed, Connected, Hits},
};

fn place(file: &str, line: Option<u64>) -> String {
    match line {
        Some(line) if file.is_empty() => format!("line {line}"),
        Some(line) => format!("{file}:{line}"),
        None => file.into(),
    }
}

/// A heading of the parts that are not empty, and the text below it.
fn entry(wording: &Wording, [place, note]: [String; 2], score: f64, text: &str) -> [String; 2] {
    let mut heading = Vec::from([place, wording.either(String::new(), format!("({score:.2})")), note]);
    heading.retain(|part| !part.is_empty());
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    [heading.join("  "), format!("{}{text}", wording.either(" ", "    "))]
}

fn whereabouts(wording: &Wording, hit: &Hit) -> String {
    let id = hit.stash_id.as_ref().map(|id| wording.id(id)).unwrap_or_default();
    let titled = |title: &str| match title {
        "" => String::new(),
        _ => format!(" ({})", one_line(title)),
    };
    let holder = match &hit.origin {
        None => format!("in {id}"),
        Some(Origin::Run { command }) => format!("in {id}{}", titled(command)),
        Some(Origin::Blob { hash }) => format!("in blob {}", wording.hash(hash)),
        Some(Origin::Note { subject, hash: None }) => format!("in note {subject}"),
        Some(Origin::Note { subject, hash: Some(hash) }) => {
            format!("in blob {}, the note {subject}", wording.hash(hash))
        }
        Some(Origin::Turn { turn, part: TurnPart::Prompt, .. }) => format!("the prompt of turn {turn}"),
        Some(Origin::Turn { turn, part: TurnPart::Command, prompt, .. }) => {
            format!("a command of turn {turn}{}", titled(prompt))
        }
        Some(Origin::Turn { turn, part: TurnPart::Reply, prompt, .. }) => {
            format!("the reply of turn {turn}{}", titled(prompt))
        }
        Some(Origin::Turn { turn, part, prompt, hash }) => {
            let version = hash.map_or(id, |hash| format!("blob {}", wording.hash(hash)));
            format!("in {version}, {} by turn {turn}{}", word(part), titled(prompt))
        }
    };
    hit.project.iter().fold(holder, |holder, project| format!("{holder} of {project}"))
}

fn hits(wording: &Wording, hits: &[Hit], note: fn(&Wording, &Hit) -> String) -> Brief {
    let lines =
        |hit: &Hit| entry(wording, [place(&hit.file, hit.line), note(wording, hit)], hit.score, &hit.text);
    Brief::default().lines(hits.iter().flat_map(lines))
}

impl Tell for Hits {
    fn tell(&self, wording: &Wording) -> Brief {
        hits(wording, &self.result, whereabouts)
            .remarks((self.result.is_empty() && self.warning.is_none()).then_some("Nothing found."))
            .elsewhere(self.elsewhere, "project")
            .passed_over(wording, "Passed over", &self.passed_over)
            .warnings(&self.warning)
            .more(&self.next_cursor)
    }
}

impl Tell for Analyzed {
    fn tell(&self, wording: &Wording) -> Brief {
        let (indexed, pending) = (&self.indexed, self.indexed.vectors_pending.filter(|pending| *pending > 0));
        hits(wording, self.search_results.as_deref().unwrap_or_default(), |_, _| String::new())
            .remarks([format!("Indexed {}.", count(indexed.files_indexed, "document"))])
            .passed_over(wording, "Passed over", &indexed.passed_over)
            .remarks(pending.map(|pending| {
                format!("{} still lack vectors; repeat this to go on.", count(pending, "passage"))
            }))
            .warnings(
                [&indexed.embed_error, &indexed.embed_warning, &self.search_error].into_iter().flatten(),
            )
    }
}

impl Tell for Connected {
    fn tell(&self, wording: &Wording) -> Brief {
        let lines = |lead: &Lead| {
            let function = lead.function.iter().map(|function| format!("in {function}: "));
            let note = String::from_iter(function) + &lead.why.join("; ");
            let [heading, text] =
                entry(wording, [place(&lead.file, Some(lead.line)), note], lead.score, &lead.text);
            let hunk = lead.hunk.iter().map(|line| format!("{}{line}", wording.either(" ", "    ")));
            Vec::from_iter([heading].into_iter().chain(hunk).chain(lead.hunk.is_empty().then_some(text)))
        };
        Brief::default().lines(self.matches.iter().flat_map(lines)).warnings(&self.warning)
    }
}
