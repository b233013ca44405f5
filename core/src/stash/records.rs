//! Reading and writing the records.

use alloc::{collections::BTreeMap, rc::Rc, string::String, vec::Vec};
use core::{cell::RefCell, cmp::Reverse};

use super::{Record, Result, StashError, StashId, catalogue::Catalogue};
use crate::{
    engine::{
        effect::{IoError, IoResult, Kind, Piece, Stamp},
        error::Error,
        limits::MIB,
        task::{Context, Turns, Window},
    },
    snapshot::directory::is_settled,
    store::{self, Writing, layout, pack::Packs},
};

pub const RECORD_BYTES: usize = 64 * MIB;

pub async fn read(cx: &Context, id: &StashId) -> Result<Record> {
    store::check(cx).await?;
    let bytes = cx
        .read_file(&id.record_file(), RECORD_BYTES)
        .await?
        .ok_or_else(|| StashError::NotFound(id.as_str().into()))?;
    Record::decode(id, &bytes).ok_or_else(|| StashError::DamagedRecord(id.clone()))
}

/// Packs that hold all of a stash whose record was read earlier. It fails if that has been dropped since.
pub async fn packs_of(cx: &Context, record: &Record) -> Result<Packs> {
    if record.is_stand_in {
        return Ok(Packs::open(cx).await?);
    }
    Ok(Packs::after(cx, read(cx, &record.id)).await?.1)
}

/// Changes a record, with no other change or drop in between.
pub async fn update(
    cx: &Context,
    id: &StashId,
    edit: impl FnOnce(&mut Record) -> Result<()>,
) -> Result<Record> {
    read(cx, id).await?;
    let writing = Writing::begin(cx).await?;
    let mut catalogue = Catalogue::lock(cx).await?;
    let mut record = read(cx, id).await?;
    edit(&mut record)?;
    catalogue.replace(&writing, &record).await?;
    Ok(record)
}

pub async fn ids(cx: &Context) -> Result<Vec<StashId>> {
    store::check(cx).await?;
    Ok(cx.names(&layout::stashes()).await?.into_iter().filter_map(id_of).collect())
}

fn id_of(file_name: Vec<u8>) -> Option<StashId> {
    String::from_utf8(file_name).ok().filter(|name| name != ".DS_Store")?.try_into().ok()
}

/// Every stash.
#[derive(Debug, Default)]
pub struct Records {
    /// Newest first.
    pub valid: Vec<Rc<Record>>,
    pub damaged: Vec<StashId>,
}

type ById = BTreeMap<StashId, Rc<Record>>;

const REMEMBERED_LISTED: usize = 1024;

/// What this engine has read, with the stamps that any change since would have moved.
#[derive(Default)]
pub struct RememberedRecords {
    all: RefCell<Option<(Stamp, Rc<Records>)>>,
    each: RefCell<BTreeMap<StashId, (Stamp, Rc<Record>)>>,
    listed: RefCell<(Option<Stamp>, ById)>,
    /// Calls that overlap would otherwise each read, and hold, every record.
    turns: Turns,
}

/// Reads only the records that have changed since this engine last did.
pub async fn all(cx: &Context) -> Result<Rc<Records>> {
    store::check(cx).await?;
    let remembered = &cx.caches().records;
    let (_turn, now) = (cx.take_turn(&remembered.turns).await?, cx.now().await?);
    let Some(directory) = cx.inspect(&layout::stashes()).await?.map(|stat| stat.stamp) else {
        return Ok(Rc::default());
    };
    if let Some((_, records)) = remembered.all.borrow().as_ref().filter(|(then, _)| *then == directory) {
        return Ok(records.clone());
    }
    let files = cx.list(&layout::stashes()).await?.into_iter().filter(|(_, stat)| stat.kind == Kind::File);
    let stamps: BTreeMap<_, _> = files.filter_map(|(name, stat)| Some((id_of(name)?, stat.stamp))).collect();
    let mut known = remembered.each.take();
    known.retain(|id, (then, _)| stamps.get(id) == Some(then));
    let mut records =
        load(cx, &Vec::from_iter(stamps.keys().filter(|id| !known.contains_key(id)).cloned())).await?;
    let settled = records.valid.iter().filter(|record| is_settled(&stamps[&record.id], now));
    let settled =
        Vec::from_iter(settled.map(|record| (record.id.clone(), (stamps[&record.id], record.clone()))));
    records.valid.extend(known.values().map(|(_, record)| record.clone()));
    records.valid.sort_by(|a, b| Reverse((a.created_at, &a.id)).cmp(&Reverse((b.created_at, &b.id))));
    known.extend(settled);
    let records = Rc::new(records);
    remembered.each.replace(known);
    remembered.all.replace(is_settled(&directory, now).then(|| (directory, records.clone())));
    Ok(records)
}

/// Like [`load`], for the few that a page of a list shows. Those that are damaged are left out.
pub async fn load_remembered(cx: &Context, ids: &[StashId]) -> Result<Vec<Rc<Record>>> {
    let (remembered, now) = (&cx.caches().records, cx.now().await?);
    let directory =
        cx.inspect(&layout::stashes()).await?.map(|stat| stat.stamp).filter(|stamp| is_settled(stamp, now));
    let (then, mut known) = remembered.listed.take();
    if directory.is_none() || then != directory || known.len() > REMEMBERED_LISTED {
        known.clear();
    }
    let unknown = Vec::from_iter(ids.iter().filter(|id| !known.contains_key(id)).cloned());
    known.extend(load(cx, &unknown).await?.valid.into_iter().map(|record| (record.id.clone(), record)));
    let records = ids.iter().filter_map(|id| known.get(id)).cloned().collect();
    remembered.listed.replace((directory, known));
    Ok(records)
}

/// Reads every record from the disk, and takes nothing from memory.
pub async fn load_all(cx: &Context) -> Result<Records> {
    load(cx, &ids(cx).await?).await
}

/// Reads these records from the disk, in this order. One that is gone is left out.
pub async fn load(cx: &Context, ids: &[StashId]) -> Result<Records> {
    let (mut records, mut window, mut batches) = (Records::default(), Window::new(cx), ids.chunks(256));
    let mut start = || {
        let batch = batches.next()?;
        let spans = batch.iter().map(|id| id.record_file().span(0, RECORD_BYTES)).collect();
        let ids = batch.to_vec();
        Some((batch, cx.work(spans, move |pieces| decode_each(&ids, pieces))))
    };
    while let Some((batch, decoded)) = window.pull(&mut start).await? {
        for (id, record) in batch.iter().zip(decoded) {
            match record {
                Ok(Some(record)) => records.valid.push(Rc::new(record)),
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
