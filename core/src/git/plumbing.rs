//! Asking git itself, for what takes its objects or a reftable. It runs no hook, filter or monitor, and fetches nothing.

use alloc::{
    collections::BTreeSet,
    format,
    string::{String, ToString},
    vec::Vec,
};

use bytes::Bytes;

use super::{Checkout, GitError, Result, Staged, checkout::commit, index::Stage};
use crate::engine::{
    effect::{GitCall, GitReply, IoError, ask},
    path::{RelPath, unspell},
    task::Context,
};

const SETTINGS: [&str; 4] =
    ["core.hooksPath=/dev/null", "core.fsmonitor=false", "protocol.allow=never", "log.showSignature=false"];
const VARIABLES: [&str; 3] = ["GIT_NO_LAZY_FETCH", "GIT_NO_REPLACE_OBJECTS", "GIT_LITERAL_PATHSPECS"];

pub struct Plumbing {
    pub(super) cx: Context,
    pub(super) checkout: Checkout,
    pub(super) top: RelPath,
    /// The settings that turn off the filters and the hooks which the configuration names.
    overrides: Vec<(Vec<u8>, &'static str)>,
}

impl Plumbing {
    pub fn new(cx: &Context, top: &RelPath, checkout: &Checkout) -> Self {
        Self { cx: cx.clone(), checkout: checkout.clone(), top: top.clone(), overrides: Vec::new() }
    }

    /// For commands that write. It ignores cancellation, since they belong together.
    pub(super) async fn for_writing(&self) -> Result<Self> {
        Ok(Self { cx: self.cx.shielded(), ..self.without_filters().await? })
    }

    async fn without_filters(&self) -> Result<Self> {
        let mut plain = Self::new(&self.cx, &self.top, &self.checkout);
        for key in
            self.run(&["config", "--list", "--name-only", "-z"], Vec::new()).await?.split(|byte| *byte == 0)
        {
            let section = &key[..memchr::memrchr(b'.', key).unwrap_or(0)];
            let off: &[_] = match section {
                _ if section.starts_with(b"filter.") => {
                    &[(".clean", ""), (".process", ""), (".required", "false")]
                }
                _ if section.starts_with(b"hook.") => &[(".enabled", "false")],
                _ => &[],
            };
            plain
                .overrides
                .extend(off.iter().map(|(name, value)| ([section, name.as_bytes()].concat(), *value)));
        }
        Ok(plain)
    }

    /// The arguments are spelled as paths are.
    pub(super) async fn run(&self, arguments: &[&str], input: Vec<u8>) -> Result<Bytes> {
        self.run_with(Vec::new(), arguments, input).await
    }

    pub(super) async fn run_with(
        &self,
        mut variables: Vec<(String, Vec<u8>)>,
        arguments: &[&str],
        input: Vec<u8>,
    ) -> Result<Bytes> {
        let (top, directory) = (self.top.absolute(), self.checkout.own.absolute());
        let settings = SETTINGS.into_iter().flat_map(|setting| ["-c", setting]);
        let words = ["-C", &top, "--git-dir", &directory]
            .into_iter()
            .chain(settings)
            .chain(arguments.iter().copied());
        variables.extend(VARIABLES.map(|name| (name.into(), b"1".into())));
        variables.push(("GIT_CONFIG_COUNT".into(), self.overrides.len().to_string().into()));
        for (number, (key, value)) in self.overrides.iter().enumerate() {
            variables.push((format!("GIT_CONFIG_KEY_{number}"), key.clone()));
            variables.push((format!("GIT_CONFIG_VALUE_{number}"), value.as_bytes().into()));
        }
        let call = GitCall { arguments: words.map(unspell).collect(), variables, input: input.into() };
        match self.cx.ask(ask::Git { call }).await? {
            Ok(GitReply { has_succeeded: true, output, .. }) => Ok(output),
            Ok(GitReply { errors, .. }) => {
                Err(GitError::Failed(errors.lines().next().unwrap_or_default().into()))
            }
            Err(IoError::NotFound) => Err(GitError::NotInstalled),
            Err(error) => Err(error.into()),
        }
    }

    pub(super) async fn lines(&self, arguments: &[&str], input: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        let output = self.run(arguments, input).await?;
        Ok(output.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).map(Vec::from).collect())
    }

    /// Each commit with its message, newest first.
    pub async fn reflog(&self, name: &str) -> Result<Vec<(String, Vec<u8>)>> {
        let lines = self.lines(&["log", "--walk-reflogs", "--format=%H %gs", name, "--"], Vec::new()).await?;
        let entry = |line: &Vec<u8>| {
            let mut words = line.splitn(2, |byte| *byte == b' ');
            Some((commit(words.next()?)?, words.next().unwrap_or_default().into()))
        };
        Ok(lines.iter().filter_map(entry).collect())
    }

    /// The commits that `tip` leads to, and none of `others` does.
    pub async fn commits<'a>(
        &self,
        tip: &str,
        others: impl IntoIterator<Item = &'a String>,
    ) -> Result<BTreeSet<String>> {
        let input =
            format!("{tip}\n") + &String::from_iter(others.into_iter().map(|other| format!("^{other}\n")));
        let lines = self.lines(&["rev-list", "--ignore-missing", "--stdin"], input.into()).await?;
        Ok(lines.iter().filter_map(|line| commit(line)).collect())
    }

    /// Those of the objects that the repository no longer has.
    pub async fn missing(&self, objects: BTreeSet<&String>) -> Result<BTreeSet<String>> {
        if objects.is_empty() {
            return Ok(BTreeSet::new());
        }
        let input = String::from_iter(objects.iter().map(|object| format!("{object}\n")));
        let lines = self.lines(&["cat-file", "--batch-check"], input.into()).await?;
        Ok(lines.iter().filter_map(|line| commit(line.strip_suffix(b" missing")?)).collect())
    }

    /// The paths that differ between two commits. `None` stands for the time before the first.
    pub async fn paths_between(&self, commits: [Option<&String>; 2]) -> Result<BTreeSet<RelPath>> {
        match commits {
            [Some(one), Some(other)] if one != other => {
                self.paths(&["diff-tree", "-r", "-z", "--name-only", one, other], Vec::new()).await
            }
            [Some(only), None] | [None, Some(only)] => {
                self.paths(&["ls-tree", "-r", "-z", "--name-only", only], Vec::new()).await
            }
            _ => Ok(BTreeSet::new()),
        }
    }

    /// The paths that these commits change.
    pub async fn paths_of<'a>(&self, commits: impl Iterator<Item = &'a String>) -> Result<BTreeSet<RelPath>> {
        let input = String::from_iter(commits.map(|commit| format!("{commit}\n")));
        let arguments = ["diff-tree", "--stdin", "-r", "-z", "-c", "--name-only", "--no-commit-id", "--root"];
        self.paths(&arguments, input.into()).await
    }

    /// The files that are not as HEAD has them: at least those among `files`.
    pub async fn uncommitted(
        &self,
        files: impl ExactSizeIterator<Item = &RelPath>,
    ) -> Result<BTreeSet<RelPath>> {
        const NAMED_FILES: usize = 256;
        let status = "--no-optional-locks status --porcelain -z -uall --no-renames --ignore-submodules --";
        let named =
            if files.len() > NAMED_FILES { Vec::new() } else { files.map(RelPath::to_string).collect() };
        let arguments = Vec::from_iter(status.split(' ').chain(named.iter().map(String::as_str)));
        let output = self.without_filters().await?.run(&arguments, Vec::new()).await?;
        // Each path follows two letters and a space.
        Ok(output.split(|byte| *byte == 0).filter_map(|entry| RelPath::new(entry.get(3..)?)).collect())
    }

    pub(super) async fn paths(&self, arguments: &[&str], input: Vec<u8>) -> Result<BTreeSet<RelPath>> {
        let output = self.run(arguments, input).await?;
        Ok(output.split(|byte| *byte == 0).filter_map(RelPath::new).filter(|path| !path.is_empty()).collect())
    }

    /// A sparse index has one entry for a whole directory. This puts the files in place of those that are wanted.
    pub async fn expand(&self, staged: &mut Staged, is_wanted: impl Fn(&RelPath) -> bool) -> Result<()> {
        let is_chosen = |path: &RelPath, stages: &mut Vec<Stage>| {
            stages.iter().any(Stage::is_directory) && is_wanted(path)
        };
        for (directory, stages) in Vec::from_iter(staged.extract_if(.., is_chosen)) {
            let listing = self.run(&["ls-tree", "-r", "-z", &stages[0].object], Vec::new()).await?;
            // A line is the mode, the kind, the object, a tab, and the path.
            let entry = |line: &[u8]| {
                let (start, path) = line.split_at(memchr::memchr(b'\t', line)?);
                let mut words = str::from_utf8(start).ok()?.split(' ');
                let (mode, object) = (u32::from_str_radix(words.next()?, 8).ok()?, words.nth(1)?.into());
                Some((directory.join(&RelPath::new(&path[1..])?), Vec::from([stages[0].with(mode, object)])))
            };
            staged.extend(listing.split(|byte| *byte == 0).filter_map(entry));
        }
        Ok(())
    }

    /// The branches that any worktree has checked out.
    pub async fn checked_out(&self) -> Result<BTreeSet<RelPath>> {
        let lines = self.lines(&["worktree", "list", "--porcelain"], Vec::new()).await?;
        Ok(lines.iter().filter_map(|line| RelPath::new(line.strip_prefix(b"branch ")?)).collect())
    }
}
