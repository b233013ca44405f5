//! The programs that a row of the table cannot describe alone.

use alloc::{format, string::String, vec::Vec};

use super::{
    Act, Kind,
    arguments::{Arguments, is_in},
    scripts,
    shell::Shell,
    word::{Word, escape},
};

pub fn undo(shell: &mut Shell, _: &Arguments) {
    shell.command.calls_undo = true;
}

pub fn run(shell: &mut Shell, arguments: &Arguments) {
    shell.command.calls_run = true;
    shell.run(&arguments.operands);
}

/// One of cairn's other commands, unless it is not known which.
pub fn cairn(shell: &mut Shell, arguments: &Arguments) {
    if arguments.operands.first() == Some(&Word::Unknown) {
        shell.note(Kind::Other);
    }
}

pub fn sh(shell: &mut Shell, arguments: &Arguments) {
    let Some(Word::Literal(script)) = arguments.operands.first() else { return shell.note(Kind::Other) };
    shell.scope.forget_variables();
    shell.script(script);
}

/// `env` and `sudo`, which take assignments before the command.
pub fn env(shell: &mut Shell, arguments: &Arguments) {
    let mut words = &arguments.operands[..];
    while let Some((name, value)) = words.first().and_then(|word| word.literal()?.split_once('=')) {
        shell.check_setting(name, &Word::of(value));
        words = &words[1..];
    }
    shell.run(words);
}

pub fn setsid(shell: &mut Shell, arguments: &Arguments) {
    shell.command.is_background |= !arguments.has("-w --wait");
    shell.run(&arguments.operands);
}

/// Runs a command with more arguments, which are unknown.
pub fn xargs(shell: &mut Shell, arguments: &Arguments) {
    let mut marks: Vec<_> =
        arguments.values("-I -J -i --replace").map(|mark| mark.literal().unwrap_or("")).collect();
    marks.push("{}");
    let is_replaced =
        |word: &Word| word.literal().is_none_or(|text| marks.iter().any(|mark| text.contains(mark)));
    let given = arguments.operands.iter();
    let mut words: Vec<_> =
        given.map(|word| if is_replaced(word) { Word::Unknown } else { word.clone() }).collect();
    if !words.is_empty() {
        words.push(Word::Unknown);
        shell.run(&words);
    }
}

/// `python -m black`, or `python manage.py`. A module is only ever looked up among the tools.
pub fn python(shell: &mut Shell, arguments: &Arguments) {
    shell.note(Kind::Other);
    match &arguments.operands[..] {
        [] if arguments.has("-V --version") => {}
        // A script that is written on the spot prints what its author wants to know.
        operands if arguments.has("-c") || operands.first().is_none_or(|script| *script == Word::of("-")) => {
            shell.show()
        }
        [Word::Literal(name), words @ ..] if arguments.has("-m") || name.ends_with("manage.py") => {
            shell.program(name, words)
        }
        operands => shell.work("python", operands),
    }
}

/// Runs its operands on another machine, or in a container.
pub fn remote(shell: &mut Shell, arguments: &Arguments) {
    shell.note(Kind::Other);
    shell.show_if_reader(&arguments.operands);
    shell.work("remotely", &arguments.operands);
}

pub fn dd(shell: &mut Shell, arguments: &Arguments) {
    for operand in &arguments.operands {
        match operand.literal().map(|text| text.strip_prefix("of=")) {
            Some(Some(file)) if !file.starts_with('~') => shell.target(&Word::of(file), Act::Writes),
            Some(None) => {}
            _ => shell.note(Kind::Other),
        }
    }
}

/// `uniq` and `xxd`, whose second operand is written.
pub fn filter(shell: &mut Shell, arguments: &Arguments) {
    match &arguments.operands[..] {
        [] | [Word::Literal(_)] => {}
        [Word::Literal(_), output] => shell.target(output, Act::Writes),
        _ => shell.note(Kind::Other),
    }
}

/// `find -delete` removes what matches its one `-name`, or else anything below where it starts.
pub fn find(shell: &mut Shell, arguments: &Arguments) {
    shell.note(Kind::Other);
    let runs_rm = arguments.values("-exec -execdir").any(|program| program.literal() == Some("rm"));
    let Some(start) = arguments.operands.first().filter(|_| runs_rm || arguments.has("-delete")) else {
        return;
    };
    match Vec::from_iter(arguments.values("-name"))[..] {
        [Word::Literal(name)]
            if !arguments.has("-o -or -not") && !arguments.operands.contains(&Word::of("!")) =>
        {
            shell.target(&start.followed_by(&format!("/**/{name}")), Act::Removes)
        }
        _ => shell.target(start, Act::Removes),
    }
}

pub fn sqlite(shell: &mut Shell, arguments: &Arguments) {
    const CHANGES: &str =
        "insert update delete replace create drop alter vacuum reindex .read .import .restore";
    shell.note(Kind::Other);
    let [database, statements @ ..] = &arguments.operands[..] else { return };
    let may_change = |statement: &Word| {
        let text = statement.literal().unwrap_or(CHANGES).to_ascii_lowercase();
        text.split(|it: char| !it.is_alphanumeric() && !"._".contains(it)).any(|word| is_in(CHANGES, word))
    };
    // With none, it reads them from its input.
    if statements.is_empty() || statements.iter().any(may_change) {
        for suffix in ["", "-wal", "-shm", "-journal"] {
            shell.target(&database.followed_by(suffix), Act::Writes);
        }
    }
}

/// Only an extraction into a directory of its own has a target. Otherwise that would be the whole project.
pub fn tar(shell: &mut Shell, arguments: &Arguments) {
    shell.note(Kind::Other);
    let letters = arguments.operands.first().and_then(Word::literal).filter(|word| word.len() <= 5);
    if arguments.has("-t -O --list --to-stdout")
        || letters.is_some_and(|letters| letters.contains(['t', 'O']))
    {
        shell.show();
    }
    if arguments.has("-x --extract") || letters.is_some_and(|letters| letters.contains('x')) {
        for directory in arguments.values("-C --directory") {
            shell.target(directory, Act::Writes);
        }
    }
}

pub fn rsync(shell: &mut Shell, arguments: &Arguments) {
    shell.note(Kind::Other);
    let is_local = |word: &&Word| word.literal().is_some_and(|path| !path.contains(':'));
    let Some(destination) = arguments.operands.last().filter(is_local) else { return };
    shell.target(destination, Act::Writes);
    if arguments.options.iter().any(|(name, _)| name.starts_with("--del")) {
        shell.target(destination, Act::Removes);
    }
}

pub fn chmod(shell: &mut Shell, arguments: &Arguments) {
    // In `chmod -x a` the mode looks like an option.
    let has_mode = arguments.has("-r -w -x -X -s -t --reference");
    shell.targets(arguments.operands.get(usize::from(!has_mode)..).unwrap_or_default(), Act::Amends);
}

pub fn awk(shell: &mut Shell, arguments: &Arguments) {
    if !arguments.operands.first().and_then(Word::literal).is_some_and(scripts::is_harmless_awk) {
        shell.note(Kind::Other);
    }
}

pub fn sed(shell: &mut Shell, arguments: &Arguments) {
    let is_in_place = arguments.may_have("-i -I --in-place");
    let mut suffix = arguments.values("-i -I --in-place").last();
    let mut files = &arguments.operands[..];
    // BSD's sed takes the suffix as a word of its own: `-i ''` or `-i .bak`.
    if let [first @ Word::Literal(text), rest @ ..] = files
        && is_in_place
        && (text.is_empty() || is_in(".bak .orig .old .tmp", text))
    {
        (suffix, files) = (Some(first), rest);
    }
    let mut script: Vec<_> = arguments.values("-e --expression").collect();
    if arguments.may_have("-f --file") {
        script.push(&Word::Unknown);
    }
    if let ([], [first, rest @ ..]) = (&script[..], files) {
        script.push(first);
        files = rest;
    }
    if !joined(&script).is_some_and(|script| scripts::is_harmless_sed(&script)) || arguments.may_hide_option()
    {
        shell.note(Kind::Other);
    }
    if is_in_place {
        edit_in_place(shell, files, suffix);
    } else {
        shell.show();
    }
}

pub fn perl(shell: &mut Shell, arguments: &Arguments) {
    let script: Vec<_> = arguments.values("-e -E").collect();
    let is_harmless = joined(&script).is_some_and(|script| scripts::is_harmless_perl(&script));
    if script.is_empty() || !is_harmless || arguments.has("-M -m") {
        shell.note(Kind::Other);
    }
    if arguments.has("-i") {
        let files = arguments.operands.get(usize::from(script.is_empty())..).unwrap_or_default();
        edit_in_place(shell, files, arguments.values("-i").last());
    } else if !script.is_empty() {
        shell.show();
    }
}

fn joined(lines: &[&Word]) -> Option<String> {
    Some(lines.iter().map(|line| line.literal()).collect::<Option<Vec<_>>>()?.join("\n"))
}

fn edit_in_place(shell: &mut Shell, files: &[Word], backup_suffix: Option<&Word>) {
    for file in files {
        shell.target(file, Act::Writes);
        match backup_suffix.map(Word::literal) {
            None => {}
            Some(Some(suffix)) if !suffix.contains(['*', '/']) => {
                shell.target(&file.followed_by(&escape(suffix)), Act::Writes);
            }
            Some(_) => shell.note(Kind::Other),
        }
    }
}
