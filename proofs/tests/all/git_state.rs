//! Undo puts back what a turn has done to git, and leaves what the person or others have done.

use std::{env, fs, os::unix::fs::PermissionsExt};

use anyhow::Result;
use cairn_proofs::{
    client::{Event, Home},
    mishaps::{self, Format},
};

use crate::{agent, assert_holds, project, read, sample, undo_in_part};

const STATE: &str = "git status -sb --no-ahead-behind | cut -d. -f1; git log --format=%s";

/// Its origin has a commit that it lacks.
fn behind() -> Result<Home> {
    let home = project("", "seq 5 > a")?;
    home.shell("git clone -q --bare . ../origin && git remote add origin ../origin && git fetch -q && git branch -qu origin/main")?;
    home.shell("git clone -q ../origin ../team && cd ../team && echo 1 > team && git add team && git commit -qm team && git push -q")?;
    Ok(home)
}

#[test]
fn any_commands_are_undone_and_redone() -> Result<()> {
    mishaps::run(env!("CARGO_BIN_EXE_cairn-under-test").as_ref(), &[Format::Files], 0..sample(16))
}

#[test]
fn an_undone_commit_stays_in_the_reflog_and_what_the_person_staged_stays_staged() -> Result<()> {
    let home = project("", "echo 1 | tee a b c")?;
    home.shell("echo before > b; git add b")?;
    agent(&home, &["echo 2 > a", "git commit -qm agent a"])?;
    home.shell("echo after > c; git add c")?;
    assert_holds(home.run("undo")?, "git main: ");
    assert_eq!(home.shell(STATE)?, "## main\nM  b\nM  c\nfirst");
    assert_eq!(home.shell("git log -1 --format=%s main@{1}")?, "agent");
    Ok(())
}

#[test]
fn files_only_leaves_git_as_it_is() -> Result<()> {
    let home = project("", "echo 1 > a")?;
    agent(&home, &["echo 2 > a", "git commit -qam agent"])?;
    assert_eq!(home.run("undo --files-only")?, "M a");
    assert_eq!(home.shell(STATE)?, "## main\n M a\nagent\nfirst");
    Ok(())
}

#[test]
fn the_persons_own_git_commands_are_not_the_turns() -> Result<()> {
    let home = project("", "echo 1 | tee a b")?;
    home.hook("one", Event::Prompt("Edit"))?;
    home.run_as_agent("echo 2 > a")?;
    home.shell("echo 2 > b; git commit -qm mine b; git tag mine")?;
    home.run_as_agent("git add a")?;
    home.run("undo")?;
    assert_eq!(home.shell(&format!("{STATE}; git tag"))?, "## main\nmine\nfirst\nmine");
    Ok(())
}

#[test]
fn a_conflicted_merge_or_rebase_is_ended() -> Result<()> {
    let home = project("", "echo 1 > a")?;
    home.shell("git switch -qc other; echo 2 > a; git commit -qam other; git switch -q main; echo 3 > a; git commit -qam own")?;
    let before = home.shell("git status; cat a")?;
    for line in ["git merge other", "git rebase other", "git cherry-pick other"] {
        agent(&home, &[line])?;
        assert_holds(home.shell("git status")?, "both modified");
        assert_holds(home.run("undo")?, "is ended");
        assert_eq!(home.shell("git status; cat a")?, before, "{line}");
    }
    Ok(())
}

#[test]
fn a_forced_checkout_is_undone_with_the_edit_that_it_dropped() -> Result<()> {
    let home = project("", "echo red > a")?;
    home.shell(
        "git switch -qc release; echo blue > a; git commit -qam blue; git switch -q main; echo mine > a",
    )?;
    agent(&home, &["git checkout -qf release"])?;
    home.run("undo")?;
    assert_eq!(home.shell(&format!("{STATE}; cat a"))?, "## main\n M a\nfirst\nmine");
    Ok(())
}

#[test]
fn a_pull_is_taken_back_with_its_commits() -> Result<()> {
    let home = behind()?;
    agent(&home, &["git pull -q", "echo 6 >> a"])?;
    home.run("undo")?;
    assert_eq!(home.shell(STATE)?, "## main\nfirst");
    Ok(())
}

#[test]
fn commits_that_were_pushed_or_built_upon_stay_and_so_do_others_files() -> Result<()> {
    for (last, then, reason, log) in [
        ("git push -q", "true", "pushed", ""),
        ("true", "git push -q", "pushed", ""),
        ("true", "echo 1 > b; git add b; git commit -qm mine", "build on", "mine\n"),
    ] {
        let home = behind()?;
        agent(&home, &["git pull -q", "echo 6 >> a", "git commit -qam agent", last])?;
        home.shell(then)?;
        assert_holds(&undo_in_part(&home, "undo")?["left_alone"], reason);
        assert_eq!(home.shell(STATE)?, format!("## main\n M a\n{log}agent\nteam\nfirst"), "{last}, {then}");
        assert_eq!(read(&home, "a").as_deref(), Some("1\n2\n3\n4\n5\n"));
    }
    Ok(())
}

#[test]
fn undo_runs_none_of_the_repositorys_hooks_filters_or_monitors() -> Result<()> {
    let home = project("", "echo 1 > a; echo '* filter=x' > .gitattributes")?;
    agent(&home, &["echo 2 > a", "git commit -qam agent"])?;
    home.shell(
        "printf '#!/bin/sh\ntouch ~/ran\n' > ~/program; chmod +x ~/program; git config core.fsmonitor ~/program; \
         git config filter.x.clean ~/program; cd .git/hooks; tee reference-transaction < ~/program > post-index-change; chmod +x *",
    )?;
    assert_holds(home.run("undo")?, "git index: 1 path");
    assert!(!home.path("ran").exists());
    home.shell("git config --unset core.fsmonitor; rm .git/hooks/*")?;
    agent(&home, &["git config --remove-section filter.x", "echo 2 > a", "git commit -qam agent"])?;
    assert_holds(home.run("undo")?, "git config");
    assert!(!home.path("ran").exists());
    Ok(())
}

#[test]
fn a_locked_index_refuses_the_whole_undo() -> Result<()> {
    let home = project("", "echo 1 > a")?;
    agent(&home, &["echo 2 > a", "git add a"])?;
    home.write(".git/index.lock", "")?;
    assert_holds(home.refuse("undo")?, "index.lock");
    assert_eq!(read(&home, "a").as_deref(), Some("2\n"));
    Ok(())
}

#[test]
fn what_the_person_does_in_git_while_a_command_waits_for_permission_stays() -> Result<()> {
    let home = project("", "echo 1 | tee a b c")?;
    agent(&home, &["echo 2 > a"])?;
    home.run_as_agent_after("git add a", || {
        home.shell("echo 2 | tee b c; git commit -qm mine b; git tag mine; git stash -q -- c; sleep 3.5")
            .map(drop)
    })?;
    home.run("undo")?;
    let state = home.shell(&format!("{STATE}; git tag; git stash list --format=%gd"))?;
    assert_eq!(state, "## main\nmine\nfirst\nmine\nstash@{0}");
    Ok(())
}

#[test]
fn what_another_worktree_does_during_a_long_command_is_not_taken_back_unasked() -> Result<()> {
    let home = project("", "echo 1 > a")?;
    home.shell("git worktree add -q ../side; echo 2 > a")?;
    for (meanwhile, is_asked) in [("git commit -q --allow-empty -m side", false), ("git tag theirs", true)] {
        // It stands for someone else, since the command does not say what the script does.
        home.write("../hook", format!("cd ../side; {meanwhile}; sleep 1.6"))?;
        agent(&home, &["sh ../hook; git commit -qam agent"])?;
        if is_asked {
            assert_holds(&undo_in_part(&home, "undo")?["uncertain"], ".git");
        } else {
            home.run("undo")?;
        }
        assert_eq!(home.shell(STATE)?, "## main\n M a\nfirst");
    }
    assert_eq!(home.shell("git log --format=%s theirs")?, "side\nfirst");
    Ok(())
}

#[test]
fn an_undo_that_is_killed_after_any_call_of_git_is_finished_by_the_next() -> Result<()> {
    const WHOLE: &str =
        "git status -sb; git for-each-ref --format='%(refname) %(subject)'; git stash list --format=%gs";
    let turn = [
        "git stash drop -q 'stash@{2}'",
        "git commit -qam one",
        "git switch -qc new",
        "git rm -q b",
        "git commit -qm two",
    ];
    for calls in 1.. {
        let home = project("", "echo 0 | tee a b")?;
        home.shell("for n in 1 2 3; do echo $n > a; git stash -qm s$n; done; echo 4 > a")?;
        let before = home.shell(WHOLE)?;
        agent(&home, &turn)?;
        let counting = format!("echo >> ~/calls; [ $(wc -l < ~/calls) -ne {calls} ] || kill -9 $PPID");
        let real = home.shell("command -v git")?;
        let script = format!(
            "#!/bin/sh\n{real} \"$@\" || exit\ncase $* in *update-*|*symbolic-ref*|*delete*) {counting};; esac"
        );
        home.write("../bin/git", script)?;
        fs::set_permissions(home.path("bin/git"), fs::Permissions::from_mode(0o755))?;
        let path = format!("{}:{}", home.path("bin").display(), env::var("PATH")?);
        if home.command(["undo"]).env("PATH", path).output()?.status.success() {
            assert!(calls > 8, "only {calls} calls write");
            break;
        }
        home.run("undo")?;
        assert_eq!(home.shell(WHOLE)?, before, "killed after {calls} calls");
    }
    Ok(())
}

#[test]
fn a_push_is_always_named_and_what_it_published_stays() -> Result<()> {
    for (lines, refs) in [
        (
            &["git switch -qc new", "git commit -q --allow-empty -m new", "git push -q ../origin new"][..],
            "heads/new",
        ),
        (&["git tag v1", "git push -q origin v1"], "tags/v1"),
        (&["git push -q origin --delete old"], "heads/main\nrefs/remotes/origin/main"),
    ] {
        let home = behind()?;
        home.shell("git push -q origin main:old")?;
        agent(&home, lines)?;
        assert_holds(&undo_in_part(&home, "undo")?["lasting"], "pushed");
        assert_holds(home.shell("git for-each-ref --format='%(refname)' --exclude='**/HEAD'")?, refs);
    }
    let home = behind()?;
    agent(&home, &["git commit -q --allow-empty -m refused", "git push"])?;
    home.run("undo")?;
    assert_eq!(home.shell(STATE)?, "## main\nfirst");
    Ok(())
}

#[test]
fn worktrees_and_submodules_come_back_in_working_order() -> Result<()> {
    let home = project("", "echo 1 > a")?;
    home.shell(
        "git clone -q . ../lib && git -c protocol.file.allow=always submodule -q add ../lib lib && git commit -qm lib \
         && git worktree add -q ../side && echo draft > ../side/a",
    )?;
    let view =
        "git status -s; git worktree list; git submodule status; git -C lib status -s; git -C ../side diff";
    let before = home.shell(view)?;
    for line in [
        "git worktree remove --force ../side && git branch -D side",
        "git worktree move ../side ../moved",
        "git mv lib other",
        "git rm -qf lib",
        "git submodule deinit -f lib",
    ] {
        agent(&home, &[line])?;
        let said = home.run("undo")?;
        assert_eq!(home.shell(view)?, before, "{line}: {said}");
    }
    agent(&home, &["git worktree add -q --detach ../new"])?;
    assert_holds(&undo_in_part(&home, "undo")?["lasting"], "worktree remove");
    Ok(())
}

#[test]
fn a_repository_that_the_turn_made_goes_and_a_renamed_branch_keeps_its_reflog() -> Result<()> {
    let home = project("", "true")?;
    agent(&home, &["git init -q inner", "cd inner && echo 1 > a && git add a && git commit -qm first"])?;
    home.run("undo")?;
    assert!(!home.work().join("inner").exists());
    agent(&home, &["git branch -m trunk"])?;
    home.run("undo")?;
    assert_holds(home.shell("git reflog main")?, "commit (initial): first");
    Ok(())
}

#[test]
fn a_save_just_after_a_checkout_in_a_long_command_is_not_taken_back_unasked() -> Result<()> {
    let home = project("", "echo 1 | tee a b")?;
    home.shell("git switch -qc other; echo 2 > a; git commit -qam other; git switch -q main")?;
    // It stands for the person, since the command does not say what the script does.
    home.write("../save", "sleep 0.3; echo mine > b; sleep 1.3")?;
    agent(&home, &["git switch -q other; sh ../save"])?;
    assert_holds(&undo_in_part(&home, "undo")?["uncertain"], "b");
    assert_eq!(read(&home, "b").as_deref(), Some("mine\n"));
    Ok(())
}
