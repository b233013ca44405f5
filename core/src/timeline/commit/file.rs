//! One uncommitted file: what HEAD and the index have of its edits, and what they are to have next.

use alloc::{collections::BTreeSet, vec::Vec};

use bytes::Bytes;

use super::{
    revision::{Revision, weave},
    weave::{Edit, Made, Weave, likeness},
};
use crate::{
    content::text::{
        changes::{Replacement, join, position_after, replacements},
        merge::{is_binary, merge_cleanly},
        patch::{GitMode, Version},
        trace::split,
    },
    engine::effect::Kind as FileKind,
    store::pack::Packs,
    timeline::Result,
};

const MODES: [(GitMode, &[u8]); 3] = [
    (GitMode::Plain, b"\0plain\n"),
    (GitMode::Executable, b"\0executable\n"),
    (GitMode::Symlink, b"\0link\n"),
];

/// A file as lines. The first is its mode, so making or deleting it is an edit like any other. What is not text is one line.
pub fn to_lines(version: Option<&Version>) -> Vec<Bytes> {
    let Some(Version { mode, bytes }) = version else { return Vec::new() };
    let mut lines =
        Vec::from_iter(MODES.iter().filter(|(own, _)| own == mode).map(|(_, line)| Bytes::from_static(line)));
    if is_binary(bytes) {
        lines.push(bytes.clone());
    } else {
        lines.extend(split(bytes).into_iter().map(|line| bytes.slice_ref(line)));
    }
    lines
}

fn from_lines(lines: &[Bytes]) -> Option<Version> {
    let mode_of = |line: &Bytes| MODES.iter().find(|(_, own)| line == own).map(|(mode, _)| *mode);
    let mode = lines.iter().find_map(mode_of)?;
    let content = lines.iter().filter(|line| mode_of(line).is_none());
    Some(Version { mode, bytes: join(content.map(|line| &line[..])).into() })
}

/// A version that git has.
#[derive(Clone)]
pub struct Held {
    pub version: Option<Version>,
    made: Made,
    /// Whether it is just those edits, and has nothing from elsewhere.
    pub is_exact: bool,
}

impl Held {
    fn locate(weave: &mut Weave, version: Option<Version>) -> Self {
        let (made, is_exact) = weave.locate(&to_lines(version.as_ref()));
        Self { version, made, is_exact }
    }

    fn made_with(&self, edits: &BTreeSet<Edit>) -> Made {
        self.made.iter().enumerate().map(|(edit, is_made)| *is_made || edits.contains(&edit)).collect()
    }

    /// `None` if what it has from elsewhere is in the way.
    pub fn with(&self, weave: &Weave, edits: &BTreeSet<Edit>) -> Option<Self> {
        let made = self.made_with(edits);
        let [base, wanted] = [&self.made, &made].map(|made| from_lines(&weave.text(made)));
        let version = match (base, &self.version, wanted) {
            (_, _, wanted) if self.is_exact => wanted,
            (base, own, wanted) if base == wanted => own.clone(),
            (Some(base), Some(own), Some(wanted)) => Some(Version {
                mode: if base.mode == wanted.mode { own.mode } else { wanted.mode },
                bytes: merge_cleanly([base.bytes, own.bytes.clone(), wanted.bytes])?,
            }),
            _ => return None,
        };
        Some(Self { version, made, is_exact: self.is_exact })
    }
}

pub struct File {
    pub weave: Weave,
    pub head: Held,
    /// `None` unless the person has staged a change to it.
    pub staged: Option<Held>,
    pub revisions: Vec<Revision>,
}

impl File {
    pub async fn read(
        packs: &Packs,
        revisions: Vec<Revision>,
        in_head: Option<Version>,
        staged: Option<Option<Version>>,
    ) -> Result<Self> {
        let mut weave = weave(packs, &revisions).await?;
        let (head, staged) =
            (Held::locate(&mut weave, in_head), staged.map(|it| Held::locate(&mut weave, it)));
        Ok(Self { weave, head, staged, revisions })
    }

    /// Those that it last had.
    pub fn permissions(&self) -> Option<u16> {
        let nodes = self.revisions.iter().flat_map(|it| [&it.old, &it.new]).flatten();
        nodes.rev().find(|node| node.kind == FileKind::File).map(|node| node.mode)
    }

    /// The turn that has made it or deleted it, if one has done either.
    pub fn maker_or_deleter(&self) -> Option<u64> {
        let maker = self.weave.writers(&self.all_but(&BTreeSet::new())).first().copied();
        Some(self.weave.turn_of(maker.or_else(|| self.weave.fates(&self.head.made).first().copied())??))
    }

    pub fn uncommitted(&self) -> impl Iterator<Item = Edit> {
        self.weave.effective().into_iter().filter(|edit| !self.head.made[*edit])
    }

    /// Pairs of turns: one with some of these edits, and an uncommitted one that it needs.
    pub fn needs(&self, edits: &BTreeSet<Edit>) -> impl Iterator<Item = [u64; 2]> {
        let missing = self.weave.missing(&self.head.made_with(edits), edits);
        missing.into_iter().map(|pair| pair.map(|edit| self.weave.turn_of(edit)))
    }

    fn all_but(&self, edits: &BTreeSet<Edit>) -> Made {
        (0..self.head.made.len()).map(|edit| !edits.contains(&edit)).collect()
    }

    /// The lines of HEAD's version that an edit has removed.
    pub fn removed_lines(&self) -> Vec<(usize, Edit)> {
        let made = &self.head.made;
        let old = Authored(self.weave.text(made).into_iter().zip(self.weave.fates(made)).skip(1).collect());
        self.head.version.as_ref().map(|version| old.lines_in(&version.bytes)).unwrap_or_default()
    }

    /// The lines of the present version that an uncommitted edit has written.
    pub fn written_lines(&self) -> Vec<(usize, Edit)> {
        let writers = self.weave.writers(&self.all_but(&BTreeSet::new())).into_iter().enumerate().skip(1);
        writers.filter_map(|(line, edit)| Some((line, edit.filter(|edit| !self.head.made[*edit])?))).collect()
    }

    /// These edits, with all the uncommitted ones that they build on or that build on them. A move of lines that neither
    /// HEAD nor an agent has is one whole, since half of it would lose them.
    pub fn tangle(&self, mut edits: BTreeSet<Edit>, is_agents: impl Fn(Edit) -> bool) -> BTreeSet<Edit> {
        let mut pairs = self.weave.missing(&self.head.made, &self.uncommitted().collect());
        let is_others = |writer: Option<Edit>| match writer {
            Some(edit) => !self.head.made[edit] && !is_agents(edit),
            None => !self.head.is_exact,
        };
        pairs.extend(
            self.weave.moves(is_others).filter(|pair| pair.iter().all(|edit| !self.head.made[*edit])),
        );
        while let Some(pair) = pairs.iter().find(|[one, other]| edits.contains(one) != edits.contains(other))
        {
            edits.extend(pair);
        }
        edits
    }

    /// Takes those out of `edits` that a later edit builds on, unless that is among them. Returns the turns of such.
    pub fn spare_needed(&self, edits: &mut BTreeSet<Edit>) -> BTreeSet<u64> {
        let (own, mut blockers) = (edits.clone(), BTreeSet::new());
        loop {
            let kept = BTreeSet::from_iter(self.uncommitted().filter(|edit| !edits.contains(edit)));
            let pairs = self.weave.missing(&self.all_but(edits), &kept);
            if pairs.is_empty() {
                break;
            }
            for [edit, needed] in pairs {
                edits.remove(&needed);
                blockers.extend((!own.contains(&edit)).then(|| self.weave.turn_of(edit)));
            }
        }
        // A file that has been made anew leaves no room for the one that was deleted.
        let is_mode = |line: &&Bytes| MODES.iter().any(|(_, own)| line == own);
        if self.weave.text(&self.all_but(edits)).iter().filter(is_mode).count() > 1 {
            blockers.extend(
                self.uncommitted().filter(|edit| !own.contains(edit)).map(|it| self.weave.turn_of(it)).max(),
            );
            edits.clear();
        }
        blockers
    }

    fn present_lines(&self) -> Vec<Bytes> {
        self.weave.text(&self.all_but(&BTreeSet::new()))
    }

    /// The present version, as it would be if these edits had never been made. What HEAD has of them stays.
    pub fn without(&self, edits: &BTreeSet<Edit>) -> Option<Version> {
        let (made, head) = (self.all_but(edits), to_lines(self.head.version.as_ref()));
        let wanted = self.weave.text(&made);
        if self.head.is_exact {
            return from_lines(&wanted);
        }
        let from_head = |lines: &[Bytes]| {
            let [old, new] =
                [&head[..], lines].map(|side| Vec::from_iter(side.iter().map(|line| likeness(line))));
            replacements(&old, &new)
        };
        let lost = |changes: &[Replacement]| changes.iter().map(|change| change.old.len()).sum::<usize>();
        let uncommitted = from_head(&self.present_lines());
        if lost(&from_head(&wanted)) <= lost(&uncommitted) {
            return from_lines(&wanted);
        }
        from_lines(
            &self.weave.text_keeping(&made, |at| !uncommitted.iter().any(|change| change.new.contains(&at))),
        )
    }

    /// HEAD's version, with the ends of lines that the file had. A checkout may give it others.
    pub fn committed(&self) -> Option<Version> {
        if self.head.is_exact {
            from_lines(&self.weave.text(&self.head.made))
        } else {
            self.head.version.clone()
        }
    }

    /// The lines that these edits have written, each with its turn. HEAD has them already.
    pub fn authored(&self, edits: &BTreeSet<Edit>) -> Authored {
        let writers = self.weave.writers(&self.head.made).into_iter().skip(1);
        let turns = writers.map(|edit| Some(self.weave.turn_of(edit.filter(|edit| edits.contains(edit))?)));
        Authored(self.weave.text(&self.head.made).into_iter().skip(1).zip(turns).collect())
    }
}

/// Lines, each with its turn or its edit if it has one.
pub struct Authored<T = u64>(Vec<(Bytes, Option<T>)>);

impl<T: Copy> Authored<T> {
    /// Their numbers in a text that may differ a little, as one does that a hook has changed. They count from 1.
    pub fn lines_in(&self, text: &[u8]) -> Vec<(usize, T)> {
        let own = Vec::from_iter(self.0.iter().map(|(text, _)| likeness(text)));
        let shifts = replacements(&own, &Vec::from_iter(split(text).into_iter().map(likeness)));
        let stays = |at: &usize| !shifts.iter().any(|shift| shift.old.contains(at));
        (0..own.len())
            .filter(stays)
            .filter_map(|at| Some((position_after(&shifts, at) + 1, self.0[at].1?)))
            .collect()
    }
}
