//! Fetching what this store lacks. The remote is not trusted: every object is checked against its
//! hash, and a recipe, whose name is only a claim, is made again from its chunks.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::{String, ToString},
    vec::Vec,
};

use bytes::Bytes;

use super::{Choice, Remote, Result, ShareError, Transfer, estimate, ledger::Listed, versions};
use crate::{
    audit::verify::Verified,
    cas::{
        Blob, listing,
        loose::{self, Naming},
    },
    effect::Change,
    error::Error,
    evo::{Document, LockedIndex},
    hash::Hash,
    limits::MIB,
    pack::{Form, PackWriter, Packs, Pouring, Role, Seek, Sink},
    stash::{Marks, Record, Scope, StashError, check_labels, records},
    store::{Lock, Writing},
    task::Context,
    tree::{Cursor, Selection, TreeError},
};

/// Content is committed this often, so that an interrupted pull need not start again.
const INSTALMENT_BYTES: u64 = 256 * MIB as u64;
const BLOBS_PER_SYNC: usize = 256;

struct Pull<'a> {
    cx: &'a Context,
    there: Packs,
    /// `None` in a dry run.
    writing: Option<Writing>,
    bytes: u64,
}

pub async fn pull(cx: &Context, choice: &Choice) -> Result<Transfer> {
    let remote = Remote::read_existing(cx).await?;
    let chosen = choice.among(&remote.records)?;
    let mut groups = blob_groups(&remote, choice)?;
    let mut pull = Pull::start(cx, choice.is_dry_run).await?;
    let mut transfer = Transfer { dry_run: choice.is_dry_run, ..Transfer::default() };
    remote.report_damage(&mut transfer);
    let here = BTreeSet::from_iter(records::ids(cx).await?);
    for (record, is_named) in chosen {
        if here.contains(&record.id) {
            if transfer.tolerate(&record.id, pull.relabel(record).await)? == Some(true) {
                transfer.relabelled.push(record.id.clone());
            }
        } else if (is_named || cx.inspect(&record.id.tombstone()).await?.is_none())
            && transfer.tolerate(&record.id, pull.stash(record).await.map_err(blame_remote))?.is_some()
        {
            transfer.stashes.push(record.id.clone());
        }
    }
    let mut held =
        if groups.is_empty() { BTreeSet::new() } else { listing::all(cx).await?.into_iter().collect() };
    while let Some(Group { history, mut names }) = groups.pop() {
        match pull.blobs(&remote, &mut held, names.clone()).await {
            // Halving finds the one at fault, and lets the others go on.
            Err(_) if history.is_none() && names.len() > 1 => {
                let half = names.split_off(names.len() / 2);
                groups.extend([names, half].map(|names| Group { history: None, names }));
            }
            outcome => {
                let what = history.unwrap_or_else(|| names[0].to_string());
                transfer.blobs += transfer.tolerate(what, outcome.map_err(blame_remote))?.unwrap_or(0);
            }
        }
    }
    Ok(Transfer { bytes: pull.bytes, ..transfer })
}

/// Fetches again what is damaged here, as far as it is sound there.
pub async fn mend(cx: &Context, damage: &Verified) -> Result<Transfer> {
    let remote = Remote::read_existing(cx).await?;
    let (mut pull, mut transfer) = (Pull::start(cx, false).await?, Transfer::default());
    for id in damage.damaged_stashes.iter().map(|touched| &touched.stash_id).chain(&damage.damaged_records) {
        let mended = async {
            match (records::read(cx, id).await, remote.records.iter().find(|record| record.id == *id)) {
                (Ok(record), _) => pull.tree(&record).await,
                (Err(StashError::DamagedRecord(_)), Some(record)) => pull.stash(record).await,
                (Err(error), _) => Err(error.into()),
            }
        };
        if transfer.tolerate(id, mended.await)?.is_some() {
            transfer.stashes.push(id.clone());
        }
    }
    for snapshot in &damage.damaged_snapshots {
        let both = Packs::open(cx).await?.backed_by(&pull.there);
        let mended = async { pull.objects(&both, &Marks::of(&both, &[snapshot.hash]).await?).await };
        transfer.tolerate(snapshot.hash, mended.await)?;
    }
    for listed in damage.damaged_blobs.iter().filter_map(|name| remote.blobs.get(name)) {
        let both = Packs::open(cx).await?.backed_by(&pull.there);
        transfer.blobs +=
            transfer.tolerate(listed.name, pull.store_loose(&both, &[*listed]).await)?.map_or(0, |()| 1);
    }
    Ok(Transfer { bytes: pull.bytes, ..transfer })
}

/// What is damaged here is read from the remote instead, so a failure is the remote's.
fn blame_remote(error: ShareError) -> ShareError {
    match error {
        ShareError::Stash(
            StashError::Store(Error::Damaged(hash) | Error::ContentMissing(hash))
            | StashError::Tree(TreeError::Unreadable {
                cause: Error::Damaged(hash) | Error::ContentMissing(hash),
                ..
            }),
        ) => ShareError::LostThere(hash),
        other => other,
    }
}

/// Loose blobs to fetch at once.
struct Group {
    /// The name of the history that they make up, which arrives whole or not at all.
    history: Option<String>,
    names: Vec<Hash>,
}

/// The blobs that are no revision, then each subject's revisions.
fn blob_groups(remote: &Remote, choice: &Choice) -> Result<Vec<Group>> {
    let mut by_subject: BTreeMap<Option<Hash>, Vec<Hash>> = BTreeMap::new();
    remote.blobs.values().for_each(|listed| by_subject.entry(listed.subject).or_default().push(listed.name));
    if choice.is_everything() {
        let describe = |(subject, names): (Option<Hash>, Vec<Hash>)| Group {
            history: subject.map(|_| format!("the history of {}", names[0])),
            names,
        };
        return Ok(by_subject.into_iter().map(describe).collect());
    }
    let group = |subject: &String| {
        let names = by_subject
            .get(&Some(Hash::of(subject.as_bytes())))
            .ok_or_else(|| ShareError::NoSuchSubject(subject.to_string()))?;
        Ok(Group { history: Some(format!("subject {subject}")), names: names.clone() })
    };
    choice.subjects.iter().map(group).collect()
}

impl<'a> Pull<'a> {
    async fn start(cx: &'a Context, is_dry_run: bool) -> Result<Self> {
        let there = Packs::of_remote(cx).await?;
        Ok(Self {
            cx,
            there,
            writing: if is_dry_run { None } else { Some(Writing::begin(cx).await?) },
            bytes: 0,
        })
    }

    async fn relabel(&self, theirs: &Record) -> Result<bool> {
        let has_changed = versions::unite(&mut records::read(self.cx, &theirs.id).await?, theirs)?;
        if has_changed && self.writing.is_some() {
            let unite = |ours: &mut Record| {
                let _ = versions::unite(ours, theirs);
                check_labels(&ours.tags)
            };
            records::update(self.cx, &theirs.id, unite).await?;
        }
        Ok(has_changed)
    }

    async fn stash(&mut self, record: &Record) -> Result<()> {
        if matches!(record.scope, Scope::Undo { .. }) {
            return Err(ShareError::Undo);
        }
        record.check_size()?;
        self.tree(record).await?;
        let Some(writing) = &self.writing else { return Ok(()) };
        let packs = Packs::open(self.cx).await?;
        if Cursor::new(&packs, record.root, Selection::default(), 0).count().await? != record.totals() {
            return Err(ShareError::FalseRecord);
        }
        let _lock = Lock::Records.exclusive(self.cx).await?;
        if records::read(self.cx, &record.id).await.is_err() {
            records::write(self.cx, writing, &versions::shared(record)).await?;
        }
        Ok(self.cx.apply([Change::Remove { place: record.id.tombstone() }]).await?)
    }

    async fn tree(&mut self, record: &Record) -> Result<()> {
        let (both, mut marks) = (Packs::open(self.cx).await?.backed_by(&self.there), Marks::default());
        marks.mark_records(&both, &[record]).await?;
        self.objects(&both, &marks).await
    }

    /// Content first and the trees last, so that no tree is here without what it lists.
    async fn objects(&mut self, both: &Packs, marks: &Marks) -> Result<()> {
        let mut here = Packs::open(self.cx).await?;
        let mut missing = Vec::from_iter(marks.live().filter(|hash| !here.catalog().holds(*hash)));
        let Some(writing) = &self.writing else {
            self.bytes += estimate(&self.there, &missing);
            return Ok(());
        };
        missing.sort_by_cached_key(|hash| (marks.role(*hash) == Role::Structure, both.locate(*hash)));
        let (mut done, total) = (0, missing.iter().map(|hash| both.wanted(*hash).size).sum());
        let (content, structure) =
            missing.split_at(missing.partition_point(|hash| marks.role(*hash) == Role::Content));
        for (role, hashes) in [(Role::Content, content), (Role::Structure, structure)] {
            // A large file's recipe is then read here, and its chunks are too.
            let both = here.backed_by(&self.there);
            let (mut objects, mut is_done) =
                (both.stream_unordered(hashes.iter().map(|hash| both.wanted(*hash))), false);
            while !is_done {
                let limit = if role == Role::Content { done + INSTALMENT_BYTES } else { u64::MAX };
                let instalment = PackWriter::run(&here, writing, async |writer| {
                    while done < limit {
                        let Some((hash, fetched)) = objects.next().await? else { return Ok(true) };
                        let object = fetched.map_err(|fault| fault.about(hash))?;
                        done += object.bytes.len() as u64;
                        self.cx.progress("pulling", done, total);
                        match object.form {
                            Form::Whole => writer.copy(role, hash, object).await?,
                            Form::Recipe => {
                                remake_recipe(writer, &Blob::in_packs(&both, hash).await?).await?
                            }
                        }
                    }
                    Result::Ok(false)
                });
                let written = instalment.await?;
                is_done = written.value;
                self.bytes += written.stored_bytes;
                here = Packs::open(self.cx).await?;
            }
        }
        Ok(())
    }

    /// Fetches loose blobs and all that they name. Returns how many were new.
    async fn blobs(
        &mut self,
        remote: &Remote,
        held: &mut BTreeSet<Hash>,
        mut level: Vec<Hash>,
    ) -> Result<usize> {
        level.retain(|hash| !held.contains(hash));
        if level.is_empty() {
            return Ok(0);
        }
        let both = Packs::open(self.cx).await?.backed_by(&self.there);
        let (mut seen, mut new, mut marks) = (BTreeSet::new(), Vec::new(), Marks::default());
        while !level.is_empty() {
            level.retain(|hash| !held.contains(hash) && seen.insert(*hash));
            let (loose, packed): (Vec<_>, Vec<_>) =
                level.drain(..).partition(|hash| remote.blobs.contains_key(hash));
            for hash in packed {
                level.extend(marks.mark_unknown(&both, hash).await?.iter().flat_map(Document::hashes));
            }
            let mut loose = Vec::from_iter(loose.iter().map(|name| remote.blobs[name]));
            loose.sort_by_cached_key(|listed| both.locate(listed.content));
            let mut batches = both.batches(loose.iter().map(|listed| both.wanted(listed.content)));
            while let Some(batch) = batches.next().await? {
                level.extend(
                    batch
                        .whole_contents()
                        .iter()
                        .filter_map(|bytes| Document::parse(bytes))
                        .flat_map(|document| document.hashes()),
                );
            }
            new.extend(loose);
        }
        self.objects(&both, &marks).await?;
        if let Some(writing) = &self.writing {
            for (root, provenance) in remote.rules.iter().filter(|(root, _)| marks.is_live(**root)) {
                provenance.clone().note(self.cx, writing, *root).await?;
            }
        }
        // What a revision names is durable before the revision is.
        new.sort_by_key(|listed| listed.subject.is_some());
        for group in new
            .chunk_by(|a, b| a.subject.is_some() == b.subject.is_some())
            .flat_map(|kind| kind.chunks(BLOBS_PER_SYNC))
        {
            self.store_loose(&both, group).await?;
        }
        held.extend(new.iter().map(|listed| listed.name));
        Ok(new.len())
    }

    async fn store_loose(&mut self, both: &Packs, blobs: &[Listed]) -> Result<()> {
        self.bytes += estimate(&self.there, &Vec::from_iter(blobs.iter().map(|listed| listed.content)));
        let Some(writing) = &self.writing else { return Ok(()) };
        let mut batches = both.batches(blobs.iter().map(|listed| both.wanted(listed.content)));
        let (mut listed, mut small) = (blobs.iter(), Vec::<(Hash, Bytes)>::new());
        while let Some(batch) = batches.next().await? {
            for ((_, hash, content), listed) in batch.0.into_iter().zip(listed.by_ref()) {
                let blob = Blob::packed(both, hash, content);
                match blob.inline() {
                    Some(bytes) if listed.function().hash(bytes) == listed.name => {
                        small.push((listed.name, bytes.clone()))
                    }
                    Some(_) => return Err(Error::Damaged(listed.name).into()),
                    None => {
                        let mut reader = blob.reader(Seek::Byte(0)).await?;
                        loose::add_pieces(
                            self.cx,
                            Naming::Checked(listed.function(), listed.name),
                            async || reader.next().await,
                        )
                        .await?;
                    }
                }
            }
        }
        Ok(LockedIndex::open(self.cx, writing).await?.add(small).await?)
    }
}

async fn remake_recipe(writer: &mut PackWriter<'_>, blob: &Blob) -> Result<()> {
    let (mut reader, mut pouring) = (blob.reader(Seek::Byte(0)).await?, Pouring::default());
    while let Some(piece) = reader.next().await? {
        pouring.add(writer, piece).await?;
    }
    if pouring.finish(writer, Role::Content).await? == blob.hash {
        Ok(())
    } else {
        Err(Error::Damaged(blob.hash).into())
    }
}
