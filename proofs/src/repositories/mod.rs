//! Saves, diffs and rollbacks of generated repositories, held to what real git says.

mod generate;
pub mod git;

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs,
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use cairn::internal::RealDisk;
use serde_json::Value;

use self::generate::{Repository, SUBMODULE};
use crate::{
    client::{Home, items, output_of, text},
    rig::{Item, Tree, read_tree, work},
};

pub fn run(cairn: &Path, seeds: Range<u64>) -> Result<()> {
    seeds
        .into_iter()
        .try_for_each(|seed| check(&Home::new(cairn)?, seed).with_context(|| format!("seed {seed}")))
}

/// Every byte, mode and link below `top`, git's own included.
pub fn contents(top: &Path) -> Result<Tree> {
    Ok(read_tree(&RealDisk::new(PathBuf::new(), PathBuf::new(), &[top.to_owned()])?, &work("")))
}

fn files(tree: &Tree) -> BTreeSet<PathBuf> {
    let files = tree.iter().filter(|(_, item)| !matches!(item, Item::Directory(_)));
    files.map(|(path, _)| OsStr::from_bytes(path).into()).collect()
}

fn differing(a: &Tree, b: &Tree) -> BTreeSet<PathBuf> {
    let paths = a.keys().chain(b.keys()).filter(|path| a.get(*path) != b.get(*path));
    paths.map(|path| OsStr::from_bytes(path).into()).collect()
}

fn check(home: &Home, seed: u64) -> Result<()> {
    let mut repository = Repository::new(home, seed)?;
    let source = repository.source.clone();
    let first = save(home, &source, "first", seed.is_multiple_of(2))?;
    let rules = SavedRules::copy(home, &repository)?;
    repository.change(16)?;
    let second = save(home, &source, "second", false)?;
    check_patch(home, &source, [&first, &second])?;
    check_rollback(home, &source, &first, &rules)
}

struct Stash {
    id: String,
    copy: PathBuf,
}

/// A server is granted only the source.
fn save(home: &Home, source: &Path, name: &str, is_by_server: bool) -> Result<Stash> {
    let id = if is_by_server {
        let mut client = crate::client::Client::start(home.command(["mcp", "--root"]).arg(source))?;
        text(
            &client.call("fcheap_save", serde_json::json!({ "path": ".", "gitignore": true }))?["manifest"]["id"],
        )
    } else {
        output_of(home.command(["save", "--gitignore"]).arg(source))?
    };
    home.run(&format!("restore {id} --to ../{name}"))?;
    let (saved, listed) = (files(&contents(&home.path(name))?), git::listed(home, source)?);
    ensure!(
        saved == listed,
        "only git or only cairn lists {:?}",
        Vec::from_iter(saved.symmetric_difference(&listed))
    );
    Ok(Stash { id, copy: home.path(name) })
}

fn check_patch(home: &Home, source: &Path, [first, second]: [&Stash; 2]) -> Result<()> {
    let patch = home.command(["diff", &first.id, "--stash", &second.id, "--patch"]).output()?.stdout;
    let patched = home.path("patched");
    home.run(&format!("restore {} --to ../patched", first.id))?;
    // Git knows nothing of empty directories, and stumbles over them.
    output_of(Command::new("find").arg(&patched).args([
        "-mindepth",
        "1",
        "-type",
        "d",
        "-empty",
        "-delete",
    ]))?;
    if !patch.is_empty() {
        fs::write(home.path("patch"), patch)?;
        git::run(home, &patched, "apply ../patch")?;
    }
    let [mut patched, mut wanted] = [contents(&patched)?, contents(&second.copy)?];
    for tree in [&mut patched, &mut wanted] {
        tree.retain(|_, item| !matches!(item, Item::Directory(_)));
    }
    ensure!(patched == wanted, "the patch is wrong about {:?}", differing(&patched, &wanted));
    let changes = output_of(home.command(["diff", &second.id]).arg(source))?;
    ensure!(changes.is_empty(), "a directory differs from its own stash: {changes}");
    Ok(())
}

fn restore(home: &Home, id: &str, source: &Path) -> Result<Value> {
    let output = home.command(["restore", id, "--delete", "--json", "--to"]).arg(source).output()?;
    let result: Value = serde_json::from_slice(&output.stdout)
        .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
    let is_in_order = |mismatch: &Value| text(mismatch).contains("holds files that a restore may not delete");
    ensure!(items(&result["mismatches"]).all(is_in_order), "{result}");
    Ok(result)
}

fn check_rollback(home: &Home, source: &Path, stash: &Stash, rules: &SavedRules) -> Result<()> {
    let state_of_git = || {
        let index = git::run(home, source, "rev-parse --path-format=absolute --git-path index")?;
        anyhow::Ok((
            git::run(home, source, "rev-parse HEAD")?,
            git::run(home, source, "reflog")?,
            fs::read(index)?,
        ))
    };
    let (before, listed, git_before) = (contents(source)?, git::listed(home, source)?, state_of_git()?);
    let result = restore(home, &stash.id, source)?;
    let (after, saved) = (contents(source)?, contents(&stash.copy)?);
    ensure!(state_of_git()? == git_before, "HEAD, the reflog or the index has changed");
    let is_blocked = |path: &Path| {
        let blocked = items(&result["mismatches"]).map(text);
        blocked
            .into_iter()
            .any(|mismatch| mismatch.split_once(" (").is_some_and(|(at, _)| path.starts_with(at)))
    };
    for path in differing(&before, &after).iter().chain(&files(&saved)) {
        let key = path.as_os_str().as_bytes();
        ensure!(!path.iter().any(|name| name == ".git"), "{path:?} has changed");
        if saved.contains_key(key) {
            ensure!(after.get(key) == saved.get(key) || is_blocked(path), "{path:?} was not restored");
        } else if !matches!(before.get(key), Some(Item::Directory(_))) {
            ensure!(listed.contains(path), "{path:?} was deleted, though git did not list it");
            ensure!(
                !rules.ignore(home, path)?,
                "{path:?} was deleted, though the save would have left it out"
            );
        }
    }
    let tracked = git::run(home, source, "ls-files -z --cached --recurse-submodules")?;
    for path in &(&git::listed(home, source)? & &listed) - &files(&saved) {
        // Of these, the rules from before the restore may have been the reason.
        let is_tracked = tracked.split('\0').any(|name| path == Path::new(name));
        ensure!(is_tracked || is_blocked(&path) || rules.ignore(home, &path)?, "{path:?} was not deleted");
    }

    let again = restore(home, &stash.id, source)?;
    ensure!(
        again["undo_stash_id"].is_null() && contents(source)? == after,
        "a second restore did more: {again}"
    );
    if let Some(undo) = result["undo_stash_id"].as_str() {
        restore(home, undo, source)?;
    }
    let undone = contents(source)?;
    ensure!(undone == before, "undo is wrong about {:?}", differing(&before, &undone));
    Ok(())
}

/// Repositories that hold nothing but the rules of the time of the save.
struct SavedRules {
    source: PathBuf,
}

impl SavedRules {
    fn copy(home: &Home, Repository { top, source, .. }: &Repository) -> Result<Self> {
        let copy_of = |path: &Path| anyhow::Ok(home.path("rules/work").join(path.strip_prefix(top)?));
        for repository in [top.clone(), source.join(SUBMODULE)].into_iter().filter(|path| path.exists()) {
            fs::create_dir_all(copy_of(&repository)?)?;
            git::run(home, &copy_of(&repository)?, "init")?;
            let exclude =
                git::run(home, &repository, "rev-parse --path-format=absolute --git-path info/exclude")?;
            fs::copy(exclude, copy_of(&repository)?.join(".git/info/exclude"))?;
        }
        fs::create_dir_all(copy_of(source)?)?;
        for file in files(&contents(top)?).iter().filter(|file| file.ends_with(".gitignore")) {
            home.write(copy_of(&top.join(file))?, fs::read(top.join(file))?)?;
        }
        Ok(Self { source: copy_of(source)? })
    }

    fn ignore(&self, home: &Home, path: &Path) -> Result<bool> {
        // Git would take the file for the directory that was there.
        let (there, aside) = (self.source.join(path), home.path("aside"));
        let is_moved = there.is_dir() && fs::rename(&there, &aside).is_ok();
        let is_ignored = match path.strip_prefix(SUBMODULE) {
            Ok(inner) => git::ignores(home, &self.source.join(SUBMODULE), inner),
            Err(_) => git::ignores(home, &self.source, path),
        };
        if is_moved {
            fs::rename(aside, there)?;
        }
        is_ignored
    }
}
