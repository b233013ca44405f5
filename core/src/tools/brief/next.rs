//! A next step, spelled as a call for a model and as a command for a person.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use serde_json::{Value, json};

use super::{Brief, Wording};
use crate::{
    engine::path::RelPath,
    stash::undo,
    tools::{NextAction, NextStep},
};

/// Nobody reads a step with more paths, and one with only some of them would do less than it says.
const SPELLED_PATHS: usize = 10;

impl Brief {
    /// It leaves out the steps that the reader has no way to take.
    pub(in crate::tools) fn next(self, wording: &Wording, steps: &[NextStep]) -> Self {
        let line = |step: &NextStep| {
            let spelling = if wording.is_for_model() { step.call(wording) } else { step.command() };
            // A name with a control code cannot be shown as it would have to be given.
            spelling
                .filter(|it| !it.contains(char::is_control))
                .map(|it| format!("To {}: {it}", step.purpose))
        };
        self.remarks(steps.iter().filter_map(line))
    }
}

impl NextStep {
    fn path(&self, path: &RelPath) -> String {
        format!("{}/{path}", self.project.as_deref().unwrap_or("."))
    }

    fn paths(&self, paths: &[RelPath]) -> Option<Vec<String>> {
        (paths.len() <= SPELLED_PATHS).then(|| paths.iter().map(|path| self.path(path)).collect())
    }

    pub(super) fn call(&self, wording: &Wording) -> Option<String> {
        let (tool, mut arguments) = match &self.action {
            NextAction::Show { change } => {
                ("timeline_show", json!({ "turn": change.turn(), "step": change.step() }))
            }
            NextAction::Recap { turn } => ("timeline_show", json!({ "turn": turn, "recap": true })),
            // No tool drops later edits, or says for the person that a change was theirs.
            NextAction::Rewind { .. } | NextAction::Decide { takes_back: false, .. } => return None,
            NextAction::Undo { change, paths } | NextAction::Decide { change, paths, .. } => {
                let all = matches!(self.action, NextAction::Decide { .. }).then_some(true);
                let (step, paths) = (change.step(), self.paths(paths)?);
                ("timeline_undo", json!({ "turn": change.turn(), "step": step, "paths": paths, "all": all }))
            }
            NextAction::UndoWithMarkers { change, paths } => {
                let (step, paths) = (change.step(), self.paths(paths)?);
                (
                    "timeline_undo",
                    json!({ "turn": change.turn(), "step": step, "paths": paths, "merge": true }),
                )
            }
            NextAction::Redo => ("timeline_undo", json!({ "redo": true })),
            NextAction::ListTurns { path } => ("timeline_list", json!({ "path": self.path(path) })),
            NextAction::Restore { stash_id, target, .. } => {
                ("fcheap_restore", json!({ "stash_id": wording.id(stash_id), "target": target }))
            }
            NextAction::Drop { ids } => {
                let ids = Vec::from_iter(ids.iter().map(|id| wording.id(id)));
                return Some(format!("fcheap_drop, for each of {}", json!(ids)));
            }
            NextAction::ListUndoStashes { remote } => {
                ("fcheap_list", json!({ "tool": undo::TOOL, "remote": remote }))
            }
            NextAction::ReadBlob { hash } => ("cas_read", json!({ "hash": wording.hash(hash) })),
            NextAction::Merge { subject, heads } => {
                let heads = Vec::from_iter(heads.iter().map(|head| wording.hash(head)));
                ("evo_merge", json!({ "subject": subject, "heads": heads }))
            }
            NextAction::AddRevision { subject, parents, is_tree } => {
                let (parents, result) =
                    (parents.map(|head| wording.hash(head)), if *is_tree { "snapshot" } else { "content" });
                ("evo_add", json!({ "subject": subject, "parents": parents, result: "…" }))
            }
            NextAction::ListNotes => ("evo_list", json!({})),
        };
        arguments["project"] = json!(self.project);
        let is_given = |value: &Value| !value.is_null() && *value != json!([]);
        arguments.as_object_mut()?.retain(|_, value| is_given(value));
        Some(format!("{tool} {arguments}"))
    }

    fn command(&self) -> Option<String> {
        let path_flags =
            |paths| Some(Vec::from_iter(self.paths(paths)?.iter().map(|it| format!("--path={it}"))));
        let (command, words) = match &self.action {
            NextAction::Show { change } => ("show", Vec::from([change.to_string()])),
            NextAction::Recap { turn } => ("show --recap", Vec::from([turn.to_string()])),
            NextAction::Undo { change, paths } => {
                let number = change.to_string().replace('@', "");
                ("undo", [Vec::from([number]), path_flags(paths)?].concat())
            }
            NextAction::Decide { change, paths, takes_back } => {
                let words = [
                    change.to_string().replace('@', ""),
                    if *takes_back { "--all" } else { "--keep" }.into(),
                ];
                ("undo", [words.into(), path_flags(paths)?].concat())
            }
            NextAction::UndoWithMarkers { change, paths } => {
                let words = [change.to_string().replace('@', ""), "--merge".into()];
                ("undo", [words.into(), path_flags(paths)?].concat())
            }
            NextAction::Redo => ("redo", Vec::new()),
            NextAction::Rewind { checkpoint, paths } => {
                ("rewind", [Vec::from([checkpoint.to_string()]), path_flags(paths)?].concat())
            }
            NextAction::ListTurns { path } => ("timeline", Vec::from([self.path(path)])),
            NextAction::Restore { stash_id, target, overwrites_git } => {
                let mut words = Vec::from([stash_id.to_string(), "--to".into(), target.clone()]);
                if *overwrites_git {
                    words.push("--overwrite-git".into());
                }
                ("restore", words)
            }
            NextAction::Drop { ids } => ("drop --force --", ids.iter().map(ToString::to_string).collect()),
            NextAction::ListUndoStashes { remote } => {
                let remote = remote.iter().map(|remote| format!("--remote={remote}"));
                ("list --tool", [undo::TOOL.into()].into_iter().chain(remote).collect())
            }
            NextAction::ReadBlob { hash } => ("cas get", Vec::from([hash.to_string(), "-".into()])),
            NextAction::Merge { subject, heads } => {
                let heads = heads.iter().flat_map(|head| ["--head".into(), head.to_string()]);
                ("evo merge", heads.chain(["--".into(), subject.clone()]).collect())
            }
            NextAction::AddRevision { subject, parents: [ours, theirs], is_tree } => {
                let parents = format!("{ours},{theirs}");
                let result = if *is_tree { ["--snapshot", "TREE"] } else { ["--content", "TEXT"] };
                let words = [["--parent", &parents], ["--subject", subject], result];
                ("evo add", words.as_flattened().iter().map(ToString::to_string).collect())
            }
            NextAction::ListNotes => ("evo list", Vec::new()),
        };
        let quoted = shlex::try_join(words.iter().map(String::as_str)).ok()?;
        Some(format!("cairn {command} {quoted}").trim_end().into())
    }
}
