//! The tools that a brief server offers, in as few words as a model needs. Each still takes all of its arguments.

use serde_json::{Map, Value, json};

pub const ADVICE: &str = "Start with timeline_status. A stash_id may be an id, a name, latest, a run-… id, or a checkpoint: \
@12 is the project after turn 12, @12^ before it. Paths start at the project.";

pub struct Daily {
    name: &'static str,
    pub purpose: &'static str,
    /// Those that are listed, each with what its name does not say.
    arguments: &'static [(&'static str, &'static str)],
}

#[rustfmt::skip]
const TOOLS: [Daily; 18] = [
    Daily { name: "cas_add", purpose: "Store text, to pass on by its hash.", arguments: &[("content", "")] },
    Daily {
        name: "cas_read",
        purpose: "Read part of a blob (hash), a run or stashed file (stash_id, path), or a plan or note (subject). Also shows images, and opens archives and PDFs: logs.zip/a.txt.",
        arguments: &[
            ("hash", ""), ("stash_id", ""), ("path", ""), ("subject", ""),
            ("digest", "What went wrong in a long log. Try it first"), ("against", "A passing run, for digest"),
            ("grep", "Regex. With no path, all files"), ("ignore_case", ""), ("context", ""), ("count", ""), ("last_matches", ""),
            ("start_line", ""), ("line_count", ""), ("tail", ""), ("budget", "Bytes, up to 32000"), ("region", "Of an image"), ("cursor", ""),
        ],
    },
    Daily { name: "evo_list", purpose: "List this project's plans and notes.", arguments: &[("cursor", "")] },
    Daily {
        name: "evo_add",
        purpose: "Write the next version of a plan or note, or start one.",
        arguments: &[
            ("subject", "Its name"), ("content", "The whole text"), ("message", "Why"),
            ("expect_heads", "The head you read, so that no other agent's edit is lost"), ("parents", "Only to resolve a fork"),
        ],
    },
    Daily { name: "evo_log", purpose: "Show when, by whom and why a plan or note changed.", arguments: &[("subject", ""), ("cursor", "")] },
    Daily { name: "evo_merge", purpose: "Merge a plan or note that has forked.", arguments: &[("subject", "")] },
    Daily {
        name: "fcheap_save",
        purpose: "Snapshot a file or directory as a stash, before a risky edit or to keep evidence. Unchanged content is free.",
        arguments: &[("path", ""), ("name", ""), ("tags", ""), ("gitignore", "Only what git sees")],
    },
    Daily { name: "fcheap_list", purpose: "List stashes, newest first.", arguments: &[("tag", ""), ("since", "Such as 24h"), ("cursor", "")] },
    Daily { name: "fcheap_info", purpose: "List a stash's files.", arguments: &[("stash_id", ""), ("prefix", ""), ("cursor", "")] },
    Daily {
        name: "fcheap_restore",
        purpose: "Write a stash's files into a directory, to roll back. It can be undone.",
        arguments: &[("stash_id", ""), ("target", "Default: a temporary one"), ("paths", ""), ("delete", "Remove what the stash lacks"), ("dry_run", "")],
    },
    Daily {
        name: "fcheap_search",
        purpose: "Find words in all that is kept, also in past conversations and edits.",
        arguments: &[("query", ""), ("kinds", ""), ("since", ""), ("path", ""), ("stash_id", ""), ("limit", ""), ("cursor", "")],
    },
    Daily {
        name: "fcheap_connect",
        purpose: "Find the code at fault for a failed run (stash_id) or a pasted trace (query).",
        arguments: &[("stash_id", ""), ("query", "")],
    },
    Daily {
        name: "fcheap_diff",
        purpose: "List the files that differ between a stash and a directory, or another stash.",
        arguments: &[("stash_id", ""), ("target_dir", ""), ("other_stash_id", ""), ("patch", "Show the lines"), ("paths", ""), ("cursor", "")],
    },
    Daily {
        name: "timeline_list",
        purpose: "List the turns that changed files.",
        arguments: &[("path", ""), ("steps", "Also each tool call"), ("cursor", "")],
    },
    Daily {
        name: "timeline_show",
        purpose: "Show a turn's prompt, reply and patch.",
        arguments: &[("turn", ""), ("recap", "Its whole conversation, to go on with it"), ("cursor", "")],
    },
    Daily { name: "timeline_blame", purpose: "Find which turn wrote a line, and why.", arguments: &[("path", "FILE, or FILE:LINE"), ("cursor", "")] },
    Daily {
        name: "timeline_undo",
        purpose: "Take back a turn, and keep later edits. A conflict changes nothing.",
        arguments: &[("turn", "Default: an agent's newest, maybe your own"), ("step", ""), ("paths", "Or FILE:12-20"), ("redo", ""), ("dry_run", "")],
    },
    Daily { name: "timeline_status", purpose: "Show recent turns, runs, stashes and notes.", arguments: &[] },
];

pub fn find(tool: &str) -> Option<&'static Daily> {
    TOOLS.iter().find(|daily| daily.name == tool)
}

impl Daily {
    pub fn narrow(&self, schema: &Value) -> Value {
        let property = |(name, hint): &(&str, &str)| {
            let mut property = schema["properties"][name].as_object().cloned().unwrap_or_default();
            property.remove("description");
            property.extend((!hint.is_empty()).then(|| ("description".into(), (*hint).into())));
            ((*name).into(), property.into())
        };
        let is_offered = |(name, _): &&(&str, &str)| schema["properties"].get(name).is_some();
        let mut narrow = json!({ "type": "object", "properties": Map::from_iter(self.arguments.iter().filter(is_offered).map(property)) });
        if let Some(required) = schema.get("required") {
            narrow["required"] = required.clone();
        }
        narrow
    }
}
