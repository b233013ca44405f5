//! A BERT sentence model, run in the process.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use cairn_core::effect::{IoError, IoResult};
use candle_core::{Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{BertModel, DTYPE};
use tokenizers::{Tokenizer, TruncationParams};

use crate::{executor::network::agent, locked};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];

/// What the sentence-transformers models were trained to read.
const TOKENS: usize = 256;

#[derive(Default)]
pub struct Local(Mutex<Option<Arc<Model>>>);

struct Model {
    tokenizer: Tokenizer,
    bert: BertModel,
}

impl Local {
    pub fn embed(&self, name: &str, texts: &[String]) -> IoResult<Vec<Vec<f32>>> {
        let embedded =
            self.model(name).and_then(|model| texts.iter().map(|text| model.embed(text)).collect());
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
        let mut tokenizer = Tokenizer::from_bytes(tokenizer?)?;
        tokenizer
            .with_padding(None)
            .with_truncation(Some(TruncationParams { max_length: TOKENS, ..Default::default() }))?;
        let weights = VarBuilder::from_buffered_safetensors(weights?, DTYPE, &Device::Cpu)?;
        Ok(Self { tokenizer, bert: BertModel::load(weights, &serde_json::from_slice(&config?)?)? })
    }

    /// The mean over the tokens. One text at a time needs no padding, which on a CPU only costs.
    fn embed(&self, text: &str) -> Result<Vec<f32>> {
        let tokens = Tensor::new(self.tokenizer.encode(text, true)?.get_ids(), &Device::Cpu)?.unsqueeze(0)?;
        Ok(self.bert.forward(&tokens, &tokens.zeros_like()?, None)?.mean(1)?.squeeze(0)?.to_vec1()?)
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
        let mut body =
            response.map_err(|error| format!("cannot download {file}: {error}"))?.into_body().into_reader();
        fs::create_dir_all(&folder)?;
        let mut partial =
            tempfile::NamedTempFile::new_in(&folder).map_err(|error| error.kind().to_string())?;
        io::copy(&mut body, partial.as_file_mut())?;
        partial.as_file().sync_all()?;
        partial.persist(folder.join(file)).map_err(|failure| failure.error)?;
    }
    Ok(folder)
}
