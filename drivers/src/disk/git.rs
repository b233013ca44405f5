//! Running git, as the engine has spelled the call.

use std::{
    env,
    ffi::OsStr,
    io::{self, Write},
    os::unix::{ffi::OsStrExt, process::CommandExt},
    process::{Command, Stdio},
    thread,
};

use cairn_core::effect::{GitCall, GitReply};

/// Any other may lead git to another repository or index, as in a process that one of its hooks has started.
const KEPT_VARIABLES: [&str; 4] =
    ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM", "GIT_CONFIG_SYSTEM", "GIT_EXEC_PATH"];

pub fn run(GitCall { arguments, variables, input }: GitCall) -> io::Result<GitReply> {
    let mut git = Command::new("git");
    for (name, _) in env::vars_os() {
        if name.as_bytes().starts_with(b"GIT_") && !KEPT_VARIABLES.iter().any(|kept| name == *kept) {
            git.env_remove(name);
        }
    }
    git.args(arguments.iter().map(|argument| OsStr::from_bytes(argument)));
    git.envs(variables.iter().map(|(name, value)| (name, OsStr::from_bytes(value))));
    // In a group of its own, it finishes and removes its locks although cairn is interrupted.
    git.current_dir("/").process_group(0);
    let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let pipe = git.stdin.take();
    let ended = thread::scope(|scope| {
        scope.spawn(|| pipe.map(|mut pipe| pipe.write_all(&input)));
        git.wait_with_output()
    })?;
    Ok(GitReply {
        has_succeeded: ended.status.success(),
        output: ended.stdout.into(),
        errors: String::from_utf8_lossy(&ended.stderr).trim().into(),
    })
}
