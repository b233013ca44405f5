//! Adding entries to JSON that may have comments, and taking them out again. Text is only spliced in or out, so all
//! the rest stays to the byte.
//!
//! jsonc-parser's own editor (its CST) does not keep the bytes: when it appends to an object, it spreads one that is on
//! a single line over several, and drops the blank lines inside its braces.

use std::ops::Range;

use jsonc_parser::{
    CollectOptions, ParseOptions, ast::Value as Node, common::Ranged, parse_to_ast, tokens::Token,
};
use serde::Serialize;
use serde_json::{Value, json, ser::PrettyFormatter};

use super::{
    receipt::Originals,
    update::{is_our_command, is_our_hook, updated_hook, updated_server},
};

type Result<T> = std::result::Result<T, String>;

pub enum Addition {
    /// An element of the array at `path`.
    Hook { path: Vec<String>, value: Value },
    /// The value at `path`.
    Server { path: Vec<String>, value: Value },
}

impl Addition {
    /// That of the array or object that holds it.
    fn container(&self) -> &[String] {
        match self {
            Self::Hook { path, .. } => path,
            Self::Server { path, .. } => &path[..path.len() - 1],
        }
    }

    /// What stands in its place.
    pub fn found_in(&self, text: &str) -> Result<Option<Value>> {
        let mut container = Container::deepest(text, self.container())?;
        Ok(container.position(self).map(|at| container.members.swap_remove(at).value))
    }
}

struct Member {
    name: Option<String>,
    whole: Range<usize>,
    value_start: usize,
    value: Value,
    comma: Option<usize>,
}

/// An array or an object.
struct Container {
    /// How many names lead to it.
    depth: usize,
    is_array: bool,
    /// With its brackets.
    range: Range<usize>,
    members: Vec<Member>,
}

pub fn parse(text: &str) -> Result<Option<Value>> {
    let parsed = parse_to_ast(text, &CollectOptions::default(), &ParseOptions::default());
    Ok(parsed.map_err(|error| error.to_string())?.value.map(Value::from))
}

/// In an array, the name is a position.
fn child<'a, 'b>(node: &'b Node<'a>, name: &str) -> Option<&'b Node<'a>> {
    match node {
        Node::Array(array) => array.elements.get(name.parse::<usize>().ok()?),
        _ => node.as_object()?.properties.iter().rfind(|it| it.name.as_str() == name).map(|it| &it.value),
    }
}

impl Container {
    /// The last one on the way along `path` that exists.
    fn deepest(text: &str, path: &[String]) -> Result<Self> {
        let options = CollectOptions { tokens: true, ..CollectOptions::default() };
        let parsed =
            parse_to_ast(text, &options, &ParseOptions::default()).map_err(|error| error.to_string())?;
        let (mut node, mut depth) = (parsed.value.as_ref().ok_or("it is empty")?, 0);
        while let Some(next) = path.get(depth).and_then(|name| child(node, name)) {
            (node, depth) = (next, depth + 1);
        }
        let tokens = parsed.tokens.unwrap_or_default();
        let member = |name: Option<&str>, start, value: &Node| {
            let later = &tokens[tokens.partition_point(|token| token.range.start < value.end())..];
            let next =
                later.iter().find(|it| !matches!(it.token, Token::CommentLine(_) | Token::CommentBlock(_)));
            let comma = next.filter(|it| it.token == Token::Comma).map(|it| it.range.start);
            Member {
                name: name.map(Into::into),
                whole: start..value.end(),
                value_start: value.start(),
                value: value.clone().into(),
                comma,
            }
        };
        let members = match node {
            Node::Array(array) => array.elements.iter().map(|it| member(None, it.start(), it)).collect(),
            Node::Object(object) => object
                .properties
                .iter()
                .map(|it| member(Some(it.name.as_str()), it.start(), &it.value))
                .collect(),
            _ => return Err(misshapen(&path[..depth])),
        };
        Ok(Self { depth, is_array: node.as_array().is_some(), range: node.start()..node.end(), members })
    }

    fn position(&self, addition: &Addition) -> Option<usize> {
        let is_it = |member: &Member| match addition {
            Addition::Hook { .. } => self.is_array && is_our_hook(&member.value),
            Addition::Server { path, .. } => member.name.as_ref() == path.last(),
        };
        if self.depth == addition.container().len() { self.members.iter().rposition(is_it) } else { None }
    }

    fn inside<'a>(&self, text: &'a str) -> &'a str {
        &text[self.range.start + 1..self.range.end - 1]
    }

    fn is_blank(&self, text: &str) -> bool {
        self.inside(text).trim().is_empty()
    }

    /// It goes last, since Codex remembers which hooks are trusted by their positions.
    fn append(&self, text: &mut String, name: Option<&String>, value: &Value) {
        let style = Style::of(text);
        let inside = self.inside(text);
        let last = self.members.last();
        let outer = indent_at(text, self.range.start).to_owned();
        let end = self.range.start + 1 + inside.trim_end().len();
        let name = name.map(|name| format!("{}: ", json!(name))).unwrap_or_default();
        let mut added = if inside.contains('\n') || self.is_blank(text) {
            let indent = match last.map(|last| indent_at(text, last.whole.start)) {
                Some(indent) if indent != outer => indent.into(),
                _ => outer.clone() + &style.unit,
            };
            format!("{}{indent}{name}{}", style.newline, style.render(value, &indent))
        } else {
            format!(" {name}{value}")
        };
        if last.is_some_and(|last| last.comma.is_some()) {
            added.push(',');
        }
        if self.is_blank(text) {
            return text.replace_range(end..self.range.end - 1, &format!("{added}{}{outer}", style.newline));
        }
        text.insert_str(end, &added);
        if let Some(last) = last.filter(|last| last.comma.is_none()) {
            text.insert(last.whole.end, ',');
        }
    }

    /// The reverse of [`Self::append`].
    fn remove(&self, text: &mut String, at: usize) {
        let member = &self.members[at];
        let comma = member.comma.or_else(|| self.members[..at].last()?.comma);
        let own = text[..member.whole.start].trim_end().len()..member.whole.end;
        let mut cuts = Vec::from_iter(comma.map(|comma| comma..comma + 1).into_iter().chain([own]));
        cuts.sort_by_key(|cut| std::cmp::Reverse(cut.start));
        for cut in cuts {
            text.replace_range(cut, "");
        }
    }
}

fn misshapen(path: &[String]) -> String {
    match path {
        [] => "it must hold a JSON object".into(),
        [hooks, event] if hooks == "hooks" => format!("`hooks.{event}` must be a list"),
        _ => format!("`{}` must be an object", path.join(".")),
    }
}

/// That of the line which holds this position.
fn indent_at(text: &str, position: usize) -> &str {
    let line = &text[text[..position].rfind('\n').map_or(0, |newline| newline + 1)..position];
    &line[..line.len() - line.trim_start().len()]
}

struct Style {
    newline: &'static str,
    unit: String,
}

impl Style {
    fn of(text: &str) -> Self {
        let indents = text.lines().filter_map(|line| line.split_once('"')).map(|(before, _)| before);
        let unit = indents.filter(|indent| !indent.is_empty()).find(|indent| indent.trim().is_empty());
        Self { newline: if text.contains("\r\n") { "\r\n" } else { "\n" }, unit: unit.unwrap_or("  ").into() }
    }

    fn render(&self, value: &Value, indent: &str) -> String {
        let (mut bytes, formatter) = (Vec::new(), PrettyFormatter::with_indent(self.unit.as_bytes()));
        value
            .serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, formatter))
            .expect("memory takes any value");
        String::from_utf8_lossy(&bytes).replace('\n', &format!("{}{indent}", self.newline))
    }
}

/// An entry of ours that is there already is brought up to date.
pub fn add(text: &mut String, addition: &Addition, originals: &mut Originals) -> Result<()> {
    let container = Container::deepest(text, addition.container())?;
    let (Addition::Hook { path, value } | Addition::Server { path, value }) = addition;
    if let Some(member) = container.position(addition).map(|at| &container.members[at]) {
        let update = if matches!(addition, Addition::Hook { .. }) { updated_hook } else { updated_server };
        let updated = update(&member.value, value);
        if member.value != updated {
            let rendered = Style::of(text).render(&updated, indent_at(text, member.whole.start));
            text.replace_range(member.value_start..member.whole.end, &rendered);
        }
        return Ok(());
    }
    let (existing, missing) = path.split_at(container.depth);
    if container.is_array != missing.is_empty() {
        return Err(misshapen(existing));
    }
    if container.is_blank(text) && !existing.is_empty() {
        originals.insert(json!(existing).to_string(), text[container.range.clone()].into());
    }
    let leaf = if matches!(addition, Addition::Hook { .. }) && !missing.is_empty() {
        json!([value])
    } else {
        value.clone()
    };
    let wrapped = missing.iter().skip(1).rev().fold(leaf, |inner, name| json!({ name: inner }));
    container.append(text, missing.first(), &wrapped);
    Ok(())
}

/// With the arrays and objects that were made for it.
pub fn remove(text: &mut String, addition: &Addition, originals: &mut Originals) -> Result<()> {
    let mut path = addition.container();
    let container = Container::deepest(text, path)?;
    let Some(at) = container.position(addition) else { return Ok(()) };
    if container.members[at].value["hooks"].as_array().is_some_and(|group| group.len() > 1) {
        let group = Container::deepest(text, &[path, &[at.to_string(), "hooks".into()]].concat())?;
        if let Some(at) = group.members.iter().position(|hook| is_our_command(&hook.value)) {
            group.remove(text, at);
        }
        return Ok(());
    }
    container.remove(text, at);
    while let Some((name, above)) = path.split_last() {
        let emptied = Container::deepest(text, path)?;
        if !emptied.is_blank(text) {
            break;
        }
        if let Some(original) = originals.remove(&json!(path).to_string()) {
            text.replace_range(emptied.range, &original);
            break;
        }
        let parent = Container::deepest(text, above)?;
        if let Some(at) = parent.members.iter().rposition(|member| member.name.as_ref() == Some(name)) {
            parent.remove(text, at);
        }
        path = above;
    }
    Ok(())
}
