//! Stores that share one remote, and push, pull, read, drop and vacuum at once.
//!
//! Requests fail, arrive late or twice, and overtake each other. Processes are killed, and no two clocks agree.

mod audit;
mod link;
mod model;
mod network;

use std::sync::Arc;

use cairn::internal::SimulatedDisk;
use cairn_core::{
    Command, Input,
    effect::Change,
    internal::{BuiltIn, CasRead, Choice, DropRemote, Pull, Push, Secrecy, VacuumRemote, Which},
};
use fastrand::Rng;
use serde_json::json;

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

pub fn simulate_remote(seed: u64, sabotage: Sabotage) -> Verdict {
    let mut history = History::new(seed, sabotage);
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
            history.pass_a_day();
        } else if random.u32(..kill) == 0 {
            history.clients[client].process.take().iter_mut().for_each(|process| history.abandon(process));
        } else if history.clients[client].process.is_some() {
            history.step(client, random.u32(..fault) == 0)?;
        } else if commands > 0 && random.u32(..overlap) < 3 {
            commands -= 1;
            history.begin(client)?;
        }
    }
    for changes in std::mem::take(&mut history.late) {
        let _ = history.land(&changes);
    }
    audit::audit(&history.remote, &history.model, history.now, history.is_encrypted, sabotage)
}

impl History {
    fn new(seed: u64, sabotage: Sabotage) -> Self {
        let (mut random, remote, now) =
            (Rng::with_seed(seed), Arc::<SimulatedDisk>::default(), 1_800_000_000 * SECOND);
        remote.set_time(now);
        let client = |_| {
            let link = Link::new(&remote, now + random.i64(-5 * DAY..5 * DAY));
            Client { rig: link.rig(engine_seed(&mut random)), link, held: Held::default(), process: None }
        };
        let clients = (0..3 + seed % 2).map(client).collect();
        let history = Self {
            random,
            sabotage,
            remote,
            now,
            is_encrypted: seed % 5 < 2,
            clients,
            late: Vec::new(),
            model: Model::default(),
        };
        if seed % 5 == 2 {
            history.write_first_marker();
        }
        history
    }

    fn processes(&self) -> impl Iterator<Item = &Process> {
        self.clients.iter().flat_map(|client| &client.process)
    }

    /// The first release takes no notice of a vacuum. It is safe if its push takes less than a day, and nobody says that none runs.
    fn has_first_release_running(&self) -> bool {
        self.processes().any(Process::is_first_release)
    }

    fn pass_a_day(&mut self) {
        if !self.has_first_release_running() {
            self.now += DAY + SECOND;
            self.remote.set_time(self.now);
        }
    }

    fn begin(&mut self, client: usize) -> Verdict {
        let chosen = self.random.choice(self.model.stashes.keys()).cloned();
        let (command, intent) = match (self.random.u8(..16), chosen) {
            (0..4, Some(id)) => {
                let drop =
                    DropRemote { remote: REMOTE.into(), which: Which::Ids(vec![id.clone()]), applies: true };
                (drop.into_command(), self.model.begin_drop(id))
            }
            (4..8, Some(_)) => {
                let is_idle = self.random.bool() && !self.has_first_release_running();
                (VacuumRemote { remote: REMOTE.into(), is_idle }.into_command(), Intent::Vacuum { is_idle })
            }
            (8, Some(_)) => (Pull(everything()).into_command(), Intent::Pull),
            (9, Some(id)) => {
                let Some(Item::File(_, bytes)) = self.model.stashes[&id].files.get(&b"text"[..]) else {
                    return Ok(());
                };
                let read = CasRead {
                    stash_id: Some(format!("{REMOTE}:{id}")),
                    path: Some("text".into()),
                    ..CasRead::default()
                };
                (
                    read.into_command(),
                    Intent::Read {
                        text: String::from_utf8_lossy(bytes).into(),
                        removed_packs: self.model.removed_packs,
                    },
                )
            }
            _ => self.push(client).map_err(|error| Check::FailureIsExplained.fails(error))?,
        };
        let is_blind = matches!(
            (self.sabotage, &intent),
            (Sabotage::BlindPush, Intent::Push { .. }) | (Sabotage::BlindVacuum, Intent::Vacuum { .. })
        );
        let mut process = Process::new(&self.clients[client].link, engine_seed(&mut self.random), intent);
        process.known_segments = is_blind.then(|| self.segments().into_iter().collect());
        match process.feed(Input::Command(command)) {
            Some(outcome) => self.model.judge(process.intent, outcome, false),
            None => {
                self.clients[client].process = Some(process);
                Ok(())
            }
        }
    }

    fn push(&mut self, client: usize) -> anyhow::Result<(Command, Intent)> {
        self.work(client)?;
        let is_vacuum_idle =
            self.processes().any(|process| matches!(process.intent, Intent::Vacuum { is_idle: true }));
        let is_first_release =
            self.has_first_marker() && self.segments().is_empty() && !is_vacuum_idle && self.random.bool();
        let mut held = self.clients[client].held.clone();
        let named = self
            .random
            .choice(held.stashes.keys())
            .cloned()
            .filter(|_| !is_first_release && self.random.u8(..3) == 0);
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
        let repairs = !is_first_release && self.random.u8(..12) == 0;
        let push = Push {
            choice: Choice { stashes, tags, subjects, ..everything() },
            secrecy: if self.is_encrypted { Secrecy::Required } else { Secrecy::Declined },
            allows_secrets: true,
            repairs,
        };
        Ok((push.into_command(), self.model.begin_push(held, named, is_first_release)))
    }

    /// Saves a stash that shares files with most others, and may tag an earlier one or make a revision of it.
    fn work(&mut self, client: usize) -> anyhow::Result<()> {
        let (Client { rig, held, .. }, random) = (&mut self.clients[client], &mut self.random);
        if let Some((id, tags)) = random.choice(&mut held.stashes).filter(|_| random.u8(..4) == 0) {
            let tag = format!("tag{}", random.u16(..));
            rig.call("fcheap_tag", json!({ "stash_id": id, "add": [tag] }))?;
            tags.insert(tag);
            return Ok(());
        }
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
        let (id, is_pinned) = (text(&saved["id"]), random.u8(..6) == 0);
        if is_pinned {
            let revision = json!({ "subject": format!("subject{client}"), "snapshot": saved["content_hash"], "parents": [] });
            let added = rig.reply("evo_add", revision)?;
            held.revisions.insert(text(&added["result"]["content"][0]["text"]), id.clone());
        }
        held.stashes.insert(id.clone(), Default::default());
        let stash = self.model.stashes.entry(id).or_default();
        (stash.files, stash.is_pinned) = (rig.tree(&directory), is_pinned);
        Ok(())
    }
}

fn engine_seed(random: &mut Rng) -> [u8; 32] {
    std::array::from_fn(|_| random.u8(..))
}
