//! Reading passages back from where they are kept.

use alloc::{boxed::Box, collections::BTreeMap, string::String, vec::Vec};

use super::{
    Result, SearchError,
    library::{Document, Source},
    passages::{TEXT_STRIDE, legible},
    turns::{self, TurnPart},
};
use crate::{
    content::{
        Blob,
        view::{Item, PassedOver, Purpose, Texts},
    },
    engine::{
        effect::Extent,
        error::ErrorKind,
        hash::Hash,
        path::{RelPath, covering},
    },
    kept::What,
    store::pack::{Content, Packs},
    timeline::{Timeline, Turn, coverage::Coverage},
};

pub fn texts_of(file: Blob) -> Texts {
    Texts::of(Item::new(file, RelPath::default(), Purpose::Index))
}

pub enum Opened<'a> {
    Blob(Box<Blob>),
    Turn(&'a Turn, &'a Timeline),
}

pub async fn open<'a>(packs: &Packs, document: &'a Document) -> Result<Opened<'a>> {
    Ok(Opened::Blob(Box::new(match (&document.source, &document.owner.kept.what) {
        (Source::File { hash, .. }, _) => Blob::in_packs(packs, *hash).await?,
        (Source::Blob { hash, .. }, _) => Blob::require(&packs.cx, *hash).await?,
        (Source::Derived(text), _) => Blob::held(&packs.cx, text.clone()),
        (Source::Owner, What::Run { file, .. }) => file.output(&packs.cx).await?,
        (Source::Owner, What::Turn(turn, timeline)) => return Ok(Opened::Turn(turn, timeline)),
        (Source::Owner, _) => unreachable!("only a run or a turn is its own document"),
    })))
}

/// Whether the content is damaged, or has gone since it was listed.
pub fn is_lost(error: &SearchError) -> bool {
    matches!(error.kind(), ErrorKind::Damaged | ErrorKind::NotFound)
}

#[derive(Clone, Debug, Default)]
pub struct PassageText {
    /// Its path in an archive, or the file that a turn changed.
    pub member: RelPath,
    pub part: Option<TurnPart>,
    /// Of that version of a turn's file.
    pub hash: Option<Hash>,
    pub text: String,
}

/// The passages of one document, each with its place in the answer.
type Places = Vec<(Extent, usize)>;

/// Each passage, or `None` where the content is lost.
pub async fn read(packs: &Packs, passages: &[(&Document, Extent)]) -> Result<Vec<Option<PassageText>>> {
    let (mut found, mut documents) = (alloc::vec![None; passages.len()], BTreeMap::new());
    for (at, (document, extent)) in passages.iter().enumerate() {
        documents.entry(document.key).or_insert((*document, Places::new())).1.push((*extent, at));
    }
    let unless_lost =
        |outcome: Result<()>| outcome.or_else(|error| if is_lost(&error) { Ok(()) } else { Err(error) });
    let mut files = Vec::new();
    for (document, mut places) in documents.into_values() {
        places.sort_unstable();
        match &document.source {
            Source::File { hash, .. } => files.extend(document.wanted((*hash, places))),
            Source::Derived(text) => {
                for (extent, at) in places {
                    found[at] =
                        within(text, extent).map(|text| PassageText { text, ..PassageText::default() });
                }
            }
            Source::Blob { .. } | Source::Owner => unless_lost(match open(packs, document).await {
                Ok(Opened::Blob(blob)) => read_blob(*blob, &places, &mut found).await,
                Ok(Opened::Turn(turn, timeline)) => {
                    read_turn(packs, turn, timeline, &places, &mut found).await
                }
                Err(error) => Err(error),
            })?,
        }
    }
    let mut objects = packs.stream_unordered(files);
    while let Some(((hash, places), fetched)) = objects.next().await? {
        unless_lost(match fetched.and_then(Content::from_object) {
            Ok(content) => read_blob(Blob::packed(packs, hash, content), &places, &mut found).await,
            Err(fault) => Err(fault.about(hash).into()),
        })?;
    }
    Ok(found)
}

fn within(text: &[u8], extent: Extent) -> Option<String> {
    text.get((extent.offset % TEXT_STRIDE) as usize..)?.get(..extent.length as usize).map(legible)
}

async fn read_blob(blob: Blob, places: &Places, found: &mut [Option<PassageText>]) -> Result<()> {
    let (mut texts, mut places, mut end) = (texts_of(blob), places.iter().peekable(), 0);
    while places.peek().is_some()
        && let Some(text) = texts.next(&mut PassedOver::default()).await?
    {
        end += TEXT_STRIDE;
        while let Some((extent, at)) = places.next_if(|(extent, _)| extent.offset < end) {
            let bytes = text.blob.range(extent.offset % TEXT_STRIDE, extent.length as usize).await?;
            found[*at] = Some(PassageText {
                member: text.path.clone(),
                part: None,
                hash: None,
                text: legible(&bytes),
            });
        }
    }
    Ok(())
}

async fn read_turn(
    packs: &Packs,
    turn: &Turn,
    timeline: &Timeline,
    places: &Places,
    found: &mut [Option<PassageText>],
) -> Result<()> {
    let (files, ignored) = (
        turns::changed_files(packs, turn).await?,
        Coverage::ignored_in(packs, timeline.latest.as_ref()).await?,
    );
    let said = turns::said(packs, turn, timeline).await?;
    for (extent, at) in places {
        if let Some(turns::Text { path: member, part, hash, text }) =
            turns::text(packs, &said, &files, extent.offset / TEXT_STRIDE).await?
            && covering(&ignored, &member).is_none()
        {
            found[*at] =
                within(&text, *extent).map(|text| PassageText { member, part: Some(part), hash, text });
        }
    }
    Ok(())
}
