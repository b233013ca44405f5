//! The manual says what the product does. `UPDATE_MANUAL=1 cargo test manual` rewrites the generated pages.

use std::{env, fmt::Write, fs, os::unix::fs::symlink};

use anyhow::{Context, Result};
use cairn::internal::Cli;
use cairn_proofs::{
    client::{Client, Event, assert_silent, files_below, items, output_of, request, text},
    rig::Rig,
};
use serde_json::{Value, json};

use crate::{assert_holds, home, in_repository, turn};

const GENERATED: [&str; 3] = ["docs/cli/commands.md", "docs/cli/turns.md", "docs/mcp/tools.md"];

fn read(page: &str) -> Result<String> {
    fs::read_to_string(in_repository(page)).with_context(|| format!("reading {page}"))
}

/// The Markdown files of the manual, as sorted paths from the top of the repository.
fn book() -> Result<Vec<String>> {
    let docs = in_repository("docs");
    let mut pages = Vec::new();
    for file in files_below(&docs)? {
        if file.extension().is_some_and(|extension| extension == "md") {
            pages.push(format!("docs/{}", file.strip_prefix(&docs)?.display()));
        }
    }
    pages.sort();
    Ok(pages)
}

fn book_and_readmes() -> Result<Vec<String>> {
    Ok([book()?, vec!["README.md".into(), "packaging/README.md".into()]].concat())
}

fn assert_generated(page: &str, content: &str) -> Result<()> {
    if env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(in_repository(page), content)?;
    }
    assert!(read(page)? == content, "{page} is out of date");
    Ok(())
}

#[test]
fn the_reference_of_tools_is_their_declarations() -> Result<()> {
    let listed: Value = serde_json::from_str(
        &Rig::default().engine.send(format!("{}\n", request(1, "tools/list", json!({}))).as_bytes())[0],
    )?;
    let mut page = String::from(
        "# Tools\n\nThis page is generated from the declarations. Arguments in bold are required. [The server](overview.md) describes the results.\n",
    );
    for tool in items(&listed["result"]["tools"]) {
        let (schema, hints) = (&tool["inputSchema"], &tool["annotations"]);
        let impact = if hints["readOnlyHint"] == true {
            "Read-only."
        } else if hints["destructiveHint"] == true {
            "Destructive."
        } else {
            "Writes."
        };
        write!(page, "\n## {}\n\n{} {impact}\n\n", text(&tool["name"]), text(&tool["description"]))?;
        for (name, property) in schema["properties"].as_object().unwrap() {
            let bold = if items(&schema["required"]).any(|required| required == name) { "**" } else { "" };
            let choices =
                Vec::from_iter(items(&property["enum"]).chain(items(&property["items"]["enum"])).map(text))
                    .join(", ");
            let kind = property["type"].as_str().unwrap_or("string or object").to_owned()
                + if choices.is_empty() { "" } else { ": " }
                + &choices;
            writeln!(
                page,
                "{}",
                format!("- {bold}`{name}`{bold} ({kind}) {}", text(&property["description"])).trim_end()
            )?;
        }
    }
    assert_generated("docs/mcp/tools.md", &page)
}

#[test]
fn the_help_has_each_command_in_one_group() {
    let mut cli = Cli::command_with_groups();
    let help = cli.render_help().to_string();
    let groups = help.split("Options:").next().unwrap_or_default();
    for command in cli.get_subcommands().filter(|command| !command.is_hide_set()) {
        assert_eq!(groups.matches(&format!("\n  {} ", command.get_name())).count(), 1, "{command}");
    }
}

#[test]
fn the_reference_of_commands_is_their_help() -> Result<()> {
    const OF_TURNS: &str = "status timeline show blame bisect commit undo redo rewind checkpoint forget";
    fn describe(
        command: &mut clap::Command,
        page: &mut String,
        mut of_turns: Option<&mut String>,
    ) -> Result<()> {
        let help = command.clone().term_width(100).render_help().to_string();
        assert!(
            help.contains("Example")
                || command.has_subcommands()
                || command.get_bin_name().unwrap().contains("config"),
            "{help}"
        );
        let own = match help.split_once("Global options:").filter(|_| command.get_name() != "cairn") {
            Some((before, rest)) => {
                before.to_owned() + rest.split_once("\n\n").map_or("", |(_, after)| after)
            }
            None => help,
        };
        let lines =
            own.trim_end().lines().map(str::trim_end).filter(|line| !line.starts_with("  -h, --help"));
        let own = Vec::from_iter(lines).join("\n").replace("Options:\n\n", "");
        let own = own.replace("Arguments:\n", "").replace("Options:\n", "");
        write!(page, "\n## {}\n\n```text\n{own}\n```\n", command.get_bin_name().unwrap_or("cairn"))?;
        command
            .get_subcommands_mut()
            .filter(|command| command.get_name() != "help" && !command.is_hide_set())
            .try_for_each(|command| match &mut of_turns {
                Some(own) if OF_TURNS.split(' ').any(|name| name == command.get_name()) => {
                    describe(command, own, None)
                }
                _ => describe(command, page, None),
            })
    }
    let mut rest = String::from(
        "# Commands\n\nThis page is generated from the commands' help. Those for turns have [their own](turns.md).\n\n\
        A command exits with 1 if any part of it failed, and with 2 on a usage error.\nA save or an undo that had to leave out a file exits with 3.\n",
    );
    let mut of_turns = String::from(
        "# Commands for turns\n\nThis page is generated from the commands' help. [Commands](commands.md) has the others.\n",
    );
    let mut cli = Cli::command_with_groups();
    cli.build();
    describe(&mut cli, &mut rest, Some(&mut of_turns))?;
    assert_generated("docs/cli/turns.md", &of_turns)?;
    assert_generated("docs/cli/commands.md", &rest)
}

#[test]
fn the_binary_holds_every_page_of_the_book_and_each_fits_a_reply() -> Result<()> {
    let mut rig = Rig::default();
    let pages =
        Vec::from_iter(items(&rig.call("fcheap_docs", json!({ "action": "list" }))?["pages"]).map(text));
    let mut files = book()?;
    files.retain(|file| file != "docs/SUMMARY.md");
    assert_eq!(Vec::from_iter(pages.iter().map(|page| format!("docs/{page}"))), files);
    for page in pages {
        assert_holds(read("docs/SUMMARY.md")?, &format!("({page})"));
        assert!(
            rig.call("fcheap_docs", json!({ "action": "show", "page": page }))?.to_string().len() < 32 * 1024,
            "{page}"
        );
    }
    Ok(())
}

/// Words are counted as `wc -w` counts them.
#[test]
fn the_written_pages_stay_within_their_budgets_of_words() -> Result<()> {
    let words_in = |page: &str| read(page).map(|text| text.split_whitespace().count());
    let mut written = book()?;
    written.retain(|page| !GENERATED.contains(&page.as_str()));
    let total = written.iter().map(|page| words_in(page)).sum::<Result<usize>>()?;
    assert!(total < 22_000, "the written pages have {total} words");
    let performance = words_in("docs/performance.md")?;
    assert!(performance < 1_500, "the page on performance has {performance} words");
    Ok(())
}

/// The anchor that mdBook and GitHub give a heading.
fn anchor_of(heading: &str) -> String {
    let mut anchor = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    anchor.retain(|letter| letter.is_alphanumeric() || matches!(letter, '-' | '_'));
    anchor
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() -> Result<()> {
    for page in book_and_readmes()? {
        for rest in read(&page)?.split("](").skip(1) {
            let (link, _) = rest.split_once(')').unwrap();
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                in_repository(&page)
            } else {
                in_repository(&page).with_file_name(file)
            };
            assert!(target.is_file(), "{page} links to {link}, which is no file");
            if !anchor.is_empty() {
                let is_its_heading = |line: &str| line.starts_with('#') && anchor_of(line) == anchor;
                let has_heading = fs::read_to_string(target)?.lines().any(is_its_heading);
                assert!(has_heading, "{page} links to {link}, which is no heading");
            }
        }
    }
    Ok(())
}

fn blocks(page: &str, language: &str) -> Result<Vec<String>> {
    Ok(read(page)?
        .split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.into()))
        .collect())
}

/// In a `console` block, each `$` line runs, and what it prints must hold the lines below it.
#[test]
fn the_examples_run() -> Result<()> {
    let mut tried = Vec::new();
    for page in book_and_readmes()? {
        let blocks = blocks(&page, "console")?;
        if blocks.is_empty() {
            continue;
        }
        let home = home()?;
        fs::create_dir(home.path("bin"))?;
        symlink(env!("CARGO_BIN_EXE_cairn-under-test"), home.path("bin/cairn"))?;
        let path = format!("{}:{}", home.path("bin").display(), env::var("PATH")?);
        for example in format!("\n{}", blocks.concat()).split("\n$ ").skip(1) {
            let (line, expected) = example.split_once('\n').unwrap_or((example, ""));
            let mut shell = home.isolated("sh");
            let output = output_of(shell.args(["-ec", &format!("exec 2>&1; {line}")]).env("PATH", &path))?;
            expected.lines().flat_map(|line| line.split('…')).for_each(|part| assert_holds(&output, part));
        }
        tried.push(page);
    }
    for page in ["README.md", "docs/getting-started.md"] {
        assert!(tried.iter().any(|tried| tried == page), "{page} has no example");
    }
    Ok(())
}

#[test]
fn the_exchange_in_the_readme_is_real() -> Result<()> {
    let (mut rig, mut result) = (Rig::default(), Value::Null);
    let exchange = blocks("README.md", "text")?.remove(2);
    for line in exchange.lines() {
        match (line.strip_prefix("→ ").and_then(|call| call.split_once(' ')), line.strip_prefix("← ")) {
            (Some((tool, arguments)), _) => result = rig.call(tool, serde_json::from_str(arguments)?)?,
            (_, expected) => assert_eq!(Some(result.to_string().as_str()), expected),
        }
    }
    assert!(!result.is_null());
    Ok(())
}

#[test]
fn the_turns_that_the_readme_opens_with_are_real() -> Result<()> {
    let home = home()?;
    ["fixtures/a.json", "fixtures/b.json", "app.toml"]
        .iter()
        .try_for_each(|path| home.write(path, "80\n"))?;
    turn(&home, "Clean up unused fixtures", || Ok(fs::remove_dir_all(home.work().join("fixtures"))?))?;
    home.write("notes.txt", "mine\n")?;
    let codex = |event: Event| {
        assert_silent(home.start_hook("codex", event.payload("two", &home.work()).to_string())?)
    };
    codex(Event::Prompt("Set the port to 8080"))?;
    home.write("app.toml", "8080\n")?;
    codex(Event::Shell)?;
    codex(Event::Stop)?;
    for example in blocks("README.md", "text")?[0].split("$ cairn ").skip(1) {
        let (line, expected) = example.split_once('\n').unwrap();
        assert_eq!(home.run(line)?, expected.trim_end());
    }
    Ok(())
}

#[test]
fn what_setup_prints_starts_a_server_on_this_directory() -> Result<()> {
    let home = home()?;
    home.write("file", "x")?;
    let server =
        serde_json::from_str::<Value>(&home.run("setup json --private")?)?["mcpServers"]["cairn"].take();
    let mut command = home.isolated(text(&server["command"]));
    Client::start(command.args(items(&server["args"]).map(text)).current_dir("/"))?
        .call("fcheap_save", json!({ "path": "." }))?;
    assert!(!home.store().exists());
    for (line, part) in [
        ("setup claude", "claude mcp add cairn -- /"),
        ("setup codex", "[mcp_servers.cairn]"),
        ("setup opencode", "\"local\""),
        ("setup gemini", "--plain-schemas"),
        ("completion bash", "--gitignore"),
    ] {
        assert_holds(home.run(line)?, part);
    }
    Ok(())
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() -> Result<()> {
    let home = home()?;
    let file = home.run("config path")?;
    home.write(&file, "\u{feff}# mine\r\nStore = '~/from-file'\r\nhash = 'SHA-256'\r\n")?;
    home.run("config set ttl_rules.ci 7d")?;
    assert_holds(fs::read_to_string(&file)?, "# mine");
    let store = |flags: &[&str], variable: &str| {
        output_of(home.command(["config", "get", "store"]).args(flags).env("CAIRN_STORE", variable))
    };
    assert_eq!(
        [store(&[], "")?, store(&[], "/variable")?, store(&["--store", "/flag"], "/variable")?],
        [&home.path("from-file").display().to_string(), "/variable", "/flag"]
    );
    assert!(home.json("save . --tool ci")?["manifest"]["expires_at"].is_string());
    home.write(&file, "stoer = '/x'")?;
    assert_holds(home.refuse("list")?, "unknown key `stoer`");
    Ok(())
}
