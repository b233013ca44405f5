//! The fuzz targets: each takes any bytes, and panics if a parser's promise is broken.

use cairn::Transcript;
use cairn_core::{
    RelPath,
    internal::{
        Hash, Reference, StashId,
        formats::{self, Index, Recipe, Record, When},
        spell, unspell,
    },
};
use serde_json::{Value, json};

use crate::{client::items, rig::Rig};

pub type Target = fn(&[u8]);

pub const TARGETS: [(&str, Target); 8] = [
    ("dispatch", dispatch),
    ("cbase32", cbase32),
    ("pack", pack),
    ("tree", tree),
    ("record", record),
    ("duration", duration),
    ("transcript", transcript),
    ("view", view),
];

/// Framing and dispatch: every reply is one line of JSON-RPC, and the server goes on.
pub fn dispatch(bytes: &[u8]) {
    let mut rig = Rig::default();
    rig.put("a/notes.txt", "one\ntwo\n");
    for line in rig.engine.send(&[bytes, b"\n"].concat()) {
        let reply: Value = serde_json::from_str(line.strip_suffix('\n').expect("a reply ends its line"))
            .expect("a reply is JSON");
        assert_eq!(reply["jsonrpc"], "2.0");
    }
    assert_eq!(rig.engine.send(b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n").len(), 1);
}

pub fn cbase32(bytes: &[u8]) {
    if let Some(hash) = Hash::from_canonical(bytes) {
        assert_eq!(hash.to_string().as_bytes(), bytes);
    }
    if let Some(reference) = Reference::from_argument(&String::from_utf8_lossy(bytes)) {
        assert_eq!(Reference::parse(&reference.to_string()).as_ref(), Some(&reference));
        assert!(reference.hash().is_none_or(|hash| Reference::from(hash) == reference));
    }
    assert_eq!(unspell(&spell(bytes)), bytes);
}

/// The checksums are made to fit, as a crafted pack's would be.
pub fn pack(bytes: &[u8]) {
    if let Some(index) = Index::decode(Hash::of(bytes), bytes) {
        assert_eq!(
            index.blocks.iter().map(|block| index.objects_of(block).len()).sum::<usize>(),
            index.objects.len()
        );
    }
    let compressed = zstd::bulk::compress(bytes, 1).expect("any bytes compress");
    for (length, objects) in [bytes, &compressed].into_iter().filter_map(formats::probe_block) {
        assert!(length <= bytes.len().max(compressed.len()));
        assert!(objects.iter().map(|object| object.bytes.len()).sum::<usize>() <= formats::BLOCK_MAX_BYTES);
    }
    assert!(Recipe::decode(bytes).is_none_or(|recipe| i64::try_from(recipe.size()).is_ok()));
}

pub fn tree(bytes: &[u8]) {
    let (directory, bytes) =
        (RelPath::new(b"target").unwrap_or_default(), [b"cairn tree 1\0", bytes].concat());
    if let Some(entries) = formats::decode_tree(&directory, &bytes) {
        for entry in &entries {
            assert_eq!(entry.path.split().0, b"target");
            assert_eq!(RelPath::new(entry.path.as_bytes()).as_ref(), Some(&entry.path));
        }
        assert_eq!(formats::encode_tree(&entries), bytes);
    }
}

/// Stash records, and fjs's documents.
pub fn record(bytes: &[u8]) {
    let id = StashId::from_argument("id").expect("it is valid");
    if let Some(record) =
        Record::decode(&id, &[bytes, format!("\n{}\n", Hash::of(bytes)).as_bytes()].concat())
    {
        assert_eq!(Record::decode(&id, record.encode().as_bytes()), Some(record));
    }
    if let Some(revision) = formats::Revision::parse(bytes)
        && let Ok(encoded) = revision.encode()
    {
        assert_eq!(formats::Revision::parse(&encoded), Some(revision));
    }
}

pub fn duration(bytes: &[u8]) {
    let (text, now) = (String::from_utf8_lossy(bytes), jiff::Timestamp::constant(1_800_000_000, 0));
    assert_eq!(When::parse(&text), When::parse(&format!(" {text}\r\n")));
    assert!(When::expiry(&text, now, now).ok().flatten().is_none_or(|at| at.as_second() >= 0));
    assert!(When::parse(&text).is_some() || When::cutoff(&text, now).is_err() || text.trim().is_empty());
}

/// Whatever can be played replays to itself once it is updated.
pub fn transcript(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    // These ask for large content, by design.
    if text.contains("repeat") || text.contains("zeros") || text.contains("\\u00") {
        return drop(text.parse::<Transcript>());
    }
    if let Ok(updated) = text.parse::<Transcript>().and_then(|transcript| transcript.updated()) {
        assert_eq!(updated.to_string().parse::<Transcript>().and_then(|again| again.replay()), Ok(()));
    }
}

/// Any file can be saved, scanned, indexed and grepped, and a line that grep finds is where it says.
pub fn view(bytes: &[u8]) {
    let mut rig = Rig::default();
    rig.put("tree/file", bytes);
    let saved = rig.call("fcheap_save", json!({ "path": "tree", "index": true })).expect("it is saved");
    assert_eq!(saved["index_error"], Value::Null);
    let found = rig.call("cas_read", json!({ "stash_id": "latest", "grep": "E4711", "max_matches": 2 }));
    for line in items(&found.expect("it is searched")["lines"]).filter(|line| line["path"] == "file") {
        let window = json!({ "stash_id": "latest", "start_line": line["n"], "line_count": 1 });
        assert_eq!(rig.call("cas_read", window).expect("it is read")["lines"][0]["n"], line["n"]);
    }
}
