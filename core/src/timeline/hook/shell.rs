//! Claude Code's shell, which alone has all the output of a command that fails.
//!
//! Claude Code has a command write to a file, and reads that when the shell has ended. At the start of a session, a hook
//! gives every later shell a trap for its exit. After a failure the trap calls cairn, which puts a digest in that file.
//! So nothing stands between the command and its output, and the permission rules judge the command as it was typed.

use alloc::{format, string::String, vec::Vec};

use serde_json::json;

use super::{Report, file_at};
use crate::{
    engine::{
        effect::{Change, IoResult},
        json,
        limits::MIB,
        task::Context,
    },
    store::layout::FILE_MODE,
    timeline::Client,
};

#[derive(Clone)]
pub enum ShellEvent {
    /// Each shell of the session reads `environment_file`. `hook` is the command that calls this hook.
    Starts {
        environment_file: String,
        hook: String,
    },
    Ended(ShellEnd),
}

#[derive(Clone)]
pub struct ShellEnd {
    pub status: i32,
    /// Where it began.
    pub directory: String,
    /// Claude Code's, with the command inside it.
    pub script: String,
    /// The file that it has written to.
    pub output: String,
}

/// Whether Claude Code is to read this file, as the output of a command.
pub fn is_claudes_output(path: &str) -> bool {
    let Some((directory, name)) = path.rsplit_once("/tasks/") else { return false };
    directory.contains("/claude") && name.ends_with(".output") && !name.contains('/')
}

/// It leaves a trap of someone else's in place. zsh would not show one, but has a list of its own for this.
/// A job that is killed as it starts may run the trap too, in another process.
fn trap(hook: &str) -> String {
    format!(
        r#"
__cairn_ended() {{
  [ "$1" != 0 ] && [ "${{BASHPID-$$}}" = "$$" ] && [ "${{ZSH_SUBSHELL-0}}" = 0 ] || return 0
  {hook} --shell-ended "$1" "$__cairn_directory" "$__cairn_script" </dev/null || :
}}
__cairn_directory=$PWD __cairn_script=${{BASH_EXECUTION_STRING-${{ZSH_EXECUTION_STRING-$*}}}}
if [ -n "${{ZSH_VERSION-}}" ]; then
  __cairn_exits() {{ __cairn_ended "$?"; }} 2>/dev/null
  zshexit_functions+=(__cairn_exits)
else
  case $(trap) in *EXIT*) ;; *) trap '{{ __cairn_ended "$?"; }} 2>/dev/null' EXIT ;; esac
fi
"#
    )
}

/// Adds the trap to the file, once.
pub async fn set_trap(cx: &Context, environment_file: &str, hook: &str) -> IoResult<()> {
    let (Some(place), trap) = (file_at(cx, environment_file).await, trap(hook)) else { return Ok(()) };
    let change = match cx.read_file(&place, MIB).await? {
        None => Change::Create { place, mode: FILE_MODE, bytes: trap.into() },
        Some(old) if old.len() == MIB || memchr::memmem::find(&old, trap.as_bytes()).is_some() => {
            return Ok(());
        }
        Some(old) => Change::Write { place, offset: old.len() as u64, pieces: Vec::from([trap.into()]) },
    };
    cx.apply([change]).await
}

impl ShellEnd {
    /// As the hook after that command will have it. `None` if the command only reads, or has moved its output elsewhere.
    pub fn report(&self, home: Option<&str>) -> Option<Report> {
        if !is_claudes_output(&self.output) {
            return None;
        }
        let words = shlex::split(&self.script)?;
        let command = &words.windows(2).rfind(|pair| pair[0] == "eval")?[1];
        let payload = json!({
            "tool_name": "Bash",
            "tool_input": { "command": command },
            "cwd": self.directory,
            "error": format!("Exit code {}", self.status),
        });
        Report::parse(
            json::to_string(&payload).as_bytes(),
            Some(Client::Claude),
            Some("PostToolUseFailure"),
            home,
        )
    }
}
