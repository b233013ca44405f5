//! What the secret scan flags, and what it lets pass.

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use cairn_proofs::{
    client::{items, noise, text},
    rig::Rig,
};
use serde_json::json;

fn random(length: usize) -> String {
    BASE64_STANDARD
        .encode(noise(length as u64, 99))
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .take(length)
        .collect()
}

fn rules_met(line: &str) -> Result<Vec<String>> {
    let mut rig = Rig::default();
    rig.put("file", format!("first\r\n{line}\r\n"));
    let saved = rig.call("fcheap_save", json!({ "path": "file" }))?;
    assert!(items(&saved["secrets"]).all(|finding| finding["line"] == 2));
    Ok(items(&saved["secrets"]).map(|finding| text(&finding["rule"])).collect())
}

#[test]
fn credentials_are_found_in_any_surroundings() -> Result<()> {
    let (key, password) = (random(32), format!("{}#{}!", random(5), random(6)));
    for (rule, line) in [
        ("password-in-url", format!("DATABASE_URL=postgres://shop:{}@db:5432/orders", random(12))),
        ("password-in-url", format!("redis://:{}@cache", random(20))),
        ("generic-secret", format!("SECRET_KEY={key}")),
        ("generic-secret", format!("secret_key_base: {key}")),
        ("generic-secret", json!({ "body": json!({ "api_key": key }).to_string() }).to_string()),
        ("generic-secret", format!("\x1b[32mtoken\x1b[0m=\x1b[33m{key}\x1b[0m")),
        ("generic-secret", format!("password = \"{password}\"")),
        ("generic-secret", format!("<password>{password}</password>")),
        ("generic-secret", format!("env['DB_PASS'] = '{password}'")),
        ("generic-secret", format!("login --password {password} --verbose")),
        ("generic-secret", format!("token = make_token(user); apiKey: \"{key}\"")),
        ("sk-api-key", format!("using \x1b[33msk-proj-{key}")),
        ("sk-api-key", format!(r#"{{"out":"key:\nsk-{key}"}}"#)),
        ("session-cookie", format!(r#""value": "theme=dark; sessionid={key}""#)),
        (
            "basic-authorization",
            format!("> Authorization: Basic {}", BASE64_STANDARD.encode(format!("shop:{password}"))),
        ),
        ("bearer-token", format!("authorization: bearer {key}")),
        ("service-token", format!("glpat-{}", random(20))),
    ] {
        assert_eq!(rules_met(&line)?, [rule], "{line}");
    }
    Ok(())
}

#[test]
fn code_prose_and_placeholders_pass() -> Result<()> {
    for line in [
        "token = generate_access_token(user)",
        "password = read_password_from_prompt()",
        "  token: SyntaxTokenWithTrivia;",
        "\t.token = &ctx->hdr_v2.cmd_tkn,",
        "api_key = os.environ.API_KEY_V2",
        "password: ${{ secrets.DB_PASSWORD }}",
        "PASSWORD=$DB_PASSWORD",
        "api_key: \"your-api-key-goes-here\"",
        "password: \"********\"",
        "postgres://user:password@localhost/db",
        "postgres://user:${PGPASS}@localhost/db",
        "https://example.com:8080/a@b",
        "Basic configuration follows",
        "the bearer authentication-scheme-name",
    ] {
        assert_eq!(rules_met(line)?, [""; 0], "{line}");
    }
    Ok(())
}
