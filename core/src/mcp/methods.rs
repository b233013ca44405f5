//! What each method answers, in each revision.

use alloc::{boxed::Box, format, string::ToString, vec::Vec};

use serde_json::{Map, Value, json};

use super::{
    message::{Code, Failure, Request, Served},
    version::Version,
};
use crate::{
    engine::{
        json,
        task::{Access, BoxFuture, Context},
    },
    tools::{Block, Registry, Rendered, ToolError},
    upkeep,
};

/// A request that is either answered already or has work to do.
pub enum Dispatched {
    Now(Value),
    Later(Access, Box<dyn FnOnce(Context) -> BoxFuture<Served>>),
}

fn later<F: Future<Output = Served> + 'static>(
    access: Access,
    work: impl FnOnce(Context) -> F + 'static,
) -> Dispatched {
    Dispatched::Later(
        access,
        Box::new(|cx| {
            Box::pin(async move {
                upkeep::settle(&cx).await;
                work(cx).await
            })
        }),
    )
}

/// How long a client may keep a result.
#[derive(Clone, Copy)]
enum Caching {
    NotApplicable,
    /// It changes only when the server does.
    Static,
    /// Store data that its hash names.
    Immutable,
    Mutable,
}

const LONG_TTL_MILLISECONDS: u64 = 60 * 60 * 1000;
const COMPLETIONS: usize = 100;
/// In a call's `_meta`, the project that the page has picked.
const PROJECT_KEY: &str = "cairn/project";

pub fn dispatch(registry: &Registry, version: Version, request: Request) -> Result<Dispatched, Failure> {
    let list = |key: &str, items: Vec<Value>| match request.params.get("cursor") {
        None | Some(Value::Null) => {
            Ok(Dispatched::Now(complete(version, Caching::Static, json!({ key: items }))))
        }
        Some(_) => Err(Code::InvalidParams.because("Invalid params: unknown cursor; this list has one page")),
    };
    // cairn never asks for input, so well-formed responses are ignored.
    let is_well_formed =
        |responses: &Value| responses.as_object().is_some_and(|each| each.values().all(Value::is_object));
    if !version.is_legacy() && !request.params.get("inputResponses").is_none_or(is_well_formed) {
        return Err(
            Code::InvalidParams.because("Invalid params: `inputResponses` must be an object of objects")
        );
    }
    match (request.method.as_str(), version.is_legacy()) {
        ("initialize", true) => {
            let head = json!({ "protocolVersion": version.date(), "serverInfo": server_info() });
            Ok(Dispatched::Now(introduce(registry, version, head)))
        }
        ("server/discover", false) => {
            let head = json!({ "supportedVersions": Version::ALL.map(Version::date) });
            Ok(Dispatched::Now(complete(version, Caching::Static, introduce(registry, version, head))))
        }
        ("ping", true) => Ok(Dispatched::Now(json!({}))),
        ("tools/list", _) => list("tools", registry.describe_tools(version.has_annotations())),
        ("resources/list", _) => list("resources", registry.describe_resources()),
        ("resources/templates/list", _) => list("resourceTemplates", registry.describe_templates()),
        ("prompts/list", _) => list("prompts", registry.describe_prompts()),
        ("tools/call", _) => call_tool(registry, version, request),
        ("resources/read", _) => read_resource(registry, version, request.text("uri")?),
        ("prompts/get", _) => get_prompt(registry, version, request),
        ("completion/complete", _) => complete_argument(registry, version, &request),
        (method, _) => Err(Code::MethodNotFound.because(format!("Method not found: {method}"))),
    }
}

fn server_info() -> Value {
    json!({ "name": "cairn", "version": env!("CARGO_PKG_VERSION") })
}

fn introduce(registry: &Registry, version: Version, mut result: Value) -> Value {
    result["capabilities"] = json!({ "tools": {}, "resources": {}, "prompts": {} });
    if version.has_annotations() {
        result["capabilities"]["completions"] = json!({});
    }
    result["instructions"] = registry.instructions().into();
    result
}

/// Adds what every result of 2026-07-28 carries.
fn complete(version: Version, caching: Caching, mut result: Value) -> Value {
    if version.is_legacy() {
        return result;
    }
    result["resultType"] = "complete".into();
    let policy = match caching {
        Caching::NotApplicable => None,
        Caching::Static => Some((LONG_TTL_MILLISECONDS, "public")),
        Caching::Immutable => Some((LONG_TTL_MILLISECONDS, "private")),
        Caching::Mutable => Some((0, "private")),
    };
    if let Some((ttl, scope)) = policy {
        (result["ttlMs"], result["cacheScope"]) = (ttl.into(), scope.into());
    }
    result["_meta"] = json!({ "io.modelcontextprotocol/serverInfo": server_info() });
    result
}

fn take_arguments(request: &mut Request) -> Result<Map<alloc::string::String, Value>, Failure> {
    match request.params.remove("arguments") {
        None | Some(Value::Null) => Ok(Map::new()),
        Some(Value::Object(arguments)) => Ok(arguments),
        Some(_) => Err(Code::InvalidParams.because("Invalid params: `arguments` must be an object")),
    }
}

fn call_tool(registry: &Registry, version: Version, mut request: Request) -> Result<Dispatched, Failure> {
    let arguments = take_arguments(&mut request)?;
    let name = request.text("name")?;
    let prepared = if request.was_mended {
        Err(ToolError::invalid(
            "invalid arguments: a string holds an unpaired surrogate, half of a UTF-16 pair; send whole characters, or base64",
        ))
    } else {
        registry.prepare_call(name, arguments)
    };
    let prepared = prepared.map(|(access, run)| (access, registry.attended(request.meta(PROJECT_KEY), run)));
    let shows_error_kind = registry.shows_error_kinds;
    let reply = move |outcome: Result<Rendered, ToolError>| {
        let kind = outcome.as_ref().err().map(ToolError::kind);
        let mut result = tool_result(version, outcome);
        if shows_error_kind && let Some(kind) = kind {
            result["_meta"]["errorKind"] = json::to_value(&kind);
        }
        result
    };
    Ok(match prepared {
        Ok((access, run)) => later(access, async move |cx| Ok(reply(run(cx).await))),
        Err(error) => Dispatched::Now(reply(Err(error))),
    })
}

fn tool_result(version: Version, outcome: Result<Rendered, ToolError>) -> Value {
    let Rendered { content, structured, is_error } = outcome.unwrap_or_else(|error| Rendered {
        content: Vec::from([Block::text(json::abridge(error.to_string()))]),
        structured: None,
        is_error: true,
    });
    let mut result = Value::Object(Map::new());
    result["content"] = content.into_iter().map(|block| block.0).collect();
    if let Some(structured) = structured.filter(|_| version.has_structured_content()) {
        result["structuredContent"] = structured;
    }
    if is_error {
        result["isError"] = true.into();
    }
    complete(version, Caching::NotApplicable, result)
}

fn read_resource(registry: &Registry, version: Version, uri: &str) -> Result<Dispatched, Failure> {
    let code = if version.is_legacy() { Code::LegacyResourceNotFound } else { Code::InvalidParams };
    let uri = json::abridge(uri.into());
    let not_found = code.because(format!("Resource not found: {uri}")).with(json!({ "uri": uri }));
    let Some((access, read)) = registry.prepare_read(&uri) else { return Err(not_found) };
    Ok(later(access, async move |cx| {
        let contents =
            read(cx).await.map_err(|error| Code::Internal.because(error.to_string()))?.ok_or(not_found)?;
        let caching = if contents.is_immutable { Caching::Immutable } else { Caching::Mutable };
        Ok(complete(version, caching, json!({ "contents": [contents.at(&uri)] })))
    }))
}

fn invalid_params(error: ToolError) -> Failure {
    Code::InvalidParams.because(error.to_string())
}

fn get_prompt(registry: &Registry, version: Version, mut request: Request) -> Result<Dispatched, Failure> {
    let arguments = take_arguments(&mut request)?;
    let (description, blocks) =
        registry.fill_prompt(request.text("name")?, arguments).map_err(invalid_params)?;
    let messages: Value =
        blocks.into_iter().map(|block| json!({ "role": "user", "content": block.0 })).collect();
    let result = json!({ "description": description, "messages": messages });
    Ok(Dispatched::Now(complete(version, Caching::NotApplicable, result)))
}

fn complete_argument(
    registry: &Registry,
    version: Version,
    request: &Request,
) -> Result<Dispatched, Failure> {
    let text = |object: &str, key: &str| request.params.get(object)?.get(key)?.as_str();
    let owner = text("ref", "name").or(text("ref", "uri"));
    let (Some(owner), Some(argument), Some(prefix)) =
        (owner, text("argument", "name"), text("argument", "value"))
    else {
        return Err(Code::InvalidParams.because("Invalid params: completion needs `ref` and `argument`"));
    };
    let (access, suggest) =
        registry.prepare_completion(owner, argument, prefix.into()).map_err(invalid_params)?;
    Ok(later(access, async move |cx| {
        let values = suggest(cx).await.map_err(|error| Code::Internal.because(error.to_string()))?;
        let (total, shown) = (values.len(), &values[..values.len().min(COMPLETIONS)]);
        let result =
            json!({ "completion": { "values": shown, "total": total, "hasMore": total > COMPLETIONS } });
        Ok(complete(version, Caching::NotApplicable, result))
    }))
}
