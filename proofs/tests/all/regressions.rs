//! Situations that random histories once ran into, each set up step by step.

use anyhow::Result;
use cairn_core::effect::Change;
use cairn_proofs::{
    client::Event,
    rig::{Item, read_tree, work},
    sim::{Access, Action, Aim, Sabotage, Story, Surroundings},
};
use insta::assert_json_snapshot;
use serde_json::json;

use crate::simulation::begun;

/// A writer dies before its sync, another process indexes its revision, and then the power fails.
#[test]
fn the_index_never_vouches_for_an_unsynced_revision() -> Result<()> {
    // A power failure can leave many states, so each point meets several.
    for seed in 0..4 {
        let revising = || begun(seed, &[Action::Add], Action::Revise);
        for steps in revising()?.crash_points()? {
            let mut cluster = revising()?;
            (0..steps).try_for_each(|_| cluster.step())?;
            cluster.kill(0);
            cluster.begin(0, Action::Heads)?;
            cluster.settle()?;
            cluster.lose_power()?;
            cluster.audit()?;
        }
    }
    Ok(())
}

/// Two hooks fail. The third notes both, but cannot remove the trace of the first, which is then noted again.
#[test]
fn a_failed_hook_that_is_noted_twice_hides_no_later_gap() -> Result<()> {
    let mut story = Story::default();
    story.hook(Event::Prompt("Tidy up"))?;
    for _ in 0..2 {
        story.around.faults().fail(
            1,
            |access| matches!(access, Access::Read(place) if crate::has_part(place.path.as_bytes(), "/timelines/")),
        );
        story.hook(Event::Shell)?;
    }
    let second_failure = story.timeline()?["gaps"][0]["at"].clone();
    story.around.faults().fail(1, |access| {
        matches!(access, Access::Change(Change::Remove { place }) if place.path.as_bytes().starts_with(b"_cairn/attempts/"))
    });
    story.hook(Event::Prompt("Go on"))?;
    let gaps = story.timeline()?["gaps"].take();
    assert_eq!(gaps[0]["at"], second_failure);
    assert_json_snapshot!(gaps, @r#"
    [
      {
        "at": "2027-01-15T08:00:30Z",
        "moment": "tool",
        "cause": "failed",
        "count": 3
      }
    ]
    "#);
    Ok(story.audit()?)
}

/// It tries each file twice, and then takes it for one that differs.
#[test]
fn a_restore_writes_anew_a_file_that_it_could_not_compare_and_keeps_the_old_one() -> Result<()> {
    let around = Surroundings::new(0, Sabotage::None);
    let mut server = around.server([1; 32]);
    server.put("project/a", "as it was\n");
    let id = server.call("fcheap_save", json!({ "path": "project" }))?["manifest"]["id"].take();
    let (saved, restore) = (server.tree("project"), json!({ "stash_id": id, "target": "project" }));

    around.faults().fail_reads(1, work("project/a"));
    assert_eq!(server.call("fcheap_restore", restore.clone())?["changes"], json!([]));

    around.faults().fail_reads(2, work("project/a"));
    let restored = server.call("fcheap_restore", restore)?;
    assert_eq!(restored["changes"], json!([{ "path": "a", "action": "replace" }]));
    assert_eq!(server.tree("project"), saved);
    server.call("fcheap_restore", json!({ "stash_id": restored["undo_stash_id"], "target": "displaced" }))?;
    assert_eq!(server.tree("displaced"), saved);
    Ok(())
}

/// Turn 1 has changed `a` and `b`.
fn after_a_turn() -> Result<Story> {
    let mut story = Story::default();
    story.put("a", Some("old a\n"));
    story.put("b", Some("old b\n"));
    story.hook(Event::Prompt("Change both"))?;
    story.put("a", Some("new a\n"));
    story.put("b", Some("new b\n"));
    story.hook(Event::Shell)?;
    story.hook(Event::Stop)?;
    Ok(story)
}

#[test]
fn an_undo_leaves_a_file_that_it_cannot_read_and_so_does_its_redo() -> Result<()> {
    let mut story = after_a_turn()?;
    story.put("a", Some("newest a\n"));
    story.around.faults().fail_reads(usize::MAX, work("a"));
    assert_json_snapshot!(story.undo(Aim::LastTurn)?, @r#"
    {
      "status": "incomplete",
      "of": "@1",
      "label": "Change both",
      "changes": [
        {
          "path": "b",
          "change": "modified"
        }
      ],
      "files": 1,
      "turn": 3,
      "left_alone": [
        {
          "path": "a",
          "reason": "a checkpoint skipped or ignored it"
        }
      ],
      "project": "/work",
      "next": [
        {
          "purpose": "take that back",
          "action": "redo"
        }
      ]
    }
    "#);
    assert_eq!([story.text("a"), story.text("b")], [Some("newest a\n"), Some("old b\n")]);
    story.undo(Aim::Redo)?;
    assert_eq!([story.text("a"), story.text("b")], [Some("newest a\n"), Some("new b\n")]);
    Ok(story.audit()?)
}

/// The undo writes `a`, and its closing checkpoint cannot read it.
#[test]
fn a_redo_names_a_file_that_the_undo_wrote_and_could_not_read_back() -> Result<()> {
    let mut story = after_a_turn()?;
    let disk = story.around.disk.clone();
    story.around.faults().fail(usize::MAX, move |access| {
        let is_undone =
            || read_tree(&*disk, &work("")).get(&b"a"[..]) == Some(&Item::File(0o644, "old a\n".into()));
        matches!(access, Access::Read(place) if *place == work("a")) && is_undone()
    });
    story.undo(Aim::LastTurn)?;
    assert_eq!([story.text("a"), story.text("b")], [Some("old a\n"), Some("old b\n")]);
    assert_json_snapshot!(story.undo(Aim::Redo)?, @r#"
    {
      "status": "incomplete",
      "of": "@2",
      "label": "Undo @1: Change both",
      "changes": [
        {
          "path": "b",
          "change": "modified"
        }
      ],
      "files": 1,
      "turn": 4,
      "left_alone": [
        {
          "path": "a",
          "reason": "a checkpoint skipped or ignored it"
        }
      ],
      "project": "/work",
      "next": [
        {
          "purpose": "take that back",
          "action": "undo",
          "change": "@4",
          "paths": []
        }
      ]
    }
    "#);
    assert_eq!([story.text("a"), story.text("b")], [Some("old a\n"), Some("new b\n")]);
    Ok(story.audit()?)
}
