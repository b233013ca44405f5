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
    let stage = Arc::new(Stage::on(Arc::new(RealDisk::new(
        directory.path().join("store"),
        made("temp".into())?,
        &roots,
    )?)));
    let ((mut client, server), world) = (UnixStream::pair()?, stage.world());
    client.set_read_timeout(Some(std::time::Duration::from_secs(60)))?;
    let (mut replies, output) = (BufReader::new(client.try_clone()?).lines(), server.try_clone()?);
    let server = thread::spawn(move || {
        serve(State::new(start.settings.clone(), start.seed()), Executor::new(world), server, output)
    });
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

/// Whether `now` has all that `then` had. Descriptions and other prose for a model may be reworded.
fn keeps(then: &Value, now: &Value) -> bool {
    match (then, now) {
        (Value::Object(then), Value::Object(_)) => then.iter().all(|(key, value)| match key.as_str() {
            "description" | "instructions" => true,
            "tools" | "pages" if value.is_array() => {
                items(value).all(|then| items(&now[key]).any(|now| keeps(then, now)))
            }
            // Connect now leads to the line that a frame names, and its scores are no part of any promise.
            "matches" => {
                items(value).map(|lead| &lead["file"]).eq(items(&now[key]).map(|lead| &lead["file"]))
            }
            "count" if then.contains_key("pages") => true,
            "required" => items(&now[key]).all(|name| items(value).any(|earlier| earlier == name)),
            _ => keeps(value, &now[key]),
        }),
        (Value::Array(then), Value::Array(now)) => {
            then.len() == now.len() && then.iter().zip(now).all(|(then, now)| keeps(then, now))
        }
        (Value::String(then), Value::String(now)) => {
            match [then, now].map(|text| serde_json::from_str::<Value>(text)) {
                [Ok(then @ (Value::Object(_) | Value::Array(_))), Ok(now)] => keeps(&then, &now),
                _ => then == now,
            }
        }
        _ => then == now,
    }
}

/// A transcript of the first release is otherwise played with all later features off.
#[test]
fn with_every_feature_on_the_first_releases_replies_have_only_grown() -> Result<()> {
    let mut changed = Vec::new();
    for_each_transcript(|transcript| {
        let mut start = transcript.start();
        if std::mem::replace(&mut start.format, 2) == 1 {
            let text = transcript.to_string();
            let rest = Vec::from_iter(text.lines().filter(|line| !line.starts_with(r#"{"start""#)));
            let today = format!("{}\n{}", json!({ "start": start }), rest.join("\n"))
                .parse::<Transcript>()?
                .updated()?;
            for ((_, then), (_, now)) in transcript.exchanges().into_iter().zip(today.exchanges()) {
                let was_too_new = json!(then).to_string().contains("the store has format 2");
                let was_unindexed = json!(then).to_string().contains("No stash in this search is indexed");
                if !was_too_new && !was_unindexed && !keeps(&json!(then), &json!(now)) {
                    changed.push(format!("{}\n{}", json!(then), json!(now)));
                }
            }
        }
        Ok(())
    })?;
    assert!(changed.is_empty(), "{}", changed.join("\n\n"));
    Ok(())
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
