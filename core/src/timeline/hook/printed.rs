//! What each client tells of a command's output, and how much of that it would send its model.

use alloc::{format, string::String};

use serde_json::Value;

use super::{payload::text, pruned::CUT};
use crate::{engine::effect::Exit, store::pack::recipe::count_newlines, timeline::Client};

/// Of a command that passes, Claude Code sends so much whole, and of a longer one a preview.
const CLAUDE_WHOLE_BYTES: u64 = 30_000;
const CLAUDE_PREVIEW_BYTES: u64 = 2300;
/// Of one that fails.
pub const CLAUDE_FAILURE_BYTES: u64 = 10_000;
/// Gemini sends so many characters of the start and of the end.
const GEMINI_ENDS: [usize; 2] = [8000, 32_000];

#[derive(Debug, Default)]
pub struct Printed {
    /// Without the client's own remarks.
    pub text: String,
    /// Where the client has put all of it, if `text` is only a part.
    pub file: Option<String>,
    /// Codex's, which has the exit status and more of the output.
    pub transcript: Option<String>,
    pub is_cut: bool,
    pub exit: Option<Exit>,
    pub leeway: Leeway,
}

/// What a hook can do about what the model gets.
#[derive(Debug, Default)]
pub enum Leeway {
    /// It can put something in the place of these bytes. `rest` is the client's part of the result, which has to stay.
    Replaceable { sent_bytes: u64, rest: Value },
    /// It can only add to it. The model misses what lies between so many first and last lines.
    Fixed { seen_lines: Option<[u64; 2]> },
    #[default]
    Unknown,
}

fn status(code: &Value) -> Option<Exit> {
    Some(Exit::Status(code.as_i64()?.try_into().ok()?))
}

fn line_count(text: &str) -> u64 {
    count_newlines(text.as_bytes())
}

impl Printed {
    /// `None` if the payload is not of a command that has run to its end.
    pub fn read(payload: &Value, client: Client) -> Option<Self> {
        let mut printed = match client {
            Client::Claude => {
                Self::of_claude(&payload["tool_response"]).or_else(|| Self::of_failure(&payload["error"]))
            }
            Client::Codex => Self::of_codex(payload),
            Client::Gemini => Self::of_gemini(payload.pointer("/tool_response/llmContent")?.as_str()?),
            Client::Copilot => Self::of_copilot(text(
                payload,
                &["/toolResult/textResultForLlm", "/tool_result/text_result_for_llm"],
            )?),
            Client::Cursor => Self::of_cursor(&serde_json::from_str(payload["tool_output"].as_str()?).ok()?),
            Client::OpenCode => Self::of_opencode(&payload["output"]),
        }?;
        printed.is_cut |= printed.text.ends_with(CUT);
        Some(printed)
    }

    fn of_claude(response: &Value) -> Option<Self> {
        let output = response["stdout"].as_str()?;
        if response["isImage"] == true || response["interrupted"] == true {
            return None;
        }
        let size = response["persistedOutputSize"].as_u64().unwrap_or(output.len() as u64);
        let sent_bytes = if size > CLAUDE_WHOLE_BYTES { CLAUDE_PREVIEW_BYTES } else { size };
        let mut rest = response.as_object()?.clone();
        rest.retain(|name, _| name != "stdout" && !name.starts_with("persistedOutput"));
        Some(Self {
            text: output.into(),
            file: response["persistedOutputPath"].as_str().map(String::from),
            // It takes some other statuses for a success too, and then says what they mean.
            exit: response["returnCodeInterpretation"].is_null().then_some(Exit::Status(0)),
            leeway: Leeway::Replaceable { sent_bytes, rest: rest.into() },
            ..Self::default()
        })
    }

    fn of_failure(error: &Value) -> Option<Self> {
        let rest = error.as_str()?.strip_prefix("Exit code ")?;
        let (code, output) = rest.split_once('\n').unwrap_or((rest, ""));
        let start = output.split_once(" characters truncated] ...").map(|(start, _)| start);
        Some(Self {
            text: output.into(),
            is_cut: start.is_some(),
            exit: Some(Exit::Status(code.parse().ok()?)),
            // What follows the cut need not be the end.
            leeway: Leeway::Fixed { seen_lines: start.map(|start| [line_count(start), 0]) },
            ..Self::default()
        })
    }

    fn of_codex(payload: &Value) -> Option<Self> {
        let response = payload["tool_response"].as_str()?;
        let shortened =
            response.strip_prefix("Warning: truncated output").and_then(|rest| rest.split_once("\n\n"));
        let ends = shortened.and_then(|(_, output)| output.split_once(" tokens truncated…"));
        Some(Self {
            text: shortened.map_or(response, |(_, output)| output).into(),
            transcript: payload["transcript_path"].as_str().map(String::from),
            is_cut: shortened.is_some(),
            leeway: Leeway::Fixed { seen_lines: ends.map(|(start, end)| [start, end].map(line_count)) },
            ..Self::default()
        })
    }

    fn of_gemini(content: &str) -> Option<Self> {
        let content = content.strip_prefix("<untrusted_context>\n").unwrap_or(content);
        let mut output = content.strip_prefix("Output: ")?;
        let mut exit = (!output.ends_with(CUT)).then_some(Exit::Status(0));
        while let Some((rest, remark)) = output.rsplit_once('\n') {
            match remark.split_once(": ").unwrap_or((remark, "")) {
                ("Exit Code", code) => exit = code.parse().ok().map(Exit::Status),
                ("Signal", signal) => exit = signal.parse().ok().map(Exit::Signal),
                ("Process Group PGID" | "Background PIDs" | "</untrusted_context>", _) => {}
                _ => break,
            }
            output = rest;
        }
        let [first, last] = GEMINI_ENDS;
        let seen_lines = (content.chars().count() > first + last).then(|| {
            let start = &output[..output.floor_char_boundary(first)];
            [start, &output[output.ceil_char_boundary(output.len().saturating_sub(last))..]].map(line_count)
        });
        let text = if output == "(empty)" { String::new() } else { output.into() };
        Some(Self { text, exit, leeway: Leeway::Fixed { seen_lines }, ..Self::default() })
    }

    fn of_copilot(result: &str) -> Option<Self> {
        let (output, remark) = result.rsplit_once("\n<shellId: ")?;
        let code = remark.strip_suffix('>')?.split_once(" completed with exit code ")?.1.parse().ok()?;
        let file = output.lines().next().and_then(|line| match line.split_once(" Original at ") {
            Some((said, rest)) if said.starts_with("Shell output was automatically compacted") => {
                rest.split("; ").next()
            }
            _ => Some(line.strip_prefix("Output too large to read at once")?.split_once("Saved to: ")?.1),
        });
        // The command could have printed that line itself, to have some other file read.
        let is_clients = |file: &&str| {
            let name = file.rsplit('/').next().unwrap_or_default();
            name.contains("-copilot-tool-output-") || name.starts_with("original-output-")
        };
        let rest = format!("<shellId: {remark}").into();
        Some(Self {
            text: output.into(),
            file: file.filter(is_clients).map(String::from),
            exit: Some(Exit::Status(code)),
            leeway: Leeway::Replaceable { sent_bytes: output.len() as u64, rest },
            ..Self::default()
        })
    }

    fn of_cursor(result: &Value) -> Option<Self> {
        let texts = ["output", "stdout", "stderr"].into_iter().filter_map(|name| result[name].as_str());
        let leeway = Leeway::Fixed { seen_lines: None };
        Some(Self { text: texts.collect(), exit: status(&result["exitCode"]), leeway, ..Self::default() })
    }

    fn of_opencode(result: &Value) -> Option<Self> {
        let (output, exit) = (result["output"].as_str()?, status(&result["metadata"]["exit"]));
        // One that was stopped has a remark of the client's, which says why.
        let (output, remark) = output.split_at(output.rfind("<shell_metadata>").unwrap_or(output.len()));
        let replaceable = Leeway::Replaceable { sent_bytes: output.len() as u64, rest: remark.into() };
        Some(Self {
            text: if output == "(no output)" { String::new() } else { output.into() },
            file: result["metadata"]["outputPath"].as_str().map(String::from),
            exit,
            leeway: if exit.is_some() || !remark.is_empty() { replaceable } else { Leeway::Unknown },
            ..Self::default()
        })
    }

    /// Whether the client lets its model have all of it.
    pub fn is_sent_whole(&self) -> bool {
        self.file.is_none() && !matches!(self.leeway, Leeway::Fixed { seen_lines: Some(_) })
    }

    /// Takes what the end of Codex's transcript says of the call with this id.
    pub fn complete(&mut self, transcript: &[u8], call: &str) {
        let mark = format!(r#""type":"CommandExecution","id":{}"#, Value::from(call));
        let line = transcript
            .rsplit(|byte| *byte == b'\n')
            .find(|line| memchr::memmem::find(line, mark.as_bytes()).is_some());
        let Some(event) = line.and_then(|line| serde_json::from_slice::<Value>(line).ok()) else { return };
        let item = &event["payload"]["item"];
        self.exit = status(&item["exit_code"]);
        if let Some(longer) =
            item["aggregated_output"].as_str().filter(|it| self.is_cut && it.len() > self.text.len())
        {
            (self.text, self.is_cut) = (longer.into(), longer.contains(" truncated"));
        }
    }
}
