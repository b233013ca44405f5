//! Fetching loose blobs, and all that they name.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::{String, ToString},
    vec::Vec,
};

use bytes::Bytes;

use super::Pull;
use crate::{
    content::Blob,
    engine::{error::Error, hash::Hash},
    evo::{Document, Extent, Index, LockedIndex, annotate},
    notes,
    project::Scope,
    share::{
        Choice, Result, ShareError, Transfer,
        bundle::{Blobs, Listed},
    },
    stash::Marks,
    store::{
        listing,
        loose::{self, Naming},
        pack::{Packs, Seek, Wanted},
    },
};

const BLOBS_PER_SYNC: usize = 256;

/// Loose blobs to fetch at once.
pub struct Group {
    /// The name of the history that they make up, which arrives whole or not at all.
    history: Option<String>,
    names: Vec<Hash>,
}

/// The blobs that are no revision, then each subject's revisions.
pub fn groups(remote: &Blobs, choice: &Choice) -> Result<Vec<Group>> {
    let mut by_subject: BTreeMap<Option<Hash>, Vec<Hash>> = BTreeMap::new();
    remote.listed.values().for_each(|listed| by_subject.entry(listed.subject).or_default().push(listed.name));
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

impl Pull<'_> {
    pub(super) async fn groups(
        &mut self,
        remote: &Blobs,
        mut groups: Vec<Group>,
        transfer: &mut Transfer,
    ) -> Result<()> {
        if groups.is_empty() {
            return Ok(());
        }
        // What only another project has is fetched like the rest, and so gets this one's claim.
        let scope = Scope::of_caller(self.cx).await?;
        let mut held =
            BTreeSet::from_iter(listing::all_where(self.cx, |claims| scope.sees_blob(claims)).await?);
        let taken = self.subjects_of_others(&scope, remote).await?;
        while let Some(Group { history, mut names }) = groups.pop() {
            let is_taken = names
                .first()
                .and_then(|name| remote.listed[name].subject)
                .is_some_and(|subject| taken.contains(&subject));
            let outcome = if is_taken {
                Err(ShareError::SubjectTaken)
            } else {
                self.blobs(remote, &mut held, names.clone()).await
            };
            match outcome {
                // Halving finds the one at fault, and lets the others go on.
                Err(_) if history.is_none() && names.len() > 1 => {
                    let half = names.split_off(names.len() / 2);
                    groups.extend([names, half].map(|names| Group { history: None, names }));
                }
                outcome => {
                    let what = history.unwrap_or_else(|| names[0].to_string());
                    transfer.blobs +=
                        transfer.tolerate(what, outcome.map_err(ShareError::blaming_remote))?.unwrap_or(0);
                }
            }
        }
        Ok(())
    }

    /// The hashes of the subjects that only other projects have, with revisions that the remote lacks.
    async fn subjects_of_others(&self, scope: &Scope, remote: &Blobs) -> Result<BTreeSet<Hash>> {
        let (seen, hidden) = notes::in_scope(self.cx, scope).await?;
        if hidden == 0 {
            return Ok(BTreeSet::new());
        }
        let seen = BTreeSet::from_iter(seen.into_iter().map(|note| note.subject));
        let index = Index::open(self.cx, Extent::Recent).await?;
        let subjects = index.subjects();
        let others = subjects.iter().filter(|(subject, history)| {
            !seen.contains(*subject) && history.heads.iter().any(|head| !remote.listed.contains_key(head))
        });
        Ok(others.map(|(subject, _)| Hash::of(subject.as_bytes())).collect())
    }

    /// Fetches loose blobs and all that they name. Returns how many were new.
    async fn blobs(
        &mut self,
        remote: &Blobs,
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
                level.drain(..).partition(|hash| remote.listed.contains_key(hash));
            for hash in packed {
                level.extend(marks.mark_unknown(&both, hash).await?.iter().flat_map(Document::hashes));
            }
            let wanted = loose.iter().map(|name| remote.listed[name]).map(|listed| Wanted {
                hash: listed.content,
                size: 0,
                note: listed,
            });
            let mut batches = both.batches_unordered(wanted);
            while let Some(batch) = batches.next().await? {
                let documents = batch.whole_contents().into_iter().filter_map(|it| Document::parse(&it));
                level.extend(documents.flat_map(|document| document.hashes()));
                new.extend(batch.0.into_iter().map(|(listed, ..)| listed));
            }
        }
        self.objects(&marks).await?;
        if let Some(writing) = &self.writing {
            for (root, provenance) in remote.rules.iter().filter(|(root, _)| marks.is_live(**root)) {
                provenance.clone().note(self.cx, writing, *root).await?;
            }
            let annotated =
                |listed: &Listed| Some((listed.name, remote.annotations.get(&listed.name)?.encode()));
            annotate(self.cx, writing, new.iter().filter_map(annotated).collect()).await?;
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

    pub(super) async fn store_loose(&mut self, both: &Packs, blobs: &[Listed]) -> Result<()> {
        let contents = Vec::from_iter(blobs.iter().map(|listed| listed.content));
        self.bytes += self.there.estimate(&contents).await?.stored_bytes;
        let Some(writing) = &self.writing else { return Ok(()) };
        let mut batches = both.batches(contents.into_iter().map(Wanted::from));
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
                        let naming = Naming::Checked(listed.function(), listed.name);
                        loose::add_pieces(self.cx, &writing.claimants, naming, async || reader.next().await)
                            .await?;
                    }
                }
            }
        }
        Ok(LockedIndex::open(self.cx, writing).await?.add(small).await?)
    }
}
