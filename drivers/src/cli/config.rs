//! The configuration: a flag, then `CAIRN_<KEY>`, then the file.

use std::{
    collections::BTreeMap,
    env, io,
    path::{Path, PathBuf},
};

use cairn_core::{
    Embedder, HashFunction,
    internal::{Retention, formats::When},
};
use clap::Subcommand;
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};
use tracing::level_filters::LevelFilter;

use super::{Failure, Global, Result, about, files, machine, terminal};

#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub store: PathBuf,
    /// Whether --store names it, which then holds in every project.
    #[serde(skip)]
    pub is_store_given: bool,
    #[serde(skip)]
    pub all_projects: bool,
    pub hash: HashFunction,
    pub roots: Vec<PathBuf>,
    log_level: String,
    default_ttl: String,
    embedder: Provider,
    embed_model: String,
    ollama_url: String,
    openai_url: String,
    pub allow_remote_secrets: bool,
    pub remote_key_file: String,
    pub upkeep: bool,
    pub shorten_output: bool,
    pub keep_conversations: bool,
    conversation_ttl: String,
    checkpoint_quota: String,
    checkpoint_file_limit: String,
    checkpoint_ignored_limit: String,
    checkpoint_protected_limit: String,
    checkpoint_step_ttl: String,
    checkpoint_turn_ttl: String,
    ttl_rules: BTreeMap<String, String>,
    pub remotes: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Provider {
    None,
    Local,
    Ollama,
    OpenAi,
}

/// A smaller one is a number that lacks its unit.
const LEAST_SIZE_BYTES: u64 = 100_000;
const OLLAMA_URL: &str = "http://localhost:11434";
const OPENAI_URL: &str = "https://api.openai.com";

impl Default for Config {
    fn default() -> Self {
        Self {
            store: "~/.cas".into(),
            is_store_given: false,
            all_projects: false,
            hash: HashFunction::default(),
            roots: Vec::new(),
            log_level: "warn".into(),
            default_ttl: String::new(),
            embedder: Provider::None,
            embed_model: String::new(),
            ollama_url: OLLAMA_URL.into(),
            openai_url: OPENAI_URL.into(),
            allow_remote_secrets: false,
            remote_key_file: String::new(),
            upkeep: true,
            shorten_output: true,
            keep_conversations: true,
            conversation_ttl: "365d".into(),
            checkpoint_quota: "2 GiB".into(),
            checkpoint_file_limit: "50 MiB".into(),
            checkpoint_ignored_limit: "512 MiB".into(),
            checkpoint_protected_limit: "20 GiB".into(),
            checkpoint_step_ttl: "7d".into(),
            checkpoint_turn_ttl: "30d".into(),
            ttl_rules: BTreeMap::new(),
            remotes: BTreeMap::new(),
        }
    }
}

pub fn directory() -> Option<PathBuf> {
    dirs::config_dir().map(|directory| directory.join("cairn"))
}

fn file() -> Result<PathBuf> {
    let directory = directory().ok_or("there is no home directory to keep a configuration in; set HOME")?;
    Ok(directory.join("config.toml"))
}

/// MCP clients start servers without a shell, so nobody else expands `~`.
pub fn absolute(path: impl AsRef<Path>) -> Result<PathBuf> {
    match path.as_ref().strip_prefix("~") {
        Ok(rest) => Ok(dirs::home_dir()
            .ok_or("there is no home directory for `~`; set HOME, or give --store")?
            .join(rest)),
        Err(_) => std::path::absolute(&path).map_err(about(&path)),
    }
}

fn read_file() -> Result<String> {
    let Ok(path) = file() else { return Ok(String::new()) };
    Ok(files::read(&path)?.unwrap_or_default().trim_start_matches('\u{feff}').into())
}

fn defaults() -> Result<Table> {
    Ok(Table::try_from(Config::default())?)
}

fn unknown(key: &str) -> Failure {
    let known =
        defaults().map(|defaults| Vec::from_iter(defaults.keys().cloned()).join(", ")).unwrap_or_default();
    Failure::Error(format!("unknown key `{key}`; the keys are {known}"))
}

/// The value that `text` spells for `key`, in the environment or for `config set`.
fn spelled(key: &str, text: &str) -> Result<Value> {
    let pair =
        |item: &str| item.split_once('=').map(|(name, value)| (name.trim().into(), value.trim().into()));
    Ok(match defaults()?.get(key).ok_or_else(|| unknown(key))? {
        Value::Boolean(_) => match text.trim().to_lowercase().as_str() {
            "true" | "1" | "yes" | "on" => true.into(),
            "false" | "0" | "no" | "off" => false.into(),
            _ => return Err(format!("`{key}` is true or false").into()),
        },
        Value::Array(_) => {
            Value::Array(text.split(':').filter(|item| !item.is_empty()).map(Value::from).collect())
        }
        Value::Table(_) => {
            let pairs =
                text.split(',').filter(|item| !item.trim().is_empty()).map(pair).collect::<Option<Table>>();
            pairs.ok_or_else(|| format!("`{key}` is a list such as name=value,other=value"))?.into()
        }
        _ => text.into(),
    })
}

impl Config {
    pub fn load(global: &Global) -> Result<Self> {
        let mut table = parse(&read_file()?)
            .and_then(|table| Self::check(table.clone()).map(|_| table))
            .map_err(|failure| match (failure, file()) {
                (Failure::Error(message), Ok(path)) => about(path)(message),
                (failure, _) => failure,
            })?;
        for key in defaults()?.keys() {
            let name = format!("CAIRN_{}", key.to_uppercase());
            if let Some(text) = env::var(&name).ok().filter(|text| !text.is_empty()) {
                table.insert(key.clone(), spelled(key, &text)?);
            }
        }
        table.extend(global.log_level.clone().map(|level| ("log_level".into(), level.into())));
        let mut config = Self::check(table)?;
        config.is_store_given = global.store.is_some();
        config.store = absolute(global.store.as_ref().unwrap_or(&config.store))?;
        config.all_projects = global.all_projects;
        config.roots = config.roots.iter().map(absolute).collect::<Result<_>>()?;
        let logger = tracing_subscriber::fmt().with_writer(io::stderr).without_time().with_target(false);
        let _ = logger.with_max_level(config.log_level.parse::<LevelFilter>()?).try_init();
        Ok(config)
    }

    fn check(mut table: Table) -> Result<Self> {
        let defaults = defaults()?;
        if let Some(key) = table.keys().find(|key| !defaults.contains_key(*key)) {
            return Err(unknown(key));
        }
        for (key, value) in &mut table {
            match (key.as_str(), &mut *value) {
                ("hash" | "embedder" | "log_level", Value::String(word)) => {
                    *word = word.trim().to_lowercase().replace('-', "");
                }
                (key, Value::Integer(bytes)) if key == "checkpoint_quota" || key.ends_with("_limit") => {
                    *value = bytes.to_string().into()
                }
                _ => {}
            }
        }
        let config: Self = table.try_into().map_err(|error| error.to_string().trim().replace('\n', " "))?;
        if config.log_level.parse::<LevelFilter>().is_err() {
            return Err("`log_level` is off, error, warn, info or debug".into());
        }
        config.retention()?;
        Ok(config)
    }

    pub fn with_store(&self, store: PathBuf) -> Self {
        Self { store, ..self.clone() }
    }

    /// The stores that a command without --store may look in for a project's own: the variable's and the file's.
    pub fn usual_stores() -> Result<Vec<PathBuf>> {
        let in_file = parse(&read_file()?)?.get("store").and_then(Value::as_str).map(PathBuf::from);
        machine::variable("CAIRN_STORE")
            .into_iter()
            .chain([in_file.unwrap_or(Self::default().store)])
            .map(absolute)
            .collect()
    }

    /// For a hook, which can tell nobody that the configuration has an error. It has only the likely store.
    pub fn guess(global: &Global) -> Result<Self> {
        let in_file = || Some(parse(&read_file().ok()?).ok()?.get("store")?.as_str()?.into());
        let store = global.store.clone().or(machine::variable("CAIRN_STORE")).or_else(in_file);
        Ok(Self {
            store: absolute(store.unwrap_or(Self::default().store))?,
            is_store_given: global.store.is_some(),
            ..Self::default()
        })
    }

    pub fn retention(&self) -> Result<Retention> {
        let life = |key: &str, text: &str| match When::parse(text) {
            Some(When::Span(life)) if !life.is_negative() => Ok(life),
            _ if text.trim().eq_ignore_ascii_case("never") => Ok(SignedDuration::MAX),
            _ => Err(format!("`{key}` is a duration such as 7d, or never")),
        };
        let size = |key: &str, text: &str| {
            let size = parse_size::parse_size(text.trim()).ok().filter(|bytes| *bytes >= LEAST_SIZE_BYTES);
            size.ok_or_else(|| format!("`{key}` is a size such as 2 GiB or 500 MB, and at least 100 KB"))
        };
        Ok(Retention {
            quota_bytes: size("checkpoint_quota", &self.checkpoint_quota)?,
            file_bytes: size("checkpoint_file_limit", &self.checkpoint_file_limit)?,
            ignored_bytes: size("checkpoint_ignored_limit", &self.checkpoint_ignored_limit)?,
            protected_bytes: size("checkpoint_protected_limit", &self.checkpoint_protected_limit)?,
            step_life: life("checkpoint_step_ttl", &self.checkpoint_step_ttl)?,
            turn_life: life("checkpoint_turn_ttl", &self.checkpoint_turn_ttl)?,
            text_life: life("conversation_ttl", &self.conversation_ttl)?,
        })
    }

    /// The variables that a server needs for this embedder.
    pub fn embedder_variables(&self) -> Vec<&'static str> {
        const IF_SET: [&str; 21] = [
            "CAIRN_EMBEDDER",
            "CAIRN_EMBED_MODEL",
            "CAIRN_OLLAMA_URL",
            "CAIRN_OPENAI_URL",
            "CAIRN_ALLOW_REMOTE_SECRETS",
            "HF_ENDPOINT",
            "HF_HOME",
            "HF_HUB_CACHE",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN",
            "HF_HUB_OFFLINE",
            "HF_TOKEN",
            "HF_TOKEN_PATH",
            "SSL_CERT_FILE",
            "XDG_CONFIG_HOME",
            "XDG_CACHE_HOME",
            "HTTPS_PROXY",
            "HTTP_PROXY",
            "NO_PROXY",
            "https_proxy",
            "http_proxy",
            "no_proxy",
        ];
        let set = IF_SET.into_iter().filter(|name| env::var_os(name).is_some_and(|value| !value.is_empty()));
        match self.embedder {
            Provider::None => Vec::new(),
            Provider::Local | Provider::Ollama => set.collect(),
            Provider::OpenAi => ["OPENAI_API_KEY"].into_iter().chain(set).collect(),
        }
    }

    pub fn embedder(&self) -> Result<Option<Embedder>> {
        let or = |value: &str, default: &str| {
            String::from(if value.trim().is_empty() { default } else { value.trim() })
        };
        let model = |default| or(&self.embed_model, default);
        Ok(match self.embedder {
            Provider::None => None,
            Provider::Local
                if self.embed_model.starts_with(['~', '.']) || Path::new(&self.embed_model).is_dir() =>
            {
                Some(Embedder::Local { model: absolute(&self.embed_model)?.to_string_lossy().into() })
            }
            Provider::Local => {
                Some(Embedder::Local { model: model("sentence-transformers/all-MiniLM-L6-v2") })
            }
            Provider::Ollama => Some(Embedder::Ollama {
                model: model("nomic-embed-text"),
                url: or(&self.ollama_url, OLLAMA_URL),
            }),
            Provider::OpenAi => Some(Embedder::OpenAi {
                model: model("text-embedding-3-small"),
                url: or(&self.openai_url, OPENAI_URL),
            }),
        })
    }

    /// For a save from the command line that gives none.
    pub fn ttl_for(&self, tool: &str) -> String {
        self.ttl_rules.get(tool).unwrap_or(&self.default_ttl).clone()
    }
}

fn parse(text: &str) -> Result<Table> {
    let table =
        Table::from_iter(text.parse::<Table>()?.into_iter().map(|(key, value)| (key.to_lowercase(), value)));
    // A server starts in whatever directory its client chooses.
    let roots = table.get("roots").and_then(Value::as_array).into_iter().flatten();
    let key_file = table.get("remote_key_file").and_then(Value::as_str).filter(|path| !path.is_empty());
    let mut paths = roots.chain(table.get("store")).filter_map(Value::as_str).chain(key_file);
    match paths.find(|path| !path.starts_with(['/', '~'])) {
        Some(path) => Err(format!("the path {path:?} is relative; begin it with / or ~/").into()),
        None => Ok(table),
    }
}

#[derive(Subcommand)]
#[command(
    after_help = "Examples:\n  cairn config set embedder local\n  cairn config set remotes.team s3://bucket/cairn"
)]
pub enum Command {
    /// Print every key, with flags and the environment applied
    Show,
    /// Print where the file is
    Path,
    /// Print one key
    Get { key: String },
    /// Write one key to the file. A list is separated by colons
    Set { key: String, value: String },
}

impl Command {
    pub fn run(self, global: &Global) -> Result {
        let show = |value: Value| match value {
            value if global.json => terminal::json(&value),
            Value::String(text) => Ok(terminal::lines([text])),
            Value::Table(table) => Ok(terminal::content(&table.to_string())),
            other => Ok(terminal::lines([other])),
        };
        let keyed = |key: &str, value: Value| {
            if global.json { Table::from_iter([(key.into(), value)]).into() } else { value }
        };
        let in_effect = || {
            let mut config = Config::load(global)?;
            super::session::use_own_store(&mut config, Path::new("."))?;
            Ok::<_, Failure>(Value::try_from(config)?)
        };
        let value = match self {
            Self::Show => in_effect()?,
            Self::Path => keyed("path", file()?.to_string_lossy().as_ref().into()),
            Self::Get { key } => {
                let all = in_effect()?;
                let value = key.splitn(2, '.').try_fold(&all, |value, name| value.get(name));
                keyed(&key, value.ok_or_else(|| unknown(&key))?.clone())
            }
            Self::Set { key, value } => {
                set(&key, &value)?;
                if !global.json {
                    return Ok(());
                }
                keyed(&key, value.into())
            }
        };
        terminal::print(&show(value)?)
    }
}

/// Keeps the file's comments and layout.
fn set(key: &str, text: &str) -> Result {
    let path = file()?;
    let mut document: toml_edit::DocumentMut = read_file()?.parse().map_err(about(&path))?;
    match key.split_once('.') {
        Some((table, name)) if defaults()?.get(table).is_some_and(Value::is_table) => {
            let entries = document.entry(table).or_insert(toml_edit::table()).as_table_like_mut();
            entries
                .ok_or_else(|| about(&path)(format!("`{table}` is not a table")))?
                .insert(name, toml_edit::value(text));
        }
        _ => document[key] = toml_edit::value(spelled(key, text)?.to_string().parse::<toml_edit::Value>()?),
    }
    let config = Config::check(parse(&document.to_string())?)?;
    if key == "default_ttl" || key.starts_with("ttl_rules") {
        for ttl in config.ttl_rules.values().chain([&config.default_ttl]) {
            When::expiry(ttl, jiff::Timestamp::UNIX_EPOCH, jiff::Timestamp::UNIX_EPOCH)?;
        }
    }
    files::replace(&path, &document.to_string(), files::PRIVATE)
}
