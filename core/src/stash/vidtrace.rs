//! vidtrace bundles: a screen recording taken apart into frames, on-screen text and speech.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use serde::{Deserialize, de::DeserializeOwned};

use super::custom;
use crate::{
    engine::{
        effect::Kind,
        error::Result,
        limits::{KIB, MIB},
    },
    snapshot::tree::{Entry, Node},
    store::pack::Packs,
};

const METADATA: &[u8] = b"metadata.json";
const TIMELINE: &[u8] = b"timeline.json";
const JSON_BYTES: u64 = 32 * MIB as u64;

/// `top` has the entries of a tree's root, here and below.
pub fn is_bundle(top: &[Entry]) -> bool {
    [METADATA, TIMELINE].iter().all(|name| file(top, name).is_some())
}

fn file<'a>(top: &'a [Entry], name: &[u8]) -> Option<&'a Node> {
    top.iter()
        .find(|entry| entry.path.as_bytes() == name && entry.node.kind == Kind::File)
        .map(|entry| &entry.node)
}

/// A file that is malformed or too large counts as empty.
async fn read<T: DeserializeOwned + Default>(packs: &Packs, top: &[Entry], name: &[u8]) -> Result<T> {
    let Some(node) = file(top, name).filter(|node| node.size <= JSON_BYTES) else {
        return Ok(T::default());
    };
    let bytes = packs.read_all(node.hash, JSON_BYTES).await?;
    Ok(serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))
        .unwrap_or_default())
}

fn rounded(number: f64) -> u64 {
    (number + 0.5) as u64
}

/// The entries that a bundle adds to `custom`.
pub async fn describe(packs: &Packs, top: &[Entry]) -> Result<Vec<(String, String)>> {
    #[derive(Default, Deserialize)]
    struct Metadata {
        source_video: Option<String>,
        duration_seconds: Option<f64>,
        frame_rate: Option<f64>,
    }

    let Metadata { source_video, duration_seconds, frame_rate } = read(packs, top, METADATA).await?;
    let whole =
        |number: Option<f64>| number.filter(|number| *number > 0.0).map(|number| rounded(number).to_string());
    let entries = [
        (custom::SOURCE_VIDEO, source_video.filter(|video| (1..=4 * KIB).contains(&video.len()))),
        (custom::DURATION_SECONDS, whole(duration_seconds)),
        (custom::FRAME_RATE, whole(frame_rate)),
    ];
    Ok(entries.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect())
}

/// The label and the text of each entry of the timeline that has any.
pub async fn moments(packs: &Packs, top: &[Entry]) -> Result<Vec<(String, String)>> {
    #[derive(Default, Deserialize)]
    struct Timeline {
        entries: Vec<Moment>,
    }

    #[derive(Deserialize)]
    struct Moment {
        time_seconds: Option<f64>,
        frame: Option<String>,
        ocr: Option<Words>,
        transcript: Option<Vec<Words>>,
    }

    #[derive(Deserialize)]
    struct Words {
        text: Option<String>,
    }

    let describe = |Moment { time_seconds, frame, ocr, transcript }| {
        let pieces =
            ocr.into_iter().chain(transcript.into_iter().flatten()).filter_map(|words: Words| words.text);
        let text = pieces.filter(|piece| !piece.trim().is_empty()).collect::<Vec<_>>().join(" ");
        let frame = frame.filter(|frame| (1..=KIB).contains(&frame.len())).unwrap_or("timeline".into());
        (!text.is_empty())
            .then(|| (format!("{frame} @ {}s", rounded(time_seconds.unwrap_or_default())), text))
    };
    Ok(read::<Timeline>(packs, top, TIMELINE).await?.entries.into_iter().filter_map(describe).collect())
}
