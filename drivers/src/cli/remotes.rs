//! From what a person has typed or configured to the remotes that an engine may reach, and their keys.

use std::{env, fs, path::Path, sync::Arc};

use cairn_core::{
    Settings,
    effect::Base,
    internal::{RemoteAccess, RemoteKeys},
};

use super::{
    Result,
    config::{Config, absolute},
    machine,
};
use crate::{disk::WithRemotes, executor::World};

/// `None` if it is neither an S3 address nor a directory.
fn address(typed: &str) -> Option<String> {
    match typed.trim().split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("s3") => {
            Some(format!("s3://{}", rest.trim_end_matches('/')))
        }
        None if typed.contains('/') || Path::new(typed).is_dir() => {
            Some(machine::resolved(&absolute(typed).ok()?).to_string_lossy().into())
        }
        _ => None,
    }
}

/// What a command was given in place of a name. `None` if it is a name.
pub fn unnamed(config: &Config, typed: &str) -> Result<Option<RemoteAccess>> {
    if [typed, typed.trim_end_matches(':')].iter().any(|name| config.remotes.contains_key(*name)) {
        return Ok(None);
    }
    let address = address(typed).ok_or_else(|| {
        format!("{typed:?} is no remote; give s3://bucket/prefix, a directory such as ./shared, or a name from `remotes` in the config")
    })?;
    Ok(Some(RemoteAccess { name: typed.into(), address, base: Base::Remote }))
}

/// Adds the configured remotes, and the one that a command was given.
pub fn attach(config: &Config, unnamed: Option<RemoteAccess>, settings: &mut Settings, world: &mut World) {
    let named = config.remotes.iter().enumerate().map(|(position, (name, typed))| RemoteAccess {
        name: name.clone(),
        address: address(typed).unwrap_or_default(),
        base: Base::NamedRemote(position),
    });
    settings.tuning.remotes = named.chain(unnamed).collect();
    if !settings.tuning.remotes.is_empty() {
        settings.tuning.remote_keys = RemoteKeys(keys(config));
        world.disk = Arc::new(WithRemotes::new(world.disk.clone(), &settings.tuning.remotes));
    }
}

/// One a line: the variable's, and then the file's.
fn keys(config: &Config) -> std::result::Result<Vec<String>, String> {
    let mut texts = Vec::from_iter(env::var("CAIRN_REMOTE_KEY"));
    if !config.remote_key_file.trim().is_empty() {
        let path = absolute(config.remote_key_file.trim()).unwrap_or_default();
        let text = fs::read_to_string(path)
            .map_err(|error| format!("the file in `remote_key_file` cannot be read: {error}"));
        texts.push(text?);
    }
    let lines = texts.iter().flat_map(|text| text.trim_start_matches('\u{feff}').lines());
    Ok(lines.map(str::trim).filter(|key| !key.is_empty()).map(String::from).collect())
}

/// The variables that a server needs to reach the remotes, as far as they are set.
pub fn variables(config: &Config) -> Vec<String> {
    let is_needed = |name: &String| {
        let is_for_s3 =
            name.starts_with("AWS_") || name == "SSL_CERT_FILE" || name.to_lowercase().ends_with("_proxy");
        !config.remotes.is_empty() && (is_for_s3 || name.starts_with("CAIRN_REMOTE"))
    };
    let mut names =
        Vec::from_iter(env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(is_needed));
    names.sort();
    names
}
