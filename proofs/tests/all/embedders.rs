//! The embedders behind HTTP, against servers that behave as real ones are documented to.

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use cairn::internal::stand_in_vector;
use cairn_proofs::client::{Home, items, text};
use jiff::{Timestamp, fmt::rfc2822::DateTimePrinter};
use serde_json::{Value, json};

use crate::{
    assert_holds, home,
    mock_server::{MockServer, Request, Response},
};

fn inputs(request: &Request) -> Vec<String> {
    items(&request.body["input"]).map(text).collect()
}

fn sent(server: &MockServer) -> Vec<String> {
    server.requests().iter().flat_map(inputs).collect()
}

/// An answer in both Ollama's form and OpenAI's.
fn vectors(request: &Request) -> Response {
    let vectors = Vec::from_iter(inputs(request).iter().map(|input| stand_in_vector(input)));
    let data =
        vectors.iter().enumerate().map(|(index, vector)| json!({ "index": index, "embedding": vector }));
    Response::new(200, json!({ "data": Value::from_iter(data), "embeddings": vectors }).to_string())
}

fn serve(
    home: &Home,
    embedder: &str,
    answer: impl FnMut(&Request) -> Response + Send + 'static,
) -> Result<MockServer> {
    let server = MockServer::start(answer)?;
    home.run(&format!("config set embedder {embedder}"))?;
    home.run(&format!("config set {}_url {}", embedder.to_lowercase(), server.url))?;
    Ok(server)
}

#[test]
fn flagged_content_sends_nothing_to_a_remote_embedder() -> Result<()> {
    let home = home()?;
    let server = serve(&home, "OpenAI", vectors)?;
    home.write("flagged/notes.py", "harmless words about a timeout\n")?;
    home.write("flagged/keys", format!("id = AKIA{}\n", "A".repeat(16)))?;
    home.write("clean/client.py", "def timeout(): pass\n")?;
    for line in
        ["save flagged --name scanned", "save flagged --name unscanned --no-scan", "save clean --name clean"]
    {
        home.run(line)?;
    }
    for line in [
        "analyze scanned",
        "analyze unscanned",
        "connect clean flagged --mode semantic",
        "connect scanned clean --mode semantic",
    ] {
        assert_holds(home.refuse(line)?, "allow_remote_secrets");
    }
    assert_holds(&home.json("save flagged --index")?["index_error"], "allow_remote_secrets");
    assert_holds(&home.json("connect clean flagged")?["warning"], "allow_remote_secrets");
    assert!(server.requests().is_empty());

    assert_eq!(home.json("analyze clean")?["vectors_pending"], 0);
    assert_eq!(home.json("search timing")?[0]["source"], "hybrid");
    home.run("config set allow_remote_secrets true")?;
    home.run("analyze scanned")?;
    assert_holds(sent(&server).concat(), "harmless");
    home.run("analyze unscanned")?;
    assert!(server.requests().is_empty(), "equal content was embedded twice");
    Ok(())
}

#[test]
fn each_model_gets_the_prefixes_that_it_was_trained_with() -> Result<()> {
    let home = home()?;
    let server = serve(&home, "ollama", vectors)?;
    home.write("tree/note", "the body")?;
    home.run("save tree")?;
    for (model, expected) in [
        ("nomic-embed-text:v1.5", ["search_document: the body", "search_query: wanted"]),
        ("intfloat/Multilingual-E5-Large", ["passage: the body", "query: wanted"]),
        ("snowflake-arctic-embed2", ["the body", "query: wanted"]),
        ("team-e5/granite5", ["the body", "wanted"]),
    ] {
        home.run(&format!("config set embed_model {model}"))?;
        home.run("analyze latest")?;
        home.run("search wanted")?;
        assert_eq!(sent(&server), expected);
    }
    Ok(())
}

#[test]
fn every_word_reaches_a_model_with_a_short_context() -> Result<()> {
    const CONTEXT: usize = 500;
    let home = home()?;
    let fits = |request: &Request| inputs(request).iter().all(|input| input.len() <= CONTEXT);
    let server =
        serve(&home, "ollama", move |request| match fits(request) || request.body["truncate"] != false {
            true => vectors(request),
            false => Response::new(400, "the input length exceeds the context length"),
        })?;
    let words = Vec::from_iter((0..1200).map(|number| format!("wörd{number}")));
    home.write("tree/long", words.join(" "))?;
    let indexed = home.json("save tree --index")?["indexed"].take();
    assert_eq!((&indexed["vectors_pending"], &indexed["embed_warning"]), (&json!(0), &Value::Null));
    let read =
        Vec::from_iter(server.requests().into_iter().filter(fits).flat_map(|request| inputs(&request)));
    let read = BTreeSet::from_iter(read.iter().flat_map(|input| input.split(' ')));
    assert_eq!(words.iter().find(|word| !read.contains(word.as_str())), None);
    assert_eq!(home.json(&format!("search {}", words[..200].join(" ")))?[0]["source"], "hybrid");
    Ok(())
}

#[test]
fn a_text_that_is_refused_holds_up_no_other() -> Result<()> {
    let home = home()?;
    let server = serve(&home, "openai", |request| match inputs(request).concat().contains("poison") {
        true => Response::new(400, "bad input"),
        false => vectors(request),
    })?;
    for number in 0..20 {
        home.write(format!("tree/{number}"), format!("harmless text number {number}"))?;
    }
    home.write("tree/bad", "poison")?;
    let indexed = home.json("save tree --index")?["indexed"].take();
    assert_eq!(indexed["vectors_pending"], 0);
    assert_holds(&indexed["embed_warning"], "refused part of 1 of the passages");
    server.requests();
    home.run("analyze latest")?;
    assert!(server.requests().is_empty(), "it was sent again");
    assert_eq!(items(&home.json("search harmful --mode semantic --limit 30")?).count(), 20);
    assert_eq!(
        home.json("search POISON --mode semantic --limit 30")?.to_string().matches("\"bad\"").count(),
        1
    );
    Ok(())
}

#[test]
fn a_server_that_refuses_everything_costs_no_passage_its_vector() -> Result<()> {
    for (status, requests) in [(400, 2), (401, 1)] {
        let home = home()?;
        let server = serve(&home, "openai", move |_| Response::new(status, "no such model"))?;
        home.write("tree/note", "the body")?;
        let indexed = home.json("save tree --index")?["indexed"].take();
        assert_holds(&indexed["embed_error"], "no such model");
        assert_eq!((&indexed["vectors_pending"], server.requests().len()), (&json!(1), requests));
    }
    Ok(())
}

#[test]
fn no_request_comes_before_the_time_in_retry_after() -> Result<()> {
    let as_date =
        |time| DateTimePrinter::new().timestamp_to_rfc9110_string(&Timestamp::try_from(time).unwrap());
    let busy = |after: String| Response::new(429, "slow down").with(format!("Retry-After: {after}"));
    for is_date in [false, true] {
        let (home, mut is_first) = (home()?, true);
        let server = serve(&home, "openai", move |request| match std::mem::take(&mut is_first) {
            // A date has whole seconds.
            true if is_date => busy(as_date(SystemTime::now() + Duration::from_secs(2)).unwrap()),
            true => busy("1".into()),
            false => vectors(request),
        })?;
        assert_eq!(home.json("doctor")?["store"]["embedder_dimensions"], 64);
        let requests = server.requests();
        assert!(requests[1].time.duration_since(requests[0].time)? >= Duration::from_secs(1));
    }

    let home = home()?;
    let server = serve(&home, "openai", move |_| busy("3600".into()))?;
    home.write("tree/note", "the body")?;
    let mut client = home.serve(&[])?;
    for _ in 0..2 {
        let saved = client.call("fcheap_save", json!({ "path": "tree", "index": true }))?;
        assert_holds(&saved["indexed"]["embed_error"], "asks for no request in the next 3");
    }
    assert_eq!(server.requests().len(), 1);
    Ok(())
}

#[test]
fn a_gateway_is_found_at_whatever_path_it_has() -> Result<()> {
    for (given, endpoint) in [
        ("", "/v1/embeddings"),
        ("/v1/", "/v1/embeddings"),
        ("/v1beta/openai", "/v1beta/openai/embeddings"),
        ("/api/v4/embeddings", "/api/v4/embeddings"),
        ("/deployments/small?api-version=1", "/deployments/small/embeddings?api-version=1"),
        ("/proxy", "/proxy/v1/embeddings"),
        ("/embeddings", "/v1/embeddings"),
    ] {
        let home = home()?;
        let server = serve(&home, "openai", move |request| match request.target == endpoint {
            true => vectors(request),
            false => Response::new(404, ""),
        })?;
        home.run(&format!("config set openai_url {}{given}", server.url))?;
        assert_eq!(home.json("doctor")?["store"]["embedder_dimensions"], 64, "{given}");
    }
    Ok(())
}
