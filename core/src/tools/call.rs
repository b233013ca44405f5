//! One call of a tool, from its arguments to its reply in either form.

use alloc::{boxed::Box, format, string::String, vec::Vec};

use serde_json::{Map, Value};

use super::{
    Arguments, Block, Reply, Tool, ToolError,
    brief::{Brief, Reader, Wording},
    registry::{Rendered, Work},
    schema,
};
use crate::engine::{json, limits::BRIEF_PAGE_BYTES, settings::Settings, task::Context};

pub type Teller<T> = fn(&T, &Wording) -> Brief;

/// A longer call is not spelled out again.
const REPEATED_BYTES: usize = 360;

/// These clients give a model `structuredContent` in place of the blocks, and so would lose an image.
const SHOW_ONLY_STRUCTURE: [&str; 2] = ["codex-mcp-client", "opencode"];

fn is_picture(block: &Block) -> bool {
    block.0["type"] == "image"
}

pub fn prepare<T: Tool>(
    settings: &Settings,
    schema: &Value,
    arguments: Arguments,
    tell: Option<Teller<T::Output>>,
) -> Result<Work<Rendered>, ToolError> {
    if let Some(missed) = schema::missed_guard(schema, T::GUARDS, &arguments) {
        return Err(ToolError::invalid_arguments(missed));
    }
    let stray = schema::unknown_argument(schema, &arguments);
    let repeat = match (tell.filter(|_| settings.brief), &stray) {
        (Some(_), Some(stray)) => return Err(ToolError::invalid_arguments(stray)),
        (tell, _) => tell.map(|tell| (tell, Repeat::of(T::NAME, &arguments))),
    };
    let mut arguments = schema::forgive(schema, arguments);
    T::adapt_call(&mut arguments, settings)?;
    if !T::KEEPS_BLANKS {
        schema::drop_blanks(schema, &mut arguments);
    }
    let call: T = schema::parse(arguments)?;
    let call = if repeat.is_some() { call.abridged() } else { call };
    Ok(Box::new(|cx: Context| {
        Box::pin(async move {
            let reply = call.run(&cx).await?;
            let (content, is_error) = (reply.content(), reply.is_error());
            let Some((tell, repeat)) = repeat else {
                let mut rendered = full(T::NAME, content, json::to_value(&reply), is_error, stray);
                let hides_blocks =
                    cx.terms().author.as_deref().is_some_and(|client| SHOW_ONLY_STRUCTURE.contains(&client));
                rendered.structured.take_if(|_| hides_blocks && rendered.content.iter().any(is_picture));
                return Ok(rendered);
            };
            let wording = Wording { now: cx.now().await.map_err(ToolError::io)?, reader: Reader::Model };
            Ok(repeat.brief(tell(&reply, &wording), content, is_error))
        })
    }))
}

/// The text of a reply gains a warning only if it is a JSON object of cairn's own. fjs's are fixed to the byte.
fn full(
    tool: &str,
    mut content: Vec<Block>,
    reply: Value,
    is_error: bool,
    stray: Option<String>,
) -> Rendered {
    let mut structured = match reply {
        object @ Value::Object(_) => object,
        other => Map::from_iter([("result".into(), other)]).into(),
    };
    if let Some(stray) = stray {
        let is_text_too = !matches!(tool, "cas_get" | "evo_revision")
            && content.first() == Some(&Block::text(json::to_string(&structured)));
        let earlier =
            structured["warning"].as_str().map(|earlier| format!("{earlier}; ")).unwrap_or_default();
        structured["warning"] = format!("{earlier}ignored the {stray}").into();
        if is_text_too {
            content[0] = Block::text(json::to_string(&structured));
        }
    }
    Rendered { content, structured: Some(structured), is_error }
}

/// What it takes to say how a call goes on.
struct Repeat {
    tool: &'static str,
    arguments: Option<Arguments>,
    asks_for_more: bool,
}

impl Repeat {
    fn of(tool: &'static str, arguments: &Arguments) -> Self {
        let asks_for_more = match tool {
            "cas_get" | "fcheap_docs" => true,
            _ => arguments.contains_key("budget"),
        };
        let is_short = json::to_string(arguments).len() <= REPEATED_BYTES;
        Self { tool, arguments: is_short.then(|| arguments.clone()), asks_for_more }
    }

    fn next_call(&self, cursor: &str) -> String {
        let Some(mut arguments) = self.arguments.clone() else {
            return format!("more: the same call with \"cursor\":{}", json::to_string(cursor));
        };
        arguments.insert("cursor".into(), cursor.into());
        format!("more: {} {}", self.tool, json::to_string(&arguments))
    }

    /// Of the `full` reply, only its pictures are kept.
    fn brief(self, brief: Brief, full: Vec<Block>, is_error: bool) -> Rendered {
        const CUT: &str = "\n… cut at 8 KiB";
        let mut text = brief.into_text(|cursor| self.next_call(cursor));
        if text.len() > BRIEF_PAGE_BYTES && !self.asks_for_more {
            text.replace_range(text.floor_char_boundary(BRIEF_PAGE_BYTES - CUT.len()).., CUT);
        }
        let pictures = full.into_iter().filter(is_picture);
        let content = [Block::text(text)].into_iter().chain(pictures).collect();
        Rendered { content, structured: None, is_error }
    }
}
