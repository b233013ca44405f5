//! The local embedder on a tiny model. `proofs/peers/ollama.sh` holds a real one to another program's vectors.

use std::{fs, time::Duration};

use anyhow::Result;
use cairn::internal::{Embedding, RealEmbedding};
use cairn_core::Embedder;
use serde_json::{Map, Value, json};

use crate::assert_holds;

/// Numbers that every type of float holds exactly, each with its bits as a half.
const NUMBERS: [(f32, u16); 5] = [(0.0, 0), (1.0, 0x3c00), (-0.5, 0xb800), (0.375, 0x3600), (-1.5, 0xbe00)];

fn shapes() -> Vec<(String, Vec<usize>)> {
    let mut shapes = Vec::new();
    for (table, rows) in [("word", 3), ("position", 8), ("token_type", 2)] {
        shapes.push((format!("embeddings.{table}_embeddings.weight"), vec![rows, 4]));
    }
    let linear =
        ["attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"];
    for name in linear.into_iter().chain(["intermediate.dense", "output.dense"]) {
        shapes.push((format!("encoder.layer.0.{name}.weight"), vec![4, 4]));
        shapes.push((format!("encoder.layer.0.{name}.bias"), vec![4]));
    }
    for owner in ["embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"] {
        shapes.extend(["weight", "bias"].map(|name| (format!("{owner}.LayerNorm.{name}"), vec![4])));
    }
    shapes
}

fn safetensors(dtype: &str, rename: fn(String) -> String) -> Vec<u8> {
    let (mut header, mut data, mut random) = (Map::new(), Vec::new(), fastrand::Rng::with_seed(1));
    for (name, shape) in shapes() {
        let start = data.len();
        for _ in 0..shape.iter().product() {
            let (number, half) = NUMBERS[random.usize(..NUMBERS.len())];
            match dtype {
                "F64" => data.extend(f64::from(number).to_le_bytes()),
                "F16" => data.extend(half.to_le_bytes()),
                "BF16" => data.extend(&number.to_le_bytes()[2..]),
                _ => data.extend(number.to_le_bytes()),
            }
        }
        header.insert(
            rename(name),
            json!({ "dtype": dtype, "shape": shape, "data_offsets": [start, data.len()] }),
        );
    }
    let header = Value::from(header).to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()
}

fn embed(weights: &[u8], changed_config: Value, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
    let mut config = json!({
        "vocab_size": 3, "hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 4,
        "hidden_act": "gelu", "max_position_embeddings": 8, "type_vocab_size": 2, "layer_norm_eps": 1e-12,
    });
    config.as_object_mut().unwrap().extend(changed_config.as_object().unwrap().clone());
    let tokenizer = json!({
        "pre_tokenizer": { "type": "Whitespace" },
        "model": { "type": "WordLevel", "unk_token": "?", "vocab": { "?": 0, "a": 1, "b": 2, "beyond": 3 } },
    });
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("config.json"), config.to_string())?;
    fs::write(folder.path().join("tokenizer.json"), tokenizer.to_string())?;
    fs::write(folder.path().join("model.safetensors"), weights)?;
    let (embedder, texts) = (
        Embedder::Local { model: folder.path().display().to_string() },
        Vec::from_iter(texts.iter().map(ToString::to_string)),
    );
    Ok(RealEmbedding::default().embed(&embedder, &texts, Duration::MAX)?)
}

#[test]
fn each_way_to_store_a_model_gives_the_same_vectors_in_the_order_of_the_texts() -> Result<()> {
    let (plain, texts) = (safetensors("F32", |name| name), ["a b", "b a", "a"]);
    let vectors = embed(&plain, json!({}), &texts)?;
    assert!(vectors[0] != vectors[1] && vectors[1] != vectors[2]);
    for (text, vector) in texts.iter().zip(&vectors) {
        assert_eq!(&embed(&plain, json!({}), &[text])?[0], vector);
    }
    let from_tensorflow = |name: String| {
        format!("bert.{name}").replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
    };
    for dtype in ["F64", "F16", "BF16"] {
        assert_eq!(embed(&safetensors(dtype, from_tensorflow), json!({}), &texts)?, vectors, "{dtype}");
    }
    Ok(())
}

#[test]
fn a_model_whose_files_disagree_is_refused_with_the_cause() {
    let sound = safetensors("F32", |name| name);
    let refusal = |weights, config, text| embed(weights, config, &[text]).unwrap_err();
    assert_holds(refusal(&sound[..sound.len() - 1], json!({}), "a"), "model.safetensors: ");
    assert_holds(refusal(&sound, json!({ "num_hidden_layers": 2 }), "a"), "no tensor encoder.layer.1");
    assert_holds(refusal(&sound, json!({ "hidden_size": 6 }), "a"), "with the shape [3, 6]");
    assert_holds(refusal(&sound, json!({ "num_attention_heads": 0 }), "a"), "do not fit together");
    assert_holds(refusal(&sound, json!({ "position_embedding_type": "relative_key" }), "a"), "relative_key");
    for text in ["beyond", "a a a a a a a a a"] {
        assert_holds(refusal(&sound, json!({}), text), "tokens that the model cannot take");
    }
}
