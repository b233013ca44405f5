//! What a payload says of a tool call: the files that it edits, or the command that it runs.

use alloc::{
    collections::BTreeSet,
    format,
    string::{String, ToString},
    vec::Vec,
};

use jiff::SignedDuration;
use serde_json::Value;

use super::{
    payload::{name, text, working_directory},
    pruned::CUT,
};
use crate::{
    content::command::{Command, GitLists, Kind, Lasting, is_in},
    engine::{hash::Hash, json, limits::HOOK_TEXT_BYTES},
    timeline::{
        call::{Request, Task},
        whose::{
            Output,
            edit::{Description, Replacement},
        },
    },
};

/// Names of tools, in lower case. A subagent's tools have hooks of their own, so starting one writes nothing.
const READERS: &str = "read view glob grep rg ls list read_file read_many_files list_directory grep_search webfetch \
    web_fetch websearch web_search todowrite todoread update_todo report_intent task agent read_agent list_agents \
    read_bash list_bash stop_bash ask_user question skill lsp readlints semanticsearch sql";
const EDITORS: &str = "edit multiedit notebookedit write write_file replace create delete strreplace";
const SHELLS: &str = "bash shell run_shell_command monitor";
/// Each client puts something of its own before the name of a server's tool.
const OWN_FAMILIES: [&str; 4] = ["cas_", "evo_", "fcheap_", "timeline_"];

#[derive(Debug)]
pub struct ToolUse {
    /// The client's id for the call, or else a hash of its input.
    pub key: String,
    pub name: String,
    pub input: Input,
    pub output: Vec<String>,
    pub took: Option<SignedDuration>,
    pub task: Option<Task>,
    /// Whether the client was asked to run it in the background.
    pub is_detached: bool,
}

#[derive(Debug)]
pub enum Input {
    /// A tool of cairn's that writes no file, or says itself what it wrote.
    Cairn,
    Edits(Vec<FileEdit>),
    Command {
        line: String,
        directory: String,
        command: Command,
    },
    /// Any other tool, with the texts among its arguments.
    Other(Vec<String>),
}

#[derive(Debug)]
pub struct FileEdit {
    /// Absolute.
    pub path: String,
    pub description: Description,
    /// The file as the tool found it.
    pub original: Option<String>,
}

fn first<'a>(payload: &'a Value, pointers: &[&str]) -> &'a Value {
    pointers.iter().find_map(|pointer| payload.pointer(pointer)).unwrap_or(&Value::Null)
}

fn texts_in(value: &Value, texts: &mut Vec<String>) {
    match value {
        Value::String(text) => texts.push(text[..text.floor_char_boundary(HOOK_TEXT_BYTES)].into()),
        Value::Array(items) => items.iter().for_each(|item| texts_in(item, texts)),
        Value::Object(fields) => fields.values().for_each(|field| texts_in(field, texts)),
        _ => {}
    }
}

/// It may be empty. `None` if it was too long to be kept whole.
fn whole_text(value: &Value, pointers: &[&str]) -> Option<String> {
    let text = pointers.iter().find_map(|pointer| value.pointer(pointer)?.as_str())?;
    (!text.ends_with(CUT)).then(|| text.into())
}

fn absolute(payload: &Value, path: &str) -> Option<String> {
    if path.starts_with('/') {
        Some(path.into())
    } else {
        Some(format!("{}/{path}", working_directory(payload)?))
    }
}

impl ToolUse {
    /// `None` if it only reads. `implied` is the tool of an event that names none.
    pub fn read(payload: &Value, implied: &str, home: Option<&str>) -> Option<Self> {
        let names = ["/tool_name", "/toolName", "/input/tool", "/event/properties/part/tool"];
        let name_given = name(payload, &names).unwrap_or_else(|| implied.into());
        let tool = name_given.to_lowercase();
        let inputs = [
            "/tool_input",
            "/toolArgs",
            "/input/args",
            "/output/args",
            "/event/properties/part/state/input",
            "",
        ];
        let arguments = first(payload, &inputs);
        let results = ["/tool_response", "/toolResult", "/tool_result", "/tool_output", "/error", "/output"];
        let result = first(payload, &results);
        let input = match tool.as_str() {
            tool if is_in(READERS, tool) => return None,
            tool if is_own(tool) => Some(Input::Cairn),
            tool if is_in(SHELLS, tool) => command(payload, arguments, home),
            // Copilot gives a patch the name of Claude Code's tool for edits.
            tool if tool == "apply_patch" || tool == "edit" && arguments.is_string() => {
                patch(payload, arguments)
            }
            tool if is_in(EDITORS, tool) => edit(payload, tool, arguments, result),
            _ => None,
        };
        let input = input.unwrap_or_else(|| {
            let mut texts = Vec::new();
            texts_in(arguments, &mut texts);
            Input::Other(texts)
        });
        let mut output = Vec::new();
        match &input {
            Input::Command { command, .. } if command.kind == Kind::Reads && !command.calls_undo => {
                return None;
            }
            Input::Command { .. } | Input::Other(_) => texts_in(result, &mut output),
            Input::Cairn | Input::Edits(_) => {}
        }
        let id = name(payload, &["/tool_use_id", "/input/callID", "/event/properties/part/callID"]);
        let took = first(payload, &["/duration_ms", "/duration"]).as_i64().map(SignedDuration::from_millis);
        let is_detached = tool == "monitor"
            || [&arguments["run_in_background"], &arguments["is_background"]].contains(&&Value::Bool(true))
            || arguments["mode"] == "async";
        Some(Self {
            key: id.unwrap_or_else(|| format!("{:.12}", Hash::of(json::to_string(arguments).as_bytes()))),
            task: task(&input, is_detached, result),
            is_detached,
            name: name_given,
            input,
            output,
            took,
        })
    }

    /// What it wants of cairn.
    pub fn request(&self) -> Option<Request> {
        match &self.input {
            Input::Cairn if self.name.ends_with("undo") => Some(Request::UndoTool),
            Input::Cairn => Some(Request::OtherTool),
            Input::Command { command, .. } if command.calls_undo => Some(Request::UndoCommand),
            _ => None,
        }
    }

    /// What it has done that no undo takes back.
    pub fn lasting(&self) -> BTreeSet<Lasting> {
        let Input::Command { command, .. } = &self.input else { return BTreeSet::new() };
        command.lasting.iter().copied().filter(|it| !it.is_denied_by(&self.output.join("\n"))).collect()
    }

    /// What may name the files that it wrote. Its relative paths start from one of the `directories`.
    pub fn output(&self, directories: Vec<String>) -> Option<Output<'_>> {
        let (given, git_lists) = match &self.input {
            Input::Command { line, command, .. } => (core::slice::from_ref(line), command.git_lists),
            Input::Other(texts) => (texts.as_slice(), GitLists::default()),
            Input::Cairn | Input::Edits(_) => return None,
        };
        Some(Output {
            texts: given.iter().chain(&self.output).map(String::as_str).collect(),
            directories,
            git_lists,
        })
    }
}

fn is_own(tool: &str) -> bool {
    let own_name = tool.split_once("cairn").map(|(_, rest)| rest).or_else(|| tool.strip_prefix("mcp:"));
    own_name.is_some_and(|name| {
        OWN_FAMILIES.iter().any(|family| name.contains(family)) && !name.ends_with("restore")
    })
}

fn command(payload: &Value, arguments: &Value, home: Option<&str>) -> Option<Input> {
    let line = text(arguments, &["/command"])?;
    let directory = match text(arguments, &["/workdir", "/working_directory", "/dir_path"]) {
        Some(directory) => absolute(payload, directory)?,
        None => working_directory(payload)?.into(),
    };
    Some(Input::Command { command: Command::read(line, &directory, home), line: line.into(), directory })
}

fn task(input: &Input, is_detached: bool, result: &Value) -> Option<Task> {
    let Input::Command { command, .. } = input else { return None };
    let said = text(result, &["/textResultForLlm", "/text_result_for_llm"]).unwrap_or_default();
    let is_left_running = command.is_background
        || is_detached
        || said.lines().next_back().is_some_and(|last| last.starts_with("<command with shellId"));
    name(result, &["/backgroundTaskId", "/taskId"])
        .map(Task::Tracked)
        .or(is_left_running.then_some(Task::Untracked))
}

fn edit(payload: &Value, tool: &str, arguments: &Value, result: &Value) -> Option<Input> {
    let path = absolute(payload, text(arguments, &["/file_path", "/filePath", "/path", "/notebook_path"])?)?;
    let replacement = |edit: &Value| {
        Some(Replacement {
            old: whole_text(edit, &["/old_string", "/oldString", "/old_str"])?,
            new: whole_text(edit, &["/new_string", "/newString", "/new_str"])?,
            is_everywhere: ["replace_all", "replaceAll", "allow_multiple"]
                .iter()
                .any(|flag| edit[flag] == true),
        })
    };
    let edits = arguments["edits"].as_array().map_or(core::slice::from_ref(arguments), Vec::as_slice);
    let description = match whole_text(arguments, &["/content", "/file_text"]) {
        _ if tool == "delete" => Some(Description::Deletion),
        Some(content) => Some(Description::Content(content)),
        None => edits.iter().map(replacement).collect::<Option<_>>().map(Description::Replacements),
    };
    let original = whole_text(result, &["/originalFile", "/original_file", "/returnDisplay/originalContent"]);
    Some(Input::Edits(Vec::from([FileEdit {
        path,
        description: description.unwrap_or(Description::Unknown),
        original,
    }])))
}

/// Reads the format of Codex's `apply_patch`, which has no line numbers.
fn patch(payload: &Value, arguments: &Value) -> Option<Input> {
    let (patch, mut edits) =
        (whole_text(arguments, &["/command", "/patchText", "/input", ""])?, Vec::<FileEdit>::new());
    for line in patch.lines() {
        let header = line.trim().strip_prefix("*** ").and_then(|header| header.split_once(": "));
        let (path, description) = match header {
            Some(("Add File", path)) => (path, Description::Content(String::new())),
            Some(("Update File", path)) => (path, Description::Replacements(Vec::new())),
            Some(("Delete File", path)) => (path, Description::Deletion),
            Some(("Move to", path)) => {
                edits.last_mut()?.description = Description::Deletion;
                (path, Description::Unknown)
            }
            _ => {
                if let Some(edit) = edits.last_mut() {
                    add_line(&mut edit.description, line);
                }
                continue;
            }
        };
        edits.push(FileEdit { path: absolute(payload, path)?, description, original: None });
    }
    (!edits.is_empty()).then_some(Input::Edits(edits))
}

fn add_line(description: &mut Description, line: &str) {
    let (sign, text) = line.split_at_checked(1).unwrap_or((" ", line));
    let text = text.to_string() + "\n";
    match description {
        Description::Content(content) if sign == "+" => *content += &text,
        Description::Replacements(hunks) if sign != "*" => {
            if sign == "@" || hunks.is_empty() {
                hunks.push(Replacement::default());
            }
            let Some(hunk) = hunks.last_mut() else { return };
            if matches!(sign, " " | "-") {
                hunk.old += &text;
            }
            if matches!(sign, " " | "+") {
                hunk.new += &text;
            }
        }
        _ => {}
    }
}
