//! SIGKILL in the middle of pushes and vacuums of an encrypted remote, while another store goes on doing both.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, bail, ensure};

use crate::client::{Home, assert_same, noise, output_of};

struct Team<'a> {
    home: Home,
    remote: &'a str,
}

impl Team<'_> {
    fn command(&self, store: &str, line: &str) -> Command {
        let mut command =
            self.home.command(line.split_whitespace().chain(["--store", &format!("../{store}")]));
        command
            .env("CAIRN_REMOTE_KEY", "a key that is long enough")
            .env("CAIRN_REMOTES", format!("team={}", self.remote));
        command
    }

    fn run(&self, store: &str, line: &str) -> Result<String> {
        output_of(&mut self.command(store, line))
    }

    /// Half of it is shared with every other tree, and some of it is chunked. Returns the stash's id.
    fn save(&self, store: &str, name: &str, seed: u64) -> Result<String> {
        for file in 0..8 {
            let content = noise(
                if file % 2 == 0 { file } else { seed * 100 + file },
                if file < 2 { 1_200_000 } else { 20_000 },
            );
            self.home.write(format!("{name}/{}/{file}", file % 3), content)?;
        }
        self.run(store, &format!("save {name} --name {name}"))
    }

    /// In a new store, where nothing is cached. A vacuum may move what it reads, and it then says to try again.
    fn check(&self, reader: &str, id: &str, tree: &str) -> Result<()> {
        let (copy, mut attempts) = (self.home.work().join(format!("{reader}-copy")), 0);
        while let Err(error) = self.run(reader, &format!("restore team:{id} --to {reader}-copy")) {
            attempts += 1;
            ensure!(attempts < 5 && error.to_string().contains("try again"), error);
        }
        assert_same(&self.home.work().join(tree), &copy)?;
        fs::remove_dir_all(copy)?;
        Ok(fs::remove_dir_all(self.home.path(reader))?)
    }

    fn stay_alive(&self, is_over: &AtomicBool) -> Result<u64> {
        let mut rounds = 0;
        while !is_over.load(Relaxed) {
            rounds += 1;
            let id = self.save("live", "live", 1000 + rounds % 3)?;
            self.run("live", &format!("push team --encrypt --stash {id}"))?;
            self.check("live-reader", &id, "live")?;
            self.run("live", &format!("drop {id} --remote team --force"))?;
            self.run("live", "vacuum --remote team")?;
        }
        Ok(rounds)
    }

    /// Returns how many pushes and vacuums the signal ended.
    fn kill(&self, count: usize) -> Result<[usize; 2]> {
        let (mut random, mut killed, mut lives) =
            (fastrand::Rng::with_seed(1), [0; 2], [Duration::from_millis(100); 2]);
        let mut acknowledged: Vec<(String, String)> = Vec::new();
        for round in 0.. {
            if killed.iter().sum::<usize>() >= count {
                break;
            }
            let (kind, name) = (usize::from(killed[1] < killed[0]), format!("tree{round}"));
            let id = self.save("victim", &name, round)?;
            let push = format!("push team --encrypt --stash {id}");
            // The oldest holds the shared files, which a vacuum must then move.
            while kind == 1 && acknowledged.len() > 2 {
                let (id, tree) = acknowledged.remove(0);
                self.run("victim", &format!("drop {id} --remote team --force"))?;
                fs::remove_dir_all(self.home.work().join(tree))?;
            }
            let mut command = self.command("victim", [&push, "vacuum --remote team"][kind]);
            let (mut process, began) =
                (command.arg("--quiet").stdout(Stdio::null()).spawn()?, Instant::now());
            thread::sleep(lives[kind].mul_f64(random.f64()));
            process.kill()?;
            // The window follows how long the command takes, so that every stage of it is struck.
            match process.wait()?.code() {
                None => (killed[kind], lives[kind]) = (killed[kind] + 1, lives[kind].mul_f64(1.05)),
                Some(0) => lives[kind] = lives[kind].mul_f64(0.9).max(began.elapsed() / 2),
                Some(code) => bail!("{command:?} ended with {code}"),
            }
            self.run("victim", &push)?;
            acknowledged.push((id, name));
            acknowledged.iter().try_for_each(|(id, tree)| self.check("reader", id, tree))?;
        }
        Ok(killed)
    }
}

pub fn run(cairn: &Path, count: usize, remote: &str) -> Result<()> {
    let (team, is_over) = (Team { home: Home::new(cairn)?, remote }, AtomicBool::new(false));
    team.run("victim", "push team --encrypt")?;
    let (killed, rounds) = thread::scope(|scope| {
        let live = scope.spawn(|| team.stay_alive(&is_over));
        let killed = team.kill(count);
        is_over.store(true, Relaxed);
        (killed, live.join().unwrap_or(Err(anyhow!("the live store panicked"))))
    });
    let ([pushes, vacuums], rounds) = (killed?, rounds?);
    for line in ["vacuum --remote team --idle", "pull team", "verify"] {
        team.run("last", line)?;
    }
    println!(
        "{pushes} pushes and {vacuums} vacuums were killed while they ran, beside {rounds} rounds of a live store"
    );
    Ok(())
}
