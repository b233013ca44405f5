use std::{
    collections::BTreeSet,
    fs,
    io::{BufRead, BufReader, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    sync::Arc,
    thread,
};

use anyhow::{Context, Result};
use cairn::{
    Transcript,
    internal::{Blocking, EventLoop, Executor, RealDisk, Stage},
};
use cairn_core::State;
use cairn_proofs::{
    client::{files_below, items, request, text},
    fuzz::TARGETS,
    rig::Rig,
};
use serde_json::{Value, json};

use crate::{assert_holds, home, in_repository};

fn for_each_transcript(mut check: impl FnMut(&Transcript) -> Result<()>) -> Result<()> {
    let files = files_below(&in_repository("fixtures/transcripts"))?;
    assert!(files.len() > 10);
    files.iter().try_for_each(|file| {
        check(&fs::read_to_string(file)?.parse()?).with_context(|| file.display().to_string())
    })
}

/// Plays it on a real disk, to a real driver behind a socket.
fn play(transcript: &Transcript, serve: fn(State, Executor, UnixStream, UnixStream)) -> Result<()> {
    let (directory, start) = (tempfile::tempdir()?, transcript.start());
    let made =
        |name: String| fs::create_dir(directory.path().join(&name)).map(|()| directory.path().join(name));
    let roots: Vec<_> = (0..start.settings.roots.len())
        .map(|number| made(format!("root{number}")))
        .collect::<Result<_, _>>()?;
    let mut disk = RealDisk::new(directory.path().join("store"), made("temp".into())?, &roots)?;
    disk.machine = made("machine".into())?;
    let stage = Arc::new(Stage::on(Arc::new(disk)));
    let ((mut client, server), world) = (UnixStream::pair()?, stage.world());
    client.set_read_timeout(Some(std::time::Duration::from_secs(60)))?;
    let (mut replies, output) = (BufReader::new(client.try_clone()?).lines(), server.try_clone()?);
    let server = thread::spawn(move || serve(start.engine(), Executor::new(world), server, output));
    let played = transcript.play(&stage, |message, expected| {
        client.write_all(message).expect("the server reads");
        replies.by_ref().take(expected).map(|line| line.expect("the server replies")).collect()
    })?;
    client.shutdown(Shutdown::Write)?;
    server.join().expect("the server ends cleanly");
    transcript.compare(&played)?;
    assert_eq!(replies.next().transpose()?, None, "a reply that nothing expects");
    Ok(())
}

#[test]
fn every_transcript_replays_in_memory() -> Result<()> {
    for_each_transcript(|transcript| Ok(transcript.replay()?))
}

#[test]
fn every_transcript_holds_under_the_blocking_driver() -> Result<()> {
    for_each_transcript(|transcript| {
        play(transcript, |state, executor, input, output| Blocking::new(state, executor).serve(input, output))
    })
}

#[test]
fn every_transcript_holds_under_the_mio_driver() -> Result<()> {
    for_each_transcript(|transcript| {
        play(transcript, |state, executor, input, output| {
            EventLoop::new(state, executor).unwrap().serve(input, output).unwrap()
        })
    })
}

#[test]
fn the_transcripts_call_every_tool() -> Result<()> {
    let mut called = BTreeSet::new();
    for_each_transcript(|transcript| {
        called.extend(
            transcript
                .to_string()
                .lines()
                .filter_map(|line| serde_json::from_str::<Value>(line).ok())
                .map(|line| text(&line["send"]["params"]["name"])),
        );
        Ok(())
    })?;
    let listed: Value = serde_json::from_str(
        &Rig::default().engine.send(format!("{}\n", request(1, "tools/list", json!({}))).as_bytes())[0],
    )?;
    assert_eq!(
        items(&listed["result"]["tools"]).filter(|tool| called.contains(&text(&tool["name"]))).count(),
        29
    );
    Ok(())
}

#[test]
fn a_recording_on_a_used_store_replays_and_shows_a_difference() -> Result<()> {
    let home = home()?;
    home.write("tree/log", "the old needle\n")?;
    let (hash, id) = (home.run("cas add tree/log")?, home.run("save tree --index")?);
    home.run("evo add --subject plan --content one")?;
    let mut client = home.serve(&["--record", "../session.jsonl"])?;
    client.call("cas_get", json!({ "hash": hash, "content": true }))?;
    client.call("evo_log", json!({ "subject": "plan" }))?;
    assert_holds(client.call("fcheap_search", json!({ "query": "needle" }))?, "old needle");
    home.write("tree/log", "the new needle\n")?;
    client.call("fcheap_save", json!({ "path": "tree" }))?;
    client.call("fcheap_restore", json!({ "stash_id": id, "target": "tree" }))?;
    client.call("fcheap_list", json!({}))?;
    client.input = None;
    client.process.wait()?;
    home.run("replay ../session.jsonl")?;

    let recorded = fs::read_to_string(home.path("session.jsonl"))?;
    fs::write(home.path("session.jsonl"), recorded.replace(r#""written":1"#, r#""written":7"#))?;
    assert_holds(home.refuse("replay ../session.jsonl")?, "-      \"written\": 7,\n+      \"written\": 1,");
    home.run("replay --update ../session.jsonl")?;
    home.run("replay ../session.jsonl").map(drop)
}

#[test]
fn the_inputs_kept_for_the_fuzzers_pass() -> Result<()> {
    for (name, target) in TARGETS {
        let inputs = files_below(&in_repository("fixtures/fuzz").join(name))?;
        assert!(!inputs.is_empty());
        inputs.iter().try_for_each(|input| fs::read(input).map(|bytes| target(&bytes)))?;
    }
    Ok(())
}
