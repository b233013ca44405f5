//! Short ways to name a stash, a blob and a plan.

use std::fs;

use anyhow::Result;
use cairn_proofs::client::{Client, Home, items, output_of, text};
use cairn_proofs::repositories::git;
use serde_json::{Value, json};

use crate::{assert_holds, home};

#[test]
fn tools_take_a_name_latest_or_a_prefix_but_dropping_takes_no_name() -> Result<()> {
    let home = home()?;
    home.write("a", "text")?;
    let ids = ["build", "build", "other"].map(|name| home.run(&format!("save . --name {name}")).unwrap());
    let mut client = home.serve(&[])?;
    for (given, id) in [("build", &ids[1]), ("latest", &ids[2]), (&ids[0][..ids[0].len() - 3], &ids[0])] {
        assert_eq!(client.call("fcheap_info", json!({ "stash_id": given }))?["id"], **id);
    }
    let ambiguous =
        client.call("fcheap_info", json!({ "stash_id": ids[0][.."build_2027".len()] })).unwrap_err();
    ids[..2].iter().for_each(|id| assert_holds(&ambiguous, id));
    for name in ["latest", "other"] {
        client.call("fcheap_drop", json!({ "stash_id": name, "force": true })).unwrap_err();
    }
    assert_eq!(items(&home.json("list")?).count(), 3);
    Ok(())
}

#[test]
fn eight_characters_name_a_blob_unless_two_share_them() -> Result<()> {
    let (home, twins) = (home()?, ["1081587", "1255196"]);
    let mut client = home.serve(&[])?;
    let mut call = |tool: &str, arguments: Value| client.call(tool, arguments);
    let first = text(&call("cas_add", json!({ "content": twins[0] }))?["hash"]);
    assert_eq!(call("cas_get", json!({ "hash": first[..8], "content": true }))?["text"], twins[0]);
    call("cas_get", json!({ "hash": first[..7] })).unwrap_err();
    let second = text(&call("cas_add", json!({ "content": twins[1] }))?["hash"]);
    assert_eq!(first[..8], second[..8]);
    let ambiguous = call("cas_read", json!({ "hash": first[..8] })).unwrap_err();
    [first, second].iter().for_each(|hash| assert_holds(&ambiguous, hash));
    Ok(())
}

#[test]
fn a_plan_goes_on_from_its_head_and_a_fork_is_shown_and_joined() -> Result<()> {
    let home = home()?;
    let mut client = home.serve(&[])?;
    let mut call = |tool: &str, arguments: Value| client.call(tool, arguments);
    let first =
        call("evo_add", json!({ "subject": "plan", "content": "one", "message": "Why" }))?["hash"].take();
    let second = call("evo_add", json!({ "subject": "plan", "content": "two" }))?["hash"].take();
    let read = call("cas_read", json!({ "subject": "plan" }))?;
    assert_eq!((&read["head"], &read["text"]), (&second, &json!("two")));
    let log = call("evo_log", json!({ "subject": "plan" }))?;
    assert_eq!(
        (&log["revisions"][0]["parents"], &log["revisions"][1]["message"]),
        (&json!([first]), &json!("Why"))
    );
    // The message is no part of the revision.
    assert_eq!(crate::home()?.run("evo add --subject plan --content one")?, first);

    let fork = call("evo_add", json!({ "parents": [first], "content": "other" }))?["hash"].take();
    let refusal = call("evo_add", json!({ "subject": "plan", "content": "three" })).unwrap_err();
    let shown = call("cas_read", json!({ "subject": "plan" }))?;
    for head in [&second, &fork].map(text) {
        assert_holds(&refusal, &head[..8]);
        assert_holds(&shown, &head);
    }
    let joined = call("evo_add", json!({ "parents": [second, fork], "content": "both" }))?["hash"].take();
    assert_eq!(home.run("evo head plan")?, joined);
    Ok(())
}

#[test]
fn the_pages_of_a_plan_are_all_of_one_version() -> Result<()> {
    let home = home()?;
    let mut client = home.serve(&[])?;
    client.call("evo_add", json!({ "subject": "plan", "content": "a".repeat(40_000) }))?;
    let next = json!({ "subject": "plan", "cursor": client.call("cas_read", json!({ "subject": "plan" }))?["next_cursor"] });
    assert_holds(&client.call("cas_read", next.clone())?["text"], "aaa");
    client.call("evo_add", json!({ "subject": "plan", "content": "b".repeat(40_000) }))?;
    assert_holds(client.call("cas_read", next).unwrap_err(), "has changed");
    Ok(())
}

fn brief_server_in(home: &Home, directory: &str) -> Result<Client> {
    fs::create_dir_all(home.path(directory))?;
    Client::start(home.command(["mcp", "--brief"]).current_dir(home.path(directory)))
}

#[test]
fn two_projects_keep_a_plan_each() -> Result<()> {
    let home = home()?;
    let projects = ["work", "elsewhere/work"];
    for project in projects {
        brief_server_in(&home, project)?.call("evo_add", json!({ "subject": "plan", "content": project }))?;
    }
    for project in projects {
        let mut client = brief_server_in(&home, project)?;
        client.begin("cas_read", json!({ "subject": "plan" }))?;
        assert_holds(text(&client.receive()?["result"]["content"][0]["text"]), &format!("\n{project}"));
    }
    assert_eq!(home.run("cas read --subject plan")?, "work");
    assert_eq!(items(&home.json("evo list")?).count(), 2);

    let in_project =
        |project, line: &str| output_of(home.command(line.split(' ')).current_dir(home.path(project)));
    for project in projects {
        git::run(&home, &home.path(project), "init")?;
        in_project(project, &format!("evo add --subject todo --next --content {project}"))?;
    }
    for project in projects {
        assert_eq!(in_project(project, "cas read --subject todo")?, project);
    }
    Ok(())
}

#[test]
fn a_message_travels_with_its_revision() -> Result<()> {
    let (here, there) = (home()?, home()?);
    fs::create_dir(here.path("remote"))?;
    here.run("evo add --subject plan --next --content one -m Agreed")?;
    here.run("push ../remote")?;
    there.run(&format!("pull {}", here.path("remote").display()))?;
    assert_eq!(there.json("evo log plan")?["revisions"][0]["message"], "Agreed");
    Ok(())
}
