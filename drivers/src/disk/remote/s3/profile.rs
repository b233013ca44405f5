//! One profile of AWS's shared `config` and `credentials` files.

use std::{
    collections::BTreeMap,
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use configparser::ini::Ini;

use super::{Refusal, Variables};

type Section = BTreeMap<String, String>;

#[derive(Default)]
pub struct Profile {
    pub name: String,
    settings: Section,
    /// The section that `services` names.
    services: Section,
}

impl Profile {
    /// The default one may be missing. One that was asked for may not.
    pub fn read(variables: &Variables) -> Result<Self, Refusal> {
        let chosen = variables.get("AWS_PROFILE").or(variables.get("AWS_DEFAULT_PROFILE"));
        let name = chosen.unwrap_or("default");
        let mut config = sections(variables, "AWS_CONFIG_FILE", "config")?;
        let mut credentials = sections(variables, "AWS_SHARED_CREDENTIALS_FILE", "credentials")?;
        let bare = config.remove(name).filter(|_| name == "default");
        let found = [config.remove(&format!("profile {name}")).or(bare), credentials.remove(name)];
        if chosen.is_some() && found.iter().all(Option::is_none) {
            return Err(Refusal(format!(
                "AWS's config and credentials files have no profile {name:?}; check AWS_PROFILE"
            )));
        }
        let settings = Section::from_iter(found.into_iter().flatten().flatten());
        let services = settings.get("services").and_then(|name| config.remove(&format!("services {name}")));
        Ok(Self { name: name.into(), settings, services: services.unwrap_or_default() })
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.settings.get(key).map(String::as_str)
    }

    pub fn s3_endpoint(&self) -> Option<&str> {
        let mut settings = self.services.get("s3")?.lines().filter_map(|line| line.split_once('='));
        settings.find(|(key, _)| key.trim().eq_ignore_ascii_case("endpoint_url")).map(|(_, url)| url.trim())
    }
}

fn sections(variables: &Variables, variable: &str, name: &str) -> Result<BTreeMap<String, Section>, Refusal> {
    let in_home = |path: &Path| Some(Path::new(variables.get("HOME")?).join(path));
    let path = match variables.get(variable).map(Path::new) {
        Some(path) => path.strip_prefix("~").map_or(Some(PathBuf::from(path)), in_home),
        None => in_home(&Path::new(".aws").join(name)),
    };
    let unreadable =
        |why: String| Refusal(format!("AWS's {name} file cannot be read: {why}; mend it, or set {variable}"));
    let text = match path.map(fs::read_to_string) {
        None => String::new(),
        Some(Err(error)) if error.kind() == ErrorKind::NotFound => String::new(),
        Some(text) => text.map_err(|error| unreadable(error.to_string()))?,
    };
    // As in AWS's command line, a value may go on over indented lines, and may hold `#` and `;`.
    let mut parser = Ini::new_cs();
    parser.set_multiline(true);
    parser.set_inline_comment_symbols(Some(&[]));
    let parsed = parser.read(text.trim_start_matches('\u{feff}').into()).map_err(unreadable)?;
    let setting = |(key, value): (String, Option<String>)| {
        Some((key.to_lowercase(), value.filter(|value| !value.is_empty())?))
    };
    let heading = |name: String| Vec::from_iter(name.split_whitespace()).join(" ");
    Ok(parsed
        .into_iter()
        .map(|(name, settings)| (heading(name), settings.into_iter().filter_map(setting).collect()))
        .collect())
}
