//! Keeping what a tool is about to overwrite or delete, where no checkpoint holds it.
//!
//! Before the tool, each such file is linked, cloned or copied into a directory of the store. After it, those that have
//! survived are let go. The rest stay there as plain files, so that deleting gigabytes costs no time and no more space.

mod aftermath;
mod areas;
mod duplicate;
mod keep;
mod outgrown;
mod put_back;
mod review;
mod reviewer;

use alloc::{format, string::String, vec::Vec};

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use self::{
    aftermath::Aftermath,
    areas::Areas,
    outgrown::Outgrown,
    put_back::{Content, Goal, Source},
    reviewer::Reviewer,
};
use crate::{
    engine::{
        effect::{IoError, IoResult, Kind, Place, Stamp, Stat, ask},
        grants::anywhere,
        hash::Hash,
        path::RelPath,
        task::{Context, Window},
    },
    project::ProjectId,
    snapshot::{restore::remove_whole, tree::Node},
    store::{self, Writing, layout, sealed},
};

const KIND: &str = "cairn protection 1";
const ORIGINALS: &str = "originals";
const CHANGES: &str = "changes";
const BYTES: &str = "bytes";
/// It has the small files as the tool has left them, for a three-way merge.
const AFTER: &str = "after";

/// The files in one directory of a protection, and the changes in one effect.
const BATCH: usize = 1024;

/// When it was made, for which worktree, and a hash of the call.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProtectionId(String);

impl ProtectionId {
    pub fn new(at: Timestamp, worktree: &str, call: &str) -> Self {
        Self(format!("{}-{worktree}-{:.12}", at.as_millisecond().max(0), Hash::of(call.as_bytes())))
    }

    pub fn at(&self) -> Timestamp {
        let milliseconds = self.0.split('-').next().and_then(|number| number.parse().ok());
        milliseconds.and_then(|number| Timestamp::from_millisecond(number).ok()).unwrap_or_default()
    }

    pub fn is_of(&self, worktree: &str) -> bool {
        self.0.split('-').nth(1) == Some(worktree)
    }
}

/// What tells one version of a file from another. A link, a clone and a copy all keep it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileState {
    pub mode: u16,
    pub shape: Shape,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    File { size: u64, modified: i64 },
    Directory,
    Symlink(Vec<u8>),
    Special,
}

impl FileState {
    pub fn of(Stat { kind, mode, stamp }: &Stat) -> Self {
        let shape = match kind {
            Kind::File => Shape::File { size: stamp.size, modified: stamp.modified },
            Kind::Directory => Shape::Directory,
            Kind::Symlink(target) => Shape::Symlink(target.clone()),
            Kind::Special => Shape::Special,
        };
        Self { mode: *mode, shape }
    }

    /// A tree holds no times.
    pub fn of_node(node: &Node) -> Self {
        let stamp = Stamp { size: node.size, ..Stamp::default() };
        Self::of(&Stat { kind: node.kind.clone(), mode: node.mode, stamp })
    }

    /// `None` unless it is a regular file.
    pub fn size(&self) -> Option<u64> {
        if let Shape::File { size, .. } = self.shape { Some(size) } else { None }
    }

    pub fn is_directory(&self) -> bool {
        self.shape == Shape::Directory
    }
}

/// What may happen to a file, and so how it must be kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Threat {
    /// It is too large to keep. It is listed only so that its loss is noticed.
    Unkept,
    /// Only its name may go, so a hard link holds it.
    Unlinked,
    Overwritten,
}

/// A path as it was before the tool. Its position among the others is its *slot*.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Original {
    /// From `/`.
    path: RelPath,
    state: FileState,
    inode: u64,
    threat: Threat,
}

impl Original {
    /// `None` unless its slot is to hold a file.
    fn kept_bytes(&self) -> Option<u64> {
        if self.threat == Threat::Unkept { None } else { self.state.size() }
    }
}

/// What a tool has made of one path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    /// From `/`.
    pub path: RelPath,
    /// With its slot.
    pub before: Option<(FileState, usize)>,
    pub after: Option<FileState>,
    /// Whether it may be the person's.
    pub is_uncertain: bool,
}

/// Whose change to a protected path it was.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Author {
    Tool,
    Uncertain,
    Person,
}

pub struct Protection {
    cx: Context,
    project: ProjectId,
    pub id: ProtectionId,
}

impl Protection {
    pub fn new(cx: &Context, project: ProjectId, id: ProtectionId) -> Self {
        Self { cx: cx.clone(), project, id }
    }

    /// Each of a project's, with the size of its files.
    pub async fn all(cx: &Context, project: ProjectId) -> IoResult<Vec<(Self, u64)>> {
        let names = cx.names(&layout::protections(project)).await?.into_iter();
        let all = names
            .filter_map(|name| Some(Self::new(cx, project, ProtectionId(String::from_utf8(name).ok()?))));
        let all = Vec::from_iter(all);
        if all.is_empty() {
            return Ok(Vec::new());
        }
        let spans = all.iter().map(|it| it.directory().child(BYTES).span(0, 64)).collect();
        let pieces = cx.ask(ask::Read { spans }).await?.into_iter();
        let sizes =
            pieces.map(|piece| piece.ok().and_then(|piece| sealed::unseal(KIND, &piece.bytes)).unwrap_or(0));
        Ok(all.into_iter().zip(sizes).collect())
    }

    /// As far as it can. It needs no room on the disk.
    pub async fn remove(&self) {
        remove_whole(&self.cx, [(self.directory(), Kind::Directory)]).await;
    }

    /// In ascending order of path. `None` if it has expired, or is damaged.
    pub async fn changes(&self) -> IoResult<Option<Vec<Change>>> {
        self.read(CHANGES).await
    }

    /// Where the file in a slot is kept.
    pub fn before(&self, slot: usize) -> Place {
        self.directory().child(format!("{}/{slot}", slot / BATCH))
    }

    /// Where the new version for the change at this position is kept, if it is small.
    pub fn after(&self, position: usize) -> Place {
        self.directory().child(format!("{AFTER}/{position}"))
    }

    fn directory(&self) -> Place {
        layout::protections(self.project).child(&self.id.0)
    }

    async fn make_directory(&self) -> IoResult<()> {
        store::make_durable_directory(&self.cx, layout::protections(self.project)).await?;
        store::make_durable_directory(&self.cx, self.directory()).await
    }

    async fn read<T: DeserializeOwned>(&self, name: &str) -> IoResult<Option<T>> {
        let bytes = self.cx.read_file(&self.directory().child(name), usize::MAX).await?;
        Ok(bytes.and_then(|bytes| sealed::unseal(KIND, &bytes)))
    }

    async fn write(&self, writing: &Writing, name: &str, value: &impl Serialize) -> IoResult<()> {
        store::replace_file(&self.cx, writing, self.directory().child(name), sealed::seal(KIND, value).into())
            .await
    }

    /// It only counts towards a limit, and so is not synced.
    async fn note_bytes(&self, bytes: u64) -> IoResult<()> {
        let place = self.directory().child(BYTES);
        self.cx.apply(store::recreate_file(place, sealed::seal(KIND, &bytes).into())).await
    }
}

/// The status of each place, or `None` where nothing is.
pub async fn inspect_places(cx: &Context, places: &[Place]) -> IoResult<Vec<IoResult<Option<Stat>>>> {
    let (mut batches, mut window, mut stats) = (places.chunks(BATCH), Window::new(cx), Vec::new());
    while let Some(((), batch)) =
        window.pull(|| Some(((), cx.ask(ask::Inspect { places: batches.next()?.into() })))).await?
    {
        stats.extend(batch.into_iter().map(|stat| match stat {
            Err(IoError::NotFound | IoError::WrongKind) => Ok(None),
            stat => stat.map(Some),
        }));
    }
    Ok(stats)
}

/// The same for paths from `/`.
pub async fn inspect_paths(
    cx: &Context,
    paths: impl Iterator<Item = &RelPath>,
) -> IoResult<Vec<IoResult<Option<Stat>>>> {
    inspect_places(cx, &Vec::from_iter(paths.map(|path| place_of(cx, path)))).await
}

/// The place of a path from `/`. For one that is cairn's own, it is a place where nothing is and nothing can be made.
pub fn place_of(cx: &Context, path: &RelPath) -> Place {
    anywhere(cx, path).unwrap_or_else(|| layout::marker().child("nothing"))
}

/// From the project's top, or else from `/`.
pub fn spell_from(top: &RelPath, path: &RelPath) -> String {
    path.strip_prefix(top).map_or_else(|| path.absolute(), |inner| format!("{inner}"))
}
