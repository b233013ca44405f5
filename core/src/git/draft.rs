//! Making commits with an index of cairn's own, so that the person's index and files are not in them.
//!
//! Files go in and out through a scratch directory, and so through the repository's filters and line endings.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::{String, ToString},
    vec::Vec,
};

use super::{GitError, Plumbing, Result, checkout::commit};
use crate::{
    content::{
        Pieces,
        text::{
            patch::{GitMode, Version},
            strip_colours,
        },
    },
    engine::{
        effect::{Change, Exit, IoError, Kind, Place, Program, Source, ask, if_present},
        grants::anywhere,
        limits::DIGEST_BYTES,
        path::{RelPath, unspell},
        task::Context,
    },
};

const INDEX_VARIABLE: &str = "GIT_INDEX_FILE";

pub type Versions = BTreeMap<RelPath, Option<Version>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IndexOf {
    Draft,
    Person,
}

/// Who hears what the person's git and its hooks print.
#[derive(Clone, Copy)]
pub enum Listener {
    Terminal,
    /// Its end comes with the error.
    Caller,
}

pub struct Draft {
    pub git: Plumbing,
    listener: Listener,
    /// In git's directory, from `/`. The caller removes it.
    directory: RelPath,
    pub place: Place,
}

fn ended_by_nuls<'a>(paths: impl IntoIterator<Item = &'a RelPath>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| path.as_bytes().iter().copied().chain([0])).collect()
}

/// How a program has ended, and the last of what it printed, each line after a newline.
async fn listen(cx: &Context, program: Program) -> Result<(Exit, String)> {
    // A driver keeps one process at a time.
    let (_turn, mut end) = (cx.take_turn(&cx.caches().listening).await?, Vec::new());
    cx.ask(ask::Start { program }).await??;
    let mut pieces = Pieces::from(cx, Source::Process);
    while let Ok(Some(piece)) = pieces.next().await {
        end.extend(piece);
        end.drain(..end.len().saturating_sub(DIGEST_BYTES));
    }
    let printed =
        String::from_utf8_lossy(&strip_colours(&end)).lines().flat_map(|line| ["\n", line]).collect();
    Ok((cx.ask(ask::AwaitExit {}).await??, printed))
}

impl Draft {
    pub async fn new(git: Plumbing, listener: Listener) -> Result<Self> {
        let directory = git.checkout.own.child(format!("cairn-commit-{:.8}", git.cx.random_name()));
        let place = anywhere(&git.cx, &directory).ok_or(IoError::PermissionDenied)?;
        git.cx.apply([Change::MakeDirectory { place: place.clone(), mode: 0o700 }]).await?;
        Ok(Self { git, listener, directory, place })
    }

    fn path(&self, name: &str) -> String {
        self.directory.child(name).absolute()
    }

    fn variables(&self, index: IndexOf) -> Vec<(String, Vec<u8>)> {
        match index {
            IndexOf::Draft => Vec::from([(INDEX_VARIABLE.into(), unspell(&self.path("index")))]),
            IndexOf::Person => Vec::new(),
        }
    }

    /// `None` before the first commit.
    pub async fn head(&self) -> Option<String> {
        commit(
            self.git.run(&["rev-parse", "--verify", "--quiet", "HEAD"], Vec::new()).await.ok()?.trim_ascii(),
        )
    }

    /// Makes its index that of a commit. It keeps the times that the person's has, so git need not read every file.
    pub async fn start_from(&self, commit: Option<&str>) -> Result<()> {
        let output = format!("--index-output={}", self.path("index"));
        let source = commit.map_or(Vec::from(["--empty"]), |commit| Vec::from(["--reset", commit]));
        self.git.run(&[&["read-tree", &output], &source[..]].concat(), Vec::new()).await.map(drop)
    }

    /// The same for one who only reads. It takes no lock on the person's index, which an agent's git may need.
    pub async fn look_at(&self, commit: Option<&str>) -> Result<()> {
        let arguments = ["read-tree", commit.unwrap_or("--empty")];
        self.git.run_with(self.variables(IndexOf::Draft), &arguments, Vec::new()).await.map(drop)
    }

    /// The paths with staged changes.
    pub async fn staged(&self) -> Result<BTreeSet<RelPath>> {
        let arguments = ["diff", "--cached", "--name-only", "--no-renames", "--ita-invisible-in-index", "-z"];
        self.git.paths(&arguments, Vec::new()).await
    }

    async fn scratch(&self) -> Result<(String, Place)> {
        let name = self.git.cx.random_name();
        self.git.cx.apply([Change::MakeDirectory { place: self.place.child(&name), mode: 0o700 }]).await?;
        Ok((self.path(&name), self.place.child(name)))
    }

    /// As a checkout would write them.
    pub async fn read(&self, index: IndexOf, paths: &BTreeSet<RelPath>) -> Result<Versions> {
        let (cx, (directory, place)) = (&self.git.cx, self.scratch().await?);
        let listed = self.git.run_with(self.variables(index), &["ls-files", "-z"], Vec::new()).await?;
        let held = Vec::from_iter(listed.split(|byte| *byte == 0).filter_map(|path| paths.get(path)));
        let arguments = ["checkout-index", &format!("--prefix={directory}/"), "-z", "--stdin"];
        self.git.run_with(self.variables(index), &arguments, ended_by_nuls(held.iter().copied())).await?;
        let mut versions = Versions::from_iter(paths.iter().map(|path| (path.clone(), None)));
        for path in held {
            let Some(stat) = cx.inspect(&place.join(path)).await? else { continue };
            let bytes = match &stat.kind {
                Kind::Symlink(target) => Some(target.clone().into()),
                Kind::File => if_present(cx.read(place.join(path).span(0, stat.stamp.size as usize)).await)?
                    .map(|piece| piece.bytes),
                Kind::Directory | Kind::Special => None,
            };
            versions.insert(
                path.clone(),
                bytes.map(|bytes| Version { mode: GitMode::of(&stat.kind, stat.mode), bytes }),
            );
        }
        Ok(versions)
    }

    /// As `git add` would take them.
    pub async fn write(&self, index: IndexOf, versions: &Versions) -> Result<()> {
        let ((directory, top), mut changes) = (self.scratch().await?, Vec::new());
        let present = || versions.iter().filter_map(|(path, version)| Some((path, version.as_ref()?)));
        for above in BTreeSet::from_iter(present().flat_map(|(path, _)| path.ancestors())) {
            changes.push(Change::MakeDirectory { place: top.child(above), mode: 0o700 });
        }
        changes.extend(present().map(|(path, Version { mode, bytes })| {
            let (place, bytes) = (top.join(path), bytes.clone());
            match mode {
                GitMode::Symlink => Change::Symlink { place, target: bytes.into() },
                GitMode::Executable => Change::Create { place, mode: 0o755, bytes },
                GitMode::Plain => Change::Create { place, mode: 0o644, bytes },
            }
        }));
        self.git.cx.apply(changes).await?;
        let gone = versions.iter().filter(|(_, version)| version.is_none()).map(|(path, _)| path);
        for (flag, paths) in [
            ("--force-remove", ended_by_nuls(gone)),
            ("--add", ended_by_nuls(present().map(|(path, _)| path))),
        ] {
            if !paths.is_empty() {
                let arguments = [
                    "-C",
                    &directory,
                    "--work-tree",
                    &directory,
                    "update-index",
                    "--replace",
                    flag,
                    "-z",
                    "--stdin",
                ];
                self.git.run_with(self.variables(index), &arguments, paths).await?;
            }
        }
        Ok(())
    }

    /// The person's own git, with their hooks, identity and editor. `text` is in the file that ends the arguments.
    async fn attend(
        &self,
        index: IndexOf,
        command: &'static str,
        arguments: &[&str],
        text: &str,
    ) -> Result<()> {
        let (cx, name) = (&self.git.cx, self.git.cx.random_name());
        cx.apply([Change::Create {
            place: self.place.child(&name),
            mode: 0o600,
            bytes: text.to_string().into(),
        }])
        .await?;
        let file = self.path(&name);
        let words =
            ["git", command].iter().chain(arguments).copied().chain(["--file", &file]).map(unspell).collect();
        let program = Program { words, directory: self.git.top.clone(), variables: self.variables(index) };
        let (exit, printed) = match self.listener {
            Listener::Terminal => (cx.ask(ask::Attend { program }).await??, String::new()),
            Listener::Caller => listen(&cx.shielded(), program).await?,
        };
        if exit == Exit::Status(0) { Ok(()) } else { Err(GitError::Ended(command, exit, printed)) }
    }

    pub async fn commit(&self, message: &str, offers_editor: bool) -> Result<()> {
        let editing = if offers_editor { "--edit" } else { "--no-edit" };
        self.attend(IndexOf::Draft, "commit", &["--quiet", editing], message).await
    }

    pub async fn add_note(&self, reference: &str, commit: &str, note: &str) -> Result<()> {
        self.attend(IndexOf::Person, "notes", &["--ref", reference, "add", "--force", commit], note).await
    }

    pub async fn subject(&self, commit: &str) -> Result<String> {
        let subject = self.git.run(&["log", "-1", "--format=%s", commit], Vec::new()).await?;
        Ok(String::from_utf8_lossy(&subject).trim().into())
    }

    /// Gives the person's index what HEAD has at these paths.
    pub async fn unstage(&self, paths: &BTreeSet<RelPath>) -> Result<()> {
        if !paths.is_empty() {
            let arguments = ["reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul", "HEAD"];
            self.git.run(&arguments, ended_by_nuls(paths)).await?;
        }
        Ok(())
    }

    /// The same, which ignores cancellation.
    pub fn shielded(&self) -> Self {
        let git = Plumbing::new(&self.git.cx.shielded(), &self.git.top, &self.git.checkout);
        Self { git, listener: self.listener, directory: self.directory.clone(), place: self.place.clone() }
    }
}
