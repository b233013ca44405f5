//! The calls that simulated clients make.

use std::collections::BTreeSet;

use cairn_core::internal::{AddInput, BuiltIn, Choice, Hash, Pull, Push, Upkeep, WriteBlob};
use fastrand::Rng;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    directory::Directory,
    files::{self, GITIGNORE, Rules},
    model::{Attempt, Fate, Model},
    process::Call,
    restores::{Goal, Restore},
};
use crate::rig::everything;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Add,
    Get,
    /// `cas add -`, from a pipe that stalls.
    Pipe,
    /// `cas get` of a stashed file, into a pipe that stalls.
    Drain,
    Revise,
    /// A revision whose snapshot is a stash's tree.
    Pin,
    /// A revision that names a stash's tree in a way that nothing checks.
    PinUnchecked,
    Heads,
    Merge,
    Save,
    Read,
    Restore,
    RestoreByHash,
    Undo,
    Tag,
    Ttl,
    /// A ttl that lets a sweep take the stash.
    Expire,
    Drop,
    Sweep,
    Vacuum,
    Upkeep,
    Search,
    Connect,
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
    /// With the hash of what the pipe gives.
    Pipe(String),
    Drain {
        id: String,
        hash: String,
    },
    Revise {
        subject: String,
        parents: Vec<String>,
        is_guarded: bool,
    },
    Pin(String),
    Heads {
        subject: String,
        superseded: BTreeSet<String>,
        has_any: bool,
    },
    Merge,
    Save(String),
    Read {
        id: String,
        path: String,
        start: String,
    },
    Restore(Restore),
    Tag {
        id: String,
        tag: String,
    },
    Ttl(String),
    Expire(String),
    Drop(String),
    Vacuum,
    Upkeep,
    /// With the stashes that were saved, and those that were dropped, when it began.
    Search {
        word: String,
        saved: Vec<String>,
        dropped: Vec<String>,
    },
    Connect {
        id: String,
        directory: String,
        /// Whether the directory has a text that is not ignored.
        has_sources: bool,
        /// The paths of those that have the word which is sought.
        matching: Vec<String>,
    },
    /// Of a stash with itself, or with the user's directory.
    Diff {
        id: String,
        directory: String,
    },
    /// A call that needs this stash, and whose result is not checked.
    Describe(String),
    /// The same, by the hash of its tree.
    DescribeTree(String),
    Push(Vec<String>),
    Pull(String),
    /// A call that has no reason to fail, and whose result is not checked.
    Other(&'static str),
}

impl Intent {
    pub fn summary(&self) -> String {
        match self {
            Self::Other(tool) => (*tool).into(),
            _ => format!("{self:?}").chars().take(200).collect(),
        }
    }
}

pub const READ_BYTES: usize = 1000;

/// More than a blob that is added in one piece.
const PIPED_BYTES: usize = 130 * 1024;

impl Action {
    const ALL: [Self; 26] = {
        use Action::*;
        [
            Add,
            Get,
            Pipe,
            Drain,
            Revise,
            Pin,
            PinUnchecked,
            Heads,
            Merge,
            Save,
            Read,
            Restore,
            RestoreByHash,
            Undo,
            Tag,
            Ttl,
            Expire,
            Drop,
            Sweep,
            Vacuum,
            Upkeep,
            Search,
            Connect,
            Browse,
            Push,
            Pull,
        ]
    };

    /// Each run leans on a few actions, which finds more than an even mix does.
    pub fn mix(random: &mut Rng) -> Vec<Self> {
        let favoured = Vec::from_iter((0..4).map(|_| Self::ALL[random.usize(..Self::ALL.len())]));
        [
            &Self::ALL[..],
            &favoured.repeat(6),
            &[Self::Save, Self::Save, Self::Drop].repeat(random.usize(1..9)),
            &[Self::Upkeep].repeat(random.usize(..4)),
        ]
        .concat()
    }

    /// A history may open with calls that lead to a state which chance alone seldom reaches.
    pub fn opening(random: &mut Rng) -> &'static [Self] {
        use Action::*;
        match random.u8(..8) {
            0 => &[Save, Save, Save, Save, Drop, Drop, Drop, PinUnchecked],
            1 => &[Save, Pin, Drop, RestoreByHash],
            2 => &[Save, Restore, Undo],
            _ => &[],
        }
    }

    pub fn touches_directory(self) -> bool {
        matches!(self, Self::Save | Self::Restore | Self::RestoreByHash | Self::Undo | Self::Connect)
    }
}

/// What one call is made from.
pub struct Planner<'a> {
    pub model: &'a mut Model,
    pub random: &'a mut Rng,
    /// No other call has it.
    pub number: u64,
    pub directory: &'a mut Directory,
}

/// `None` if there is nothing yet to do the action to.
type Plan = Option<(Call, Intent)>;

fn tool(name: &'static str, arguments: Value, intent: Intent) -> Plan {
    Some((Call::Tool(name, arguments), intent))
}

fn command(operation: impl BuiltIn<Output: Serialize>, intent: Intent) -> Plan {
    Some((Call::command(operation), intent))
}

impl Planner<'_> {
    pub fn plan(mut self, action: Action) -> Plan {
        match action {
            Action::Add => {
                let text = files::text(self.random);
                tool("cas_add", json!({ "content": text }), Intent::Add(text))
            }
            Action::Get => {
                let hash = self.random.choice(self.model.blobs.keys())?.clone();
                tool("cas_get", json!({ "hash": hash, "content": true }), Intent::Get(hash))
            }
            Action::Pipe => {
                let text = format!("{}{}", self.number, "\n".repeat(PIPED_BYTES));
                let intent = Intent::Pipe(Hash::of(text.as_bytes()).to_string());
                Some((Call::command_with_input(AddInput, text), intent))
            }
            Action::Drain => self.drain(),
            Action::Revise => self.revise(),
            Action::Pin => {
                let id = self.stash()?;
                let arguments =
                    json!({ "subject": "trees", "parents": [], "snapshot": self.model.stashes[&id].root });
                tool("evo_add", arguments, Intent::Pin(id))
            }
            Action::PinUnchecked => self.pin_unchecked(),
            Action::Heads => {
                let subject = self.subject();
                let has_any = self.model.revisions.values().any(|own| *own == subject);
                let superseded = self.model.superseded.clone();
                tool(
                    "evo_head",
                    json!({ "subject": subject }),
                    Intent::Heads { subject, superseded, has_any },
                )
            }
            Action::Merge => tool("evo_merge", json!({ "subject": self.subject_to_change() }), Intent::Merge),
            Action::Save => self.save(),
            Action::Read => self.read(),
            Action::Restore => {
                let (id, deletes) = (self.stash()?, self.random.bool());
                self.restore(json!({ "stash_id": id, "delete": deletes }), Goal::Stash { id, deletes })
            }
            Action::RestoreByHash => {
                let (id, deletes) = (self.stash()?, self.random.u8(..4) > 0);
                self.restore(
                    json!({ "hash": self.model.stashes[&id].root, "delete": deletes }),
                    Goal::Tree { id, deletes },
                )
            }
            Action::Undo => {
                let undo = self.random.choice(&self.model.undos)?.clone();
                self.restore(json!({ "stash_id": undo.id }), Goal::Undo(undo))
            }
            Action::Tag => {
                let (id, tag) = (self.stash()?, format!("tag{}", self.number));
                tool("fcheap_tag", json!({ "stash_id": id, "add": [tag] }), Intent::Tag { id, tag })
            }
            Action::Ttl => {
                let id = self.stash()?;
                tool("fcheap_ttl", json!({ "stash_id": id, "ttl": "3650d" }), Intent::Ttl(id))
            }
            Action::Expire => {
                let id = self.stash_to_remove()?;
                tool("fcheap_ttl", json!({ "stash_id": id, "ttl": "-1h" }), Intent::Expire(id))
            }
            Action::Drop => {
                let id = self.stash_to_remove()?;
                tool("fcheap_drop", json!({ "stash_id": id, "force": true }), Intent::Drop(id))
            }
            Action::Sweep => {
                let name = if self.random.bool() { "fcheap_sweep" } else { "fcheap_cleanup" };
                tool(name, json!({ "apply": true }), Intent::Other(name))
            }
            Action::Vacuum => tool("fcheap_vacuum", json!({}), Intent::Vacuum),
            Action::Upkeep => command(Upkeep, Intent::Upkeep),
            Action::Search => {
                let word = files::word(self.random);
                let saved = self.model.ids(|_| true);
                let dropped = self.model.ids(|stash| stash.fate == Fate::Dropped);
                tool(
                    "fcheap_search",
                    json!({ "query": word, "limit": 100 }),
                    Intent::Search { word, saved, dropped },
                )
            }
            Action::Connect => self.connect(),
            Action::Browse => self.browse(),
            Action::Push => command(
                Push { choice: everything(), ..Push::default() },
                Intent::Push(self.model.ids(|stash| stash.fate == Fate::Present)),
            ),
            Action::Pull => self.pull(),
        }
    }

    /// Any that was ever saved, so that some calls meet one that is going or gone.
    fn stash(&mut self) -> Option<String> {
        self.random.choice(self.model.stashes.keys()).cloned()
    }

    fn stash_to_remove(&mut self) -> Option<String> {
        let mut ids = self.model.ids(|stash| stash.fate != Fate::Dropped);
        // People mostly drop what is old, and the ids begin with the call's number.
        if self.random.bool() {
            ids.truncate(1);
        }
        let id = self.random.choice(ids)?;
        self.model.edit(&id, |stash| {
            stash.fate = Fate::Uncertain;
            stash.removals_begun += 1;
        });
        Some(id)
    }

    fn subject(&mut self) -> String {
        format!("subject{}", self.random.usize(..2))
    }

    fn subject_to_change(&mut self) -> String {
        let subject = self.subject();
        *self.model.unknown_revisions.entry(subject.clone()).or_default() += 1;
        subject
    }

    fn drain(mut self) -> Plan {
        let id = self.stash()?;
        let texts = self.model.stashes[&id].files.values().filter_map(|entry| entry.text());
        let hash = Hash::of(texts.max_by_key(|text| text.len())?.as_bytes()).to_string();
        command(WriteBlob { hash: hash.clone() }, Intent::Drain { id, hash })
    }

    fn revise(mut self) -> Plan {
        let (subject, is_guarded) = (self.subject_to_change(), self.random.bool());
        let parents = self.model.seen_heads.get(&subject).cloned().unwrap_or_default();
        let arguments = json!({
            "subject": subject,
            "parents": parents,
            "content": format!("edit {}\n", self.number),
            "expect_heads": is_guarded.then_some(&parents),
        });
        tool("evo_add", arguments, Intent::Revise { subject, parents, is_guarded })
    }

    fn pin_unchecked(mut self) -> Plan {
        let dropped = self.random.choice(self.model.ids(|stash| stash.fate == Fate::Dropped));
        let id = dropped.filter(|_| self.random.u8(..4) > 0).or_else(|| self.stash())?;
        let root = self.model.stashes[&id].root.clone();
        let revision = json!({ "dialect": "vnd.fjs.revision", "subject": "added", "parents": [], "snapshot": root, "generation": 0 });
        let (name, arguments) = self.random.choice([
            ("evo_add", json!({ "subject": root, "parents": [] })),
            (
                "evo_add",
                json!({ "subject": "locks", "parents": [], "content": "locked", "lock": { "tree": root } }),
            ),
            ("cas_add", json!({ "content": revision.to_string() })),
        ])?;
        self.model.named_unchecked.insert(root);
        tool(name, arguments, Intent::Pin(id))
    }

    fn save(self) -> Plan {
        let (name, rules) = (format!("save{:03}", self.number), Rules::random(self.random));
        let arguments = json!({
            "path": self.directory.path(),
            "name": name,
            "index": self.random.u8(..3) == 0,
            "exclude": rules.exclude,
            "gitignore": rules.gitignore,
        });
        self.model.attempts.insert(
            name.clone(),
            Attempt { versions: vec![self.directory.files.clone()], rules, struck: BTreeSet::new() },
        );
        tool("fcheap_save", arguments, Intent::Save(name))
    }

    fn read(mut self) -> Plan {
        let id = self.stash()?;
        let (path, entry) = self.random.choice(&self.model.stashes[&id].files)?;
        let start = entry.text()?.chars().take(READ_BYTES).collect();
        let arguments = json!({ "stash_id": id, "path": path, "byte_count": READ_BYTES });
        tool("cas_read", arguments, Intent::Read { path: path.clone(), id, start })
    }

    fn restore(&mut self, mut arguments: Value, goal: Goal) -> Plan {
        arguments["target"] = self.directory.path().into();
        let (old, written) = (self.directory.files.clone(), goal.written(self.model));
        let lost_rules = self.directory.lost_rules.clone();
        if written.get(GITIGNORE) != old.get(GITIGNORE) {
            self.directory.lost_rules.push(old.clone());
        }
        let mut displaceable = old.clone();
        displaceable.retain(|path, entry| written.get(path) != Some(entry));
        self.model.displaceable.insert(self.number, displaceable);
        let restore =
            Restore { goal, number: self.number, old, lost_rules, clock_jumps: self.model.clock_jumps };
        tool("fcheap_restore", arguments, Intent::Restore(restore))
    }

    fn connect(mut self) -> Plan {
        let (id, word) = (self.stash()?, files::word(self.random));
        let (files, mut has_sources, mut matching) = (&self.directory.files, false, Vec::new());
        for (path, entry) in files.iter().filter(|(path, _)| !Rules::GITIGNORE_ONLY.leave_out(path, files)) {
            let text = entry.text().unwrap_or_default();
            has_sources |= !text.is_empty();
            if text.starts_with(&word) {
                matching.push(path.clone());
            }
        }
        let arguments = json!({ "stash_id": id, "codebase_dir": self.directory.path(), "query": word });
        let directory = self.directory.name.clone();
        tool("fcheap_connect", arguments, Intent::Connect { id, directory, has_sources, matching })
    }

    fn browse(mut self) -> Plan {
        let (id, subject) = (self.stash()?, self.subject());
        let (root, directory) = (&self.model.stashes[&id].root, self.directory.path());
        let needs_stash = |name, arguments| tool(name, arguments, Intent::Describe(id.clone()));
        let compared = Intent::Diff { id: id.clone(), directory: self.directory.name.clone() };
        let needs_nothing = |name, arguments| tool(name, arguments, Intent::Other(name));
        // A directory is there from its first save or restore.
        match self.random.u8(..if self.directory.files.is_empty() { 8 } else { 9 }) {
            0 => needs_nothing("cas_list", json!({})),
            1 => needs_nothing("evo_list", json!({})),
            2 => needs_nothing("evo_log", json!({ "subject": subject })),
            3 => needs_nothing("fcheap_list", json!({})),
            4 => tool("cas_diff", json!({ "from": root, "to": root }), Intent::DescribeTree(id.clone())),
            5 => needs_stash("fcheap_info", json!({ "stash_id": id })),
            6 => needs_stash("fcheap_analyze", json!({ "stash_id": id })),
            7 => {
                tool("fcheap_diff", json!({ "stash_id": id, "other_stash_id": id, "patch": true }), compared)
            }
            _ => tool(
                "fcheap_diff",
                json!({ "stash_id": id, "target_dir": directory, "patch": true }),
                compared,
            ),
        }
    }

    fn pull(self) -> Plan {
        let id = self.random.choice(&self.model.pushed)?.clone();
        self.model.edit(&id, |stash| {
            stash.was_pulled = true;
            if stash.fate == Fate::Dropped {
                stash.fate = Fate::Uncertain;
            }
        });
        command(Pull(Choice { stashes: vec![id.clone()], ..everything() }), Intent::Pull(id))
    }
}
