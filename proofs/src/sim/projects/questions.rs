//! The calls that only read: all the ways in which one project might come upon another's things.

use cairn_core::internal::Hash;
use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    job::{Ask, Intent},
    model::{COMMON_WORD, IGNORED_FILE, Kind, Model, SUBDIRECTORY, Thing},
};

/// A name, a tag and a command that every project uses.
pub const COMMON_NAME: &str = "plan";
const KINDS: [&str; 5] = ["stash", "run", "blob", "note", "turn"];
const HASH_START: usize = 10;

fn search(query: &str) -> Value {
    json!({ "query": query, "kinds": KINDS, "limit": 100 })
}

pub fn search_for(thing: &Thing) -> Ask {
    let mut arguments = search(&thing.name.to_string());
    arguments["kinds"] = json!([KINDS[thing.kind as usize]]);
    Ask::tool("fcheap_search", arguments)
}

fn resource(uri: String) -> Ask {
    Ask::Request("resources/read", json!({ "uri": uri }))
}

fn completion(template: &str, argument: &str, start: &str) -> Ask {
    let (owner, argument) =
        (json!({ "type": "ref/resource", "uri": template }), json!({ "name": argument, "value": start }));
    Ask::Request("completion/complete", json!({ "ref": owner, "argument": argument }))
}

/// With a name for a stash, a run or a checkpoint.
fn about_files(name: &str) -> Vec<Ask> {
    // A run has no rules, so a diff with the top would read the ignored file there, from the root that was granted.
    // The latest stash may be a run that has been kept.
    let beside = if name.contains("run") || name == "latest" { SUBDIRECTORY } else { "." };
    vec![
        Ask::tool("fcheap_info", json!({ "stash_id": name })),
        Ask::tool("cas_read", json!({ "stash_id": name, "grep": COMMON_WORD })),
        Ask::tool("cas_read", json!({ "stash_id": name, "path": IGNORED_FILE })),
        Ask::tool("cas_read", json!({ "stash_id": name, "digest": true, "against": "last-run" })),
        Ask::tool("fcheap_search", json!({ "stash_id": name, "query": COMMON_WORD })),
        Ask::tool("fcheap_analyze", json!({ "stash_id": name, "query": COMMON_WORD })),
        Ask::tool("fcheap_diff", json!({ "stash_id": name, "target_dir": beside, "patch": true })),
        Ask::tool("fcheap_diff", json!({ "stash_id": name, "other_stash_id": "latest", "patch": true })),
        Ask::tool("fcheap_restore", json!({ "stash_id": name, "target": ".", "dry_run": true })),
        Ask::tool("fcheap_connect", json!({ "stash_id": name, "query": COMMON_WORD })),
        Ask::tool("fcheap_tag", json!({ "stash_id": name, "add": ["seen"] })),
        resource(format!("fcheap://stash/{name}")),
        completion("fcheap://stash/{id}", "id", name),
    ]
}

/// With a hash, or its start.
fn about_blob(hash: &str) -> Vec<Ask> {
    vec![
        Ask::tool("cas_get", json!({ "hash": hash, "content": true })),
        Ask::tool("cas_read", json!({ "hash": hash })),
        Ask::tool("evo_revision", json!({ "hash": hash })),
        resource(format!("cas:{hash}")),
    ]
}

fn about_note(subject: &str) -> Vec<Ask> {
    ["cas_read", "evo_head", "evo_log"].map(|tool| Ask::tool(tool, json!({ "subject": subject }))).into()
}

pub struct Questioner<'a> {
    pub model: &'a Model,
    pub random: &'a mut Rng,
    pub project: usize,
}

impl<'a> Questioner<'a> {
    fn one_of<T>(&mut self, mut choices: Vec<T>) -> T {
        choices.swap_remove(self.random.usize(..choices.len()))
    }

    fn thing_with_key(&mut self) -> Option<(usize, &'a Thing, &'a str)> {
        let things = self.model.things.iter().enumerate();
        self.random
            .choice(Vec::from_iter(things.filter_map(|(at, thing)| Some((at, thing, thing.key.as_deref()?)))))
    }

    pub fn checkpoint(&mut self) -> String {
        format!("@{}{}", self.random.u8(1..4), self.one_of(vec!["", "", "^", ".1"]))
    }

    pub fn open(&mut self) -> Option<(Ask, Intent)> {
        let (number, thing, key) = self.thing_with_key()?;
        let arguments = match thing.kind {
            Kind::Stash => json!({ "stash_id": key, "path": thing.path() }),
            Kind::Run => json!({ "stash_id": key }),
            _ => json!({ "hash": Hash::of(thing.text().as_bytes()) }),
        };
        Some((Ask::tool("cas_read", arguments), Intent::Open(number)))
    }

    pub fn use_key(&mut self) -> Option<(Ask, Intent)> {
        let (number, thing, key) = self.thing_with_key()?;
        let asks =
            if matches!(thing.kind, Kind::Stash | Kind::Run) { about_files(key) } else { about_blob(key) };
        Some((self.one_of(asks), Intent::UseKey(number)))
    }

    /// Mostly of another project's thing.
    pub fn guess(&mut self) -> Option<Ask> {
        let is_bold = self.random.u8(..4) > 0;
        let things = self.model.things.iter().filter(|thing| (thing.project != self.project) == is_bold);
        let thing = self.random.choice(Vec::from_iter(things))?;
        let (name, top) = (thing.name.to_string(), self.model.projects[thing.project].directory.path());
        let (hash, key) =
            (Hash::of(thing.text().as_bytes()).to_string(), thing.key.as_deref().unwrap_or(&name));
        let anywhere = vec![
            Ask::tool("fcheap_search", search(&name)),
            Ask::Search(search(&name)),
            Ask::tool("fcheap_search", json!({ "query": COMMON_WORD, "kinds": KINDS, "project": top })),
            Ask::tool("timeline_list", json!({ "project": top })),
            Ask::tool("timeline_undo", json!({ "project": top, "dry_run": true })),
        ];
        let mut ways = vec![anywhere, about_blob(&hash[..HASH_START])];
        match thing.kind {
            Kind::Stash => ways.extend([about_files(&name), about_files(&key[..key.len() - 1])]),
            Kind::Run => ways.push(about_files(&key[..key.len() - 1])),
            Kind::Note => ways.extend([about_note(&name), about_blob(key.get(..HASH_START)?)]),
            Kind::Blob | Kind::Turn => {}
        }
        let asks = self.one_of(ways);
        Some(self.one_of(asks))
    }

    /// Lists, and names that mean something in every project.
    pub fn browse(&mut self) -> Ask {
        let tools =
            ["cas_list", "evo_list", "fcheap_list", "fcheap_sweep", "fcheap_cleanup", "timeline_status"];
        let lists = [
            Ask::tool("fcheap_list", json!({ "tag": COMMON_NAME })),
            Ask::tool("timeline_list", json!({ "steps": true })),
            Ask::tool("timeline_undo", json!({ "dry_run": true })),
            resource("fcheap://stashes".into()),
            completion("fcheap://stash/{id}", "id", ""),
        ];
        let asks = match self.random.u8(..12) {
            0..3 => tools.map(|tool| Ask::tool(tool, json!({}))).into_iter().chain(lists).collect(),
            3 | 4 => vec![
                Ask::ListRuns,
                Ask::ListStashes,
                Ask::ListBlobs,
                Ask::ListNotes,
                Ask::ShowTurn,
                Ask::Status,
            ],
            5 | 6 => vec![Ask::tool("fcheap_search", search(COMMON_WORD)), Ask::Search(search(COMMON_WORD))],
            7 => about_note(COMMON_NAME),
            8 | 9 => about_files(&self.checkpoint()),
            _ => about_files(self.one_of(vec!["latest", "last-run", COMMON_NAME])),
        };
        self.one_of(asks)
    }
}

/// What an audit asks in each project.
pub fn overview() -> [Ask; 3] {
    [
        Ask::tool("fcheap_search", search(COMMON_WORD)),
        Ask::tool("timeline_status", json!({})),
        Ask::tool("cas_list", json!({})),
    ]
}
