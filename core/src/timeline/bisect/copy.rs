//! A scratch copy of a project, which moves from one checkpoint to another by their difference.
//!
//! Nothing in it is synced or kept, so it needs none of a restore's care.

use alloc::{format, vec::Vec};

use crate::{
    engine::{
        effect::{Base, Change, Kind, Place},
        hash::Hash,
        limits::MIB,
        path::RelPath,
        task::{Context, Window},
    },
    snapshot::{
        directory::{Located, by_product},
        restore::remove_whole,
        tree::{Diff, Difference, Entry, Selection},
    },
    store::pack::{Content, Packs},
    timeline::{Result, coverage::Coverage},
};

/// The owner can always write to its directories, and nobody else can enter.
const DIRECTORY_MODE: u16 = 0o700;
const BATCH_FILES: usize = 128;
/// So many are asked for at once, so that each block of the packs is read about once.
const FETCHED_FILES: usize = 16 * 1024;

pub struct ScratchCopy {
    cx: Context,
    /// It holds only the top, which so has the project's own name.
    holder: Place,
    top: Place,
    root: Option<Hash>,
}

impl ScratchCopy {
    pub async fn new(cx: &Context, project: &Located) -> Result<Self> {
        let holder = Place::at(Base::Temp).child(format!("cairn-bisect-{:.8}", cx.random_name()));
        let top = holder.child(project.real.name());
        cx.apply(
            [&holder, &top].map(|place| Change::MakeDirectory { place: place.clone(), mode: DIRECTORY_MODE }),
        )
        .await?;
        Ok(Self { cx: cx.clone(), holder, top, root: None })
    }

    /// From `/`.
    pub fn path(&self) -> RelPath {
        self.cx.settings().temp.join(&self.top.path)
    }

    pub async fn move_to(&mut self, root: Hash) -> Result<()> {
        let packs = Packs::open(&self.cx).await?;
        let mut diff = Diff::new(&packs, self.root, root, Selection::default(), u64::MAX);
        let (mut removals, mut additions, mut files) = (Vec::new(), Vec::new(), Vec::new());
        let mut gone = Vec::new();
        while let Some(Difference { path, old, new }) = diff.next().await? {
            let place = self.top.join(&path);
            match (old.is_some_and(|old| old.is_directory()), &new) {
                (true, Some(new)) if new.is_directory() => continue,
                (true, _)
                    if !gone.iter().any(|(above, _): &(Place, _)| place.path.starts_with(&above.path)) =>
                {
                    gone.push((place.clone(), Kind::Directory));
                }
                // The command may have made a file that a later checkpoint has too.
                (false, _) if self.root.is_some() => removals.push(Change::Remove { place: place.clone() }),
                _ => {}
            }
            match new {
                Some(node) if node.is_directory() => {
                    additions.push(Change::MakeDirectory { place, mode: DIRECTORY_MODE })
                }
                Some(node) => match node.kind {
                    Kind::Symlink(target) => additions.push(Change::Symlink { place, target }),
                    _ => files.push(Entry { path, node }),
                },
                None => {}
            }
        }
        self.cx.apply_regardless(&removals).await;
        remove_whole(&self.cx, gone).await;
        self.cx.apply(additions).await?;
        for files in files.chunks(FETCHED_FILES) {
            self.write(&packs, files).await?;
        }
        self.root = Some(root);
        Ok(())
    }

    async fn write(&self, packs: &Packs, files: &[Entry]) -> Result<()> {
        let mut objects = packs.stream_unordered(files.iter().map(|file| file.node.wanted(file)));
        let (mut window, mut batch, mut batch_bytes) = (Window::new(&self.cx), Vec::new(), 0);
        while let Some((Entry { path, node }, fetched)) = objects.next().await? {
            let bytes =
                match fetched.and_then(Content::from_object).map_err(|fault| fault.about(node.hash))? {
                    Content::Whole(bytes) => bytes,
                    Content::Chunked(_) => packs.read_all(node.hash, node.size).await?,
                };
            batch_bytes += bytes.len();
            batch.push(Change::Create { place: self.top.join(path), mode: node.mode, bytes });
            if batch.len() == BATCH_FILES || batch_bytes > MIB {
                window.admit((), self.cx.apply(core::mem::take(&mut batch))).await?;
                batch_bytes = 0;
            }
        }
        self.cx.apply(batch).await?;
        Ok(window.finish().await?)
    }

    /// Links to what the project has installed, and to the files that are too large for its checkpoints. What builds
    /// write is left out, or they would write to the project.
    pub async fn link_dependencies(&self, project: &Located, coverage: &Coverage) -> Result<()> {
        let installed = coverage.omitted.iter().filter(|path| by_product::is_dependency(path.name()));
        let mut links = Vec::new();
        for path in installed.chain(coverage.too_large()) {
            if self.cx.inspect(&self.top.join(path)).await.is_ok_and(|stat| stat.is_none()) {
                self.link(project, path, &mut links).await?;
            }
        }
        // The directory of one may not exist at this checkpoint.
        self.cx.apply_regardless(&links).await;
        Ok(())
    }

    /// Node's packages are linked one by one. So a workspace's own lead to the copy, and caches among them are new.
    async fn link(&self, project: &Located, path: &RelPath, links: &mut Vec<Change>) -> Result<()> {
        let link = |path: &RelPath, target| Change::Symlink { place: self.top.join(path), target };
        let to_project = |path: &RelPath| link(path, [b"/", project.real.join(path).as_bytes()].concat());
        let is_directory =
            self.cx.inspect(&project.place.join(path)).await?.is_some_and(|it| it.kind == Kind::Directory);
        if path.name() != b"node_modules" || !is_directory {
            links.push(to_project(path));
            return Ok(());
        }
        let mut unlisted = Vec::from([path.clone()]);
        while let Some(directory) = unlisted.pop() {
            links.push(Change::MakeDirectory { place: self.top.join(&directory), mode: DIRECTORY_MODE });
            for (name, stat) in self.cx.list(&project.place.join(&directory)).await? {
                let path = directory.child(&name);
                match (stat.kind, &name[..]) {
                    (Kind::Symlink(target), _) => links.push(link(&path, target)),
                    (Kind::Directory, [b'@', ..] | b".bin") => unlisted.push(path),
                    (Kind::Directory, name) if by_product::is_cache_among_packages(name) => {}
                    _ => links.push(to_project(&path)),
                }
            }
        }
        Ok(())
    }

    pub async fn remove(self) {
        self.cx.settle().await;
        remove_whole(&self.cx.shielded(), [(self.holder, Kind::Directory)]).await;
    }
}
