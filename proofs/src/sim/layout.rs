//! Where a store has its records, whichever project they belong to.

use cairn::internal::Disk;
use cairn_core::effect::{Base, Place};

use crate::rig::{Item, at, read_tree};

/// The path in the store, with `_cairn/projects/<id>/` shortened to `_cairn/`, where the shared part has the same.
pub fn without_project(place: &Place) -> String {
    let path = if place.base == Base::Store { place.path.to_string() } else { String::new() };
    match path.strip_prefix("_cairn/projects/").and_then(|rest| rest.split_once('/')) {
        Some((_, rest)) => format!("_cairn/{rest}"),
        None => path,
    }
}

/// Whether `name`, in `directory`, is a project's claim of a loose blob.
pub fn is_claim(directory: &Place, name: &[u8]) -> bool {
    directory.base == Base::Store && !directory.path.as_bytes().starts_with(b"_") && name.contains(&b'.')
}

/// The first record, in any project, that is in `directory` and whose name begins with `start`.
pub fn find_record(disk: &dyn Disk, directory: &str, start: &str) -> Option<Vec<u8>> {
    let projects = disk.list(&[at(Base::Store, "_cairn/projects")]).remove(0).unwrap_or_default();
    let parts = projects.iter().map(|(id, _)| format!("_cairn/projects/{}", String::from_utf8_lossy(id)));
    let mut records = parts
        .chain(["_cairn".into()])
        .flat_map(|part| read_tree(disk, &at(Base::Store, format!("{part}/{directory}"))));
    records.find_map(|(path, item)| match item {
        Item::File(_, bytes) if path.starts_with(start.as_bytes()) => Some(bytes),
        _ => None,
    })
}
