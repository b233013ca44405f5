//! Where a named model is, by the variables that Hugging Face's own clients read.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use ureq::config::RedirectAuthHeaders;

use super::{FILES, Result};
use crate::executor::network::{agent, explain};

/// A folder with the model's files. They are downloaded unless cairn or another program has them already.
pub fn folder_of(name: &str) -> Result<PathBuf> {
    let flat_name = name.replace('/', "--");
    let in_user_cache = dirs::cache_dir().map(|cache| cache.join("cairn/models").join(&flat_name));
    let in_hf_home = path_in("HF_HOME").map(|home| home.join("assets/cairn").join(&flat_name));
    let own =
        in_hf_home.or(in_user_cache.clone()).ok_or("there is no home directory to keep the model in")?;
    let mut places = [Some(own.clone()), in_user_cache, in_hub_cache(&flat_name)].into_iter().flatten();
    if let Some(whole) = places.find(|folder| FILES.iter().all(|file| folder.join(file).exists())) {
        return Ok(whole);
    }
    if is_on("HF_HUB_OFFLINE") {
        return Err(format!("{name} is in no cache, and HF_HUB_OFFLINE forbids downloading it").into());
    }
    for file in FILES.iter().filter(|file| !own.join(file).exists()) {
        download(name, file, &own)?;
    }
    Ok(own)
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().into()).filter(|value: &String| !value.is_empty())
}

fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

fn path_in(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(variable(name)?);
    path.strip_prefix("~").ok().and_then(|rest| Some(dirs::home_dir()?.join(rest))).or(Some(path))
}

/// It is below `~/.cache` on macOS too.
fn hf_home() -> Option<PathBuf> {
    let cache = path_in("XDG_CACHE_HOME").or_else(|| Some(dirs::home_dir()?.join(".cache")));
    path_in("HF_HOME").or_else(|| Some(cache?.join("huggingface")))
}

fn in_hub_cache(flat_name: &str) -> Option<PathBuf> {
    let cache = path_in("HF_HUB_CACHE").or_else(|| Some(hf_home()?.join("hub")))?;
    let repository = cache.join(format!("models--{flat_name}"));
    let commit = fs::read_to_string(repository.join("refs/main")).ok()?;
    Some(repository.join("snapshots").join(commit.trim()))
}

/// The file is where `hf auth login` leaves it.
fn token() -> Option<String> {
    let file = path_in("HF_TOKEN_PATH").or_else(|| Some(hf_home()?.join("token")));
    let token = variable("HF_TOKEN").or_else(|| Some(fs::read_to_string(file?).ok()?.trim().into()));
    token.filter(|token| !token.is_empty() && !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
}

fn download(name: &str, file: &str, folder: &Path) -> Result<()> {
    tracing::warn!("downloading {file} of {name}, once");
    let hub = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let url = format!("{}/{name}/resolve/main/{file}", hub.trim_end_matches('/'));
    let mut request = agent(Duration::from_secs(300), Duration::from_secs(3600)).get(url);
    if let Some(token) = token() {
        request = request.header("authorization", format!("Bearer {token}"));
    }
    // The hub redirects to itself for small files, and to a storage service, which must not see the token, for large ones.
    let request = request.config().max_redirects(5).redirect_auth_headers(RedirectAuthHeaders::SameHost);
    let response = request.http_status_as_error(true).build().call().map_err(|error| {
        let is_denied = matches!(error, ureq::Error::StatusCode(401 | 403));
        let advice = if is_denied { "; a private or gated model needs a valid HF_TOKEN" } else { "" };
        format!("cannot download {file}: {}{advice}", explain(&error))
    })?;
    fs::create_dir_all(folder)?;
    let mut partial = tempfile::NamedTempFile::new_in(folder).map_err(|error| error.kind().to_string())?;
    io::copy(&mut response.into_body().into_reader(), partial.as_file_mut())?;
    partial.as_file().sync_all()?;
    partial.persist(folder.join(file)).map_err(|failure| failure.error)?;
    Ok(())
}
