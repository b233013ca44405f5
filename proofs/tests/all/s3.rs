//! How the S3 client is set up, and what it makes of a refusal. Only mock servers on loopback get a request.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    time::{Duration, Instant},
};

use anyhow::Result;
use cairn::internal::s3::{Variables, build};
use cairn_proofs::client::Home;

use crate::{
    assert_holds, home,
    mock_server::{MockServer, Response},
};

const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "FROMVARIABLES"), ("AWS_SECRET_ACCESS_KEY", "secret")];

/// The client as the library describes it, or the refusal. It is never used.
fn built(variables: &[(&str, &str)]) -> Result<String, String> {
    let variables =
        Variables(variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect());
    build("bucket", &variables).map(|client| format!("{client:?}")).map_err(|refusal| refusal.to_string())
}

#[test]
fn the_metadata_service_is_set_up_only_when_it_is_named() {
    const NAMES: [&str; 9] = [
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_ROLE_ARN",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_SESSION_TOKEN",
        "AWS_SKIP_SIGNATURE",
    ];
    const INSTANCE: &str = "InstanceCredentialProvider";
    assert_holds(
        built(&[("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://metadata.invalid")]).unwrap(),
        INSTANCE,
    );
    for (chosen, value) in
        (0..1 << NAMES.len()).flat_map(|chosen| ["", "true", "false"].map(|value| (chosen, value)))
    {
        let set = Vec::from_iter(
            (0..).zip(NAMES).filter(|(at, _)| chosen >> at & 1 == 1).map(|(_, name)| (name, value)),
        );
        assert!(!built(&set).is_ok_and(|client| client.contains(INSTANCE)), "{set:?}");
    }
    for pair in NAMES[..6].chunks(2) {
        assert_holds(
            built(&[(pair[0], "x")]).unwrap_err(),
            &format!("{} is set, and {} is not", pair[0], pair[1]),
        );
    }
}

#[test]
fn the_most_specific_endpoint_wins_and_plain_http_can_be_forbidden() {
    let with = |more: &[(&str, &str)]| built(&[&KEYS, more].concat());
    let both = [("AWS_ENDPOINT_URL", "https://all.invalid"), ("AWS_ENDPOINT_URL_S3", "http://s3.invalid")];
    assert_holds(with(&both).unwrap(), "\"http://s3.invalid/bucket\"");
    assert_holds(with(&[both[1], ("AWS_ALLOW_HTTP", "False")]).unwrap_err(), "AWS_ALLOW_HTTP");
    assert_holds(with(&[("AWS_ENDPOINT_URL", "s3.invalid")]).unwrap_err(), "must begin with");
    assert_holds(with(&[("AWS_DEFAULT_REGION", "eu-north-1")]).unwrap(), "s3.eu-north-1.amazonaws.com");
}

/// What `cairn list` prints with only these variables.
fn listing(home: &Home, variables: &[(&str, &str)]) -> Result<String> {
    let mut command = home.command(["list", "--remote", "s3://bucket/prefix"]);
    command
        .env_clear()
        .env("HOME", home.path(""))
        .env("PATH", format!("{}:/usr/bin:/bin", home.work().display()));
    Ok(String::from_utf8(command.envs(variables.iter().copied()).output()?.stderr)?)
}

fn refusing(status: u16, code: &str, more: &str) -> Result<MockServer> {
    let body = format!("<?xml version=\"1.0\"?><Error><Code>{code}</Code>{more}</Error>");
    MockServer::start(move |_| Response::new(status, body.clone()))
}

#[test]
fn profiles_give_keys_region_and_endpoint() -> Result<()> {
    let (home, server) = (home()?, refusing(403, "AccessDenied", "")?);
    let printed = |id| {
        format!(
            r#"echo '{{"Version":1,"AccessKeyId":"{id}","SecretAccessKey":"s","Expiration":"2999-01-01T00:00:00+00:00"}}'"#
        )
    };
    for (name, script) in
        [("my helper", printed("FROMHELPER")), ("aws", printed("FROMAWS")), ("failing", "exit 3".into())]
    {
        home.write(name, format!("#!/bin/sh\n{script}\n"))?;
        fs::set_permissions(home.work().join(name), PermissionsExt::from_mode(0o755))?;
    }
    let config = "\u{feff}[default]\nregion = eu-west-3\nservices = own\naws_access_key_id = OVERRIDDEN\n\
        [profile  helper]\ncredential_process = \"my helper\" --flag\nendpoint_url = URL\n\
        [profile sso]\nsso_session = work\nendpoint_url = URL\n\
        [profile failing]\ncredential_process = failing\nendpoint_url = URL\n\
        # A comment.\n[services own]\ns3 =\n  endpoint_url = URL\n";
    home.write("../.aws/config", config.replace("URL", &server.url).replace('\n', "\r\n"))?;
    home.write(
        "../.aws/credentials",
        "[default]\nAWS_ACCESS_KEY_ID=FROMFILE\naws_secret_access_key=a;b#c\n[half]\naws_access_key_id=x",
    )?;
    for (variables, signer) in [
        (&[("AWS_ACCESS_KEY_ID", "")][..], "FROMFILE/"),
        (&[], "/eu-west-3/"),
        (&KEYS, "FROMVARIABLES/"),
        (&[("AWS_PROFILE", "helper")], "FROMHELPER/"),
        (&[("AWS_PROFILE", "sso")], "FROMAWS/"),
    ] {
        assert_holds(listing(&home, variables)?, "access is denied");
        assert_holds(
            server.requests().pop().and_then(|request| request.authorization).unwrap_or_default(),
            signer,
        );
    }
    for (profile, message) in [
        ("failing", "exit status: 3"),
        ("half", "aws_secret_access_key is not"),
        ("typo", "no profile \"typo\""),
    ] {
        assert_holds(listing(&home, &[("AWS_PROFILE", profile)])?, message);
    }
    Ok(())
}

#[test]
fn each_refusal_names_its_cause_and_is_no_outage() -> Result<()> {
    let home = home()?;
    let redirecting =
        MockServer::start(|_| Response::new(301, "").with("x-amz-bucket-region: sa-east-1".into()))?;
    for (server, message) in [
        (redirecting, "the region sa-east-1"),
        (
            refusing(400, "AuthorizationHeaderMalformed", "<Region>eu-west-1</Region>")?,
            "the region eu-west-1",
        ),
        (refusing(400, "ExpiredToken", "")?, "have expired"),
        (refusing(403, "AccessDenied", "")?, "s3:ListBucket"),
        (refusing(403, "SignatureDoesNotMatch", "")?, "refuses these credentials"),
        (refusing(403, "RequestTimeTooSkewed", "")?, "clock"),
        (refusing(404, "NoSuchBucket", "")?, "does not exist"),
    ] {
        let printed = listing(&home, &[KEYS[0], KEYS[1], ("AWS_ENDPOINT_URL_S3", &server.url)])?;
        assert!(printed.contains(message) && !printed.contains("when it is back"), "{printed}");
    }
    Ok(())
}

#[test]
fn a_proxy_is_used_for_its_scheme_and_not_for_what_is_excluded() -> Result<()> {
    let home = home()?;
    for (given, is_proxied) in [
        (&[("AWS_PROXY_URL", "proxy")][..], true),
        (&[("HTTP_PROXY", "proxy"), ("HTTPS_PROXY", "server")], true),
        (&[("HTTPS_PROXY", "proxy")], false),
        (&[("AWS_PROXY_URL", "proxy"), ("AWS_PROXY_EXCLUDES", "other.invalid, 127.0.0.1")], false),
        (&[("http_proxy", "proxy"), ("NO_PROXY", "127.0.0.1")], false),
    ] {
        // New ones each time, since a command may end with a request on its way.
        let (server, proxy) = (refusing(403, "AccessDenied", "")?, refusing(403, "AccessDenied", "")?);
        let variables = given.iter().chain(&KEYS).chain(&[("AWS_ENDPOINT_URL", "server")]);
        let variables = Vec::from_iter(variables.map(|(name, value)| match *value {
            "proxy" => (*name, proxy.url.as_str()),
            "server" => (*name, server.url.as_str()),
            value => (*name, value),
        }));
        listing(&home, &variables)?;
        assert_eq!(
            (proxy.requests().is_empty(), server.requests().is_empty()),
            (!is_proxied, is_proxied),
            "{variables:?}"
        );
    }
    Ok(())
}

#[test]
fn an_outage_is_waited_out_once_the_server_has_answered() -> Result<()> {
    let (home, mut first_answer) = (home()?, None);
    let server = MockServer::start(move |request| {
        let is_first = first_answer.is_none();
        let is_down = first_answer.get_or_insert_with(Instant::now).elapsed() < Duration::from_secs(4);
        match request.target.contains("list-type") {
            _ if is_down && !is_first => Response::new(503, "<Error><Code>SlowDown</Code></Error>"),
            true => Response::new(200, "<ListBucketResult></ListBucketResult>"),
            false => Response::new(404, ""),
        }
    })?;
    let keys = [("AWS_ACCESS_KEY_ID", "a"), ("AWS_SECRET_ACCESS_KEY", "b"), ("AWS_ENDPOINT", &server.url)];
    let said = listing(&home, &keys)?;
    assert!(said.contains("nothing has been pushed") && server.requests().len() > 5, "{said}");
    Ok(())
}
