use alloc::{
    collections::BTreeSet,
    format,
    string::{String, ToString},
    vec::Vec,
};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    engine::{
        error::{Error, ErrorKind},
        hash::{Hash, Reference},
        limits::{MESSAGE_BYTES, PATHS_PER_CALL},
        settings::Settings,
        task::{Access, Context, Domain},
    },
    evo::{Draft, Extent, Index, NewSnapshot, read_revision},
    kept::{KeptError, complete_hash},
    notes::{self, Annotation},
    project,
    stash::keep_whole,
    store,
    tools::{
        Arguments, Hints, Operation, Tool, ToolError,
        cas::{Added, add::within_limit},
    },
};

/// Add a revision to a subject's history and get its hash. Use it for a document that changes, such
/// as a plan or notes, or to version a stash's `content_hash`.
#[derive(Deserialize, JsonSchema)]
pub struct EvoAdd {
    /// The revisions that this one builds on: the subject's heads, or [] for the first. With `content`
    /// it may be left out, to continue from `expect_heads` or else from the only head.
    pub parents: Option<Vec<String>>,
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
    /// Why, for the log.
    #[serde(default)]
    pub message: String,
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
    const KEEPS_BLANKS: bool = true;
    const GUARDS: &[&str] = &["expect_heads", "parents"];

    /// fjs refuses a call that has only its own arguments, and no `parents`. No client of it reads brief replies.
    fn adapt_call(arguments: &mut Arguments, settings: &Settings) -> Result<(), ToolError> {
        let has = |name: &str| arguments.contains_key(name);
        if settings.brief || ["parents", "content", "expect_heads", "message"].into_iter().any(has) {
            return Ok(());
        }
        Err(ToolError::invalid_arguments(
            "missing field `parents`; to continue from the head instead, give `content` or a `message`",
        ))
    }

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

impl LockArgument {
    fn hashes(&mut self) -> Vec<&mut String> {
        let (mut hashes, mut unvisited) = (Vec::new(), Vec::from([&mut self.0]));
        while let Some(value) = unvisited.pop() {
            match value {
                Value::String(hash) => hashes.push(hash),
                Value::Object(map) => unvisited.extend(map.values_mut()),
                _ => {}
            }
        }
        hashes
    }
}

/// Each follows another agent's add, so only a stampede uses them up.
const ATTEMPTS: usize = 64;
const NAME_BYTES: usize = 200;

impl Operation for EvoAdd {
    type Output = Added;

    async fn run(mut self, cx: &Context) -> Result<Added, ToolError> {
        if self.message.len() > MESSAGE_BYTES {
            return Err(ToolError::invalid_arguments(format!(
                "`message` may have {MESSAGE_BYTES} bytes; put the rest in `content`"
            )));
        }
        self.complete_hashes(cx).await?;
        // The suffix of a new project is known only once that is registered.
        project::home(cx).await?;
        let snapshot = self.snapshot.as_deref().and_then(Reference::from_argument);
        let _kept = match snapshot.and_then(|snapshot| snapshot.hash()) {
            Some(hash) => keep_whole(cx, hash).await?,
            None => None,
        };
        let hash = match self.parents.clone() {
            Some(parents) => self.add_on(cx, parents).await?,
            None => self.add_next(cx).await?,
        };
        Ok(Added { hash })
    }
}

impl EvoAdd {
    async fn complete_hashes(&mut self, cx: &Context) -> Result<(), KeptError> {
        let listed =
            self.parents.iter_mut().chain(&mut self.expect_heads).flatten().chain(&mut self.snapshot);
        let locked = self.lock.iter_mut().flat_map(LockArgument::hashes);
        for spelling in listed.chain(locked).take(PATHS_PER_CALL) {
            *spelling = complete_hash(cx, spelling).await?;
        }
        Ok(())
    }

    /// fjs's way: it builds on what it is given, even if that forks the history.
    async fn add_on(mut self, cx: &Context, parents: Vec<String>) -> Result<Hash, ToolError> {
        if let Some(name) = self.subject.take() {
            self.subject = Some(notes::resolve(cx, name).await?);
        }
        Ok(self.draft(cx, parents, self.expect_heads.clone()).await?.add(cx).await?.0)
    }

    /// The subject to continue.
    fn name(&self) -> Result<String, ToolError> {
        let name = self.subject.clone().filter(|name| !name.trim().is_empty() && name.len() <= NAME_BYTES);
        name.ok_or_else(|| {
            ToolError::invalid_arguments(format!(
                "give `subject`, a name of 1 to {NAME_BYTES} bytes, or `parents`"
            ))
        })
    }

    async fn draft(
        &self,
        cx: &Context,
        parents: Vec<String>,
        expect_heads: Option<Vec<String>>,
    ) -> Result<Draft, ToolError> {
        let snapshot = match (self.snapshot.clone(), self.content.clone()) {
            (None, None) => NewSnapshot::Implied,
            (Some(hash), None) => NewSnapshot::Spelled(hash),
            (None, Some(text)) => NewSnapshot::Content(within_limit(text.into())?.into()),
            (Some(_), Some(_)) => {
                return Err(ToolError::invalid_arguments("give `snapshot` or `content`, not both"));
            }
        };
        let subject = match (&self.subject, parents.first()) {
            (None, Some(parent)) => read_revision(cx, parent).await.ok().map(|parent| parent.subject),
            (subject, _) => subject.clone(),
        };
        Ok(Draft {
            claimants: notes::claimants(cx, &subject.unwrap_or_default()).await?,
            parents,
            subject: self.subject.clone(),
            snapshot,
            archived: self.archived,
            lock: self.lock.clone().map(|lock| lock.0),
            expect_heads: expect_heads.map(references).transpose()?,
            annotation: Annotation::encode_new(cx, self.message.clone()).await?,
        })
    }

    /// Builds on the heads that are expected, or else on the only one. It never forks.
    async fn add_next(mut self, cx: &Context) -> Result<Hash, ToolError> {
        // fjs takes a hash of any length, but here it is the start of one that is not there.
        if let Some(start) = &self.snapshot
            && Reference::from_argument(start).is_some_and(|snapshot| snapshot.hash().is_none())
        {
            return Err(Error::NoSuchPrefix(start.clone()).into());
        }
        let name = self.name()?;
        if let Some(expected) = &self.expect_heads {
            let (read, subject) =
                (notes::resolve(cx, name.clone()).await?, &notes::resolve_claimed(cx, name).await?);
            let mut expected = expected.clone();
            // They may be those of a note that all can read, which the project's own then takes the place of.
            if read != *subject {
                let heads = Index::open(cx, Extent::Recent).await?.heads(&read);
                let spelled = Vec::from_iter(heads.iter().map(Hash::to_string));
                if BTreeSet::from_iter(references(expected)?)
                    != heads.into_iter().map(Reference::from).collect()
                {
                    return Err(Error::HeadsMoved(spelled.join(", ")).into());
                }
                expected = Vec::new();
            }
            self.subject = Some(subject.clone());
            return match self.draft(cx, expected.clone(), Some(expected)).await?.add(cx).await {
                Err(Error::ParentIsNoRevision(_)) => {
                    let heads = Index::open(cx, Extent::Recent).await?.heads(subject);
                    Err(Error::HeadsMoved(Vec::from_iter(heads.iter().map(Hash::to_string)).join(", "))
                        .into())
                }
                added => Ok(added?.0),
            };
        }
        let mut attempts = 0;
        loop {
            // Another project may have taken the name meanwhile.
            let subject = &notes::resolve_own(cx, name.clone()).await?;
            self.subject = Some(subject.clone());
            let heads = Index::open(cx, Extent::Recent).await?.heads(subject);
            let spelled = Vec::from_iter(heads.iter().map(Hash::to_string));
            match heads[..] {
                [] => {}
                [head] if self.repeats(cx, head).await? => return Ok(head),
                [_] => {}
                _ => {
                    let why = format!(
                        "nothing was added, because {subject:?} has forked into [{}]; join them with evo_merge, or give them all as `parents`",
                        spelled.join(", ")
                    );
                    return Err(ToolError::of(ErrorKind::Conflict, why));
                }
            }
            let draft = match self.draft(cx, spelled.clone(), Some(spelled)).await {
                Err(error) if error.kind() == ErrorKind::Refused && attempts < ATTEMPTS => {
                    attempts += 1;
                    continue;
                }
                draft => draft?,
            };
            match draft.add(cx).await {
                Err(Error::HeadsMoved(_)) if attempts < ATTEMPTS => attempts += 1,
                added => return Ok(added?.0),
            }
        }
    }

    /// Whether it says what `head` does, as a call that is sent twice would.
    async fn repeats(&self, cx: &Context, head: Hash) -> Result<bool, Error> {
        let head = read_revision(cx, &head.to_string()).await?;
        let snapshot = match (&self.content, store::check(cx).await?) {
            (Some(text), Some(function)) => Some(function.hash(text.as_bytes()).into()),
            _ => self.snapshot.as_deref().and_then(Reference::from_argument),
        };
        Ok(snapshot == Some(head.snapshot)
            && head.archived == self.archived
            && head.lock.is_none()
            && self.lock.is_none())
    }
}

fn references(spellings: Vec<String>) -> Result<BTreeSet<Reference>, Error> {
    spellings
        .into_iter()
        .map(|head| Reference::from_argument(&head).ok_or(Error::InvalidRevisionHash(head)))
        .collect()
}
