//! The calls that simulated clients make.

use std::collections::BTreeSet;

use cairn_core::{
    Command,
    internal::{Choice, Pull, Push},
};
use fastrand::Rng;
use serde_json::{Value, json};

use super::model::{Fate, Files, Model};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Add,
    Get,
    Revise,
    /// A revision that names a stash's tree.
    Pin,
    Heads,
    Merge,
    Save,
    Read,
    Restore,
    Tag,
    Ttl,
    /// A ttl that lets a sweep take the stash.
    Expire,
    Drop,
    Sweep,
    Vacuum,
    Search,
    /// One of the tools whose answer the model does not predict.
    Browse,
    Push,
    Pull,
}

/// What a call's reply is held against.
#[derive(Clone, Debug)]
pub enum Intent {
    Add(String),
    Get(String),
    Revise { subject: String, parents: Vec<String>, is_guarded: bool },
    Pin(String),
    Heads { subject: String, superseded: BTreeSet<String>, has_any: bool },
    Save(String),
    Read { id: String, path: String },
    Restore { id: String, new: Files },
    Tag { id: String, tag: String },
    Ttl(String),
    Drop(String),
    Search(String),
    Push(Vec<String>),
    Pull,
    Other,
}

pub enum Call {
    Tool(&'static str, Value),
    Command(Command),
}

/// Few, so that what was dropped is soon saved again.
pub fn content(random: &mut Rng, has_large_files: bool) -> String {
    match random.usize(..8) {
        0 if has_large_files => (0..70_000).map(|line| format!("large line {line}\n")).collect(),
        1 => String::new(),
        word => format!("word{word}\n").repeat(word * word),
    }
}

pub const PATHS: [&str; 5] = ["a", "b", "d/c", "d/e/f", "g/h"];

impl Action {
    const ALL: [Self; 19] = {
        use Action::*;
        [
            Add, Get, Revise, Pin, Heads, Merge, Save, Read, Restore, Tag, Ttl, Expire, Drop, Sweep, Vacuum,
            Search, Browse, Push, Pull,
        ]
    };

    /// Each run leans on a few actions, which finds more than an even mix does.
    pub fn mix(random: &mut Rng) -> Vec<Self> {
        let favoured = Vec::from_iter((0..4).map(|_| Self::ALL[random.usize(..Self::ALL.len())]));
        [
            &Self::ALL[..],
            &favoured.repeat(5),
            &[Self::Save, Self::Save, Self::Drop].repeat(random.usize(1..8)),
        ]
        .concat()
    }

    pub fn touches_directory(self) -> bool {
        matches!(self, Self::Save | Self::Restore)
    }

    /// `directory` holds `files`. `None` if there is nothing yet to do this to.
    pub fn plan(
        self,
        model: &mut Model,
        random: &mut Rng,
        number: u64,
        directory: &str,
        files: &Files,
    ) -> Option<(Call, Intent)> {
        let subject = format!("subject{}", random.usize(..2));
        let stash = random.choice(model.stashes.clone());
        let tool = |name, arguments, intent| Some((Call::Tool(name, arguments), intent));
        match self {
            Self::Add => {
                let text = content(random, false);
                tool("cas_add", json!({ "content": text }), Intent::Add(text))
            }
            Self::Get => {
                let hash = random.choice(model.blobs.keys())?.clone();
                tool("cas_get", json!({ "hash": hash, "content": true }), Intent::Get(hash))
            }
            Self::Revise => {
                let (parents, is_guarded) =
                    (model.seen_heads.get(&subject).cloned().unwrap_or_default(), random.bool());
                let arguments = json!({ "subject": subject, "parents": parents, "content": format!("edit {number}\n"), "expect_heads": is_guarded.then_some(&parents) });
                tool("evo_add", arguments, Intent::Revise { subject, parents, is_guarded })
            }
            Self::Pin => {
                let (id, stash) = stash?;
                tool(
                    "evo_add",
                    json!({ "subject": "trees", "parents": [], "snapshot": stash.root }),
                    Intent::Pin(id),
                )
            }
            Self::Heads => {
                let has_any = model.revisions.values().any(|own| *own == subject);
                tool(
                    "evo_head",
                    json!({ "subject": subject }),
                    Intent::Heads { subject, superseded: model.superseded.clone(), has_any },
                )
            }
            Self::Merge => tool("evo_merge", json!({ "subject": subject }), Intent::Other),
            Self::Save => {
                let name = format!("save{number}");
                model.attempted.insert(name.clone(), files.clone());
                tool(
                    "fcheap_save",
                    json!({ "path": directory, "name": name, "index": random.u8(..4) == 0 }),
                    Intent::Save(name),
                )
            }
            Self::Read => {
                let (id, stash) = stash?;
                let path = random.choice(stash.files.into_keys())?;
                tool(
                    "cas_read",
                    json!({ "stash_id": id, "path": path, "byte_count": 1000 }),
                    Intent::Read { id, path },
                )
            }
            Self::Restore => {
                let ((id, stash), deletes) = (stash?, random.bool());
                let new = files.clone().into_iter().filter(|_| !deletes).chain(stash.files).collect();
                tool(
                    "fcheap_restore",
                    json!({ "stash_id": id, "target": directory, "delete": deletes }),
                    Intent::Restore { id, new },
                )
            }
            Self::Tag => {
                let (id, tag) = (stash?.0, format!("tag{number}"));
                tool("fcheap_tag", json!({ "stash_id": id, "add": [tag] }), Intent::Tag { id, tag })
            }
            Self::Ttl => {
                let id = stash?.0;
                tool("fcheap_ttl", json!({ "stash_id": id, "ttl": "3650d" }), Intent::Ttl(id))
            }
            Self::Expire | Self::Drop => {
                let (id, _) = stash.filter(|(_, stash)| stash.fate != Fate::Dropped)?;
                model.edit(&id, |stash| stash.fate = Fate::Uncertain);
                match self {
                    Self::Drop => {
                        tool("fcheap_drop", json!({ "stash_id": id, "force": true }), Intent::Drop(id))
                    }
                    _ => tool("fcheap_ttl", json!({ "stash_id": id, "ttl": "-1h" }), Intent::Other),
                }
            }
            Self::Sweep => tool(
                if random.bool() { "fcheap_sweep" } else { "fcheap_cleanup" },
                json!({ "apply": true }),
                Intent::Other,
            ),
            Self::Vacuum => tool("fcheap_vacuum", json!({}), Intent::Other),
            Self::Search => {
                let word = format!("word{}", random.usize(2..8));
                tool("fcheap_search", json!({ "query": word }), Intent::Search(word))
            }
            Self::Browse => browse(random, &subject, directory, stash?).map(|call| (call, Intent::Other)),
            Self::Push => {
                let present = model.stashes.keys().filter(|id| model.is_present(id)).cloned().collect();
                Some((Call::Command(Command::new(Push::default())), Intent::Push(present)))
            }
            Self::Pull => {
                let id = random.choice(&model.pushed)?.clone();
                model.edit(&id, |stash| {
                    stash.was_pulled = true;
                    stash.fate = if stash.fate == Fate::Present { Fate::Present } else { Fate::Uncertain };
                });
                Some((
                    Call::Command(Command::new(Pull(Choice { stashes: vec![id], ..Choice::default() }))),
                    Intent::Pull,
                ))
            }
        }
    }
}

fn browse(
    random: &mut Rng,
    subject: &str,
    directory: &str,
    (id, stash): (String, super::model::Stash),
) -> Option<Call> {
    let calls = [
        ("cas_list", json!({})),
        ("cas_diff", json!({ "from": stash.root, "to": stash.root })),
        ("evo_list", json!({})),
        ("evo_log", json!({ "subject": subject })),
        ("evo_revision", json!({ "hash": stash.root })),
        ("fcheap_list", json!({})),
        ("fcheap_info", json!({ "stash_id": id })),
        ("fcheap_diff", json!({ "stash_id": id, "target_dir": directory, "patch": true })),
        ("fcheap_analyze", json!({ "stash_id": id })),
        ("fcheap_connect", json!({ "stash_id": id, "codebase_dir": directory, "query": "word3" })),
        ("fcheap_docs", json!({ "action": "list" })),
    ];
    random.choice(calls).map(|(name, arguments)| Call::Tool(name, arguments))
}
