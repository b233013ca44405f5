//! Whether the local embedder's vectors are those that Ollama gives for the same model.

use std::time::Duration;

use anyhow::{Result, ensure};
use cairn::internal::{Embedding, RealEmbedding};
use cairn_core::Embedder;

pub fn run(folder: String, url: String, model: String) -> Result<()> {
    let texts = [
        "hello",
        "error[E0308]: mismatched types in src/main.rs",
        &"The wing stalls at a high angle of attack. ".repeat(12),
    ]
    .map(String::from);
    let embed = |embedder| RealEmbedding::default().embed(&embedder, &texts, Duration::from_secs(60));
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    for (local, served) in
        embed(Embedder::Local { model: folder })?.iter().zip(&embed(Embedder::Ollama { model, url })?)
    {
        let cosine = dot(local, served) / (dot(local, local) * dot(served, served)).sqrt();
        println!("cosine {cosine:.5}");
        ensure!(cosine > 0.999, "the vectors differ");
    }
    Ok(())
}
