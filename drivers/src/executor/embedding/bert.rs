//! BERT's encoder. A tensor framework would take longer to build than all the rest of cairn.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use ndarray::{Array1, Array2, Axis, Slice, linalg::general_mat_mul};
use serde::Deserialize;

use super::weights::{ModelError, Weights};

/// A row for each token.
type Rows = Array2<f32>;

/// What is needed of a model's `config.json`.
#[derive(Deserialize)]
pub struct Config {
    vocab_size: usize,
    hidden_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    intermediate_size: usize,
    hidden_act: Activation,
    max_position_embeddings: usize,
    type_vocab_size: usize,
    layer_norm_eps: f32,
    /// Read only to refuse the other kinds.
    #[serde(default, rename = "position_embedding_type")]
    _positions: Positions,
    pub model_type: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Activation {
    Gelu,
    #[serde(alias = "gelu_new")]
    GeluApproximate,
    Relu,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Positions {
    #[default]
    Absolute,
}

pub struct Bert {
    words: Array2<f32>,
    /// With the embedding of the first token type added, since no other is used.
    positions: Array2<f32>,
    norm: Norm,
    layers: Vec<Layer>,
}

struct Layer {
    heads: usize,
    query: Linear,
    key: Linear,
    value: Linear,
    attention_output: Linear,
    attention_norm: Norm,
    intermediate: Linear,
    activation: Activation,
    output: Linear,
    output_norm: Norm,
}

struct Linear {
    /// A row for each input.
    weight: Array2<f32>,
    bias: Array1<f32>,
}

struct Norm {
    scale: Array1<f32>,
    bias: Array1<f32>,
    epsilon: f32,
}

impl Bert {
    pub fn load(weights: &Weights, config: &Config) -> Result<Self, ModelError> {
        let Config { hidden_size, num_attention_heads, type_vocab_size, .. } = *config;
        if hidden_size == 0 || type_vocab_size == 0 || !hidden_size.is_multiple_of(num_attention_heads) {
            return Err(ModelError::Sizes);
        }
        let table = |name, rows| weights.matrix(&format!("embeddings.{name}.weight"), rows, hidden_size);
        let layer = |number| Layer::load(weights, config, &format!("encoder.layer.{number}"));
        Ok(Self {
            words: table("word_embeddings", config.vocab_size)?,
            positions: table("position_embeddings", config.max_position_embeddings)?
                + table("token_type_embeddings", type_vocab_size)?.row(0),
            norm: Norm::load(weights, config, "embeddings")?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_, _>>()?,
        })
    }

    /// The mean over the tokens of what the last layer makes of each.
    pub fn embed(&self, tokens: &[u32]) -> Result<Vec<f32>, ModelError> {
        let tokens = Vec::from_iter(tokens.iter().map(|token| *token as usize));
        if tokens.len() > self.positions.nrows() || tokens.iter().any(|token| *token >= self.words.nrows()) {
            return Err(ModelError::Tokens);
        }
        let embedded = self.words.select(Axis(0), &tokens)
            + self.positions.slice_axis(Axis(0), Slice::from(..tokens.len()));
        let encoded = self.layers.iter().fold(self.norm.apply(embedded), |rows, layer| layer.apply(rows));
        Ok(encoded.mean_axis(Axis(0)).ok_or(ModelError::Tokens)?.to_vec())
    }
}

impl Layer {
    fn load(weights: &Weights, config: &Config, name: &str) -> Result<Self, ModelError> {
        let (narrow, wide) = (config.hidden_size, config.intermediate_size);
        let linear =
            |part, inputs, outputs| Linear::load(weights, &format!("{name}.{part}"), inputs, outputs);
        Ok(Self {
            heads: config.num_attention_heads,
            query: linear("attention.self.query", narrow, narrow)?,
            key: linear("attention.self.key", narrow, narrow)?,
            value: linear("attention.self.value", narrow, narrow)?,
            attention_output: linear("attention.output.dense", narrow, narrow)?,
            attention_norm: Norm::load(weights, config, &format!("{name}.attention.output"))?,
            intermediate: linear("intermediate.dense", narrow, wide)?,
            activation: config.hidden_act,
            output: linear("output.dense", wide, narrow)?,
            output_norm: Norm::load(weights, config, &format!("{name}.output"))?,
        })
    }

    fn apply(&self, input: Rows) -> Rows {
        let attended = self.attention_norm.apply(self.attention_output.apply(&self.attend(&input)) + input);
        let widened = self.intermediate.apply(&attended).mapv_into(|x| self.activation.apply(x));
        self.output_norm.apply(self.output.apply(&widened) + attended)
    }

    fn attend(&self, input: &Rows) -> Rows {
        let [query, key, value] = [&self.query, &self.key, &self.value].map(|linear| linear.apply(input));
        let (tokens, width) = (input.nrows(), input.ncols() / self.heads);
        let (mut scores, mut mixed) = (Array2::zeros((tokens, tokens)), Array2::zeros(input.dim()));
        for head in 0..self.heads {
            let columns = Slice::from(head * width..(head + 1) * width);
            let [query, key, value] = [&query, &key, &value].map(|rows| rows.slice_axis(Axis(1), columns));
            let scale = (width as f32).sqrt().recip();
            general_mat_mul(scale, &query, &key.t(), 0.0, &mut scores);
            for mut row in scores.rows_mut() {
                let most = row.fold(f32::MIN, |most, score| most.max(*score));
                row.mapv_inplace(|score| (score - most).exp());
                row *= row.sum().recip();
            }
            general_mat_mul(1.0, &scores, &value, 0.0, &mut mixed.slice_axis_mut(Axis(1), columns));
        }
        mixed
    }
}

impl Activation {
    fn apply(self, x: f32) -> f32 {
        match self {
            Self::Gelu => x * 0.5 * (1.0 + libm::erff(x * FRAC_1_SQRT_2)),
            Self::GeluApproximate => {
                x * 0.5 * (1.0 + (FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x.powi(3))).tanh())
            }
            Self::Relu => x.max(0.0),
        }
    }
}

impl Linear {
    fn load(weights: &Weights, name: &str, inputs: usize, outputs: usize) -> Result<Self, ModelError> {
        let stored = weights.matrix(&format!("{name}.weight"), outputs, inputs)?;
        let bias = weights.vector(&format!("{name}.bias"), outputs)?;
        Ok(Self { weight: stored.t().as_standard_layout().into_owned(), bias })
    }

    fn apply(&self, input: &Rows) -> Rows {
        input.dot(&self.weight) + &self.bias
    }
}

impl Norm {
    fn load(weights: &Weights, config: &Config, owner: &str) -> Result<Self, ModelError> {
        let vector = |name| weights.vector(&format!("{owner}.LayerNorm.{name}"), config.hidden_size);
        // Models that came from TensorFlow have the first names.
        Ok(Self {
            scale: vector("gamma").or_else(|_| vector("weight"))?,
            bias: vector("beta").or_else(|_| vector("bias"))?,
            epsilon: config.layer_norm_eps,
        })
    }

    fn apply(&self, mut rows: Rows) -> Rows {
        for mut row in rows.rows_mut() {
            let count = row.len() as f32;
            row -= row.sum() / count;
            row *= (row.dot(&row) / count + self.epsilon).sqrt().recip();
        }
        rows * &self.scale + &self.bias
    }
}
