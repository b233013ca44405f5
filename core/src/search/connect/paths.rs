//! Which files of a codebase a path or a name means, though it may be from another machine or another build.

use alloc::{collections::BTreeMap, string::String, vec::Vec};

use hashbrown::HashMap;

use crate::engine::path::RelPath;

/// A file with such a stem goes by the name of its directory.
const MODULE_STEMS: [&str; 3] = ["index", "mod", "init"];

/// What follows one of these in a path is a dependency's.
const LIBRARIES: [&str; 11] = [
    "site-packages",
    "dist-packages",
    "node_modules",
    ".cargo",
    ".rustup",
    "rustc",
    "vendor",
    "third_party",
    ".m2",
    "gems",
    "toolchains",
];

/// That two paths share one of these says little.
const USUAL_DIRECTORIES: [&str; 7] = ["src", "lib", "dist", "build", "out", "include", "internal"];

const SCRIPTS: [&str; 7] = ["js", "jsx", "mjs", "cjs", "ts", "tsx", "vue"];

/// In lower case, and without what joins its parts.
pub fn folded(name: &str) -> String {
    name.chars().filter(|letter| !matches!(letter, '_' | '-')).flat_map(char::to_lowercase).collect()
}

pub fn segments(path: &str) -> Vec<String> {
    path.split(['/', '\\', '.', ':']).filter(|name| !name.is_empty()).map(str::to_lowercase).collect()
}

fn stem_and_extension(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or((name, ""))
}

pub struct Paths<'a> {
    /// By the folded stem. No result may depend on its order.
    by_stem: HashMap<String, Vec<(u64, &'a str)>>,
    /// The same for the files that go by their directory.
    modules: HashMap<String, Vec<(u64, &'a str)>>,
}

impl<'a> Paths<'a> {
    pub fn new(files: impl Iterator<Item = (u64, &'a RelPath)>) -> Self {
        let (mut by_stem, mut modules) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (key, path) in files.filter_map(|(key, path)| Some((key, str::from_utf8(path.as_bytes()).ok()?)))
        {
            let (directory, name) = path.rsplit_once('/').unwrap_or(("", path));
            let stem = folded(stem_and_extension(name).0);
            if MODULE_STEMS.contains(&stem.as_str()) {
                modules
                    .entry(folded(directory.rsplit('/').next().unwrap_or(directory)))
                    .or_default()
                    .push((key, directory));
            }
            by_stem.entry(stem).or_default().push((key, path));
        }
        Self { by_stem, modules }
    }

    /// The files that go by this folded name, each with its path or else that of its directory.
    pub fn called(&self, name: &str) -> impl Iterator<Item = &(u64, &'a str)> + Clone + use<'_, 'a> {
        self.by_stem.get(name).into_iter().chain(self.modules.get(name)).flatten()
    }

    /// The files in whose folded name is one of these, each with that name as it is written.
    pub fn names_with(&self, parts: &[&str]) -> BTreeMap<u64, &'a str> {
        let fitting = self
            .by_stem
            .iter()
            .chain(&self.modules)
            .filter(|(stem, _)| parts.iter().any(|part| stem.contains(part)));
        let name = |path: &'a str| stem_and_extension(path.rsplit('/').next().unwrap_or(path)).0;
        fitting.flat_map(|(_, files)| files).map(|(key, path)| (*key, name(path))).collect()
    }

    /// How clearly each file is meant by one of these paths or dotted names, up to 1. Of the files that a mention fits,
    /// those that share most of its directories share it.
    pub fn mentioned(&self, mentions: &[Vec<String>]) -> BTreeMap<u64, f32> {
        let mut strengths = BTreeMap::new();
        for (mention, at) in
            mentions.iter().flat_map(|mention| (0..mention.len()).map(move |at| (mention, at)))
        {
            let fit = |(key, path): &(u64, &str)| {
                let (directories, name) = path.rsplit_once('/').unwrap_or(("", path));
                let pairs = directories.rsplit(['/', '.']).zip(mention[..at].iter().rev());
                let shared = pairs.take_while(|(own, named)| own.eq_ignore_ascii_case(named)).count();
                let has_extension = mention
                    .get(at + 1)
                    .is_some_and(|next| next.eq_ignore_ascii_case(stem_and_extension(name).1));
                (*key, shared + usize::from(has_extension))
            };
            let (best, named) =
                fittest(self.called(&folded(&mention[at])).map(fit).filter(|(_, fit)| *fit > 0));
            for key in &named {
                let strength: &mut f32 = strengths.entry(*key).or_default();
                *strength = strength.max(if best > 1 { 1.0 } else { 0.7 } / named.len() as f32);
            }
        }
        strengths
    }

    /// The files that a frame's path may be, each with how sure that is.
    pub fn of_frame(&self, path: &[String]) -> Vec<(u64, f32)> {
        let Some((name, directories)) = path.split_last() else { return Vec::new() };
        let ((stem, extension), is_library) = (stem_and_extension(name), is_library(directories));
        let fit = |(key, own): &(u64, &str)| {
            let mut own = own.rsplit('/');
            let (own_stem, own_extension) = stem_and_extension(own.next()?);
            let is_built_from_it = SCRIPTS.contains(&extension) && SCRIPTS.contains(&own_extension);
            if own_stem != stem || own_extension != extension && !is_built_from_it {
                return None;
            }
            let shared = Vec::from_iter(
                own.clone().zip(directories.iter().rev()).take_while(|(own, named)| own == named),
            );
            let is_usual = |name: &str| USUAL_DIRECTORIES.contains(&name);
            // The project itself may have been installed, and its files then lie among the libraries.
            let is_told_apart = shared.iter().any(|(own, _)| !is_usual(own));
            let is_whole = own.clone().count() == shared.len();
            let is_contradicted =
                own.nth(shared.len()).is_some_and(|next| !is_usual(next)) && shared.len() < directories.len();
            let is_sure = is_told_apart || !is_contradicted;
            (is_told_apart || !is_library)
                .then_some((*key, (shared.len(), is_sure, is_whole, own_extension == extension)))
        };
        let ((_, is_sure, ..), keys) =
            fittest(self.by_stem.get(&folded(stem)).into_iter().flatten().filter_map(fit));
        let certainty = if is_sure { 1.0 } else { 0.3 } / keys.len() as f32;
        keys.into_iter().map(|key| (key, certainty)).collect()
    }
}

fn fittest<F: Ord + Copy + Default>(fits: impl Iterator<Item = (u64, F)>) -> (F, Vec<u64>) {
    let fits = Vec::from_iter(fits);
    let best = fits.iter().map(|(_, fit)| *fit).max().unwrap_or_default();
    (best, fits.into_iter().filter(|(_, fit)| *fit == best).map(|(key, _)| key).collect())
}

fn is_library(directories: &[String]) -> bool {
    let is_of_runtime = |pair: &[String]| match [pair[0].as_str(), pair[1].as_str()] {
        ["pkg", "mod"] | ["usr", "include" | "lib"] | ["local", "go"] => true,
        ["lib" | "Lib", next] => next.starts_with("python"),
        _ => false,
    };
    let is_standard = directories
        .first()
        .is_some_and(|top| ["java", "javax", "jdk", "sun", "internal"].contains(&top.as_str()));
    is_standard
        || directories.iter().any(|name| LIBRARIES.contains(&name.as_str()))
        || directories.windows(2).any(is_of_runtime)
}
