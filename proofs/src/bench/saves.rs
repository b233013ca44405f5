//! Many small saves, each by a new process, with nothing run by hand in between.

use std::{fs, thread, time::Duration};

use anyhow::{Result, ensure};

use super::{Bench, GIT, Report, median, megabytes, report::Amount, shell, timed};
use crate::client::{Home, files_below, noise};

const FILES: usize = 20;

/// Changes one of a small project's files. Returns its content.
fn edit(home: &Home, number: usize) -> Result<String> {
    let file = number % FILES;
    let lines = (0..40).map(|line| {
        format!("line {line} of file {file}, as of {}\n", if line == number % 40 { number } else { 0 })
    });
    let content = String::from_iter(lines);
    home.write(format!("project/{}/{file}.txt", file % 4), &content).map(|()| content)
}

pub fn many(bench: &Bench, _: &Home, report: &mut Report) -> Result<()> {
    const ROUNDS: usize = 41;
    const WORK: [&str; 4] = ["save", "list the newest 20", "read by hash", "drop"];
    let stores = [(Home::new(&bench.cairn)?, 30), (Home::new(&bench.cairn)?, 10_000)];
    let mut hashes = Vec::new();
    for (home, saves) in &stores {
        (0..FILES).try_for_each(|file| edit(home, file).map(drop))?;
        let mut contents = Vec::new();
        for number in 0..*saves {
            contents.push(cairn_core::internal::Hash::of(edit(home, FILES + number)?.as_bytes()));
            home.run("save project")?;
        }
        hashes.push(contents);
    }
    let files = files_below(&stores[1].0.store())?;
    let others =
        files.iter().filter(|file| !file.starts_with(stores[1].0.store().join("_cairn/stashes"))).count();
    let mut seconds = [[(); 4]; 2].map(|store| store.map(|()| Vec::new()));
    for round in 0..ROUNDS {
        for (((home, saves), hashes), seconds) in stores.iter().zip(&hashes).zip(&mut seconds) {
            edit(home, FILES + saves + round)?;
            let (mut id, hash) = (String::new(), hashes[round * (saves - 1) / ROUNDS]);
            let runs = [
                timed(|| home.run("save project").map(|saved| id = saved))?,
                timed(|| home.run("list --limit 20"))?,
                timed(|| home.run(&format!("cas get {hash} -")))?,
                timed(|| home.run(&format!("drop {id} --force")))?,
            ];
            seconds.iter_mut().zip(runs).for_each(|(seconds, run)| seconds.push(run.seconds));
        }
    }
    let [few, many] = seconds.map(|store| store.map(|seconds| Amount::Seconds(median(seconds))));
    for ((work, few), many) in WORK.iter().zip(few).zip(many) {
        report.ratio(&format!("{work}, after 10,000 saves"), many, "after 30", few, Some(1.3));
    }
    let [few, many] = [0, 1].map(|store| timed(|| stores[store].0.run("list")));
    report.ratio("list them all", many?, "after 30", few?, None);
    report.limit("files in the store then, beside the records", Amount::Count(others), Amount::Count(199));
    Ok(())
}

/// The first source file of about 200 KB gets a one-line edit before each save.
pub fn versions(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    let is_suitable = |file: &std::path::PathBuf| {
        file.extension().is_some_and(|extension| extension == "c")
            && file.metadata().is_ok_and(|file| (195_000..205_000).contains(&file.len()))
    };
    let source = files_below(&bench.source)?.into_iter().find(is_suitable);
    let source =
        fs::read_to_string(source.ok_or(anyhow::anyhow!("the source has no C file of about 200 KB"))?)?;
    let (mut lines, mut random) =
        (Vec::from_iter(source.lines().map(String::from)), fastrand::Rng::with_seed(1));
    shell(home, &format!("mkdir tree; {GIT} init -q"))?;
    for number in 0..200 {
        let line = random.usize(..lines.len());
        lines[line] += &format!(" /* edit {number} */");
        home.write("tree/file.c", lines.join("\n"))?;
        home.run("save tree")?;
        shell(home, &format!("{GIT} --work-tree=tree add -A; {GIT} --work-tree=tree commit -q -m save"))?;
    }
    shell(home, &format!("{GIT} gc -q; rm -r ../git/hooks"))?;
    let [ours, theirs] = [megabytes(&home.store())?, megabytes(&home.path("git"))?].map(Amount::Megabytes);
    report.ratio("200 versions of a 200 KB file", ours, "git after gc", theirs, Some(3.0));
    Ok(())
}

/// Half of each pack is dead. The disks are small file systems in memory, which a user namespace lets anyone mount.
pub fn vacuum(_: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    (0..400).try_for_each(|file| home.write(format!("tree/{file:03}"), noise(file, 150_000)))?;
    let both = home.run("save tree")?;
    (0..400).step_by(2).try_for_each(|file| fs::remove_file(home.work().join(format!("tree/{file:03}"))))?;
    home.run("save tree")?;
    home.run(&format!("drop {both} --force"))?;
    thread::sleep(Duration::from_secs(1));
    let size = megabytes(&home.store())?;
    let [tight, roomy] = [1.1, 3.0].map(|factor| {
        let mount = format!("mount -t tmpfs -o size={} none disk", (size * factor * 1e6) as u64);
        let vacuum = "cp -a ../.cas disk; cairn --store disk/.cas vacuum --json > result";
        shell(home, &format!("mkdir -p disk; unshare --map-root-user --mount sh -ec '{mount}; {vacuum}'"))?;
        let result: serde_json::Value = serde_json::from_slice(&fs::read(home.work().join("result"))?)?;
        Ok::<_, anyhow::Error>(result["freed_bytes"].as_f64().unwrap_or(0.0) / 1e6)
    });
    let (tight, roomy) = (tight?, roomy?);
    ensure!(roomy > size / 3.0, "a roomy vacuum freed only {roomy} MB");
    report.limit(
        "what a vacuum with 10% free fails to free",
        Amount::Megabytes((roomy - tight).max(0.0)),
        Amount::Megabytes(roomy / 10.0),
    );
    Ok(())
}
