//! Blobs, what is read of them, and the manual.

use alloc::{
    format,
    string::{String, ToString},
};

use super::{Brief, Tell, Wording, count, plain, revisions::credit_cells, size};
use crate::{
    content::text::Line,
    engine::{hash::Hash, limits::MATCHES_PER_LINE},
    tools::{
        Body, Listed,
        cas::{Added, Described, Excerpt, View},
        stash::Manual,
    },
};

impl Tell for Added {
    fn tell(&self, wording: &Wording) -> Brief {
        Brief::default().lines([wording.hash(self.hash)])
    }
}

impl Tell for Listed<Hash> {
    fn tell(&self, wording: &Wording) -> Brief {
        Brief::default().lines(self.result.iter().map(|hash| wording.hash(hash))).more(&self.next_cursor)
    }
}

impl Tell for Listed<String> {
    fn tell(&self, _: &Wording) -> Brief {
        Brief::default().lines(&self.result).elsewhere(self.elsewhere, "subject").more(&self.next_cursor)
    }
}

impl Tell for Body {
    fn tell(&self, wording: &Wording) -> Brief {
        match self {
            Self::Text(text) => Brief::default().content(text),
            Self::Blob(base64) => {
                Brief::default().remarks(wording.either(Some("In base64:"), None)).lines([base64])
            }
        }
    }
}

impl Tell for Described {
    fn tell(&self, wording: &Wording) -> Brief {
        match &self.body {
            Some(body) => body.tell(wording),
            None => Brief::default().lines([format!("{}, {}", size(self.length), self.mime_type)]),
        }
    }
}

/// As `grep -n` has it.
fn numbered(line: &Line, is_grep: bool) -> String {
    let mark = if is_grep && !line.is_match { '-' } else { ':' };
    let path: String = line.path.iter().map(|path| format!("{}{mark}", plain(path))).collect();
    let cut = match (line.truncated, line.offset) {
        (false, _) => String::new(),
        (true, Some(offset)) => format!(" [cut; it starts at offset {offset}]"),
        (true, None) => " [cut]".into(),
    };
    let count = match line.match_count {
        Some(MATCHES_PER_LINE) => format!(" [{MATCHES_PER_LINE} or more matches]"),
        Some(count) => format!(" [{count} matches]"),
        None => String::new(),
    };
    let redrawn = if line.redrawn { " [redrawn]" } else { "" };
    format!("{path}{}{mark}{}{count}{cut}{redrawn}\n", line.n, line.text)
}

impl Tell for Excerpt {
    fn tell(&self, wording: &Wording) -> Brief {
        let brief = Brief::default().remarks(self.head.map(|head| format!("head {}", wording.hash(head))));
        let brief = match &self.view {
            View::Lines { lines, .. } if lines.is_empty() && wording.is_for_model() => {
                brief.remarks(["no lines"])
            }
            View::Lines { lines, total_lines, omits_earlier } => brief
                .remarks(omits_earlier.then_some("Earlier lines are over the budget."))
                .content(String::from_iter(lines.iter().map(|line| numbered(line, total_lines.is_none())))),
            View::Count { count: total, files, file_count } => {
                let others = file_count.map(|all| all - files.len()).filter(|others| *others > 0);
                brief
                    .lines(files.iter().map(|file| format!("{}:{}", file.path, file.count)))
                    .remarks(others.map(|others| format!("and {} with matches", count(others, "other file"))))
                    .lines([total])
            }
            View::Members { members } => {
                let row = |path, bytes: u64| {
                    format!("{}  {path}", wording.either(bytes.to_string(), format!("{:>11}", size(bytes))))
                };
                brief.lines(members.iter().map(|member| row(&member.path, member.size)))
            }
            View::Digest { digest, .. } => brief.content(digest),
            View::Bytes { body, .. } => brief.and(body.tell(wording)),
            View::Image { mime_type, width, height, scaled, .. } => {
                brief.lines([format!("{mime_type}, {width}x{height}, {}", size(self.length))]).remarks(
                    (*scaled && wording.is_for_model())
                        .then_some("Scaled down; a small `region` shows more."),
                )
            }
            View::Fork { heads, head_count, next } => {
                let rows = heads.iter().map(|head| {
                    let names = [
                        format!("head {}", wording.hash(head.hash)),
                        format!("text {}", wording.hash(&head.snapshot)),
                    ];
                    [&names[..], &credit_cells(wording, &head.credit)].concat()
                });
                brief
                    .table(&[], rows)
                    .remarks([format!("It has forked into {head_count} heads.")])
                    .next(wording, next)
            }
        };
        brief
            .passed_over(wording, "Passed over", &self.passed_over)
            .warnings(&self.warning)
            .more(&self.next_cursor)
    }
}

impl Tell for Manual {
    fn tell(&self, _: &Wording) -> Brief {
        match self {
            Self::Pages { pages, .. } => Brief::default().lines(pages),
            Self::Page { content, .. } => Brief::default().content(*content),
            Self::Site { url, local, local_requirement } => Brief::default()
                .lines([format!("`{local}` serves it at {url}. That needs {local_requirement}.")]),
        }
    }
}
