use std::{
    fs,
    os::unix::fs::symlink,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use cairn::internal::{Disk, RealDisk, Stage, World};
use cairn_core::effect::Place;
use cairn_proofs::{
    client::{Client, files_below},
    rig::Rig,
};
use serde_json::json;

use crate::{assert_holds, awkward_trees::Meddled, home};

#[test]
fn no_path_leads_out_of_a_root() -> Result<()> {
    let home = home()?;
    home.write("tree/deep/file", "inside")?;
    home.write("../work-sibling/file", "outside")?;
    symlink(home.path("work-sibling"), home.work().join("out"))?;
    symlink("../../../work-sibling", home.work().join("tree/deep/out"))?;
    let mut client = home.serve(&[])?;
    let id = client.call("fcheap_save", json!({ "path": "tree/deep/../../tree" }))?["manifest"]["id"].clone();
    let sibling = home.path("work-sibling").display().to_string();
    for path in [
        "..",
        "../work-sibling",
        "tree/../../work-sibling",
        "out",
        "out/file",
        "out/new",
        "tree/deep/out/new",
        &sibling,
        "/",
        "~/.cas",
    ] {
        for (tool, arguments) in [
            ("fcheap_save", json!({ "path": path })),
            ("fcheap_restore", json!({ "stash_id": id, "target": path })),
            ("fcheap_diff", json!({ "stash_id": id, "target_dir": path })),
            ("fcheap_connect", json!({ "stash_id": id, "codebase_dir": path })),
        ] {
            assert_holds(client.call(tool, arguments).unwrap_err(), "--root");
        }
    }
    assert_eq!(files_below(&home.path("work-sibling"))?.len(), 1);
    assert_holds(
        Client::start(&mut home.command(["mcp"]))?
            .call("fcheap_save", json!({ "path": "tree" }))
            .unwrap_err(),
        "--root",
    );
    Ok(())
}

#[test]
fn the_store_and_the_configuration_are_refused_under_any_spelling() -> Result<()> {
    let home = home()?;
    home.run("config set default_ttl 1d")?;
    home.run("evo add --subject s --content x")?;
    symlink(home.store(), home.work().join("alias"))?;
    let mut client = Client::start(&mut home.command(["mcp", "--root", "~/"]))?;
    for path in [".", ".cas", ".cas/_cairn", "work/alias", &home.run("config path")?] {
        assert_holds(
            client.call("fcheap_save", json!({ "path": path })).unwrap_err(),
            "cairn's store or configuration",
        );
    }
    Ok(())
}

#[test]
fn a_root_works_under_both_spellings_and_other_sources_stay_hidden() -> Result<()> {
    let home = home()?;
    home.write("file", "x")?;
    home.write("../elsewhere/file", "x")?;
    symlink(home.work(), home.path("alias"))?;
    let foreign = home.run("save ../elsewhere")?;
    let mut client = Client::start(&mut home.command(["mcp", "--root", "~/alias"]))?;
    for path in [home.path("alias/file"), home.work().join("file")] {
        assert_eq!(
            client.call("fcheap_save", json!({ "path": path }))?["manifest"]["source_path"],
            json!(path)
        );
    }
    assert!(client.call("fcheap_info", json!({ "stash_id": foreign }))?["source_path"].is_null());
    let copy = client.call("fcheap_restore", json!({ "stash_id": foreign }))?["target"].clone();
    assert_eq!(
        client.call("fcheap_diff", json!({ "stash_id": foreign, "target_dir": copy }))?["Unchanged"],
        1
    );
    Ok(())
}

#[test]
fn a_directory_swapped_for_a_symlink_in_mid_operation_leads_nowhere() -> Result<()> {
    let home = home()?;
    ["tree/swapped/file", "target/swapped/other", "good/swapped/file"]
        .iter()
        .try_for_each(|path| home.write(path, "inside"))?;
    home.write("../outside/file", "secret")?;
    let (work, outside) = (home.work(), home.path("outside"));
    let swap = move |_: &dyn Disk, place: &Place| {
        for name in ["tree/swapped", "target/swapped"].into_iter().filter(|name| {
            place.path.as_bytes().starts_with(name.as_bytes()) && !work.join(name).is_symlink()
        }) {
            fs::remove_dir_all(work.join(name)).and_then(|()| symlink(&outside, work.join(name))).unwrap();
        }
    };
    let disk =
        Meddled(Arc::new(RealDisk::new(home.store(), home.path(""), &[home.work()])?), Mutex::new(swap));
    let mut rig = Rig::on(
        Arc::default(),
        World { disk: Arc::new(disk), ..Arc::new(Stage::simulated(Arc::default())).world() },
        [1; 32],
    );
    let saved = rig.call("fcheap_save", json!({ "path": "tree" }))?;
    assert_eq!(
        (&saved["manifest"]["file_count"], &saved["skipped"][0]["path"]),
        (&json!(0), &json!("swapped/file"))
    );
    let id = rig.call("fcheap_save", json!({ "path": "good" }))?["manifest"]["id"].clone();
    assert_holds(
        rig.call("fcheap_restore", json!({ "stash_id": id, "target": "target" })).unwrap_err(),
        "nothing was restored",
    );
    assert_eq!(files_below(&home.path("outside"))?.len(), 1);
    assert_eq!(fs::read_to_string(home.path("outside/file"))?, "secret");
    Ok(())
}
