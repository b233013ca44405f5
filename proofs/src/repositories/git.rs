//! Real git, as the oracle.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};

use crate::client::{Home, output_of};

/// It sees the home's configuration, and no other. It never refreshes an index in passing.
pub fn command(home: &Home, directory: &Path) -> Command {
    let mut command = home.isolated("git");
    command.env("GIT_OPTIONAL_LOCKS", "0").current_dir(directory);
    for setting in
        ["user.name=proofs", "user.email=proofs@example.com", "protocol.file.allow=always", "core.fsync=none"]
    {
        command.args(["-c", setting]);
    }
    command
}

/// Gives the home the settings that any git needs which a line of shell starts.
pub fn configure(home: &Home) -> Result<()> {
    let settings = "[user]\nname = proofs\nemail = proofs@example.com\n[init]\ndefaultBranch = main\n\
        [core]\nfsync = none\neditor = true\n[gc]\nauto = 0\n[maintenance]\nauto = false\n";
    Ok(fs::write(home.path(".gitconfig"), settings)?)
}

/// The words of `line` are its arguments.
pub fn run(home: &Home, directory: &Path, line: &str) -> Result<String> {
    output_of(command(home, directory).args(line.split_whitespace()))
}

/// The files and links that git lists and that exist, also in each submodule.
pub fn listed(home: &Home, directory: &Path) -> Result<BTreeSet<PathBuf>> {
    let staged = run(home, directory, "ls-files -z --stage")?;
    let submodules = staged.split('\0').filter(|line| line.starts_with("160000"));
    let submodules = BTreeSet::from_iter(submodules.filter_map(|line| Some(line.split_once('\t')?.1)));
    let mut files = BTreeSet::new();
    for name in
        run(home, directory, "ls-files -z --cached --others --exclude-standard")?.split_terminator('\0')
    {
        let is_behind_link =
            Path::new(name).ancestors().skip(1).any(|above| directory.join(above).is_symlink());
        match fs::symlink_metadata(directory.join(name)) {
            Ok(_) if is_behind_link => {}
            Ok(stat) if !stat.is_dir() => _ = files.insert(name.into()),
            Ok(_) if submodules.contains(name) && directory.join(name).join(".git").exists() => {
                files.extend(
                    listed(home, &directory.join(name))?.iter().map(|file| Path::new(name).join(file)),
                );
            }
            Ok(_) | Err(_) => {}
        }
    }
    Ok(files)
}

/// `path` need not exist.
pub fn ignores(home: &Home, top: &Path, path: &Path) -> Result<bool> {
    let output = command(home, top).args(["check-ignore", "-q", "--no-index"]).arg(path).output()?;
    ensure!(matches!(output.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(output.status.success())
}
