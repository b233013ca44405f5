//! BERT's encoder. A tensor framework would take longer to build than all the rest of cairn.

use std::ops::Range;

use ndarray::{Array2, Axis, Slice, linalg::general_mat_mul};
use serde::Deserialize;

use super::{
    maths,
    weights::{ModelError, Weights},
};

/// A row for each token. Several texts follow each other, which needs no padding.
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
    pub max_position_embeddings: usize,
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
    bias: Vec<f32>,
}

struct Norm {
    scale: Vec<f32>,
    bias: Vec<f32>,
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

    /// For each text, the mean over its tokens of what the last layer makes of each.
    pub fn embed(&self, texts: &[&[u32]]) -> Result<Vec<Vec<f32>>, ModelError> {
        let (mut tokens, mut positions, mut spans) = (Vec::new(), Vec::new(), Vec::new());
        for text in texts {
            let is_known = text.iter().all(|token| (*token as usize) < self.words.nrows());
            if !is_known || !(1..=self.positions.nrows()).contains(&text.len()) {
                return Err(ModelError::Tokens);
            }
            spans.push(tokens.len()..tokens.len() + text.len());
            tokens.extend(text.iter().map(|token| *token as usize));
            positions.extend(0..text.len());
        }
        let embedded =
            self.norm.apply(self.words.select(Axis(0), &tokens), &self.positions.select(Axis(0), &positions));
        let encoded = self.layers.iter().fold(embedded, |rows, layer| layer.apply(&rows, &spans));
        let mean = |span: Range<usize>| encoded.slice_axis(Axis(0), span.into()).mean_axis(Axis(0));
        spans.into_iter().map(|span| Ok(mean(span).ok_or(ModelError::Tokens)?.to_vec())).collect()
    }
}

/// Every matrix here is stored row by row.
fn rows_of(matrix: &mut Array2<f32>) -> impl Iterator<Item = &mut [f32]> {
    matrix.rows_mut().into_iter().map(|row| row.into_slice().expect("a row is contiguous"))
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

    fn apply(&self, input: &Rows, texts: &[Range<usize>]) -> Rows {
        let attended =
            self.attention_norm.apply(self.attention_output.apply(&self.attend(input, texts)), input);
        let mut widened = self.intermediate.apply(&attended);
        rows_of(&mut widened).for_each(|row| self.activation.apply(row));
        self.output_norm.apply(self.output.apply(&widened), &attended)
    }

    /// A token attends only to those of its own text.
    fn attend(&self, input: &Rows, texts: &[Range<usize>]) -> Rows {
        let [query, key, value] = [&self.query, &self.key, &self.value].map(|linear| linear.apply(input));
        let (width, mut mixed) = (input.ncols() / self.heads, Array2::zeros(input.dim()));
        for text in texts {
            let mut scores = Array2::zeros((text.len(), text.len()));
            for head in 0..self.heads {
                let part = [Slice::from(text.clone()), Slice::from(head * width..(head + 1) * width)];
                let [query, key, value] =
                    [&query, &key, &value].map(|rows| rows.slice_each_axis(|it| part[it.axis.0]));
                general_mat_mul((width as f32).sqrt().recip(), &query, &key.t(), 0.0, &mut scores);
                rows_of(&mut scores).for_each(maths::softmax);
                general_mat_mul(
                    1.0,
                    &scores,
                    &value,
                    0.0,
                    &mut mixed.slice_each_axis_mut(|it| part[it.axis.0]),
                );
            }
        }
        mixed
    }
}

impl Activation {
    fn apply(self, row: &mut [f32]) {
        match self {
            Self::Gelu => maths::map(row, maths::gelu),
            Self::GeluApproximate => maths::map(row, maths::gelu_by_tanh),
            Self::Relu => maths::map(row, |x| maths::larger(x, 0.0)),
        }
    }
}

impl Linear {
    fn load(weights: &Weights, name: &str, inputs: usize, outputs: usize) -> Result<Self, ModelError> {
        let stored = weights.matrix(&format!("{name}.weight"), outputs, inputs)?;
        let bias = weights.floats(&format!("{name}.bias"), &[outputs])?;
        Ok(Self { weight: stored.t().as_standard_layout().into_owned(), bias })
    }

    fn apply(&self, input: &Rows) -> Rows {
        let shape = (input.nrows(), self.bias.len());
        let mut output =
            Array2::from_shape_vec(shape, self.bias.repeat(shape.0)).expect("the length is the shape's");
        general_mat_mul(1.0, input, &self.weight, 1.0, &mut output);
        output
    }
}

impl Norm {
    fn load(weights: &Weights, config: &Config, owner: &str) -> Result<Self, ModelError> {
        let vector = |name| weights.floats(&format!("{owner}.LayerNorm.{name}"), &[config.hidden_size]);
        // Models that came from TensorFlow have the first names.
        Ok(Self {
            scale: vector("gamma").or_else(|_| vector("weight"))?,
            bias: vector("beta").or_else(|_| vector("bias"))?,
            epsilon: config.layer_norm_eps,
        })
    }

    /// Normalises the sum of the two.
    fn apply(&self, mut rows: Rows, others: &Rows) -> Rows {
        rows += others;
        for row in rows_of(&mut rows) {
            maths::standardise(row, self.epsilon);
            maths::combine(row, &self.scale, |x, scale| x * scale);
            maths::combine(row, &self.bias, |x, bias| x + bias);
        }
        rows
    }
}
