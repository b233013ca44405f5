//! `cairn --help`, which groups the commands by task. clap would give them as one list.

use std::fmt::Write;

use clap::{Command, CommandFactory};

use super::Cli;

/// The daily ones first.
const GROUPS: [(&str, &[&str]); 8] = [
    (
        "See and undo what an agent did",
        &[
            "init",
            "status",
            "timeline",
            "show",
            "blame",
            "bisect",
            "undo",
            "redo",
            "rewind",
            "commit",
            "checkpoint",
            "forget",
            "ui",
        ],
    ),
    ("Run commands and find things", &["run", "runs", "digest", "search", "connect", "analyze"]),
    ("Save and restore directories", &["save", "list", "info", "diff", "restore", "tag", "ttl", "drop"]),
    ("Keep blobs, plans and notes", &["cas", "evo"]),
    ("Share and move", &["push", "pull", "import"]),
    ("Look after the store", &["projects", "doctor", "verify", "vacuum", "sweep", "cleanup"]),
    ("Serve agents", &["mcp", "setup", "hook", "replay"]),
    ("Settings and help", &["config", "completion", "docs", "help"]),
];

impl Cli {
    pub fn command_with_groups() -> Command {
        let mut built = Self::command();
        built.build();
        let styles = built.get_styles();
        let (heading, literal) = (styles.get_header(), styles.get_literal());
        let mut groups = String::new();
        for (title, names) in GROUPS {
            let _ = writeln!(groups, "{heading}{title}:{heading:#}");
            for command in names.iter().filter_map(|name| built.find_subcommand(name)) {
                let (name, about) = (command.get_name(), command.get_about().cloned().unwrap_or_default());
                let _ = writeln!(groups, "  {literal}{name:10}{literal:#}  {about}");
            }
            groups.push('\n');
        }
        Self::command().help_template(format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{groups}{heading}Options:{heading:#}\n{{options}}{{after-help}}"
    ))
    }
}
