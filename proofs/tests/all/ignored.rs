//! The less direct ways in which an ignored file of a checkpoint could reach a model or a remote.

use anyhow::Result;
use cairn_proofs::client::text;
use serde_json::json;

use crate::{assert_holds, neighbours::repository, read, without_upkeep};

#[test]
fn the_undo_stash_of_a_restore_only_puts_it_back() -> Result<()> {
    let home = without_upkeep("")?;
    let shop = repository(&home, "shop")?;
    shop.fill()?;
    let mut client = shop.serve("--root .")?;
    let restored = client.call("fcheap_restore", json!({ "stash_id": "@0", "target": "." }))?;
    let undo = text(&restored["undo_stash_id"]);
    for search in
        [json!({ "query": "shopignoredtoo" }), json!({ "query": "shopignoredtoo", "stash_id": undo })]
    {
        assert_eq!(client.call("fcheap_search", search)?["result"], json!([]));
    }
    assert!(client.call("cas_read", json!({ "stash_id": undo, "path": ".env" })).is_err());
    assert_holds(
        client.call("cas_read", json!({ "stash_id": undo, "path": "src/app" }))?.to_string(),
        "shopedited",
    );
    let diff = client.call("fcheap_diff", json!({ "stash_id": undo, "target_dir": ".", "patch": true }))?;
    assert!(!diff.to_string().contains("KEY="), "{diff}");
    assert_holds(shop.printed(&format!("push ../../remote --stash {undo}"))?, "kept only to be put back");

    client.call("fcheap_restore", json!({ "stash_id": undo, "target": "." }))?;
    assert_eq!(read(&home, "shop/.env").as_deref(), Some("KEY=shopignoredtoo\n"));
    Ok(())
}

#[test]
fn a_file_that_is_ignored_a_turn_later_is_hidden_in_the_turn_that_wrote_it() -> Result<()> {
    let home = without_upkeep("")?;
    let shop = repository(&home, "shop")?;
    shop.turn("write", &[("keys", b"walrus\n")])?;
    assert_holds(shop.run("search walrus")?, "keys");
    shop.turn("ignore", &[(".gitignore", b".env\nkeys\n")])?;
    assert_eq!(shop.json("search walrus")?, json!([]));
    assert!(shop.serve("--root .")?.call("cas_read", json!({ "stash_id": "@1", "path": "keys" })).is_err());
    Ok(())
}

#[test]
fn the_hash_of_a_checkpoint_names_its_tree_without_them() -> Result<()> {
    let home = without_upkeep("")?;
    let shop = repository(&home, "shop")?;
    shop.fill()?;
    let hash = text(&shop.json("info @1")?["content_hash"]);
    shop.run(&format!("evo add --subject pinned --snapshot {hash}"))?;
    shop.run("vacuum")?;
    shop.run(&format!("restore --hash {hash} --to ../copy"))?;
    assert_eq!([read(&home, "copy/src/app"), read(&home, "copy/.env")], [Some("shopedited\n".into()), None]);
    Ok(())
}
