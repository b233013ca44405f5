use alloc::{collections::BTreeSet, string::String, vec::Vec};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    engine::{
        error::Error,
        hash::Reference,
        settings::Settings,
        task::{Access, Context, Domain},
    },
    evo::{Draft, Snapshot},
    stash::keep_whole,
    tools::{
        Hints, Operation, Tool, ToolError,
        cas::{Added, add::within_limit},
    },
};

/// Add a revision to a subject's history and get its hash. Use it for a document that changes, such
/// as a plan or notes, or to version a stash's `content_hash`.
#[derive(Deserialize, JsonSchema)]
pub struct EvoAdd {
    /// The revisions that this one builds on: the subject's heads, or [] for the first.
    pub parents: Vec<String>,
    /// The hash of what this revision holds. Default: that of the only parent.
    pub snapshot: Option<String>,
    /// The history's name. Default: that of the only parent.
    pub subject: Option<String>,
    /// Mark the subject as finished.
    #[serde(default)]
    pub archived: bool,
    #[schemars(with = "Option<String>")]
    pub lock: Option<LockArgument>,
    /// Text to store and use as the snapshot.
    pub content: Option<String>,
    /// Add only if these are exactly the subject's heads; otherwise fail and list them.
    pub expect_heads: Option<Vec<String>>,
}

/// A string, or objects whose leaves are strings.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct LockArgument(Value);

impl TryFrom<Value> for LockArgument {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        fn is_lock(value: &Value) -> bool {
            value.is_string() || value.as_object().is_some_and(|map| map.values().all(is_lock))
        }
        if is_lock(&value) {
            Ok(Self(value))
        } else {
            Err("expected a hash, or an object of hashes and such objects")
        }
    }
}

impl Tool for EvoAdd {
    const NAME: &str = "evo_add";
    const HINTS: Hints = Hints::ADDS.idempotent();
    const ACCESS: Access = Access::NONE.changes(Domain::Blobs);

    fn adjust_schema(schema: &mut Value, settings: &Settings) {
        let description =
            "Hashes that this revision depends on, by name, nested to any depth; or the hash of a lock blob.";
        if settings.plain_schemas {
            schema["properties"]["lock"] = json!({ "description": description, "type": "object" });
            return;
        }
        let forms = json!([{ "type": "string" }, { "type": "object", "additionalProperties": { "$ref": "#/$defs/lockValue" } }]);
        schema["properties"]["lock"] = json!({ "description": description, "anyOf": forms });
        schema["$defs"] = json!({ "lockValue": { "anyOf": forms } });
    }
}

impl Operation for EvoAdd {
    type Output = Added;

    async fn run(self, cx: &Context) -> Result<Added, ToolError> {
        let Self { parents, snapshot, subject, archived, lock, content, expect_heads } = self;
        let spelled = snapshot.as_deref().and_then(Reference::from_argument).and_then(|named| named.hash());
        let _kept = match spelled {
            Some(hash) => keep_whole(cx, hash).await?,
            None => None,
        };
        let snapshot = match (snapshot, content) {
            (None, None) => Snapshot::Implied,
            (Some(hash), None) => Snapshot::Spelled(hash),
            (None, Some(text)) => Snapshot::Content(within_limit(text.into())?.into()),
            (Some(_), Some(_)) => {
                return Err(ToolError::invalid_arguments("give `snapshot` or `content`, not both"));
            }
        };
        let expect_heads = expect_heads.map(references).transpose()?;
        let draft =
            Draft { parents, subject, snapshot, archived, lock: lock.map(|lock| lock.0), expect_heads };
        Ok(Added { hash: draft.add(cx).await?.0 })
    }
}

fn references(spellings: Vec<String>) -> Result<BTreeSet<Reference>, Error> {
    spellings
        .into_iter()
        .map(|head| Reference::from_argument(&head).ok_or(Error::InvalidRevisionHash(head)))
        .collect()
}
