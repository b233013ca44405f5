//! The local embedder on a tiny model. `proofs/peers/ollama.sh` holds a real one to another program's vectors.

use std::{fs, time::Duration};

use anyhow::Result;
use cairn::internal::{Embedding, RealEmbedding};
use cairn_core::Embedder;
use cairn_proofs::client::Home;
use serde_json::{Map, Value, json};

use crate::{
    assert_holds, home,
    mock_server::{MockServer, Request, Response},
};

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

/// The name and content of each.
fn files(weights: &[u8], changed_config: Value) -> [(&'static str, Vec<u8>); 3] {
    let mut config = json!({
        "vocab_size": 3, "hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 4,
        "hidden_act": "gelu", "max_position_embeddings": 8, "type_vocab_size": 2, "layer_norm_eps": 1e-12,
    });
    config.as_object_mut().unwrap().extend(changed_config.as_object().unwrap().clone());
    let tokenizer = json!({
        "normalizer": { "type": "Replace", "pattern": { "Regex": r"_{2,}(?=\p{L})" }, "content": " " },
        "pre_tokenizer": { "type": "Whitespace" },
        "model": { "type": "WordLevel", "unk_token": "?", "vocab": { "?": 0, "a": 1, "b": 2, "beyond": 3 } },
    });
    [
        ("config.json", config.to_string().into()),
        ("tokenizer.json", tokenizer.to_string().into()),
        ("model.safetensors", weights.into()),
    ]
}

fn sound_files() -> [(&'static str, Vec<u8>); 3] {
    files(&safetensors("F32", |name| name), json!({}))
}

fn embed(weights: &[u8], changed_config: Value, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
    let folder = tempfile::tempdir()?;
    for (name, content) in files(weights, changed_config) {
        fs::write(folder.path().join(name), content)?;
    }
    let (embedder, texts) = (
        Embedder::Local { model: folder.path().display().to_string() },
        Vec::from_iter(texts.iter().map(ToString::to_string)),
    );
    Ok(RealEmbedding::default().embed(&embedder, &texts, Duration::MAX)?)
}

#[test]
fn each_way_to_store_a_model_gives_the_same_vectors_in_the_order_of_the_texts() -> Result<()> {
    let (plain, texts) = (safetensors("F32", |name| name), ["a b", "b a", "a", "b b a b", "a a b"]);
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
fn a_tokenizers_pattern_may_look_ahead() -> Result<()> {
    let vectors = embed(&safetensors("F32", |name| name), json!({}), &["a b", "a__b", "a__1"])?;
    assert!(vectors[0] == vectors[1] && vectors[0] != vectors[2]);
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
    assert_holds(refusal(&sound, json!({}), "beyond"), "tokens that the model cannot take");
}

#[test]
fn a_passage_is_cut_by_tokens_and_its_recording_replays() -> Result<()> {
    let home = home()?;
    for (name, content) in sound_files() {
        home.write(format!("model/{name}"), content)?;
    }
    home.run("config set embedder local")?;
    home.run(&format!("config set embed_model {}", home.work().join("model").display()))?;
    home.write("tree/note", "1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 b\n")?;
    let recording = home.path("recording");
    let mut client = home.serve(&["--record", &recording.display().to_string()])?;
    client.call("fcheap_save", json!({ "path": "tree", "index": true }))?;
    client.call("fcheap_search", json!({ "query": "a" }))?;
    client.input = None;
    client.process.wait()?;

    let recording = fs::read_to_string(recording)?;
    let lines = recording.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let embedded = Vec::from_iter(lines.filter_map(|line| line["embed"]["text"].as_str().map(String::from)));
    assert_eq!(embedded, ["1 2 3 4 5 6 7 8", "9 10 11 12 13 14 15 16", "b", "a"]);
    Ok(recording.parse::<cairn::Transcript>()?.replay()?)
}

/// What `doctor` says of the model `team/tiny`.
fn doctor(home: &Home, hub: &MockServer, variables: &[(&str, &str)]) -> Result<String> {
    let mut command = home.command(["doctor", "--json"]);
    command.envs([
        ("CAIRN_EMBEDDER", "local"),
        ("CAIRN_EMBED_MODEL", "team/tiny"),
        ("HF_ENDPOINT", &hub.url),
    ]);
    let checkup: Value = serde_json::from_slice(&command.envs(variables.to_vec()).output()?.stdout)?;
    Ok(format!("{} {}", checkup["store"]["embedder_dimensions"], checkup["store"]["embedder_error"]))
}

fn file_for(request: &Request) -> Response {
    Response::new(200, sound_files().into_iter().find(|(name, _)| request.target.ends_with(name)).unwrap().1)
}

#[test]
fn the_hubs_token_home_and_offline_switch_are_honoured() -> Result<()> {
    let (home, storage) = (home()?, MockServer::start(file_for)?);
    let elsewhere = storage.url.replace("127.0.0.1", "localhost");
    let hub = MockServer::start(move |request| {
        let redirect =
            |base: &str| Response::new(307, "").with(format!("Location: {base}{}", request.target));
        match request.target.as_str() {
            _ if request.authorization.as_deref() != Some("Bearer right") => Response::new(401, ""),
            target if target.ends_with("safetensors") => redirect(&elsewhere),
            target if target.starts_with("/team") => redirect("/api/resolve-cache"),
            _ => file_for(request),
        }
    })?;
    assert_holds(doctor(&home, &hub, &[("HF_HUB_OFFLINE", "True")])?, "HF_HUB_OFFLINE forbids");
    assert!(hub.requests().is_empty());
    assert_holds(doctor(&home, &hub, &[])?, "needs a valid HF_TOKEN");

    assert_eq!(doctor(&home, &hub, &[("HF_TOKEN", "right"), ("HF_HOME", "~/big")])?, "4 null");
    assert!(home.path("big/assets/cairn/team--tiny/model.safetensors").exists());
    assert_eq!(Vec::from_iter(storage.requests().into_iter().map(|request| request.authorization)), [None]);
    home.write("../other/token", "right\n")?;
    assert_eq!(doctor(&home, &hub, &[("HF_HOME", "~/other")])?, "4 null");

    hub.requests();
    home.write("../.cache/huggingface/hub/models--team--tiny/refs/main", "c0ffee")?;
    for (name, content) in sound_files() {
        home.write(format!("../.cache/huggingface/hub/models--team--tiny/snapshots/c0ffee/{name}"), content)?;
    }
    assert_eq!(doctor(&home, &hub, &[("HF_HUB_OFFLINE", "1")])?, "4 null");
    assert!(hub.requests().is_empty());
    Ok(())
}
