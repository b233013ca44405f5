//! From a path that a client typed to a place that it may use.
//!
//! Symlinks are resolved here, one name at a time and only inside the grants. Drivers follow none,
//! so a link that appears afterwards makes an effect fail and never leads out.

use alloc::{string::String, vec::Vec};

use super::FileError;
use crate::engine::{
    effect::{Base, IoError, Kind, Place, Stat},
    grants::{anywhere, folded, is_granted, resolve, within_grant},
    path::{RelPath, closest, unspell},
    settings::Root,
    task::Context,
};

/// No system takes a longer path, and resolving one costs an effect a name.
const PATH_BYTES: usize = 4096;

/// A path that may be used.
#[derive(Clone, Debug)]
pub struct Located {
    pub place: Place,
    /// From `/`, with symlinks resolved.
    pub real: RelPath,
    /// From `/`, as the caller spelled it unless that holds `..`.
    pub given: RelPath,
    /// `None` if nothing is there.
    pub stat: Option<Stat>,
    /// What was probably meant, if nothing is there.
    lookalike: Option<RelPath>,
}

impl Located {
    pub fn existing(&self) -> Result<&Stat, FileError> {
        self.stat.as_ref().ok_or_else(|| match &self.lookalike {
            Some(actual) => {
                FileError::SpeltOtherwise { typed: self.given.absolute(), actual: actual.absolute() }
            }
            None => FileError::Unusable(self.given.absolute(), IoError::NotFound),
        })
    }

    pub fn directory(self) -> Result<Self, FileError> {
        if self.existing()?.kind == Kind::Directory {
            Ok(self)
        } else {
            Err(FileError::NotADirectory(self.given.absolute()))
        }
    }
}

pub fn grant_restore_directory(cx: &Context, name: RelPath) -> Located {
    cx.caches().restore_directories.add(name.clone());
    let real = cx.settings().temp.join(&name);
    Located {
        place: Place { base: Base::Temp, path: name },
        given: real.clone(),
        real,
        stat: None,
        lookalike: None,
    }
}

fn outside(cx: &Context, spelling: &str) -> FileError {
    let typed = from_top(cx, spelling).ok().flatten().and_then(|absolute| RelPath::new(&absolute));
    let in_root = |root: &Root| {
        let typed = typed.as_ref()?;
        typed.respelt_as(&root.given).filter(|actual| actual != typed && actual.starts_with(&root.given))
    };
    match cx.settings().roots.iter().find_map(in_root) {
        Some(actual) => FileError::SpeltOtherwise { typed: spelling.into(), actual: actual.absolute() },
        None if cx.settings().roots.is_empty() => FileError::NoGrant,
        None => FileError::Outside(spelling.into()),
    }
}

/// Where a path leads within the grants, from `/`. Unlike [`locate`], this gives no right to use what is there.
pub async fn resolve_path(cx: &Context, spelling: &str) -> Result<RelPath, FileError> {
    let absolute = from_top(cx, spelling)?.ok_or_else(|| outside(cx, spelling))?;
    match resolve(cx, &absolute, within_grant).await {
        Ok(Some(real)) if within_grant(cx, &real).is_some() => Ok(real),
        Ok(Some(_)) => Err(outside(cx, spelling)),
        Ok(None) => Err(FileError::SymlinkLoop(spelling.into())),
        Err(error) => Err(FileError::Unusable(spelling.into(), error)),
    }
}

/// The same, but a symlink at its end is not followed.
pub async fn resolve_parent(cx: &Context, spelling: &str) -> Result<RelPath, FileError> {
    let (directory, name) = spelling.split_at(spelling.rfind('/').map_or(0, |slash| slash + 1));
    let parent = resolve_path(cx, if directory.is_empty() { "." } else { directory }).await;
    match (parent, RelPath::from_spelling(name)) {
        (Ok(parent), Some(name)) => Ok(parent.join(&name)),
        _ => resolve_path(cx, spelling).await,
    }
}

pub async fn locate(cx: &Context, spelling: &str) -> Result<Located, FileError> {
    let (settings, real) = (cx.settings(), resolve_path(cx, spelling).await?);
    let place = within_grant(cx, &real).ok_or_else(|| outside(cx, spelling))?;
    if settings.protected.iter().any(|protected| folded(protected).overlaps(&folded(&real))) {
        return Err(FileError::Protected(spelling.into()));
    }
    let stat = cx.inspect(&place).await.map_err(|error| FileError::Unusable(spelling.into(), error))?;
    let given = from_top(cx, spelling)?.and_then(|absolute| RelPath::new(&absolute));
    let given = given.filter(|given| is_granted(cx, given)).unwrap_or_else(|| real.clone());
    let lookalike = if stat.is_none() { lookalike(cx, &place, &real).await } else { None };
    Ok(Located { place, real, given, stat, lookalike })
}

/// A directory by its resolved path, even outside the grants. `None` if it holds the store or lies in it.
pub async fn locate_anywhere(cx: &Context, real: &RelPath) -> Result<Option<Located>, FileError> {
    let holds_store =
        cx.settings().protected.iter().any(|protected| folded(protected).overlaps(&folded(real)));
    let Some(place) = anywhere(cx, real).filter(|_| !holds_store) else { return Ok(None) };
    let stat = cx.inspect(&place).await?;
    Located { place, real: real.clone(), given: real.clone(), stat, lookalike: None }.directory().map(Some)
}

/// It is only ever suggested: with files at stake, a path must not stand for another.
async fn lookalike(cx: &Context, missing: &Place, real: &RelPath) -> Option<RelPath> {
    if missing.path.as_bytes().iter().all(|byte| byte.is_ascii_graphic() && *byte != b'\'') {
        return None;
    }
    let mut found = Place { path: RelPath::default(), ..missing.clone() };
    for name in missing.path.names() {
        let names = cx.names(&found).await.ok()?;
        found.path = found.path.child(closest(name, names.iter().map(Vec::as_slice))?);
    }
    Some(missing.path.names().fold(real.clone(), |path, _| path.parent()).join(&found.path))
}

/// The path as it reads from `/`, if there is a directory for it to start at.
fn from_top(cx: &Context, spelling: &str) -> Result<Option<Vec<u8>>, FileError> {
    let (path, settings) = (unspell(spelling), cx.settings());
    if path.is_empty() || path.contains(&0) {
        return Err(FileError::Malformed(spelling.into()));
    }
    if path.len() > PATH_BYTES {
        return Err(FileError::Unusable(
            spelling.into(),
            IoError::Other(String::from("the path is too long")),
        ));
    }
    let (start, rest) = match path.as_slice() {
        [b'/', ..] => return Ok(Some(path)),
        [b'~'] | [b'~', b'/', ..] => (settings.home.as_ref(), &path[1..]),
        relative => (settings.roots.first().map(|root| &root.given), relative),
    };
    Ok(start.map(|start| [start.as_bytes(), b"/", rest].concat()))
}
