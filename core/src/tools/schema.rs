//! One type gives both the schema that clients see and the parser of what they send.

use alloc::{format, string::String, vec::Vec};

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Arguments, ToolError};
use crate::engine::{json, limits::JSON_DEPTH};

/// The description and the schema of `T`, in the plain form that every client accepts.
pub fn describe<T: JsonSchema>() -> (String, Value) {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    simplify(&mut schema);
    let description = schema.as_object_mut().and_then(|root| {
        root.entry("properties").or_insert_with(|| Map::new().into());
        root.shift_remove("description")
    });
    (description.as_ref().and_then(Value::as_str).unwrap_or_default().into(), schema)
}

fn simplify(schema: &mut Value) {
    let Value::Object(schema) = schema else { return };
    schema.retain(|keyword, value| match keyword.as_str() {
        "title" | "format" | "default" | "maximum" => false,
        "minimum" => value == 1,
        _ => true,
    });
    for (keyword, value) in schema {
        match (keyword.as_str(), &mut *value) {
            ("description", Value::String(text)) => {
                *text = text.split_whitespace().collect::<Vec<_>>().join(" ")
            }
            ("type", Value::Array(types)) => *value = types.swap_remove(0),
            ("enum", Value::Array(values)) => values.retain(|value| !value.is_null()),
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(simplify),
            ("items", items) => simplify(items),
            _ => {}
        }
    }
}

/// As clients are shown it. A number that starts at 1 says nothing of that, since they may send 0 for none.
pub fn advertised(schema: &Value) -> Value {
    let mut schema = schema.clone();
    for property in schema["properties"].as_object_mut().into_iter().flat_map(Map::values_mut) {
        property.as_object_mut().map(|property| property.shift_remove("minimum"));
    }
    schema
}

/// Mends what models commonly get wrong.
pub fn forgive(schema: &Value, mut arguments: Arguments) -> Arguments {
    arguments.retain(|_, value| !value.is_null());
    for (name, value) in &mut arguments {
        if let Some(meant) = coerce(value, &schema["properties"][name]) {
            *value = meant;
        }
    }
    arguments
}

pub fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|names| names.iter().any(|other| other == name))
}

/// Takes out what fcheap and models send in place of an argument that they do not give: "", and 0 or less.
pub fn drop_blanks(schema: &Value, arguments: &mut Arguments) {
    arguments.retain(|name, value| {
        let property = &schema["properties"][name];
        let is_blank = match value {
            Value::String(text) => text.is_empty() && property["type"] == "string",
            number => property["minimum"] == 1 && number.as_i64().is_some_and(|number| number < 1),
        };
        !is_blank || is_required(schema, name)
    });
}

pub fn parse<T: DeserializeOwned>(arguments: Arguments) -> Result<T, ToolError> {
    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|error| {
        match error.path().iter().next() {
            Some(_) => ToolError::invalid_arguments(format_args!("`{}`: {}", error.path(), error.inner())),
            None => ToolError::invalid_arguments(error.inner()),
        }
    })
}

/// The value that `given` spells, if the schema wants another type. Nothing becomes a string.
fn coerce(given: &Value, property: &Value) -> Option<Value> {
    let spelled = || {
        let text = given.as_str().filter(|text| json::depth(text.as_bytes()) <= JSON_DEPTH)?;
        serde_json::from_str::<Value>(text).ok()
    };
    match property["type"].as_str().unwrap_or("object") {
        "boolean" => given.as_str()?.trim().to_ascii_lowercase().parse::<bool>().ok().map(Value::from),
        "integer" => {
            let number = spelled()
                .as_ref()
                .unwrap_or(given)
                .as_f64()
                .filter(|_| !given.is_i64() && !given.is_u64())?;
            (number == number as i64 as f64).then(|| (number as i64).into())
        }
        "array" => spelled().filter(Value::is_array),
        "object" => spelled().filter(Value::is_object),
        _ if property["enum"].is_array() => Some(given.as_str()?.trim().to_ascii_lowercase().into()),
        _ => None,
    }
}

/// The names that are given and that the schema lacks.
fn unknown<'a>(schema: &'a Value, arguments: &'a Arguments) -> impl Iterator<Item = &'a str> {
    const SHOWN_BYTES: usize = 60;
    let is_unknown =
        |(name, value): &(&String, &Value)| !value.is_null() && schema["properties"][name].is_null();
    arguments.iter().filter(is_unknown).map(|(name, _)| &name[..name.floor_char_boundary(SHOWN_BYTES)])
}

/// From 0 to 1.
fn likeness(given: &str, known: &str) -> f64 {
    strsim::jaro_winkler(&given.to_lowercase(), known)
}

const ALIKE: f64 = 0.8;

/// Names the first argument that the schema lacks, and the one that was likely meant.
pub fn unknown_argument(schema: &Value, arguments: &Arguments) -> Option<String> {
    let name = unknown(schema, arguments).next()?;
    let known = Vec::from_iter(schema["properties"].as_object()?.keys().map(String::as_str));
    let nearest = known.iter().max_by(|a, b| likeness(name, a).total_cmp(&likeness(name, b)));
    Some(match nearest.filter(|nearest| likeness(name, nearest) > ALIKE) {
        Some(nearest) => format!("unknown argument `{name}`; did you mean `{nearest}`?"),
        None => format!("unknown argument `{name}`; the tool takes: {}", known.join(", ")),
    })
}

/// Names an unknown argument that looks like a guard which is not given, or that ends in the same noun, as `if_head` does.
pub fn missed_guard(schema: &Value, guards: &[&str], arguments: &Arguments) -> Option<String> {
    let is_near = |name: &str, guard: &str| {
        let noun = guard.rsplit('_').next().unwrap_or(guard).trim_end_matches('s');
        let last_word = name.rfind(|letter: char| !letter.is_lowercase()).map_or(name, |at| &name[at..]);
        let last_word = last_word.trim_start_matches(['_', '-']).trim_end_matches('s');
        likeness(name, guard) > ALIKE || last_word.eq_ignore_ascii_case(noun)
    };
    let mut missing = guards.iter().filter(|guard| arguments.get(**guard).is_none_or(Value::is_null));
    missing.find_map(|guard| {
        let name = unknown(schema, arguments).find(|name| is_near(name, guard))?;
        Some(format!("unknown argument `{name}`; did you mean `{guard}`? Nothing was changed"))
    })
}
