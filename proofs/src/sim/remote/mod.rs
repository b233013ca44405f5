//! Stores that share one remote, and push, pull, read, drop and vacuum at once.
//!
//! Requests fail, arrive late or twice, and overtake each other. Processes are killed, and no two clocks agree.

mod audit;
mod first_format;
mod link;
mod model;
mod network;
mod script;

use std::sync::Arc;

use cairn::internal::SimulatedDisk;
use cairn_core::{
    Command, Input,
    effect::Change,
    internal::{BuiltIn, CasRead, Choice, DropRemote, Pull, Push, Secrecy, VacuumRemote, Which},
};
use fastrand::Rng;
use serde_json::json;

pub use self::script::{Ending, interrupt_at_every_request};
use self::{
    link::{Link, Process},
    model::{Held, Intent, Model},
};
use super::{Check, Sabotage, Verdict, surroundings::SECOND};
use crate::{
    client::{noise, text},
    rig::{Item, REMOTE, Rig, everything},
};

const DAY: i64 = 86_400 * SECOND;

struct Client {
    link: Arc<Link>,
    rig: Rig,
    held: Held,
    process: Option<Process>,
}

struct History {
    random: Rng,
    sabotage: Sabotage,
    remote: Arc<SimulatedDisk>,
    /// By the remote's clock.
    now: i64,
    is_encrypted: bool,
    clients: Vec<Client>,
    /// Requests that nobody waits for.
    late: Vec<Vec<Change>>,
    model: Model,
}

/// A command. One that is about a stash has the place of its id among all.
#[derive(Clone, Copy, Debug)]
pub enum RemoteAction {
    Push,
    Repair,
    Pull,
    Read(usize),
    Drop(usize),
    Vacuum { is_idle: bool },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Start {
    Plain,
    Encrypted,
    FirstFormat,
}

pub fn simulate_remote(seed: u64, sabotage: Sabotage) -> Verdict {
    let start = match seed % 5 {
        0 | 1 => Start::Encrypted,
        2 => Start::FirstFormat,
        _ => Start::Plain,
    };
    let mut history = History::new(seed, start, sabotage)?;
    let mut random = Rng::with_seed(!seed);
    let mut odds = |least: u32| if random.bool() { random.u32(least..least * 6) } else { u32::MAX };
    let (fault, kill, next_day) = (odds(20), odds(20), odds(40));
    let (mut commands, mut client) = (random.usize(8..28), 0);
    // One client often runs far ahead of the others, through all of a command.
    let (switch, overlap) = (random.u32(2..30), random.u32(2..20));
    while commands > 0 || history.processes().next().is_some() {
        if history.clients[client].process.is_none() || random.u32(..switch) == 0 {
            client = random.usize(..history.clients.len());
        }
        if !history.late.is_empty() && random.u8(..30) == 0 {
            let changes = history.late.swap_remove(random.usize(..history.late.len()));
            let _ = history.land(&changes);
        } else if random.u32(..next_day) == 0 {
            history.now += DAY + SECOND;
            history.remote.set_time(history.now);
        } else if random.u32(..kill) == 0 {
            history.kill(client);
        } else if history.clients[client].process.is_some() {
            history.step(client, random.u32(..fault) == 0)?;
        } else if commands > 0 && random.u32(..overlap) < 3 {
            commands -= 1;
            let action = history.choose();
            history.begin(client, action)?;
        }
    }
    history.audit()
}

impl History {
    fn new(seed: u64, start: Start, sabotage: Sabotage) -> Verdict<Self> {
        let (mut random, remote, now) =
            (Rng::with_seed(seed), Arc::<SimulatedDisk>::default(), 1_800_000_000 * SECOND);
        remote.set_time(now);
        let client = |_| {
            let link = Link::new(&remote, now + random.i64(-5 * DAY..5 * DAY));
            Client { rig: link.rig(engine_seed(&mut random)), link, held: Held::default(), process: None }
        };
        let clients = (0..3 + seed % 2).map(client).collect();
        let mut history = Self {
            random,
            sabotage,
            remote,
            now,
            is_encrypted: start == Start::Encrypted,
            clients,
            late: Vec::new(),
            model: Model::default(),
        };
        if start == Start::FirstFormat {
            history.write_first_format().map_err(|error| Check::FailureIsExplained.fails(error))?;
        }
        Ok(history)
    }

    fn audit(mut self) -> Verdict {
        for changes in std::mem::take(&mut self.late) {
            let _ = self.land(&changes);
        }
        audit::audit(&self.remote, &self.model, self.now, self.is_encrypted, self.sabotage)
    }

    fn processes(&self) -> impl Iterator<Item = &Process> {
        self.clients.iter().flat_map(|client| &client.process)
    }

    fn choose(&mut self) -> RemoteAction {
        match (self.random.u8(..16), self.random.choice(0..self.model.stashes.len())) {
            (0..4, Some(stash)) => RemoteAction::Drop(stash),
            (4..8, Some(_)) => RemoteAction::Vacuum { is_idle: self.random.bool() },
            (8, Some(_)) => RemoteAction::Pull,
            (9, Some(stash)) => RemoteAction::Read(stash),
            _ if self.random.u8(..12) == 0 => RemoteAction::Repair,
            _ => RemoteAction::Push,
        }
    }

    fn begin(&mut self, client: usize, action: RemoteAction) -> Verdict {
        let (certain, ids) = (self.model.certain(), Vec::from_iter(self.model.stashes.keys().cloned()));
        let (command, intent) = match action {
            RemoteAction::Push | RemoteAction::Repair => {
                let push = self.push(client, matches!(action, RemoteAction::Repair));
                push.map_err(|error| Check::FailureIsExplained.fails(error))?
            }
            RemoteAction::Pull => (Pull(everything()).into_command(), Intent::Pull),
            RemoteAction::Read(stash) => self.read(ids[stash].clone()),
            RemoteAction::Drop(stash) => {
                let which = Which::Ids(vec![ids[stash].clone()]);
                let drop = DropRemote { remote: REMOTE.into(), which, applies: true };
                (drop.into_command(), self.model.begin_drop(ids[stash].clone()))
            }
            RemoteAction::Vacuum { is_idle } => {
                (VacuumRemote { remote: REMOTE.into(), is_idle }.into_command(), Intent::Vacuum)
            }
        };
        let is_blind = matches!(
            (self.sabotage, &intent),
            (Sabotage::BlindPush, Intent::Push { .. }) | (Sabotage::BlindVacuum, Intent::Vacuum)
        );
        let mut process =
            Process::new(&self.clients[client].link, engine_seed(&mut self.random), intent, certain);
        process.known_segments = is_blind.then(|| self.segments().into_iter().collect());
        self.feed(client, process, Input::Command(command))
    }

    fn read(&self, id: String) -> (Command, Intent) {
        let Item::File(_, bytes) = &self.model.stashes[&id].files[&b"text"[..]] else {
            unreachable!("each stash has this file")
        };
        let read = CasRead {
            stash_id: Some(format!("{REMOTE}:{id}")),
            path: Some("text".into()),
            ..CasRead::default()
        };
        let text = String::from_utf8_lossy(bytes).into();
        (read.into_command(), Intent::Read { id, text, removed_packs: self.model.removed_packs })
    }

    fn push(&mut self, client: usize, repairs: bool) -> anyhow::Result<(Command, Intent)> {
        self.work(client)?;
        let mut held = self.clients[client].held.clone();
        let named = self.random.choice(held.stashes.keys()).cloned().filter(|_| self.random.u8(..3) == 0);
        if let Some(named) = &named {
            held.stashes.retain(|id, _| id == named);
            held.revisions.clear();
        }
        // What this store has pulled would go too, and the model does not follow that.
        let (stashes, tags) = (
            Vec::from_iter(named.clone()),
            if named.is_some() { Vec::new() } else { vec![format!("from{client}")] },
        );
        let subjects = Vec::from_iter((!held.revisions.is_empty()).then(|| format!("subject{client}")));
        let push = Push {
            choice: Choice { stashes, tags, subjects, ..everything() },
            secrecy: if self.is_encrypted { Secrecy::Required } else { Secrecy::Declined },
            allows_secrets: true,
            repairs,
        };
        Ok((push.into_command(), self.model.begin_push(held, named)))
    }

    /// Tags a stash, or saves one.
    fn work(&mut self, client: usize) -> anyhow::Result<()> {
        let (Client { rig, held, .. }, random) = (&mut self.clients[client], &mut self.random);
        if let Some((id, tags)) = random.choice(&mut held.stashes).filter(|_| random.u8(..4) == 0) {
            let tag = format!("tag{}", random.u16(..));
            rig.call("fcheap_tag", json!({ "stash_id": id, "add": [tag] }))?;
            tags.insert(tag);
            return Ok(());
        }
        let is_pinned = random.u8(..6) == 0;
        self.save(client, is_pinned).map(drop)
    }

    /// Saves a stash that shares files with most others, and returns its id. A revision pins its tree.
    fn save(&mut self, client: usize, is_pinned: bool) -> anyhow::Result<String> {
        let (Client { rig, held, .. }, random) = (&mut self.clients[client], &mut self.random);
        let directory = format!("tree{}", self.model.stashes.len());
        rig.put(&format!("{directory}/text"), format!("text {}", random.u8(..3)));
        for file in 0..random.u64(..4) {
            rig.put(&format!("{directory}/shared/{file}"), noise(random.u64(..4), 40));
        }
        if random.u8(..4) > 0 {
            rig.put(&format!("{directory}/own"), noise(100 + self.model.stashes.len() as u64, 40));
        }
        let saved = rig
            .call("fcheap_save", json!({ "path": directory, "tags": [format!("from{client}")] }))?["manifest"]
            .take();
        let id = text(&saved["id"]);
        if is_pinned {
            let revision = json!({ "subject": format!("subject{client}"), "snapshot": saved["content_hash"], "parents": [] });
            let added = rig.reply("evo_add", revision)?;
            held.revisions.insert(text(&added["result"]["content"][0]["text"]), id.clone());
        }
        held.stashes.insert(id.clone(), Default::default());
        let stash = self.model.stashes.entry(id.clone()).or_default();
        (stash.files, stash.is_pinned) = (rig.tree(&directory), is_pinned);
        Ok(id)
    }
}

fn engine_seed(random: &mut Rng) -> [u8; 32] {
    std::array::from_fn(|_| random.u8(..))
}
