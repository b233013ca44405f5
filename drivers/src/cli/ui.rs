//! `cairn ui`.

use std::{
    env,
    io::{self, Write},
    net::{Ipv4Addr, TcpListener},
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    thread,
};

use cairn_core::internal::{Hash, PageAccess};
use clap::Args;
use serde_json::json;

use super::{
    Global, Result, config::Config, machine, remotes, serve::event_loop, session::use_own_store, terminal,
};

macro_rules! joined {
    ($($name:literal),*) => { concat!($(include_str!(concat!("../../page/", $name))),*) };
}

/// The name and text of each file that is served. `build.rs` makes the script.
const PAGE_FILES: &[(&str, &str)] = &[
    ("index.html", joined!("index.html")),
    ("icon.svg", joined!("icon.svg")),
    ("page.css", joined!("style.css", "files.css", "review.css", "space.css")),
    ("page.js", include_str!(concat!(env!("OUT_DIR"), "/page.js"))),
];

#[derive(Args)]
#[command(after_help = "Example: cairn ui --port 7000 --no-open")]
pub struct Ui {
    /// Listen on this port of 127.0.0.1 [default: any that is free]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the address
    #[arg(long)]
    no_open: bool,
    /// Offer nothing that changes files or the store
    #[arg(long)]
    read_only: bool,
}

fn secret() -> Result<String> {
    Ok(format!("{:.32}", Hash(machine::seed()?)))
}

impl Ui {
    pub fn run(self, global: &Global) -> Result {
        let (mut config, token, entry_code) = (Config::load(global)?, secret()?, secret()?);
        if let Ok(here) = env::current_dir() {
            use_own_store(&mut config, &here)?;
        }
        let (mut settings, mut world) = machine::assemble(&config, &["/".into()])?;
        remotes::attach(&config, None, &mut settings, &mut world);
        settings.read_only = self.read_only;
        settings.http.token = Some(token.clone());
        settings.tuning.page = Some(PageAccess { entry_code: entry_code.clone(), files: PAGE_FILES });

        let port = self.port.unwrap_or(0);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
            format!("cannot listen on port {port}: {error}; give another --port, or none")
        })?;
        // A commit is made by the person's own git.
        let executor = machine::executor(&config, world).running_programs();
        let (driver, site) = (event_loop(settings, executor)?, listener.local_addr()?);
        // A browser sends nothing after the `#` to any server, and the page takes it out of the address at once.
        let url = format!("http://{site}/#token={token}");
        let text = if global.json { terminal::json(&json!({ "url": url }))? } else { format!("{url}\n") };
        terminal::print(&text)?;
        if !global.quiet && !global.json {
            let _ = writeln!(io::stderr(), "Ctrl-C stops it.");
        }
        if !self.no_open {
            thread::spawn(move || open(&format!("http://{site}/#enter={entry_code}")));
        }
        Ok(driver.serve_http(listener)?)
    }
}

/// The browser outlives this process, and hears none of its terminal's signals.
fn open(url: &str) {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let program = env::var_os("BROWSER").filter(|program| !program.is_empty()).unwrap_or(usual.into());
    let mut browser = Command::new(program);
    browser.arg(url).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    if !browser.status().is_ok_and(|status| status.success()) {
        let _ = writeln!(
            io::stderr(),
            "warning: no browser could be opened; open the address yourself, or name one in BROWSER"
        );
    }
}
