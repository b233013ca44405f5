//! Reading and writing the records.

use alloc::{collections::BTreeMap, rc::Rc, string::String, vec::Vec};
use core::cell::RefCell;

use super::{Record, Result, StashError, StashId, catalogue::Catalogue};
use crate::{
    engine::{
        effect::{IoError, IoResult, Kind, Piece, Stamp, ask, if_present},
        error::Error,
        task::{Context, Turns, Window},
    },
    project::{ProjectId, Scope},
    snapshot::directory::is_settled,
    store::{self, Writing, layout, pack::Packs, sealed::RECORD_BYTES},
};

pub async fn read(cx: &Context, project: ProjectId, id: &StashId) -> Result<Record> {
    store::check(cx).await?;
    let bytes = cx
        .read_file(&id.record_file(project), RECORD_BYTES)
        .await?
        .ok_or_else(|| StashError::NotFound(id.as_str().into()))?;
    Ok(Record { project, ..Record::decode(id, &bytes).ok_or_else(|| StashError::DamagedRecord(id.clone()))? })
}

/// Packs that hold all of a stash whose record was read earlier. It fails if that has been dropped since.
pub async fn packs_of(cx: &Context, record: &Record) -> Result<Packs> {
    Ok(Packs::after(cx, read(cx, record.project, &record.id)).await?.1)
}

/// Changes a record, with no other change or drop in between.
pub async fn update(
    cx: &Context,
    Record { project, id, .. }: &Record,
    edit: impl FnOnce(&mut Record) -> Result<()>,
) -> Result<Record> {
    read(cx, *project, id).await?;
    let writing = Writing::begin(cx).await?;
    let mut catalogue = Catalogue::lock(cx, *project).await?;
    let mut record = read(cx, *project, id).await?;
    edit(&mut record)?;
    catalogue.replace(&writing, &record).await?;
    Ok(record)
}

/// The first of `parts` that has a stash with this id.
pub async fn part_with(cx: &Context, parts: &[ProjectId], id: &StashId) -> Result<Option<ProjectId>> {
    store::check(cx).await?;
    let stats =
        cx.ask(ask::Inspect { places: parts.iter().map(|part| id.record_file(*part)).collect() }).await?;
    for (part, stat) in parts.iter().zip(stats) {
        if if_present(stat)?.is_some() {
            return Ok(Some(*part));
        }
    }
    Ok(None)
}

pub async fn ids(cx: &Context, project: ProjectId) -> Result<Vec<StashId>> {
    store::check(cx).await?;
    Ok(cx.names(&layout::stashes(project)).await?.into_iter().filter_map(id_of).collect())
}

fn id_of(file_name: Vec<u8>) -> Option<StashId> {
    String::from_utf8(file_name).ok().filter(|name| name != ".DS_Store")?.try_into().ok()
}

/// The stashes of some parts of the store.
#[derive(Debug, Default)]
pub struct Records {
    /// Newest first.
    pub valid: Vec<Rc<Record>>,
    pub damaged: Vec<StashId>,
}

impl Records {
    fn sort(&mut self) {
        self.valid.sort_by(|a, b| newest_first(a, b));
    }
}

pub fn newest_first(a: &Record, b: &Record) -> core::cmp::Ordering {
    (b.created_at, &b.id).cmp(&(a.created_at, &a.id))
}

type ById = BTreeMap<StashId, Rc<Record>>;

const REMEMBERED_LISTED: usize = 1024;

#[derive(Default)]
pub struct RememberedRecords(RefCell<BTreeMap<ProjectId, Rc<Remembered>>>);

fn remembered(cx: &Context, project: ProjectId) -> Rc<Remembered> {
    cx.caches().records.0.borrow_mut().entry(project).or_default().clone()
}

/// What this engine has read of one part, with the stamps that any change since would have moved.
#[derive(Default)]
struct Remembered {
    all: RefCell<Option<(Stamp, Rc<Records>)>>,
    each: RefCell<BTreeMap<StashId, (Stamp, Rc<Record>)>>,
    listed: RefCell<(Option<Stamp>, ById)>,
    /// Calls that overlap would otherwise each read, and hold, every record.
    turns: Turns,
}

/// Those that the caller sees.
pub async fn in_scope(cx: &Context) -> Result<Rc<Records>> {
    of_parts(cx, &Scope::of_caller(cx).await?.parts).await
}

/// A stash that several of them have pulled is there once for each.
pub async fn of_parts(cx: &Context, parts: &[ProjectId]) -> Result<Rc<Records>> {
    if let [only] = parts {
        return of_project(cx, *only).await;
    }
    let mut all = Records::default();
    for part in parts {
        let records = of_project(cx, *part).await?;
        all.valid.extend(records.valid.iter().cloned());
        all.damaged.extend(records.damaged.iter().cloned());
    }
    all.sort();
    Ok(all.into())
}

/// Reads only the records that have changed since this engine last did.
pub async fn of_project(cx: &Context, project: ProjectId) -> Result<Rc<Records>> {
    store::check(cx).await?;
    let remembered = remembered(cx, project);
    let (_turn, now) = (cx.take_turn(&remembered.turns).await?, cx.now().await?);
    let Some(directory) = cx.inspect(&layout::stashes(project)).await?.map(|stat| stat.stamp) else {
        return Ok(Rc::default());
    };
    if let Some((_, records)) = remembered.all.borrow().as_ref().filter(|(then, _)| *then == directory) {
        return Ok(records.clone());
    }
    let files =
        cx.list(&layout::stashes(project)).await?.into_iter().filter(|(_, stat)| stat.kind == Kind::File);
    let stamps: BTreeMap<_, _> = files.filter_map(|(name, stat)| Some((id_of(name)?, stat.stamp))).collect();
    let mut known = remembered.each.take();
    known.retain(|id, (then, _)| stamps.get(id) == Some(then));
    let mut records =
        load(cx, project, &Vec::from_iter(stamps.keys().filter(|id| !known.contains_key(id)).cloned()))
            .await?;
    let settled = records.valid.iter().filter(|record| is_settled(&stamps[&record.id], now));
    let settled =
        Vec::from_iter(settled.map(|record| (record.id.clone(), (stamps[&record.id], record.clone()))));
    records.valid.extend(known.values().map(|(_, record)| record.clone()));
    records.sort();
    known.extend(settled);
    let records = Rc::new(records);
    remembered.each.replace(known);
    remembered.all.replace(is_settled(&directory, now).then(|| (directory, records.clone())));
    Ok(records)
}

/// Like [`load`], for the few that a page of a list shows. Those that are damaged are left out.
pub async fn load_remembered(cx: &Context, project: ProjectId, ids: &[StashId]) -> Result<Vec<Rc<Record>>> {
    let (remembered, now) = (remembered(cx, project), cx.now().await?);
    let directory = cx
        .inspect(&layout::stashes(project))
        .await?
        .map(|stat| stat.stamp)
        .filter(|stamp| is_settled(stamp, now));
    let (then, mut known) = remembered.listed.take();
    if directory.is_none() || then != directory || known.len() > REMEMBERED_LISTED {
        known.clear();
    }
    let unknown = Vec::from_iter(ids.iter().filter(|id| !known.contains_key(id)).cloned());
    known.extend(
        load(cx, project, &unknown).await?.valid.into_iter().map(|record| (record.id.clone(), record)),
    );
    let records = ids.iter().filter_map(|id| known.get(id)).cloned().collect();
    remembered.listed.replace((directory, known));
    Ok(records)
}

/// Reads every record of a project from the disk, and takes nothing from memory.
pub async fn load_all(cx: &Context, project: ProjectId) -> Result<Records> {
    load(cx, project, &ids(cx, project).await?).await
}

/// Reads these records from the disk, in this order. One that is gone is left out.
pub async fn load(cx: &Context, project: ProjectId, ids: &[StashId]) -> Result<Records> {
    let (mut records, mut window, mut batches) = (Records::default(), Window::new(cx), ids.chunks(256));
    let mut start = || {
        let batch = batches.next()?;
        let spans = batch.iter().map(|id| id.record_file(project).span(0, RECORD_BYTES)).collect();
        let ids = batch.to_vec();
        Some((batch, cx.work(spans, move |pieces| decode_each(&ids, pieces))))
    };
    while let Some((batch, decoded)) = window.pull(&mut start).await? {
        for (id, record) in batch.iter().zip(decoded) {
            match record {
                Ok(Some(record)) => records.valid.push(Rc::new(Record { project, ..record })),
                Err(IoError::NotFound | IoError::WrongKind) => {}
                Ok(None) | Err(IoError::PermissionDenied) => records.damaged.push(id.clone()),
                Err(error) => return Err(Error::Store(error).into()),
            }
        }
    }
    Ok(records)
}

fn decode_each(ids: &[StashId], pieces: Vec<IoResult<Piece>>) -> Vec<IoResult<Option<Record>>> {
    ids.iter().zip(pieces).map(|(id, piece)| Ok(Record::decode(id, &piece?.bytes))).collect()
}
