use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use cairn::internal::{Engine, Executor, STREAM, SimulatedDisk, Stage};
use cairn_core::{
    Effect, Input, State,
    internal::{Detector, Format, Hash, Reference, Verdict, condense, spell, unspell},
};
use cairn_proofs::{
    client::{initialize, items, request, text, tool_call},
    rig::{Item, Rig, STORE_PATH, Tree, settings, work, write_tree},
};
use serde_json::json;

use crate::for_all;

/// Bytes that are often almost text, or almost a signature.
fn near_text(choices: &[u8]) -> Vec<u8> {
    let pieces: [&[u8]; 12] = [
        b"plain text ",
        "é".as_bytes(),
        "語".as_bytes(),
        "🦀".as_bytes(),
        b"\x1b[0m",
        b"GIF8",
        b"9a",
        b"RIFF1234",
        b"WEBP",
        b"\xf0\x9f",
        b"\xed\xa0\x80",
        b"\0",
    ];
    choices
        .iter()
        .flat_map(|choice| pieces[usize::from(*choice) % if *choice < 250 { 9 } else { 12 }])
        .copied()
        .collect()
}

fn split<'a>(mut bytes: &'a [u8], lengths: &[u8]) -> Vec<&'a [u8]> {
    let mut pieces = Vec::from_iter(
        lengths.iter().filter_map(|length| bytes.split_off(..bytes.len().min(usize::from(*length)))),
    );
    pieces.push(bytes);
    pieces
}

#[test]
fn the_verdict_is_that_of_the_whole_buffer_however_it_is_split() {
    for_all(3000, 40, |(choices, lengths, cut): (Vec<u8>, Vec<u8>, bool)| {
        let mut bytes = near_text(&choices);
        bytes.pop_if(|_| cut);
        let is_text = str::from_utf8(&bytes).is_ok() && !bytes.contains(&0);
        let expected =
            Format::of(&bytes).map_or(if is_text { Verdict::Text } else { Verdict::Binary }, Verdict::Known);
        let (mut plain, mut condensed) = (Detector::default(), Detector::default());
        split(&bytes, &Vec::from_iter(lengths.iter().map(|length| length % 7)))
            .into_iter()
            .for_each(|piece| plain.feed(piece));
        split(&bytes, &lengths).into_iter().for_each(|piece| condensed.feed(&condense(piece)));
        [plain.verdict(), condensed.verdict()] == [expected; 2]
    });
}

#[test]
fn hashes_and_names_come_back_from_their_spellings() {
    for_all(1000, 40, |bytes: Vec<u8>| {
        let hash = Hash::of(&bytes);
        let typed =
            format!(" cas:{}00 ", hash.to_string().to_uppercase().replace('1', "l").replace('0', "O"));
        Reference::from_argument(&typed).and_then(|reference| reference.hash()) == Some(hash)
            && unspell(&spell(&bytes)) == bytes
    });
}

#[test]
fn heads_do_not_depend_on_the_order_of_arrival() {
    for_all(60, 12, |(graph, seed): (Vec<Vec<u8>>, u64)| {
        let (mut blobs, mut hashes, mut parents_seen) = (Vec::new(), Vec::<String>::new(), BTreeSet::new());
        for (number, choices) in graph.iter().enumerate() {
            let parents = Vec::from_iter(
                choices
                    .iter()
                    .take(2)
                    .filter_map(|choice| hashes.get(usize::from(*choice) % (number + 1)))
                    .cloned(),
            );
            blobs.push(json!({ "dialect": "vnd.fjs.revision", "subject": "s", "parents": parents, "snapshot": "abc", "generation": number }).to_string());
            hashes.push(Hash::of(blobs[number].as_bytes()).to_string());
            parents_seen.extend(parents);
        }
        fastrand::Rng::with_seed(seed).shuffle(&mut blobs);
        let mut rig = Rig::default();
        blobs.iter().for_each(|blob| drop(rig.call("cas_add", json!({ "content": blob })).unwrap()));
        let heads = rig.call("evo_head", json!({ "subject": "s" })).unwrap();
        BTreeSet::from_iter(items(&heads["result"]).map(text)) == &BTreeSet::from_iter(hashes) - &parents_seen
    });
}

#[test]
fn framing_does_not_depend_on_read_boundaries() {
    for_all(100, 30, |(lines, lengths): (Vec<u8>, Vec<u8>)| {
        let kinds = [
            format!("{}\n", request(1, "ping", json!({ "x": "語" }))),
            format!("\u{feff}{}\r\n", request(2, "nothing", json!({}))),
            "\n".into(),
            "{\"broken\n".into(),
        ];
        let stream = String::from_iter(lines.iter().map(|kind| kinds[usize::from(*kind) % 4].as_str()));
        let mut rig = Rig::default();
        let pieces = Vec::from_iter(
            split(stream.as_bytes(), &lengths).into_iter().flat_map(|piece| rig.engine.send(piece)),
        );
        pieces == Rig::default().engine.send(stream.as_bytes())
            && pieces.len() == lines.iter().filter(|kind| *kind % 4 != 2).count()
    });
}

fn script(choices: &[u8]) -> String {
    let hash = Hash::of(b"text").to_string();
    let calls = [
        ("cas_add", json!({ "content": "text" })),
        ("cas_get", json!({ "hash": hash })),
        ("cas_list", json!({})),
        ("evo_add", json!({ "subject": "s", "parents": [], "content": "text" })),
        ("evo_head", json!({ "subject": "s" })),
        ("fcheap_save", json!({ "path": "." })),
        ("fcheap_list", json!({})),
        ("fcheap_vacuum", json!({})),
    ];
    let call = |(id, choice): (u64, &u8)| {
        calls
            .iter()
            .cycle()
            .nth(usize::from(*choice))
            .map(|(tool, arguments)| tool_call(id, tool, arguments.clone()))
    };
    [request(0, "initialize", initialize("2025-11-25"))]
        .into_iter()
        .chain((1..).zip(choices).filter_map(call))
        .map(|message| format!("{message}\n"))
        .collect()
}

/// Every effect of a run, as text. With `fault`, that part of the store fails.
fn effects_of(script: &str, fault: Option<serde_json::Value>) -> Vec<String> {
    let disk = Arc::new(SimulatedDisk::default());
    write_tree(&*disk, &work(""), &Tree::from([(b"file".into(), Item::File(0o644, b"text".into()))]));
    let stage = Arc::new(Stage::simulated(disk));
    stage.set(&serde_json::from_value(json!({ "fail": fault })).unwrap()).unwrap();
    let (mut engine, executor) = (Engine::new(State::new(settings(), [9; 32])), Executor::new(stage.world()));
    let (mut inputs, mut log) = (
        VecDeque::from([Input::Connected(STREAM), Input::Received(STREAM, script.to_owned().into())]),
        Vec::new(),
    );
    while let Some(input) = inputs.pop_front() {
        for effect in engine.step(input) {
            log.push(format!("{effect:?}"));
            match effect {
                Effect::Perform(ticket, request) => {
                    inputs.push_back(Input::Answered(ticket, executor.perform(request)))
                }
                Effect::Send(id, _) => inputs.push_back(Input::Sent(id)),
                _ => {}
            }
        }
    }
    log
}

#[test]
fn equal_inputs_give_equal_effects() {
    assert!(effects_of(&script(&[0, 5]), None).len() > 20);
    for_all(25, 10, |choices: Vec<u8>| {
        effects_of(&script(&choices), None) == effects_of(&script(&choices), None)
    });
}

#[test]
fn no_reply_holds_the_path_of_the_store_even_when_the_disk_fails() {
    for_all(100, 10, |(choices, on, at): (Vec<u8>, usize, usize)| {
        let (on, at) = (
            ["read", "list", "change"][on % 3],
            ["", "_stage", "_cairn/packs", "_cairn/stashes", "_cairn/cache"][at % 5],
        );
        let effects = effects_of(
            &script(&choices),
            Some(json!({ "on": on, "at": format!("store:{at}"), "error": "io" })),
        );
        let replies = Vec::from_iter(effects.iter().filter(|effect| effect.starts_with("Send")));
        replies.len() == choices.len() + 1
            && !replies.iter().any(|reply| reply.contains(STORE_PATH) || reply.contains("_cairn"))
    });
}
