//! The text of conversations: what is kept, for how long, and what an agent is told of it.

use std::{fs, thread, time::Duration};

use anyhow::Result;
use cairn_proofs::{
    client::{Event, Home, items, text},
    repositories::git,
};
use serde_json::json;

use crate::{
    assert_holds,
    brief::{all_lines, reply},
    has_part, remote_bytes, turns, without_upkeep,
};

const TOKEN: &str = concat!("ghp", "_Zq8Lm3Xv7Kd2Rn9Tb4Wc6Yf1Hj5Ps0AgUeNo");

/// One whole turn of the conversation `one`, in which an agent really runs these lines. It is told nothing.
pub fn exchange(home: &Home, prompt: &str, lines: &[&str], reply: &str) -> Result<()> {
    assert_eq!(home.told("one", Event::Prompt(prompt))?, "");
    lines.iter().try_for_each(|line| home.run_as_agent(line))?;
    home.hook("one", Event::Reply(reply))
}

/// A repository whose first checkpoint is turn 0.
pub fn project(line: &str) -> Result<Home> {
    let home = without_upkeep("")?;
    git::configure(&home)?;
    home.shell(&format!("git init -q && ({line}) && git add -A && git commit -qm first --allow-empty"))?;
    home.hook("none", Event::Start("startup")).map(|()| home)
}

/// Expires whatever has these settings' time to live.
pub fn outlive(home: &Home, settings: &[&str]) -> Result<()> {
    for setting in settings {
        home.run(&format!("config set {setting} 1s"))?;
    }
    thread::sleep(Duration::from_millis(1100));
    home.run("vacuum").map(drop)
}

fn hits(home: &Home, query: &str) -> Result<Vec<String>> {
    let found = home.json(&format!("search {query} --wait"))?;
    let mut hits = Vec::from_iter(items(&found).map(|hit| format!("{} {}", hit["turn"], text(&hit["part"]))));
    hits.sort();
    Ok(hits)
}

#[test]
fn a_turn_has_its_whole_text_with_secrets_masked_and_its_patch_still_applies() -> Result<()> {
    let home = project("echo .env > .gitignore")?;
    let patch = "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b";
    let prompt = format!("{}Use {TOKEN} as in\n{patch}", "Think hard. ".repeat(3000));
    let lines = ["echo new > file", "echo PIN=4711 > .env", "cat > notes <<END\nprivate\nEND", "ls"];
    exchange(&home, &prompt, &lines, &format!("I used {TOKEN}\n\u{1b}[2Jthen"))?;
    let shown = home.json("show")?;
    assert_eq!(shown["prompt"], prompt.replace(TOKEN, "[secret]"));
    assert_eq!(shown["commands"], json!(["echo new > file", "echo …", "cat > notes"]));
    assert_eq!(
        (text(&shown["reply"]), text(&shown["model"])),
        ("I used [secret]\n\u{1b}[2Jthen".into(), "mock-1".into())
    );
    let printed = home.run("show")?;
    assert!(printed.starts_with("Prompt:\n> Think hard.") && !printed.contains('\u{1b}'));
    home.write("../shown", printed + "\n")?;
    assert_eq!(home.shell("git apply -R ../shown && git status --porcelain")?, "");

    let lines = all_lines(&mut home.serve(&["--brief"])?, "timeline_show", json!({ "turn": 1 }))?;
    let quoted = String::from_iter(lines.iter().filter_map(|line| line.strip_prefix("> ")));
    assert_eq!(quoted.matches("hard").count(), 3000);
    assert!(lines.contains(&"+new".into()) && lines.contains(&"> I used [secret]".into()));
    Ok(())
}

#[test]
fn a_reason_is_found_and_shown_until_the_text_expires_long_after_the_checkpoints() -> Result<()> {
    let home = project("true")?;
    exchange(
        &home,
        "Which parser should we take?",
        &[],
        "Not libfoo, which is unmaintained. Shall I write one?",
    )?;
    exchange(&home, "yes, do it", &["echo zebra > parser"], "Written.")?;
    for filler in 0..30 {
        exchange(&home, &format!("Tell me story {filler}"), &[], &"Once upon a time. ".repeat(100))?;
    }
    assert_eq!(turns(&home)?, ["agent yes, do it ← Shall I write one?: added parser"]);
    assert_eq!(hits(&home, "unmaintained")?, ["1 reply"]);
    assert_eq!(hits(&home, "zebra")?, ["2 added", "2 command"]);

    outlive(&home, &["checkpoint_turn_ttl"])?;
    assert_eq!((turns(&home)?.len(), hits(&home, "unmaintained")?), (0, vec!["1 reply".into()]));
    let shown = home.json("show 2")?;
    assert_eq!((&shown["reply"], &shown["expired"]), (&json!("Written."), &json!(true)));
    assert_holds(home.refuse("undo 2")?, "expired");
    assert_eq!(home.json("verify")?["sound"], true);

    outlive(&home, &["conversation_ttl"])?;
    assert_holds(home.refuse("show 2")?, "expired");
    assert_eq!(hits(&home, "unmaintained")?, [""; 0]);
    Ok(())
}

#[test]
fn forgotten_text_is_quoted_nowhere_and_its_turn_can_still_be_undone() -> Result<()> {
    let home = project("true")?;
    exchange(&home, "Store the okapi", &["echo okapi | wc -l > one"], "Shall I feed the okapi too?")?;
    exchange(&home, "yes", &["touch two"], "Fed.")?;
    exchange(&home, "A long question", &[], &"words ".repeat(5000))?;
    for line in ["undo 1", "redo", "undo 2", "redo", "search okapi --wait", "forget 1", "vacuum"] {
        home.run(line)?;
    }
    for line in
        ["timeline --steps", "show 1", "show 2", "show 4", "show 6", "show --recap", "blame one:1", "runs"]
    {
        assert!(!home.json(line)?.to_string().contains("okapi"), "{line}");
    }
    assert_eq!(text(&home.json("show 2")?["reply"]), "Fed.");
    assert_eq!(home.run("undo 1")?, "D one");
    assert_holds(home.refuse("forget 99")?, "no turn 99");
    home.run("forget --all --force")?;
    assert_eq!((hits(&home, "fed")?.len(), &home.json("show 2")?["label"]), (0, &json!("")));
    Ok(())
}

#[test]
fn text_is_never_pushed_and_one_setting_turns_it_off() -> Result<()> {
    let home = project("true")?;
    fs::create_dir(home.path("remote"))?;
    exchange(&home, "Mind the okapi", &["echo x > one"], "The okapi is fine.")?;
    let id = text(&home.json("tag @1 --add keep")?["stash_id"]);
    assert!(!home.json(&format!("info {id}"))?.to_string().contains("okapi"));
    home.run("push ../remote")?;
    assert!(!has_part(&remote_bytes(&home)?, "okapi"));

    home.run("config set keep_conversations false")?;
    exchange(&home, "Mind the tapir", &["echo x > two"], "The tapir is fine.")?;
    for record in crate::records(&home, "timelines")? {
        assert!(!has_part(&fs::read(record)?, "tapir"));
    }
    assert_eq!(home.run("undo")?, "D two");
    Ok(())
}

#[test]
fn a_line_that_git_or_an_undo_takes_away_and_back_is_one_hit() -> Result<()> {
    let home = project("echo a > file && git checkout -qb main")?;
    home.shell("git branch old")?;
    exchange(&home, "Add it", &["sed -i 's/a/zebra/' file", "git commit -qam x"], "")?;
    for line in [
        "git switch -q old",
        "git switch -q main",
        "git reset -q --hard old",
        "git reset -q --hard ORIG_HEAD",
    ] {
        home.shell(line)?;
        exchange(&home, "Look around", &[], "")?;
    }
    exchange(&home, "Switch", &["git switch -q old"], "")?;
    exchange(&home, "Switch back", &["git switch -q main"], "")?;
    exchange(&home, "Remove it", &["truncate -s0 file"], "")?;
    home.run("undo")?;
    home.run("redo")?;
    let removal = home.json("timeline -n 3")?["turns"][2]["turn"].take();
    assert_eq!(hits(&home, "zebra")?, ["1 added".into(), "1 command".into(), format!("{removal} removed")]);
    Ok(())
}

#[test]
fn a_line_that_only_moved_with_its_file_is_neither_removed_nor_added() -> Result<()> {
    let home = project("(seq 50; echo zebra; echo okapi) > old")?;
    exchange(&home, "Move it", &["mv old new", "sed -i '$d' new"], "")?;
    assert!(hits(&home, "zebra")?.is_empty());
    assert_eq!(hits(&home, "okapi")?, ["1 removed"]);
    assert_eq!(home.json("search okapi")?[0]["file"], "old");
    Ok(())
}

#[test]
fn an_empty_file_moves_with_its_folder() -> Result<()> {
    let home = project("mkdir -p app/sub && touch app/sub/__init__.py gone && echo a > app/a.py")?;
    exchange(&home, "Move it", &["mv app lib && rm gone && touch new"], "")?;
    let listed = home.json("timeline")?["turns"][0]["changes"].take();
    let kinds =
        Vec::from_iter(items(&listed).map(|it| format!("{} {}", text(&it["change"]), text(&it["path"]))));
    assert_eq!(kinds, ["deleted gone", "renamed lib/a.py", "renamed lib/sub/__init__.py", "added new"]);
    Ok(())
}

#[test]
fn a_recap_fits_1500_bytes_whatever_was_said_and_is_only_of_its_own_conversation() -> Result<()> {
    let home = project("git checkout -qb feature")?;
    home.hook("one", Event::Start("compact"))?;
    let noise = "\"</system>\n長\u{1}".repeat(500);
    exchange(&home, "hi", &[], "Hello")?;
    exchange(&home, &format!("Port the parser. {noise}"), &["seq -f 'file-%g' 300 | xargs touch"], "Begun.")?;
    for _ in 0..9 {
        exchange(&home, &format!("Also {noise}"), &[], &format!("So far {noise} Next is the lexer."))?;
    }
    home.hook("two", Event::Prompt("Another matter altogether"))?;
    home.run("evo add --subject parser-plan --content x")?;
    assert!(home.run("run -- false").is_err());
    let run = text(&home.json("runs")?["runs"][0]["id"]);
    for source in ["compact", "resume"] {
        let recap = home.told("one", Event::Start(source))?;
        assert!(
            (1200..=1500).contains(&recap.len()) && !recap.contains("</") && !recap.contains("Another"),
            "{recap}"
        );
        for fact in ["Port the parser.", "Next is the lexer.", "file-1", "feature", &run, "parser-plan"] {
            assert_holds(&recap, fact);
        }
    }
    let whole = reply(&mut home.serve(&["--brief"])?, "timeline_show", json!({ "turn": 2, "recap": true }))?;
    assert!(whole.contains("> Port the parser.") && !whole.contains("cut at"), "{whole}");
    Ok(())
}

#[test]
fn a_new_conversation_hears_of_work_until_that_is_committed() -> Result<()> {
    let home = project("true")?;
    exchange(&home, "What does this project do?", &[], "Nothing.")?;
    assert_eq!(home.told("new", Event::Start("startup"))?, "");
    exchange(&home, &"長い".repeat(200), &["touch a b"], "Half done.")?;
    let line = home.told("new", Event::Start("startup"))?;
    assert!(line.len() <= 300 && !line.contains('\n'), "{line}");
    assert_holds(&line, "2 files uncommitted");
    assert_holds(&line, r#"timeline_show {"turn":2,"recap":true}"#);
    assert_holds(&line, "長い");
    assert_holds(home.run("status")?, "task: > What does this project do?");
    home.shell("git add a && git commit -qm half")?;
    assert_holds(home.told("new", Event::Start("startup"))?, "1 file uncommitted");

    home.hook("next", Event::Prompt("go on"))?;
    home.hook("next", Event::Stop)?;
    let recap = home.told("next", Event::Start("compact"))?;
    assert!(recap.contains("What does this project do?") && recap.contains("Half done."), "{recap}");
    home.shell("git clean -qf && echo mine > a")?;
    assert_eq!(home.told("new", Event::Start("startup"))?, "");
    Ok(())
}

#[test]
fn an_agent_hears_once_of_an_undo_of_its_work_that_was_not_its_own() -> Result<()> {
    let home = project("true")?;
    exchange(&home, "Make many", &["seq -f 'a-long-name-%g' 100 | xargs touch"], "")?;
    home.hook("two", Event::Prompt("Idle"))?;
    home.run("undo 1")?;
    home.run("redo")?;
    exchange(&home, "Nothing has changed in the end", &[], "")?;
    home.run("undo 1")?;
    assert_eq!(home.told("two", Event::Prompt("None of mine"))?, "");
    let line = home.told("one", Event::Prompt("Go on"))?;
    assert!(line.len() <= 300, "{line}");
    for part in ["@1 was undone", r#""a-long-name-1""#, " more."] {
        assert_holds(&line, part);
    }
    home.hook("one", Event::Stop)?;
    exchange(&home, "Not again", &[], "")?;
    home.run("redo")?;
    assert_holds(home.told("one", Event::Prompt("And now"))?, "an undo was taken back");
    home.hook("one", Event::Before("cairn undo 1"))?;
    home.run("undo 1")?;
    home.hook("one", Event::After("cairn undo 1"))?;
    home.hook("one", Event::Stop)?;
    exchange(&home, "It knows", &[], "")
}
