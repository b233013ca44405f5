//! How two things differ.

use alloc::{
    collections::BTreeSet,
    format,
    string::{String, ToString},
    vec::Vec,
};

use super::{Brief, Tell, Wording, count, first_few, word};
use crate::{
    content::picture::Comparison,
    engine::json,
    snapshot::diff::{LeftOut, LineCounts},
    tools::{cas::Diffed, stash::Compared, timeline::ShownChanges},
};

const BAR_WIDTH: u64 = 40;

fn omissions(wording: &Wording, left_out: &[LeftOut], warning: Option<&str>) -> Brief {
    let lines = left_out.iter().map(|LeftOut { path, reason }| format!("left out {path}: {}", word(reason)));
    Brief::default().warnings(first_few(wording, lines, left_out.len())).warnings(warning)
}

fn chart(files: &[LineCounts]) -> Brief {
    let most = files.iter().map(|file| file.added + file.removed).fold(BAR_WIDTH, u64::max);
    let bar = |sign: &str, lines: u64| sign.repeat((lines * BAR_WIDTH).div_ceil(most) as usize);
    let row = |LineCounts { path, from, added, removed, note }: &LineCounts| {
        let name = from.as_ref().map_or_else(|| path.to_string(), |from| format!("{from} -> {path}"));
        match note {
            Some(note) => [name, String::new(), note.clone()],
            None => [name, format!("+{added} -{removed}"), bar("+", *added) + &bar("-", *removed)],
        }
    };
    let (added, removed) =
        files.iter().fold((0, 0), |sums, file| (sums.0 + file.added, sums.1 + file.removed));
    Brief::default()
        .table(&[], files.iter().map(row))
        .lines([format!("{}, +{added} -{removed}", count(files.len(), "file"))])
}

fn body(stat: &Option<Vec<LineCounts>>, patch: &Option<String>) -> Brief {
    stat.as_deref().map(chart).unwrap_or_default().patch(patch.clone().unwrap_or_default())
}

fn changed_regions(
    Comparison { from_size, to_size, changed_pixels, faint_pixels, frame, regions, region_count, .. }: &Comparison,
) -> Vec<String> {
    let [from, to] = [from_size, to_size].map(|[width, height]| format!("{width}x{height}"));
    let sizes = if from == to { to } else { format!("{from} -> {to}") };
    let pixels = count(*changed_pixels, "pixel");
    let frame = String::from_iter(frame.map(|number| format!(", frame {number}")));
    let faint = String::from_iter(
        faint_pixels.map(|faint| format!("; {faint} differ faintly, as JPEG's noise does")),
    );
    let totals = format!("{sizes}{frame}: {pixels} changed, in {}{faint}", count(*region_count, "region"));
    [totals].into_iter().chain(regions.iter().map(json::to_string)).collect()
}

impl Tell for Diffed {
    fn tell(&self, wording: &Wording) -> Brief {
        Brief::default()
            .patch(&self.patch)
            .remarks(self.image.iter().flat_map(changed_regions))
            .warnings(self.image_error.iter().map(|error| format!("the pixels were not compared: {error}")))
            .and(omissions(wording, &self.left_out, self.warning))
            .more(&self.next_cursor)
    }
}

impl Tell for ShownChanges {
    fn tell(&self, wording: &Wording) -> Brief {
        let protected =
            self.protected.iter().map(|paths| format!("It also changed {paths}, outside the checkpoints."));
        let git = self.changed_git.then_some("It also changed git's state.");
        body(&self.stat, &self.patch)
            .and(omissions(wording, &self.left_out, self.warning))
            .remarks(protected)
            .remarks(git)
            .more(&self.next_cursor)
    }
}

/// As `git diff --name-status` has them.
fn statuses(Compared { only_in_stash, only_in_target, changed, renamed, .. }: &Compared) -> Vec<String> {
    let paired = BTreeSet::from_iter(renamed.iter().flat_map(|file| [&file.from, &file.to]));
    let mut rows =
        Vec::from_iter(renamed.iter().map(|file| (&file.to, format!("R {} -> {}", file.from, file.to))));
    for (mark, paths) in [('D', only_in_stash), ('A', only_in_target)] {
        rows.extend(
            paths.iter().filter(|path| !paired.contains(path)).map(|path| (path, format!("{mark} {path}"))),
        );
    }
    rows.extend(changed.iter().map(|file| (&file.path, format!("M {}", file.path))));
    rows.sort();
    rows.into_iter().map(|(_, row)| row).collect()
}

impl Tell for Compared {
    fn tell(&self, wording: &Wording) -> Brief {
        let (statuses, renamed) = (statuses(self), self.renamed.len());
        let totals = format!(
            "{} changed, {} added, {} deleted, {}{} unchanged.",
            self.changed.len(),
            self.only_in_target.len() - renamed,
            self.only_in_stash.len() - renamed,
            if renamed > 0 { format!("{renamed} renamed, ") } else { String::new() },
            self.unchanged
        );
        let is_same = statuses.is_empty() && self.patch.as_ref().is_none_or(String::is_empty);
        let brief = match (&self.stat, &self.patch) {
            (None, None) => Brief::default().lines(statuses),
            (stat, patch) => body(stat, patch),
        };
        brief
            .and(omissions(wording, &self.left_out, self.warning))
            .remarks(wording.either(is_same.then(|| "no changes".into()), Some(totals)))
            .more(&self.next_cursor)
    }
}
