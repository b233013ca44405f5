//! Revision histories: fjs's Evo. A revision is a blob that names a subject, its parents and a snapshot.

mod add;
mod document;
mod history;
mod index;
mod lock;
mod locked;
mod log;
mod named;
mod versioned;

pub use self::{
    add::{Draft, NewSnapshot, add_blob, add_stream, annotate, read_revision, remove_blob},
    document::{Document, Revision},
    history::{Entry, History},
    index::{Extent, Index, IndexState},
    lock::KeyOrder,
    locked::LockedIndex,
    named::Named,
    versioned::Versioned,
};
