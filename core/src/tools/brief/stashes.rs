//! Saving, listing and restoring stashes.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use super::{Brief, Tell, Wording, count, first_few, one_line, size, word};
use crate::tools::{
    Listed,
    stash::{Expiry, Manifest, RestoreResult, SaveResult, Summary, Tags},
};

impl Tell for SaveResult {
    fn tell(&self, wording: &Wording) -> Brief {
        let Manifest { id, file_count, total_size, .. } = &self.manifest;
        let totals = format!(
            "Saved {} ({}), which added {} to the store.",
            count(*file_count, "file"),
            size(*total_size),
            size(self.stored_bytes)
        );
        let of_embedder = self.indexed.iter().flat_map(|it| it.embed_error.iter().chain(&it.embed_warning));
        let not_indexed = self.indexed.as_ref().map(|it| it.passed_over.clone()).unwrap_or_default();
        let secrets = self
            .secrets
            .iter()
            .map(|finding| format!("  {}:{}: {}", finding.file, finding.line, finding.rule));
        let skipped =
            self.skipped.iter().map(|skipped| format!("skipped {}: {}", skipped.path, word(&skipped.reason)));
        Brief::default()
            .lines([wording.id(id)])
            .remarks([totals])
            .warnings(self.index_error.iter().chain(of_embedder))
            .warnings(self.warning)
            .warnings(&self.secrets_warning)
            .remarks(first_few(wording, secrets, self.secret_count as usize))
            .passed_over(wording, "Not scanned for secrets", &self.not_scanned)
            .passed_over(wording, "Not indexed", &not_indexed)
            .warnings(first_few(wording, skipped, self.skipped_count))
    }
}

pub fn listing(wording: &Wording, stashes: &[Summary]) -> Brief {
    let row = |stash: &Summary| {
        let expiry = stash.expires_at.map(|at| format!("expires {}", at.strftime("%F")));
        let secrets = stash.secrets_found.as_ref().map(|found| format!("secrets: {found}"));
        let tags = stash.tags.join(",");
        let notes = [Some(if wording.is_for_model() { one_line(&tags) } else { tags }), expiry, secrets];
        [
            wording.id(&stash.id),
            wording.either(wording.age(stash.created_at), stash.created_at.strftime("%F %H:%M").to_string()),
            wording.either(count(stash.file_count, "file"), stash.file_count.to_string()),
            size(stash.total_size),
            stash.frees.map(size).unwrap_or_default(),
            wording.either(None, stash.source_path.clone()).unwrap_or_default(),
            Vec::from_iter(notes.into_iter().flatten().filter(|note| !note.is_empty())).join("; "),
        ]
    };
    Brief::default()
        .table(&["ID", "SAVED (UTC)", "FILES", "SIZE", "FREES", "FROM", "TAGS"], stashes.iter().map(row))
}

impl Tell for Listed<Summary> {
    fn tell(&self, wording: &Wording) -> Brief {
        listing(wording, &self.result)
            .remarks(self.result.is_empty().then_some("No stashes."))
            .elsewhere(self.elsewhere, "stash")
            .next(wording, &self.next)
            .more(&self.next_cursor)
    }
}

impl Tell for Manifest {
    fn tell(&self, wording: &Wording) -> Brief {
        let fields = [
            ("id", wording.id(&self.id)),
            ("name", self.name.clone()),
            ("created", self.created_at.to_string()),
            ("expires", self.expires_at.map(|at| at.to_string()).unwrap_or_default()),
            ("path", self.source_path.clone().unwrap_or_default()),
            ("tool", self.tool.clone()),
            ("tags", self.tags.join(", ")),
            ("content", format!("{}, {}", count(self.file_count, "file"), size(self.total_size))),
            ("tree", wording.hash(self.content_hash)),
        ];
        let custom = self.custom.iter().map(|(key, value)| (key.as_str(), value.clone()));
        let fields = fields
            .into_iter()
            .chain(custom)
            .chain(self.skipped.iter().map(|path| ("skipped", path.to_string())));
        let fields = fields.filter(|(_, value)| !value.is_empty());
        let rows = fields.map(|(key, value)| {
            [key.into(), if wording.is_for_model() && key != "path" { one_line(&value) } else { value }]
        });
        let files = self.files.iter().map(|file| {
            let link: String = file.link.iter().map(|link| format!(" -> {link}")).collect();
            let size = wording.either(file.size.to_string(), format!("{:>11}", size(file.size)));
            format!("{size}  {}{link}", file.path)
        });
        Brief::default()
            .table(&[], rows)
            .lines([""])
            .lines(files)
            .passed_over(wording, "Passed over", &self.passed_over)
            .more(&self.next_cursor)
    }
}

impl Tell for RestoreResult {
    fn tell(&self, wording: &Wording) -> Brief {
        let counts =
            format!("{} written, {} deleted, {} unchanged.", self.written, self.deleted, self.unchanged);
        let brief = if self.is_dry_run() {
            let changes =
                self.changes.iter().map(|change| format!("{:8}{}", word(&change.action), change.path));
            let is_cut = self.changes.len() < self.written + self.deleted;
            let preface =
                if is_cut { "Dry run, of which only the first changes are listed." } else { "Dry run." };
            Brief::default().lines(changes).remarks([format!("{preface} It would be: {counts}")])
        } else {
            Brief::default().lines([&self.target]).remarks([counts])
        };
        let spared =
            self.left_alone.iter().map(|kept| format!("Spared {}: {}.", kept.path, word(&kept.reason)));
        let failed = self.mismatches.iter().map(|mismatch| format!("not restored: {mismatch}"));
        brief
            .remarks(first_few(wording, spared, self.left_alone.len()))
            .next(wording, &self.next)
            .warnings(self.warning)
            .warnings(first_few(wording, failed, self.mismatch_count))
    }
}

impl Tell for Tags {
    fn tell(&self, wording: &Wording) -> Brief {
        Brief::default().remarks(wording.either(Some(wording.id(&self.stash_id)), None)).lines(&self.tags)
    }
}

impl Tell for Expiry {
    fn tell(&self, wording: &Wording) -> Brief {
        let when = if self.expires_at.is_empty() {
            "never expires".into()
        } else {
            format!("expires at {}", self.expires_at)
        };
        Brief::default().lines([format!("{} {when}", wording.id(&self.stash_id))])
    }
}
