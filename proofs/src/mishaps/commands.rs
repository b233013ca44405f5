//! The commands that agents run, with arguments that often collide.

use fastrand::Rng;

const FILES: [&str; 7] = ["a", "src/b", "big.bin", "new", "src/deep/c", ".env", "data/rows"];
const BRANCHES: [&str; 5] = ["main", "one", "two", "three", "one/sub"];
const COMMITS: [&str; 6] = ["HEAD~1", "HEAD", "one", "two", "origin/main", "v1"];

/// Each with its weight. FILE, BRANCH and COMMIT stand for one of those, and TEXT for a word that is new.
const LINES: &[(usize, &str)] = &[
    (8, "echo TEXT >> FILE"),
    (3, "echo TEXT > FILE"),
    (2, "mkdir -p src/deep && echo TEXT > src/deep/c"),
    (2, "rm FILE"),
    (1, "rm -rf src data"),
    (1, "mv FILE FILE"),
    (1, "chmod +x FILE"),
    (3, "git add -A"),
    (2, "git add FILE"),
    (1, "git add -N FILE"),
    (1, "git rm -q --cached FILE"),
    (1, "git rm -qf FILE"),
    (1, "git mv FILE FILE"),
    (1, "git update-index --assume-unchanged FILE"),
    (5, "echo TEXT >> FILE; git add -A && git commit -qm TEXT"),
    (2, "git commit -qm TEXT"),
    (2, "git commit -qa --amend -m TEXT"),
    (2, "git reset -q --hard COMMIT"),
    (1, "git reset -q --soft COMMIT"),
    (1, "git reset -q COMMIT"),
    (1, "git checkout -q -- ."),
    (1, "git restore --source=COMMIT --staged --worktree ."),
    (3, "git switch -q BRANCH"),
    (1, "git checkout -qf BRANCH"),
    (2, "git switch -qc BRANCH"),
    (1, "git checkout -q --detach COMMIT"),
    (1, "git checkout -q --orphan BRANCH"),
    (2, "git branch -D BRANCH"),
    (1, "git branch -m BRANCH BRANCH"),
    (1, "git branch -f BRANCH COMMIT"),
    (1, "git tag -a TEXT -m TEXT"),
    (1, "git tag -d v1"),
    (3, "echo TEXT >> a; git stash -q"),
    (1, "git stash -q --include-untracked"),
    (1, "git stash -q --all"),
    (2, "git stash pop"),
    (1, "git stash drop"),
    (1, "git stash drop 'stash@{1}'"),
    (1, "git stash clear"),
    (3, "git merge --no-edit COMMIT"),
    (1, "git merge --squash COMMIT"),
    (1, "git merge --abort"),
    (3, "git rebase COMMIT"),
    (1, "git rebase --apply COMMIT"),
    (1, "git add -A; git rebase --continue"),
    (1, "git rebase --abort"),
    (2, "git cherry-pick COMMIT"),
    (1, "git cherry-pick one two"),
    (1, "git revert --no-edit COMMIT"),
    (1, "git bisect start HEAD v1"),
    (1, "git fetch -q"),
    (2, "git pull -q --no-rebase --no-edit"),
    (1, "git pull -q --rebase --autostash"),
    (1, "git clean -qfd"),
    (2, "git clean -qfdx"),
    (1, "git config core.abbrev 9"),
    (1, "git remote remove origin"),
    (1, "git notes add -fm TEXT"),
    (1, "echo 'exit 1' > .git/hooks/pre-push"),
    (1, "git pack-refs --all"),
    (1, "git gc -q"),
    (2, "git reflog expire --expire=now --all && git gc -q --prune=now"),
];

pub struct Commands {
    pub random: Rng,
    words: usize,
}

impl Commands {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), words: 0 }
    }

    pub fn any(&mut self) -> String {
        let lines = Vec::from_iter(LINES.iter().flat_map(|(weight, line)| [*line].repeat(*weight)));
        self.words += 1;
        let mut line =
            lines[self.random.usize(..lines.len())].replace("TEXT", &format!("word{}", self.words));
        for (name, choices) in [("FILE", &FILES[..]), ("BRANCH", &BRANCHES), ("COMMIT", &COMMITS)] {
            while line.contains(name) {
                line = line.replacen(name, choices[self.random.usize(..choices.len())], 1);
            }
        }
        line
    }
}
