//! All that `init` is to write. It is worked out whole first, so that one file that cannot be parsed changes none.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use cairn_core::internal::{Client, HookExtent};
use serde::Serialize;

use super::{
    advice,
    clients::{self, Registration, approval, flag},
    document::{Content, Document},
    receipt::{Originals, Receipt, SERVER, WHOLE},
};
use crate::cli::{
    Failure, Result, about, files,
    terminal::{plain, word},
};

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
    /// That of the project, and that of the files which all projects share.
    receipts: [Receipt; 2],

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
        let receipts = [Receipt::load(&registration.top)?, Receipt::load("")?];
        Ok(Self { registration, exclude_file, files: BTreeMap::new(), receipts, notes: Vec::new() })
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

    fn is_in_project(&self, path: &Path) -> bool {
        !self.registration.top.is_empty() && path.starts_with(&self.registration.top)
    }

    /// What was there before `init`.
    fn originals(&mut self, path: &Path) -> &mut Originals {
        let is_shared = !self.is_in_project(path)
            && !path.ends_with(".claude.json")
            && self.exclude_file.as_deref() != Some(path);
        self.receipts[usize::from(is_shared)].of(path)
    }

    fn has(&mut self, Document { path, content }: &Document) -> Result<bool> {
        Ok(content.is_in(self.text(path)?.as_deref().unwrap_or_default()))
    }

    /// Whether an earlier `init` has registered the server. Otherwise an entry of that name is the person's own.
    fn has_server(&mut self, client: Client) -> Result<bool> {
        let in_project = self.registration.project_hooks_document(client)?;
        Ok(self.has(&self.registration.server_document(client)?)?
            || in_project.map_or(Ok(false), |hooks| self.has(&hooks))?)
    }

    /// Hooks that are on everywhere stay so.
    pub fn add_hooks(&mut self, client: Client, extent: HookExtent) -> Result {
        let path = self.registration.hooks_document(client, extent)?.path;
        let old = self.text(&path)?.clone();
        let is_everywhere = old.as_deref().is_some_and(|text| text.contains(flag(HookExtent::Repositories)));
        let extent = if is_everywhere { HookExtent::Repositories } else { extent };
        self.put(&self.registration.hooks_document(client, extent)?, false)?;
        if *self.text(&path)? != old {
            self.ask_for_approval(client);
        }
        Ok(())
    }

    fn ask_for_approval(&mut self, client: Client) {
        let note = format!("For {}: {}.", word(&client), approval(client));
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub fn add_server(&mut self, client: Client) -> Result {
        let (document, is_first) = (self.registration.server_document(client)?, !self.has_server(client)?);
        self.remove_project_hooks(client)?;
        let (old, shown) = (self.text(&document.path)?.clone(), document.path.display());
        self.put(&document, is_first)?;
        let is_changed = *self.text(&document.path)? != old;
        match self.exclusion(&document.path) {
            Some(exclusion) if old.is_none() => self.put(&exclusion, is_first)?,
            Some(_) if is_first && is_changed => {
                self.notes.push(format!(
                    "{shown} now names this machine's paths, so you may not want to commit that change."
                ));
            }
            _ => {}
        }
        if is_first && self.originals(&document.path).contains_key(SERVER) {
            self.notes.push(format!("{shown} has a server called cairn already, which stays as it is."));
        }
        if is_changed {
            self.ask_for_approval(client);
        }
        Ok(())
    }

    fn put(&mut self, Document { path, content }: &Document, is_first: bool) -> Result {
        let old = self.text(path)?.clone();
        let new = content.put_into(old.as_deref(), is_first, self.originals(path)).map_err(refusal(path))?;
        *self.text(path)? = Some(new);
        for directory in self.directories_above(path).into_iter().filter(|directory| is_empty(directory)) {
            self.originals(directory).insert(WHOLE.into(), String::new());
        }
        Ok(())
    }

    fn take_out(&mut self, Document { path, content }: &Document) -> Result {
        if let Some(old) = self.text(path)?.clone() {
            *self.text(path)? = content.take_out_of(&old, self.originals(path)).map_err(refusal(path))?;
        }
        Ok(())
    }

    fn remove_project_hooks(&mut self, client: Client) -> Result {
        let Some(document) = self.registration.project_hooks_document(client)? else { return Ok(()) };
        if !self.has(&document)? {
            return Ok(());
        }
        // Gemini's file has the server too, which needs what is known of the file.
        let (originals, is_shared) = (self.originals(&document.path).clone(), client == Client::Gemini);
        self.take_out(&document)?;
        if is_shared {
            *self.originals(&document.path) = originals;
        } else if let Some(exclusion) = self.exclusion(&document.path) {
            self.take_out(&exclusion)?;
        }
        Ok(())
    }

    pub fn remove_server(&mut self, client: Client) -> Result {
        let (document, has_server) = (self.registration.server_document(client)?, self.has_server(client)?);
        self.remove_project_hooks(client)?;
        if has_server || self.originals(&document.path).contains_key(SERVER) {
            self.take_out(&document)?;
        }
        self.exclusion(&document.path).map_or(Ok(()), |exclusion| self.take_out(&exclusion))
    }

    /// Hooks that are on everywhere go only if `extent` says so.
    pub fn remove_hooks(&mut self, client: Client, extent: HookExtent) -> Result {
        let document = self.registration.hooks_document(client, extent)?;
        let text = self.text(&document.path)?.clone().unwrap_or_default();
        let stays = extent != HookExtent::Repositories && text.contains(flag(HookExtent::Repositories));
        if stays || !document.content.is_in(&text) { Ok(()) } else { self.take_out(&document) }
    }

    pub fn add_advice(&mut self, clients: &[Client]) -> Result {
        let top = Path::new(&self.registration.top);
        self.put(&advice::document(top), false)?;
        for import in advice::imports(top, clients) {
            if !self.text(&import.path)?.as_deref().is_some_and(advice::is_imported_by) {
                self.put(&import, false)?;
            }
        }
        Ok(())
    }

    pub fn offer_advice(&mut self, clients: &[Client]) {
        let needy = Vec::from_iter(clients.iter().filter(|client| advice::is_needed_by(**client)).map(word));
        if !needy.is_empty() && !advice::is_given_in(Path::new(&self.registration.top)) {
            self.notes.push(format!(
                "Hooks cannot shorten long output in {}. For that, put these lines in AGENTS.md, or run `cairn init --agents-md`:",
                needy.join(" or ")
            ));
            self.notes.extend(advice::LINES.map(|line| format!("  {line}")));
        }
    }

    pub fn remove_advice(&mut self) -> Result {
        let top = Path::new(&self.registration.top);
        for document in advice::imports(top, &clients::ALL).into_iter().chain([advice::document(top)]) {
            if self.text(&document.path).is_ok() {
                self.take_out(&document)?;
            }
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
        match self.write_files().and(self.receipts.iter_mut().try_for_each(Receipt::store)) {
            Err(Failure::Error(why)) => {
                Err(format!("{why}; other files may have been written. Run init again, or with --remove")
                    .into())
            }
            outcome => outcome,
        }
    }

    fn write_files(&mut self) -> Result {
        for (path, Versions { new, .. }) in
            std::mem::take(&mut self.files).iter().filter(|(_, file)| file.old != file.new)
        {
            let mode = if self.is_in_project(path) { files::SHARED } else { files::PRIVATE };
            if let Some(text) = new {
                files::replace(path, text, mode)?;
                continue;
            }
            fs::remove_file(path).map_err(about(path))?;
            for directory in self.directories_above(path) {
                if !is_empty(directory)
                    || self.originals(directory).remove(WHOLE).is_some()
                    || fs::remove_dir(directory).is_err()
                {
                    break;
                }
            }
        }
        Ok(())
    }
}
