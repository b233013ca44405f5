//! Sending what the remote lacks. Objects are packed afresh, so nothing else travels with them.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::ToString,
    vec::Vec,
};

use super::{Choice, Remote, Result, ShareError, Transfer, ledger::Listed, remote::TreeRules, versions};
use crate::{
    content::Blob,
    engine::{
        effect::{Base, Kind},
        hash::Hash,
        path::RelPath,
        task::Context,
    },
    evo::{Document, Extent, Index},
    snapshot::{
        scope::Scope,
        tree::{Cursor, Diff, Difference, Selection, is_tree},
    },
    stash::{Marks, Provenance, Record, StashError, records, scan},
    store::{
        listing,
        pack::{
            AllPacks, BlobWriter, Fault, HashSet, Packs, Role, Seek, Sink, Uploader, Wanted,
            recipe::CHUNK_MAX_BYTES, verify::damaged_blocks,
        },
    },
};

#[derive(Default)]
pub struct Push {
    pub choice: Choice,
    pub allows_secrets: bool,
    /// Read all that the remote holds, and take nothing there on trust.
    pub repairs: bool,
}

struct Sending<'a> {
    cx: &'a Context,
    local: Packs,
    remote: Remote,
    /// `None` in a dry run.
    uploader: Option<Uploader>,
    there: AllPacks,
    request: &'a Push,
    /// Objects and loose blobs that are on their way, or are held back.
    handled: HashSet,
    handled_blobs: BTreeSet<Hash>,
    /// For each source, the last tree that this push has seen to be whole on the remote.
    last_trees: BTreeMap<Option<RelPath>, (Hash, u64)>,
    /// Of the trees that go with revisions.
    rules: Vec<TreeRules>,
    estimated_bytes: u64,
}

pub async fn push(cx: &Context, request: &Push) -> Result<Transfer> {
    let choice = &request.choice;
    let (all, local) = Packs::after(cx, records::all(cx)).await?;
    let (chosen, groups) = (choice.among(&all.valid)?, blob_groups(cx, choice).await?);
    let remote = Remote::read(cx).await?;
    let there = AllPacks::read(cx, Base::Remote).await.map_err(ShareError::Remote)?;
    if request.repairs {
        for block in damaged_blocks(&there).await?.0 {
            there.set_aside(block).await;
        }
    }
    if !choice.is_dry_run {
        remote.create(cx).await?;
    }
    let uploader = (!choice.is_dry_run).then(|| Uploader::new(&there));
    let (handled, handled_blobs, last_trees, rules, estimated_bytes) = Default::default();
    let mut push = Sending {
        cx,
        local,
        remote,
        uploader,
        there,
        request,
        handled,
        handled_blobs,
        last_trees,
        rules,
        estimated_bytes,
    };
    let mut transfer = Transfer { dry_run: choice.is_dry_run, ..Transfer::default() };

    let known =
        BTreeMap::from_iter(push.remote.records.iter().map(|record| (record.id.clone(), record.clone())));
    let mut versions = Vec::new();
    for (record, _) in chosen
        .into_iter()
        .filter(|(record, is_named)| *is_named || !matches!(record.scope, Scope::Undo { .. }))
    {
        let known = known.get(&record.id).map(|known| &**known);
        if let Some(Some(version)) = transfer.tolerate(&record.id, push.stash(record, known).await)? {
            if known.is_some() { &mut transfer.relabelled } else { &mut transfer.stashes }
                .push(record.id.clone());
            versions.push(version);
        }
    }
    let mut blobs = Vec::new();
    for (what, starts) in groups {
        blobs.extend(transfer.tolerate(what, push.blobs(starts).await)?.into_iter().flatten());
    }
    blobs.sort_by_key(|listed| listed.subject.is_some());
    (transfer.blobs, transfer.bytes) = (blobs.len(), push.estimated_bytes);
    if let Some(uploader) = push.uploader {
        transfer.bytes = uploader.finish().await.map_err(ShareError::Remote)?;
        for rules in &push.rules {
            Remote::add_rules(cx, rules).await?;
        }
        Remote::add_blobs(cx, &blobs).await?;
        for version in &versions {
            Remote::add_record(cx, version).await?;
        }
    }
    Ok(transfer)
}

/// Blobs that travel or stay together, with a name for them: each subject's revisions, then each other blob.
async fn blob_groups(cx: &Context, choice: &Choice) -> Result<Vec<(alloc::string::String, Vec<Hash>)>> {
    let mut others = if choice.is_everything() { listing::all(cx).await? } else { Vec::new() };
    let index = Index::open(cx, Extent::Whole).await?;
    let subjects = index.subjects();
    if let Some(unknown) = choice.subjects.iter().find(|subject| !subjects.contains_key(*subject)) {
        return Err(ShareError::NoSuchSubject(unknown.clone()));
    }
    let revisions = BTreeSet::from_iter(subjects.values().flat_map(|history| history.revisions.keys()));
    others.retain(|hash| !revisions.contains(hash));
    let chosen =
        subjects.iter().filter(|(subject, _)| choice.is_everything() || choice.subjects.contains(subject));
    let histories = chosen.map(|(subject, history)| {
        (format!("subject {subject}"), history.revisions.keys().copied().collect())
    });
    Ok(histories.chain(others.into_iter().map(|hash| (hash.to_string(), Vec::from([hash])))).collect())
}

impl Sending<'_> {
    /// Sends a stash's content. Returns the version of its record that the remote lacks.
    async fn stash(&mut self, record: &Record, known: Option<&Record>) -> Result<Option<Record>> {
        if matches!(record.scope, Scope::Undo { .. }) {
            return Err(ShareError::Undo);
        }
        let version = match known.cloned() {
            Some(mut united) => versions::unite(&mut united, record)?.then_some(united),
            None => Some(versions::shared(record)),
        };
        if known.is_some() && self.trusts_remote() && self.there.holds(record.root) {
            return Ok(version);
        }
        if !self.request.allows_secrets && scan::stash_holds_secret(self.cx, record).await? {
            return Err(ShareError::Secrets);
        }
        let objects = self.new_objects(record).await?;
        self.send(objects).await?;
        self.last_trees.insert(record.source_path.clone(), (record.root, record.entry_count()));
        if let Some(uploader) = &mut self.uploader {
            uploader.flush().await.map_err(ShareError::Remote)?;
        }
        Ok(version)
    }

    /// What a stash holds beyond the last one of its source.
    async fn new_objects(&self, record: &Record) -> Result<Vec<(Role, Hash)>> {
        let (last, last_entries) = self.last_trees.get(&record.source_path).copied().unzip();
        let entries = record.entry_count().saturating_add(last_entries.unwrap_or(0));
        let mut diff = Diff::new(&self.local, last, record.root, Selection::default(), entries);
        let (mut objects, mut large) =
            (Vec::from([(Role::Structure, record.root)]), Vec::from([record.root]));
        while let Some(Difference { new, .. }) = diff.next().await? {
            let Some(node) = new.filter(|node| matches!(node.kind, Kind::File | Kind::Directory)) else {
                continue;
            };
            let is_large = node.size > CHUNK_MAX_BYTES as u64;
            objects.push((
                if is_large || node.is_directory() { Role::Structure } else { Role::Content },
                node.hash,
            ));
            if is_large {
                large.push(node.hash);
            }
        }
        let mut failure = Ok(());
        let visit = |owner, part: core::result::Result<_, Fault>| match part {
            Ok(object) => objects.push(object),
            Err(fault) => failure = Err(fault.about(owner)),
        };
        self.local.parts(large, visit).await?;
        Ok(failure.map(|()| objects)?)
    }

    /// Whether what the remote lists is taken to be there. A pack with no index may have held part of it.
    fn trusts_remote(&self) -> bool {
        !self.request.repairs && self.there.unreadable().is_empty()
    }

    async fn send(&mut self, objects: Vec<(Role, Hash)>) -> Result<()> {
        let is_missing = |hash| !self.handled.contains(hash) && !self.there.holds(hash);
        let roles = BTreeMap::from_iter(
            objects.into_iter().filter(|(_, hash)| is_missing(*hash)).map(|(role, hash)| (hash, role)),
        );
        let missing = Vec::from_iter(roles.keys().copied());
        let estimate = self.local.estimate(&missing).await?;
        self.estimated_bytes += estimate.stored_bytes;
        if let Some(uploader) = &mut self.uploader {
            let (mut done, total) = (0, estimate.plain_bytes);
            let mut objects = self.local.stream_unordered(missing.iter().copied().map(Wanted::from));
            while let Some((hash, fetched)) = objects.next().await? {
                let object = fetched.map_err(|fault| fault.about(hash))?;
                done += object.bytes.len() as u64;
                self.cx.progress("pushing", done, total);
                uploader.copy(roles[&hash], hash, object).await.map_err(ShareError::Remote)?;
            }
        }
        for hash in missing {
            self.handled.insert(hash);
        }
        Ok(())
    }

    /// Sends loose blobs and all that they name, or none of it if the scan flags any.
    async fn blobs(&mut self, mut unfollowed: Vec<Hash>) -> Result<Vec<Listed>> {
        let (mut seen, mut loose, mut marks) = (BTreeSet::new(), Vec::new(), Marks::default());
        let mut rules = Vec::new();
        while let Some(hash) = unfollowed.pop() {
            if self.remote.blobs.contains_key(&hash) && self.trusts_remote()
                || self.handled_blobs.contains(&hash)
                || !seen.insert(hash)
            {
                continue;
            }
            let document = match Blob::loose(self.cx, hash).await? {
                Some(blob) => {
                    self.guard(&blob).await?;
                    let document = blob.inline().and_then(|bytes| Document::parse(bytes));
                    let subject = if let Some(Document::Revision(revision)) = &document {
                        Some(Hash::of(revision.subject.as_bytes()))
                    } else {
                        None
                    };
                    loose.push((hash, subject));
                    document
                }
                None if self.local.have_for_sure(hash).await? => {
                    self.guard(&Blob::in_packs(&self.local, hash).await?).await?;
                    let (provenance, _) = Provenance::of(self.cx, hash).await?;
                    rules.extend(provenance.map(|rules| TreeRules { root: hash, rules }));
                    marks.mark_unknown(&self.local, hash).await?
                }
                None => None,
            };
            unfollowed.extend(document.iter().flat_map(Document::hashes));
        }
        self.send(marks.objects().collect()).await?;
        self.rules.append(&mut rules);
        let mut listed = Vec::new();
        for (name, subject) in loose {
            listed.push(Listed { name, content: self.send_loose(name).await?, subject });
        }
        listed.retain(|listed| !self.remote.blobs.contains_key(&listed.name));
        self.handled_blobs.append(&mut seen);
        Ok(listed)
    }

    async fn guard(&self, blob: &Blob) -> Result<()> {
        if self.request.allows_secrets {
            return Ok(());
        }
        let is_flagged = if self.local.have_all(&[blob.hash]).await? && is_tree(&blob.range(0, 64).await?) {
            scan::tree_holds_secret(&self.local, Cursor::new(&self.local, blob.hash, Selection::default(), 0))
                .await?
        } else {
            scan::blob_holds_secret(self.cx, blob).await?
        };
        if is_flagged { Err(ShareError::Secrets) } else { Ok(()) }
    }

    /// Returns the hash that it has in the packs.
    async fn send_loose(&mut self, name: Hash) -> Result<Hash> {
        let blob = Blob::loose(self.cx, name)
            .await?
            .ok_or(StashError::from(crate::engine::error::Error::NotLoose(name)))?;
        self.estimated_bytes += blob.length;
        let Some(uploader) = &mut self.uploader else { return Ok(name) };
        let (mut reader, mut content) = (blob.reader(Seek::Byte(0)).await?, BlobWriter::default());
        while let Some(piece) = reader.next().await? {
            content.add(uploader, piece).await.map_err(ShareError::Remote)?;
        }
        content.finish(uploader, Role::Content).await.map_err(ShareError::Remote)
    }
}
