//! The shapes of credentials.

use alloc::string::String;

use super::value::Value;

pub struct Definition {
    pub name: &'static str,
    /// One of these, in any case, is in every match. Finding them is far cheaper than the pattern.
    pub anchors: &'static [&'static str],
    /// The group `value` is the secret. It may use the names in [`PARTS`].
    pattern: &'static str,
    pub is_secret: fn(&Value) -> bool,
}

/// Each may use those after it.
const PARTS: [(&str, &str); 6] = [
    (
        "<KEY>",
        r"secret|token|(?:api|access)[_-]?key|(?:private|license|signing|encryption)_key|accountkey|_auth",
    ),
    ("<PASSWORD>", r"passw(?:or)?d|passphrase|_pass|;pwd"),
    // A word also starts after an escape, whose last character is a letter.
    ("<START>", r"(?:\b|<COLOUR>|\\[nrt]|%[0-9A-F]{2})"),
    ("<GAP>", r#"(?:["'`\\ \t\]]|&quot;|<COLOUR>)*"#),
    ("<COLOUR>", r"(?:(?:\x1b|\\u001[bB]|\\x1b|\\033)\[[0-9;]*m)"),
    ("<WORD>", r#"(?<value>[!#-&*+\--:=?-Z^-_a-z|~]{8,})"#),
];

impl Definition {
    /// For a shape that nothing else has.
    const fn sure(name: &'static str, anchors: &'static [&'static str], pattern: &'static str) -> Self {
        Self { name, anchors, pattern, is_secret: |_| true }
    }

    pub fn pattern(&self) -> String {
        PARTS.iter().fold(self.pattern.into(), |pattern, (name, part)| pattern.replace(name, part))
    }
}

pub const PRIVATE_KEY: &str = "private-key";

/// A cached finding names its rule by its place here.
pub const RULES: [Definition; 15] = [
    Definition::sure("aws-access-key", &["akia", "asia"], r"(?<value>AKIA[A-Z0-9]{16}|\bASIA[A-Z2-7]{16}\b)"),
    Definition::sure(
        "github-token",
        &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "b_pat_"],
        r"(?<value>gh[pousr]_[A-Za-z0-9]{20}|github_pat_\w{22})",
    ),
    Definition::sure(
        "slack-token",
        &["xox", "xapp-", "s.slack"],
        r"(?<value>xox[baprs]-[A-Za-z0-9-]{10}|xapp-\d-\w{9}|hooks\.slack\.com/services/T\w+/B\w+/\w{20})",
    ),
    Definition::sure("google-api-key", &["aiza"], r"(?<value>AIza[\w-]{35})"),
    Definition::sure(PRIVATE_KEY, &["-begin "], r"(?<value>-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----)"),
    Definition::sure("jwt", &["eyj"], r"(?<value>eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]{10})"),
    Definition::sure(
        "sk-api-key",
        &["sk-"],
        r"<START>(?<value>sk-((proj|ant|svcacct|admin|or)-[\w-]{20}|[A-Za-z0-9]{20}))",
    ),
    Definition::sure(
        "stripe-secret-key",
        &["k_live", "k_test"],
        r"<START>(?<value>[sr]k_(live|test)_[A-Za-z0-9]{16})",
    ),
    Definition::sure("npm-token", &["npm_"], r"(?<value>npm_[A-Za-z0-9]{36})"),
    Definition {
        name: "bearer-token",
        anchors: &["bearer"],
        pattern: r"<START>(?i:bearer)(?:[ \t]|<COLOUR>)+(?<value>[\w.~+/-]{20,})",
        is_secret: Value::is_key,
    },
    Definition {
        name: "generic-secret",
        anchors: &["secret", "token", "_key", "-key", "ikey", "skey", "tkey", "_auth", "pass", "pwd="],
        pattern: r"(?i:(?:<KEY>|<PASSWORD>)(?:[_-]?(?:key|base|\d))*<GAP>(?::=|=>|[:=>])|--[a-z-]*(?:secret|token|api-key|password)[ \t])<GAP><WORD>",
        is_secret: |value| {
            if value.is_called_password() { Value::is_password(value) } else { Value::is_key(value) }
        },
    },
    Definition {
        name: "password-in-url",
        anchors: &["://"],
        pattern: r#"://[\w.%+-]*:(?<value>[^\s/@"'`<>\\]{6,})@[\w\[]"#,
        is_secret: Value::is_password,
    },
    Definition {
        name: "basic-authorization",
        anchors: &["basic "],
        pattern: r"<START>(?i:basic) (?:<COLOUR>)*(?<value>[A-Za-z0-9+/]{11,}={0,2})",
        is_secret: Value::is_login,
    },
    Definition {
        name: "session-cookie",
        anchors: &["sid=", "sess"],
        pattern: r"(?i:session(?:_?id)?|sess(?:id)?|[ ;.]sid)=(?<value>[\w%.+/-]{20,})",
        is_secret: Value::is_key,
    },
    Definition {
        name: "service-token",
        anchors: &["glpat-", "hf_", "sg.", "pypi-a", "shpat_", "op_v1_", "lin_api"],
        pattern: r"<START>(?<value>glpat-[\w-]{20,}|hf_[A-Za-z0-9]{34}\b|SG\.[\w-]{22}\.[\w-]{43}|pypi-AgE[\w-]{50,}|shpat_[0-9a-f]{32}|dop_v1_[0-9a-f]{64}|lin_api_[A-Za-z0-9]{40})",
        is_secret: |_| true,
    },
];
