//! Pushing loose blobs, and all that they name.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::{String, ToString},
    vec::Vec,
};

use super::Shipment;
use crate::{
    content::Blob,
    engine::{error::Error, hash::Hash, task::Context},
    evo::{Document, Extent, Index},
    notes::{self, Annotation},
    project::Scope,
    share::{
        Choice, Result, ShareError, Transfer,
        bundle::{Annotated, Bundle, Listed, TreeRules},
        remote::ledger::{Placed, SharedBundle},
    },
    snapshot::tree::{Cursor, Selection, is_tree},
    stash::{Marks, Provenance, scan},
    store::{
        listing,
        pack::{BlobWriter, Role, Seek},
    },
};

/// Blobs that travel or stay together.
pub struct Group {
    name: String,
    blobs: Vec<Hash>,
}

/// Each subject's revisions, then each other blob.
pub async fn groups(cx: &Context, choice: &Choice) -> Result<Vec<Group>> {
    let (scope, mut chosen, mut others) = (Scope::of_caller(cx).await?, Vec::new(), Vec::new());
    let (notes, _) = notes::in_scope(cx, &scope).await?;
    for name in &choice.subjects {
        let note = notes.iter().rfind(|note| note.name == *name || note.subject == *name);
        chosen.push(note.ok_or_else(|| ShareError::NoSuchSubject(name.clone()))?);
    }
    if choice.is_everything() {
        chosen.extend(notes.iter().filter(|note| scope.owns_blob(&note.claims)));
        others = listing::all_where(cx, |claims| scope.owns_blob(claims)).await?;
    }
    let index = Index::open(cx, Extent::Whole).await?;
    let subjects = index.subjects();
    let revisions = BTreeSet::from_iter(subjects.values().flat_map(|history| history.revisions.keys()));
    others.retain(|hash| !revisions.contains(hash));
    let histories =
        chosen.iter().filter_map(|note| subjects.get_key_value(&note.subject)).map(|(subject, history)| {
            Group { name: format!("subject {subject}"), blobs: history.revisions.keys().copied().collect() }
        });
    Ok(histories
        .chain(others.into_iter().map(|hash| Group { name: hash.to_string(), blobs: Vec::from([hash]) }))
        .collect())
}

/// What the groups so far have sent.
#[derive(Default)]
struct Gathered {
    /// With those that were there already.
    handled: BTreeSet<Hash>,
    listed: Vec<Listed>,
    bundle: Bundle,
    objects: Vec<Hash>,
}

impl Shipment<'_> {
    pub(super) async fn add_blobs(&mut self, groups: &[Group], transfer: &mut Transfer) -> Result<()> {
        if groups.is_empty() {
            return Ok(());
        }
        let reliable =
            self.remote.blobs(|placements| placements.iter().any(|placement| self.can_rely_on(placement)))?;
        let mut gathered = Gathered { handled: reliable.listed.into_keys().collect(), ..Gathered::default() };
        for Group { name, blobs } in groups {
            transfer.tolerate(name, self.add_group(blobs.clone(), &mut gathered).await)?;
        }
        let Gathered { mut listed, mut bundle, objects, .. } = gathered;
        if listed.is_empty() {
            return Ok(());
        }
        transfer.blobs = transfer.blobs.max(listed.len());
        listed.sort_by_key(|listed| listed.subject.is_some());
        let revisions = || listed.iter().filter(|listed| listed.subject.is_some()).map(|listed| listed.name);
        let mut annotations =
            BTreeMap::from_iter(revisions().zip(Annotation::of_each(&self.local.cx, revisions()).await?));
        let annotated = |listed: &Listed| Annotated {
            listed: *listed,
            annotation: annotations.remove(&listed.name).flatten(),
        };
        bundle.blobs = listed.iter().map(annotated).collect();
        let (shared, placement) = (SharedBundle::new(&bundle), self.place(objects).await?);
        self.ledger.add_bundle(shared.key(), Placed::new(shared, placement));
        Ok(())
    }

    /// Sends all of it, or none if the scan flags any.
    async fn add_group(&mut self, mut unfollowed: Vec<Hash>, gathered: &mut Gathered) -> Result<()> {
        let (cx, mut seen, mut marks) = (&self.local.cx, BTreeSet::new(), Marks::default());
        let (mut loose, mut named, mut rules) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(hash) = unfollowed.pop() {
            if gathered.handled.contains(&hash) || !seen.insert(hash) {
                continue;
            }
            let document = match Blob::loose(cx, hash).await? {
                Some(blob) => {
                    self.guard(&blob).await?;
                    let document = blob.inline().and_then(|bytes| Document::parse(bytes));
                    let subject = match &document {
                        Some(Document::Revision(revision)) => Some(Hash::of(revision.subject.as_bytes())),
                        _ => None,
                    };
                    loose.push((hash, subject));
                    document
                }
                None if self.local.have_for_sure(hash).await? => {
                    self.guard(&Blob::in_packs(self.local, hash).await?).await?;
                    let (provenance, _) = Provenance::of(cx, hash).await?;
                    rules.extend(provenance.map(|rules| TreeRules { root: hash, rules }));
                    named.push(hash);
                    marks.mark_unknown(self.local, hash).await?
                }
                None => None,
            };
            unfollowed.extend(document.iter().flat_map(Document::hashes));
        }
        self.send(&Vec::from_iter(marks.objects())).await?;
        let mut listed = Vec::new();
        self.uploader.offered.clear();
        for (name, subject) in loose {
            listed.push(Listed { name, content: self.send_loose(name).await?, subject });
        }
        gathered.handled.extend(seen);
        gathered.listed.append(&mut listed);
        gathered.bundle.rules.append(&mut rules);
        gathered.bundle.named.append(&mut named);
        gathered.objects.extend(marks.live().chain(self.uploader.offered.drain(..)));
        Ok(())
    }

    async fn guard(&self, blob: &Blob) -> Result<()> {
        if self.request.allows_secrets {
            return Ok(());
        }
        let is_flagged = if self.local.have_all(&[blob.hash]).await? && is_tree(&blob.range(0, 64).await?) {
            scan::tree_holds_secret(self.local, Cursor::new(self.local, blob.hash, Selection::default(), 0))
                .await?
        } else {
            scan::blob_holds_secret(&self.local.cx, blob).await?
        };
        if is_flagged { Err(ShareError::Secrets) } else { Ok(()) }
    }

    /// Returns the hash that it has in the packs.
    async fn send_loose(&mut self, name: Hash) -> Result<Hash> {
        let blob = Blob::loose(&self.local.cx, name).await?.ok_or(Error::NotLoose(name))?;
        self.estimated_bytes += blob.length;
        if self.is_dry_run() {
            return Ok(name);
        }
        let (mut reader, mut content) = (blob.reader(Seek::Byte(0)).await?, BlobWriter::default());
        while let Some(piece) = reader.next().await? {
            content.add(&mut self.uploader, piece).await.map_err(ShareError::Remote)?;
        }
        content.finish(&mut self.uploader, Role::Content).await.map_err(ShareError::Remote)
    }
}
