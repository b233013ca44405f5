//! Which of the things that git ignores are only what a program has made, and can make again.

use crate::engine::{effect::Kind, path::RelPath};

/// Directories that are caches wherever they lie.
const CACHES: &str = "node_modules bower_components __pycache__ .venv .tox .nox .mypy_cache .pytest_cache .ruff_cache \
    .hypothesis .cache .gradle .next .nuxt .svelte-kit .turbo .parcel-cache .angular .terraform .dart_tool .zig-cache \
    .stack-work .direnv .nyc_output";
/// Directories that are caches if git ignores them.
const IGNORED_CACHES: &str = "venv Pods DerivedData";
/// Directories that are build output if a rule of git's names them. Among someone's data, such a name may mean anything.
const BUILDS: &str = "target build _build .build dist obj coverage htmlcov vendor deps zig-out";
/// Directories that a package manager fills, and that builds only read.
const DEPENDENCIES: &str =
    "node_modules bower_components .venv venv env .env .conda .pixi vendor deps Pods .terraform";
/// What tools write beside Node's packages.
const CACHES_AMONG_PACKAGES: &str = ".cache .tmp .vite .vite-temp .vitest .astro";
/// A directory that holds one of these is a cache, a Python environment, or CMake's.
const TAGS: &str = "CACHEDIR.TAG pyvenv.cfg conda-meta CMakeCache.txt";
const ENDINGS: &str = ".log .pid .o .pyc .class .tsbuildinfo .swp .DS_Store .coverage .eslintcache";
/// Directories that mostly hold a program's output, and sometimes the only copy of a result.
const OUTPUTS: &str =
    "out bin tmp temp log logs gen generated reports test-results playwright-report _site .output";
/// The endings of names that compilers and test runners give, and now and then someone else.
const OUTPUT_ENDINGS: &str = ".a .d .so .dylib .dll .exe .lib .lo .la .obj .gch .pch .gcda .gcno .pdb .jar .war .map .min.js \
    .min.css .aux .toc .synctex.gz .lcov coverage.xml coverage.out junit.xml lcov.info";

fn is_among(names: &str, name: &[u8]) -> bool {
    names.split_whitespace().any(|it| it.as_bytes() == name)
}

fn ends_with_any(endings: &str, name: &[u8]) -> bool {
    endings.split_whitespace().any(|ending| name.ends_with(ending.as_bytes()))
}

/// Whether a directory of this name need not be kept, even where git has no say.
pub fn is_cache(name: &[u8]) -> bool {
    is_among(CACHES, name)
}

/// Whether its name says that it need not be kept, given that git ignores it.
pub fn is_rebuildable(name: &[u8], kind: &Kind) -> bool {
    match kind {
        Kind::Directory => is_cache(name) || is_among(IGNORED_CACHES, name) || name.ends_with(b".egg-info"),
        _ => ends_with_any(ENDINGS, name),
    }
}

/// The same for a directory that a rule of git's names.
pub fn is_build(name: &[u8]) -> bool {
    is_among(BUILDS, name)
}

pub fn is_dependency(name: &[u8]) -> bool {
    is_among(DEPENDENCIES, name)
}

pub fn is_cache_among_packages(name: &[u8]) -> bool {
    is_among(CACHES_AMONG_PACKAGES, name)
}

/// Whether an entry says that of the directory which holds it.
pub fn is_tag(name: &[u8]) -> bool {
    is_among(TAGS, name)
}

/// Whether it is kept, but its name shows that a build or a test has made it.
pub fn is_output(path: &RelPath) -> bool {
    path.names().any(|name| ends_with_any(OUTPUT_ENDINGS, name))
}

/// Whether it is kept, but lies where builds and tests write.
pub fn is_among_output(path: &RelPath) -> bool {
    path.parent().names().any(|name| is_among(OUTPUTS, name) || is_build(name))
}
