//! Turning the words that name files into targets.

use alloc::{borrow::ToOwned, format, string::String, vec::Vec};

use super::{
    Act, Kind, Target,
    arguments::{Arguments, is_in},
    limits,
    shell::Shell,
    word::{Word, expand_braces},
};

impl Shell {
    /// Notes that a command of this kind runs in the present directory.
    pub fn note(&mut self, kind: Kind) {
        let command = &mut self.command;
        command.kind = command.kind.max(kind);
        command.writer = Some(command.writer.unwrap_or(self.writer).and(self.writer));
        match &self.scope.directory {
            Some(directory) if command.directories.contains(directory) => {}
            Some(_) if command.directories.len() >= limits::TARGETS => command.kind = Kind::Other,
            Some(directory) => command.directories.push(directory.clone()),
            None => {}
        }
    }

    pub fn targets(&mut self, files: &[Word], act: Act) {
        for file in files {
            self.target(file, act);
        }
    }

    pub fn target(&mut self, file: &Word, act: Act) {
        self.add(file, act, Vec::new());
    }

    fn add(&mut self, file: &Word, act: Act, names: Vec<String>) {
        if file.literal() == Some("") {
            return;
        }
        let Some((path, glob)) = self.locate(file) else { return self.note(Kind::Other) };
        if path.starts_with("/dev/") && !path.starts_with("/dev/shm/") {
            return;
        }
        self.note(Kind::Plain);
        if act.is_of_git() {
            self.command.git_parts.extend(self.git_parts);
        }
        let target = Target { path, glob, act, names };
        if self.command.targets.contains(&target) {
            return;
        }
        if self.command.targets.len() >= limits::TARGETS {
            return self.note(Kind::Other);
        }
        self.command.targets.push(target);
    }

    /// The absolute, literal part of a path, and the rest from its first wildcard on.
    fn locate(&self, file: &Word) -> Option<(String, Option<String>)> {
        let Word::Pattern(pattern) = file else { return Some((self.scope.resolve(file.literal()?)?, None)) };
        let mut directory = String::from(if pattern.starts_with('/') { "/" } else { "./" });
        let mut rest = Vec::new();
        for part in pattern.split('/').filter(|part| !matches!(*part, "" | ".")) {
            match Word::from_pattern(part) {
                Word::Literal(name) if rest.is_empty() => directory += &format!("{name}/"),
                _ if part == ".." => return None,
                _ => rest.push(part),
            }
        }
        Some((self.scope.resolve(&directory)?, Some(rest.join("/"))))
    }

    /// Whether it may be gone by now, and so no longer the directory that it is before the line runs.
    fn has_removed(&self, file: &Word) -> bool {
        let Some((path, _)) = self.locate(file) else { return false };
        let holds = |above: &str| {
            path.strip_prefix(above).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let is_it = |target: &Target| holds(&target.path) && (target.glob.is_none() || target.path != path);
        self.command.targets.iter().any(|target| target.act.removes() && is_it(target))
    }

    /// Notes the destination of a copy, move or link, and returns the sources.
    pub fn copy<'a>(&mut self, arguments: &'a Arguments) -> &'a [Word] {
        let here = Word::of(".");
        let (sources, destination) =
            match (arguments.values("-t --target-directory").last(), &arguments.operands[..]) {
                (Some(directory), sources) => (sources, directory),
                // `ln -s ../a` links into the present directory.
                (None, sources @ [_]) if arguments.has("-s --symbolic") => (sources, &here),
                (None, [sources @ .., last]) if !sources.is_empty() => (sources, last),
                _ => {
                    self.note(Kind::Other);
                    return &[];
                }
            };
        // A backup has a name of its own, and so may a source's whole path.
        let has_other_names = arguments.may_have("-b -S --backup --suffix --parents --exchange");
        let mut names: Vec<String> = sources.iter().filter_map(last_name).take(limits::TARGETS).collect();
        // A later path may lead through a new symlink.
        let is_unclear = has_other_names || arguments.has("-s --symbolic");
        if is_unclear || names.len() < sources.len() || matches!(destination, Word::Pattern(_)) {
            self.note(Kind::Other);
        }
        let fills_directory = names.iter().any(|name| is_in(". ..", name));
        if fills_directory || self.has_removed(destination) || arguments.has("-T --no-target-directory") {
            self.target(destination, Act::Writes);
        } else if !names.is_empty() {
            // BSD's `cp -R a/ b` copies what is in `a`, and GNU's copies `a`.
            if arguments.has("-r -R -a")
                && sources.iter().filter_map(Word::literal).any(|path| path.ends_with('/'))
            {
                self.note(Kind::Other);
            }
            names.dedup();
            self.add(destination, Act::Writes, names);
        }
        sources
    }

    pub fn matches(&mut self, patterns: &str, act: Act) {
        self.note(Kind::Other);
        for pattern in patterns.split_ascii_whitespace() {
            self.target(&Word::from_pattern(pattern), act);
        }
    }

    /// Notes what a formatter rewrites. With no operand, that is its language's files in the present directory.
    pub fn rewrite(&mut self, operands: &[Word], extensions: &str, act: Act) {
        self.note(Kind::Other);
        let here = [Word::of(".")];
        for operand in if operands.is_empty() { &here } else { operands } {
            for path in as_formatter_reads(operand) {
                let name = last_name(&path).unwrap_or_default();
                if name.rsplit_once('.').is_some_and(|(_, extension)| is_in(extensions, extension)) {
                    self.target(&path, if path.literal().is_some() { Act::Writes } else { act });
                    continue;
                }
                for extension in extensions.split_ascii_whitespace() {
                    self.target(&path.followed_by(&format!("/**/*.{extension}")), act);
                }
            }
        }
    }
}

/// The paths that a formatter makes of an operand. It expands a quoted `src/*.{js,ts}` itself, and Go's `./...`.
fn as_formatter_reads(operand: &Word) -> Vec<Word> {
    match operand.literal() {
        Some("" | "-") => Vec::new(),
        Some(glob) if glob.contains('*') => expand_braces(glob)
            .unwrap_or_default()
            .iter()
            .map(|pattern| Word::from_pattern(pattern))
            .collect(),
        Some(path) => Vec::from([Word::of(path.strip_suffix("/...").unwrap_or(path))]),
        None => Vec::from([operand.clone()]),
    }
}

fn last_name(path: &Word) -> Option<String> {
    path.pattern()?.rsplit('/').find(|name| !name.is_empty()).map(ToOwned::to_owned)
}
