//! Who wrote a commit's lines, as version 3.0.0 of the Git AI standard has it. It holds no prompt.

use alloc::{
    collections::BTreeMap,
    format,
    string::{String, ToString},
    vec::Vec,
};

use serde_json::{Map, json};
use sha2::{Digest, Sha256};

use crate::{
    engine::{json, path::RelPath},
    timeline::Turn,
};

pub const REFERENCE: &str = "refs/notes/ai";
const KEY_BYTES: usize = 7;

#[derive(Default)]
pub struct Note {
    /// By file and key, the lines in ascending order.
    lines: BTreeMap<RelPath, BTreeMap<String, Vec<usize>>>,
    sessions: Map<String, serde_json::Value>,
}

fn key(prefix: char, text: &str) -> String {
    format!(
        "{prefix}_{}",
        String::from_iter(Sha256::digest(text)[..KEY_BYTES].iter().map(|byte| format!("{byte:02x}")))
    )
}

impl Note {
    /// Lines count from 1, and come in ascending order.
    pub fn add(&mut self, path: &RelPath, turn: &Turn, model: Option<&str>, lines: Vec<usize>) {
        let tool = json::to_value(&turn.client).as_str().unwrap_or("agent").to_string();
        let id = turn.conversation.as_deref().unwrap_or_default();
        let session = key('s', &format!("{tool}:{id}"));
        let trace = key('t', &format!("{session}:{}:{}", turn.number, turn.at));
        self.lines.entry(path.clone()).or_default().insert(format!("{session}::{trace}"), lines);
        self.sessions.insert(
            session,
            json!({ "agent_id": { "tool": tool, "id": id, "model": model.unwrap_or("unknown") } }),
        );
    }

    /// `None` if no agent wrote a line.
    pub fn finish(self, commit: &str) -> Option<String> {
        let mut text = String::new();
        for (path, keys) in self.lines.iter().map(|(path, keys)| (path.to_string(), keys)) {
            // Git drops white space at the end of a line, and a reader would take some names for other lines.
            let is_plain = !path.contains(char::is_whitespace) && path != "---";
            text += &if is_plain { format!("{path}\n") } else { format!("\"{path}\"\n") };
            for (key, lines) in keys {
                let spell = |run: &[usize]| match run {
                    [first, .., last] => format!("{first}-{last}"),
                    _ => run[0].to_string(),
                };
                text += &format!(
                    "  {key} {}\n",
                    Vec::from_iter(lines.chunk_by(|a, b| a + 1 == *b).map(spell)).join(",")
                );
            }
        }
        let metadata = json!({ "schema_version": "authorship/3.0.0", "base_commit_sha": commit, "prompts": {}, "sessions": self.sessions });
        (!text.is_empty()).then(|| format!("{text}---\n{metadata:#}\n"))
    }
}
