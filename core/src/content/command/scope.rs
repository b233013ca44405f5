//! What a shell remembers from one command to the next: its directory, variables and jobs.

use alloc::{borrow::ToOwned, collections::BTreeMap, format, rc::Rc, string::String, vec::Vec};

use super::{limits, word::Word};

#[derive(Clone, Default, PartialEq)]
pub struct Scope {
    /// None once it cannot be worked out.
    pub directory: Option<String>,
    /// The directories that `popd` returns to.
    pub pushed: Vec<Option<Rc<str>>>,
    /// How many jobs have not been waited for.
    pub jobs: usize,
    variables: BTreeMap<String, Rc<Word>>,
}

impl Scope {
    pub fn variable(&self, name: &str) -> Word {
        match (self.variables.get(name), &self.directory) {
            (Some(value), _) => Word::clone(value),
            (None, Some(directory)) if name == "PWD" => Word::of(directory),
            _ => Word::Unknown,
        }
    }

    pub fn set(&mut self, name: &str, value: Word) {
        self.variables.remove(name);
        if value != Word::Unknown && self.variables.len() < limits::VARIABLES {
            self.variables.insert(name.to_owned(), Rc::new(value));
        }
    }

    /// Forgets each variable that is named in `text`, which may assign to it.
    pub fn forget_named(&mut self, text: &str) {
        for name in text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
            self.variables.remove(name);
        }
    }

    /// Forgets all variables but `HOME`, as in a new shell or after a sourced script.
    pub fn forget_variables(&mut self) {
        self.variables.retain(|name, _| name == "HOME");
    }

    /// Keeps only what is also true of `other`, where the shell may have come either way.
    pub fn merge(&mut self, other: &Self) {
        if self.directory != other.directory {
            self.directory = None;
        }
        if self.pushed != other.pushed {
            self.pushed.clear();
        }
        self.jobs = self.jobs.max(other.jobs);
        self.variables.retain(|name, value| other.variables.get(name) == Some(value));
    }

    /// The absolute form of `path`, without `.` or needless slashes.
    pub fn resolve(&self, path: &str) -> Option<String> {
        let base = if path.starts_with('/') { "" } else { self.directory.as_deref()? };
        let parts = base.split('/').chain(path.split('/')).filter(|part| !matches!(*part, "" | "."));
        let path = format!("/{}", parts.collect::<Vec<_>>().join("/"));
        (path.len() <= limits::WORD_BYTES).then_some(path)
    }

    /// Changes directory as a program does, which leaves `..` to the file system.
    pub fn enter(&mut self, directory: &Word) {
        self.directory = directory.literal().and_then(|path| self.resolve(path));
    }

    /// Changes directory as `cd` does, where `..` drops the name before it even if that is a symlink.
    pub fn cd(&mut self, directory: &Word) {
        self.set("OLDPWD", self.variable("PWD"));
        self.enter(directory);
        let Some(path) = &self.directory else { return };
        let mut parts = Vec::new();
        for part in path.split('/').skip(1) {
            match part {
                ".." => _ = parts.pop(),
                _ => parts.push(part),
            }
        }
        self.directory = Some(format!("/{}", parts.join("/")));
    }
}
