//! The text of a worktree's conversations: prompts, commands and replies. It outlives the checkpoints.
//!
//! New entries wait in the timeline's record, so that a hook writes no extra file. Once there are enough, they move to
//! a tree of records, each of which has a few consecutive turns. A turn whose checkpoints have expired moves there too.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::String,
    vec::Vec,
};
use core::ops::RangeInclusive;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Kind, Result, Turn, records::RecordTree};
use crate::{
    engine::{hash::Hash, json, limits::KIB, path::RelPath, task::Context},
    store::pack::{PackWriter, Packs, Sink},
};

/// Every hook reads and writes what waits.
const WAITING_BYTES: usize = 16 * KIB;
/// What an entry takes besides its text.
const ENTRY_BYTES: usize = 40;
const ANSWERED_BYTES: usize = 600;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Prompt,
    Command,
    Reply,
    /// The name of the model.
    Model,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry {
    turn: u64,
    part: Part,
    text: String,
}

/// Some of what was said in a turn.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Quote {
    pub turn: u64,
    pub text: String,
}

/// The text of one turn. Prompts that were queued during it, and further replies, follow the first as paragraphs.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TurnText {
    /// The end of the reply that a prompt such as "yes" answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answers: Option<Quote>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub prompt: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reply: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Whether the store has lost some of it.
    #[serde(skip_serializing_if = "core::ops::Not::not")]
    pub text_damaged: bool,
}

impl TurnText {
    fn add(&mut self, Entry { part, text, .. }: &Entry) {
        let append = |paragraphs: &mut String| {
            let gap = if paragraphs.is_empty() { "" } else { "\n\n" };
            paragraphs.extend([gap, text]);
        };
        match part {
            Part::Prompt => append(&mut self.prompt),
            Part::Command => self.commands.push(text.clone()),
            Part::Reply => append(&mut self.reply),
            Part::Model => self.model = Some(text.clone()),
        }
    }
}

/// What the tree keeps, by the number of its turn.
trait Filed: Serialize + DeserializeOwned {
    const DIRECTORY: &str;
    /// Adding to a record means writing all of it again.
    const TURNS_PER_RECORD: u64;

    fn turn(&self) -> u64;

    fn record_of(turn: u64) -> RelPath {
        RelPath::default().child(Self::DIRECTORY).child(format!("{}", turn - turn % Self::TURNS_PER_RECORD))
    }
}

impl Filed for Entry {
    const DIRECTORY: &str = "text";
    const TURNS_PER_RECORD: u64 = 8;

    fn turn(&self) -> u64 {
        self.turn
    }
}

impl Filed for Turn {
    const DIRECTORY: &str = "turns";
    const TURNS_PER_RECORD: u64 = 128;

    fn turn(&self) -> u64 {
        self.number
    }
}

impl RecordTree {
    async fn items<T: Filed>(&mut self, record: &RelPath) -> Result<Vec<T>> {
        Ok(self.read(record).await?.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default())
    }

    async fn set_items<T: Filed>(
        &mut self,
        writer: &mut PackWriter<'_>,
        record: &RelPath,
        items: &[T],
    ) -> Result<()> {
        self.write(writer, record, (!items.is_empty()).then(|| json::to_string(items).into())).await
    }

    async fn append<T: Filed>(&mut self, writer: &mut PackWriter<'_>, items: Vec<T>) -> Result<()> {
        let mut by_record = BTreeMap::<_, Vec<_>>::new();
        for item in items {
            by_record.entry(T::record_of(item.turn())).or_default().push(item);
        }
        for (record, new) in by_record {
            let mut items = self.items(&record).await?;
            items.extend(new);
            self.set_items(writer, &record, &items).await?;
        }
        Ok(())
    }

    /// The records that may have one of these turns, in order.
    async fn records<T: Filed>(&mut self, turns: &RangeInclusive<u64>) -> Result<Vec<RelPath>> {
        let records = self.list(&RelPath::default().child(T::DIRECTORY)).await?;
        let firsts = BTreeSet::<u64>::from_iter(
            records.iter().filter_map(|it| str::from_utf8(it.name()).ok()?.parse().ok()),
        );
        let overlaps = |first: &u64| first <= turns.end() && first + T::TURNS_PER_RECORD > *turns.start();
        Ok(firsts.into_iter().filter(overlaps).map(T::record_of).collect())
    }

    /// `keep` may also change an item.
    async fn retain<T: Filed>(
        &mut self,
        writer: &mut PackWriter<'_>,
        turns: &RangeInclusive<u64>,
        mut keep: impl FnMut(&mut T) -> bool,
    ) -> Result<()> {
        for record in self.records::<T>(turns).await? {
            let mut items = self.items(&record).await?;
            items.retain_mut(&mut keep);
            self.set_items(writer, &record, &items).await?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Journal {
    pub root: Option<Hash>,
    /// Oldest first.
    waiting: Vec<Entry>,
}

impl Journal {
    /// Hooks that are registered twice report everything twice, so what repeats the last of its kind is left out. A
    /// command comes only with the end of its call.
    pub fn add(&mut self, turn: u64, part: Part, text: String) {
        let last = self.waiting.iter().rfind(|last| (last.turn, last.part) == (turn, part));
        if !text.is_empty() && last.is_none_or(|last| part == Part::Command || last.text != text) {
            self.waiting.push(Entry { turn, part, text });
        }
    }

    /// It grows with a running turn's text.
    pub fn waiting_entries(&self, turn: u64) -> usize {
        self.waiting.iter().filter(|entry| entry.turn == turn).count()
    }

    pub fn can_spill(&self, cx: &Context) -> bool {
        let bytes: usize = self.waiting.iter().map(|entry| entry.text.len() + ENTRY_BYTES).sum();
        bytes >= WAITING_BYTES || self.waiting.len() > cx.tuning().batch(usize::MAX)
    }

    pub(super) async fn spill(&mut self, writer: &mut PackWriter<'_>) -> Result<()> {
        let mut tree = RecordTree::open(writer.packs(), self.root).await?;
        tree.append(writer, core::mem::take(&mut self.waiting)).await?;
        self.root = Some(tree.finish(writer).await?);
        Ok(())
    }

    /// Takes over the agents' turns whose checkpoints have expired.
    pub(super) async fn keep_turns(&mut self, writer: &mut PackWriter<'_>, expired: Vec<Turn>) -> Result<()> {
        let of_agents = expired.into_iter().filter(|turn| turn.kind == Kind::Agent);
        let kept = Vec::from_iter(of_agents.map(Turn::without_checkpoints));
        if !kept.is_empty() {
            let mut tree = RecordTree::open(writer.packs(), self.root).await?;
            tree.append(writer, kept).await?;
            self.root = Some(tree.finish(writer).await?);
        }
        Ok(())
    }

    /// Lets go of these turns. `relabel` is given each of them, and each turn that stays and may quote one.
    pub(super) async fn erase(
        &mut self,
        writer: &mut PackWriter<'_>,
        turns: &BTreeSet<u64>,
        mut relabel: impl FnMut(&mut Turn),
    ) -> Result<()> {
        self.waiting.retain(|entry| !turns.contains(&entry.turn));
        let (Some(first), Some(last), Some(_)) = (turns.first(), turns.last(), self.root) else {
            return Ok(());
        };
        let mut tree = RecordTree::open(writer.packs(), self.root).await?;
        tree.retain(writer, &(*first..=*last), |entry: &mut Entry| !turns.contains(&entry.turn)).await?;
        let keep = |turn: &mut Turn| {
            relabel(turn);
            !turns.contains(&turn.number)
        };
        tree.retain(writer, &(*first..=u64::MAX), keep).await?;
        self.root = Some(tree.finish(writer).await?);
        Ok(())
    }

    pub async fn open(&self, packs: &Packs) -> Result<JournalReader> {
        let tree = RecordTree::open(packs, self.root).await?;
        Ok(JournalReader { tree, waiting: self.waiting.clone(), last_read: None })
    }
}

pub struct JournalReader {
    tree: RecordTree,
    waiting: Vec<Entry>,
    last_read: Option<(RelPath, Vec<Entry>)>,
}

impl JournalReader {
    pub async fn text(&mut self, turn: u64) -> Result<TurnText> {
        let record = Entry::record_of(turn);
        let stored = match self.last_read.take() {
            Some((last, entries)) if last == record => entries,
            _ => self.tree.items(&record).await?,
        };
        let mut text = TurnText { text_damaged: self.tree.is_damaged, ..TurnText::default() };
        for entry in stored.iter().chain(&self.waiting).filter(|entry| entry.turn == turn) {
            text.add(entry);
        }
        self.last_read = Some((record, stored));
        Ok(text)
    }

    /// The same, with what its prompt answers.
    pub async fn text_with_answered(&mut self, turn: u64, answers: Option<u64>) -> Result<TurnText> {
        let mut text = self.text(turn).await?;
        if let Some(turn) = answers {
            let mut reply = self.text(turn).await?.reply;
            if reply.len() > ANSWERED_BYTES {
                reply.replace_range(..reply.ceil_char_boundary(reply.len() - ANSWERED_BYTES), "…");
            }
            text.answers = Some(Quote { turn, text: reply }).filter(|quote| !quote.text.is_empty());
        }
        Ok(text)
    }

    /// Those of these turns whose checkpoints have expired, oldest first. They have no stretches.
    pub async fn expired_turns(&mut self, numbers: RangeInclusive<u64>) -> Result<Vec<Turn>> {
        let mut turns = Vec::<Turn>::new();
        for record in self.tree.records::<Turn>(&numbers).await? {
            turns.extend(self.tree.items(&record).await?);
        }
        turns.retain(|turn| numbers.contains(&turn.number));
        turns.sort_by_key(|turn| turn.number);
        Ok(turns)
    }
}
