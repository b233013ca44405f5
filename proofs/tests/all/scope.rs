//! Who sees what: lists, searches, names and pushes stop at the project, and a whole id reads anywhere.

use std::collections::BTreeSet;

use anyhow::Result;
use cairn_proofs::client::{Client, Home, PageServer, files_below, items, request, text};
use serde_json::{Value, json};

use crate::{
    assert_holds, has_part,
    neighbours::{Directory, Ids, filled, repository, within},
    without_upkeep,
};

const WORDS: &str = "blogprompt blogedited blogsaved blogoutput blognote blogblob";

/// Without `kinds`, the default set of tools searches only stashes.
fn search(query: &str) -> Value {
    json!({ "query": query, "kinds": ["stash", "run", "blob", "note", "turn"] })
}

/// The blog's things are the newer ones, so `latest` and `last-run` would be its own in a common list.
fn shop_beside_blog(home: &Home) -> Result<(Directory<'_>, Ids)> {
    let shop = repository(home, "shop")?;
    shop.fill()?;
    Ok((shop, repository(home, "blog")?.fill()?))
}

fn ask(client: &mut Client, method: &str, params: Value) -> Result<String> {
    client.send(&request(1, method, params))?;
    Ok(client.receive()?.to_string())
}

/// The whole reply, also if it is an error.
fn reply(client: &mut Client, tool: &str, arguments: &Value) -> Result<String> {
    let reply = ask(client, "tools/call", json!({ "name": tool, "arguments": arguments }))?;
    assert!(!reply.contains("invalid arguments") && !reply.contains("-32602"), "{tool}: {reply}");
    Ok(reply)
}

fn tools(client: &mut Client) -> Result<BTreeSet<String>> {
    let listed: Value = serde_json::from_str(&ask(client, "tools/list", json!({}))?)?;
    Ok(items(&listed["result"]["tools"]).map(|tool| text(&tool["name"])).collect())
}

/// Calls that give no whole id, each with what it shows of the blog to a server that sees all projects.
fn calls_by_name(blog: &Ids) -> Vec<(&'static str, Value, &str)> {
    let find = |word| ("fcheap_search", search(word), word);
    let others = [
        ("cas_list", json!({}), &*blog.blob),
        ("cas_get", json!({ "hash": blog.blob[..12], "content": true }), "blogblob"),
        ("cas_read", json!({ "hash": blog.blob[..12] }), "blogblob"),
        ("cas_read", json!({ "stash_id": "blogstash", "path": "saved" }), "blogsaved"),
        ("cas_read", json!({ "stash_id": blog.stash[..20], "path": "saved" }), "blogsaved"),
        ("cas_read", json!({ "subject": "blogplan" }), "blognote"),
        ("cas_diff", json!({ "from": blog.blob[..12], "to": blog.revision[..12] }), "blogblob"),
        ("evo_list", json!({}), "blogplan"),
        ("evo_head", json!({ "subject": "blogplan" }), &blog.revision),
        ("evo_log", json!({ "subject": "blogplan" }), "blogwhy"),
        ("evo_merge", json!({ "subject": "blogplan" }), "there are 1"),
        ("evo_revision", json!({ "hash": blog.revision[..12] }), "blogplan"),
        ("fcheap_list", json!({}), "blogtag"),
        ("fcheap_info", json!({ "stash_id": "blogstash" }), "blogtag"),
        (
            "fcheap_diff",
            json!({ "stash_id": "blogstash", "other_stash_id": "shopstash", "patch": true }),
            "blogsaved",
        ),
        ("fcheap_restore", json!({ "stash_id": "blogstash", "target": "copy", "dry_run": true }), "saved"),
        ("fcheap_analyze", json!({ "stash_id": "blogstash", "query": "blogsaved" }), "files_indexed"),
        ("fcheap_connect", json!({ "stash_id": "blogstash" }), "No file here is likely"),
        ("fcheap_cleanup", json!({ "smart": true }), "blogstash"),
        ("fcheap_tag", json!({ "stash_id": "blogstash", "add": ["seen"] }), "blogtag"),
        ("fcheap_ttl", json!({ "stash_id": "blogstash", "ttl": "0s" }), "expires_at"),
        ("fcheap_sweep", json!({}), "blogstash"),
    ];
    WORDS.split(' ').map(find).chain(others).collect()
}

/// Calls whose reply is about the caller's own things, each with a word of it.
fn calls_at_home() -> [(&'static str, Value, &'static str); 10] {
    [
        ("cas_read", json!({ "hash": "last-run" }), "shopoutput"),
        ("cas_read", json!({ "stash_id": "latest", "path": "saved" }), "shopsaved"),
        ("cas_read", json!({ "stash_id": "@1", "path": "src/app" }), "shopedited"),
        ("evo_list", json!({}), "shopplan"),
        ("fcheap_search", search(&format!("shopnote {WORDS}")), "shopnote"),
        ("timeline_list", json!({}), "shopprompt"),
        ("timeline_show", json!({}), "shopprompt"),
        ("timeline_blame", json!({ "path": "src/app" }), "shopprompt"),
        ("timeline_status", json!({}), "shopoutput"),
        ("timeline_undo", json!({ "dry_run": true }), "shopprompt"),
    ]
}

#[test]
fn each_tool_stops_at_the_project_unless_the_server_has_all_projects() -> Result<()> {
    // These name nothing that is kept, or take only a whole id.
    let nameless = ["cas_add", "evo_add", "fcheap_save", "fcheap_docs", "fcheap_vacuum", "fcheap_drop"];
    let home = without_upkeep("")?;
    let (shop, blog) = shop_beside_blog(&home)?;
    for set in ["--brief", ""] {
        let mut own = shop.serve(&format!("--root . {set}"))?;
        let mut all = shop.serve(&format!("--root . --all-projects {set}"))?;
        let (offered, mut tried) = (tools(&mut own)?, BTreeSet::from(nameless.map(String::from)));
        for (tool, arguments, word) in calls_at_home() {
            let reply = reply(&mut own, tool, &arguments)?;
            assert!(reply.contains(word) && !reply.contains("blog"), "{set} {tool} {arguments}: {reply}");
            tried.insert(tool.into());
        }
        for (tool, arguments, word) in calls_by_name(&blog).iter().filter(|call| offered.contains(call.0)) {
            let hidden = reply(&mut own, tool, arguments)?;
            assert!(!hidden.contains(word), "{set} {tool} {arguments}: {hidden}");
            let shown = reply(&mut all, tool, arguments)?;
            assert!(shown.contains(word), "{set} --all-projects {tool} {arguments}: {shown}");
            tried.insert(tool.to_string());
        }
        assert_eq!(Vec::from_iter(offered.difference(&tried)), [""; 0], "these tools need a row here");
    }
    Ok(())
}

#[test]
fn resources_and_completions_stop_at_the_project() -> Result<()> {
    let home = without_upkeep("")?;
    let (shop, blog) = shop_beside_blog(&home)?;
    let (mut own, mut all) = (shop.serve("--root .")?, shop.serve("--root . --all-projects")?);
    let resource = |uri: &str| ("resources/read", json!({ "uri": uri }));
    let completion = |of: Value, name: &str, value: &str| {
        ("completion/complete", json!({ "ref": of, "argument": { "name": name, "value": value } }))
    };
    let template = |uri: &str| json!({ "type": "ref/resource", "uri": uri });
    let prompt = json!({ "type": "ref/prompt", "name": "investigate_stash" });
    for ((method, params), word) in [
        (resource("fcheap://stashes"), "blogtag"),
        (resource("fcheap://stash/blogstash"), "blogtag"),
        (completion(template("fcheap://stash/{id}"), "id", ""), &blog.stash),
        (completion(prompt, "stash_id", "blog"), &blog.stash),
    ] {
        let hidden = ask(&mut own, method, params.clone())?;
        assert!(!hidden.contains(word), "{params}: {hidden}");
        assert_holds(ask(&mut all, method, params)?, word);
    }
    for ((method, params), word) in [
        (resource("fcheap://stash/latest"), "shoptag"),
        (resource(&format!("fcheap://stash/{}", blog.stash)), "blogtag"),
        (resource(&format!("cas:{}", blog.blob)), "blogblob"),
    ] {
        assert_holds(ask(&mut own, method, params)?, word);
    }
    Ok(())
}

#[test]
fn a_whole_id_reads_anywhere_and_changes_nothing_through_a_tool() -> Result<()> {
    let home = without_upkeep("")?;
    let (shop, blog) = shop_beside_blog(&home)?;
    let mut client = shop.serve("--root .")?;
    for (tool, arguments, word) in [
        ("cas_read", json!({ "stash_id": blog.stash, "path": "saved" }), "blogsaved"),
        ("cas_read", json!({ "hash": blog.run }), "blogoutput"),
        ("cas_get", json!({ "hash": blog.blob, "content": true }), "blogblob"),
        ("evo_revision", json!({ "hash": blog.revision }), "blogplan"),
        ("fcheap_info", json!({ "stash_id": blog.stash }), "blogtag"),
        ("fcheap_tag", json!({ "stash_id": blog.stash, "add": ["mine"] }), "another project"),
        ("fcheap_ttl", json!({ "stash_id": blog.stash, "ttl": "0s" }), "another project"),
        ("fcheap_drop", json!({ "stash_id": blog.stash, "force": true }), "another project"),
        ("fcheap_drop", json!({ "stash_id": blog.run, "force": true }), "another project"),
        ("evo_add", json!({ "parents": [blog.revision], "content": "mine" }), "another project"),
        ("timeline_list", json!({ "project": home.work().join("blog") }), "--root"),
    ] {
        assert_holds(reply(&mut client, tool, &arguments)?, word);
    }
    client.call("evo_add", json!({ "subject": "blogplan", "content": "mine" }))?;
    assert_eq!(client.call("fcheap_search", search(WORDS))?["result"], json!([]));
    assert_eq!(shop.run(&format!("cas read {}", blog.run))?, "1:blogoutput");
    let blog = within(&home, "blog");
    assert_eq!(blog.listed()?, filled("blog"));
    assert_eq!(blog.json("info latest")?["tags"], json!(["blogtag"]));
    assert_holds(blog.run("cas read --subject blogplan")?, "blognote");
    Ok(())
}

#[test]
fn a_server_sees_the_projects_below_its_roots_and_with_no_root_what_fjs_would() -> Result<()> {
    let home = without_upkeep("")?;
    let (shop, blog) = shop_beside_blog(&home)?;
    home.write("plain/file", "x")?;
    within(&home, "plain").run("save file --name sharedstash")?;
    for (flags, expected) in [
        ("--root src", &["shopstash"][..]),
        ("--root . --root ../blog", &["blogstash", "shopstash"]),
        ("", &["sharedstash"]),
        ("--all-projects", &["sharedstash", "blogstash", "shopstash"]),
    ] {
        let listed = shop.serve(flags)?.call("fcheap_list", json!({}))?;
        assert_eq!(Vec::from_iter(items(&listed["result"]).map(|it| text(&it["name"]))), expected, "{flags}");
    }
    let above = reply(&mut shop.serve("--root ..")?, "fcheap_list", &json!({}))?;
    assert!(above.contains("shopstash") && above.contains("blogstash"), "{above}");

    let mut rootless = shop.serve("")?;
    assert_eq!(rootless.call("evo_list", json!({}))?["result"], json!(["blogplan", "shopplan"]));
    assert_holds(rootless.call("cas_list", json!({}))?, &blog.blob);
    assert!(rootless.call("cas_read", json!({ "hash": "last-run" })).is_err());
    let query = "blogprompt blogedited blogsaved blogoutput shopsaved";
    assert_eq!(rootless.call("fcheap_search", search(query))?["result"], json!([]));
    Ok(())
}

#[test]
fn each_command_stops_at_the_project_unless_it_has_all_projects() -> Result<()> {
    let home = without_upkeep("")?;
    let (shop, blog) = shop_beside_blog(&home)?;
    for (line, word) in [
        ("list", "blogtag"),
        ("info blogstash", "blogtag"),
        ("runs", "blogoutput"),
        (&format!("search {WORDS}"), "blogoutput"),
        ("cas list", &blog.blob),
        (&format!("cas get {} -", &blog.blob[..12]), "blogblob"),
        ("cas read --subject blogplan", "blognote"),
        ("evo list", "blogplan"),
        ("evo log blogplan", "blogwhy"),
        ("diff blogstash src --patch", "blogsaved"),
        ("cleanup --smart", "blogstash"),
        ("drop --tag blogtag", "blogstash"),
        ("push ../../remote --dry-run", "blogstash"),
    ] {
        let hidden = shop.printed(line)?;
        assert!(!hidden.contains(word), "{line}: {hidden}");
        assert_holds(shop.printed(&format!("{line} --all-projects"))?, word);
    }
    for line in ["status", "timeline", "show 1", "info latest", "cas read last-run", "doctor"] {
        let printed = shop.printed(line)?;
        assert!(printed.contains("shop") && !printed.contains("blog"), "{line}: {printed}");
    }
    assert_holds(shop.printed("list")?, "1 stash of other projects; --all-projects");
    // Elsewhere, a command sees the projects below its directory.
    assert_eq!(items(&home.json("list")?).count(), 2);
    assert_eq!(items(&within(&home, "../outside").json("list")?).count(), 0);
    Ok(())
}

#[test]
fn the_page_stops_at_the_project_unless_it_has_all_projects() -> Result<()> {
    let home = without_upkeep("")?;
    let (shop, _) = shop_beside_blog(&home)?;
    let own = PageServer::start(shop.command("ui --no-open"))?;
    let blog = home.work().join("blog").canonicalize()?;
    let all = PageServer::start(shop.command("ui --no-open --all-projects"))?;
    for (tool, arguments, shows_all) in [
        ("page_status", json!({}), false),
        ("page_turns", json!({}), false),
        ("page_changes", json!({ "turn": "1" }), false),
        ("page_turn", json!({ "turn": 1 }), false),
        ("page_review", json!({}), false),
        ("page_runs", json!({ "limit": 9 }), true),
        ("page_notes", json!({}), true),
        ("page_space", json!({}), true),
        ("page_stashes", json!({ "limit": 9 }), true),
        ("page_search", search(&format!("shopnote {WORDS}")), true),
    ] {
        let response = own.post(&own.signed(own.token()), None, tool, &arguments)?;
        assert!(response.contains("shop") && !response.contains("blog"), "{tool}: {response}");
        assert!(!response.contains("shopignored"), "{tool}: {response}");
        let wide = all.post(&all.signed(all.token()), None, tool, &arguments)?;
        assert_eq!(wide.contains("blog"), shows_all, "{tool}");
        let picked = own.post(&own.signed(own.token()), Some(&blog), tool, &arguments)?;
        assert!(picked.contains("blog") && !picked.contains("shop"), "{tool}: {picked}");
    }
    let stranger = own.post(&own.signed(own.token()), Some(&home.work()), "page_status", &json!({}))?;
    assert_holds(stranger, "is no project of this store");
    Ok(())
}

#[test]
fn a_push_sends_one_projects_things_and_a_pull_gives_them_to_one() -> Result<()> {
    let home = without_upkeep("")?;
    let (shop, _) = shop_beside_blog(&home)?;
    shop.run("push ../../remote")?;
    let laptop = repository(&home, "laptop")?;
    laptop.run("pull ../../remote --store ../../other")?;
    let everything = |line: &str| laptop.run(&format!("{line} --store ../../other --all-projects"));
    let arrived =
        [everything("list")?, everything("evo list")?, everything(&format!("search shopnote {WORDS}"))?];
    assert!(arrived.iter().all(|it| it.contains("shop") && !it.contains("blog")), "{arrived:?}");
    assert_holds(laptop.run("list --store ../../other")?, "shopstash");
    assert_eq!(laptop.run("evo list --store ../../other")?, "shopplan");
    for line in ["list", "evo list"] {
        assert_eq!(within(&home, "blog").json(&format!("{line} --store ../../other"))?, json!([]), "{line}");
    }
    Ok(())
}

#[test]
fn the_store_that_init_was_given_is_used_by_every_command_of_the_project() -> Result<()> {
    let home = without_upkeep("")?;
    let (shop, blog) = (repository(&home, "shop")?, repository(&home, "blog")?);
    shop.run("init claude --store ../../private")?;
    within(&home, "shop/src").run("run -- echo shopearly")?;
    within(&home, "").shell("mv shop moved")?;
    let moved = within(&home, "moved");
    moved.run("run -- echo shoplate")?;
    moved.run("save src --name shopstash")?;
    blog.run("run -- echo blogoutput")?;
    assert_eq!(moved.listed()?, ["echo shoplate", "echo shopearly", "shopstash"]);
    let everything = |store: &str| blog.run(&format!("runs --all-projects --store ../../{store}"));
    assert!(!everything(".cas")?.contains("shop") && !everything("private")?.contains("blog"));
    for file in files_below(&home.store())? {
        let bytes = std::fs::read(&file)?;
        assert!(
            !["shopearly", "shoplate", "shopstash"].iter().any(|word| has_part(&bytes, word)),
            "{file:?}"
        );
    }
    Ok(())
}

#[test]
fn an_ignored_file_of_a_checkpoint_is_kept_only_to_be_put_back() -> Result<()> {
    let home = without_upkeep("")?;
    let shop = repository(&home, "shop")?;
    shop.fill()?;
    let query = "shopignored shopignoredtoo";
    let assert_hidden = |what: &str, said: String| assert!(!said.contains("KEY="), "{what}: {said}");
    for set in ["", "--brief"] {
        let mut client = shop.serve(&format!("--root . {set}"))?;
        for (tool, arguments) in [
            ("fcheap_search", search(query)),
            ("fcheap_search", json!({ "query": query, "stash_id": "@1" })),
            ("cas_read", json!({ "stash_id": "@1", "path": ".env" })),
            ("cas_read", json!({ "stash_id": "@1", "grep": "ignored" })),
            ("fcheap_diff", json!({ "stash_id": "@0", "other_stash_id": "@1", "patch": true })),
            ("fcheap_diff", json!({ "stash_id": "@0", "target_dir": ".", "patch": true })),
            ("fcheap_diff", json!({ "stash_id": "@0", "target_dir": ".", "patch": true, "paths": [".env"] })),
            ("fcheap_connect", json!({ "stash_id": "@1" })),
            ("timeline_undo", json!({ "dry_run": true })),
        ] {
            assert_hidden(&format!("{set} {tool} {arguments}"), reply(&mut client, tool, &arguments)?);
        }
    }
    for line in [
        "search shopignored shopignoredtoo",
        "show 1",
        "diff @0 . --patch",
        "cas read --stash @1 --grep ignored",
    ] {
        assert_hidden(line, shop.printed(line)?);
    }

    shop.run("tag @1 --add keep")?;
    let pushed = shop.run("push ../../remote --tag keep --allow-secrets")?;
    shop.run("pull ../../remote --store ../../other")?;
    shop.run(&format!("restore {pushed} --to ../pulled --store ../../other"))?;
    assert_eq!(within(&home, "pulled").shell("ls -A; cat src/app")?, ".gitignore\nsrc\nshopedited");

    // A person who names the file gets it.
    assert_eq!(shop.run("cas read --stash @1 --path .env")?, "1:KEY=shopignoredtoo");
    shop.run("undo 1 --path .env")?;
    assert_eq!(shop.shell("cat .env")?, "KEY=shopignored");
    Ok(())
}
