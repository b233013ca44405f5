//! A model's tensors, from a safetensors file.

use ndarray::Array2;
use safetensors::{Dtype, SafeTensors};

#[derive(Debug, displaydoc::Display)]
pub enum ModelError {
    #[displaydoc("model.safetensors: {0}")]
    Unreadable(safetensors::SafeTensorError),
    #[displaydoc("model.safetensors has no tensor {0} of floats, with the shape {1:?}")]
    Tensor(String, Vec<usize>),
    #[displaydoc("the sizes in config.json do not fit together")]
    Sizes,
    #[displaydoc("tokenizer.json gives tokens that the model cannot take")]
    Tokens,
}

impl std::error::Error for ModelError {}

pub struct Weights<'a> {
    tensors: SafeTensors<'a>,
    /// A model that was saved with a head has its encoder below a name of its own.
    prefixes: [String; 3],
}

impl<'a> Weights<'a> {
    pub fn read(file: &'a [u8], model_type: &str) -> Result<Self, ModelError> {
        let tensors = SafeTensors::deserialize(file).map_err(ModelError::Unreadable)?;
        Ok(Self { tensors, prefixes: [String::new(), "bert.".into(), format!("{model_type}.")] })
    }

    pub fn matrix(&self, name: &str, rows: usize, columns: usize) -> Result<Array2<f32>, ModelError> {
        Array2::from_shape_vec((rows, columns), self.floats(name, &[rows, columns])?)
            .map_err(|_| ModelError::Sizes)
    }

    pub fn floats(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, ModelError> {
        let lacking = || ModelError::Tensor(name.into(), shape.into());
        let tensor =
            self.prefixes.iter().find_map(|prefix| self.tensors.tensor(&format!("{prefix}{name}")).ok());
        let tensor = tensor.filter(|tensor| tensor.shape() == shape).ok_or_else(lacking)?;
        match tensor.dtype() {
            Dtype::F64 => Ok(decode(tensor.data(), |bytes| f64::from_le_bytes(bytes) as f32)),
            Dtype::F32 => Ok(decode(tensor.data(), f32::from_le_bytes)),
            Dtype::F16 => Ok(decode(tensor.data(), from_half)),
            Dtype::BF16 => Ok(decode(tensor.data(), |[low, high]| f32::from_le_bytes([0, 0, low, high]))),
            _ => Err(lacking()),
        }
    }
}

fn decode<const N: usize>(data: &[u8], number: impl Fn([u8; N]) -> f32) -> Vec<f32> {
    data.as_chunks().0.iter().copied().map(number).collect()
}

/// Moves a finite half's fields to where a float has them, and makes up for the difference of the exponents' biases.
fn from_half(bytes: [u8; 2]) -> f32 {
    let bits = u32::from(u16::from_le_bytes(bytes));
    f32::from_bits((bits & 0x8000) << 16 | (bits & 0x7fff) << 13) * 2f32.powi(127 - 15)
}
