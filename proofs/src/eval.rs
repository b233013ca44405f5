//! Scoring search on public test collections, through the real tools.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::{Value, json};

use crate::client::{Client, Home, items, text};

#[derive(Args)]
pub struct Eval {
    #[arg(long, default_value = "target/release/cairn")]
    cairn: PathBuf,
    /// Folders with corpus.jsonl, queries.jsonl and qrels.tsv
    #[arg(long)]
    collection: Vec<PathBuf>,
    /// Flags for the server's embedder, as KEY=VALUE of its environment. With any, hybrid is scored too
    #[arg(long)]
    env: Vec<String>,
    /// Fail if any score is below this
    #[arg(long, default_value_t = 0.0)]
    at_least: f64,
}

fn json_lines(path: &Path) -> Result<Vec<Value>> {
    let lines = fs::read_to_string(path).with_context(|| path.display().to_string())?;
    Ok(lines.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

impl Eval {
    pub fn run(self) -> Result<()> {
        let mut scores = Vec::new();
        for collection in &self.collection {
            scores.extend(self.search(collection)?);
        }
        ensure!(!scores.is_empty(), "give --collection");
        ensure!(scores.iter().all(|score| *score >= self.at_least), "a score is below {}", self.at_least);
        Ok(())
    }

    fn serve(&self, home: &Home) -> Result<Client> {
        Client::start(
            home.command(["mcp", "--root", "."])
                .envs(self.env.iter().filter_map(|pair| pair.split_once('='))),
        )
    }

    fn search(&self, collection: &Path) -> Result<Vec<f64>> {
        let home = Home::new(&self.cairn)?;
        for document in json_lines(&collection.join("corpus.jsonl"))? {
            home.write(
                format!("corpus/d{}", text(&document["_id"])),
                format!("{}\n{}\n", text(&document["title"]), text(&document["text"])),
            )?;
        }
        let mut relevant: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for line in fs::read_to_string(collection.join("qrels.tsv"))?.lines().skip(1) {
            if let [query, document, score] = Vec::from_iter(line.split('\t'))[..]
                && score != "0"
            {
                relevant.entry(query.into()).or_default().insert(format!("d{document}"));
            }
        }
        let mut client = self.serve(&home)?;
        let id = client.call("fcheap_save", json!({ "path": "corpus" }))?["manifest"]["id"].clone();
        loop {
            let analyzed = client.call("fcheap_analyze", json!({ "stash_id": id }))?;
            ensure!(analyzed["embed_error"].is_null(), "{analyzed}");
            if analyzed["vectors_pending"].as_u64().unwrap_or(0) == 0 {
                break;
            }
        }
        let queries = json_lines(&collection.join("queries.jsonl"))?;
        let judged = Vec::from_iter(
            queries
                .iter()
                .filter_map(|query| Some((text(&query["text"]), relevant.get(&text(&query["_id"]))?))),
        );
        let mut score = |mode: &&str| {
            let mut sum = 0.0;
            for (query, relevant) in &judged {
                let hits =
                    client.call("fcheap_search", json!({ "query": query, "mode": mode, "limit": 30 }))?;
                ensure!(
                    items(&hits["result"]).all(|hit| hit["source"] == *mode),
                    "the search fell back: {}",
                    hits["warning"]
                );
                sum += ndcg_at_10(items(&hits["result"]).map(|hit| text(&hit["file"])), relevant);
            }
            let mean = sum / judged.len() as f64;
            println!(
                "{}: {mode} nDCG@10 {mean:.3} over {} queries",
                collection.file_name().unwrap_or_default().display(),
                judged.len()
            );
            Ok(mean)
        };
        ["keyword", "hybrid"].iter().take(if self.env.is_empty() { 1 } else { 2 }).map(&mut score).collect()
    }
}

fn ndcg_at_10(files: impl Iterator<Item = String>, relevant: &BTreeSet<String>) -> f64 {
    let (gain, mut seen) = (|rank: usize| 1.0 / (rank as f64 + 2.0).log2(), BTreeSet::new());
    let distinct = files.filter(|file| seen.insert(file.clone())).take(10).enumerate();
    distinct.filter(|(_, file)| relevant.contains(file)).map(|(rank, _)| gain(rank)).sum::<f64>()
        / (0..relevant.len().min(10)).map(gain).sum::<f64>()
}
