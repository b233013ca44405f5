//! A tool call, from its start for as long as a change may still be its own.

use alloc::{collections::BTreeSet, format, string::String, vec::Vec};

use gix_glob::wildmatch::Mode;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Checkpoint, label, protection::ProtectionId};
use crate::{
    content::command::{Act, GitPart, Lasting, Writer},
    engine::{grants::folded, hash::Hash, path::RelPath, task::Context},
};

/// With the id of the event that began it. A start that came late begins one of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallId {
    Reported(u64),
    Unreported(u64),
}

impl CallId {
    pub fn event(self) -> u64 {
        let (Self::Reported(event) | Self::Unreported(event)) = self;
        event
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: CallId,
    pub conversation: String,
    pub agent: Option<String>,
    /// `None` once that turn has been taken back. What it changes then begins another.
    pub turn: Option<u64>,
    /// Its number in the turn, once it has changed something.
    pub step: Option<u64>,
    pub phase: Phase,
    pub start: ToolStart,
    /// The checkpoint that it began from.
    pub from: Checkpoint,
    pub began_at: Timestamp,
    /// When it was last known to be running.
    pub heard_at: Timestamp,
    /// `None` if it has reported no end.
    pub outcome: Option<Outcome>,
    /// Whether its turn has learned that it changed some of what was protected.
    #[serde(default)]
    pub has_changed_protected: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Running,
    /// The tool has returned, and has left a command running.
    Background,
    /// Its agent has gone on, as after Esc or a refusal. If an end comes after all, it was running the whole time.
    Silent,
    /// It stands for whatever an agent did while its hooks failed, and lasts until the next checkpoint.
    Unreported,
    Over,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolStart {
    /// The client's id for the call, or else a hash of its input.
    pub key: String,
    pub tool: String,
    pub command: String,
    pub request: Option<Request>,
    pub reach: Reach,
    pub targets: Vec<Target>,
    /// The parts of git's state that its git commands may change.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub git_parts: BTreeSet<GitPart>,
    #[serde(skip_serializing_if = "Writer::is_other")]
    pub writer: Writer,
    /// What an edit is to make of its files.
    pub edited: Vec<Edited>,
    /// The paths, from `/`, that it names outside the worktree.
    pub outside: Vec<RelPath>,
    /// What holds those of its targets that no checkpoint does. It is there only if there are any.
    pub protection: Option<ProtectionId>,
    /// The paths, from `/`, that it writes and that could not be kept.
    pub unseen: Vec<RelPath>,
    /// Whether only its end was reported, so that nobody looked at the project just before it.
    pub is_assumed: bool,
    /// Whether the client was asked to run it in the background.
    #[serde(skip_serializing_if = "core::ops::Not::not")]
    pub is_detached: bool,
}

/// How a tool calls cairn, which then needs to know who is asking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    UndoTool,
    OtherTool,
    UndoCommand,
}

/// What a tool may write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    Nothing,
    Edit,
    Targets,
    #[default]
    Anything,
}

/// A file or directory, from `/`, or with `glob` the matches below a directory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub path: RelPath,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub glob: Option<String>,
    pub act: Act,
}

impl Target {
    /// Case does not count, since some file systems ignore it.
    pub fn covers(&self, path: &RelPath) -> bool {
        let Some(rest) = folded(path).strip_prefix(&folded(&self.path)) else { return false };
        let mode = Mode::NO_MATCH_SLASH_LITERAL | Mode::IGNORE_CASE;
        let matches =
            |glob: &String, part: &[u8]| gix_glob::wildmatch(glob.as_str().into(), part.into(), mode);
        self.glob
            .as_ref()
            .is_none_or(|glob| rest.ancestors_and_self().any(|part| !part.is_empty() && matches(glob, part)))
    }

    /// Whether it may cover something below a directory that it does not cover.
    pub fn may_reach_below(&self, directory: &RelPath) -> bool {
        let Some(rest) = folded(directory).strip_prefix(&folded(&self.path)) else {
            return self.path.starts_with(directory);
        };
        self.glob
            .as_ref()
            .is_some_and(|glob| glob.contains("**") || rest.names().count() < glob.split('/').count())
    }

    /// Whether it stands for this very path, and not for a directory above it.
    pub fn names(&self, path: &RelPath) -> bool {
        self.covers(path) && (path.is_empty() || !self.covers(&path.parent()))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edited {
    /// From `/`.
    pub path: RelPath,
    pub result: Version,
    /// The size and hash of the file with only the changes that others made meanwhile, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub over: Option<(u64, Hash)>,
}

impl Edited {
    pub fn find<'a>(all: &'a [Self], path: &RelPath) -> Option<&'a Self> {
        all.iter().find(|edited| folded(&edited.path) == folded(path))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Version {
    Absent,
    Directory,
    Content(Hash),
    Unknown,
}

/// What a call's end has told.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub at: Timestamp,
    /// As the client measured it, without the wait for permission.
    pub took: Option<SignedDuration>,
    pub task: Option<Task>,
    /// Whether it has turned out to write a file whose content is never shown.
    pub is_private: bool,
    pub edited: Vec<Edited>,
    /// The paths, from `/`, that it has turned out to write, and that could not be kept.
    pub unseen: Vec<RelPath>,
    /// The changed files, from `/`, that the command or its output says were written.
    pub named: BTreeSet<RelPath>,
    /// Those that either only mentions.
    pub mentioned: BTreeSet<RelPath>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub lasting: BTreeSet<Lasting>,
}

impl Outcome {
    /// How long before the tool really ran this moment was, with the delay of its hook. Zero if the client does not say.
    pub fn lead_of(&self, moment: Timestamp) -> SignedDuration {
        self.took.map_or(SignedDuration::ZERO, |took| self.at.duration_since(moment).saturating_sub(took))
    }
}

/// What a command leaves running.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// The client tells of its end, by this id.
    Tracked(String),
    Untracked,
}

/// What follows `<<` in a command line is a here-document, and so the content of a file.
pub fn without_content(line: &str) -> &str {
    line.split_once("<<").map_or(line, |(command, _)| command)
}

impl ToolStart {
    pub fn has_target(&self, act: Act, path: &RelPath) -> bool {
        self.targets.iter().any(|target| target.act == act && target.covers(path))
    }

    pub fn writes(&self, path: &RelPath) -> bool {
        self.targets.iter().any(|target| target.act.writes() && target.covers(path))
    }

    pub fn runs_git(&self) -> bool {
        self.targets.iter().any(|target| target.act.is_of_git())
    }

    /// What is kept of a command line.
    pub fn label(cx: &Context, line: &str) -> String {
        label::of(cx, without_content(line))
    }

    /// Whether it may be the start of this command line.
    pub fn is_of_command(&self, cx: &Context, line: &str) -> bool {
        let mut other = Self { command: Self::label(cx, line), ..Self::default() };
        if other.command != self.command {
            other.hide_command();
        }
        other.command == self.command
    }

    /// Keeps only the name of its program, since the rest may be the content of a file.
    pub fn hide_command(&mut self) {
        if let Some((program, _)) = self.command.split_once(char::is_whitespace) {
            self.command = format!("{program} …");
        }
    }
}

impl Call {
    /// What its edit has made of a file, or until it has ended what it is to make of it.
    pub fn edited(&self, path: &RelPath) -> Option<&Edited> {
        Edited::find(self.outcome.as_ref().map_or(&self.start.edited, |outcome| &outcome.edited), path)
    }

    /// The client's id for what it has left running.
    pub fn task(&self) -> Option<&str> {
        if let Some(Task::Tracked(id)) = &self.outcome.as_ref()?.task { Some(id) } else { None }
    }

    /// Whether its end may still be reported.
    pub fn is_awaited(&self) -> bool {
        matches!(self.phase, Phase::Running | Phase::Silent)
    }
}
