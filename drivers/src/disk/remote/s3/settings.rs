//! From AWS's variables and shared files to a client, in the order that its own tools follow.

use std::{collections::BTreeMap, env, sync::Arc};

use object_store::{
    ClientConfigKey, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key},
};

use super::{Refusal, helper::Helper, profile::Profile, transport::Connector};

/// An empty one counts as not set, which is how CI systems pass a secret that is missing.
pub struct Variables(pub BTreeMap<String, String>);

impl Variables {
    pub fn of_process() -> Self {
        Self(
            env::vars_os()
                .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
                .collect(),
        )
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    fn flag(&self, name: &str) -> Option<bool> {
        self.get(name).map(is_yes)
    }

    /// Both, or neither.
    fn pair(&self, names: [&str; 2]) -> Result<Option<[&str; 2]>, Refusal> {
        both(names, names.map(|name| self.get(name)), "")
    }
}

fn is_yes(word: &str) -> bool {
    matches!(word.to_lowercase().as_str(), "1" | "true" | "on" | "yes" | "y")
}

fn both<'a>(
    names: [&str; 2],
    values: [Option<&'a str>; 2],
    place: &str,
) -> Result<Option<[&'a str; 2]>, Refusal> {
    let half = |given: usize| {
        Refusal(format!(
            "{} is set{place}, and {} is not; set both, or neither",
            names[given],
            names[1 - given]
        ))
    };
    match values {
        [Some(first), Some(second)] => Ok(Some([first, second])),
        [None, None] => Ok(None),
        [Some(_), None] => Err(half(0)),
        [None, Some(_)] => Err(half(1)),
    }
}

/// The library's other variables, such as those for server-side encryption, are passed on as they are.
const CHOSEN_HERE: [Key; 15] = [
    Key::AccessKeyId,
    Key::SecretAccessKey,
    Key::Token,
    Key::WebIdentityTokenFile,
    Key::RoleArn,
    Key::ContainerCredentialsRelativeUri,
    Key::ContainerCredentialsFullUri,
    Key::ContainerAuthorizationTokenFile,
    Key::MetadataEndpoint,
    Key::SkipSignature,
    Key::Endpoint,
    Key::S3Endpoint,
    Key::Region,
    Key::DefaultRegion,
    Key::Bucket,
];

/// It sends no request.
pub fn build(bucket: &str, variables: &Variables) -> Result<AmazonS3, Refusal> {
    let profile = Profile::read(variables)?;
    let endpoint = endpoint(variables, &profile);
    let is_plain = endpoint.is_some_and(|endpoint| endpoint.to_lowercase().starts_with("http://"));
    if is_plain && variables.flag("AWS_ALLOW_HTTP") == Some(false) {
        return Err(Refusal(
            "the endpoint is plain HTTP, which AWS_ALLOW_HTTP forbids; give one with https://".into(),
        ));
    }
    if endpoint.is_some_and(|endpoint| !is_plain && !endpoint.to_lowercase().starts_with("https://")) {
        return Err(Refusal(
            "the endpoint must begin with https:// or http://; check AWS_ENDPOINT_URL".into(),
        ));
    }
    let mut builder = AmazonS3Builder::new()
        .with_bucket_name(bucket)
        .with_http_connector(Connector::new(variables)?)
        // The transport tries again by itself.
        .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
        // One request for each object is all that every server has.
        .with_disable_bulk_delete(true);
    for name in variables.0.keys().filter(|name| name.starts_with("AWS_")) {
        if let Some((key, value)) =
            name.to_lowercase().parse().ok().filter(|key| !CHOSEN_HERE.contains(key)).zip(variables.get(name))
        {
            builder = builder.with_config(key, value);
        }
    }
    let region =
        variables.get("AWS_REGION").or(variables.get("AWS_DEFAULT_REGION")).or(profile.get("region"));
    builder = with(builder, [(Key::Region, region), (Key::Endpoint, endpoint)]);
    let allows_http = is_plain || variables.flag("AWS_ALLOW_HTTP") == Some(true);
    builder = builder.with_config(Key::Client(ClientConfigKey::AllowHttp), allows_http.to_string());
    sign_in(builder, variables, &profile)?
        .build()
        .map_err(|error| Refusal(format!("S3 is set up wrongly: {error}")))
}

fn with<const N: usize>(builder: AmazonS3Builder, settings: [(Key, Option<&str>); N]) -> AmazonS3Builder {
    let given = settings.into_iter().filter_map(|(key, value)| Some((key, value?)));
    given.fold(builder, |builder, (key, value)| builder.with_config(key, value))
}

fn endpoint<'a>(variables: &'a Variables, profile: &'a Profile) -> Option<&'a str> {
    let ignores = variables
        .flag("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")
        .or(profile.get("ignore_configured_endpoint_urls").map(is_yes));
    let in_variables = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]
        .into_iter()
        .find_map(|name| variables.get(name));
    in_variables.or(profile.s3_endpoint()).or(profile.get("endpoint_url")).filter(|_| ignores != Some(true))
}

/// The library turns to the instance metadata service for whatever is incomplete. So it is given one whole way, or none.
fn sign_in(
    builder: AmazonS3Builder,
    variables: &Variables,
    profile: &Profile,
) -> Result<AmazonS3Builder, Refusal> {
    let with_keys = |builder, [id, secret]: [&str; 2], token| {
        let builder = with(builder, [(Key::Token, token)]);
        builder.with_config(Key::AccessKeyId, id).with_config(Key::SecretAccessKey, secret)
    };
    let with_identity = |builder, [file, role]: [&str; 2]| {
        with(builder, [(Key::WebIdentityTokenFile, Some(file)), (Key::RoleArn, Some(role))])
    };
    let with_helper =
        |builder: AmazonS3Builder, role, words| builder.with_credentials(Arc::new(Helper::new(role, words)));

    if variables.flag("AWS_SKIP_SIGNATURE") == Some(true) {
        return Ok(with_keys(builder.with_skip_signature(true), ["", ""], None));
    }
    if let Some(keys) = variables.pair(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])? {
        let token = variables.get("AWS_SESSION_TOKEN").or(variables.get("AWS_TOKEN"));
        return Ok(with_keys(builder, keys, token));
    }
    if let Some(identity) = variables.pair(["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"])? {
        return Ok(with_identity(builder, identity));
    }

    let place = format!(" in the profile {:?}", profile.name);
    let in_profile = |names: [&str; 2]| both(names, names.map(|name| profile.get(name)), &place);
    if profile.get("web_identity_token_file").is_some()
        && let Some(identity) = in_profile(["web_identity_token_file", "role_arn"])?
    {
        let session = profile.get("role_session_name");
        return Ok(with(with_identity(builder, identity), [(Key::RoleSessionName, session)]));
    }
    if ["role_arn", "sso_session", "sso_start_url", "login_session"]
        .iter()
        .any(|key| profile.get(key).is_some())
    {
        let words =
            ["aws", "configure", "export-credentials", "--format", "process", "--profile", &profile.name];
        return Ok(with_helper(
            builder,
            "`aws configure export-credentials`, which roles and single sign-on need,",
            words.map(String::from).into(),
        ));
    }
    if let Some(keys) = in_profile(["aws_access_key_id", "aws_secret_access_key"])? {
        return Ok(with_keys(builder, keys, profile.get("aws_session_token")));
    }
    if let Some(line) = profile.get("credential_process") {
        let words = shlex::split(line)
            .ok_or_else(|| Refusal(format!("`credential_process`{place} has a quote that is not closed")))?;
        return Ok(with_helper(builder, "`credential_process`", words));
    }

    if let Some(uri) = variables.get("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") {
        return Ok(builder.with_config(Key::ContainerCredentialsRelativeUri, uri));
    }
    if let Some([uri, file]) =
        variables.pair(["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"])?
    {
        let builder = builder.with_config(Key::ContainerCredentialsFullUri, uri);
        return Ok(builder.with_config(Key::ContainerAuthorizationTokenFile, file));
    }
    match variables.get("AWS_EC2_METADATA_SERVICE_ENDPOINT").or(variables.get("AWS_METADATA_ENDPOINT")) {
        Some(service) if variables.flag("AWS_EC2_METADATA_DISABLED") != Some(true) => {
            Ok(builder.with_metadata_endpoint(service.trim_end_matches('/')))
        }
        _ => Err(Refusal(
            "S3 needs credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE".into(),
        )),
    }
}
