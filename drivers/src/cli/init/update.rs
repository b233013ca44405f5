//! Bringing an entry that `init` wrote up to date, and keeping what the person has added to it.

use std::{env, path::Path};

use serde_json::Value;

use super::clients::HOOK_ENDING;

/// The same as [`HOOK_ENDING`], from when hooks had no replies. `init` brings such an entry up to date.
const SILENT_ENDING: &str = " >/dev/null 2>&1 || true";

/// Whether the text may hold a command that `init` wrote.
pub fn may_have_our_command(text: &str) -> bool {
    text.contains(HOOK_ENDING) || text.contains(SILENT_ENDING)
}

/// Whether it is one command that `init` wrote, for any binary and store.
pub fn is_our_command(hook: &Value) -> bool {
    let is_cairn = |program: &Path| {
        program.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"cairn"))
            || env::current_exe().is_ok_and(|own| own == program)
    };
    let command = hook["command"].as_str().or(hook["bash"].as_str()).unwrap_or_default();
    let words = command
        .strip_suffix(HOOK_ENDING)
        .or(command.strip_suffix(SILENT_ENDING))
        .and_then(shlex::split)
        .unwrap_or_default();
    matches!(&words[..], [program, verb, ..] if verb == "hook" && is_cairn(Path::new(program)))
}

/// The binary that the hooks in a file of settings, or in OpenCode's plugin, call.
pub fn program_in(text: &str) -> Option<String> {
    fn find(value: &Value) -> Option<String> {
        match value {
            _ if is_our_command(value) => {
                shlex::split(value["command"].as_str().or(value["bash"].as_str())?)?.into_iter().next()
            }
            Value::Array(items) => items.iter().find_map(find),
            Value::Object(fields) => fields.values().find_map(find),
            _ => None,
        }
    }
    match text.lines().find_map(|line| line.strip_prefix("const HOOK = ")) {
        Some(command) => {
            serde_json::from_str::<Vec<String>>(command.trim_end_matches(';')).ok()?.into_iter().next()
        }
        None => find(&super::json::parse(text).ok()??),
    }
}

/// Whether it is such a command, or a group that has one.
pub fn is_our_hook(entry: &Value) -> bool {
    is_our_command(entry) || entry["hooks"].as_array().is_some_and(|group| group.iter().any(is_our_command))
}

pub fn updated_hook(old: &Value, new: &Value) -> Value {
    let (mut updated, new) = (old.clone(), new.pointer("/hooks/0").unwrap_or(new));
    let at = old["hooks"].as_array().and_then(|group| group.iter().position(is_our_command));
    let hook = match at {
        Some(at) => &mut updated["hooks"][at],
        None => &mut updated,
    };
    for key in ["command", "bash"].into_iter().filter(|key| new.get(key).is_some()) {
        hook[key] = new[key].clone();
    }
    updated
}

/// Whether it is a server's entry with the arguments that `init` writes for some project.
pub fn is_our_server(entry: &Value, own: &Value) -> bool {
    let start = |server: &Value| Vec::from_iter(items(&server["args"]).into_iter().take(4));
    let [mcp, root, _, brief] = &start(own)[..] else { return false };
    matches!(&start(entry)[..], [a, b, _, d] if [a, b, d] == [mcp, root, brief])
}

fn items(list: &Value) -> Vec<Value> {
    list.as_array().cloned().unwrap_or_default()
}

pub fn updated_server(old: &Value, new: &Value) -> Value {
    let mut updated = if old.is_object() { old.clone() } else { new.clone() };
    updated["command"] = new["command"].clone();
    let (mut theirs, ours) = (items(&old["args"]), items(&new["args"]));
    for (flag, length) in [("mcp", 1), ("--root", 2), ("--brief", 1), ("--store", 2), ("--plain-schemas", 1)]
    {
        if let Some(at) = theirs.iter().position(|argument| argument == flag) {
            theirs.drain(at..theirs.len().min(at + length));
        }
    }
    updated["args"] = [ours, theirs].concat().into();
    for (name, reference) in new["env"].as_object().into_iter().flatten() {
        if !updated["env"].is_object() {
            updated["env"] = Value::Null;
        }
        if updated["env"][name].is_null() {
            updated["env"][name] = reference.clone();
        }
    }
    for name in items(&new["env_vars"]).into_iter().filter(|name| !items(&old["env_vars"]).contains(name)) {
        updated["env_vars"] = [items(&updated["env_vars"]), vec![name]].concat().into();
    }
    updated
}
