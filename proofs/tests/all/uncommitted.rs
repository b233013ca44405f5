//! The page's view of all that is not committed, and its undo.

use anyhow::{Context, Result};
use cairn_proofs::{
    client::{Event, Home, PageServer, items},
    repositories::git,
};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    commits::{Generated, flat, generate},
    memory::{exchange, project},
    sample, without_upkeep,
};

fn serve(home: &Home) -> Result<PageServer> {
    PageServer::start(home.command(["ui", "--no-open"]))
}

/// Previews it, and confirms that. Returns whether some was spared.
fn discard(page: &PageServer, mut arguments: Value) -> Result<bool> {
    let preview = page.call("page_discard", &arguments)?;
    if preview["undone"].is_object() {
        arguments["plan"] = preview["undone"]["plan"].clone();
        assert_eq!(page.call("page_discard", &arguments)?["undone"]["status"], "done");
    }
    Ok(preview["blocked"] != json!([]))
}

#[test]
fn the_page_undoes_the_agents_hunks_and_files_and_keeps_the_persons_lines() -> Result<()> {
    for seed in 0..sample(32) {
        let Generated { home, mut random, .. } = generate(seed)?;
        let (page, mine) = (serve(&home)?, "grep person f? || true");
        let (own, before) = (home.shell(mine)?, home.shell("cat f?")?);
        let file = page.call("page_review", &json!({}))?["files"][0].take();
        let run = random.choice(Vec::from_iter(items(&file["line_attributions"][1]))).unwrap();
        let hunk = json!({ "lines": [[0, 0], [run[0], run[1]]], "versions": [file["old"]["hash"], file["new"]["hash"]] });
        let is_spared = discard(&page, json!({ "path": file["path"], "hunk": hunk, "whose": ["agent"] }))?;
        assert!(is_spared || run[2]["whose"] == "person" || home.shell("cat f?")? != before, "seed {seed}");
        let is_spared = discard(&page, json!({ "whose": ["agent"] }))?;
        assert_eq!(home.shell(mine)?, own, "seed {seed}");
        assert!(
            is_spared || home.shell("cat f? | grep -v person")? == home.shell("git show :f0 :f1 :f2")?,
            "seed {seed}"
        );
        discard(&page, json!({ "whose": ["agent", "person"] }))?;
        assert_eq!(home.shell("git status --short")?, "", "seed {seed}");
    }
    Ok(())
}

#[test]
fn the_page_undoes_no_more_than_the_agents_uncommitted_work_in_the_chosen_file() -> Result<()> {
    for (before, agent, after, expected) in [
        ("", "sed -i s/2/two/ f", "sed -i '2a mine' f", "1 2 mine 3"),
        ("", "sed -i s/2/two/ f", "sed -i s/3/mine/ f", "1 2 mine"),
        ("", "seq 4 7 >> f", "cp f ../all; seq 4 > f; git commit -qam some; cp ../all f", "1 2 3 4"),
        ("", "seq 4 7 >> f; echo other >> f.json", "git commit -qm f f", "1 2 3 4 5 6 7 other"),
        ("echo mine > draft", "cat draft >> f && rm draft", "true", "1 2 3 mine"),
        ("echo mine >> f.json", "cat f.json >> f && : > f.json", "true", "1 2 3 mine"),
        ("echo mine > a", "mv a b; cat b >> f && rm b", "true", "1 2 3 mine"),
        ("", "echo own > draft; cat draft >> f && rm draft", "true", "1 2 3"),
        ("echo mine >> f.json", "cat f.json >> f && echo 0 > f.json", "true", "1 2 3 mine 0"),
        ("echo mine > draft", "cat draft >> f; rm draft", "true", "1 2 3 mine"),
        (
            "echo mine > draft",
            "cat draft >> f; rm draft; git commit -qm other --allow-empty; touch g",
            "true",
            "1 2 3 mine",
        ),
        ("echo mine > draft", "mv draft ../away; cat ../away >> f", "true", "1 2 3 mine"),
        ("echo mine > draft", "cat draft >> f", "true", "1 2 3"),
        (
            "echo old > g; git add g; git commit -qm g",
            "cat g >> f && rm g; git commit -qm gone g",
            "true",
            "1 2 3",
        ),
        ("seq 100 150 > draft", "seq 150 155 >> f && rm draft", "true", "1 2 3"),
        (
            "echo mine > draft; seq 100 150 >> draft",
            "head -n 1 draft >> f && tail -n 50 draft > g && rm draft",
            "true",
            "1 2 3 mine",
        ),
        ("echo pass > draft", "echo pass >> f && seq 400 405 >> f; echo other > draft", "true", "1 2 3"),
        ("seq 100 150 > g; git add g; git commit -qm g; mv g h", "cat h >> f && rm h", "true", "1 2 3"),
    ] {
        let home = project("seq 3 > f && touch f.json")?;
        home.shell(before)?;
        for command in agent.split("; ") {
            exchange(&home, "A", &[command], "")?;
        }
        home.shell(after)?;
        let page = serve(&home)?;
        discard(&page, json!({ "path": "f", "whose": ["agent"] }))?;
        assert_eq!(flat(&home, "cat f f.json")?, expected, "{agent}; {after}");
    }
    Ok(())
}

/// The arguments that undo the agent's lines in the first run of new ones.
fn first_hunk(page: &PageServer) -> Result<Value> {
    let review = page.call("page_review", &json!({ "looks_again": true }))?;
    let files = items(&review["files"]).filter(|file| file["old"].is_object());
    let mut runs = files.flat_map(|file| items(&file["line_attributions"][1]).map(move |run| (file, run)));
    let (file, run) = runs.find(|(_, run)| run[2]["whose"] == "agent").context("there is one")?;
    let hunk = json!({ "lines": [[0, 0], [run[0], run[1]]], "versions": [file["old"]["hash"], file["new"]["hash"]] });
    Ok(json!({ "path": file["path"], "hunk": hunk, "whose": ["agent"] }))
}

#[test]
fn the_persons_lines_go_back_if_the_hunk_that_moved_them_is_undone() -> Result<()> {
    let home = project("seq 9 > f")?;
    home.shell("echo mine >> f")?;
    exchange(&home, "A", &["sed -i -e '1i mine' -e '$d' f"], "")?;
    let page = serve(&home)?;
    discard(&page, first_hunk(&page)?)?;
    assert_eq!(flat(&home, "cat f")?, "1 2 3 4 5 6 7 8 9 mine");
    Ok(())
}

#[test]
fn the_page_follows_a_file_through_a_rename() -> Result<()> {
    for (before, agent, after, without_hunk, without_all) in [
        ("", "echo own >> a", "mv a b", "b", "b"),
        ("", "echo own >> a; mv a b", "echo mine >> b", "b b:mine", "a a:mine"),
        ("echo mine >> a", "mv a b; sed -i '1i own' b", "true", "b b:mine", "a a:mine"),
        ("", "echo own >> a; mv a c; mv c b", "true", "b", "a"),
        ("", "echo own >> a; cp a b; rm a", "true", "b", "a"),
        ("mv a b", "echo own >> b; sed -i '5a too' b", "true", "b b:own", "b"),
    ] {
        let home = project("seq 100 130 > a")?;
        home.shell(before)?;
        for command in agent.split("; ") {
            exchange(&home, "A", &[command], "")?;
        }
        home.shell(after)?;
        let (page, state) = (serve(&home)?, "ls; grep -H '[a-z]' * || true");
        discard(&page, first_hunk(&page)?)?;
        assert_eq!(flat(&home, state)?, without_hunk, "{agent}; {after}");
        discard(&page, json!({ "whose": ["agent"] }))?;
        assert_eq!(flat(&home, state)?, without_all, "{agent}; {after}");
        discard(&page, json!({ "whose": ["agent", "person"] }))?;
        assert_eq!(home.shell("git status --short")?, "", "{agent}; {after}");
    }
    Ok(())
}

#[test]
fn the_page_shows_only_real_changes_of_lines_and_names_what_is_only_staged() -> Result<()> {
    let home = project("seq 9 | sed 's/$/\\r/' > f && echo '* text=auto' > .gitattributes")?;
    exchange(&home, "A", &["sed -i s/5/five/ f", "git add f"], "")?;
    let page = serve(&home)?;
    assert_eq!(page.call("page_review", &json!({}))?["lines"], json!({ "added": 1, "removed": 1 }));
    discard(&page, json!({ "whose": ["agent"] }))?;
    assert_eq!(page.call("page_review", &json!({}))?["only_staged"], json!(["f"]));
    Ok(())
}

#[test]
fn what_an_undo_brings_back_is_still_the_agents_unless_it_was_committed() -> Result<()> {
    for (agent, between, undo, whose) in [
        (&["echo 4 >> f", "sed -i /4/d f"][..], "true", "undo", "agent"),
        (&["echo 4 > g", "rm g"], "true", "undo", "agent"),
        (&["echo 4 >> f", "sed -i /4/d f"], "git commit -qm other --allow-empty", "undo 2", "agent"),
        (&["sed -i /3/d f"], "git commit -qam less", "undo 1", "person"),
    ] {
        let home = project("seq 3 > f")?;
        agent.iter().try_for_each(|command| exchange(&home, "A", &[command], ""))?;
        home.shell(between)?;
        home.run(undo)?;
        let file = serve(&home)?.call("page_review", &json!({}))?["files"][0].take();
        assert_eq!(Vec::from_iter(items(&file["attributions"]).map(|it| &it["whose"])), [whose], "{agent:?}");
    }
    Ok(())
}

/// Takes some lines out of a file, and puts them into that or another.
fn move_lines(home: &Home, random: &mut Rng) -> Result<()> {
    let read = |name| {
        Ok::<_, anyhow::Error>(Vec::from_iter(
            home.shell(&format!("cat {name} || true"))?.lines().map(|it| format!("{it}\n")),
        ))
    };
    let [from, to] = [(); 2].map(|()| ["a", "b", "c", "d"][random.usize(..4)]);
    let mut lines = read(from)?;
    let start = if random.bool() { 0 } else { random.usize(..=lines.len()) };
    let mut moved = Vec::from_iter(lines.drain(start..));
    moved.push(format!("agent {}\n", random.u32(..)));
    if lines.is_empty() {
        home.shell(&format!("rm -f {from}")).map(drop)
    } else {
        home.write(from, lines.concat())
    }?;
    let mut lines = read(to)?;
    let at = random.usize(..=lines.len());
    lines.splice(at..at, moved);
    home.write(to, lines.concat())
}

#[test]
fn no_undo_of_the_agents_changes_loses_a_line_of_the_persons_that_they_moved() -> Result<()> {
    // In the first two, a file only looks renamed.
    for seed in [157, 161].into_iter().chain(0..sample(24)) {
        let (home, mut random) =
            (project("seq -f 'one %g' 9 > a; seq -f 'two %g' 9 > b")?, Rng::with_seed(seed));
        for round in 0..4 {
            if random.bool() {
                home.shell(&format!("echo person {round} >> {}", ["a", "b", "c"][random.usize(..3)]))?;
            }
            home.hook("one", Event::Prompt("move"))?;
            move_lines(&home, &mut random)?;
            [Event::Shell, Event::Stop].into_iter().try_for_each(|event| home.hook("one", event))?;
        }
        let (page, mine) = (serve(&home)?, "cat * | grep person | sort -u");
        let own = home.shell(mine)?;
        for _ in 0..3 {
            let file = json!({ "path": (["a", "b", "c", "d"][random.usize(..4)]), "whose": ["agent"] });
            discard(&page, first_hunk(&page).ok().filter(|_| random.bool()).unwrap_or(file))?;
            assert_eq!(home.shell(mine)?, own, "seed {seed}");
        }
    }
    Ok(())
}

#[test]
fn what_the_person_wrote_before_the_first_checkpoint_comes_back() -> Result<()> {
    let home = without_upkeep("")?;
    git::configure(&home)?;
    home.shell(
        "git init -q; seq 3 > f; git add f; git commit -qm first; sed -i s/2/mine/ f; echo draft > g",
    )?;
    exchange(&home, "A", &["sed -i s/mine/own/ f", "echo own > g"], "")?;
    discard(&serve(&home)?, json!({ "whose": ["agent"] }))?;
    assert_eq!(flat(&home, "cat f g")?, "1 mine 3 draft");
    Ok(())
}

#[test]
fn lines_that_were_cut_before_a_rename_and_pasted_with_it_stay() -> Result<()> {
    let [cut, paste] = ["sed -i /mine/d a", "(seq -f 'mine %g' 2; cat a) > b && rm a"];
    for turns in [&[&[cut, paste][..]][..], &[&[cut], &[paste]]] {
        let home = project("seq 100 130 > a")?;
        home.shell("seq -f 'mine %g' 2 >> a")?;
        turns.iter().try_for_each(|commands| exchange(&home, "A", commands, ""))?;
        discard(&serve(&home)?, json!({ "whose": ["agent"] }))?;
        assert_eq!(flat(&home, "cat * | grep mine")?, "mine 1 mine 2");
    }
    Ok(())
}

#[test]
fn a_brace_does_not_give_what_an_undo_brings_back_to_the_turn_that_removed_another() -> Result<()> {
    let home = project("(seq 9; echo 'old() {'; echo '}'; seq 10 19) > f")?;
    home.shell("(echo 'mine() {'; echo '}'; cat f) > ../g; cp ../g f")?;
    exchange(&home, "A", &["sed -i -e 1,2d -e s/19/last/ f"], "")?;
    home.shell("git commit -qam less")?;
    exchange(&home, "B", &["sed -i 10,11d f"], "")?;
    home.run("undo 2")?;
    discard(&serve(&home)?, json!({ "whose": ["agent"] }))?;
    assert_eq!(flat(&home, "grep '(' f")?, "mine() { old() {");
    Ok(())
}
