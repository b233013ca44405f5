//! The lines of a transcript.

use base64::{Engine, prelude::BASE64_STANDARD};
use cairn_core::{
    RelPath, Settings, State,
    effect::{Base, HttpFailure, IoError, Place, Tokens},
    internal::Machine,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

/// Each is a JSON object with one key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Line {
    /// How the engine is started. It comes before the first message, or not at all.
    Start(Box<Start>),
    Note(String),
    Clock(Timestamp),
    /// Puts something on the disk, in place of whatever is there.
    Put(Entry),
    Remove(Address),
    /// Makes the disk fail from here on, or with `null` work again.
    Fail(Option<Fault>),
    /// What a URL answers.
    Serve(Page),
    /// What the embedder answers for a text. For any other, a stand-in does.
    Embed(Embedded),
    /// The tokens of a text. Any other is cut by its length.
    Tokenize(Tokenized),
    Send(Box<RawValue>),
    /// A line that is not plain JSON.
    SendRaw(Content),
    Expect(Value),
}

/// Each format has only added lines and fields to the one before.
pub const FORMAT: u32 = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Start {
    pub format: u32,
    /// All randomness comes from its hash.
    pub seed: String,
    pub settings: Settings,
    pub machine: Machine,
    /// The setting of that name.
    pub upkeep: bool,
}

impl Default for Start {
    fn default() -> Self {
        Self::new(String::new(), Settings::default())
    }
}

impl Start {
    pub fn new(seed: String, settings: Settings) -> Self {
        let (machine, upkeep) = (settings.tuning.machine.clone(), settings.tuning.has_upkeep);
        Self { format: FORMAT, seed, settings, machine, upkeep }
    }

    /// The engine that the transcript is played to.
    pub fn engine(&self) -> State {
        let mut settings = self.settings.clone();
        settings.tuning.machine = self.machine.clone();
        settings.tuning.has_upkeep = self.upkeep;
        State::new(settings, self.seed())
    }

    pub fn seed(&self) -> [u8; 32] {
        blake3::hash(self.seed.as_bytes()).into()
    }
}

/// A place, spelled `store:a/b`, `temp:a/b`, `root0:a/b`, or `machine:a/b` from `/`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Address(pub Place);

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let place = text.split_once(':').and_then(|(base, path)| {
            let base = match base {
                "store" => Base::Store,
                "temp" => Base::Temp,
                "machine" => Base::Machine,
                root => Base::Root(root.strip_prefix("root")?.parse().ok()?),
            };
            Some(Place { base, path: RelPath::from_spelling(path)? })
        });
        place.map(Self).ok_or("expected a place such as `store:a/b`, `temp:a/b` or `root0:a/b`")
    }
}

impl From<Address> for String {
    fn from(Address(Place { base, path }): Address) -> Self {
        match base {
            Base::Root(number) => format!("root{number}:{path}"),
            Base::Temp => format!("temp:{path}"),
            Base::Machine => format!("machine:{path}"),
            _ => format!("store:{path}"),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub at: Address,
    #[serde(flatten)]
    pub body: Body,
    /// In octal. By default 644, or 755 for a directory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Directory(bool),
    Link(String),
    Fifo(bool),
    #[serde(untagged)]
    File(Content),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Text(String),
    Base64(String),
    /// Each text, as many times as its number says.
    Repeat(Vec<(String, usize)>),
    /// A large file that was seen and never read.
    Zeros(usize),
}

/// A few bytes of transcript must not be able to fill the memory.
const CONTENT_BYTES: usize = 1 << 30;

impl Content {
    pub fn of(bytes: &[u8]) -> Self {
        str::from_utf8(bytes)
            .map_or_else(|_| Self::Base64(BASE64_STANDARD.encode(bytes)), |text| Self::Text(text.into()))
    }

    pub fn bytes(&self) -> Result<Vec<u8>, IoError> {
        let within = |length: usize| match length {
            ..=CONTENT_BYTES => Ok(length),
            _ => Err(IoError::Other(format!(
                "content may have {CONTENT_BYTES} bytes, since replay holds it in memory"
            ))),
        };
        match self {
            Self::Text(text) => Ok(text.clone().into()),
            Self::Base64(text) => {
                BASE64_STANDARD.decode(text).map_err(|error| IoError::Other(error.to_string()))
            }
            Self::Zeros(length) => Ok(vec![0; within(*length)?]),
            Self::Repeat(runs) => {
                within(
                    runs.iter()
                        .map(|(text, times)| text.len().saturating_mul(*times))
                        .fold(0, usize::saturating_add),
                )?;
                Ok(runs.iter().map(|(text, times)| text.repeat(*times)).collect::<String>().into())
            }
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub on: Use,
    /// It strikes here and below.
    pub at: Address,
    pub error: Failure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Use {
    Read,
    List,
    Change,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    NoSpace,
    PermissionDenied,
    ReadOnly,
    Io,
}

impl From<Failure> for IoError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::NoSpace => Self::NoSpace,
            Failure::PermissionDenied => Self::PermissionDenied,
            Failure::ReadOnly => Self::ReadOnly,
            Failure::Io => Self::Other("Input/output error (os error 5)".into()),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Page {
    pub url: String,
    pub status: u16,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    #[serde(flatten)]
    pub body: Content,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Embedded {
    pub text: String,
    pub answer: Result<Vec<f32>, String>,
    /// With an error, what the server's answer had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<String>,
}

impl Embedded {
    pub fn new(text: String, answer: Result<Vec<f32>, &IoError>) -> Self {
        let (status, retry_after) = match answer {
            Err(IoError::Http(failure)) => (Some(failure.status), failure.retry_after.clone()),
            _ => (None, None),
        };
        Self { text, answer: answer.map_err(ToString::to_string), status, retry_after }
    }

    pub fn outcome(&self) -> Result<Vec<f32>, IoError> {
        self.answer.clone().map_err(|message| match self.status {
            Some(status) => IoError::Http(Box::new(HttpFailure {
                status,
                retry_after: self.retry_after.clone(),
                message,
            })),
            None => IoError::Other(message),
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tokenized {
    pub text: String,
    pub answer: Result<Tokens, String>,
}
