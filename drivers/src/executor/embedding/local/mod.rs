//! A BERT sentence model, run in the process.

mod bert;
mod hub;
mod maths;
mod weights;

use std::{
    cmp::Reverse,
    fs,
    path::Path,
    sync::{Arc, Mutex},
    thread,
};

use cairn_core::effect::{IoError, IoResult, Tokens};
use tokenizers::{PostProcessor, Tokenizer, TruncationDirection};

use self::{
    bert::{Bert, Config},
    weights::Weights,
};
use crate::locked;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];

/// What the sentence-transformers models were trained to read.
const TOKENS: usize = 256;

/// Texts pass through the layers together up to this, so that short ones share the cost of fetching the weights.
const BATCH_TOKENS: usize = 512;

#[derive(Default)]
pub struct Local(Mutex<Option<Arc<Model>>>);

struct Model {
    tokenizer: Tokenizer,
    /// How many tokens of a text it reads, beside the marks that the tokenizer puts around them.
    most: usize,
    bert: Bert,
}

impl Local {
    pub fn embed(&self, name: &str, texts: &[String]) -> IoResult<Vec<Vec<f32>>> {
        self.with_model(name, |model| model.embed(texts))
    }

    pub fn tokenize(&self, name: &str, texts: &[String]) -> IoResult<Vec<Option<Tokens>>> {
        self.with_model(name, |model| texts.iter().map(|text| model.tokens(text).map(Some)).collect())
    }

    fn with_model<T>(&self, name: &str, work: impl FnOnce(&Model) -> Result<T>) -> IoResult<T> {
        self.model(name).and_then(|model| work(&model)).map_err(|error| {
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
        let folder = if Path::new(name).is_absolute() { name.into() } else { hub::folder_of(name)? };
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
        tokenizer.with_padding(None).with_truncation(None)?;
        let marks = tokenizer.get_post_processor().map_or(0, |processor| processor.added_tokens(false));
        let most = TOKENS.min(config.max_position_embeddings).saturating_sub(marks);
        Ok(Self { tokenizer, most, bert })
    }

    fn tokens(&self, text: &str) -> Result<Tokens> {
        let starts =
            self.tokenizer.encode(text, false)?.get_offsets().iter().map(|(start, _)| *start).collect();
        Ok(Tokens { starts, most: self.most })
    }

    fn ids(&self, text: &str) -> Result<Vec<u32>> {
        let mut encoding = self.tokenizer.encode_fast(text, false)?;
        encoding.truncate(self.most, 0, TruncationDirection::Right);
        Ok(self.tokenizer.post_process(encoding, None, true)?.get_ids().into())
    }

    fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let texts = texts.iter().map(|text| self.ids(text)).collect::<Result<Vec<_>>>()?;
        let mut vectors = vec![Vec::new(); texts.len()];
        thread::scope(|scope| {
            let threads = shares(&texts).into_iter().map(|share| scope.spawn(|| self.embed_share(share)));
            for thread in Vec::from_iter(threads) {
                for (number, vector) in thread.join().map_err(|_| "the model cannot be run")?? {
                    vectors[number] = vector;
                }
            }
            Ok(vectors)
        })
    }

    fn embed_share(&self, share: Share) -> Result<Vec<(usize, Vec<f32>)>> {
        let (mut vectors, mut rest) = (Vec::new(), &share.texts[..]);
        while let Some(longest) = rest.first() {
            let batch;
            (batch, rest) = rest.split_at((BATCH_TOKENS / longest.len().max(1)).clamp(1, rest.len()));
            vectors.extend(self.bert.embed(batch)?);
        }
        Ok(share.numbers.into_iter().zip(vectors).collect())
    }
}

/// The texts that one core takes, longest first.
#[derive(Clone, Default)]
struct Share<'a> {
    numbers: Vec<usize>,
    texts: Vec<&'a [u32]>,
    tokens: usize,
}

/// Each core gets about as many tokens.
fn shares(texts: &[Vec<u32>]) -> Vec<Share<'_>> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let mut shares = vec![Share::default(); cores.min(texts.len())];
    let mut numbered = Vec::from_iter(texts.iter().enumerate());
    numbered.sort_by_key(|(_, text)| Reverse(text.len()));
    for (number, text) in numbered {
        shares.sort_by_key(|share| share.tokens);
        shares[0].numbers.push(number);
        shares[0].texts.push(text);
        shares[0].tokens += text.len();
    }
    shares
}
