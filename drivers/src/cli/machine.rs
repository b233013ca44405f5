//! From the configuration to an engine's settings and the real world around it.

use std::{
    env,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::{Component, Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
    thread,
};

use cairn_core::{
    RelPath, Root, Settings,
    internal::{Machine, indexes, spell},
};

use super::{
    Result, about,
    config::{self, Config, absolute},
};
use crate::{
    disk::RealDisk,
    executor::{Executor, RealEmbedding, RealNetwork, SystemClock, Tantivy, World, real_watchers},
};

/// More would only add memory: a save is then bound by the disk.
const MOST_WORKERS: usize = 16;

pub fn assemble(config: &Config, roots: &[PathBuf]) -> Result<(Settings, World)> {
    let real_root = |root: &PathBuf| match root.canonicalize() {
        Ok(real) if real.is_dir() => Ok(real),
        Ok(_) => Err(about(root)("a root must be a directory")),
        Err(error) => {
            let hint = lookalike(root).map(|actual| format!("; this looks the same: {}", actual.display()));
            Err(about(root)(format!("cannot grant this root: {error}{}", hint.unwrap_or_default())))
        }
    };
    let (real_roots, temp) =
        (roots.iter().map(real_root).collect::<Result<Vec<_>>>()?, resolved(&absolute(env::temp_dir())?));
    let spellings = |(given, real): (&PathBuf, &PathBuf)| Root {
        given: from_top(given).unwrap_or(from_resolved(real)),
        real: from_resolved(real),
    };

    let mut settings = Settings::default();
    settings.hash = config.hash;
    settings.all_projects = config.all_projects;
    settings.roots = roots.iter().zip(&real_roots).map(spellings).collect();
    settings.protected = config::directory()
        .iter()
        .chain([&config.store])
        .map(|path| from_resolved(&resolved(path)))
        .collect();
    settings.temp = from_resolved(&temp);
    settings.home = dirs::home_dir().as_deref().and_then(from_top);
    settings.embedder = config.embedder()?;
    settings.allow_remote_secrets = config.allow_remote_secrets;
    settings.workers = thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS);
    settings.tuning.has_upkeep = config.upkeep;
    settings.tuning.shortens_output = config.shorten_output;
    settings.tuning.keeps_conversations = config.keep_conversations;
    settings.tuning.retention = config.retention()?;
    settings.tuning.machine = this_machine(config, &temp);
    let store = config.store.clone();
    let world = World {
        disk: Arc::new(RealDisk::new(config.store.clone(), temp, &real_roots)?),
        clock: Arc::new(SystemClock),
        network: Arc::new(RealNetwork),
        indexes: Arc::new(Tantivy::in_directory(
            config.store.join(indexes().path.to_string()),
            settings.workers,
        )),
        embedding: Arc::new(RealEmbedding::default()),
        watchers: real_watchers(move || in_background(&store, "watch")),
    };
    Ok((settings, world))
}

/// Git's files are where git-config(1) and gitignore(5) have them.
fn this_machine(config: &Config, temp: &Path) -> Machine {
    let in_home = |name| Some(dirs::home_dir()?.join(name));
    let own_directory = variable("XDG_CONFIG_HOME").or_else(|| in_home(".config")).map(|all| all.join("git"));
    let in_own = |name| Some(own_directory.as_ref()?.join(name));
    let mut configs = Vec::new();
    if variable("GIT_CONFIG_NOSYSTEM").is_none_or(|value| matches!(value.to_str(), Some("0" | "false"))) {
        configs.push(variable("GIT_CONFIG_SYSTEM").unwrap_or("/etc/gitconfig".into()));
    }
    match variable("GIT_CONFIG_GLOBAL") {
        Some(global) => configs.push(global),
        None => configs.extend(in_own("config").into_iter().chain(in_home(".gitconfig"))),
    }
    let ceilings = env::var_os("GIT_CEILING_DIRECTORIES").unwrap_or_default();
    let ceilings = env::split_paths(&ceilings).filter(|path| path.is_absolute());
    Machine {
        working_directory: env::current_dir().ok().as_deref().and_then(from_top),
        git_configs: configs.iter().filter_map(|path| from_top(path)).collect(),
        git_ignore: in_own("ignore").as_deref().and_then(from_top),
        git_ceilings: ceilings.map(|path| from_resolved(&resolved(&path))).collect(),
        store: from_resolved(&resolved(&config.store)),
        user: env::var("USER").or_else(|_| env::var("LOGNAME")).ok(),
        temps: [temp, &resolved(Path::new("/tmp"))].map(from_resolved).into(),
    }
}

/// A command of this program that holds none of this process's pipes or directories, and hears none of its terminal's
/// signals.
fn in_background(store: &Path, name: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap_or_else(|_| "cairn".into()));
    command.arg("--store").arg(store).arg(name).current_dir("/").process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

pub fn executor(config: &Config, world: World) -> Executor {
    Executor::new(world).with_upkeep(in_background(&config.store, "upkeep"))
}

/// A variable of the environment that names a path. An empty one counts as not set.
pub fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The file that standard output is, if it is one.
pub fn output_path() -> Option<String> {
    #[cfg(target_vendor = "apple")]
    let path = rustix::fs::getpath(std::io::stdout()).ok()?.into_string().ok();
    #[cfg(not(target_vendor = "apple"))]
    let path = std::fs::read_link("/proc/self/fd/1").ok()?.into_os_string().into_string().ok();
    path
}

pub fn seed() -> Result<[u8; 32]> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed)?;
    Ok(seed)
}

/// A path as an operation takes it.
pub fn argument(path: impl AsRef<Path>) -> Result<String> {
    Ok(spell(absolute(path)?.as_os_str().as_bytes()))
}

/// Without symlinks or `..`, even where its end does not exist yet.
pub fn resolved(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut at, name| {
        if name == Component::ParentDir {
            at.pop();
        } else {
            at.push(name);
        }
        at.canonicalize().unwrap_or(at)
    })
}

pub fn to_path(path: &RelPath) -> PathBuf {
    Path::new("/").join(std::ffi::OsStr::from_bytes(path.as_bytes()))
}

pub fn from_top(path: &Path) -> Option<RelPath> {
    RelPath::new(path.as_os_str().as_bytes())
}

fn from_resolved(path: &Path) -> RelPath {
    from_top(path).expect("a resolved path holds neither `..` nor a NUL")
}

/// A path that exists, and differs from `missing` only in what cannot be seen.
fn lookalike(missing: &Path) -> Option<PathBuf> {
    let found = missing.iter().try_fold(PathBuf::new(), |path, name| {
        if path.join(name).exists() {
            return Some(path.join(name));
        }
        let names = Vec::from_iter(path.read_dir().ok()?.flatten().map(|entry| entry.file_name()));
        let name = cairn_core::internal::closest(name.as_bytes(), names.iter().map(|it| it.as_bytes()))?;
        Some(path.join(std::ffi::OsStr::from_bytes(name)))
    });
    found.filter(|found| found != missing)
}
