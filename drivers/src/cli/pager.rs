//! Patches at a terminal: their colours, and the person's pager.

use std::{
    env,
    io::Write,
    process::{Command, Stdio},
};

use clap::builder::styling::{AnsiColor, Style};

use super::{Result, terminal};

/// What a shell ends with if it cannot find a program.
const NOT_FOUND: i32 = 127;

/// In git's colours. The patch has no control codes of its own left.
pub fn coloured(patch: &str) -> String {
    let (mut text, mut is_header) = (String::new(), false);
    for line in patch.lines() {
        is_header = line.starts_with("diff --git ") || is_header && !line.starts_with("@@");
        let style = match line.chars().next() {
            _ if is_header => Style::new().bold(),
            Some('@' | '#') => AnsiColor::Cyan.on_default(),
            Some('+') => AnsiColor::Green.on_default(),
            Some('-') => AnsiColor::Red.on_default(),
            _ => Style::new(),
        };
        text += &format!("{style}{line}{style:#}\n");
    }
    text
}

/// Git knows its own settings, and falls back on `PAGER` and `less` too.
fn pager() -> String {
    let gits = Command::new("git").args(["var", "GIT_PAGER"]).stderr(Stdio::null()).output().ok();
    match gits.filter(|output| output.status.success()) {
        Some(output) => String::from_utf8_lossy(&output.stdout).trim().into(),
        None => env::var("PAGER").unwrap_or("less".into()),
    }
}

pub fn page(text: &str) -> Result {
    let pager = pager();
    if matches!(pager.as_str(), "" | "cat") {
        return terminal::print(text);
    }
    let mut shell = Command::new("sh");
    // As git has them: colours pass, and a short text is just printed.
    shell.envs([("LESS", "FRX"), ("LV", "-c")].into_iter().filter(|(name, _)| env::var_os(name).is_none()));
    let mut child = shell.args(["-c", &pager]).stdin(Stdio::piped()).spawn()?;
    if let Some(mut input) = child.stdin.take() {
        // The person may quit before the end.
        let _ = input.write_all(text.as_bytes());
    }
    if child.wait()?.code() == Some(NOT_FOUND) { terminal::print(text) } else { Ok(()) }
}
