//! All that `init` is to write. It is worked out whole first, so that one file that cannot be parsed changes none.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use cairn_core::internal::Client;
use serde::Serialize;

use super::{
    clients::{Registration, approval},
    document::{Content, Document},
    receipt::{Receipt, SERVER, WHOLE},
};
use crate::cli::{
    Failure, Result, about, files,
    terminal::{plain, word},
};

const ADVICE: [&str; 2] = [
    "Run builds, tests and other noisy commands as `cairn run -- COMMAND`: it keeps all the output, and prints only what matters.",
    "To see more, do not run the command again: use `cairn cas read ID --grep PATTERN` or `--start-line N`, with the id that it printed.",
];

#[derive(Serialize)]
pub struct FileChange {
    pub path: PathBuf,
    pub action: Action,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Change,
    Delete,
}

/// A file's text now and afterwards, or `None` where there is no file.
struct Versions {
    old: Option<String>,
    new: Option<String>,
}

pub struct Plan<'a> {
    registration: &'a Registration,
    exclude_file: Option<PathBuf>,
    files: BTreeMap<PathBuf, Versions>,
    receipt: Receipt,
    notes: Vec<String>,
}

fn refusal(path: &Path) -> impl FnOnce(String) -> Failure {
    move |why| about(path)(format!("{why}; mend that, and run init again. Nothing was changed"))
}

fn is_empty(directory: &Path) -> bool {
    fs::read_dir(directory).is_ok_and(|mut entries| entries.next().is_none())
}

impl<'a> Plan<'a> {
    pub fn new(registration: &'a Registration, exclude_file: Option<PathBuf>) -> Result<Self> {
        let receipt = Receipt::load(&registration.top)?;
        Ok(Self { registration, exclude_file, files: BTreeMap::new(), receipt, notes: Vec::new() })
    }

    /// As the plan has it so far.
    fn text(&mut self, path: &Path) -> Result<&mut Option<String>> {
        if !self.files.contains_key(path) {
            let old = files::read(path)?;
            if old.is_none() && path.is_symlink() {
                return Err(refusal(path)("it is a symlink that leads nowhere".into()));
            }
            self.files.insert(path.into(), Versions { new: old.clone(), old });
        }
        Ok(&mut self.files.get_mut(path).expect("it has just been read").new)
    }

    /// The rule that keeps a file of the project out of commits, since it names this machine's paths.
    fn exclusion(&self, path: &Path) -> Option<Document> {
        let (top, exclude_file) = (&self.registration.top, self.exclude_file.clone()?);
        // All worktrees share the file, and each must take out only its own lines.
        let worktree =
            if exclude_file.starts_with(top) { String::new() } else { format!(" in {}", plain(top)) };
        let lines =
            format!("# Written by `cairn init`{worktree}\n/{}", path.strip_prefix(top).ok()?.display());
        Some(Document { path: exclude_file, content: Content::Lines(lines) })
    }

    fn has_our_hooks(&mut self, documents: &[Document]) -> Result<bool> {
        let mut has_hooks = false;
        for Document { path, content } in documents {
            has_hooks |= content.has_our_hooks(self.text(path)?.as_deref().unwrap_or_default());
        }
        Ok(has_hooks)
    }

    pub fn add(&mut self, client: Client) -> Result {
        let documents = self.registration.documents(client)?;
        let is_first = !self.has_our_hooks(&documents)?;
        let mut has_changed = false;
        for document in &documents {
            let (old, shown) = (self.text(&document.path)?.clone(), document.path.display());
            self.put(document, is_first)?;
            let is_changed = *self.text(&document.path)? != old;
            has_changed |= is_changed;
            match self.exclusion(&document.path) {
                Some(exclusion) if old.is_none() => self.put(&exclusion, is_first)?,
                Some(_) if is_first && is_changed && client != Client::Claude => {
                    self.notes.push(format!(
                        "{shown} now names this machine's paths, so you may not want to commit that change."
                    ));
                }
                _ => {}
            }
            if is_first && self.receipt.of(&document.path).contains_key(SERVER) {
                self.notes.push(format!("{shown} has a server called cairn already, which stays as it is."));
            }
        }
        if has_changed {
            self.notes.push(format!("For {}: {}.", word(&client), approval(client)));
        }
        Ok(())
    }

    fn put(&mut self, Document { path, content }: &Document, is_first: bool) -> Result {
        let old = self.text(path)?.clone();
        let new = content.put_into(old.as_deref(), is_first, self.receipt.of(path)).map_err(refusal(path))?;
        *self.text(path)? = Some(new);
        for directory in self.directories_above(path).into_iter().filter(|directory| is_empty(directory)) {
            self.receipt.of(directory).insert(WHOLE.into(), String::new());
        }
        Ok(())
    }

    pub fn remove(&mut self, client: Client) -> Result {
        let documents = self.registration.documents(client)?;
        let has_hooks = self.has_our_hooks(&documents)?;
        for document in documents {
            let exclusion = self.exclusion(&document.path);
            // Without the hooks, a server's entry in JSON is the person's own.
            let is_ours = has_hooks || !matches!(document.content, Content::Json { .. });
            for Document { path, content } in is_ours.then_some(document).into_iter().chain(exclusion) {
                let Some(old) = self.text(&path)?.clone() else { continue };
                *self.text(&path)? =
                    content.take_out_of(&old, self.receipt.of(&path)).map_err(refusal(&path))?;
            }
        }
        Ok(())
    }

    fn advice(&self) -> Document {
        Document {
            path: Path::new(&self.registration.top).join("AGENTS.md"),
            content: Content::Lines(ADVICE.join("\n")),
        }
    }

    pub fn add_advice(&mut self) -> Result {
        self.put(&self.advice(), false)
    }

    pub fn offer_advice(&mut self) {
        let top = Path::new(&self.registration.top);
        let has_advice =
            |name| fs::read_to_string(top.join(name)).is_ok_and(|text| text.contains("cairn run"));
        if !["AGENTS.md", "CLAUDE.md", "GEMINI.md"].into_iter().any(has_advice) {
            self.notes.push("To spare agents long outputs, put these lines in AGENTS.md, or run `cairn init --agents-md`:".into());
            self.notes.extend(ADVICE.map(|line| format!("  {line}")));
        }
    }

    pub fn remove_advice(&mut self) -> Result {
        let Document { path, content } = self.advice();
        if let Ok(Some(old)) = self.text(&path).cloned() {
            *self.text(&path)? = content.take_out_of(&old, self.receipt.of(&path)).map_err(refusal(&path))?;
        }
        Ok(())
    }

    /// Those that may have been made for it, innermost first.
    fn directories_above<'p>(&self, path: &'p Path) -> Vec<&'p Path> {
        let ends = [Some(PathBuf::from(&self.registration.top)), dirs::home_dir()];
        path.ancestors()
            .skip(1)
            .take_while(|above| !ends.iter().flatten().any(|end| end.starts_with(above)))
            .collect()
    }

    pub fn changes(&self) -> Vec<FileChange> {
        let change = |(path, Versions { old, new }): (&PathBuf, &Versions)| {
            let action = match (old, new) {
                _ if old == new => return None,
                (None, _) => Action::Create,
                (_, None) => Action::Delete,
                _ => Action::Change,
            };
            Some(FileChange { path: path.clone(), action })
        };
        self.files.iter().filter_map(change).collect()
    }

    pub fn notes(&self) -> Vec<String> {
        let is_in_cache =
            ["/_npx/", "/uv/archive-"].iter().any(|part| self.registration.program.contains(part));
        let warning = "This cairn runs from a cache that may be cleared, and the hooks would then do nothing. Install it, and run init again.";
        let mut notes = self.notes.clone();
        if is_in_cache && !notes.is_empty() {
            notes.push(warning.into());
        }
        notes
    }

    pub fn carry_out(mut self) -> Result {
        // The receipt is needed for the files that were written, even if one was not.
        match self.write_files().and(self.receipt.store()) {
            Err(Failure::Error(why)) => {
                Err(format!("{why}; other files may have been written. Run init again, or with --remove")
                    .into())
            }
            outcome => outcome,
        }
    }

    fn write_files(&mut self) -> Result {
        for (path, Versions { new, .. }) in self.files.iter().filter(|(_, file)| file.old != file.new) {
            let mode = if path.starts_with(&self.registration.top) { files::SHARED } else { files::PRIVATE };
            if let Some(text) = new {
                files::replace(path, text, mode)?;
                continue;
            }
            fs::remove_file(path).map_err(about(path))?;
            for directory in self.directories_above(path) {
                if !is_empty(directory)
                    || self.receipt.of(directory).remove(WHOLE).is_some()
                    || fs::remove_dir(directory).is_err()
                {
                    break;
                }
            }
        }
        Ok(())
    }
}
