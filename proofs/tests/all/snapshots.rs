use std::sync::Arc;

use cairn::internal::{InMemory, Stage};
use cairn_core::{Settings, State};
use cairn_proofs::client::{initialize, items, request, text};
use insta::assert_json_snapshot;
use serde_json::{Value, json};

const REVISIONS: [&str; 5] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"];

/// The reply to the opening, and a way to ask more in the same revision.
fn open(revision: &'static str, settings: Settings) -> (Value, impl FnMut(&str, Value) -> Value) {
    let mut engine =
        InMemory::new(State::new(settings, [0; 32]), Arc::new(Stage::simulated(Arc::default())).world());
    let is_modern = revision == REVISIONS[4];
    let mut ask = move |method: &str, mut params: Value| {
        if is_modern {
            params["_meta"] = json!({ "io.modelcontextprotocol/protocolVersion": revision, "io.modelcontextprotocol/clientCapabilities": {} });
        }
        let line = if method.is_empty() { "{broken".into() } else { request(1, method, params).to_string() };
        serde_json::from_str::<Value>(&engine.send(format!("{line}\n").as_bytes())[0]).unwrap()
    };
    (if is_modern { ask("server/discover", json!({})) } else { ask("initialize", initialize(revision)) }, ask)
}

#[test]
fn the_handshake_and_the_errors_of_each_revision() {
    for revision in REVISIONS {
        let (opening, mut ask) = open(revision, Settings::default());
        assert_json_snapshot!(format!("handshake-{revision}"), opening);
        let errors = [
            ask("", json!({})),
            ask("no/such/method", json!({})),
            ask("tools/call", json!({ "name": "no_such_tool" })),
            ask("tools/call", json!({ "name": "cas_get", "arguments": { "hash": 7 } })),
            ask("tools/call", json!({ "name": "cas_get", "arguments": [] })),
            ask("tools/list", json!({ "cursor": "x" })),
            ask("resources/read", json!({ "uri": "cas:abc" })),
            ask("prompts/get", json!({ "name": "investigate_stash" })),
        ];
        assert_json_snapshot!(format!("errors-{revision}"), errors);
    }
}

/// One revision's list is kept whole. The others must equal it, apart from what their snapshots show.
#[test]
fn the_tools_of_each_revision() {
    let list = |revision| open(revision, Settings::default()).1("tools/list", json!({}));
    let whole = list(REVISIONS[3]);
    assert_json_snapshot!("tools", whole["result"]["tools"]);
    for revision in REVISIONS {
        let mut reply = list(revision);
        assert!(reply.to_string().len() < 30_000);
        for (own, tool) in items(&reply["result"]["tools"]).zip(items(&whole["result"]["tools"])) {
            assert!(own.as_object().unwrap().iter().all(|(key, value)| tool[key] == *value));
        }
        let tools = reply["result"]["tools"].take();
        reply["result"]["tools"] = json!({ "count": items(&tools).count(), "keys": Vec::from_iter(tools[0].as_object().unwrap().keys()) });
        assert_json_snapshot!(format!("tools-{revision}"), reply);
    }
}

#[test]
fn flags_narrow_what_is_offered() {
    let listed = |edit: fn(&mut Settings)| {
        let mut settings = Settings::default();
        edit(&mut settings);
        open(REVISIONS[3], settings).1("tools/list", json!({}))["result"]["tools"].take()
    };
    let plain = listed(|settings| settings.plain_schemas = true).to_string();
    assert!(
        !["$ref", "$defs", "anyOf", "oneOf", "allOf", "\"format\"", "\"null\""]
            .iter()
            .any(|word| plain.contains(word))
    );
    let reading = listed(|settings| settings.read_only = true);
    assert_eq!(
        items(&reading).filter(|tool| tool["annotations"]["readOnlyHint"] == true).count(),
        items(&reading).count()
    );
    assert_eq!(items(&reading).count(), 17);
    let histories = listed(|settings| settings.families = vec![cairn_core::Family::Evo]);
    assert_eq!(
        Vec::from_iter(items(&histories).map(|tool| text(&tool["name"]))),
        ["evo_list", "evo_head", "evo_revision", "evo_add", "evo_log", "evo_merge"]
    );
}
