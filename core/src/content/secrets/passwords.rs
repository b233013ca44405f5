//! Passwords, which only the text before them gives away: in an address, and in a command line.

use alloc::{format, vec::Vec};

use once_cell::race::OnceBox;
use regex::bytes::{Regex, RegexBuilder};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting {
    AnyText,
    /// In source code, `token: String` is no secret.
    Command,
}

struct Form {
    setting: Setting,
    /// It is compiled only for a text that has one of these.
    hints: &'static [&'static str],
    /// The last group that matches is the secret.
    pattern: &'static str,
}

/// What the name of an option, a variable or a field that holds one ends with. Not `bypass`, nor `PWD`.
const NAME: &str = r"(?:pass(?:word|wd|phrase)|secret|token|(?:api|access|private|secret)key|(?:\b|_|db)(?:pass|key)|[-_;]pwd)";
const NAME_HINTS: &[&str] = &["pass", "secret", "token", "key", "pwd"];
/// A word, or what is in quotes. An option or a variable is none.
const VALUE: &str = r#"(?:\\?"([^"\\$][^"\\]*)|'\\''([^']+)|'([^'\s][^']*)|([^-:$\s'"\\][^\s'"]*))"#;

const fn command(hints: &'static [&'static str], pattern: &'static str) -> Form {
    Form { setting: Setting::Command, hints, pattern }
}

const FORMS: [Form; 18] = [
    // Not a port and a path.
    Form {
        setting: Setting::AnyText,
        hints: &["@"],
        pattern: r#"://[^\s:/]*:((?:\d*[^\d/\s'"$%{<]|\d*%[\da-f]{2})[^\s'"]*|\d+)@"#,
    },
    command(&["@"], r"https?://([^\s:/@$]+)@"),
    command(&["@tcp(", "@unix("], r"\w:([^\s@]+)@(?:tcp|unix)\("),
    command(NAME_HINTS, r"NAME=VALUE"),
    command(&["password_", "secret_"], r"(?:password|secret)_\w+=VALUE"),
    command(&["curl"], r"\s(?:-u|--user)\s*'[^:']*:([^']+)'"),
    command(&["mysql", "mariadb"], r"\s'(?-i:-p)([^']+)'"),
    // A whole argument in quotes, unless it is the script after `-c`.
    command(NAME_HINTS, r"(?:[^c\s]|(?:^|\s)[^-\s]\S*)\s+'[-\w.]*NAME=([^']+)'"),
    command(NAME_HINTS, r"(?:^|[\s'])-[-\w]*NAME\s+VALUE"),
    command(NAME_HINTS, r#"NAME(?:\\?")?:\s*VALUE"#),
    command(&["password", "identified"], r#"(?:\spassword|identified by)\s+['"\\]+([^'"\\]+)"#),
    command(
        &["authorization:", "cookie:"],
        r#"(?:authorization|cookie):\s*(?:(?:bearer|basic|token)\s+)?([^'"\s][^'"]*)"#,
    ),
    command(
        &["curl", "http "],
        r#"\s(?:-u|-a|--user|--proxy-user|--auth)[\s=]*['"]?[^\s:]*:([^/$\s'"][^\s'"]*)"#,
    ),
    command(&["mysql", "mariadb"], r"(?:mysql|mariadb)\w*\s(?:.*?\s)??'?(?-i:-p)VALUE"),
    command(&["sshpass"], r"sshpass\s+-p\s*VALUE"),
    command(&["login", "mongo"], r"(?:login|mongo\w*)\s(?:.*?\s)??(?-i:-p)\s+VALUE"),
    command(&["sqlcmd"], r"sqlcmd\s(?:.*?\s)??(?-i:-P)\s*VALUE"),
    command(&["redis-cli"], r"redis-cli\s(?:.*?\s)??-a\s+VALUE"),
];

#[derive(Debug, Default)]
pub struct Passwords([OnceBox<Regex>; FORMS.len()]);

impl Passwords {
    /// Where each starts and ends.
    pub fn find(&self, text: &str, setting: Setting) -> Vec<(usize, usize)> {
        let (folded, mut found) = (text.to_ascii_lowercase(), Vec::new());
        for (form, compiled) in FORMS.iter().zip(&self.0) {
            if form.setting > setting || !form.hints.iter().any(|hint| folded.contains(hint)) {
                continue;
            }
            let (pattern, mut at) = (compiled.get_or_init(|| form.compile().into()), 0);
            while let Some(groups) = pattern.captures_at(text.as_bytes(), at)
                && let Some(secret) = groups.iter().flatten().last()
            {
                found.push((secret.start(), secret.end()));
                at = secret.end();
            }
        }
        found
    }
}

impl Form {
    fn compile(&self) -> Regex {
        let pattern = format!("(?i){}", self.pattern.replace("NAME", NAME).replace("VALUE", VALUE));
        RegexBuilder::new(&pattern).unicode(false).build().expect("the forms are valid")
    }
}

#[cfg(test)]
mod tests {
    use alloc::string::String;

    use crate::content::secrets::{MASK, Scanner};

    #[test]
    fn a_password_is_masked_and_the_rest_stays() {
        let scanner = Scanner::new();
        for line in [
            "psql postgres://shop:<plum>@db/orders",
            "psql 'postgres://shop:<p@ss>@db/orders?a=b' postgres://shop:<ab/é>@db",
            "psql postgres://shop:<%40pl>@db smtp://me@a.test:<plum>@mail",
            "env SECRET_KEY_BASE=<plum> DB_PASSWORD_PROD=<pear> DBPASS=<fig> app --secretKey=<lime>",
            "curl -u 'shop:<$plum tree>' a.test; mysql '-p<pear tree>'",
            "git clone https://<plum>@a.test/shop",
            "curl 'https://a.test/x?password=<plum>'",
            "app 'shop:<plum>@tcp(db)/orders' 'Server=db;Uid=shop;Pwd=<plum>'",
            "env PGPASSWORD=<plum> STRIPE_KEY=<pear> PASS=<fig> psql -h db",
            "env 'DB_PASSWORD=<plum orchard>' 'API_TOKEN=<$pear tree>' make",
            "sh -c 'DB_PASS=<plum> make test'",
            "tool --password <plum> --api-key=<pear> --key <fig> --verbose",
            "tool --password '<plum orchard>' next",
            "tool '--password=<plum orchard>' next",
            "sh -c 'TOKEN=\"<plum orchard>\" make'",
            "mysql -u root -P3306 -p<plum> shop",
            "curl -u shop:<plum> -H 'Authorization: Bearer <pear>' -H 'X-Api-Key: <fig>' https://a.test/@me",
            "curl -ushop:<plum> -H X-Api-Key:<fig> -H 'Authorization:<pear>' -H 'Cookie: <session=lime>'",
            "curl -d '{\"user\":\"shop\",\"password\": \"<plum>\"}'",
            "docker login -u shop -p <plum>",
            "mongosh -u shop -p <plum>",
            "sqlcmd -S db -P <plum>",
            "openssl rsa -passin pass:<plum>",
            r"psql -c 'alter user shop password '\''<plum>'\'''",
            "docker run -u 0:0 -p 80:80 --bypass on PWD=/work",
            "sh -c 'TOKEN=$TOKEN cargo test -p core token::parse' --no-password --quiet",
            "git clone ssh://git@host:22/repo http://host:8080/@scope/name",
        ] {
            let pieces = line.split(['<', '>']).enumerate();
            let expected: String = pieces.map(|(at, it)| if at % 2 == 0 { it } else { MASK }).collect();
            assert_eq!(scanner.mask_command(&line.replace(['<', '>'], "")), expected);
            assert_eq!(scanner.mask_command(&expected), expected);
        }
    }

    #[test]
    fn other_text_loses_only_the_password_of_an_address() {
        let masked = Scanner::new().mask("token: String, url = \"postgres://shop:plum@db\"");
        assert_eq!(masked, "token: String, url = \"postgres://shop:[secret]@db\"");
    }
}
