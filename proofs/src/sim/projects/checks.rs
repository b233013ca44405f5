//! What each reply may hold and must hold, and what an acknowledgement adds to the model.

use cairn_core::internal::ErrorKind;
use serde_json::Value;

use super::{
    job::{Ask, Intent, Job},
    model::{Kind, Model},
    words::words_in,
};
use crate::sim::{Verdict, process::Failure, round::Run, violation::require};

pub fn check_reply(model: &Model, run: &Run<Job>) -> Verdict {
    match &run.reply {
        Some(Ok(result)) => {
            check_words(model, &run.job, &result.to_string())?;
            // A call that the server does not understand would show nothing, whatever the store holds.
            let is_tool = matches!(run.job.ask, Ask::Request("tools/call", _));
            require!(Protocol, !is_tool || result["error"].is_null(), "{run:?}");
            check_found(model, run, &result.to_string())
        }
        Some(Err(failure)) => {
            check_words(model, &run.job, &failure.message)?;
            check_failure(model, run, failure)
        }
        None => Ok(()),
    }
}

fn check_words(model: &Model, job: &Job, reply: &str) -> Verdict {
    let opened = match job.intent {
        Intent::Open(thing) | Intent::UseKey(thing) => Some(model.things[thing].project),
        _ => None,
    };
    // A reply may repeat what it was asked.
    let asked = words_in(&format!("{:?}", job.ask));
    for word in words_in(reply).difference(&asked) {
        let owners = model.words.owners(*word);
        require!(IgnoredStaysHidden, !owners.is_empty(), "{job:?} is shown {word}: {reply}");
        require!(ErasedIsGone, !model.erased.contains(word), "{job:?} is shown {word}: {reply}");
        let may_see = job.project.iter().chain(&opened).any(|project| owners.contains(project));
        require!(ProjectsAreApart, may_see, "{job:?} is shown {word}, of {owners:?}: {reply}");
    }
    Ok(())
}

fn check_found(model: &Model, run: &Run<Job>, reply: &str) -> Verdict {
    let (Intent::Find(thing) | Intent::Open(thing)) = run.job.intent else { return Ok(()) };
    let thing = &model.things[thing];
    // A search leaves the indexing to another process that holds the index's lock, and says so.
    let is_put_off = !run.troubles.waited_for_locks.is_zero() && reply.contains("Not all searched yet");
    let is_excused = !thing.must_last || is_put_off || run.troubles.are_named_in(reply);
    require!(
        OwnIsFound,
        is_excused || words_in(reply).contains(&thing.secret),
        "{thing:?} is not in {run:?}"
    );
    Ok(())
}

fn check_failure(model: &Model, run: &Run<Job>, Failure { kind, .. }: &Failure) -> Verdict {
    let may_miss = match run.job.intent {
        Intent::Find(thing) | Intent::Open(thing) => !model.things[thing].must_last,
        Intent::UseKey(_) | Intent::Undo | Intent::Guess => true,
        Intent::Keep(_) | Intent::Other => false,
    };
    let is_miss =
        matches!(kind, ErrorKind::NotFound | ErrorKind::Invalid | ErrorKind::Refused | ErrorKind::Conflict);
    require!(FailureIsExplained, run.troubles.explain(*kind) || may_miss && is_miss, "{run:?}");
    Ok(())
}

pub fn acknowledge(model: &mut Model, round: &[Run<Job>]) {
    for run in round {
        let (Intent::Keep(thing), Some(Ok(reply))) = (run.job.intent, &run.reply) else { continue };
        let thing = &mut model.things[thing];
        let project = &model.projects[thing.project];
        thing.key = key_of(thing.kind, reply).map(String::from);
        thing.must_last = match thing.kind {
            Kind::Blob => true,
            // Only the newest version is searched.
            Kind::Note => thing.has_own_name,
            Kind::Stash => run.troubles.struck_in(&project.directory.name).is_empty(),
            // If the store refuses it, it goes to a temporary directory, which need not outlast a power failure.
            Kind::Run => !run.troubles.has_fault(),
            Kind::Turn => project.has_checkpoint,
        };
    }
    // Hooks that race for the first checkpoint all go into it, so this comes after.
    for run in round {
        let Some(project) = run.job.project else { continue };
        match (&run.job.ask, &run.reply) {
            (Ask::Hook(_), Some(Ok(_))) => model.projects[project].has_checkpoint = true,
            (Ask::DropProject, Some(Ok(reply))) if reply["warning"].is_null() => model.erase(project),
            // An undo that stops halfway leaves its removals to the open turn, which then has not added those files.
            _ if run.job.intent == Intent::Undo && !run.has_succeeded() => {
                model.doubt(project, |kind| kind == Kind::Turn);
            }
            _ => {}
        }
    }
    round.iter().for_each(|run| note_unread_paths(model, run));
}

/// A turn says nothing of a path that the checkpoint at either of its ends could not read.
fn note_unread_paths(model: &mut Model, run: &Run<Job>) {
    let Some(project) = run.job.project else { return };
    if !run.troubles.struck_in(&model.projects[project].directory.name).is_empty() {
        model.projects[project].has_checkpoint = false;
        model.doubt(project, |kind| kind == Kind::Turn);
    }
}

/// A brief server gives only the start of one.
fn key_of(kind: Kind, reply: &Value) -> Option<&str> {
    let result = &reply["result"]["structuredContent"];
    match kind {
        Kind::Stash => result["manifest"]["id"].as_str(),
        Kind::Blob | Kind::Note => result["hash"].as_str(),
        Kind::Run => reply["id"].as_str(),
        Kind::Turn => None,
    }
}
