//! Fetching what this store lacks. The remote is not trusted: every object is checked against its
//! hash, and a recipe, whose name is only a claim, is made again from its chunks.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::{String, ToString},
    vec::Vec,
};

use bytes::Bytes;

use super::{Choice, Remote, Result, ShareError, Transfer, ledger::Listed, versions};
use crate::{
    audit::verify::Verified,
    cas::{
        Blob, listing,
        loose::{self, Naming},
    },
    effect::{Base, Change},
    error::Error,
    evo::{Document, LockedIndex},
    hash::Hash,
    limits::MIB,
    pack::{AllPacks, BlobWriter, Form, PackWriter, Packs, Role, Seek, Sink, Wanted},
    stash::{Marks, Record, Scope, StashError, catalogue::Catalogue, check_labels, records},
    store::Writing,
    task::Context,
    tree::{Cursor, Selection, TreeError},
};

/// Content is committed this often, so that an interrupted pull need not start again.
const INSTALMENT_BYTES: u64 = 256 * MIB as u64;
const BLOBS_PER_SYNC: usize = 256;

struct Pull<'a> {
    cx: &'a Context,
    there: AllPacks,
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
        let mended = async { pull.objects(&Marks::of(&both, &[snapshot.hash]).await?).await };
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
        let there = AllPacks::read(cx, Base::Remote).await.map_err(ShareError::Remote)?;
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
        let mut catalogue = Catalogue::lock(self.cx).await?;
        if records::read(self.cx, &record.id).await.is_err() {
            catalogue.add(writing, &versions::shared(record)).await?;
        }
        Ok(self.cx.apply([Change::Remove { place: record.id.tombstone() }]).await?)
    }

    async fn tree(&mut self, record: &Record) -> Result<()> {
        let (both, mut marks) = (Packs::open(self.cx).await?.backed_by(&self.there), Marks::default());
        marks.mark_records(&both, &[record]).await?;
        self.objects(&marks).await
    }

    /// Content first and the trees last, so that no tree is here without what it lists.
    async fn objects(&mut self, marks: &Marks) -> Result<()> {
        let mut here = Packs::open(self.cx).await?;
        let live = Vec::from_iter(marks.live());
        let are_held = here.hold(&live).await?;
        let missing = Vec::from_iter(
            live.into_iter().zip(are_held).filter(|(_, is_held)| !is_held).map(|(hash, _)| hash),
        );
        let estimate = self.there.estimate(&missing).await?;
        let Some(writing) = &self.writing else {
            self.bytes += estimate.stored_bytes;
            return Ok(());
        };
        let (mut done, total) = (0, estimate.plain_bytes);
        for role in [Role::Content, Role::Structure] {
            let hashes = missing.iter().copied().filter(|hash| marks.role(*hash) == role);
            // A large file's recipe is then read here, and its chunks are too.
            let both = here.backed_by(&self.there);
            let (mut objects, mut is_done) = (both.stream_unordered(hashes.map(Wanted::from)), false);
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
            let wanted = loose.iter().map(|name| remote.blobs[name]).map(|listed| Wanted {
                hash: listed.content,
                size: 0,
                note: listed,
            });
            let mut batches = both.batches_unordered(wanted);
            while let Some(batch) = batches.next().await? {
                level.extend(
                    batch
                        .whole_contents()
                        .iter()
                        .filter_map(|bytes| Document::parse(bytes))
                        .flat_map(|document| document.hashes()),
                );
                new.extend(batch.0.into_iter().map(|(listed, ..)| listed));
            }
        }
        self.objects(&marks).await?;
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
        self.bytes += self
            .there
            .estimate(&Vec::from_iter(blobs.iter().map(|listed| listed.content)))
            .await?
            .stored_bytes;
        let Some(writing) = &self.writing else { return Ok(()) };
        let mut batches = both.batches(blobs.iter().map(|listed| Wanted::from(listed.content)));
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
    let (mut reader, mut content) = (blob.reader(Seek::Byte(0)).await?, BlobWriter::default());
    while let Some(piece) = reader.next().await? {
        content.add(writer, piece).await?;
    }
    if content.finish(writer, Role::Content).await? == blob.hash {
        Ok(())
    } else {
        Err(Error::Damaged(blob.hash).into())
    }
}
