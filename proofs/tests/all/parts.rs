//! Taking back, listing and showing only a part.

use anyhow::Result;
use cairn_proofs::client::{Event, Home, items};
use serde_json::json;

use crate::{assert_holds, memory::project, read, turn, undo_in_part};

fn write_words(home: &Home, words: &str) -> Result<()> {
    home.write("f", String::from_iter(words.split(' ').map(|word| format!("{word}\n"))))
}

fn words(home: &Home) -> String {
    Vec::from_iter(read(home, "f").unwrap_or_default().lines()).join(" ")
}

/// `f` has had each of these versions, the later ones from a turn each.
fn history(versions: &[&str]) -> Result<Home> {
    let home = project(&format!("printf '%s\\n' {} > f", versions[0]))?;
    versions[1..].iter().try_for_each(|words| turn(&home, words, || write_words(&home, words)))?;
    Ok(home)
}

#[test]
fn lines_go_back_as_the_file_has_them_now() -> Result<()> {
    let home = history(&["a b c d e f g", "a B C d x y z e g", "top a B C d x y z e g"])?;
    for (lines, expected) in [
        ("f:3", "top a b C d x y z e g"),
        ("f:7-8", "top a B C d x e g"),
        ("f:9", "top a B C d x y z e f g"),
        ("f:8-9", "top a B C d x y e g"),
        ("f:3 --path ./f#L6", "top a b C d y z e g"),
        ("f:1-", "top a b c d e f g"),
    ] {
        home.run(&format!("undo 1 --path {lines}"))?;
        assert_eq!(words(&home), expected, "{lines}");
        home.run("redo")?;
    }
    assert_holds(home.refuse("undo 1 --path f:1")?, "no change left in lines 1 of");
    assert_holds(history(&["a b c", "a x y z c"])?.refuse("undo --path f:3")?, "lines 2-4 of");
    assert_holds(home.refuse("undo 1 --path f:4-3")?, "ascends");
    home.serve(&[])?.call("timeline_undo", json!({ "turn": 1, "paths": ["f:4"] }))?;
    assert_eq!(words(&home), "top a B c d x y z e g");
    Ok(())
}

#[test]
fn lines_of_a_new_or_renamed_file_go_back_and_the_file_stays() -> Result<()> {
    let home = history(&["a b c d e f"])?;
    turn(&home, "move", || {
        home.shell("mv f g && sed -i.x s/f/F/ g && rm g.x && seq 3 > new && echo x > new:2:x").map(drop)
    })?;
    home.run("undo 1 --path g:6 --path new:2")?;
    assert_eq!(home.shell("ls; cat g new")?.replace('\n', " "), "g new new:2:x a b c d e f 1 3");
    Ok(())
}

#[test]
fn a_conflict_names_its_lines_and_turn_and_can_be_passed_or_marked() -> Result<()> {
    let home = history(&["a b c d e", "A b c d E", "A b c d later", "A b mid c d later"])?;
    assert_holds(home.refuse("undo 1")?, "conflict  f:6: the same lines have been changed since, in @2\n");
    assert_holds(home.refuse("undo 1")?, "cairn undo 1 --merge");
    assert_holds(home.refuse("undo 1 --path f:5-6")?, "conflict  f:6");
    home.run("undo 1 --path f:1")?;
    assert_eq!(words(&home), "a b mid c d later");
    home.run("redo")?;
    assert_eq!(undo_in_part(&home, "undo 1 --merge")?["marked"][0]["turns"], json!([2]));
    assert_eq!(words(&home), "a b mid c d <<<<<<< now later ======= e >>>>>>> undone");
    assert_holds(home.refuse("commit")?, "conflict markers");
    Ok(())
}

#[test]
fn taking_back_each_line_in_any_order_is_taking_back_the_turn() -> Result<()> {
    for seed in 0..crate::sample(40) {
        let mut random = fastrand::Rng::with_seed(seed);
        let old = Vec::from_iter((0..40).map(|line| format!("old{line}")));
        // Each edit, with the line before it.
        let (mut new, mut anchors) = (Vec::new(), Vec::new());
        for (number, part) in old.chunks(4).enumerate() {
            let (removed, added) = (random.usize(..3), random.usize(..3));
            new.push(part[0].clone());
            new.extend((0..added).map(|line| format!("new{number}.{line}")));
            new.extend_from_slice(&part[1 + removed..]);
            if removed + added > 0 {
                anchors.push((&part[0], added));
            }
        }
        let home = history(&[&old.join(" "), &new.join(" ")])?;
        random.shuffle(&mut anchors);
        let mut flags = String::new();
        for (anchor, added) in anchors {
            let at = new.iter().position(|line| line == anchor).unwrap() + 1;
            flags += &format!(" --path f:{at}-{}", at + added + 1);
        }
        home.run(&format!("undo 1{flags}"))?;
        assert_eq!(words(&home), old.join(" "), "seed {seed}");
    }
    Ok(())
}

#[test]
fn turns_are_listed_and_shown_by_range_time_path_and_conversation() -> Result<()> {
    let home = history(&["a", "b", "c"])?;
    home.hook("two", Event::Prompt("other"))?;
    home.shell("echo d > f && echo g > g")?;
    [Event::Shell, Event::Stop].into_iter().try_for_each(|event| home.hook("two", event))?;
    let letters = home.json("timeline")?["turns"][0]["conversation"].as_str().unwrap().to_owned();
    for (filter, expected) in [
        ("2..3", vec![2, 3]),
        ("@3..@2", vec![2, 3]),
        ("..2", vec![1, 2]),
        ("1.. --path g", vec![3]),
        ("--since 1h", vec![1, 2, 3]),
        ("--conversation 1", vec![1, 2]),
        (&format!("--conversation claude/{letters}"), vec![3]),
    ] {
        let (listed, shown) =
            (home.json(&format!("timeline {filter}"))?, home.json(&format!("show {filter}"))?);
        let listed = Vec::from_iter(items(&listed["turns"]).map(|turn| turn["turn"].clone()));
        assert_eq!(listed, Vec::from_iter(expected.iter().rev().map(|turn| json!(turn))), "{filter}");
        let shown = Vec::from_iter(items(&shown["turns"]).map(|turn| turn["of"].clone()));
        assert_eq!(shown, Vec::from_iter(expected.iter().map(|turn| json!(format!("@{turn}")))), "{filter}");
    }
    assert_eq!(home.run("show 3 --path g")?.matches("diff --git").count(), 1);
    assert_eq!(home.json("timeline --since 2999-01-01")?["turns"], json!([]));
    assert_holds(home.refuse("show --conversation zzzz")?, "is no conversation");
    Ok(())
}
