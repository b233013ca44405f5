//! Reading a brief server's plain text back into the fields of a full result, so that one model holds both.

use serde_json::{Value, json};

use super::{
    surroundings::Surroundings,
    violation::{Check, Verdict},
};
use crate::client::items;

/// Of most of these, the model needs only the warnings.
pub fn can_read(tool: &str) -> bool {
    tool.starts_with("fcheap_") && tool != "fcheap_search"
        || matches!(tool, "cas_list" | "cas_diff" | "evo_list" | "evo_log" | "evo_merge")
}

pub fn read(around: &Surroundings, tool: &str, text: &str) -> Verdict<Value> {
    match tool {
        "fcheap_save" => read_save(around, text),
        "fcheap_restore" => {
            read_restore(text).ok_or_else(|| Check::Protocol.fails(format!("a restore says {text}")))
        }
        _ => Ok(json!({ "warnings": Vec::from_iter(warnings(text)) })),
    }
}

fn warnings(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(|line| line.strip_prefix("warning: ")).filter(|line| !is_rest_of_list(line))
}

/// A list of more than three ends so.
fn is_rest_of_list(line: &str) -> bool {
    line.starts_with("and ") && line.ends_with(" more")
}

/// The text has only the start of the id, so the manifest comes from the store.
fn read_save(around: &Surroundings, text: &str) -> Verdict<Value> {
    let manifest = around.manifest_of(text.lines().next().unwrap_or_default())?;
    let skipped = Vec::from_iter(items(&manifest["skipped"]).map(|path| json!({ "path": path })));
    let is_of_skipped = |line: &&str| !skipped.is_empty() && line.starts_with("skipped ");
    let warnings = Vec::from_iter(warnings(text).filter(|line| !is_of_skipped(line)));
    Ok(json!({ "manifest": manifest, "skipped": skipped, "warnings": warnings }))
}

fn read_restore(text: &str) -> Option<Value> {
    let counts = text.lines().find(|line| line.ends_with(" unchanged."))?;
    let mut counts = counts.split(' ').filter_map(|word| word.parse::<u64>().ok());
    let spared = text.lines().filter_map(|line| line.strip_prefix("Spared ")?.split_once(": "));
    let way_back = text.split_once(r#""stash_id":""#).and_then(|(_, rest)| rest.split('"').next());
    let (mut mismatches, mut others) = (Vec::new(), Vec::new());
    for warning in warnings(text) {
        match warning.strip_prefix("not restored: ") {
            Some(mismatch) => mismatches.push(mismatch),
            None => others.push(warning),
        }
    }
    Some(json!({
        "written": counts.next()?,
        "deleted": counts.next()?,
        "undo_stash_id": way_back,
        "left_alone": Vec::from_iter(spared.map(|(path, _)| json!({ "path": path }))),
        "mismatches": mismatches,
        "warnings": others,
        "lists_are_cut": text.lines().any(|line| is_rest_of_list(line.trim_start_matches("warning: "))),
    }))
}
