//! The changed lines of what git takes for binary: text in another encoding, a compressed file, an archive, a PDF.
//!
//! They go before the file's real patch, in a form that `git apply` skips, so the patch still gives the exact bytes.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
};

use bytes::Bytes;

use super::patch::{Patch, lines};
use crate::{
    content::{
        Blob,
        view::{Item, PassedOver, Purpose, Shape, Texts},
    },
    engine::{
        error::Result,
        limits::DIFF_BYTES,
        path::{RelPath, spell},
        task::Context,
    },
};

/// Whether its lines are the file's own, and not what it has packed.
pub fn is_document(content: &[u8]) -> bool {
    Shape::of(content, None).is_plain_text()
}

/// A side is `None` if the file is absent there. Returns `None` if there is nothing to show, or too much.
pub async fn preview(
    cx: &Context,
    path: &RelPath,
    sides: [Option<Bytes>; 2],
    context: u32,
) -> Result<Option<Patch>> {
    let (mut texts, mut passed) = ([BTreeMap::new(), BTreeMap::new()], PassedOver::default());
    for (side, found) in sides.into_iter().zip(&mut texts) {
        let Some(bytes) = side else { continue };
        let (mut walk, mut room) =
            (Texts::of(Item::new(Blob::held(cx, bytes), path.clone(), Purpose::Scan)), DIFF_BYTES);
        while let Some(text) = walk.next(&mut passed).await? {
            let bytes = text.blob.range(0, room + 1).await?;
            let Some(left) = room.checked_sub(bytes.len()) else { return Ok(None) };
            room = left;
            found.insert(text.path, bytes);
        }
        // Lines that could not be read would look deleted.
        if found.is_empty() || passed.is_surprising() {
            return Ok(None);
        }
    }
    Ok(Some(cx.compute(move || compare(&texts, context)).await?).filter(|patch| !patch.text.is_empty()))
}

fn compare(texts: &[BTreeMap<RelPath, Bytes>; 2], context: u32) -> Patch {
    let mut all = Patch::default();
    for path in BTreeSet::from_iter(texts.iter().flat_map(BTreeMap::keys)) {
        // The spelling is reversible, so lines differ exactly where their bytes do.
        let [old, new] = texts.each_ref().map(|side| spell(side.get(path).map_or(&[], |text| text)));
        if old == new {
            continue;
        }
        let mut patch = Patch::default();
        patch.write_hunks(&lines(&old), &lines(&new), context);
        (all.added, all.removed) = (all.added + patch.added, all.removed + patch.removed);
        all.text += &format!("# {path:?} as text, which `git apply` skips\n");
        for line in lines(&patch.text) {
            all.text += &if line.starts_with('@') { line.replace('@', "#") } else { line.into() };
        }
    }
    all
}
