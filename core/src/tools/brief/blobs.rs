//! Blobs, what is read of them, and the manual.

use alloc::{
    format,
    string::{String, ToString},
};

use super::{Brief, Tell, Voice, count, plain, revisions::credit_cells, size};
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
    fn tell(&self, voice: &Voice) -> Brief {
        Brief::default().lines([voice.hash(self.hash)])
    }
}

impl Tell for Listed<Hash> {
    fn tell(&self, voice: &Voice) -> Brief {
        Brief::default().lines(self.result.iter().map(|hash| voice.hash(hash))).more(&self.next_cursor)
    }
}

impl Tell for Listed<String> {
    fn tell(&self, _: &Voice) -> Brief {
        Brief::default().lines(&self.result).more(&self.next_cursor)
    }
}

impl Tell for Body {
    fn tell(&self, voice: &Voice) -> Brief {
        match self {
            Self::Text(text) => Brief::default().content(text),
            Self::Blob(base64) => {
                Brief::default().remarks(voice.either(Some("In base64:"), None)).lines([base64])
            }
        }
    }
}

impl Tell for Described {
    fn tell(&self, voice: &Voice) -> Brief {
        match &self.body {
            Some(body) => body.tell(voice),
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
    fn tell(&self, voice: &Voice) -> Brief {
        let brief = Brief::default().remarks(self.head.map(|head| format!("head {}", voice.hash(head))));
        let brief = match &self.view {
            View::Lines { lines, .. } if lines.is_empty() && voice.is_for_model() => {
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
                    format!("{}  {path}", voice.either(bytes.to_string(), format!("{:>11}", size(bytes))))
                };
                brief.lines(members.iter().map(|member| row(&member.path, member.size)))
            }
            View::Digest { digest, .. } => brief.content(digest),
            View::Bytes { body, .. } => brief.and(body.tell(voice)),
            View::Image { mime_type, width, height, scaled, .. } => {
                brief.lines([format!("{mime_type}, {width}x{height}, {}", size(self.length))]).remarks(
                    (*scaled && voice.is_for_model()).then_some("Scaled down; a small `region` shows more."),
                )
            }
            View::Fork { heads, head_count, next } => {
                let rows = heads.iter().map(|head| {
                    let names = [
                        format!("head {}", voice.hash(head.hash)),
                        format!("text {}", voice.hash(&head.snapshot)),
                    ];
                    [&names[..], &credit_cells(voice, &head.credit)].concat()
                });
                brief
                    .table(&[], rows)
                    .remarks([format!("It has forked into {head_count} heads.")])
                    .next(voice, next)
            }
        };
        brief
            .passed_over(voice, "Passed over", &self.passed_over)
            .warnings(&self.warning)
            .more(&self.next_cursor)
    }
}

impl Tell for Manual {
    fn tell(&self, _: &Voice) -> Brief {
        match self {
            Self::Pages { pages, .. } => Brief::default().lines(pages),
            Self::Page { content, .. } => Brief::default().content(*content),
            Self::Site { url, local, local_requirement } => Brief::default()
                .lines([format!("`{local}` serves it at {url}. That needs {local_requirement}.")]),
        }
    }
}
