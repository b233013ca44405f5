//! A BERT sentence model, run in the process.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use cairn_core::effect::{IoError, IoResult};
use tokenizers::{Tokenizer, TruncationParams};

use super::{
    bert::{Bert, Config},
    weights::Weights,
};
use crate::{
    executor::network::{agent, explain},
    locked,
};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];

/// What the sentence-transformers models were trained to read.
const TOKENS: usize = 256;

#[derive(Default)]
pub struct Local(Mutex<Option<Arc<Model>>>);

struct Model {
    tokenizer: Tokenizer,
    bert: Bert,
}

impl Local {
    pub fn embed(&self, name: &str, texts: &[String]) -> IoResult<Vec<Vec<f32>>> {
        let embedded = self.model(name).and_then(|model| model.embed_all(texts));
        embedded.map_err(|error| {
            IoError::Other(format!(
                "{error}; `embed_model` is a BERT model's name on the Hugging Face hub, or a folder with {}",
                FILES.join(", ")
            ))
        })
    }

    fn model(&self, name: &str) -> Result<Arc<Model>> {
        let mut loaded = locked(&self.0);
        if let Some(model) = &*loaded {
            return Ok(model.clone());
        }
        let folder = if Path::new(name).is_absolute() { name.into() } else { download(name)? };
        Ok(loaded.insert(Arc::new(Model::load(&folder)?)).clone())
    }
}

impl Model {
    fn load(folder: &Path) -> Result<Self> {
        let [config, tokenizer, weights] =
            FILES.map(|file| fs::read(folder.join(file)).map_err(|error| format!("{file}: {error}")));
        let config: Config =
            serde_json::from_slice(&config?).map_err(|error| format!("config.json: {error}"))?;
        let bert =
            Bert::load(&Weights::read(&weights?, config.model_type.as_deref().unwrap_or("bert"))?, &config)?;
        let mut tokenizer = Tokenizer::from_bytes(tokenizer?)?;
        tokenizer
            .with_padding(None)
            .with_truncation(Some(TruncationParams { max_length: TOKENS, ..Default::default() }))?;
        Ok(Self { tokenizer, bert })
    }

    /// Each core takes a share, one text at a time. That needs no padding, which on a CPU only costs.
    fn embed_all(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let embed =
            |text: &String| Ok(self.bert.embed(self.tokenizer.encode(text.as_str(), true)?.get_ids())?);
        thread::scope(|scope| {
            let shares = texts.chunks(texts.len().div_ceil(cores).max(1));
            let threads =
                shares.map(|share| scope.spawn(|| share.iter().map(embed).collect::<Result<Vec<_>>>()));
            let mut vectors = Vec::new();
            for thread in Vec::from_iter(threads) {
                vectors.extend(thread.join().map_err(|_| "the model cannot be run")??);
            }
            Ok(vectors)
        })
    }
}

/// Fetches what the user's cache lacks of the model.
fn download(name: &str) -> Result<PathBuf> {
    let folder = dirs::cache_dir()
        .ok_or("there is no home directory to keep the model in")?
        .join("cairn/models")
        .join(name.replace('/', "--"));
    let hub = env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let agent = agent(Duration::from_secs(300), Duration::from_secs(3600));
    for file in FILES.iter().filter(|file| !folder.join(file).exists()) {
        tracing::warn!("downloading {file} of {name}, once");
        let request = agent.get(format!("{}/{name}/resolve/main/{file}", hub.trim_end_matches('/')));
        let response = request.config().max_redirects(5).http_status_as_error(true).build().call();
        let mut body = response
            .map_err(|error| format!("cannot download {file}: {}", explain(&error)))?
            .into_body()
            .into_reader();
        fs::create_dir_all(&folder)?;
        let mut partial =
            tempfile::NamedTempFile::new_in(&folder).map_err(|error| error.kind().to_string())?;
        io::copy(&mut body, partial.as_file_mut())?;
        partial.as_file().sync_all()?;
        partial.persist(folder.join(file)).map_err(|failure| failure.error)?;
    }
    Ok(folder)
}
