//! What some models were trained to find before a query, and before a document.

use alloc::vec::Vec;

use crate::engine::settings::Embedder;

#[derive(Clone, Copy, Default)]
pub struct Prefixes {
    pub query: &'static str,
    pub document: &'static str,
}

const REPRESENT: &str = "Represent this sentence for searching relevant passages: ";
const INSTRUCT: &str =
    "Instruct: Given a web search query, retrieve relevant passages that answer the query\nQuery: ";

/// Words of a model's name, and the two prefixes that its makers ask for. The first row that fits counts.
const MODELS: [(&[&str], &str, &str); 9] = [
    (&["nomic", "embed", "text"], "search_query: ", "search_document: "),
    (&["e5", "instruct"], INSTRUCT, ""),
    (&["e5"], "query: ", "passage: "),
    (&["embeddinggemma"], "task: search result | query: ", "title: none | text: "),
    (&["arctic", "embed2"], "query: ", ""),
    (&["arctic", "embed", "v2"], "query: ", ""),
    (&["arctic", "embed"], REPRESENT, ""),
    (&["mxbai", "embed", "large"], REPRESENT, ""),
    (&["bge", "en"], REPRESENT, ""),
];

impl Prefixes {
    pub fn of(embedder: &Embedder) -> Self {
        let (Embedder::Local { model } | Embedder::Ollama { model, .. } | Embedder::OpenAi { model, .. }) =
            embedder;
        let name = model.trim_end_matches('/').rsplit('/').next().unwrap_or(model).to_lowercase();
        let words = Vec::from_iter(name.split(|letter: char| !letter.is_alphanumeric()));
        let row = MODELS.into_iter().find(|(wanted, ..)| wanted.iter().all(|word| words.contains(word)));
        row.map(|(_, query, document)| Self { query, document }).unwrap_or_default()
    }
}
