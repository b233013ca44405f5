//! The settings that the `cairn` binary gives an engine. Every simulated engine gets its own from here.

use cairn_core::{
    RelPath, Root, Settings,
    effect::{Base, Place},
};
use fastrand::Rng;

use crate::rig::{STORE_PATH, at, settings_with_remote};

/// Where people work, and what a server is granted.
pub const WORK: &str = "/work";

/// What a process is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    /// `cairn mcp --root .`.
    FullServer,
    /// The same with `--brief`, and every family of tools.
    BriefServer,
    /// One command or hook.
    Command,
    /// The command that other processes start in the background, in `/`.
    Upkeep,
}

/// How a process was started.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    pub program: Program,
    /// From `/work`, which has the empty name.
    pub directory: String,
}

impl From<Program> for Launch {
    fn from(program: Program) -> Self {
        Self { program, directory: String::new() }
    }
}

/// Smaller sizes than ship, so that small trees cross the seams that large ones do.
#[derive(Clone, Copy, Default)]
pub struct Stress {
    largest_batch: Option<usize>,
    lists_all_below: bool,
    watches_any_project: bool,
}

impl Stress {
    pub fn random(random: &mut Rng) -> Self {
        let largest_batch = [None, Some(1), Some(2), Some(5)][random.usize(..4)];
        let lists_all_below = largest_batch.is_some() && random.bool();
        Self { largest_batch, lists_all_below, watches_any_project: matches!(largest_batch, None | Some(2)) }
    }
}

fn path(text: &str) -> RelPath {
    RelPath::new(text.as_bytes()).expect("these paths hold no `..`")
}

impl Program {
    pub fn is_server(self) -> bool {
        matches!(self, Self::FullServer | Self::BriefServer)
    }
}

impl Launch {
    pub fn path(&self) -> String {
        format!("{WORK}/{}", self.directory)
    }

    /// `has_upkeep` is the one thing in the configuration that a history changes.
    pub fn settings(&self, has_upkeep: bool, stress: Stress) -> Settings {
        let mut settings = settings_with_remote();
        let root = if self.program.is_server() { path(&self.path()) } else { path("/") };
        settings.roots = vec![Root { given: root.clone(), real: root }];
        settings.protected = vec![path("/home/someone/.config/cairn"), path(STORE_PATH)];
        settings.home = Some(path("/home/someone"));
        settings.brief = self.program == Program::BriefServer;
        settings.tuning.has_upkeep = has_upkeep;
        let machine = &mut settings.tuning.machine;
        machine.working_directory =
            Some(if self.program == Program::Upkeep { path("/") } else { path(&self.path()) });
        machine.git_configs = ["/etc/gitconfig", "/home/someone/.gitconfig"].map(path).into();
        machine.git_ignore = Some(path("/home/someone/.config/git/ignore"));
        machine.store = path(STORE_PATH);
        machine.user = Some("someone".into());
        machine.temps = vec![path("/tmp")];
        if stress.lists_all_below {
            settings.tuning.lists_below_from = 0;
        }
        if stress.watches_any_project {
            settings.tuning.watches_from = 0;
        }
        settings.tuning.largest_batch = stress.largest_batch;
        settings
    }

    /// The simulated disk keeps `/work` and `/tmp` as bases of their own, and a process may also reach them from `/`.
    pub fn on_disk(&self, place: &Place) -> Place {
        if place.base == Base::Root(0) && self.program.is_server() {
            return Place { base: place.base, path: path(&self.directory).join(&place.path) };
        }
        if !matches!(place.base, Base::Machine | Base::Root(0)) {
            return place.clone();
        }
        let mut names = place.path.as_bytes().splitn(2, |byte| *byte == b'/');
        match (names.next(), names.next().unwrap_or_default()) {
            (Some(b"work"), rest) => at(Base::Root(0), rest),
            (Some(b"tmp"), rest) => at(Base::Temp, rest),
            _ => Place { base: Base::Machine, path: place.path.clone() },
        }
    }
}
