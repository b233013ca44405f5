//! The ways in which a command line is given a password.

use alloc::{string::String, vec::Vec};
use core::ops::Range;

use super::MASK;

/// What the name of an option or a variable that holds one ends with.
const NAMES: [&str; 11] = [
    "password",
    "passwd",
    "passphrase",
    "pass",
    "pwd",
    "secret",
    "token",
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
];
/// After these, `USER:PASSWORD` follows.
const LOGIN_OPTIONS: [&str; 4] = ["-u", "--user", "--proxy-user", "--auth"];
const SCHEMES: [&str; 3] = ["bearer", "basic", "token"];
const QUOTES: [char; 2] = ['\'', '"'];

fn is_secret_name(name: &str) -> bool {
    let words = name.to_ascii_lowercase();
    let ends_with_word = |end: &&str| match *end {
        // Not `bypass`, nor the variable with the working directory.
        "pass" | "pwd" => words.strip_suffix(end).is_some_and(|rest| rest.ends_with(['-', '_'])),
        _ => words.replace(['-', '_'], "").ends_with(end),
    };
    NAMES.iter().any(ends_with_word)
}

/// Where the secret is in `word`, which has no quotes around it. `before` are the words up to it.
fn secret_in(word: &str, before: &[&str]) -> Option<Range<usize>> {
    let from = |start: usize| Some(start..word.len());
    let has_run = |programs: &[&str]| {
        before.iter().any(|it| {
            programs.iter().any(|name| it.rsplit('/').next().is_some_and(|it| it.starts_with(name)))
        })
    };
    if let Some(start) = word.find("://").map(|at| at + 3)
        && let Some((login, _)) = word[start..].split('/').next()?.rsplit_once('@')
    {
        return login.find(':').map(|colon| start + colon + 1..start + login.len());
    }
    if let Some((at, _)) = word.match_indices('=').find(|(at, _)| is_secret_name(&word[..*at])) {
        return from(at + 1);
    }
    let last = before.last().copied().unwrap_or_default();
    let follows_header = |at: usize| {
        before.iter().rev().nth(at).is_some_and(|it| it.to_ascii_lowercase().ends_with("authorization:"))
    };
    match word {
        _ if word.starts_with("-p") && has_run(&["mysql", "mariadb", "sshpass"]) => from(2),
        _ if word.starts_with("--user=") => word.find(':').and_then(|colon| from(colon + 1)),
        _ if word.starts_with('-') => None,
        _ if LOGIN_OPTIONS.contains(&last) && has_run(&["curl", "http"]) => {
            word.find(':').and_then(|colon| from(colon + 1))
        }
        _ if last == "-p" && has_run(&["sshpass", "login"]) || last == "-a" && has_run(&["redis-cli"]) => {
            from(0)
        }
        _ if last.starts_with('-') && is_secret_name(last)
            || last.strip_suffix(':').is_some_and(is_secret_name) =>
        {
            from(0)
        }
        _ if follows_header(1) && SCHEMES.contains(&last.to_ascii_lowercase().as_str()) => from(0),
        _ => None,
    }
}

pub fn mask(command: &str) -> String {
    let (mut masked, mut before, mut rest) = (String::new(), Vec::new(), command);
    while let Some(piece) = rest.split_inclusive(char::is_whitespace).next() {
        let word = piece.trim_end().trim_matches(QUOTES);
        let start = piece.len() - piece.trim_start_matches(QUOTES).len();
        let is_value = |at: &Range<usize>| {
            !at.is_empty() && !word[at.clone()].trim_start_matches(QUOTES).starts_with('$')
        };
        let mut end = piece.len();
        match secret_in(word, &before).filter(is_value) {
            Some(secret) => {
                end = start + secret.end;
                // A value in quotes may have spaces.
                let is_quote = |it: &char| QUOTES.contains(it);
                let open =
                    word[secret.start..].chars().next().filter(is_quote).or(piece.chars().find(is_quote));
                if let Some(quote) =
                    open.filter(|quote| secret.end == word.len() && piece.matches(*quote).count() == 1)
                    && (secret.start == 0 && start > 0
                        || word[secret.start..].starts_with(quote)
                        || word.starts_with('-'))
                {
                    end += rest[end..].find(quote).unwrap_or(rest.len() - end);
                }
                let opening =
                    word[secret.start..].len() - word[secret.start..].trim_start_matches(QUOTES).len();
                masked.extend([&rest[..start + secret.start + opening], MASK]);
            }
            None => masked += piece,
        }
        before.extend((!word.is_empty()).then_some(word));
        rest = &rest[end..];
    }
    masked
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_password_is_masked_and_the_rest_stays() {
        for line in [
            "psql postgres://shop:<plum>@db/orders",
            "psql 'postgres://shop:<p@ss>@db/orders?a=b'",
            "env PGPASSWORD=<plum> psql -h db",
            "sh -c 'DB_PASS=<plum> make test'",
            "tool --password <plum> --api-key=<pear> --verbose",
            "tool --password '<plum orchard>' next",
            "tool '--password=<plum orchard>' next",
            "sh -c 'TOKEN=\"<plum orchard>\" make'",
            "mysql -u root -p<plum> shop",
            "curl -u shop:<plum> -H 'Authorization: Bearer <pear>' -H 'X-Api-Key: <fig>' https://a.test/@me",
            "docker login -u shop -p <plum>",
            "docker run -u 0:0 -p 80:80 --bypass on PWD=/work",
            "sh -c 'TOKEN=$TOKEN cargo test -p core' --no-password --quiet",
            "git clone ssh://git@host:22/repo",
        ] {
            let pieces = line.split(['<', '>']).enumerate();
            let expected: alloc::string::String =
                pieces.map(|(at, it)| if at % 2 == 0 { it } else { super::MASK }).collect();
            assert_eq!(super::mask(&line.replace(['<', '>'], "")), expected);
            assert_eq!(super::mask(&expected), expected);
        }
    }
}
