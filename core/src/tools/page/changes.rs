//! What a turn changed, or how two things differ, a few files at a time.

use alloc::{collections::BTreeMap, format, string::String, vec::Vec};

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    folders::{Unit, single_files, with_folders},
    location::{typed_path, typed_source, whole_hash},
    page_tool,
};
use crate::{
    content::{
        detect::Format,
        text::{
            aligned::{Aligned, RowLimits, align},
            patch::Omission,
        },
    },
    engine::{
        hash::Hash,
        limits::{KIB, LINE_BYTES, WHOLE_LINE_BYTES},
        page::Page,
        path::RelPath,
        task::Context,
    },
    evo::Versioned,
    kept::Ignored,
    snapshot::{
        diff::{FileChange, LeftOut, Side, compare, renames},
        tree::Selection,
    },
    store::pack::Packs,
    timeline::{
        Point, TimelineError,
        changes::{ChangeKind, Comparer, PathChange, by_path},
        commit::{Attribution, Review},
        counts::Lines,
    },
    tools::{Named, Operation, ToolError, argument, cas::CasDiff},
};

const FILES_AT_ONCE: usize = 10;
const LISTED_FILES: usize = 200;
/// Of a file among others, and of one by itself.
const FIRST_ROWS: usize = 200;
const MORE_ROWS: usize = 1000;
const BYTES_PER_FILE: usize = 256 * KIB;
/// A file with more changed lines is folded.
const MOST_OPEN_LINES: u32 = 500;

/// Which part of a diff is wanted.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Part {
    /// A file or a folder, or else any part of a path.
    filter: String,
    /// The `next` of the call before. It holds even if the diff has grown since.
    #[schemars(with = "Option<(bool, String, bool)>")]
    after: Option<(bool, RelPath, bool)>,
    /// Only these rows of the files.
    rows: Option<Rows>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Rows {
    From(usize),
    /// One, however long its lines are.
    Whole(usize),
}

/// Two sides, and how they differ.
pub struct Found {
    pub sides: [Side; 2],
    pub changes: renames::Changes,
    pub left_out: Vec<LeftOut>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Changes {
    /// It changes whenever any of the diff does.
    mark: Hash,
    /// Of the files, whatever the filter.
    totals: BTreeMap<ChangeKind, usize>,
    /// Left out for a turn, which has its own, and if there is too much to count.
    lines: Option<Lines>,
    /// The first ones, whatever the filter.
    list: Vec<Listing>,
    unlisted: usize,
    /// How many files the filter leaves.
    file_count: usize,
    files: Vec<ChangedFile>,
    next: Option<(bool, RelPath, bool)>,
    left_out: Vec<LeftOut>,
    warning: Option<&'static str>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Listing {
    #[serde(flatten)]
    name: PathChange,
    /// Of a folder.
    file_count: Option<usize>,
    /// Whose it is, if it is not committed.
    attributions: Vec<Attribution>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ChangedFile {
    #[serde(flatten)]
    listing: Listing,
    old: Option<Version>,
    new: Option<Version>,
    #[serde(flatten)]
    content: Content,
    /// Whose the old and the new lines are, if they are not committed: the first and the last of each run.
    line_attributions: [Vec<(usize, usize, Attribution)>; 2],
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Version {
    hash: Hash,
    size: u64,
    /// In octal.
    mode: String,
    is_image: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "content", rename_all = "lowercase")]
enum Content {
    Text(Aligned),
    /// On one side at least.
    Image,
    Binary,
    Folder,
    Omitted {
        reason: Omission,
    },
}

/// The test for the files that a filter means.
async fn narrowed(cx: &Context, filter: &str, files: &[FileChange]) -> impl Fn(&FileChange) -> bool + use<> {
    let is_at = |place: &RelPath, file: &FileChange| file.paths().iter().any(|path| path.starts_with(place));
    let typed = typed_path(cx, filter).await;
    let mut places = [filter, &typed].into_iter().filter_map(RelPath::from_spelling);
    let (place, part) =
        (places.find(|place| files.iter().any(|file| is_at(place, file))), typed.to_lowercase());
    move |file| match &place {
        Some(place) => is_at(place, file),
        None => file.paths().iter().any(|path| format!("{path}").to_lowercase().contains(&part)),
    }
}

impl Part {
    pub async fn show(
        &self,
        cx: &Context,
        found: Found,
        review: Option<&Review>,
    ) -> Result<Changes, ToolError> {
        let Found { sides, changes, left_out } = found;
        let (singles, mut totals) = (single_files(&changes.files, |_| true), BTreeMap::new());
        singles.iter().for_each(|unit| *totals.entry(unit.name.change).or_default() += 1);
        let filtered = match self.filter.is_empty() {
            true => None,
            false => Some(single_files(&changes.files, narrowed(cx, &self.filter, &changes.files).await)),
        };
        let (file_count, all) = (filtered.as_ref().unwrap_or(&singles).len(), with_folders(singles));
        let units = filtered.as_ref().unwrap_or(&all);
        let after = self.after.as_ref().map(|(is_deleted, path, is_folder)| (*is_deleted, path, *is_folder));
        let rest = &units[units.partition_point(|unit| Some(unit.rank()) <= after)..];
        let (shown, mut files) = (&rest[..rest.len().min(FILES_AT_ONCE)], Vec::new());
        for unit in shown {
            if unit.is_folder {
                let (listing, line_attributions) = (Listing::of(unit, review), Default::default());
                files.push(ChangedFile {
                    listing,
                    old: None,
                    new: None,
                    content: Content::Folder,
                    line_attributions,
                });
                continue;
            }
            for file in &unit.files {
                let rows = self.rows.or((units.len() == 1).then_some(Rows::From(0)));
                files.push(describe(cx, &sides, file, rows, review).await?);
            }
        }
        let next = shown.last().filter(|_| shown.len() < rest.len()).map(Unit::rank);
        let hashes =
            changes.files.iter().flat_map(|file| file.nodes()).flatten().flat_map(|node| node.hash.0);
        Ok(Changes {
            mark: Hash::of(&Vec::from_iter(hashes)),
            totals,
            lines: None,
            list: all.iter().take(LISTED_FILES).map(|unit| Listing::of(unit, review)).collect(),
            unlisted: all.iter().skip(LISTED_FILES).map(|unit| unit.files.len()).sum(),
            file_count,
            files,
            next: next.map(|(is_deleted, path, is_folder)| (is_deleted, path.clone(), is_folder)),
            left_out: Page::new(cx).share(16).cut(left_out),
            warning: changes.warning(),
        })
    }

    /// The same, and its first part has the number of lines.
    pub async fn show_counted(
        &self,
        cx: &Context,
        found: Found,
        review: Option<&Review>,
    ) -> Result<Changes, ToolError> {
        let mut lines = None;
        if self.after.is_none() && self.rows.is_none() {
            lines = Lines::of(cx, found.sides.clone(), &found.changes.files).await?;
        }
        Ok(Changes { lines, ..self.show(cx, found, review).await? })
    }
}

impl Listing {
    fn of(Unit { name, files, is_folder }: &Unit, review: Option<&Review>) -> Self {
        let attributions = review.map(|review| review.attributions(files)).unwrap_or_default();
        Self { name: name.clone(), file_count: is_folder.then_some(files.len()), attributions }
    }
}

/// Without `rows` it is one of several, and is folded if it is deleted or huge.
async fn describe(
    cx: &Context,
    sides: &[Side; 2],
    file: &FileChange,
    rows: Option<Rows>,
    review: Option<&Review>,
) -> Result<ChangedFile, ToolError> {
    let (mut texts, mut omission) = ([Bytes::new(), Bytes::new()], None);
    for (side, (path, node)) in file.paths().into_iter().zip(file.nodes()).enumerate() {
        let Some(node) = node else { continue };
        match sides[side].content(cx, path, node).await? {
            Ok(bytes) => texts[side] = bytes,
            Err(reason) => omission = Some(reason),
        }
    }
    let are_images = texts.each_ref().map(|bytes| Format::of(bytes).is_some_and(Format::is_image));
    let (range, line_bytes) = match rows {
        None => (0..FIRST_ROWS, LINE_BYTES),
        Some(Rows::From(first)) => (first..first.saturating_add(MORE_ROWS), LINE_BYTES),
        Some(Rows::Whole(row)) => (row..row.saturating_add(1), WHOLE_LINE_BYTES),
    };
    let limits = RowLimits { rows: range, most_bytes: BYTES_PER_FILE, line_bytes };
    let mut content = match omission {
        Some(reason) => Content::Omitted { reason },
        None if are_images.contains(&true) => Content::Image,
        None => cx
            .compute(move || align(&texts, limits))
            .await
            .map_err(ToolError::io)?
            .map_or(Content::Binary, Content::Text),
    };
    if let (Content::Text(aligned), None) = (&mut content, rows)
        && (file.difference.new.is_none() || aligned.changed_lines() > MOST_OPEN_LINES || aligned.is_wordy())
    {
        aligned.fold();
    }
    let [old, new] = [0, 1].map(|side| {
        let node = file.nodes()[side]?;
        Some(Version {
            hash: node.hash,
            size: node.size,
            mode: format!("{:o}", node.mode),
            is_image: are_images[side],
        })
    });
    let unit = Unit {
        name: by_path(core::slice::from_ref(file)).remove(0),
        files: Vec::from([file]),
        is_folder: false,
    };
    let is_text = matches!(content, Content::Text(_));
    let line_attributions =
        review.filter(|_| is_text).map(|review| review.line_attributions(file)).unwrap_or_default();
    Ok(ChangedFile { listing: Listing::of(&unit, review), old, new, content, line_attributions })
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PageChanges {
    /// A turn or a step. Otherwise `from` and `to` are two stashes or checkpoints, or two hashes.
    turn: String,
    from: String,
    to: String,
    /// What two blobs are called.
    name: Option<String>,
    part: Part,
}

page_tool!(PageChanges => Changes, "page_changes", READS);

impl Operation for PageChanges {
    type Output = Changes;

    async fn run(self, cx: &Context) -> Result<Changes, ToolError> {
        if self.turn.is_empty() {
            self.part.show_counted(cx, self.between(cx).await?, None).await
        } else {
            self.part.show(cx, self.of_turn(cx).await?, None).await
        }
    }
}

impl PageChanges {
    async fn of_turn(&self, cx: &Context) -> Result<Found, ToolError> {
        let (point, worktree) = (self.turn.parse::<Point>()?, argument::worktree(cx, None).await?);
        let (timeline, packs) = Packs::after(cx, worktree.timeline(cx)).await?;
        let resolved =
            timeline.ok_or(TimelineError::NoCheckpoints)?.resolve(&packs, point).await?.change()?;
        let mut comparer = Comparer::new(packs);
        let (mut changes, left_out) = comparer.shown_files(&resolved.stretches).await?;
        // A search finds a file that the turn made and deleted again, too.
        if !self.part.filter.is_empty() {
            let passing = comparer.passing(&resolved.stretches).await?.into_iter();
            changes.files.extend(
                passing.filter(|file| format!("{}", file.path) == self.part.filter).map(FileChange::from),
            );
            changes.files.sort_by(|a, b| a.difference.path.cmp(&b.difference.path));
        }
        Ok(Found { sides: comparer.sides(), changes, left_out })
    }

    async fn between(&self, cx: &Context) -> Result<Found, ToolError> {
        let [from, to] = [typed_source(cx, &self.from).await?, typed_source(cx, &self.to).await?];
        let (sides, differences, left_out) = match [&from, &to].map(|side| whole_hash(side)) {
            [Some(from), Some(to)] => {
                let versions = (Versioned::open(cx, from).await?, Versioned::open(cx, to).await?);
                let (sides, differences) =
                    CasDiff::compare(cx, versions, self.name.as_deref().unwrap_or("content")).await?;
                (sides, differences, Vec::new())
            }
            _ => {
                let both = async {
                    let from = Named::find(cx, &from, None, Ignored::None).await?;
                    Ok::<_, ToolError>([from, Named::find(cx, &to, None, Ignored::None).await?])
                };
                let ([from, to], packs) = Packs::after(cx, both).await?;
                let packs = to.back(from.back(packs));
                let compared =
                    compare::with_stash(&packs, [&from.snapshot, &to.snapshot], Selection::default()).await?;
                ([Side::Packs(packs.clone()), Side::Packs(packs)], compared.differences, compared.left_out)
            }
        };
        Ok(Found { changes: renames::pair(cx, &sides, differences).await?, sides, left_out })
    }
}
