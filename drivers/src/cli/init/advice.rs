//! The lines that tell an agent about `cairn run`, for a client whose hooks cannot shorten its output.

use std::{fs, path::Path};

use cairn_core::internal::Client;

use super::document::{Content, Document};

pub const LINES: [&str; 2] = [
    "Run builds, tests and other noisy commands as `cairn run -- COMMAND`: it keeps all the output, and prints only what matters.",
    "To see more, do not run the command again: use `cairn cas read ID --grep PATTERN` or `--start-line N`, with the id that it printed.",
];
const FILE: &str = "AGENTS.md";
/// These may pass over that file. Each reads one of its own, which can import another.
const OWN_FILES: [(Client, &str); 2] = [(Client::Claude, "CLAUDE.md"), (Client::Gemini, "GEMINI.md")];
const IMPORT: &str = "<!-- Written by `cairn init` -->\n@./AGENTS.md";

/// Whether its hooks miss the middle of a long output, or may.
pub fn is_needed_by(client: Client) -> bool {
    matches!(client, Client::Codex | Client::Cursor)
}

pub fn is_given_in(top: &Path) -> bool {
    fs::read_to_string(top.join(FILE)).is_ok_and(|text| text.contains("cairn run"))
}

pub fn document(top: &Path) -> Document {
    Document { path: top.join(FILE), content: Content::Lines(LINES.join("\n")) }
}

/// What makes these clients read it. A link may lead to it already.
pub fn imports(top: &Path, clients: &[Client]) -> Vec<Document> {
    let files =
        OWN_FILES.iter().filter(|(client, _)| clients.contains(client)).map(|(_, name)| top.join(name));
    let advice = top.join(FILE).canonicalize().ok();
    let is_advice = |path: &Path| advice.is_some() && path.canonicalize().ok() == advice;
    files
        .filter(|path| !is_advice(path))
        .map(|path| Document { path, content: Content::Lines(IMPORT.into()) })
        .collect()
}

pub fn is_imported_by(text: &str) -> bool {
    text.contains("@AGENTS.md") || text.contains("@./AGENTS.md")
}
