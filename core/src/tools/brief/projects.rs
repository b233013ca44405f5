//! The projects of a store.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use super::{Brief, Tell, Wording, count, size};
use crate::tools::projects::{DroppedProject, ListedProject, ProjectList};

fn row(wording: &Wording, project: &ListedProject) -> [String; 5] {
    let place = match (&project.path, project.is_gone) {
        (None, _) if project.id.is_shared() => "(outside any project)".into(),
        (None, _) => "(unknown)".into(),
        (Some(path), true) => format!("{path} (gone)"),
        (Some(path), false) => path.clone(),
    };
    let store = project.store.iter().map(|store| format!("its store is {store}"));
    let counts =
        [(project.turns, "turn"), (project.runs, "run"), (project.stashes, "stash"), (project.blobs, "blob")];
    let counts =
        counts.into_iter().filter(|(number, _)| *number > 0).map(|(number, thing)| count(number, thing));
    let used = project.used_at.map(|at| wording.age(at)).unwrap_or_default();
    [project.id.to_string(), size(project.bytes), used, place, Vec::from_iter(counts.chain(store)).join(", ")]
}

const HEADER: &[&str] = &["ID", "SIZE", "USED", "PROJECT", "HOLDS"];

impl Tell for ProjectList {
    fn tell(&self, wording: &Wording) -> Brief {
        let advice = match self.projects.iter().find(|project| project.is_gone) {
            _ if self.projects.is_empty() => Some("No projects. `cairn init` sets one up.".into()),
            gone => gone.map(|gone| format!("To erase one that is gone: cairn drop --project {}", gone.id)),
        };
        Brief::default()
            .table(HEADER, self.projects.iter().map(|project| row(wording, project)))
            .remarks(advice)
    }
}

impl Tell for DroppedProject {
    fn tell(&self, wording: &Wording) -> Brief {
        let brief = Brief::default().table(HEADER, [row(wording, &self.project)]);
        if !self.applied {
            return brief.warnings(["nothing was dropped: it cannot be undone, so it needs --force. That erases all of this, and leaves the project's own files"]);
        }
        brief
            .remarks([format!("Erased all of that, and freed {}.", size(self.freed_bytes))])
            .warnings(&self.warning)
    }
}
